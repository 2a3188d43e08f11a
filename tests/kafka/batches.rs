//! Compressed batches that are small on the broker and huge once read.

use rdkafka::producer::{BaseRecord, Producer};
use serde_json::json;

use crate::{
    broker::{Broker, TIMEOUT},
    orders::{Orders, START},
    process::alerts,
};

const INFLATED_BYTES: usize = 150_000_000;

/// Adds one batch of so many records to the first partition, and gives its first and last offsets.
fn send_huge_batch(broker: &Broker, orders: &mut Orders, records: usize) -> (i64, i64) {
    let producer = broker.producer(&[
        ("compression.type", "zstd"),
        ("message.max.bytes", "1000000000"),
        ("batch.size", "1000000000"),
        ("batch.num.messages", &records.to_string()),
        ("linger.ms", "60000"),
    ]);
    // Or the records that wait for the partition's leader could leave in a batch of their own.
    producer.client().fetch_metadata(Some(&orders.topic), TIMEOUT).unwrap();
    let value = vec![b' '; INFLATED_BYTES / records];
    for _ in 0..records {
        producer.send(BaseRecord::<(), [u8]>::to(&orders.topic).partition(0).timestamp(START).payload(&value)).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
    let end = orders.ends.get_mut(&0).unwrap();
    *end += records as i64;
    (*end - records as i64, *end - 1)
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_batch_that_inflates_too_far_is_a_gap_with_its_cause_and_all_after_it_is_judged() {
    let broker = Broker::small();
    let mut orders = Orders::steady(&broker, "orders");
    let (first, last) = send_huge_batch(&broker, &mut orders, 37);
    orders.change(|shop| shop.quoted_prices = 0.04, 2.0);
    let (alone, _) = send_huge_batch(&broker, &mut orders, 1);

    let service = broker.run("--from beginning").ready();
    assert_eq!(broker.judged(&orders.topic, &orders.ends)["state"], "watching");
    service.logs(&format!("skipping offsets {alone} to {alone} of partition 0"));
    let service = service.signal("TERM").exits(0);
    assert_eq!(service.logs(" read "), orders.sent.to_string());
    // It meets the open window's batches again, which are no new gap.
    broker.run("-e").exits(0);

    let events = broker.events();
    assert_eq!(alerts(&events), ["opened ticket data_gap -", "opened ticket type_changed price_cents"]);
    let gap = events.iter().find(|event| event["kind"] == "data_gap").unwrap();
    let said = format!("offsets {first} to {last} of partition 0 were skipped: a compressed batch inflates beyond");
    assert!(gap["summary"].as_str().unwrap().contains(&said), "{gap}");
    assert_eq!(gap["observed"]["missed_offsets"], json!(37));

    let gate = |from: i64| broker.admin(&format!("gate {} --offsets 0:{from} --wait 0s", orders.topic));
    gate(alone).fails("could not be read", "where the load starts");
    gate(alone + 1).exits(0);

    let refusal = format!("cannot read offset {first} of partition 0");
    broker.command(&format!("profile -t {}", orders.topic)).fails(&refusal, "smaller batches");
}
