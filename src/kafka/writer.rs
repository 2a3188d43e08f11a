//! A shard's transactional producer. Making one fences every earlier owner of the shard.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use rdkafka::{
    ClientContext, Message,
    config::RDKafkaLogLevel,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext},
};

use super::{Connection, OwnTopics, client::Client, connection::Complaints};
use crate::error::Error;

/// Short, because a dead owner's open transaction blocks readers of the event topic for this long.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(20);
const INIT_TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPT: Duration = Duration::from_secs(1);

/// Why a shard's owner must drop its producer, and its memory with it.
#[derive(Debug)]
pub enum Fault {
    /// Acquiring the shard again may well work.
    Passing(Error),
    /// A person must act.
    Lasting(Error),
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

pub struct Writer {
    producer: Client<BaseProducer<Deliveries>>,
    topics: OwnTopics,
    shard: i32,
}

impl Writer {
    /// Aborts the previous owner's open transaction, and makes its later commits fail.
    pub fn fence(
        connection: &Connection,
        topics: &OwnTopics,
        shard: i32,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, Fault> {
        Self::start(connection, topics, shard, &format!("{}-{shard}", topics.prefix), is_cancelled)
    }

    /// Finds out whether transactions work, under an id that fences no shard's owner. It writes nothing.
    pub fn try_out(connection: &Connection, topics: &OwnTopics) -> Result<(), Fault> {
        Self::start(connection, topics, 0, &format!("{}-doctor", topics.prefix), &|| false).map(drop)
    }

    fn start(
        connection: &Connection,
        topics: &OwnTopics,
        shard: i32,
        id: &str,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Self, Fault> {
        let timeout = TRANSACTION_TIMEOUT.as_millis().to_string();
        // The partitioner is Java's, so that any client can work out where a topic's events lie.
        let tuning = [("transaction.timeout.ms", timeout.as_str()), ("partitioner", "murmur2_random")];
        let context = Deliveries { state_topic: topics.state.clone(), ..Deliveries::default() };
        let producer = connection.client(&tuning, &[("transactional.id", id)], context).map_err(Fault::Lasting)?;
        let writer = Self { producer, topics: topics.clone(), shard };
        let outcome = writer.retry(INIT_TIMEOUT, is_cancelled, || writer.producer.init_transactions(ATTEMPT));
        match outcome {
            Ok(()) => Ok(writer),
            Err(_) if is_cancelled() => Err(Fault::Cancelled),
            Err(why) => Err(writer.fault(&format!("start transactions as {id:?}"), &why)),
        }
    }

    /// Writes all of the records or none, and returns the offset of the last in the state topic, if that is known.
    ///
    /// After an error the writer must be dropped. The commit may have landed, and aborting can undo our fencing.
    pub fn commit(&self, records: &[Outgoing<'_>]) -> Result<Option<i64>, Fault> {
        self.transact(records)
            .map_err(|why| self.fault(&format!("commit a checkpoint for shard {}", self.shard), &why))?;
        Ok(self.producer.context().report().state_offset.take())
    }

    fn transact(&self, records: &[Outgoing<'_>]) -> KafkaResult<()> {
        self.producer.begin_transaction()?;
        for record in records {
            let mut outgoing = match record.to {
                Destination::Events => BaseRecord::<str, [u8]>::to(&self.topics.events),
                Destination::Status => BaseRecord::to(&self.topics.status),
                Destination::History => BaseRecord::to(&self.topics.history).partition(self.shard),
                Destination::State => BaseRecord::to(&self.topics.state).partition(self.shard),
            };
            (outgoing.key, outgoing.payload) = (Some(record.key), record.value);
            let add =
                |all: OwnedHeaders, (key, value): &(String, String)| all.insert(Header { key, value: Some(value) });
            outgoing.headers =
                (!record.headers.is_empty()).then(|| record.headers.iter().fold(OwnedHeaders::new(), add));
            // The transaction would commit without a record that was refused here.
            self.producer.send(outgoing).map_err(|(why, _)| why)?;
        }
        // Left to itself, the commit waits for deliveries in steps of 100 ms.
        self.retry(TRANSACTION_TIMEOUT, &|| false, || self.producer.flush(Duration::from_millis(2)))?;
        self.retry(TRANSACTION_TIMEOUT, &|| false, || self.producer.commit_transaction(ATTEMPT))
    }

    /// Serves queued logs and errors, which would otherwise pile up between commits.
    pub fn serve_events(&self) {
        self.producer.poll(Duration::from_millis(1));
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
                return Fault::Lasting(Error::new(cause, "grant it, or use --local, which writes nothing"));
            }
            Some(Code::TopicAuthorizationFailed) => {
                format!("grant this user Write on topics that start with {prefix}.")
            }
            Some(Code::MessageSizeTooLarge) => format!("let topics that start with {prefix}. take records of 1 MB"),
            Some(Code::UnsupportedFeature | Code::UnsupportedVersion | Code::UnsupportedForMessageFormat) => {
                "this broker lacks transactions; use --local".into()
            }
            _ => return Fault::Passing(Error::new(cause, "check that the brokers are up and support transactions")),
        };
        Fault::Lasting(Error::new(cause, remedy))
    }
}

fn is_retriable(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => error.is_retriable(),
        other => matches!(other, KafkaError::Flush(Code::OperationTimedOut)),
    }
}

#[derive(Default)]
pub(super) struct Deliveries {
    state_topic: String,
    report: Mutex<Report>,
    pub complaints: Complaints,
}

#[derive(Default)]
struct Report {
    state_offset: Option<i64>,
    failure: Option<KafkaError>,
}

impl Deliveries {
    pub fn take_failure(&self) -> Option<KafkaError> {
        self.report().failure.take()
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Deliveries {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.complaints.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.complaints.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        let mut report = self.report();
        match outcome {
            // A retry that the broker recognised as a duplicate has no offset.
            Ok(record) if record.topic() == self.state_topic && record.offset() >= 0 => {
                report.state_offset = report.state_offset.max(Some(record.offset()));
            }
            Ok(_) => {}
            // These follow from a failed transaction, whose own error names the cause.
            Err((KafkaError::MessageProduction(Code::PurgeQueue | Code::PurgeInflight), _)) => {}
            Err((why, _)) => drop(report.failure.get_or_insert_with(|| why.clone())),
        }
    }
}
