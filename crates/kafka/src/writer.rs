//! A shard's transactional producer. Making one fences every earlier owner of the shard.

use std::{
    cell::OnceCell,
    time::{Duration, Instant},
};

use rdkafka::{
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer as _},
};

use super::{
    Connection, OwnTopics,
    client::{Client, Handle},
    deliveries::Deliveries,
    uncompressed::Uncompressed,
};
use topicdrift_model::error::Error;

/// Short, because a dead owner's open transaction blocks readers of the event topic for this long.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(20);
const INIT_TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPT: Duration = Duration::from_secs(1);
const WITHOUT_TRANSACTIONS: &str = "keep our topics on a cluster that has them with --own-brokers, and a --prefix if \
                                    that one is shared, or use --local, which writes nothing";

/// Why a shard's owner must drop its producer, and the state that it restored under that producer.
#[derive(Debug)]
pub enum Fault {
    /// Acquiring the shard again may well work.
    Retriable(Error),
    /// Retrying cannot help, so the service stops.
    Fatal(Error),
    /// The shard was taken away before it was restored.
    Cancelled,
}

pub struct Outgoing<'a> {
    pub to: Destination,
    pub key: &'a str,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [(String, String)],
}

#[derive(Debug, Clone, Copy)]
pub enum Destination {
    Events,
    Status,
    History,
    State,
}

/// A transactional producer. After any error it must be dropped.
pub trait Producer {
    fn begin(&self) -> Result<(), Fault>;
    /// The transaction can still commit after a record has been refused here.
    fn send(&self, record: &Outgoing<'_>) -> Result<(), Fault>;
    /// Gives the offset of the last record in the state topic, if that is known. One that fails may have landed, and
    /// an empty one succeeds even when fenced.
    fn commit(&self) -> Result<Option<i64>, Fault>;
    /// Serves queued logs and errors, which would otherwise pile up between commits.
    fn serve_events(&self);
    #[cfg(feature = "faults")]
    fn abort(&self) -> Result<(), Fault>;
}

pub struct Writer {
    // Fields are dropped in order, and this must go before its producer.
    state: OnceCell<Uncompressed>,
    producer: Client<BaseProducer<Deliveries>>,
    topics: OwnTopics,
    shard: i32,
}

impl Writer {
    /// Finds out whether transactions work, under an id that fences no shard's owner. It writes nothing.
    pub fn try_out(connection: &Connection, topics: &OwnTopics) -> Result<(), Fault> {
        Self::start(connection, topics, 0, &format!("{}-doctor", topics.prefix), &|| false).map(drop)
    }

    /// Aborts the open transaction of this id, and makes later commits of its earlier producers fail.
    pub fn start(
        connection: &Connection,
        topics: &OwnTopics,
        shard: i32,
        id: &str,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, Fault> {
        let timeout = TRANSACTION_TIMEOUT.as_millis().to_string();
        // The partitioner is Java's, so that any client can work out where a topic's events lie.
        // Hosted clusters do not let a topic compress. Every client can read gzip. States are compressed already.
        let tuning = [
            ("transaction.timeout.ms", timeout.as_str()),
            ("partitioner", "murmur2_random"),
            ("compression.type", "gzip"),
            ("compression.level", "1"),
        ];
        let context = Deliveries::of_checkpoints(&topics.state);
        let producer = connection.client(&tuning, &[("transactional.id", id)], context).map_err(Fault::Fatal)?;
        let writer = Self { state: OnceCell::new(), producer, topics: topics.clone(), shard };
        let outcome = writer.retry(INIT_TIMEOUT, is_cancelled, || writer.producer.init_transactions(ATTEMPT));
        match outcome {
            Ok(()) => Ok(writer),
            Err(_) if is_cancelled() => Err(Fault::Cancelled),
            Err(why) => Err(writer.fault(&format!("start transactions as {id:?}"), &why)),
        }
    }

    fn failed_checkpoint(&self, error: &KafkaError) -> Fault {
        self.fault(&format!("commit a checkpoint for shard {}", self.shard), error)
    }

    fn retry(
        &self,
        limit: Duration,
        give_up: &dyn Fn() -> bool,
        call: impl Fn() -> KafkaResult<()>,
    ) -> KafkaResult<()> {
        let started = Instant::now();
        loop {
            match call() {
                Err(why) if is_retriable(&why) && started.elapsed() < limit && !give_up() => self.serve_events(),
                outcome => return outcome,
            }
        }
    }

    fn fault(&self, action: &str, error: &KafkaError) -> Fault {
        self.serve_events();
        let context = self.producer.context();
        // A denied write fails the commit as "inconsistent", and only its delivery report says why.
        let error = context.take_failure().unwrap_or_else(|| error.clone());
        let cause = format!("cannot {action}: {}", context.complaints.explain(&error));
        let prefix = &self.topics.prefix;
        let remedy = match error.rdkafka_error_code() {
            Some(Code::TransactionalIdAuthorizationFailed | Code::ClusterAuthorizationFailed) => {
                let cause = format!("this user lacks Write on transactional ids that start with {prefix}-");
                return Fault::Fatal(Error::new(cause, "grant it, or use --local, which writes nothing"));
            }
            Some(Code::TopicAuthorizationFailed) => {
                format!("grant this user Write on topics that start with {prefix}.")
            }
            Some(Code::MessageSizeTooLarge) => format!("let topics that start with {prefix}. take records of 1 MB"),
            Some(Code::UnsupportedFeature | Code::UnsupportedVersion | Code::UnsupportedForMessageFormat) => {
                format!("this broker lacks transactions; {WITHOUT_TRANSACTIONS}")
            }
            _ => {
                let help = format!("check that the brokers are up; if they lack transactions, {WITHOUT_TRANSACTIONS}");
                return Fault::Retriable(Error::new(cause, help));
            }
        };
        Fault::Fatal(Error::new(cause, remedy))
    }
}

impl Producer for Writer {
    fn begin(&self) -> Result<(), Fault> {
        self.producer.begin_transaction().map_err(|why| self.failed_checkpoint(&why))
    }

