//! A consumer of topicdrift's topics that prints which topics have a page open, and then each change to that.
//!
//! ```sh
//! cargo run --example consumer -- localhost:9092 [PREFIX]
//! ```
//!
//! The status topic says what is open now, so a consumer that starts late keeps no state. The event topic says what
//! happens from then on.

use std::{collections::BTreeMap, error::Error, time::Duration};

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
};
use serde::Deserialize;

const TIMEOUT: Duration = Duration::from_secs(30);

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The fields that are used here. `schemas/` describes them all.
#[derive(Deserialize)]
struct Event {
    topic: String,
    incident: String,
    state: String,
    severity: String,
    summary: String,
}

#[derive(Deserialize)]
struct Status {
    topic: String,
    open: Vec<Event>,
}

pub fn main() -> Outcome {
    let mut arguments = std::env::args().skip(1);
    let brokers = arguments.next().ok_or("usage: consumer HOST:PORT [PREFIX]")?;
    let prefix = arguments.next().unwrap_or_else(|| "topicdrift".into());
    follow(&brokers, &prefix, |line| {
        println!("{line}");
        true
    })
}

/// Gives each line to `print`, for as long as that returns true.
pub fn follow(brokers: &str, prefix: &str, mut print: impl FnMut(String) -> bool) -> Outcome {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "topicdrift-example")
        .set("enable.auto.commit", "false")
        .set("enable.partition.eof", "true")
        // Java's default would also give the records of checkpoints that were aborted.
        .set("isolation.level", "read_committed")
        .create()?;
    let (statuses, events) = (format!("{prefix}.status"), format!("{prefix}.events"));
    // Noted first, so that an event which comes while the statuses are read is repeated rather than missed.
    let from_now =
        partitions(&consumer, &events, |id| Ok(Offset::Offset(consumer.fetch_watermarks(&events, id, TIMEOUT)?.1)))?;

    let from_the_start = partitions(&consumer, &statuses, |_| Ok(Offset::Beginning))?;
    consumer.assign(&from_the_start)?;
    let (mut latest, mut unfinished) =
        (BTreeMap::new(), from_the_start.elements().iter().map(|each| each.partition()).collect::<Vec<_>>());
    while !unfinished.is_empty() {
        match consumer.poll(TIMEOUT).ok_or("the brokers do not answer")? {
            Err(KafkaError::PartitionEOF(id)) => unfinished.retain(|other| *other != id),
            record => {
                let status: Status = serde_json::from_slice(record?.payload().unwrap_or_default())?;
                latest.insert(status.topic, status.open);
            }
        }
    }
    if !latest.values().flatten().filter_map(describe).all(&mut print) {
        return Ok(());
    }

    consumer.assign(&from_now)?;
    for record in &consumer {
        match record {
            Ok(record) => {
                let event = serde_json::from_slice(record.payload().unwrap_or_default())?;
                if describe(&event).is_some_and(|line| !print(line)) {
                    break;
                }
            }
            Err(KafkaError::PartitionEOF(_)) => {}
            Err(why) => eprintln!("{why}"),
        }
    }
    Ok(())
}

fn describe(event: &Event) -> Option<String> {
    let Event { topic, incident, state, severity, summary } = event;
    // A muted page is still open. Only `resolved` and `accepted` close one.
    let action = if matches!(state.as_str(), "resolved" | "accepted") { "release" } else { "hold" };
    // A summary quotes the producer's text, so it is escaped for the terminal.
    (severity == "page").then(|| format!("{action} {topic} ({incident} {state}): {summary:?}"))
}

fn partitions(
    consumer: &BaseConsumer,
    topic: &str,
    start: impl Fn(i32) -> Outcome<Offset>,
) -> Outcome<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for partition in consumer.fetch_metadata(Some(topic), TIMEOUT)?.topics().iter().flat_map(|each| each.partitions()) {
        list.add_partition_offset(topic, partition.id(), start(partition.id())?)?;
    }
    if list.count() == 0 { Err(format!("there is no topic {topic}").into()) } else { Ok(list) }
}
