//! Which records hold a load, and rules that are broken in the backlog read at first sight.

use super::*;
use topicdrift_model::{Action, Decision, Hold};

const REQUIRED: &str = "fields: {id: {required: true}}";

fn lose_id(draft: &mut Draft, _: &mut Rng) {
    draft.remove("id");
}

fn holds(topic: &mut Topic) -> Vec<Hold> {
    topic.events();
    topic.engine.status(Timestamp(START)).holds
}

fn accept(topic: &mut Topic, incident: &str) -> Option<String> {
    let (at, action) = (Timestamp(START), Action::Accept { incident: incident.to_owned() });
    let decision =
        Decision { id: topic.window.to_string(), topic: "orders".into(), at, by: "me".into(), reason: None, action };
    topic.outcome_of(&decision, at).refusal
}

#[test]
fn a_broken_rule_holds_its_records_alone_until_it_is_accepted() {
    let mut topic = Topic::steady(REQUIRED);
    let through = [(0, 26 * 60), (1, 26 * 60)].into();
    topic.run(2, lose_id).run(1, |_, _| {});
    let [hold] = holds(&mut topic).try_into().unwrap();
    assert_eq!((&hold.through, hold.severity, topic.loud().len()), (&through, Severity::Page, 1));
    assert!(accept(&mut topic, &hold.incident).unwrap().contains("breaks the rule"));

    assert_eq!(topic.run(12, |_, _| {}).loud(), ["opened page field_removed id", "resolved page field_removed id"]);
    assert_eq!(holds(&mut topic), std::slice::from_ref(&hold));
    assert_eq!((accept(&mut topic, &hold.incident), holds(&mut topic), topic.loud().len()), (None, vec![], 2));
}

#[test]
fn a_drift_holds_all_that_came_while_it_was_open_until_that_expires() {
    let mut topic = Topic::steady("");
    assert_eq!(holds(topic.run(2, quote_price)), [], "its open event says it all");
    let [hold] = holds(topic.run(20, |_, _| {})).try_into().unwrap();
    assert!(hold.severity == Severity::Ticket && (26 * 60..36 * 60).contains(&hold.through[&0]), "{hold:?}");
    topic.engine.handle(Input::LogStart(&[(0, hold.through[&0]), (1, hold.through[&1] - 1)].into()));
    assert_eq!(holds(&mut topic).len(), 1);
    topic.engine.handle(Input::LogStart(&hold.through));
    assert_eq!(holds(&mut topic), []);
}

#[test]
fn past_the_limit_old_holds_merge_and_no_record_is_let_go() {
    let mut topic = Topic::new(REQUIRED);
    for round in 0..18 {
        topic.run(1, |draft, _| {
            draft.partition = (round > 0).into();
            draft.remove("id");
        });
        topic.per_window = 64;
        topic.run(100, |draft, _| draft.partition = 1);
    }
    let pages = Vec::from_iter(holds(&mut topic).into_iter().filter(|hold| hold.severity == Severity::Page));
    assert_eq!((pages.len(), pages[0].through.get(&0)), (16, Some(&120)));
}

#[test]
fn a_rule_in_the_backlog_pages_only_if_it_is_still_broken_and_holds_either_way() {
    type IsBad = fn(i64) -> bool;
    let cases: [(&str, i64, IsBad, bool); 7] = [
        // name, records in a window, which of the 1,200 offend, whether it pages
        ("from the start", 120, |_| true, true),
        ("the last record", 120, |index| index == 1_199, true),
        ("one in ten, though not the last few", 3, |index| index % 10 == 0, true),
        ("long ago", 120, |index| (100..200).contains(&index), false),
        ("once", 120, |index| index == 1_100, false),
        ("earlier in the only window", 1_200, |index| (900..1_000).contains(&index), false),
        ("at the end of the only window", 1_200, |index| index >= 1_180, true),
    ];
    for (name, per_window, is_bad, pages) in cases {
        let (mut topic, mut index) = (Topic { per_window, ..Topic::new(REQUIRED) }, 0);
        topic.engine.handle(Input::Backlog { ends: [(0, 600), (1, 600)].into() });
        topic.run((1_200 / per_window) as usize, |draft, _| {
            draft.partition = (index % 2) as i32;
            is_bad(index).then(|| draft.remove("id"));
            index += 1;
        });
        assert_eq!(topic.loud().len(), usize::from(pages), "{name}");
        assert_eq!(holds(&mut topic).iter().filter(|hold| hold.in_backlog).count(), usize::from(!pages), "{name}");

        topic.per_window = 120;
        let [hold] = holds(topic.run(8, |_, _| {})).try_into().unwrap();
        let last_bad = (0..1_200).rfind(|index| is_bad(*index)).unwrap();
        assert!((last_bad / 2 + 1..=600).contains(&hold.through[&(last_bad as i32 % 2)]), "{name}: {hold:?}");
        assert_eq!(topic.loud().len(), 2 * usize::from(pages), "{name}");
    }
}

#[test]
fn what_came_while_a_topic_was_opaque_was_never_judged() {
    let mut topic = Topic::new("");
    topic.run(3, |draft, random| draft.raw = Some(Some((0..40).map(|_| random.u8(128..)).collect())));
    topic.run(3, |_, _| {}).events();
    assert_eq!(topic.engine.status(Timestamp(START)).judged_from, [(0, 180), (1, 180)].into());
}

#[test]
fn what_came_while_a_topic_was_sampled_stays_unjudged_once_it_is_not() {
    let mut topic = Topic::new("sample: 0.5");
    topic.run(3, |_, _| {}).events();
    let engine = TopicEngine::new(name(), rules(""), Default::default(), topic.reloaded());
    assert_eq!(engine.status(Timestamp(START)).judged_from, [(0, 180), (1, 180)].into());
}

#[test]
fn a_topic_that_was_given_up_and_comes_back_still_broken_pages_again() {
    let mut topic = Topic::new(REQUIRED);
    topic.run(3, lose_id).events();
    [START, START + 25 * HOUR].into_iter().for_each(|now| topic.engine.handle(Input::Missing { now: Timestamp(now) }));
    let expected = ["opened", "resolved", "opened"].map(|state| format!("{state} page field_removed id"));
    assert_eq!(topic.run(1, lose_id).loud(), expected);
}

#[test]
fn a_small_window_of_a_live_topic_is_judged_before_it_counts_as_judged() {
    let mut topic = Topic { per_window: 10, ..Topic::new("") };
    topic.run(7 * 32, |_, _| {});
    for index in 0..20 {
        let (partition, timestamp) = (index % 2, Timestamp(START + topic.window * HOUR + index as i64 / 10 * HOUR));
        let position = Position { timestamp, partition: partition as i32, offset: topic.offsets[partition] };
        topic.offsets[partition] += 1;
        let mut value = order(&mut topic.random);
        value["price"] = json!("9.99");
        let value = value.to_string().into_bytes();
        topic.engine.handle(Input::Record { message: &Message::new(position, Some(&value)), now: Some(timestamp) });
    }
    assert_eq!(Vec::from_iter(topic.engine.drain_events().iter().map(brief)), ["opened ticket type_changed price"]);
}
