//! Ramps, bursts, batches, backlogs, silence and restarts.

use super::*;

fn thin_out(share: impl Fn(f64) -> f64) -> impl FnMut(&mut Draft, &mut Rng) {
    move |draft, random| {
        if random.f64() < share((draft.time - START) as f64 / HOUR as f64 - STEADY as f64) {
            draft.remove("price");
        }
    }
}

#[test]
fn a_slow_ramp_is_one_ticket() {
    let mut topic = Topic::new("");
    topic.run(STEADY + 200, thin_out(|hours| 0.3 + hours.max(0.0) * 0.002));
    assert_eq!(topic.loud().len(), 1, "{:?}", topic.loud());
}

#[test]
fn one_burst_neither_alerts_nor_blinds() {
    let mut topic = Topic::new("");
    topic.run(STEADY + 12, thin_out(|hours| if (2.0..3.0).contains(&hours) { 0.9 } else { 0.3 }));
    assert_eq!(topic.loud(), [""; 0]);
    assert_eq!(topic.run(7, thin_out(|_| 0.55)).loud().len(), 1);
}

#[test]
fn a_second_change_is_caught_while_the_first_is_open() {
    let scaled = |factor: f64| {
        move |draft: &mut Draft, _: &mut Rng| {
            draft.value["price"] = json!((draft.value["price"].as_f64().unwrap() * factor * 100.0).round() / 100.0)
        }
    };
    let loud = Topic::steady("").run(15, scaled(1.7)).run(4, scaled(170.0)).loud();
    assert_eq!(loud, ["opened ticket numeric_shifted price", "opened ticket unit_changed price"]);
}

#[test]
fn a_monthly_batch_is_compared_with_earlier_batches() {
    let mut topic = Topic { per_window: 800, ..Topic::new("") };
    for month in 0..6 {
        assert_eq!(topic.loud(), [""; 0], "before month {month}");
        topic.run(1, thin_out(|_| if month < 5 { 0.2 } else { 0.5 })).window += 30 * 24;
    }
    assert_eq!(topic.loud(), ["opened ticket presence_shifted price"]);
}

#[test]
fn a_quiet_topic_gathers_windows_until_it_can_judge() {
    let mut topic = Topic { per_window: 4, ..Topic::new("") };
    assert_eq!(topic.run(600, |_, _| {}).run(125, thin_out(|_| 0.2)).loud(), ["opened ticket presence_shifted price"]);
}

#[test]
fn a_backlog_teaches_without_alerting() {
    let mut topic = Topic::new("");
    topic.engine.handle(Input::Backlog { ends: [(0, 30 * 60), (1, 30 * 60)].into() });
    topic.run(26, |_, _| {}).run(4, |draft, _| draft.value["late"] = draft.remove("price"));
    assert_eq!(topic.events(), []);
    let loud =
        topic.run(2, |draft, _| drop((draft.remove("status"), draft.value["late"] = draft.remove("price")))).loud();
    assert_eq!(loud, ["opened ticket field_removed status"]);
}

#[test]
fn what_changed_in_the_backlog_is_not_reported_later() {
    let mut topic = Topic::new("");
    topic.engine.handle(Input::Backlog { ends: [(0, 60 * 60), (1, 60 * 60)].into() });
    topic.run(55, |_, _| {}).run(50, |draft, _| {
        draft.remove("client");
        draft.value["price"] = json!(draft.value["price"].as_f64().unwrap() * 2.0);
    });
    assert_eq!(topic.loud(), [""; 0]);
}

#[test]
fn silence_pages_once_and_ends_with_the_next_record() {
    let mut topic = Topic::steady("max_silence: 15m");
    for minutes in [0, 14, 16, 60] {
        topic.engine.handle(Input::CaughtUp { now: Timestamp(START + minutes * 60_000) });
        assert_eq!(topic.loud().len(), usize::from(minutes > 15));
    }
    let position = Position { timestamp: Timestamp(START + 24 * HOUR), partition: 0, offset: topic.offsets[0] };
    topic
        .engine
        .handle(Input::Record { message: &Message::new(position, None), now: Some(Timestamp(START + 25 * HOUR)) });
    assert_eq!(topic.loud(), ["opened page topic_silent -", "resolved page topic_silent -"]);
}

#[test]
fn a_restart_at_any_point_gives_the_same_events() {
    // Each round sends the whole topic again, and the engine skips what its saved offsets cover.
    let events = |stops: &[usize]| {
        let mut topic = Topic::new("fields: {status: {required: true}}");
        for windows in stops {
            topic.run(*windows, |draft, random| {
                let hour = (draft.time - START) / HOUR;
                thin_out(|hours| if (3.0..9.0).contains(&hours) { 0.3 } else { 0.0 })(draft, random);
                if hour > 30 && draft.value["client"] == "web" {
                    draft.value["state"] = draft.remove("status");
                }
            });
            topic.events.extend(topic.engine.drain_events());
            let mut engine = TopicEngine::new(name(), rules(&topic.config), Default::default(), topic.reloaded());
            (0..2).for_each(|partition| assert!(engine.open_partition(partition, 0) > 0));
            topic = Topic { engine, events: topic.events, ..Topic::new(&topic.config) };
        }
        topic.events
    };
    let straight = events(&[42]);
    assert_eq!(straight.len(), 3, "{straight:#?}");
    assert_eq!(events(&[3, 21, 28, 29, 30, 32, 35, 42]), straight);
}

#[test]
fn values_that_succeed_one_another_are_no_drift() {
    let mut topic = Topic::new("");
    topic.run(100, |draft, _| {
        let (hours, date) = ((draft.time - START) / HOUR, Timestamp(draft.time).to_string()[..10].to_owned());
        draft.value["day"] = json!(date.replace('-', "").parse::<u32>().unwrap());
        (draft.value["folder"], draft.value["date"]) = (json!(format!("orders/dt={date}")), json!(date));
        (draft.value["hour"], draft.value["batch"]) = (json!(hours % 24), json!(format!("b-{}", hours / 7)));
    });
    assert_eq!(topic.loud(), [""; 0]);
}

#[test]
fn a_small_value_that_stays_away_stays_open() {
    let mut topic = Topic::new("");
    topic.run(STEADY, |draft, random| draft.value["tier"] = json!(if random.u8(..12) == 0 { "gold" } else { "plain" }));
    let event = topic.run(40, |draft, _| draft.value["tier"] = json!("plain")).only_alert();
    assert_eq!(topic.loud(), ["opened ticket value_removed tier"]);
    assert_eq!(event.first_seen.unwrap().timestamp.0, START + STEADY as i64 * HOUR);
}
