//! Questions about a cluster: which topics it has, and where their partitions start and end.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
    metadata::Metadata,
};

use super::{
    Connection,
    client::Client,
    complaints::{Complaints, describe},
    retry::with_retries,
};
use topicdrift_model::{
    Offsets, Timestamp,
    error::{Error, Result},
    lock::lock,
};

/// How long a first contact may take while nothing has gone visibly wrong.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// How long to go on after a refusal, since another bootstrap broker may yet answer.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(3);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the broker takes to abort the transaction of a replica that died.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(40);
const SETTLE_POLL: Duration = Duration::from_millis(20);
const MAX_EVENTS_DRAINED: usize = 10_000;

/// The offsets that each partition holds.
pub type Retained = BTreeMap<i32, Range<i64>>;

/// Each topic's partitions.
pub type Listing = BTreeMap<String, Vec<Partition>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Partition {
    pub id: i32,
    pub has_leader: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    Start,
    /// The end as a `read_committed` consumer sees it.
    End,
    /// The end including open transactions, and the records that they hold back.
    UncommittedEnd,
    /// The first record from this time on. A partition that has none is left out.
    At(Timestamp),
}

/// Clients that fetch no records, because a lookup on one that does waits behind its fetch.
pub struct Cluster {
    connection: Connection,
    pub(super) committed: Client<BaseConsumer<Complaints>>,
    uncommitted: Client<BaseConsumer<Complaints>>,
    id: String,
    broker_count: usize,
    /// The broker that gave the last listing, unless a later one has failed.
    responsive: Mutex<Option<i32>>,
}

