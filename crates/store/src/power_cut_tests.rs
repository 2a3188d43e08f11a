//! Damages the only copy as a power cut or a bad disk can, at many points.

use std::fs;

use super::*;
use topicdrift_state::record::Key;

const LOCAL: Role = Role::Primary { cluster_id: None };
const CUTS: u64 = 12;

/// A closed directory, and its records after each write.
struct Written {
    directory: tempfile::TempDir,
    after: Vec<Records>,
}

fn contents(store: &Store) -> Records {
    store.under(&[String::new().."~".to_owned()]).unwrap()
}

impl Written {
    /// The large value goes to one of sled's blob files, and makes the journal start over from a snapshot.
    fn new() -> Self {
        let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let store = Store::open(directory.path(), &LOCAL).unwrap();
        let mut after = vec![contents(&store)];
        for number in 0..12 {
            let mut noise = |length| Some((0..length).map(|_| random.u8(..)).collect());
            let mut changes = vec![(Key::Event(number).chunk(0), noise(if number == 2 { 140_000 } else { 12_000 }))];
            changes.push((Key::State("orders").chunk(0), noise(3_000)));
            changes.push((Key::Command(number % 2).chunk(0), noise(10).filter(|_| number % 3 > 0)));
            store.write(changes).unwrap();
            after.push(contents(&store));
        }
        Self { directory, after }
    }

    fn copy(&self) -> Copy {
        let copy = Copy(tempfile::tempdir().unwrap());
        for entry in walkdir::WalkDir::new(self.directory.path()).min_depth(1).into_iter().map(|entry| entry.unwrap()) {
            let path = copy.0.path().join(entry.path().strip_prefix(self.directory.path()).unwrap());
            if entry.file_type().is_dir() { fs::create_dir(path) } else { fs::copy(entry.path(), path).map(drop) }
                .unwrap();
        }
        copy
    }

    /// Lengths from none of the file to nearly all, leaving out the filler at the end of sled's log.
    fn cuts(&self, file: &str) -> impl Iterator<Item = u64> + use<> {
        let bytes = fs::read(self.directory.path().join(file)).unwrap();
        let used = bytes.iter().rposition(|byte| Some(byte) != bytes.last()).unwrap() as u64;
        (0..=CUTS).map(move |step| used * step / CUTS)
    }

    #[track_caller]
    fn assert_whole(&self, copy: &Copy, case: &str) {
        for _ in 0..2 {
            let store = copy.open().unwrap_or_else(|why| panic!("{case}: {why}"));
            assert!(Some(&contents(&store)) == self.after.last(), "{case}");
        }
        assert!(!write_count::has_losses(copy.0.path()), "{case}");
    }
}

struct Copy(tempfile::TempDir);

impl Copy {
    fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    fn cut(self, file: &str, length: u64) -> Self {
        File::options().write(true).open(self.path(file)).unwrap().set_len(length).unwrap();
        self
    }

    fn without(self, name: &str) -> Self {
        fs::remove_file(self.path(name)).or_else(|_| fs::remove_dir_all(self.path(name))).unwrap();
        self
    }

    fn edit(self, file: &str, edit: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut bytes = fs::read(self.path(file)).unwrap();
        edit(&mut bytes);
        fs::write(self.path(file), bytes).unwrap();
        self
    }

    fn open(&self) -> Result<Store> {
        Store::open(self.0.path(), &LOCAL)
    }
}

#[test]
fn every_write_survives_any_damage_to_sled() {
    let written = Written::new();
    for length in written.cuts("sled/db") {
        let copy = written.copy().cut("sled/db", length).cut(write_count::FILE, 0).cut("stamp.json", 0);
        written.assert_whole(&copy, &format!("cut at {length}"));
        let copy = written.copy().edit("sled/db", |bytes| bytes[length as usize] ^= 1);
        written.assert_whole(&copy, &format!("flipped at {length}"));
    }
    assert!(fs::read_dir(written.directory.path().join("sled/blobs")).unwrap().count() > 0);
    for name in ["sled/blobs", "sled/conf", "sled"] {
        written.assert_whole(&written.copy().without(name), name);
    }
}

