//! What each change in the records is found to be.

use serde_json::{Value, json};
use topicdrift_model::{Kind, Kind::*, Severity};

use super::{Edit, Orders, UNCHANGED, field, remove, scale};

/// Name, the change, and the kind and path of the finding that would name its incident.
type Case = (&'static str, Edit, Option<(Kind, &'static str)>);

fn check(blocks: usize, cases: &[Case]) {
    for (name, edit, expected) in cases {
        let lead = Orders::learned("").findings(blocks, *edit).into_iter().min_by_key(|finding| finding.rank);
        let expected = expected.map(|(kind, path)| (kind, Some(field(path))));
        assert_eq!(lead.map(|finding| (finding.kind, finding.field)), expected, "{name}");
    }
}

/// Sets a key in one record of `every`.
fn set(record: &mut Value, index: i64, every: i64, key: &str, value: impl Into<Value>) {
    if index % every == 0 {
        record[key] = value.into();
    }
}

#[test]
fn missing_null_and_empty_are_three_rates() {
    check(
        7,
        &[
            ("steady", UNCHANGED, None),
            ("null", |it, at| set(it, at, 10, "id", ()), Some((NullRateShifted, "id"))),
            ("empty", |it, at| set(it, at, 10, "id", ""), Some((EmptyRateShifted, "id"))),
            ("missing", |it, at| _ = (at % 10 == 0).then(|| remove(it, "id")), Some((PresenceShifted, "id"))),
            ("gone", |it, _| _ = remove(it, "id"), Some((FieldRemoved, "id"))),
            ("a few more nulls where they are usual", |it, at| set(it, at, 20, "coupon", ()), None),
            ("a null object has no missing keys", |it, at| set(it, at, 4, "shop", ()), Some((NullRateShifted, "shop"))),
            ("one string among numbers", |it, at| set(it, at, 200, "price", "12"), Some((TypeChanged, "price"))),
        ],
    );
}

#[test]
fn a_set_of_values_is_judged_by_its_members_and_their_shares() {
    fn replace(record: &mut Value, old: &str, new: &str) {
        if record["status"] == old {
            record["status"] = new.into();
        }
    }
    check(
        7,
        &[
            ("a new value", |it, at| set(it, at, 200, "status", "lost"), Some((ValueAdded, "status"))),
            ("a value goes", |it, _| replace(it, "refunded", "paid"), Some((ValueRemoved, "status"))),
            ("a value spreads", |it, at| set(it, at, 2, "status", "refunded"), Some((ValueMixShifted, "status"))),
            ("a small change in the mix", |it, at| set(it, at, 15, "status", "refunded"), None),
            ("another case", |it, _| replace(it, "paid", "PAID"), Some((FormatChanged, "status"))),
            ("a unique field collapses", |it, _| it["id"] = "ord-1".into(), Some((CardinalityShifted, "id"))),
        ],
    );
}

#[test]
fn a_change_of_unit_is_told_from_growth() {
    check(
        7,
        &[
            ("cents", |it, _| scale(it, "price", 100.0), Some((UnitChanged, "price"))),
            ("tens", |it, _| scale(it, "price", 0.1), Some((UnitChanged, "price"))),
            (
                "cents in a fifth",
                |it, at| scale(it, "price", if at % 5 == 0 { 100.0 } else { 1.0 }),
                Some((UnitChanged, "price")),
            ),
            ("three times", |it, _| scale(it, "price", 3.1), Some((NumericShifted, "price"))),
            ("a tenth more", |it, _| scale(it, "price", 1.1), None),
            ("negative", |it, _| scale(it, "price", -1.0), Some((NumericShifted, "price"))),
        ],
    );
}

#[test]
fn a_new_key_is_an_addition_unless_it_takes_over_an_old_one() {
    check(
        1,
        &[
            ("in one record", |it, at| set(it, at, 200, "tax", 1), Some((FieldAdded, "tax"))),
            ("only null", |it, _| it["tax"] = Value::Null, Some((FieldAdded, "tax"))),
            ("in an object", |it, _| it["shop"]["floor"] = 1.into(), Some((FieldAdded, "shop.floor"))),
            ("a copy", |it, _| it["cost"] = it["price"].clone(), Some((FieldAdded, "cost"))),
            ("renamed", |it, _| it["cost"] = remove(it, "price"), Some((FieldRenamed, "price"))),
            (
                "renamed in half",
                |it, at| _ = (at % 2 == 0).then(|| it["cost"] = remove(it, "price")),
                Some((FieldRenamed, "price")),
            ),
            ("an object renamed", |it, _| it["store"] = remove(it, "shop"), Some((FieldRenamed, "shop"))),
            (
                "replaced by other values",
                |it, _| it["cost"] = json!([remove(it, "price")]),
                Some((FieldRemoved, "price")),
            ),
        ],
    );
}

#[test]
fn a_rule_needs_no_baseline() {
    use Severity::{Page, Ticket};
    let (required, mostly) = ("id: {required: true}", "id: {required: 0.95}");
    let (listed, short) = ("status: {values: [paid, shipped, refunded]}", "status: {max_length: 8}");
    type Case = (&'static str, Edit, Option<(Kind, Severity)>);
    let cases: [Case; _] = [
        (required, UNCHANGED, None),
        (required, |it, at| set(it, at, 200, "id", ()), Some((NullRateShifted, Page))),
        (required, |it, _| _ = remove(it, "id"), Some((FieldRemoved, Page))),
        (mostly, |it, at| set(it, at, 50, "id", ()), None),
        (mostly, |it, at| set(it, at, 10, "id", ()), Some((NullRateShifted, Page))),
        ("shop.city: {required: true}", |it, at| set(it, at, 200, "shop", 1), Some((TypeChanged, Page))),
        (listed, UNCHANGED, None),
        (listed, |it, at| set(it, at, 200, "status", "lost"), Some((ContractViolated, Ticket))),
        (short, UNCHANGED, None),
        (short, |it, at| set(it, at, 200, "status", "cancelled"), Some((ContractViolated, Ticket))),
        ("price: {arithmetic: true}", |it, at| set(it, at + 1, 200, "price", "n/a"), Some((TypeChanged, Page))),
    ];
    for (index, (rule, edit, expected)) in cases.into_iter().enumerate() {
        let found = Vec::from_iter(Orders::new(rule).findings(2, edit).iter().map(|it| (it.kind, it.severity)));
        assert_eq!(found, Vec::from_iter(expected), "case {index}: {rule}");
    }
}

#[test]
fn the_config_sets_a_findings_severity() {
    let cases = [
        ("", Some(Severity::Ticket)),
        ("price: {page: true}", Some(Severity::Page)),
        ("price: {arithmetic: true}", Some(Severity::Page)),
        ("price: {ignore: true}", None),
    ];
    for (rule, expected) in cases {
        let findings = Orders::learned(rule).findings(1, |it, _| it["price"] = it["price"].to_string().into());
        assert_eq!(findings.iter().map(|finding| finding.severity).max(), expected, "{rule}");
    }
}
