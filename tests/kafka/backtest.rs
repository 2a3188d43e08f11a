//! `replay -b`.

use rdkafka::producer::{BaseRecord, Producer};
use serde_json::json;

use crate::{
    broker::{Broker, TIMEOUT},
    orders::{Orders, START},
    process::alerts,
};

const OWNERS: &str = "
topics:
  - {match: '*-orders', owner: checkout, fields: {price_cents: {arithmetic: true}}}
  - {match: '*-orders', owner: finance}
  - {match: '*-steady', owner: warehouse}
";

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn it_gives_the_service_s_events_and_counts_them_for_each_owner() {
    let broker = Broker::new();
    let mut orders = Orders::steady(&broker, "orders");
    orders.change(|shop| shop.quoted_prices = 0.04, 4.0);
    orders.change(|shop| shop.sends_fulfillment_channel = true, 4.0);
    Orders::new(&broker, "steady").send(2.0);
    broker.topic("empty", 1);
    broker.write("owners.yaml", OWNERS);
    let replay = |flags: &str| broker.command(&format!("replay --config owners.yaml {flags}"));
    let all = format!("-t {}-* --since 2026-03-04", broker.prefix);

    let text = replay(&all).exits(1);
    let summary = "checkout: 1 page, 1 ticket\nfinance: 0 pages, 1 ticket\nwarehouse: 0 pages, 0 tickets\n";
    assert!(text.stdout().ends_with(summary), "{}", text.stdout());
    assert!(text.stderr().contains("no messages in the topic"), "{}", text.stderr());

    let backtested = replay(&format!("{all} -o json --data-dir kept")).exits(1).printed_events();
    assert_eq!(
        alerts(&backtested),
        ["opened page type_changed price_cents", "opened ticket field_added order.fulfillment_channel"]
    );
    assert!(replay(&format!("-t {} --data-dir kept", orders.topic)).exits(0).stdout().contains("Nothing new"));
    broker.run("--config owners.yaml --from beginning -e").exits(0);
    let published = broker.events();
    assert!(
        backtested
            .iter()
            .filter(|it| it["severity"] != "log")
            .all(|event| published.iter().any(|it| it["id"] == event["id"]))
    );

    // 200 messages to each five minutes. `arithmetic` needs no baseline, so these few page too.
    let late = replay(&format!("-t {} --since 2026-03-04T13:00:00Z", orders.topic)).exits(1).stdout();
    assert!(late.contains("\nReplayed 400 messages"), "{late}");
    replay(&format!("-t {} --since 1s", orders.topic)).fails("no messages", "earlier --since");
    replay(&format!("-t {}-none", broker.prefix)).fails("there is no topic", "check the name");
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn partitions_too_large_to_hold_are_read_in_turns_and_none_is_late() {
    let broker = Broker::new();
    let (topic, producer) = (broker.topic("large", 3), broker.producer(&[]));
    let payload = json!({"note": "x".repeat(20_000)}).to_string();
    for index in 0..1200 {
        let record = BaseRecord::<(), str>::to(&topic).partition(index % 2).payload(&payload);
        producer.send(record.timestamp(START + i64::from(index) * 10_000)).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
    let replay = broker.command(&format!("replay -t {topic}")).exits(0);
    assert!(replay.stdout().starts_with("Replayed 1,200 messages"), "{}", replay.stdout());
    assert!(replay.stdout().contains("got to 39 windows") && replay.stderr().is_empty(), "{}", replay.stdout());
}
