//! librdkafka's mock cluster, for the demo. It speaks the real protocol on loopback, but neither fences nor
//! compacts, and keeps only the newest 5 MiB of a partition.

use rdkafka::{error::KafkaError, mocking::MockCluster, producer::DefaultProducerContext};

use super::{Connection, complaints::describe};
use topicdrift_model::error::{Error, Result};

pub struct EmbeddedCluster {
    connection: Connection,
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
        Ok(Self { connection, _cluster: cluster })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }
}

fn failed(why: KafkaError) -> Error {
    Error::new(format!("the embedded cluster failed: {}", describe(&why)), "it needs to listen on a port of 127.0.0.1")
}
