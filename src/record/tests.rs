use std::borrow::Cow;

use super::*;
use crate::{
    config::{Config, TopicRules},
    decode::{SchemaKind, SchemaRef, SchemaSource},
    engine::{TopicEngine, TopicState},
    model::{
        Action, Decision, DriftEvent, EventState, Kind, Message, Offsets, Phase, Position, Timestamp, TopicName,
        TopicStatus,
    },
    registry::CachedSchema,
    trail::{DailyProfile, HistoryRecord},
};

fn noise(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.alphanumeric()).collect()
}

#[test]
fn a_large_value_is_chunked_and_a_smaller_one_deletes_the_rest() {
    let (mut records, mut copy, key) = (Records::default(), Records::default(), Key::State("orders"));
    let large = noise(1_500_000);
    let changes = records.put(key, &large).unwrap();
    assert_eq!(changes.iter().map(|(key, _)| key).collect::<Vec<_>>(), ["state/orders/0/0", "state/orders/0/1"]);
    assert!(changes.iter().all(|(_, bytes)| bytes.as_ref().unwrap().len() < 1_000_000));
    changes.into_iter().for_each(|change| copy.apply(change));
    assert_eq!(copy.get(key).unwrap(), Some(large));

    let mut incomplete = copy.clone();
    incomplete.apply((key.chunk(1), None));
    assert!(incomplete.get::<String>(key).unwrap_err().cause.contains("chunk 1 is missing"));

    records.put(key, &"small".to_owned()).unwrap().into_iter().for_each(|change| copy.apply(change));
    assert_eq!(copy.get(key).unwrap(), Some("small".to_owned()));
    assert_eq!(copy.into_changes().len(), 1);
    assert_eq!(records.put(key, &"small".to_owned()).unwrap(), [], "an unchanged value is not written again");
}

#[test]
fn a_newer_or_damaged_record_is_an_error_and_never_absent() {
    type Damage = fn(&mut Vec<u8>);
    let cases: [(Damage, &str); 4] = [
        (|bytes| bytes[3] = 99, "has format version 99"),
        (|bytes| bytes.truncate(6), "cut short"),
        (|bytes| bytes.truncate(12), "is damaged"),
        (|bytes| bytes[4..8].fill(0xff), "chunk 1 is missing"),
    ];
    for (damage, expected) in cases {
        let mut records = Records::default();
        records.put(Key::Claim, &Claim { nonce: 1 }).unwrap();
        records.0.values_mut().for_each(damage);
        let error = records.get::<Claim>(Key::Claim).unwrap_err();
        assert!(error.cause.contains(expected), "{error}");
    }
}

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/stored");
const LAYOUT: Layout = Layout { log_id: 7, shards: 16, cluster_id: None };
const REPLAYED: ReplayedInput = ReplayedInput { fingerprint: 3, messages: 5 };
const COUNTERS: Counters = Counters { events: 1, history: 1, commands: 3 };
const RULES: &str = "topics: [{match: orders, owner: checkout, fields: {status: {values: [paid]}}}]";
const NOW: Timestamp = Timestamp(20_000_000);
const PER_WINDOW: i64 = 100;
/// The fixture is taken at this offset, some windows after `referrer` has stopped.
const SAVED_AT: i64 = 4_000;

fn decision() -> Decision {
    let action = Action::Accept { incident: "a41e07c2".into() };
    Decision { id: "1".into(), topic: "orders".into(), at: NOW, by: "ana".into(), reason: None, action }
}

fn engine(state: Option<TopicState>) -> TopicEngine {
    let name = TopicName { cluster: None, topic: "orders".into() };
    let rules = Config::default().rules_for("orders", None);
    match state {
        Some(state) => TopicEngine::restore(name, rules, state),
        None => TopicEngine::new(name, rules, 1),
    }
}

