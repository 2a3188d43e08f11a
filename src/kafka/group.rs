//! Membership of the consumer group through which replicas share the shards. It reads nothing.

use std::time::Duration;

use rdkafka::{
    ClientContext, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, RDKafkaErrorCode},
};
use tracing::debug;

use super::{
    Connection, OwnTopics,
    client::Client,
    connection::{Complaints, describe},
};
use crate::error::{Error, Result};

/// How long a dead replica keeps its shards.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Handover {
    Assigned(Vec<i32>),
    /// The group waits for the handler, so there is time for a checkpoint.
    Revoked(Vec<i32>),
    /// Another replica may own these already.
    Lost(Vec<i32>),
}

/// Leaves the group when dropped.
pub struct Group {
    consumer: Client<BaseConsumer<Member>>,
    name: String,
}

impl Group {
    /// `handler` runs inside `poll`, and during the drop.
    pub fn join(
        connection: &Connection,
        topics: &OwnTopics,
        handler: impl Fn(Handover) + Send + Sync + 'static,
    ) -> Result<Self> {
        let session = SESSION_TIMEOUT.as_millis().to_string();
        let tuning = [("session.timeout.ms", session.as_str()), ("heartbeat.interval.ms", "1000")];
        let required = [
            ("group.id", topics.prefix.as_str()),
            ("group.protocol", "classic"),
            ("partition.assignment.strategy", "cooperative-sticky"),
            ("enable.auto.commit", "false"),
        ];
        let member = Member { handler: Box::new(handler), complaints: Complaints::default() };
        let group = Self { consumer: connection.client(&tuning, &required, member)?, name: topics.prefix.clone() };
        group.consumer.subscribe(&[&topics.state]).map_err(|why| group.failure(&why))?;
        Ok(group)
    }

    /// Fails only for what retrying cannot mend.
    pub fn poll(&self, timeout: Duration) -> Result<()> {
        use RDKafkaErrorCode as Code;
        let Some(Err(error)) = self.consumer.poll(timeout) else { return Ok(()) };
        match error {
            KafkaError::MessageConsumptionFatal(_)
            | KafkaError::MessageConsumption(
                Code::GroupAuthorizationFailed
                | Code::TopicAuthorizationFailed
                | Code::InconsistentGroupProtocol
                | Code::InvalidSessionTimeout,
            ) => Err(self.failure(&error)),
            _ => Ok(()),
        }
    }

    pub fn last_complaint(&self) -> String {
        self.consumer.context().complaints.last().map_or_else(|| "no answer".into(), |(_, reason)| reason)
    }

    fn failure(&self, error: &KafkaError) -> Error {
        Error::new(
            format!("cannot join the consumer group {:?}: {}", self.name, describe(error)),
            "grant this user Read on that group and on the state topic; if another application has the name, change --prefix",
        )
    }
}

struct Member {
    handler: Box<dyn Fn(Handover) + Send + Sync>,
    complaints: Complaints,
}

impl ClientContext for Member {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            // Unassigning clears `assignment_lost`, so it must be read here.
            Rebalance::Revoke(list) if consumer.assignment_lost() => (self.handler)(Handover::Lost(shards(list))),
            Rebalance::Revoke(list) => (self.handler)(Handover::Revoked(shards(list))),
            Rebalance::Assign(_) | Rebalance::Error(_) => {}
        }
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(list) = rebalance {
            if let Err(why) = consumer.pause(list) {
                debug!("the group's consumer will fetch records that it does not need: {why}");
            }
            (self.handler)(Handover::Assigned(shards(list)));
        }
    }
}

fn shards(list: &TopicPartitionList) -> Vec<i32> {
    list.elements().iter().map(|element| element.partition()).collect()
}
