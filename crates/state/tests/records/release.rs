//! Everything that a released binary stored is read whole. `scripts/checks/upgrade.py` writes the fixtures.

use std::{collections::BTreeMap, fmt, fs, path::Path, process};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{
    Deserialize,
    de::{Deserializer, MapAccess, SeqAccess, Visitor},
};

use super::*;
use topicdrift_config::TopicRules;
use topicdrift_engine::TopicState;
use topicdrift_model::{Offsets, TopicStatus};
use topicdrift_state::CachedSchema;
use topicdrift_store::{Role, Store};
use topicdrift_trail::{DailyProfile, HistoryRecord};

/// Any MessagePack value. JSON's would not do, since a key here can be a struct.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
enum Value {
    Nil(()),
    Boolean(bool),
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    #[serde(deserialize_with = "compound")]
    Compound(Vec<(Value, Value)>),
    Text(String),
}

/// A map's entries, or the items of an array or of bytes under their indexes, and then their number.
fn compound<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Vec<(Value, Value)>, D::Error> {
    struct Entries;

    fn indexed(items: Vec<Value>) -> Vec<(Value, Value)> {
        let length = (Value::Nil(()), Value::Unsigned(items.len() as u64));
        (0..).map(Value::Unsigned).zip(items).chain([length]).collect()
    }

    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(Value, Value)>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("a map, an array or bytes")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> std::result::Result<Self::Value, A::Error> {
            std::iter::from_fn(|| items.next_element().transpose()).collect::<std::result::Result<_, _>>().map(indexed)
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<Self::Value, E> {
            Ok(indexed(bytes.iter().map(|byte| Value::Unsigned((*byte).into())).collect()))
        }
    }

    input.deserialize_any(Entries)
}

impl Value {
    /// The path of the first thing that `newer` lacks or has changed. It may have more fields.
    fn lost_in(&self, newer: &Self) -> Option<String> {
        let (Self::Compound(entries), Self::Compound(others)) = (self, newer) else {
            // What gives the packed parts by name also spells times out.
            let is_same_time = match (self, newer) {
                (Self::Unsigned(millis), Self::Text(text)) => Timestamp(*millis as i64).to_string() == *text,
                _ => false,
            };
            return (self != newer && !is_same_time).then(|| format!(": {self:?} became {newer:?}"));
        };
        // A day's or week's summary of a field is reduced to what its report shows, and has a test of its own.
        let is_summary = entries.iter().any(|(key, _)| *key == Self::Text("parent_objects".into()));
        entries.iter().filter(|_| !is_summary).find_map(|(key, value)| {
            // A key that is a struct may have gained fields too.
            let is_grown = |other: &&(Self, Self)| key.lost_in(&other.0).is_none();
            let lost = match others.iter().find(|(other, _)| other == key).or_else(|| others.iter().find(is_grown)) {
                Some((_, other)) if *key == Self::Text("histories".into()) => value.keyed().lost_in(&other.keyed())?,
                // One path has become a list of them.
                Some((_, Self::Compound(list)))
                    if *key == Self::Text("segment_by".into()) && matches!(value, Self::Text(_)) && list.len() == 2 =>
                {
                    value.lost_in(&list[0].1)?
                }
                Some((_, other)) => value.lost_in(other)?,
                // An alarm that was a recurrence becomes an excursion, so the others need not say that they are none.
                None if *key == Self::Text("is_recurrence".into()) && *value == Self::Boolean(false) => return None,
                None => " is gone".into(),
            };
            Some(format!("/{key:?}{lost}"))
        })
    }

    /// A list of pairs as the map that it stands for, whose order means nothing.
    fn keyed(&self) -> Self {
        let Self::Compound(items) = self else { panic!("{self:?} is no list") };
        let entry = |entry: &(Self, Self)| match &entry.1 {
            Self::Compound(pair) => (pair[0].1.clone(), pair[1].1.clone()),
            _length => entry.clone(),
        };
        Self::Compound(items.iter().map(entry).collect())
    }

    /// Whether a field of this name, at any depth, has an item or an entry.
    fn has_any(&self, name: &str) -> bool {
        let Self::Compound(entries) = self else { return false };
        let is_filled =
            |value: &Self| matches!(value, Self::Compound(all) if all.iter().any(|(key, _)| *key != Self::Nil(())));
        entries.iter().any(|(key, value)| {
            matches!(key, Self::Text(key) if key == name && is_filled(value)) || value.has_any(name)
        })
    }
}

