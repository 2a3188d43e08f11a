//! Runs the target that `FUZZ_TARGET` names under libFuzzer. `scripts/checks/fuzz.sh` builds and starts it.

#![no_main]

use std::{env, fs, path::PathBuf, sync::LazyLock};

use topicdrift_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let names: Vec<&str> = TARGETS.iter().map(|target| target.name).collect();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("FUZZ_TARGET must be one of {names:?}"))
});

fn write_seeds() {
    let corpus = PathBuf::from(env::args_os().nth(1).expect("the first argument is the corpus's folder"));
    for (index, seed) in TARGET.seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).expect("the corpus's folder can be written");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |bytes: &[u8]| (TARGET.run)(bytes));
