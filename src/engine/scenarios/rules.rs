//! What the config asserts, pages for and ignores.

use super::*;

#[test]
fn assertions_set_the_severity_at_the_first_window() {
    type Edit = fn(&mut Draft, &mut Rng);
    let cases: [(&str, Edit, &[&str]); 11] = [
        ("price: {required: true}", |draft, _| drop(draft.remove("price")), &["page field_removed price"]),
        ("price: {required: true}", |draft, _| draft.value["price"] = Value::Null, &["page null_rate_shifted price"]),
        ("shop.city: {required: true}", |draft, _| drop(draft.remove("shop")), &["page field_removed shop"]),
        (
            "price: {required: 0.99}",
            |draft, random| drop((random.u8(..10) == 0).then(|| draft.remove("price"))),
            &["page presence_shifted price"],
        ),
        ("price: {required: 0.5}", |draft, random| drop((random.u8(..10) == 0).then(|| draft.remove("price"))), &[]),
        (
            "price: {required: true}",
            |draft, random| draft.raw = (random.u8(..10) == 0).then(|| Some(vec![0])),
            &["page undecodable -"],
        ),
        (
            "price: {arithmetic: true}",
            |draft, _| draft.value["price"] = json!(draft.value["price"].as_f64().unwrap() * 100.0),
            &["page unit_changed price"],
        ),
        (
            "status: {values: [paid, shipped, refunded]}",
            |draft, _| draft.value["status"] = json!("lost"),
            &["ticket contract_violated status"],
        ),
        (
            "id: {max_length: 17, page: true}",
            |draft, _| draft.value["id"] = json!("x".repeat(18)),
            &["page contract_violated id"],
        ),
        ("shop: {ignore: true}", |draft, _| draft.value["shop"] = json!({"city": 1, "new": 2}), &[]),
        (
            "price: {required: true}}}, {match: '*', fields: {price: {ignore: true}",
            |draft, _| drop(draft.remove("price")),
            &["page field_removed price"],
        ),
    ];
    for (fields, fault, expected) in cases {
        let expected: Vec<String> = expected.iter().map(|what| format!("opened {what}")).collect();
        assert_eq!(Topic::steady(&format!("fields: {{{fields}}}")).run(1, fault).loud(), expected, "{fields}");
    }
}

#[test]
fn required_needs_no_baseline_and_no_busy_window() {
    let mut topic = Topic { per_window: 6, ..Topic::new("fields: {'items[].sku': {required: true}}") };
    topic.run(2, |draft, random| draft.value["items"] = if random.bool() { json!([]) } else { json!([{"sku": 1}]) });
    topic
        .run(1, |draft, _| draft.value["items"] = json!([{"sku": 1}, {}]))
        .run(30, |draft, _| draft.value["items"] = json!([{"sku": 1}, {}]));
    let event = topic.only_alert();
    assert_eq!(
        (brief(&event).as_str(), event.window.start.0),
        ("opened page presence_shifted items[].sku", START + 2 * HOUR)
    );
}

#[test]
fn a_page_goes_to_those_whose_assertion_broke() {
    let config = "owner: checkout, labels: {tier: gold}, runbook: general}, \
        {match: '*', owner: finance, segment: refunded, runbook: refunds, fields: {price: {required: true}}";
    let mut topic = Topic::steady(config);
    topic.run(3, |draft, _| {
        draft.value["extra"] = json!([]);
        if draft.value["status"] == "refunded" {
            draft.remove("price");
        }
    });
    let told: Vec<_> = topic
        .events()
        .iter()
        .map(|event| (brief(event), event.owners.join(" "), event.runbook.clone().unwrap(), event.labels.len()))
        .collect();
    let expected = [
        ("opened page field_removed price", "finance", "refunds"),
        ("opened ticket field_added extra", "checkout finance", "general"),
    ];
    assert_eq!(
        told,
        expected.map(|(what, owners, runbook)| (what.to_owned(), owners.to_owned(), runbook.to_owned(), 1))
    );
}

#[test]
fn thresholds_apply_per_topic_and_per_field() {
    let doubled = |config: &str| {
        Topic::steady(config)
            .run(8, |draft, _| draft.value["price"] = json!(draft.value["price"].as_f64().unwrap() * 2.0))
            .loud()
            .len()
    };
    assert_eq!(doubled("thresholds: {factor: 3}"), 0);
    assert_eq!(doubled("thresholds: {factor: 3}, fields: {price: {thresholds: {factor: 1.8}}}"), 1);
}
