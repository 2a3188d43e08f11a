//! Compares the profile of binary samples with that of the JSON in which another decoder spelled their values.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

/// The files under `../shared/formats/FOLDER` whose names end so, in order.
pub fn samples(folder: &str, ending: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/formats").join(folder);
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let paths = entries.map(|entry| entry.expect("this test needs ../shared").into_path());
    paths.filter(|path| path.to_string_lossy().ends_with(ending)).collect()
}

pub fn read_lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// JSON does not say which objects are maps. This config does, by naming the paths that `binary` has under them.
pub fn config_of_maps(binary: &Value) -> String {
    let under_maps = binary["fields"].as_object().unwrap().keys().filter(|path| path.contains('*'));
    let fields: Value = under_maps.map(|path| (path.clone(), json!({"ignore": false}))).collect();
    json!({"topics": [{"match": "*", "fields": fields}]}).to_string()
}

/// How the fields of `part` differ, beyond the spelling of bytes and decimals as text, and of Debezium's times as counts.
pub fn differences(binary: &Value, spelled: &Value, part: &str) -> Vec<String> {
    let [ours, theirs] = [binary, spelled].map(|profile| profile[part].as_object().unwrap());
    if !ours.keys().eq(theirs.keys()) {
        return vec![format!("{:?}, and not {:?}", Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()))];
    }
    let mut found = Vec::new();
    for (path, ours) in ours {
        let theirs = &theirs[path];
        let has = |field: &Value, kind| field["types"].get(kind).is_some();
        let is_time = binary["signatures"][path].as_str().is_some_and(|it| it.contains("date") || it.contains("time"));
        let is_respelled = has(ours, "bytes")
            || (has(ours, "number") && !has(theirs, "number") && theirs["text"]["numeric_rate"].as_f64() > Some(0.0))
            || (is_time && has(ours, "string") && has(theirs, "number"));
        // A changed scale or unit spells one value in two ways.
        let by_spelling: &[&str] = match is_respelled {
            true if ours["distinct"].as_u64() <= theirs["distinct"].as_u64() => &[],
            _ => &["distinct", "types", "values", "numeric", "text"],
        };
        for figure in ["count", "of", "null_rate", "array"].iter().chain(by_spelling) {
            if ours[figure] != theirs[figure] {
                found.push(format!("{path} has {figure} {}, and not {}", ours[figure], theirs[figure]));
            }
        }
    }
    found
}
