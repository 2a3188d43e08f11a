//! Each way in which orders drift gives one incident, of the right kind and severity.

use std::collections::BTreeMap;

use crate::{
    broker::Broker,
    orders::{Orders, START, STEADY_WINDOWS},
    process::alerts,
    shop::Shop,
};

const ASSERTIONS: &str = "
topics:
  - match: '*'
    fields:
      order.referrer: {required: true}
      price_cents: {arithmetic: true}
";

/// A topic's name, its change, the finding, and whether `ASSERTIONS` make that a page.
type Case = (&'static str, fn(&mut Shop), Option<&'static str>, bool);

const CASES: [Case; 9] = [
    ("removed", |shop| shop.sends_referrer = false, Some("field_removed order.referrer"), true),
    ("added", |shop| shop.sends_fulfillment_channel = true, Some("field_added order.fulfillment_channel"), false),
    ("quoted", |shop| shop.quoted_prices = 0.04, Some("type_changed price_cents"), true),
    ("discounts", |shop| shop.discounts = 0.71, Some("presence_shifted discount_code"), false),
    ("refunds", |shop| shop.partial_refunds = 0.05, Some("value_added status"), false),
    ("shorter", |shop| shop.mean_items = 1.1, Some("array_length_shifted line_items"), false),
    ("emptied", |shop| shop.empty_carts = 0.4, Some("empty_rate_shifted line_items"), false),
    ("wider", |shop| shop.max_weight_grams = 5_400, None, false),
    ("steady", |_| {}, None, false),
];

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn each_change_gives_exactly_its_event() {
    let broker = Broker::new();
    let mut topics: Vec<(String, Vec<Case>)> = Vec::new();
    for case in CASES {
        let mut orders = Orders::steady(&broker, case.0);
        orders.change(case.1, 6.0);
        topics.push((orders.topic, vec![case]));
    }
    let mut orders = Orders::steady(&broker, "in-turn");
    CASES.iter().for_each(|case| orders.change(case.1, 6.0));
    topics.push((orders.topic, CASES.into()));
    broker.write("assertions.yaml", ASSERTIONS);

    let (mut found, mut expected) = (BTreeMap::new(), BTreeMap::new());
    let changed_at = jiff::Timestamp::from_millisecond(START + STEADY_WINDOWS as i64 * 300_000).unwrap().to_string();
    for (is_asserted, config) in [(false, ""), (true, "--config assertions.yaml")] {
        let prefix = format!("{}{is_asserted}", broker.prefix);
        broker.run_as(&prefix, &format!("--from beginning -e {config}")).exits(0);
        let events = broker.events_of(&prefix);
        for event in events.iter().filter(|event| event["severity"] != "log") {
            assert!(event["window"]["end"].as_str() > Some(&changed_at), "an alert while steady: {event}");
        }
        assert!(!events.iter().any(|event| event["path"] == "line_items[].sku"), "{events:#?}");
        for (topic, cases) in &topics {
            let alert = |(_, _, finding, pages): &Case| {
                finding.map(|finding| {
                    format!("opened {} {finding}", if *pages && is_asserted { "page" } else { "ticket" })
                })
            };
            expected.insert((topic, config), cases.iter().filter_map(alert).collect::<Vec<_>>());
            found.insert((topic, config), alerts(events.iter().filter(|event| event["topic"] == **topic)));
        }
    }
    found.retain(|key, alerts| expected[key] != *alerts);
    expected.retain(|key, _| found.contains_key(key));
    assert!(found.is_empty(), "found {found:#?}\nexpected {expected:#?}");
}
