//! The trail is that of the records, wherever checkpoints and crashes fall.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;

/// For a path, type and day: the first time and its offset, the last time, and the greatest length.
type Figures = BTreeMap<(String, String, Day), ((i64, i64), i64, Option<u32>)>;

fn made_up(random: &mut Rng) -> Vec<(i64, Value)> {
    let mut time = 0;
    let record = |index: i64| {
        // Busy stretches, whose windows are judged alone, and quiet ones, whose blocks span days.
        time += random.i64(..).rem_euclid(if index / 150 % 2 == 0 { HOUR / 40 } else { 3 * HOUR });
        let mut value = json!({
            "id": index,
            "price": if index > 300 && random.u8(..20) == 0 { json!("12") } else { json!(12) },
            "note": if random.bool() { json!("é".repeat(random.usize(..30))) } else { Value::Null },
            "items": vec![json!({"sku": "x".repeat(random.usize(1..9))}); random.usize(..3)],
        });
        if random.u8(..40) == 0 {
            value["rare"] = json!({"flag": true});
        }
        (if random.u8(..30) == 0 { time - random.i64(0..3 * DAY) } else { time }, value)
    };
    (0..500).map(record).collect()
}

fn walk(value: &Value, path: &str, at: (i64, i64), figures: &mut Figures) {
    let (kind, length) = match value {
        Value::Null => return,
        Value::Bool(_) => ("boolean", None),
        Value::Number(_) => ("number", None),
        Value::String(text) => ("string", Some(text.chars().count() as u32)),
        Value::Array(items) => {
            items.iter().for_each(|item| walk(item, &format!("{path}[]"), at, figures));
            ("array", Some(items.len() as u32))
        }
        Value::Object(keys) => {
            keys.iter()
                .for_each(|(key, inner)| walk(inner, format!("{path}.{key}").trim_start_matches('.'), at, figures));
            ("object", None)
        }
    };
    if !path.is_empty() {
        let key = (path.to_owned(), kind.to_owned(), Day::of(Timestamp(at.0)));
        let (first, last, longest) = figures.entry(key).or_insert((at, at.0, length));
        (*first, *last, *longest) = (at.min(*first), at.0.max(*last), length.max(*longest));
    }
}

fn figures_of(history: &TopicHistory) -> Figures {
    let figure = |info: crate::view::ColumnInfo<'_>| {
        let (series, row) = (info.series, info.row);
        let key = (series.field.path.to_string(), series.signature.to_string(), row.day());
        (key, ((row.first.at.timestamp.0, row.first.at.offset), row.last.0, row.longest))
    };
    history.rows().map(figure).collect()
}

#[test]
fn every_record_counts_for_its_own_day_with_or_without_restarts() {
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        let (mut calm, mut troubled, mut expected) = (Topic::new(""), Topic::new(""), Figures::new());
        for (offset, (time, value)) in (0..).zip(made_up(&mut random)) {
            walk(&value, "", (START + time, offset), &mut expected);
            calm.send(time, &value);
            troubled.send(time, &value);
            troubled.now.0 += random.i64(0..60_000);
            match random.u8(..100) {
                0..2 => troubled.crash(),
                2 => troubled.checkpoint(true).crash(),
                3..6 => troubled.idle().checkpoint(false),
                6..12 => troubled.checkpoint(false),
                _ => continue,
            };
        }
        let (calm, mut troubled) = (calm.finish(), troubled.finish());
        assert_eq!(figures_of(&calm), expected, "seed {seed}");
        let rows = troubled.series.iter_mut().flat_map(|series| &mut series.rows);
        rows.for_each(|row| row.recorded_at = calm.series[0].rows[0].recorded_at);
        assert_eq!(troubled, calm, "seed {seed}");
    }
}

#[test]
fn a_restart_that_reads_nothing_new_writes_nothing() {
    let mut topic = Topic::new("");
    (0..10).for_each(|index| _ = topic.send(index * DAY, &json!({"id": index})));
    topic.finish();
    let written = topic.records.len();
    topic.crash().finish();
    assert_eq!(topic.records.len(), written);
}