    fn send(&self, record: &Outgoing<'_>) -> Result<(), Fault> {
        let mut outgoing = match record.to {
            Destination::Events => BaseRecord::<str, [u8]>::to(&self.topics.events),
            Destination::Status => BaseRecord::to(&self.topics.status),
            Destination::History => BaseRecord::to(&self.topics.history).partition(self.shard),
            Destination::State => {
                // SAFETY: the producer outlives it.
                self.state.get_or_init(|| unsafe { Uncompressed::new(self.producer.handle(), &self.topics.state) });
                BaseRecord::to(&self.topics.state).partition(self.shard)
            }
        };
        (outgoing.key, outgoing.payload) = (Some(record.key), record.value);
        let add = |all: OwnedHeaders, (key, value): &(String, String)| all.insert(Header { key, value: Some(value) });
        outgoing.headers = (!record.headers.is_empty()).then(|| record.headers.iter().fold(OwnedHeaders::new(), add));
        self.producer.send(outgoing).map_err(|(why, _)| self.failed_checkpoint(&why))
    }

    fn commit(&self) -> Result<Option<i64>, Fault> {
        // Left to itself, the commit waits for deliveries in steps of 100 ms.
        self.retry(TRANSACTION_TIMEOUT, &|| false, || self.producer.flush(Duration::from_millis(2)))
            .and_then(|()| self.retry(TRANSACTION_TIMEOUT, &|| false, || self.producer.commit_transaction(ATTEMPT)))
            .map_err(|why| self.failed_checkpoint(&why))?;
        Ok(self.producer.context().take_state_offset())
    }

    #[cfg(feature = "faults")]
    fn abort(&self) -> Result<(), Fault> {
        self.producer.abort_transaction(ATTEMPT).map_err(|why| self.failed_checkpoint(&why))
    }

    fn serve_events(&self) {
        self.producer.poll(Duration::from_millis(1));
    }
}

fn is_retriable(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => error.is_retriable(),
        other => matches!(other, KafkaError::Flush(Code::OperationTimedOut)),
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::{mocking::MockCluster, types::RDKafkaApiKey};

    use super::*;

    #[test]
    fn a_broker_without_transactions_is_refused_with_the_ways_round_it() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.apiversion(RDKafkaApiKey::InitProducerId, None, None).unwrap();
        let connection = Connection::new([("bootstrap.servers".to_owned(), cluster.bootstrap_servers())]).unwrap();
        let Err(Fault::Fatal(why)) = Writer::try_out(&connection, &OwnTopics::new("test")) else {
            panic!("it should be refused for good");
        };
        assert!(["--own-brokers", "--prefix", "--local"].iter().all(|flag| why.help.contains(flag)), "{}", why.help);
    }
}