impl Stored for Value {
    const VERSION: u32 = 0;

    fn encode(&self) -> std::result::Result<Vec<u8>, rmp_serde::encode::Error> {
        Err(serde::ser::Error::custom("it is only read"))
    }

    fn decode(_: u32, bytes: &[u8]) -> std::result::Result<Self, rmp_serde::decode::Error> {
        rmp_serde::from_slice(bytes)
    }
}

/// The value under `key`, after it has been migrated, loaded and stored again.
fn stored_again(records: &Records, key: &str, version: u32) -> Value {
    fn through<T: Stored>(records: &Records, key: &str) -> Value {
        let loaded: T = records.decode(key, &records.0[&format!("{key}/0")]).unwrap();
        rmp_serde::from_slice(&loaded.encode().unwrap()).unwrap()
    }
    /// Its packed parts are given by name, as version 1 wrote them.
    fn through_state(records: &Records, key: &str) -> Value {
        let loaded: TopicState = records.decode(key, &records.0[&format!("{key}/0")]).unwrap();
        let stored: topicdrift_state::v2::TopicState = rmp_serde::from_slice(&loaded.encode().unwrap()).unwrap();
        let mut out = rmp_serde::Serializer::new(Vec::new()).with_struct_map().with_human_readable();
        serde::Serialize::serialize(&stored, &mut out).unwrap();
        rmp_serde::from_slice(&out.into_inner()).unwrap()
    }
    let through = match key.split('/').next().unwrap() {
        "state" if version == 1 => through_state,
        "state" => through::<TopicState>,
        "rules" => through::<TopicRules>,
        "status" => through::<TopicStatus>,
        "judged" => through::<Offsets>,
        "replayed" => through::<Vec<ReplayedInput>>,
        "profile" => through::<DailyProfile>,
        "command" => through::<Command>,
        "layout" => through::<Layout>,
        "claim" => through::<Claim>,
        "next-command" => through::<i64>,
        "event" => through::<LoggedEvent>,
        "history" => through::<HistoryRecord>,
        "counters" => through::<Counters>,
        "schema" => through::<CachedSchema>,
        other => panic!("no type is known for {other}"),
    };
    through(records, key)
}

fn of_topic(file: &Path) -> Records {
    let record = |line: &str| {
        let record: BTreeMap<String, String> = serde_json::from_str(line).unwrap();
        (record["key"].clone(), BASE64_STANDARD.decode(&record["value"]).unwrap())
    };
    fs::read_to_string(file).unwrap().lines().map(record).collect()
}

fn of_directory(directory: &Path) -> Records {
    let store = Store::open(directory, &Role::of(directory).unwrap().unwrap()).unwrap();
    store.under(&[String::new().."~".to_owned()]).unwrap()
}

fn fixture(version: u32) -> Vec<Records> {
    let folder = tempfile::tempdir().unwrap();
    let archive = format!("{}/../../tests/fixtures/release-v{version}.tar.xz", env!("CARGO_MANIFEST_DIR"));
    assert!(process::Command::new("tar").args(["xf", &archive]).current_dir(&folder).status().unwrap().success());
    let topics = ["state", "commands"].map(|name| of_topic(&folder.path().join(format!("topicdrift.{name}.jsonl"))));
    topics.into_iter().chain(["local", "replay"].map(|name| of_directory(&folder.path().join(name)))).collect()
}

