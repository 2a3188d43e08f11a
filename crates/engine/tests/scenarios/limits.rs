//! Legal messages whose paths would take far more room than they do themselves.

use super::*;
use topicdrift_model::{BYTES_PER_PATH, Kind, MAX_PATH_BYTES};
use topicdrift_profile::MAX_PATHS;

/// `leaves` fields under `depth` keys of `key_bytes` each.
fn nested(depth: usize, key_bytes: usize, leaves: usize) -> Value {
    let leaves: Value = (0..leaves).map(|leaf| (format!("f{leaf}"), json!(1))).collect();
    (0..depth).fold(leaves, |inner, _| Value::from_iter([("k".repeat(key_bytes), inner)]))
}

fn arrays_in_arrays() -> Value {
    let deep = (0..100).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    (0..400).map(|key| (format!("f{key}"), deep.clone())).collect()
}

#[test]
fn a_profile_keeps_to_the_limits_on_paths_and_their_bytes() {
    for message in [nested(120, 1000, 15_000), nested(2, 1000, 15_000), arrays_in_arrays()] {
        let profile = survey("", [message.to_string()]).profile;
        let lengths = || profile.fields.keys().map(|id| id.path.as_str().len());
        assert!(profile.refused.count > 0 && lengths().max() <= Some(MAX_PATH_BYTES));
        assert!(lengths().count() <= MAX_PATHS + 3 && lengths().sum::<usize>() <= MAX_PATHS * BYTES_PER_PATH);
    }
    let profile = survey("", [nested(10, 20, 15_000).to_string()]).profile;
    assert_eq!((profile.refused.count, profile.fields.len()), (0, 15_000 + 10 + 3));
}

#[test]
fn a_message_with_long_paths_reaches_a_limit_and_leaves_the_other_fields_watched() {
    let (mut topic, mut once) = (Topic::steady(""), Some(nested(120, 1000, 15_000)));
    topic.run(2, |draft, _| once.take().into_iter().for_each(|value| draft.value["blob"] = value));
    let limit = topic.events().iter().find(|event| event.kind == Kind::LimitReached).unwrap();
    assert!(limit.summary.contains("over 2048 bytes"), "{}", limit.summary);
    let trail = topic.final_trail(Timestamp(START));
    let written = format!("{trail:?}");
    assert!(written.len() + topic.stored().len() < 300_000);
    topic.news();
    assert!(topic.run(1, quote_price).news().contains(&"opened ticket type_changed price".to_owned()));
}