#[test]
fn every_write_survives_damage_to_the_journal_alone() {
    let written = Written::new();
    for (length, count_bytes) in written.cuts(journal::FILE).zip([21, 0, 12].into_iter().cycle()) {
        let copy = written.copy().cut(journal::FILE, length).cut(write_count::FILE, count_bytes);
        written.assert_whole(&copy, &format!("cut at {length}"));
        written.assert_whole(&copy.without("sled"), "the journal is written again");
    }
    written.assert_whole(&written.copy().without(journal::FILE), "no journal");
}

#[test]
fn a_write_that_was_never_acknowledged_is_no_loss() {
    let written = Written::new();
    for torn in [vec![0; 5], vec![0; 4096], vec![0xff; 100]] {
        let copy = written.copy().edit(journal::FILE, |bytes| bytes.extend(torn)).without("sled");
        written.assert_whole(&copy, "torn");
        copy.open().unwrap().write(vec![("later".into(), Some(vec![1]))]).unwrap();
        let store = copy.without("sled").open().map(|store| store.database.contains_key("later").unwrap());
        assert!(store.unwrap());
    }
}

#[test]
fn a_loss_is_refused_until_a_person_gives_it_up_and_what_is_left_then_works() {
    let (written, mut writes_kept) = (Written::new(), std::collections::BTreeSet::new());
    for (length, count_bytes) in written.cuts(journal::FILE).zip([21, 0].into_iter().cycle()) {
        let copy = written.copy().cut(journal::FILE, length).without("sled").cut(write_count::FILE, count_bytes);
        for _ in 0..2 {
            let refusal = copy.open().err().unwrap_or_else(|| panic!("cut at {length} went unnoticed"));
            assert!(refusal.cause.contains("is damaged") && refusal.help.contains("delete"), "{refusal:?}");
        }
        let copy = copy.without(write_count::FILE);
        let left = contents(&copy.open().unwrap());
        match written.after.iter().position(|records| *records == left) {
            Some(writes) => drop(writes_kept.insert(writes)),
            // A cut in the snapshot leaves some of the records of one moment.
            None => assert!(left.chunks().all(|chunk| written.after[3].chunks().any(|whole| whole == chunk))),
        }
        copy.open().unwrap().write(vec![("later".into(), Some(vec![1]))]).unwrap();
        let copy = copy.without("sled");
        assert_eq!(contents(&copy.open().unwrap()).chunks().count(), left.chunks().count() + 1);
        assert!(write_count::has_losses(copy.0.path()), "cut at {length}");
    }
    assert!(writes_kept.len() > 4 && writes_kept.last() == Some(&11), "{writes_kept:?}");
}

#[test]
fn a_directory_outlives_its_stamps() {
    let written = Written::new();
    let copy = written.copy().without("stamp.json");
    assert_eq!(Role::of(copy.0.path()).unwrap(), Some(LOCAL));

    let copy = written.copy().cut("stamp.json", 0).cut("stamp.copy.json", 9);
    assert_eq!(Role::of(copy.0.path()).unwrap(), Some(Role::Unknown));
    assert!(Store::open_cache(copy.0.path()).err().unwrap().cause.contains("cannot also hold"));
    written.assert_whole(&copy, "no stamp");
    assert_eq!(Role::of(copy.0.path()).unwrap(), Some(LOCAL));
}

#[test]
fn the_journal_stays_in_proportion_and_erased_values_leave_every_file() {
    let copy = Copy(tempfile::tempdir().unwrap());
    let store = copy.open().unwrap();
    let put = |value: &str| store.write(vec![("key".into(), Some(value.repeat(1000).into_bytes()))]).unwrap();
    (0..40).for_each(|_| put("erase this"));
    assert!(fs::metadata(copy.path(journal::FILE)).unwrap().len() < 100_000);
    put("kept");
    store.durably(|durability| durability.erase_old_values(&store.database)).unwrap();
    drop(store);
    drop(copy.open().unwrap());
    let files =
        walkdir::WalkDir::new(copy.0.path()).into_iter().filter_map(|entry| fs::read(entry.unwrap().path()).ok());
    let all = files.flatten().collect::<Vec<u8>>();
    assert_eq!(["kept", "erase this"].map(|text| memchr::memmem::find(&all, text.as_bytes()).is_some()), [true, false]);
}
