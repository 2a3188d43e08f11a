//! Produces the demo's made-up messages.

use std::time::Duration;

use rdkafka::{
    error::KafkaError,
    producer::{BaseProducer, BaseRecord, Producer},
};

use super::{Connection, client::Client, complaints::describe, deliveries::Deliveries};
use topicdrift_model::{
    Timestamp,
    error::{Error, Result},
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Feeder(Client<BaseProducer<Deliveries>>);

impl Feeder {
    pub fn new(connection: &Connection) -> Result<Self> {
        connection.client(&[], &[("enable.idempotence", "true")], Deliveries::default()).map(Self)
    }

    pub fn send(&self, topic: &str, partition: i32, time: Timestamp, value: &str) -> Result<()> {
        let record = BaseRecord::<(), str>::to(topic).partition(partition).timestamp(time.0).payload(value);
        self.0.send(record).map_err(|(why, _)| failed(why))
    }

    pub fn flush(&self) -> Result<()> {
        self.0.flush(FLUSH_TIMEOUT).and_then(|()| self.0.context().take_failure().map_or(Ok(()), Err)).map_err(failed)
    }
}

fn failed(why: KafkaError) -> Error {
    Error::new(format!("cannot send the demo's orders: {}", describe(&why)), "check that the broker is up")
}
