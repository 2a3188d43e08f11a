//! Several threads must count exactly what one does.

use super::*;
use topicdrift_engine::Cores;
use topicdrift_model::OwnedMessage;

const RECORDS: i64 = 4800;
const DAY: i64 = 24 * HOUR;

/// Orders of about a kilobyte over two partitions, with all that a thread has to merge or hand back.
fn records(span: i64, wrap: impl Fn(Value, i64) -> Value) -> Vec<OwnedMessage> {
    let mut random = Rng::with_seed(3);
    let record = |index: i64| {
        let (time, mut value) = (START + index * span / RECORDS, order(&mut random));
        value["type"] = json!(if index % 3 == 0 { "refund" } else { "sale" });
        value[if index % 3 == 0 { "reason" } else { "till" }] = json!(random.u8(..));
        value["notes"] = json!([words(&mut random, 3).repeat(300)]);
        value["stock"] = json!({format!("2026-03-{:02}", random.u8(1..29)): 1});
        if index > 2000 && index % 7 == 0 {
            value["late"] = json!({"at": Timestamp(time), "size": if index % 2 == 0 { json!(1) } else { json!("1") }});
        }
        let value = match index {
            _ if index % 97 == 50 => None,
            _ if index > 1500 && index % 211 == 0 => Some(b"{cut".to_vec()),
            3000 => Some(wrap(json!({"huge": "x".repeat(3 << 20)}), time).to_string().into_bytes()),
            _ => Some(wrap(value, time).to_string().into_bytes()),
        };
        let position = Position { timestamp: Timestamp(time), partition: (index % 2) as i32, offset: index / 2 };
        let headers = (0..index % 3).map(|each| (format!("hop{each}"), Some(index.to_string().into()))).collect();
        OwnedMessage { position, key: Some(format!("k{}", index % 700).into()), value, headers, damage: None }
    };
    (0..RECORDS).map(record).collect()
}

/// The database's day ends this long after the first record.
fn change_events(midnight: i64) -> impl Fn(Value, i64) -> Value {
    move |row, time| json!({"op": "c", "after": row, "source": {"connector": "postgresql", "ts_ms": time + DAY - midnight}})
}

#[test]
fn a_survey_is_the_same_on_any_number_of_threads() {
    let records = records(HOUR, |value, _| value);
    let profile = |count: usize| {
        let (cores, mut was_lent) = (Cores::new(count), false);
        let mut survey = Survey::new(rules("")).with_cores(cores.clone());
        for record in &records {
            survey.add(&record.view());
            was_lent |= cores.is_lent();
        }
        let profile = survey.finish().profile;
        assert_eq!((was_lent, cores.is_lent()), (count > 1, false));
        profile
    };
    let alone = profile(1);
    assert_eq!((alone.segments.len(), alone.layout.maps.len()), (2, 1));
    assert!(alone == profile(3));
}

#[test]
fn state_and_trail_are_the_same_on_any_number_of_threads() {
    let cases = [
        ("two windows", "1h", records(2 * HOUR, |value, _| value)),
        ("a window of two days", "7d", records(2 * DAY, |value, _| value)),
        ("a change of day that only decoding shows", "1h", records(HOUR, change_events(HOUR / 2))),
        ("the same within the sample", "1h", records(HOUR, change_events(HOUR / 5))),
    ];
    for (case, window, records) in cases {
        let outcome = |count: usize| {
            let config = Config::parse(&format!("topics: [{{match: '*', window: {window}}}]"), "test").unwrap();
            let (cores, mut was_lent) = (Cores::new(count), false);
            let mut engine = TopicEngine::new(name(), config.rules_for("orders", None), 7).with_cores(cores.clone());
            for record in &records {
                engine.push(&record.view(), None);
                was_lent |= cores.is_lent();
            }
            (0..2).for_each(|partition| engine.mark_idle(partition, RECORDS / 2));
            engine.close_open_window();
            assert_eq!(was_lent, count > 1 && !case.ends_with("sample"), "{case}");
            let trail = engine.take_trail(Timestamp(START), true);
            (format!("{:?} {trail:?}", engine.progress()), engine.state().encode().unwrap())
        };
        assert!(outcome(1) == outcome(2), "{case}");
    }
}

#[test]
fn threads_keep_to_the_limit_on_paths() {
    let mut survey = Survey::new(rules("")).with_cores(Cores::new(4));
    for offset in 0..9000 {
        // Few keys in each object, so that none is taken for a map.
        let fresh = (offset - 2000).max(0);
        let leaves = json!({"a": 1, "b": 1, "c": 1});
        let [top, middle, low] = [fresh / 400, fresh / 20 % 20, fresh % 20].map(|digit| char::from(b'a' + digit as u8));
        let value = json!({"pad": "x".repeat(500), top: {middle: {low: leaves}}}).to_string();
        let position = Position { offset, ..Position::default() };
        survey.add(&Message::new(position, Some(value.as_bytes())));
    }
    let profile = survey.finish().profile;
    assert!(profile.refused.count > 0 && profile.messages == 9000);
    assert!(profile.fields.len().abs_diff(topicdrift_profile::MAX_PATHS) < 10, "{}", profile.fields.len());
}
