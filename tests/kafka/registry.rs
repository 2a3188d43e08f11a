//! Topics whose schemas are out of reach, beside one that needs none.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::{Value, json};

use topicdrift_mock_http::StandIn;

use crate::{
    broker::Broker,
    process::{alerts, eventually},
};

const SCHEMA: &str = r#"{"type": "record", "name": "Tick", "fields": [{"name": "level", "type": "int"}]}"#;

/// Confluent's framing for schema 1, and then a level under 64.
fn avro(numbers: Range<i64>) -> impl Iterator<Item = Vec<u8>> {
    numbers.map(|number| vec![0, 0, 0, 0, 1, 2 * (number % 50) as u8])
}

fn plain(numbers: Range<i64>) -> impl Iterator<Item = Vec<u8>> {
    numbers.map(|number| json!({"level": number % 50}).to_string().into_bytes())
}

fn in_state(broker: &Broker, topic: &str, state: &str) -> Value {
    eventually(state, || broker.statuses(topic).pop().filter(|status| status["state"] == state))
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn an_outage_stalls_only_its_topics_and_loses_nothing() {
    let is_up = Arc::new(AtomicBool::new(false));
    let theirs = is_up.clone();
    let registry = StandIn::new(move |_| match theirs.load(Ordering::Relaxed) {
        true => (200, json!({"schema": SCHEMA}).to_string()),
        false => (503, String::new()),
    });
    let broker = Broker::small();
    let (framed, healthy) = (broker.topic("framed", 1), broker.topic("healthy", 1));
    broker.append(&framed, plain(0..10).chain(avro(10..300)));
    broker.append(&healthy, plain(0..300));
    broker.write("silence.yaml", "topics: [{match: '*-framed', max_silence: 2s}]");
    let flags = format!("--from beginning --data-dir cache -r {}", registry.url);
    let service = broker.run(&format!("{flags} --config silence.yaml")).ready();

    assert_eq!(broker.judged(&healthy, &[(0, 300)].into())["state"], "learning");
    let stalled = in_state(&broker, &framed, "stalled");
    assert!(
        stalled["reason"].as_str().unwrap().contains("503") && stalled["judged_through"]["0"].as_i64() <= Some(10),
        "{stalled}"
    );
    broker.admin(&format!("gate {framed} --wait 1s")).fails("it is stalled", "--wait");
    assert_eq!(alerts(&broker.events()), [""; 0], "a topic that waits for a schema is not silent");

    is_up.store(true, Ordering::Relaxed);
    assert_eq!(broker.judged(&framed, &[(0, 300)].into())["reason"], Value::Null);
    let log = service.signal("TERM").exits(0).stderr();
    assert_eq!(log.matches("read 300 messages (0 tombstones, 0 undecodable").count(), 2, "{log}");
    assert_eq!(log.matches("waiting for a schema").count(), 1, "{log}");

    // The data directory has the schema now.
    is_up.store(false, Ordering::Relaxed);
    broker.append(&framed, avro(300..400));
    broker.run(&format!("{flags} -e")).exits(0);
    broker.judged(&framed, &[(0, 400)].into());
    assert!(!broker.events().iter().any(|event| event["kind"] == "undecodable"));
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn a_wrong_url_fails_a_run_to_the_end_once_the_other_topics_are_done() {
    let website = StandIn::new(|_| (404, "<html>Not found</html>".into()));
    let broker = Broker::small();
    let (framed, healthy) = (broker.topic("framed", 1), broker.topic("healthy", 1));
    broker.append(&framed, avro(0..300));
    broker.append(&healthy, plain(0..300));
    let run = broker.run(&format!("--from beginning -e -r {}", website.url));
    let doctor = broker.admin(&format!("doctor -t {}-* -r {}", broker.prefix, website.url)).exits(2).stdout();
    assert!(doctor.lines().any(|line| line.starts_with("failed") && line.contains("registry")), "{doctor}");
    run.fails(&format!("cannot read \"{framed}\" to its end"), "-r");
    let judged = [&healthy, &framed].map(|topic| broker.statuses(topic).pop().unwrap()["judged_through"]["0"].clone());
    assert_eq!(judged, [300, 0]);
    assert_eq!(broker.events(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs Apache Kafka in TOPICDRIFT_TEST_BROKER"]
fn an_opaque_topic_is_passed_over_until_it_can_be_read_unless_a_rule_can_page() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sealed =
        |count| -> Vec<Vec<u8>> { (0..count).map(|_| (0..64).map(|_| random.u8(128..)).collect()).collect() };
    let broker = Broker::small();
    let topics = ["sealed", "asserted"].map(|name| broker.topic(name, 1));
    topics.iter().for_each(|topic| broker.append(topic, sealed(100)));
    broker.write("rules.yaml", "topics: [{match: '*-asserted', fields: {level: {required: true}}}]");
    let service = broker.run("--from beginning --config rules.yaml").ready();
    service.logs("looking only at its newest records");
    topics.iter().for_each(|topic| broker.append(topic, sealed(5_000)));
    assert_eq!(broker.judged(&topics[0], &[(0, 5_100)].into())["state"], "opaque");

    topics.iter().for_each(|topic| broker.append(topic, plain(0..200)));
    topics.iter().for_each(|topic| drop(broker.judged(topic, &[(0, 5_300)].into())));
    in_state(&broker, &topics[0], "learning");
    let stopped = service.signal("TERM").exits(0);
    stopped.logs("read 300 messages (0 tombstones, 100 undecodable");
    stopped.logs("read 5300 messages (0 tombstones, 5100 undecodable");
}
