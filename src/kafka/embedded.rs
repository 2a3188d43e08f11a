//! librdkafka's mock cluster, for the demo. It speaks the real protocol on loopback, but neither fences nor
//! compacts, and keeps only the newest 5 MiB of a partition.

use std::time::Duration;

use rdkafka::{
    error::KafkaError,
    mocking::MockCluster,
    producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer},
};

use super::{Connection, client::Client, connection::describe};
use crate::{
    error::{Error, Result},
    model::Timestamp,
};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

pub struct EmbeddedCluster {
    producer: Client<BaseProducer>,
    connection: Connection,
    /// Last, so that it outlives its client.
    _cluster: MockCluster<'static, DefaultProducerContext>,
}

impl EmbeddedCluster {
    /// Takes each topic's name and number of partitions, since the mock cannot be asked to create any later.
    pub fn start(topics: &[(&str, i32)]) -> Result<Self> {
        let cluster = MockCluster::new(1).map_err(failed)?;
        for (topic, partitions) in topics {
            cluster.create_topic(topic, *partitions, 1).map_err(failed)?;
        }
        let connection = Connection::new([("bootstrap.servers".to_owned(), cluster.bootstrap_servers())])?;
        Ok(Self { producer: connection.client(&[], &[], DefaultProducerContext)?, connection, _cluster: cluster })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn send(&self, topic: &str, partition: i32, time: Timestamp, value: &str) -> Result<()> {
        let record = BaseRecord::<(), str>::to(topic).partition(partition).timestamp(time.0).payload(value);
        self.producer.send(record).map_err(|(why, _)| failed(why))
    }

    pub fn flush(&self) -> Result<()> {
        self.producer.flush(FLUSH_TIMEOUT).map_err(failed)
    }
}

fn failed(why: KafkaError) -> Error {
    Error::new(format!("the embedded cluster failed: {}", describe(&why)), "it needs to listen on a port of 127.0.0.1")
}
