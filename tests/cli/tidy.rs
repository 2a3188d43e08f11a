//! The house rules that a machine can check. docs/architecture.md states them.

use std::path::{Path, PathBuf};

use crate::support::ROOT;

const MAX_LINES: usize = 450;
const IMPURE: [&str; 5] = ["fs::", "net::Tcp", "env::", "SystemTime", "Instant::"];

/// Each file under `folder` with this extension, as its path from the root and its text.
fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(Path::new(ROOT).join(folder)).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| {
        (path.strip_prefix(ROOT).unwrap().to_owned(), std::fs::read_to_string(&path).unwrap().replace("\r\n", "\n"))
    };
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).map(read).collect()
}

fn is_test_or_benchmark(path: &Path) -> bool {
    let names = path.iter().filter_map(|name| Path::new(name).file_stem()?.to_str());
    names.into_iter().any(|name| ["tests", "scenarios", "bench"].contains(&name))
}

/// The modules in the table of layers, from the top and from the left.
fn layers() -> Vec<String> {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/architecture.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Layers")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix("| ")?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

/// Each file of the product with its layer, and its code up to its own tests.
fn product() -> impl Iterator<Item = (PathBuf, String, String)> {
    files("src", "rs").into_iter().filter(|(path, _)| !is_test_or_benchmark(path)).filter_map(|(path, text)| {
        let layer = path.iter().nth(1)?.to_str()?.trim_end_matches(".rs").to_owned();
        let lines = text.split("#[cfg(test)]\nmod tests {").next()?.lines();
        let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        (layer != "lib" && layer != "main").then_some((path, layer, code))
    })
}

/// The first name of each path that starts at `crate::`, those in braces too.
fn imported(code: &str) -> Vec<&str> {
    let mut starts = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let Some(list) = rest.strip_prefix('{') else {
            starts.push(rest);
            continue;
        };
        starts.push(list);
        let mut depth = 0;
        for (at, character) in list.char_indices() {
            match character {
                '{' => depth += 1,
                '}' if depth == 0 => break,
                '}' => depth -= 1,
                ',' if depth == 0 => starts.push(&list[at + 1..]),
                _ => {}
            }
        }
    }
    let names = starts
        .into_iter()
        .filter_map(|start| start.trim_start().split(|it: char| !it.is_alphanumeric() && it != '_').next());
    names.filter(|name| !name.is_empty()).collect()
}

#[test]
fn a_layer_imports_only_from_those_before_it() {
    assert_eq!(imported("use crate::{\n  a::{b, c},\n  d,\n};\nlet _ = crate::e::f(g, h);"), ["a", "d", "e"]);
    let layers = layers();
    let place = |name: &str| layers.iter().position(|layer| layer == name);
    for (path, layer, code) in product() {
        assert!(place(&layer).is_some(), "docs/architecture.md does not list the layer of {path:?}");
        for other in imported(&code) {
            assert!(place(other) <= place(&layer), "{path:?} imports from `{other}`, a later layer");
        }
    }
}

#[test]
fn the_core_does_no_io_and_reads_no_clock() {
    let layers = layers();
    let core: Vec<&String> =
        layers.iter().skip_while(|layer| *layer != "model").take_while(|layer| *layer != "record").collect();
    assert!(core.iter().any(|layer| *layer == "engine"));
    for (path, _, code) in product().filter(|(_, layer, _)| core.contains(&layer) && layer != "config") {
        assert_eq!(IMPURE.iter().find(|name| code.contains(**name)), None, "{path:?}");
    }
}

#[test]
fn a_file_says_what_its_job_is_and_is_short_enough_to_have_only_one() {
    for (path, text) in ["src", "tests", "benches", "examples"].into_iter().flat_map(|folder| files(folder, "rs")) {
        assert!(text.starts_with("//! ") || is_test_or_benchmark(&path), "{path:?} does not start with `//!`");
        assert!(text.lines().count() <= MAX_LINES, "{path:?} has over {MAX_LINES} lines");
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    for (page, text) in files("docs", "md").into_iter().chain(files("README.md", "md")) {
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let here = Path::new(ROOT).join(&page);
            let target = if file.is_empty() { here } else { here.with_file_name(file) };
            assert!(target.exists(), "{page:?} links to {link}");
            if !wanted.is_empty() {
                let target = std::fs::read_to_string(target).unwrap();
                let mut headings = target.lines().filter_map(|line| line.strip_prefix('#'));
                assert!(headings.any(|it| anchor(it.trim_start_matches('#')) == wanted), "{page:?} links to {link}");
            }
        }
    }
}
