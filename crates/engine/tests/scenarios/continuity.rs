//! Logs that break, compacted backlogs, clocks that run ahead, sampling and a decoder that panics.

use super::*;
use topicdrift_model::{Phase, faults::DECODER_POISON};
use topicdrift_trail::Period;

const NOW: Timestamp = Timestamp(START + 100 * HOUR);

fn later(hours: i64) -> Timestamp {
    Timestamp(NOW.0 + hours * HOUR)
}

fn restart(topic: &mut Topic) {
    topic.events();
    let state = topic.reloaded();
    topic.engine = TopicEngine::new(name(), rules(&topic.config), Default::default(), state);
}

#[test]
fn only_what_expired_unjudged_is_a_gap_and_it_is_reported_once() {
    let mut topic = Topic::steady("");
    topic.events();
    let end = topic.offsets[0];
    topic.engine.handle(Input::Expired { missed: [(0, 0..end)].into(), now: NOW });
    assert_eq!(topic.events(), []);
    for hours in [0, 2] {
        restart(&mut topic);
        topic.engine.handle(Input::Expired { missed: [(0, 0..end + 7)].into(), now: later(hours) });
    }
    let gap = topic.only_alert();
    assert_eq!(gap.summary, "7 offsets expired before they could be read: 1440 to 1446 of partition 0");
    assert_eq!((brief(&gap).as_str(), &gap.observed["missed_offsets"]), ("opened ticket data_gap -", &json!(7)));
}

#[test]
fn a_gap_outlasts_a_catch_up_and_one_that_goes_on_is_one_incident() {
    let mut topic = Topic::steady("");
    for (step, minutes) in [0, 5, 10].into_iter().enumerate() {
        let lost = topic.offsets[0]..topic.offsets[0] + 10;
        topic.offsets[0] = lost.end;
        topic.engine.handle(Input::Expired { missed: [(0, lost)].into(), now: Timestamp(NOW.0 + minutes * 60_000) });
        topic.run(10, |_, _| {}).engine.handle(Input::Clock { now: later(23) });
        assert_eq!(topic.loud(), ["opened ticket data_gap -"], "step {step}");
    }
    topic.engine.handle(Input::Clock { now: later(25) });
    assert_eq!(topic.loud(), ["opened ticket data_gap -", "resolved ticket data_gap -"]);
}

#[test]
fn a_new_log_is_judged_by_the_old_baseline_and_repeats_no_id() {
    let mut topic = Topic::steady("");
    topic.run(2, quote_price).run(12, |_, _| {});
    restart(&mut topic);
    topic.engine.handle(Input::LogReplaced { now: NOW });
    (topic.offsets, topic.window) = ([0; 2], 0);
    (0..2).for_each(|partition| assert_eq!(topic.engine.open_partition(partition, 0), 0));
    let expected = [
        "opened ticket type_changed price",
        "resolved ticket type_changed price",
        "opened ticket data_gap -",
        "opened ticket type_changed price",
    ];
    assert_eq!(topic.run(2, quote_price).loud(), expected);
    let ids: std::collections::BTreeSet<&String> = topic.events.iter().map(|event| &event.id).collect();
    assert_eq!(ids.len(), topic.events.len());
    assert_eq!(topic.engine.status(NOW).judged_through, [(0, 120), (1, 120)].into());
}

#[test]
fn a_truncated_partition_goes_back_alone() {
    let mut topic = Topic::steady("");
    restart(&mut topic);
    topic.engine.handle(Input::LogTruncated { ends: &[(0, 1_000), (1, 5_000)].into(), now: NOW });
    assert_eq!([0, 1].map(|partition| topic.engine.open_partition(partition, 0)), [1_000, 1_380]);
    assert_eq!(topic.loud(), ["opened ticket data_gap -"]);
}

/// What compaction leaves of an order is its last state.
fn as_compacted(draft: &mut Draft, _: &mut Rng) {
    draft.value["status"] = json!("shipped");
    draft.value["price"] = json!(draft.value["price"].as_f64().unwrap() * 3.0);
}

