//! `profile -b` on a live topic.

use rdkafka::{
    message::{Header, OwnedHeaders},
    producer::{BaseRecord, Producer},
};
use serde_json::{Value, json};

use crate::{
    broker::{Broker, TIMEOUT},
    orders::START,
    process::valid,
};

fn profile(broker: &Broker, arguments: &str) -> Value {
    let printed = broker.command(&format!("profile -o json {arguments}")).exits(0).stdout();
    valid("profile", vec![serde_json::from_str(&printed).unwrap()]).remove(0)
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn it_takes_exactly_the_newest_messages_however_partitions_are_skewed() {
    let broker = Broker::new();
    let (topic, producer) = (broker.topic("numbers", 4), broker.producer(&[]));
    for number in 0..25_000 {
        // Partition 0 has only old records, 1 most of the new ones, and 3 none.
        let partition = if number < 12_000 { 0 } else { 1 + i32::from(number % 20 == 0) };
        let (key, payload) = (json!({"shelf": number % 7}).to_string(), json!({"number": number}).to_string());
        let headers = OwnedHeaders::new().insert(Header { key: "source", value: Some("checkout") });
        let record = BaseRecord::to(&topic).partition(partition).key(&key).payload(&payload).headers(headers);
        producer.send(record.timestamp(START + number)).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();

    let newest = profile(&broker, &format!("-t {topic}"));
    let numbers = &newest["fields"]["number"]["numeric"];
    assert_eq!([&newest["messages"], &numbers["min"], &numbers["max"]], [10_000, 15_000, 24_999]);
    assert_eq!([&newest["key"]["shelf"]["count"], &newest["headers"]["source"]["count"]], [10_000, 10_000]);
    assert_eq!(profile(&broker, &format!("-t {topic}")), newest, "the profile is stable");
    assert_eq!(profile(&broker, &format!("-t {topic} --all"))["messages"], 25_000);
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_header_whose_name_is_not_utf8_is_counted() {
    let broker = Broker::new();
    let (topic, producer) = (broker.topic("latin1", 1), broker.producer(&[]));
    let name = b"caf\xe9".to_vec();
    // SAFETY: rdkafka takes only a `str`, and hands its bytes to C without decoding them.
    let key = unsafe { str::from_utf8_unchecked(&name) };
    let headers = OwnedHeaders::new().insert(Header { key, value: Some("x") });
    producer.send(BaseRecord::<(), str>::to(&topic).payload("{}").headers(headers)).unwrap();
    producer.flush(TIMEOUT).unwrap();
    let headers = profile(&broker, &format!("-t {topic}"))["headers"].clone();
    let mut named = headers.as_object().unwrap().iter().filter(|(path, _)| path.contains("caf\u{fffd}"));
    assert!(named.any(|(_, field)| field["count"] == 1), "{headers}");
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_missing_or_empty_topic_is_a_failure_and_is_not_created() {
    let broker = Broker::new();
    let missing = format!("{}-missing", broker.prefix);
    broker.command(&format!("profile -t {missing}")).fails("there is no topic", "check the name");
    assert_eq!(broker.partitions(&missing), 0);
    broker.command(&format!("profile -t {}", broker.topic("empty", 2))).exits(2);
}
