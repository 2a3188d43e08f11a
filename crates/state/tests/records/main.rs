mod release;

use topicdrift_config::{Config, TopicRules};
use topicdrift_decode::SchemaRef;
use topicdrift_engine::{Input, TopicEngine, TopicState};
use topicdrift_model::{
    Action, Decision, DriftEvent, EventState, Kind, Message, Offsets, Phase, Position, Timestamp, TopicName,
    TopicStatus,
};
use topicdrift_state::CachedSchema;
use topicdrift_state::record::*;
use topicdrift_trail::{DailyProfile, HistoryRecord};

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

#[test]
fn a_damaged_part_of_a_state_is_an_error_when_it_is_read() {
    let mut engine = engine(None);
    feed(&mut engine, 3 * PER_WINDOW);
    engine.handle(Input::Pack(topicdrift_state::pack));
    let mut bytes = engine.state().encode().unwrap();
    assert!(TopicState::decode(TopicState::VERSION, &bytes).is_ok());
    // The length of the first path that the baseline's fields spell.
    let path = bytes.windows(6).position(|it| it == b"\x05items").unwrap();
    bytes[path] = 2;
    assert!(TopicState::decode(TopicState::VERSION, &bytes).is_err());
}

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/fixtures/stored");
const LAYOUT: Layout = Layout { log_id: 7, shards: 16, cluster_id: None };
const REPLAYED: ReplayedInput = ReplayedInput { fingerprint: 3, messages: 5 };
const COUNTERS: Counters = Counters { events: 1, history: 1, commands: 3 };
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
        Some(state) => TopicEngine::new(name, rules, Default::default(), state),
        None => TopicEngine::new(name, rules, Default::default(), TopicState::new(1)),
    }
}

fn feed(engine: &mut TopicEngine, end: i64) -> Vec<DriftEvent> {
    engine.handle(Input::Partition { partition: 0, first_offset: 0 });
    for offset in engine.next_offset(0)..end {
        let referrer = if (3_000..SAVED_AT).contains(&offset) { "" } else { r#""referrer": "search","# };
        let status = ["paid", "shipped"][offset as usize % 2];
        let value = format!(r#"{{{referrer} "status": "{status}", "items": [{{"cents": {}}}]}}"#, offset % 50);
        let position = Position { timestamp: Timestamp(offset * 300_000 / PER_WINDOW), partition: 0, offset };
        engine.handle(Input::Record { message: &Message::new(position, Some(value.as_bytes())), now: None });
    }
    TopicUpdate::with_effects("orders", engine.drain_effects()).events
}

fn bookmark() -> Bookmark {
    [(0, Place { next: 9, held: vec![4], released: vec![2] })].into()
}

fn stored<T: Stored>(records: &Records, key: Key<'_>) -> T {
    records.get(key).unwrap().unwrap_or_else(|| panic!("the fixture lacks {key}"))
}

/// Each chunk is a file, named by its key with `+` for `/`.
#[test]
fn a_sample_of_each_value_of_version_1_is_read_and_resumes_without_relearning() {
    let files = std::fs::read_dir(format!("{FIXTURES}/v1")).unwrap().map(|entry| entry.unwrap());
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
    assert_eq!((status.state, status.open.len()), (Phase::Watching, 1));
    let events = feed(&mut engine, SAVED_AT + 15 * PER_WINDOW);
    let seen: Vec<_> = events.iter().map(|event| (&event.incident, event.kind, event.state)).collect();
    assert_eq!(seen, [(&status.open[0].incident, Kind::FieldRemoved, EventState::Resolved)]);
}

#[test]
fn rules_survive_being_stored() {
    let text = "
topics:
  - match: '{orders,refunds}*'
    part: key
    window: 90d
    max_silence: 1500ms
    values: none
    key_schema: {file: a.proto, message: shop.Key, include: [protos]}
    labels: {team: shop}
    thresholds: {factor: 2}
    fields:
      'a[].b': {required: 0.5, values: [1, 1.5, '2', true], max_length: 3, sensitive: false}
      c: {required: true, page: true}
  - {match: orders, schema: order.avsc}
";
    let rules = Config::parse(text, "test").unwrap().rules_for("orders", None);
    let stored = TopicRules::decode(TopicRules::VERSION, &rules.encode().unwrap()).unwrap();
    assert_eq!(format!("{stored:?}"), format!("{rules:?}"));
}