impl Cluster {
    /// Fails within seconds if no broker answers.
    pub fn connect(connection: &Connection) -> Result<Self> {
        let client = |isolation| connection.client(&[], &[("isolation.level", isolation)], Complaints::default());
        let committed: Client<BaseConsumer<Complaints>> = client("read_committed")?;
        let started = Instant::now();
        let mut patience = Duration::from_secs(1);
        let broker_count = loop {
            let error = match committed.fetch_metadata(None, patience) {
                Ok(metadata) => break metadata.brokers().len(),
                Err(error) => error,
            };
            drain(&committed);
            let complaint = committed.context().last();
            let limit = if complaint.is_some() { REFUSAL_TIMEOUT } else { CONNECT_TIMEOUT };
            patience = limit.saturating_sub(started.elapsed());
            if patience.is_zero() {
                return Err(unreachable(connection, &error, complaint));
            }
        };
        let id = committed.client().fetch_cluster_id(REQUEST_TIMEOUT).unwrap_or_else(|| connection.brokers().into());
        Ok(Self {
            connection: connection.clone(),
            committed,
            uncommitted: client("read_uncommitted")?,
            id,
            broker_count,
            responsive: Mutex::default(),
        })
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The demo's cluster has no controller, so an admin request to it would only time out.
    pub fn is_embedded(&self) -> bool {
        self.id.starts_with("mockCluster")
    }

    pub fn broker_count(&self) -> usize {
        self.broker_count
    }

    /// Finds out which brokers are up, and what they lead.
    pub(super) fn refresh(&self, timeout: Duration) -> KafkaResult<Metadata> {
        let answer = self.committed.fetch_metadata(None, timeout);
        // A bootstrap address has no id.
        *lock(&self.responsive) = answer.as_ref().ok().map(Metadata::orig_broker_id).filter(|id| *id >= 0);
        answer
    }

    pub(super) fn responsive_broker(&self) -> Option<i32> {
        *lock(&self.responsive)
    }

    pub(super) fn metadata(&self) -> Result<Metadata> {
        let answer = with_retries(|attempt| self.refresh(attempt.timeout));
        drain(&self.committed);
        drain(&self.uncommitted);
        answer.map_err(|why| self.failure(&self.committed, "list topics", &why))
    }

    /// Every topic that this user may describe.
    pub fn topics(&self) -> Result<Listing> {
        let metadata = self.metadata()?;
        let topics = metadata.topics().iter().filter(|topic| !topic.partitions().is_empty()).map(|topic| {
            let mut partitions: Vec<Partition> = topic
                .partitions()
                .iter()
                .map(|each| Partition { id: each.id(), has_leader: each.leader() >= 0 })
                .collect();
            partitions.sort_by_key(|partition| partition.id);
            (topic.name().to_owned(), partitions)
        });
        Ok(topics.collect())
    }

    /// Looks up many partitions at once. One that a broker could not answer for is left out.
    pub fn offsets<'a>(
        &self,
        partitions: impl IntoIterator<Item = (&'a str, i32)>,
        edge: Edge,
    ) -> Result<BTreeMap<String, Offsets>> {
        let client = if edge == Edge::UncommittedEnd { &self.uncommitted } else { &self.committed };
        let failed = |why| self.failure(client, "look up offsets", &why);
        let mut wanted = TopicPartitionList::new();
        for (topic, partition) in partitions {
            let offset = match edge {
                Edge::Start => Offset::Beginning,
                // The mock cannot look up a time.
                Edge::At(_) if self.is_embedded() => Offset::Beginning,
                Edge::At(time) => Offset::Offset(time.0.max(0)),
                Edge::End | Edge::UncommittedEnd => Offset::End,
            };
            wanted.add_partition_offset(topic, partition, offset).map_err(failed)?;
        }
        let mut found: BTreeMap<String, Offsets> = BTreeMap::new();
        if wanted.count() > 0 {
            let answers = with_retries(|attempt| {
                if attempt.is_retry {
                    // Another broker may lead them by now.
                    client.fetch_metadata(None, attempt.timeout)?;
                }
                client.offsets_for_times(wanted.clone(), attempt.timeout)
            });
            for answer in answers.map_err(failed)?.elements() {
                if let (Ok(()), Offset::Offset(offset)) = (answer.error(), answer.offset()) {
                    found.entry(answer.topic().to_owned()).or_default().insert(answer.partition(), offset);
                }
            }
        }
        Ok(found)
    }

    pub fn partitions(&self, topic: &str) -> Result<Vec<i32>> {
        let partitions = self.topics()?.remove(topic).ok_or_else(|| {
            Error::new(
                format!("there is no topic {topic:?} on {}", self.connection.brokers()),
                "check the name, and that this user may read the topic",
            )
        })?;
        Ok(partitions.iter().map(|partition| partition.id).collect())
    }

    /// The offsets that each of these partitions retains.
    pub fn retained(&self, topic: &str, partitions: &[i32]) -> Result<Retained> {
        self.ranges(topic, partitions, Edge::End)
    }

    /// All that a topic holds, with the records of transactions that are still open or only just committed.
    pub fn holdings(&self, topic: &str) -> Result<Retained> {
        self.ranges(topic, &self.partitions(topic)?, Edge::UncommittedEnd)
    }

    /// Each partition's first offset from `time` on, or else its end.
    pub fn offsets_at(&self, topic: &str, time: Timestamp) -> Result<Offsets> {
        // The mock cannot look up a time, and its first offsets would be a wrong answer.
        let partitions = if self.is_embedded() { Vec::new() } else { self.partitions(topic)? };
        let mut offsets = Offsets::new();
        for edge in [Edge::End, Edge::At(time)] {
            offsets.extend(self.offsets(partitions.iter().map(|id| (topic, *id)), edge)?.into_values().flatten());
        }
        Ok(offsets)
    }

    /// Like `retained`, once the transactions now open have ended. One of those would hide what others have committed.
    pub fn settled(&self, topic: &str, partitions: &[i32]) -> Result<Retained> {
        let (written, started) = (self.ranges(topic, partitions, Edge::UncommittedEnd)?, Instant::now());
        while started.elapsed() < SETTLE_TIMEOUT {
            let readable = self.retained(topic, partitions)?;
            if readable.values().zip(written.values()).all(|(readable, written)| readable.end >= written.end) {
                return Ok(readable);
            }
            thread::sleep(SETTLE_POLL);
        }
        let cause = format!("a transaction that stays open hides the newest records of {topic:?}");
        Err(Error::new(cause, "try again; if it lasts, find it with kafka-transactions.sh find-hanging"))
    }

    fn ranges(&self, topic: &str, partitions: &[i32], end: Edge) -> Result<Retained> {
        let lookup = |edge| -> Result<Offsets> {
            Ok(self.offsets(partitions.iter().map(|id| (topic, *id)), edge)?.remove(topic).unwrap_or_default())
        };
        let (starts, ends) = (lookup(Edge::Start)?, lookup(end)?);
        let range = |id: &i32| match (starts.get(id), ends.get(id)) {
            (Some(start), Some(end)) => Ok((*id, *start..*end.max(start))),
            _ => Err(Error::new(
                format!("no broker gave the offsets of partition {id} of {topic:?}"),
                "check that the partition has a leader",
            )),
        };
        partitions.iter().map(range).collect()
    }

    fn failure(&self, client: &BaseConsumer<Complaints>, action: &str, error: &KafkaError) -> Error {
        drain(client);
        Error::new(
            format!("cannot {action} on {}: {}", self.connection.brokers(), client.context().explain(error)),
            "check that the brokers are up, and that the addresses they advertise can be reached from here",
        )
    }
}

/// Serves a client's queued logs and errors, which would otherwise pile up.
fn drain(client: &BaseConsumer<Complaints>) {
    for _ in 0..MAX_EVENTS_DRAINED {
        if client.poll(Duration::from_millis(1)).is_none() {
            break;
        }
    }
}

fn unreachable(connection: &Connection, error: &KafkaError, complaint: Option<(RDKafkaErrorCode, String)>) -> Error {
    let help = match complaint.as_ref().map(|(code, _)| *code) {
        Some(RDKafkaErrorCode::Authentication) => {
            "check sasl.mechanism, and the login in sasl.jaas.config or in sasl.username and sasl.password"
        }
        Some(RDKafkaErrorCode::SSL) => {
            "check that this port speaks TLS, the authorities in ssl.truststore.location or ssl.ca.location, \
             and any client certificate in ssl.keystore.location"
        }
        _ => {
            "check the host and port given to -b; a secured port also needs the right security.protocol, by -X or -F FILE"
        }
    };
    let reason = complaint.map_or_else(|| describe(error), |(_, reason)| reason);
    Error::new(format!("cannot reach Kafka at {}: {reason}", connection.brokers()), help)
}
