//! Grouping, cause, and the life of an incident.

use serde_json::Value;
use topicdrift_model::{DecisionNote, DriftEvent, Timestamp};

use super::{Edit, Orders, UNCHANGED, remove, scale};

fn brief(events: &[DriftEvent]) -> Vec<String> {
    let brief = |it: &DriftEvent| format!("{} {} {} {}", it.state, it.severity, it.kind, it.path.as_ref().unwrap());
    events.iter().map(brief).collect()
}

fn null_if(record: &mut Value, key: &str, is_null: bool) {
    if is_null {
        record[key] = Value::Null;
    }
}

#[test]
fn findings_with_one_cause_are_one_incident() {
    // Name, the change, and how many incidents it opens.
    let cases: [(&str, Edit, usize); _] = [
        ("a new unit moves size, range and decimals", |it, _| scale(it, "price", 100.0), 1),
        ("a rename is a removal and an addition", |it, _| it["cost"] = remove(it, "price"), 1),
        (
            "two fields in the same records",
            |it, at| ["id", "price"].iter().for_each(|key| null_if(it, key, at % 4 == 0)),
            1,
        ),
        ("two fields in different records", |it, at| null_if(it, ["id", "price"][at as usize % 2], at % 8 < 2), 2),
    ];
    for (name, edit, expected) in cases {
        let events = Orders::learned("").events(8, edit);
        assert_eq!(events.len(), expected, "{name}: {:?}", brief(&events));
    }
}

#[test]
fn a_cause_is_what_the_offenders_share_and_the_others_lack() {
    let from_ios: Edit = |it, _| null_if(it, "id", it["client"] == "ios");
    // Rules, the change, and the cause's path and value.
    type Case = (&'static str, Edit, Option<(&'static str, Option<&'static str>)>);
    let cases: [Case; _] = [
        ("", from_ios, Some(("client", Some("ios")))),
        ("client: {sensitive: true}", from_ios, Some(("client", None))),
        ("", |it, at| null_if(it, "id", at % 4 == 1), Some(("partition", Some("1")))),
        ("", |it, at| null_if(it, "id", at % 5 == 0), None),
        ("", |it, _| null_if(it, "id", true), None),
    ];
    for (index, (rule, edit, expected)) in cases.into_iter().enumerate() {
        let [event] = &Orders::learned(rule).events(4, edit)[..] else { panic!("case {index}: not one event") };
        assert_eq!(event.cause.as_ref().map(|it| (&*it.path, it.value.as_deref())), expected, "case {index}");
    }
}

#[test]
fn an_incident_opens_once_escalates_and_resolves() {
    let (some_null, all_null): (Edit, Edit) =
        (|it, at| null_if(it, "id", at % 5 == 0), |it, _| null_if(it, "id", true));
    let (opened, resolved) = ("opened ticket null_rate_shifted id", "resolved ticket null_rate_shifted id");
    // Name, rules, stretches of so many blocks, and the events.
    type Case<'a> = (&'a str, &'a str, &'a [(usize, Edit)], &'a [&'a str]);
    let cases: [Case<'_>; _] = [
        ("it goes on", "", &[(12, some_null)], &[opened]),
        ("it ends", "", &[(6, some_null), (4, UNCHANGED)], &[opened, resolved]),
        ("it comes back", "", &[(6, some_null), (5, UNCHANGED), (4, some_null)], &[opened, resolved, opened]),
        (
            "it worsens until it breaks a rule",
            "id: {required: 0.5}",
            &[(5, some_null), (1, all_null)],
            &[opened, "escalated page null_rate_shifted id"],
        ),
        (
            "an addition awaits a decision",
            "",
            &[(1, |it, _| it["tax"] = 1.into()), (6, UNCHANGED)],
            &["opened ticket field_added tax"],
        ),
    ];
    for (name, rule, stretches, expected) in cases {
        let mut orders = Orders::learned(rule);
        let events = Vec::from_iter(stretches.iter().flat_map(|(blocks, edit)| orders.events(*blocks, *edit)));
        assert_eq!(brief(&events), expected, "{name}");
    }
}

#[test]
fn an_accepted_change_is_normal_and_its_undoing_is_drift() {
    let (mut orders, cents): (_, Edit) = (Orders::learned(""), |it, _| scale(it, "price", 100.0));
    let incident = orders.events(6, cents).remove(0).incident;
    let note = DecisionNote { action: "accept".into(), at: Timestamp(0), by: "ana".into(), reason: None, until: None };
    assert!(orders.incidents.accept(&incident, &note).is_some());
    orders.incidents.apply_acceptances(&mut orders.baseline, orders.clock.blocks());
    assert_eq!(brief(&orders.events(10, cents)), [""; 0]);
    assert_eq!(brief(&orders.events(6, UNCHANGED)), ["opened ticket unit_changed price"]);
}

#[test]
fn a_summary_joins_its_field_by_grammar_and_mentions_a_sample_once() {
    let cases: [(Edit, &str); _] = [
        (|it, _| _ = remove(it, "id"), "id has disappeared: no record has it (was in 100%)"),
        (|it, _| null_if(it, "id", true), "id: 100% of values are now null (was 0%)"),
    ];
    for (edit, summary) in cases {
        let mut orders = Orders::learned("");
        orders.rules.sample = Some(0.5);
        let events = [orders.events(4, edit), orders.events(4, UNCHANGED)].concat();
        let opened = format!("{summary}; judged on a sample of 50% of messages");
        let summaries = Vec::from_iter(events.into_iter().map(|event| event.summary));
        assert_eq!(summaries, [opened.clone(), format!("back to normal. The drift was: {opened}")]);
    }
}