#[test]
fn a_day_that_was_still_gathering_gives_the_report_that_the_release_wrote() {
    let mut compared = 0;
    for records in &fixture(1) {
        for topic in records.chunks().filter_map(|(key, _)| key.strip_prefix("state/")?.strip_suffix("/0/0")) {
            let state: TopicState = records.get(Key::State(topic)).unwrap().unwrap();
            for (day, open) in &state.trail.calendar.days {
                let written = records.get::<DailyProfile>(Key::Profile(topic, &format!("{day}.day"))).unwrap();
                let ours = open.summary.report();
                let Some(theirs) = written.map(|it| it.report).filter(|it| it.messages == ours.messages) else {
                    continue;
                };
                assert!(theirs.fields.keys().eq(ours.fields.keys()));
                for (mut ours, theirs) in ours.fields.into_values().zip(theirs.fields.into_values()) {
                    let is_close = |ours: f64, theirs: f64| (ours - theirs).abs() <= 0.12 * theirs.abs();
                    for estimate in std::mem::take(&mut ours.estimates) {
                        if estimate == "distinct" {
                            assert!(is_close(ours.distinct as f64, theirs.distinct as f64), "{ours:?} {theirs:?}");
                            ours.distinct = theirs.distinct;
                        } else if let ("numeric.median", Some(ours), Some(theirs)) =
                            (&*estimate, &mut ours.numeric, &theirs.numeric)
                        {
                            let [one, other] =
                                [&ours.median, &theirs.median].map(|it| it.as_ref().unwrap().as_f64().unwrap());
                            assert!(is_close(one, other), "{ours:?} {theirs:?}");
                            ours.median.clone_from(&theirs.median);
                        }
                    }
                    assert_eq!(format!("{ours:?}"), format!("{theirs:?}"));
                    compared += 1;
                }
            }
        }
    }
    assert!(compared >= 20, "{compared}");
}

/// Version 1 also stored what follows from a topic's entries. That must still follow from them.
fn take_derived(stored: &mut Value, rules: &TopicRules) {
    let Value::Compound(entries) = stored else { panic!("{stored:?} is no struct") };
    let derived = [
        ("segment_by", !rules.segment_by.is_empty()),
        ("max_silence", rules.max_silence.is_some()),
        ("sample", rules.sample.is_some()),
        ("assertions", !rules.assertions.is_empty()),
    ];
    for (name, is_set) in derived {
        for (_, value) in entries.extract_if(.., |(key, _)| *key == Value::Text(name.into())) {
            let nothing = [Value::Nil(()), Value::Compound(vec![(Value::Nil(()), Value::Unsigned(0))])];
            assert_eq!(!nothing.contains(&value), is_set, "{name} was {value:?}");
        }
    }
}

#[test]
fn nothing_that_a_release_stored_is_dropped_or_changed() {
    for version in 1..=FORMAT_VERSION {
        let mut written = Vec::new();
        for records in &fixture(version) {
            let keys = records.chunks().filter_map(|(chunk, _)| chunk.strip_suffix("/0"));
            for (key, mut value) in keys.zip(records.values::<Value>().map(Result::unwrap)) {
                if let Some(topic) = key.strip_prefix("rules/").and_then(|rest| rest.strip_suffix("/0")) {
                    take_derived(&mut value, &records.get(Key::Rules(topic)).unwrap().unwrap());
                }
                assert_eq!(value.lost_in(&stored_again(records, key, version)), None, "{key} of version {version}");
                written.push(value);
            }
        }
        let variety =
            ["segments", "maps", "lineages", "mutes", "purges", "open", "accepted", "weeks", "report", "wanted"];
        for name in variety {
            assert!(written.iter().any(|value| value.has_any(name)), "the fixture of version {version} has no {name}");
        }
    }
}

#[test]
fn the_comparison_notices_what_is_dropped_or_changed() {
    let value = |json: &str| serde_json::from_str::<Value>(json).unwrap();
    let old = value(r#"{"a": [1, {"b": 0.5}]}"#);
    assert_eq!(old.lost_in(&value(r#"{"new": 1, "a": [1, {"b": 0.5, "c": 2}]}"#)), None);
    for newer in [r#"{"a": [1, {}]}"#, r#"{"a": [1, {"b": 0.0}]}"#, r#"{"a": [1, {"b": 0.5}, 1]}"#, r#"{"a": null}"#] {
        assert!(old.lost_in(&value(newer)).is_some(), "{newer}");
    }
}

/// During a rolling upgrade, replicas of the release take commands from newer ones, and share shard 0 with them.
#[test]
fn what_older_replicas_must_read_keeps_version_1() {
    let versions = [Command::VERSION, Bookmark::VERSION, Claim::VERSION, Layout::VERSION, TopicStatus::VERSION];
    assert_eq!(versions, [1; 5]);
    let chunks = Records::default().put(Key::Claim, &Claim { nonce: 1 }).unwrap();
    assert!(chunks[0].1.as_ref().unwrap().starts_with(&1u32.to_be_bytes()));
}