#[test]
fn a_new_signature_or_day_is_written_at_once_and_details_wait() {
    let mut topic = Topic::new("");
    topic.send(0, &json!({"price": 1})).idle().checkpoint(false);
    assert_eq!(intervals(&topic.history(), "price"), ["number 0-0"]);
    topic.now.0 += 100 * DAY;
    topic.send(1, &json!({"price": "1"})).checkpoint(false);
    assert_eq!(intervals(&topic.history(), "price"), ["number 0-0", "string 0-0"], "before the window is judged");
    topic.send(DAY, &json!({"price": "1"})).idle().checkpoint(false);
    topic.send(DAY + 1, &json!({"price": 1})).idle().checkpoint(false);
    assert_eq!(intervals(&topic.history(), "price"), ["number 0-1", "string 0-1"]);

    let written = topic.records.len();
    topic.send(DAY + 2, &json!({"price": 1})).idle().checkpoint(false);
    assert_eq!(topic.records.len(), written);
    topic.now.0 += 6 * HOUR;
    assert_eq!(topic.checkpoint(false).history().intervals()[0].last_seen().0, START + DAY + 2);
}

#[test]
fn a_very_wide_topic_is_cut_into_records_that_kafka_takes() {
    let keys = || ('a'..='z').chain('A'..='Z').map(String::from);
    let group: Value = keys().map(|key| (key, json!(1))).collect();
    let wide: Value = keys().map(|key| (key.repeat(800), group.clone())).collect();
    let mut topic = Topic::new("");
    assert_eq!(topic.send(0, &wide).finish().rows().count(), 52 * 53);
    let sizes: Vec<usize> = topic.records.iter().map(|record| serde_json::to_vec(record).unwrap().len()).collect();
    assert!(sizes.len() > 2 && sizes.iter().all(|size| *size < 900_000), "{sizes:?}");
}

#[test]
fn a_topic_learned_afresh_goes_on_in_the_same_trail() {
    let (mut before, mut after) = (Topic::new(""), Topic::new(""));
    before.send(0, &json!({"a": 1, "b": "x"})).finish();
    after.records = before.records;
    let history = after.send(DAY, &json!({"b": "x"})).finish();
    assert_eq!([intervals(&history, "a"), intervals(&history, "b")], [["number 0-0"], ["string 0-1"]]);
}

/// To write the current version's fixture: `TOPICDRIFT_UPDATE_FIXTURES=1 cargo test --lib history_written`.
/// Never rewrite that of a version which has been released.
#[test]
fn history_written_by_every_version_is_read_and_a_newer_one_is_refused() {
    let file = |version: u32| format!("{}/../../tests/fixtures/history-v{version}.jsonl", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("TOPICDRIFT_UPDATE_FIXTURES").is_some() {
        let mut topic = Topic::new("");
        topic.send(HOUR, &json!({"price": 1, "note": null})).finish();
        topic.send(2 * DAY, &json!({"price": "twelve"})).finish();
        let lines: String = topic.records.iter().map(|record| serde_json::to_string(record).unwrap() + "\n").collect();
        std::fs::write(file(topicdrift_trail::HISTORY_SCHEMA_VERSION), lines).unwrap();
    }
    let schema = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../schemas/history.schema.json")).unwrap();
    let schema = jsonschema::validator_for(&serde_json::from_slice(&schema).unwrap()).unwrap();
    for version in 1..=topicdrift_trail::HISTORY_SCHEMA_VERSION {
        let text = std::fs::read_to_string(file(version)).unwrap();
        text.lines().for_each(|line| schema.validate(&serde_json::from_str(line).unwrap()).unwrap());
        let mut records: Vec<HistoryRecord> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let history = TopicHistory::fold("orders", records.clone()).unwrap();
        assert_eq!(intervals(&history, "price"), ["number 0-0 ended", "string 2-2"]);
        let text_row = history.intervals()[1].summed_up();
        assert_eq!((text_row.longest, text_row.first.at.offset), (Some(6), 1));

        records[1].days.values_mut().for_each(|packed| packed.truncate(4));
        assert!(TopicHistory::fold("orders", records.clone()).unwrap_err().cause.contains("damaged"));
        records[0].schema_version = 99;
        assert!(TopicHistory::fold("orders", records).unwrap_err().help.contains("upgrade"));
    }
}
