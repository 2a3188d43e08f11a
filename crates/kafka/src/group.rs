//! Membership of the consumer group through which replicas share the shards. It reads nothing.

use std::time::Duration;

use rdkafka::{
    TopicPartitionList,
    consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, RDKafkaErrorCode},
};
use tracing::debug;

use super::{
    Connection, OwnTopics,
    client::Client,
    complaints::{Context, describe},
};
use topicdrift_model::error::{Error, Result};

/// How long a dead replica keeps its shards.
pub const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Handover {
    Assigned(Vec<i32>),
    /// The group waits for the handler, so there is time for a checkpoint.
    Revoked(Vec<i32>),
    /// Another replica may own these already. Those that are ours again come with the next `Assigned`.
    Lost(Vec<i32>),
}

/// Leaves the group when dropped.
pub struct Group {
    consumer: Client<BaseConsumer<Context<Handler>>>,
    name: String,
}

impl Group {
    /// `handler` runs inside `poll`, and during the drop.
    pub fn join(
        connection: &Connection,
        topics: &OwnTopics,
        handler: impl Fn(Handover) + Send + Sync + 'static,
    ) -> Result<Self> {
        let consumer = member(connection, &topics.prefix, Context::new(Handler(Box::new(handler))))?;
        let group = Self { consumer, name: topics.prefix.clone() };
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

/// A consumer that can join `group`, and commits only when told to.
pub(super) fn member<C: ConsumerContext>(
    connection: &Connection,
    group: &str,
    context: C,
) -> Result<Client<BaseConsumer<C>>> {
    let session = SESSION_TIMEOUT.as_millis().to_string();
    let tuning = [
        ("session.timeout.ms", session.as_str()),
        ("heartbeat.interval.ms", "1000"),
        // A request to join waits minutes for its answer, even from a frozen coordinator, unless we learn of a new one.
        ("coordinator.query.interval.ms", "1000"),
    ];
    let required = [
        ("group.id", group),
        ("group.protocol", "classic"),
        ("partition.assignment.strategy", "cooperative-sticky"),
        ("enable.auto.commit", "false"),
    ];
    connection.client(&tuning, &required, context)
}

/// A member joins only to be given partitions, and reads none through the group.
pub(super) fn pause<C: ConsumerContext>(consumer: &BaseConsumer<C>, assigned: &TopicPartitionList) {
    if let Err(why) = consumer.pause(assigned) {
        debug!("the group's consumer will fetch records that it does not need: {why}");
    }
}

struct Handler(Box<dyn Fn(Handover) + Send + Sync>);

impl ConsumerContext for Context<Handler> {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        match rebalance {
            // Unassigning clears `assignment_lost`, so it must be read here.
            Rebalance::Revoke(list) if consumer.assignment_lost() => (self.role.0)(Handover::Lost(shards(list))),
            Rebalance::Revoke(list) => (self.role.0)(Handover::Revoked(shards(list))),
            Rebalance::Assign(_) | Rebalance::Error(_) => {}
        }
    }

    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        if let Rebalance::Assign(list) = rebalance {
            pause(consumer, list);
            (self.role.0)(Handover::Assigned(shards(list)));
        }
    }
}

fn shards(list: &TopicPartitionList) -> Vec<i32> {
    list.elements().iter().map(|element| element.partition()).collect()
}
