//! Files that other people's software wrote.

use std::fs;

use serde_json::Value;

use crate::{
    agreement::{config_of_maps, differences, read_lines, samples},
    support::Scratch,
};

#[test]
#[ignore = "needs ../shared"]
fn every_avro_file_has_the_profile_of_its_expected_values() {
    let (scratch, mut found) = (Scratch::new(), Vec::new());
    let files = [samples("avro", ".avro"), samples("avro", ".bin")].concat();
    assert!(files.len() >= 18, "{files:?}");
    for file in files {
        scratch.write("data", fs::read(&file).unwrap());
        let schema = fs::read(file.with_extension("avsc")).ok().filter(|_| file.extension().unwrap() == "bin");
        let flag = schema.map_or("", |text| (scratch.write("s.avsc", text), "--schema s.avsc").1);
        let binary = scratch.run(&format!("profile data -o json {flag}")).exits(0).profile();
        assert_eq!(binary["undecodable"], 0, "{file:?}");
        let Ok(expected) = fs::read(file.with_extension("expected.jsonl")) else {
            assert!(file.ends_with("duration_uuid.avro") && binary["fields"]["uuid_field"]["text"]["max_length"] == 36);
            continue;
        };
        scratch.write("expected.jsonl", expected).write("maps.json", config_of_maps(&binary));
        let spelled = scratch.run("profile expected.jsonl --config maps.json -o json").exits(0).profile();
        assert_eq!(binary["messages"], spelled["messages"], "{file:?}");
        found.extend(differences(&binary, &spelled, "fields").iter().map(|it| format!("{}: {it}", file.display())));
        scratch.run(&format!("replay data {flag}")).exits(0);
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
#[ignore = "needs ../shared"]
fn every_connect_file_is_profiled_from_its_row() {
    let scratch = Scratch::new();
    let mut files = samples("connect", ".jsonl");
    files.retain(|file| !file.to_string_lossy().contains("captured-"));
    assert!(files.len() >= 12, "{files:?}");
    for file in files {
        let profile =
            scratch.write("t.jsonl", fs::read(&file).unwrap()).run("profile t.jsonl -o json").exits(0).profile();
        let messages = read_lines(&file);
        assert_eq!([&profile["messages"], &profile["undecodable"]], [messages.len(), 0], "{file:?}");
        let payloads = messages.iter().map(|message| message.get("payload").unwrap_or(message));
        let rows: Vec<&Value> =
            payloads.map(|payload| if payload["op"].is_string() { &payload["after"] } else { payload }).collect();
        // A flattened row's `__op` is its event type, and no field.
        let mut columns = rows
            .iter()
            .filter_map(|row| row.as_object())
            .flat_map(|row| row.keys())
            .filter(|key| *key != "__op")
            .peekable();
        assert!(columns.peek().is_some(), "{file:?}");
        for column in columns {
            let count = rows.iter().filter(|row| row.get(column).is_some()).count();
            assert_eq!(profile["fields"][column]["count"], count, "{file:?}: {column}");
        }
        scratch.run("replay t.jsonl").prints("Replayed");
    }
}
