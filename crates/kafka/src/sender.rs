//! Writes a few records outside any transaction, for a command that then exits.

use std::time::Duration;

use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::{BaseProducer, BaseRecord, Producer},
};

use super::{Connection, client::Client, deliveries::Deliveries};
use topicdrift_model::error::{Error, Result};
use topicdrift_state::record::Change;

const POLL: Duration = Duration::from_millis(5);

/// Sends each record to its partition, in order, and returns once the brokers have them all.
pub fn send(connection: &Connection, topic: &str, records: &[(i32, Change)]) -> Result<()> {
    let required = [("enable.idempotence", "true"), ("message.timeout.ms", "30000")];
    let producer: Client<BaseProducer<Deliveries>> = connection.client(&[], &required, Deliveries::default())?;
    let failed = |error: KafkaError| {
        let help = match error.rdkafka_error_code() {
            Some(Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed) => {
                "grant this user Write on the topic"
            }
            Some(Code::MessageSizeTooLarge) => "let the topic take records of 1 MB",
            _ => "check that the brokers are up; some of it may have been written",
        };
        Error::new(format!("cannot write to {topic:?}: {}", producer.context().complaints.explain(&error)), help)
    };
    for (partition, (key, value)) in records {
        let mut record = BaseRecord::<str, [u8]>::to(topic).partition(*partition).key(key);
        record.payload = value.as_deref();
        // Every record leaves the queue within `message.timeout.ms`, which bounds this loop and the next.
        while let Err((why, refused)) = producer.send(record) {
            if why.rdkafka_error_code() != Some(Code::QueueFull) {
                return Err(failed(why));
            }
            producer.poll(POLL);
            record = refused;
        }
    }
    while let Err(KafkaError::Flush(Code::OperationTimedOut)) = producer.flush(POLL) {}
    producer.context().take_failure().map_or(Ok(()), |why| Err(failed(why)))
}
