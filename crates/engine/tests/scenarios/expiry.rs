//! Fields and event types that are long gone leave the state.

use super::*;
use topicdrift_model::Action;

impl Topic {
    /// One window on each day.
    fn run_days(&mut self, days: usize, mut edit: impl FnMut(&mut Draft, &mut Rng)) -> &mut Self {
        for _ in 0..days {
            self.run(1, &mut edit).window += 23;
            self.final_trail(Timestamp(START + self.window * HOUR));
        }
        self
    }

    fn remembers(&self, name: &str) -> bool {
        memchr::memmem::find(&self.stored(), name.as_bytes()).is_some()
    }
}

fn rarely(key: &'static str) -> impl FnMut(&mut Draft, &mut Rng) {
    move |draft, _| {
        if (draft.time - START) % (24 * HOUR) == 0 {
            draft.value[key] = json!({"inner": 1, "by_id": {"0a0b0c0d-1111-4222-8333-444444444444": 1}});
        }
    }
}

#[test]
fn a_field_that_is_long_gone_leaves_in_silence_and_is_not_new_when_it_returns() {
    let mut topic = Topic::new("");
    topic.run_days(1, rarely("seldom")).run_days(33, |_, _| {});
    assert!(topic.engine.state().fields().iter().any(|id| id.path.as_str() == "seldom.inner"));
    // The profile of the last week that had it is the last to go.
    topic.run_days(20, |_, _| {});
    assert!(!topic.remembers("seldom"));
    topic.engine.handle(Input::EndOfInput);
    topic.restart();
    assert_eq!(topic.run_days(1, rarely("seldom")).run_days(10, |_, _| {}).events(), []);
    assert!(topic.remembers("seldom"));
    assert_eq!(topic.run_days(1, rarely("novel")).loud(), ["opened ticket field_added novel"]);
}

#[test]
fn a_silent_or_unreadable_topic_loses_no_field() {
    let mut topic = Topic::new("");
    topic.run(1, rarely("seldom")).run(3, |_, _| {}).window += 100 * 24;
    topic.run(3, |_, _| {}).run_days(40, |draft, _| draft.raw = Some(Some(vec![0xff; 9])));
    assert!(topic.engine.state().fields().iter().any(|id| id.path.as_str() == "seldom"));
}

#[test]
fn a_removal_stays_open_until_it_is_accepted_or_over() {
    let without = |draft: &mut Draft, _: &mut Rng| drop(draft.remove("shop"));
    let mut topic = Topic::steady("");
    assert_eq!(topic.run_days(60, without).news(), ["opened ticket field_removed shop"]);
    assert_eq!(topic.run(12, |_, _| {}).news(), ["resolved ticket field_removed shop"]);

    let mut topic = Topic::steady("");
    let incident = topic.run_days(2, without).open_incidents().remove(0);
    topic.decide(Action::Accept { incident });
    topic.run_days(40, without).news();
    assert_eq!(topic.run(2, |_, _| {}).news(), ["opened ticket field_added shop"]);
}

#[test]
fn an_event_type_that_is_long_gone_leaves_too() {
    let mut topic = Topic::new("segment_by: status");
    topic.run(1, |draft, random| _ = (random.u8(..40) == 0).then(|| draft.value["status"] = json!("held")));
    assert!(topic.run_days(30, |_, _| {}).engine.state().segments().contains(&"held"));
    assert_eq!(topic.run_days(10, |_, _| {}).engine.state().segments(), ["paid", "refunded", "shipped"]);
    assert_eq!(topic.events(), []);
}

#[test]
fn the_limit_on_paths_is_freed() {
    // Long paths take over half of the limit with few fields.
    let leaves: Value = (0..1300).map(|leaf| (format!("f{leaf}"), json!(1))).collect();
    for (windows_between, expected) in [(1, &["opened ticket limit_reached -"][..]), (21, &[])] {
        let mut topic = Topic { per_window: 64, ..Topic::new("fields: {blob: {ignore: true}}") };
        for (letter, windows) in [("a", 1), ("", windows_between), ("b", 1)] {
            let mut blob = (!letter.is_empty()).then(|| json!({letter.repeat(1000): {"k".repeat(1000): leaves}}));
            for _ in 0..windows {
                topic.run(1, |draft, _| blob.take().into_iter().for_each(|blob| draft.value["blob"] = blob));
                topic.window += 47;
            }
        }
        assert_eq!(topic.loud(), expected, "with {windows_between} windows of two days between");
    }
}