fn feed(engine: &mut TopicEngine, end: i64) -> Vec<DriftEvent> {
    for offset in engine.add_partition(0, 0)..end {
        let referrer = if (3_000..SAVED_AT).contains(&offset) { "" } else { r#""referrer": "search","# };
        let status = ["paid", "shipped"][offset as usize % 2];
        let value = format!(r#"{{{referrer} "status": "{status}", "items": [{{"cents": {}}}]}}"#, offset % 50);
        let position = Position { timestamp: Timestamp(offset * 300_000 / PER_WINDOW), partition: 0, offset };
        engine.push(&Message { position, key: None, value: Some(value.as_bytes()), headers: &[] }, None);
    }
    engine.take_events()
}

/// Each chunk is a file, named by its key with `+` for `/`.
fn write_fixture() {
    let (mut engine, mut records) = (engine(None), Records::default());
    let events = feed(&mut engine, SAVED_AT);
    let (rules, trail) =
        (Config::parse(RULES, "of the fixture").unwrap().rules_for("orders", None), engine.take_trail(NOW, true));
    let status = TopicStatus { judged_through: [(0, SAVED_AT)].into(), ..engine.status(NOW) };
    records.put(Key::Status("orders"), &status).unwrap();
    records.put(Key::Event(0), &LoggedEvent { event: events[0].clone(), is_catching_up: true }).unwrap();
    records.put(Key::Receiver("chat"), &bookmark()).unwrap();
    records.put(Key::History("orders", 0), &trail.records[0]).unwrap();
    let state = Some(Cow::Borrowed(engine.state()));
    Entry { state, rules: Some(&rules), status: Some(status), trail, ..Entry::new("orders") }
        .stage(&mut records)
        .unwrap();
    records.put(Key::Command(1), &Command { decision: decision(), history_end: 4 }).unwrap();
    records.put(Key::Command(2), &(2, decision())).unwrap();
    records.put(Key::NextCommand, &6).unwrap();
    records.put(Key::Counters, &COUNTERS).unwrap();
    let source = SchemaSource { kind: SchemaKind::Avro, text: "\"int\"".into(), references: Vec::new() };
    records.put(Key::Schema("1"), &CachedSchema { registry: 1, wanted: SchemaRef::Id(7), source }).unwrap();
    records.put(Key::Replayed("orders"), &vec![REPLAYED]).unwrap();
    records.put(Key::Layout, &LAYOUT).unwrap();
    records.put(Key::Claim, &Claim { nonce: 9 }).unwrap();
    std::fs::create_dir_all(format!("{FIXTURES}/v{FORMAT_VERSION}")).unwrap();
    for (key, bytes) in records.0 {
        std::fs::write(format!("{FIXTURES}/v{FORMAT_VERSION}/{}", key.replace('/', "+")), bytes).unwrap();
    }
}

fn bookmark() -> Bookmark {
    [(0, Place { next: 9, held: vec![4], released: vec![2] })].into()
}

fn stored<T: Stored>(records: &Records, key: Key<'_>) -> T {
    records.get(key).unwrap().unwrap_or_else(|| panic!("the fixture lacks {key}"))
}

/// To write the current version's fixture: `TOPICDRIFT_UPDATE_FIXTURES=1 cargo test --lib record`.
/// Never rewrite that of a version which has been released.
#[test]
fn state_stored_by_every_version_resumes_without_relearning() {
    if std::env::var_os("TOPICDRIFT_UPDATE_FIXTURES").is_some() {
        write_fixture();
    }
    for version in 1..FORMAT_VERSION {
        let files = std::fs::read_dir(format!("{FIXTURES}/v{version}")).unwrap().map(|entry| entry.unwrap());
        let records: Records = files
            .map(|file| (file.file_name().to_string_lossy().replace('+', "/"), std::fs::read(file.path()).unwrap()))
            .collect();
        assert_eq!(records.get(Key::Replayed("orders")).unwrap(), Some(vec![REPLAYED]));
        assert_eq!(records.get(Key::Layout).unwrap(), Some(LAYOUT));
        assert_eq!(records.get(Key::Claim).unwrap(), Some(Claim { nonce: 9 }));
        assert_eq!(records.get(Key::Judged("orders")).unwrap(), Some(Offsets::from([(0, SAVED_AT)])));

        assert_eq!(records.get(Key::NextCommand).unwrap(), Some(6));
        assert_eq!(records.get(Key::Receiver("chat")).unwrap(), Some(bookmark()));
        assert!(stored::<LoggedEvent>(&records, Key::Event(0)).is_catching_up);
        assert_eq!(records.get(Key::Counters).unwrap(), Some(COUNTERS));
        assert_eq!(stored::<Command>(&records, Key::Command(1)).decision, decision());
        assert_eq!(stored::<(i64, Decision)>(&records, Key::Command(2)), (2, decision()));
        assert_eq!(stored::<TopicRules>(&records, Key::Rules("orders")).owners(), ["checkout"]);
        assert_eq!(stored::<CachedSchema>(&records, Key::Schema("1")).wanted, SchemaRef::Id(7));
        assert_eq!(stored::<TopicStatus>(&records, Key::Status("orders")).open, [stored(&records, Key::Event(0))]);
        assert!(!stored::<HistoryRecord>(&records, Key::History("orders", 0)).signatures.is_empty());
        let profile: DailyProfile = stored(&records, Key::Profile("orders", "1970-01-01.day"));
        assert!(profile.report.fields.contains_key(&"referrer".parse().unwrap()));

        let mut engine = engine(records.get(Key::State("orders")).unwrap());
        let status = engine.status(Timestamp(0));
        assert_eq!((status.state, status.open.len()), (Phase::Watching, 1), "version {version}");
        let events = feed(&mut engine, SAVED_AT + 15 * PER_WINDOW);
        let seen: Vec<_> = events.iter().map(|event| (&event.incident, event.kind, event.state)).collect();
        assert_eq!(seen, [(&status.open[0].incident, Kind::FieldRemoved, EventState::Resolved)], "version {version}");
    }
}