#[test]
fn a_compacted_backlog_teaches_no_distribution() {
    let run = |is_table: bool| {
        let (mut topic, ends) = (Topic::new(""), [(0, 40 * 60), (1, 40 * 60)]);
        topic.engine.handle(Input::Backlog { ends: ends.into() });
        if is_table {
            topic.engine.handle(Input::Compacted { ends: ends.into() });
        }
        topic.run(40, as_compacted).run(10, |_, _| {});
        let phase = topic.engine.status(NOW).state;
        (phase, topic.run(30, |_, _| {}).loud().is_empty(), topic.engine.status(NOW).state)
    };
    assert_eq!(run(true), (Phase::Learning, true, Phase::Watching));
    assert_eq!(run(false), (Phase::Watching, false, Phase::Watching), "as a stream, it should mislead");
}

#[test]
fn a_compacted_backlog_is_checked_for_types_and_rules() {
    let mut topic = Topic::new("fields: {id: {required: true}}");
    topic.engine.handle(Input::Compacted { ends: [(0, 9 * 60), (1, 9 * 60)].into() });
    topic.run(4, |_, _| {}).run(2, quote_price).run(3, |draft, _| drop(draft.remove("id")));
    assert_eq!(topic.loud(), ["opened ticket type_changed price", "opened page field_removed id"]);
}

#[test]
fn a_producer_whose_clock_runs_ahead_is_judged_all_the_same() {
    let mut engine =
        TopicEngine::new(name(), rules("fields: {id: {required: true}}"), Default::default(), TopicState::new(7));
    engine.open_partition(0, 0);
    for offset in 0..6_000 {
        let position = Position { timestamp: Timestamp(later(24).0 + offset), partition: 0, offset };
        engine.handle(Input::Record { message: &Message::new(position, Some(b"{}")), now: Some(NOW) });
    }
    assert_eq!(engine.drain_events().iter().map(brief).collect::<Vec<_>>(), ["opened page field_removed id"]);
    assert_eq!(engine.status(NOW).judged_through, [(0, 5_000)].into());
}

#[test]
fn a_changed_window_or_rule_keeps_what_was_learned() {
    let mut topic = Topic::steady("");
    topic.config = "}, {match: '*', window: 2h, fields: {price: {arithmetic: true}}".into();
    restart(&mut topic);
    (0..2).for_each(|partition| topic.offsets[partition] = topic.engine.open_partition(partition as i32, 0));
    assert_eq!(topic.engine.status(NOW).state, Phase::Watching);
    assert_eq!(topic.run(10, |_, _| {}).loud(), [""; 0]);
    assert_eq!(topic.run(2, quote_price).loud(), ["opened page type_changed price"]);
}

#[test]
fn a_sampled_topic_says_so_in_its_events_status_and_profiles() {
    let mut topic = Topic { per_window: 480, ..Topic::new("sample: 0.25") };
    let event = topic.run(STEADY, |_, _| {}).run(2, quote_price).only_alert();
    assert!(event.summary.ends_with("; judged on a sample of 25% of messages"), "{}", event.summary);
    let status = topic.engine.status(NOW);
    assert_eq!((event.sample_rate, status.sample_rate), (Some(0.25), Some(0.25)));
    assert_eq!(status.judged_through, [(0, 26 * 240), (1, 26 * 240)].into());
    let profiles = topic.final_trail(NOW).profiles;
    assert!(profiles.iter().all(|profile| profile.report.sample_rate == Some(0.25)));
    let week = profiles.iter().find(|profile| matches!(profile.period, Period::Week(_))).unwrap();
    assert!(week.report.messages.abs_diff(26 * 120) < 200, "{}", week.report.messages);
}

#[test]
fn a_record_that_makes_the_decoder_panic_is_only_undecodable() {
    let mut topic = Topic::steady("");
    topic.run(2, |draft, random| draft.raw = (random.f64() < 0.1).then(|| Some(DECODER_POISON.into())));
    let event = topic.only_alert();
    assert!(event.summary.contains("the decoder crashed on it"), "{}", event.summary);
    assert_eq!(topic.engine.progress().messages, 26 * 120);
}
