//! Which records an incident holds back from `gate`.

use serde_json::Value;
use topicdrift_model::Offsets;

use super::{Edit, Orders, PER_BLOCK, UNCHANGED};
use crate::incident::Holds;

fn at_block(block: i64) -> Offsets {
    Offsets::from([(0, block * PER_BLOCK)])
}

/// Runs four faulty blocks and then eight sound ones, with offsets counted from the first.
fn holds_after(rule: &str, fault: Edit) -> (Holds, Orders) {
    let (mut orders, mut holds) = (Orders::learned(rule), Holds::default());
    for block in 1..=12 {
        orders.events(1, if block <= 4 { fault } else { UNCHANGED });
        let violations = (&Default::default(), &orders.baseline.violations());
        holds.note_violations(&orders.incidents, violations, &at_block(block));
        holds.note_judged(&orders.incidents, &at_block(block));
    }
    assert!(orders.incidents.open_events().is_empty());
    (holds, orders)
}

const NULL_IDS: Edit = |it, _| it["id"] = Value::Null;

#[test]
fn a_hold_outlives_its_incident_and_covers_the_records_that_may_offend() {
    // Name, rules, the fault, and the last block that is held.
    let cases = [
        ("no incident", "", UNCHANGED, None),
        ("a rule knows its offenders", "id: {required: true}", NULL_IDS, Some(4)),
        ("a statistic holds all while it is open", "", NULL_IDS, Some(6)),
    ];
    for (name, rule, fault, through) in cases {
        let held = Vec::from_iter(holds_after(rule, fault).0.0.into_iter().map(|hold| hold.through));
        assert_eq!(held, Vec::from_iter(through.map(at_block)), "{name}");
    }
}

#[test]
fn a_hold_ends_when_its_records_expire_or_a_person_releases_it() {
    let (holds, orders) = holds_after("id: {required: true}", NULL_IDS);
    for (first_retained, is_over) in [(3, false), (4, true)] {
        let mut holds = holds.clone();
        holds.expire(&orders.incidents, &at_block(first_retained));
        assert_eq!(holds.is_empty(), is_over, "retained from block {first_retained}");
    }
    let (mut released, incident) = (holds.clone(), &holds.0[0].incident);
    assert!(!released.release("another") && released.release(incident) && released.is_empty());
}
