//! Daily and weekly profiles.

use serde_json::{Value, json};

use super::*;
use topicdrift_engine::{Input, Survey};
use topicdrift_model::Purge;
use topicdrift_trail::Period;

fn order(index: i64) -> Value {
    let status = ["paid", "paid", "refunded"][index as usize % 3];
    let mut order = json!({"id": index, "status": status, "cents": index % 7 * 100, "email": "ada@example.com"});
    if index % 500 == 0 {
        order["coupon"] = json!({"code": index.to_string()});
    }
    order
}

#[test]
fn a_days_profile_is_that_of_its_records_however_they_were_cut() {
    let mut topic = Topic::new("");
    let mut surveys = [0, 1, 2].map(|_| Survey::new(rules("")));
    // A busy day, a quiet one, and then one whose block also has late records.
    let times = (0..1200).map(|index| index * 10_000).chain((0..9).map(|index| DAY + index * HOUR));
    for (index, time) in (0..).zip(times.chain([2 * DAY, DAY + 5, 2 * DAY + 1, 7])) {
        topic.send(time, &order(index));
        let (position, value) =
            (Position { timestamp: Timestamp(START + time), partition: 0, offset: index }, order(index).to_string());
        surveys[(time / DAY) as usize].add(&Message::new(position, Some(value.as_bytes())));
        if index % 400 == 399 {
            topic.checkpoint(true).crash();
        }
    }
    topic.finish();
    for (number, survey) in (0..).zip(surveys) {
        let (ours, whole) = (&topic.profiles[&Period::Day(day(number)).key()].report, survey.finish().profile.report());
        let mut expected = json!(whole.fields);
        // A day lists fewer values one by one than a whole profile does, and none of a sensitive field.
        expected["email"]["estimates"] = json!(["distinct", "text.numeric_rate"]);
        if number == 0 {
            expected["id"]["estimates"] = json!(["distinct", "numeric.median"]);
        }
        if number == 1 {
            // No window of the quiet day had enough of them to show that they are a set, and not personal.
            expected["status"]["values"].take();
        }
        assert_eq!((ours.messages, json!(ours.fields)), (whole.messages, expected), "day {number}");
    }
    let week = &topic.profiles[&Period::Week(day(0)).key()].report;
    assert_eq!((week.messages, week.fields[&"coupon".parse().unwrap()].of), (1213, 1213));
    assert!(!topic.written().contains("ada@") && !String::from_utf8_lossy(&topic.saved).contains("ada@"));
}

#[test]
fn days_are_kept_for_35_days_and_weeks_for_400() {
    let mut topic = Topic::new("");
    for number in 0..450 {
        topic.send(number * DAY, &json!({"id": 1}));
        if number % 150 == 149 {
            topic.idle().engine.handle(Input::EndOfInput);
            topic.checkpoint(true);
        }
    }
    let periods = Vec::from_iter(topic.profiles.values().map(|profile| profile.period));
    let (days, weeks): (Vec<Period>, Vec<Period>) = periods.iter().partition(|period| matches!(period, Period::Day(_)));
    assert_eq!((days[0], days.len()), (Period::Day(day(449 - 35)), 36));
    assert_eq!((weeks[0], weeks.len()), (Period::Week(day(49)), 58));
    assert!(weeks[..57].iter().all(|week| topic.profiles[&week.key()].report.messages == 7));

    topic.now.0 += 36 * DAY;
    assert_eq!(topic.checkpoint(false).profiles.len(), 58, "the days of a topic that has gone quiet expire too");
}

#[test]
fn a_very_late_record_does_not_replace_its_days_profile() {
    let mut topic = Topic::new("");
    (0..6 * 70).for_each(|index| _ = topic.send(index / 70 * DAY + index, &order(index)));
    topic.finish();
    let history = topic.send(5, &json!({"id": "late"})).finish();
    assert_eq!(topic.profiles[&Period::Day(day(0)).key()].report.messages, 70);
    assert_eq!(intervals(&history, "id"), ["number 0-5", "string 0-0 ended"]);
}

#[test]
fn a_purge_erases_values_and_keeps_the_other_figures() {
    let mut topic = Topic::new("");
    (0..30).for_each(|index| _ = topic.send(index, &order(index)));
    topic.finish();
    assert!(topic.written().contains("refunded"));
    for path in ["status", "cents"] {
        let purge = Purge::of(&path.parse().unwrap(), &[]);
        topic.profiles.values_mut().for_each(|profile| profile.purge(&purge));
    }
    let cents = &topic.profiles[&Period::Day(day(0)).key()].report.fields[&"cents".parse().unwrap()];
    assert_eq!((cents.count, json!(cents.numeric)), (30, json!({"min": null, "median": null, "max": null})));
    assert!(!topic.written().contains("refunded"));
}
