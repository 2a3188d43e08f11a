//! Windows that are larger than the sample.

use super::*;
use topicdrift_model::Kind;

#[test]
fn one_string_among_a_million_numbers_is_a_change_of_type_with_its_exact_offset() {
    let mut topic = Topic::new("");
    let numbers = |topic: &mut Topic, count: i64, odd: i64| {
        let start = START + topic.window * HOUR;
        for index in 0..count {
            let (offset, timestamp) = (topic.offsets[0], Timestamp(start + index * HOUR / count));
            let number = topic.random.u32(..1_000_000);
            let value = if offset == odd { format!("{{\"n\":\"{number}\"}}") } else { format!("{{\"n\":{number}}}") };
            let message = Message::new(Position { timestamp, partition: 0, offset }, Some(value.as_bytes()));
            topic.engine.handle(Input::Record { message: &message, now: None });
            topic.offsets[0] += 1;
        }
        topic.window += 1;
    };
    topic.engine.handle(Input::PartitionEnd { partition: 1, end: 0 });
    (0..STEADY).for_each(|_| numbers(&mut topic, 120, -1));
    numbers(&mut topic, 1_000_000, 654_321);
    let changes = Vec::from_iter(topic.events().iter().filter(|event| event.kind == Kind::TypeChanged));
    assert_eq!(changes.iter().map(|event| brief(event)).collect::<Vec<_>>(), ["opened ticket type_changed n"]);
    assert_eq!(changes[0].first_seen.map(|at| at.offset), Some(654_321));
}

#[test]
fn steady_data_is_quiet_as_its_windows_outgrow_the_sample_and_a_new_unit_is_still_found() {
    let mut topic = Topic::steady("");
    topic.per_window = 3000;
    topic.run(4, |_, _| {});
    let of_fields = |topic: &mut Topic| Vec::from_iter(topic.loud().into_iter().filter(|it| !it.ends_with('-')));
    assert_eq!(of_fields(&mut topic), [""; 0]);
    topic.run(4, |draft, _| draft.value["price"] = json!((draft.value["price"].as_f64().unwrap() * 100.0).round()));
    assert_eq!(of_fields(&mut topic), ["opened ticket unit_changed price"]);
}

#[test]
fn copies_of_one_stray_record_are_no_trend_and_a_fault_is_still_found_among_copies() {
    let run = |topic: &mut Topic, windows: usize, edit: &dyn Fn(&mut Value, i64)| {
        for _ in 0..windows {
            for index in 0..120 {
                let (mut value, time) = (order(&mut topic.random), START + topic.window * HOUR + index * 1000);
                edit(&mut value, index);
                for partition in [0, 1].repeat(10) {
                    topic.send(Draft {
                        value: value.clone(),
                        raw: None,
                        key: None,
                        headers: Vec::new(),
                        partition,
                        time,
                    });
                }
            }
            topic.window += 1;
        }
    };
    let mut topic = Topic::new("");
    run(&mut topic, STEADY, &|_, _| {});
    run(&mut topic, 1, &|value, index| {
        if index == 7 {
            value["status"] = json!("lost");
        }
    });
    run(&mut topic, 2, &|_, _| {});
    assert_eq!(Vec::from_iter(topic.events().iter().map(brief)), ["opened log value_added status"]);
    run(&mut topic, 1, &|value, _| value["price"] = json!(value["price"].to_string()));
    let alert = topic.only_alert();
    assert_eq!(brief(&alert), "opened ticket type_changed price");
    assert_eq!(alert.offenders.map(|it| (it.count, it.exact)), Some((2400, true)));
}
