//! A consumer group that picks one replica to read a whole topic, and keeps its place. It reads nothing itself.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, AtomicU64, Ordering},
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext, Rebalance},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
};

use super::{Connection, client::Client, complaints::Context, group};
use topicdrift_model::error::{Error, Result};

/// On a new cluster, the first request waits for `__consumer_offsets` to be created.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const COORDINATOR_POLL: Duration = Duration::from_millis(200);
/// The member that is assigned this partition is the leader, and reads every partition.
const DECIDING_PARTITION: i32 = 0;

/// For each partition, the offset to read from and a note of up to 4 kB.
pub type Commits = BTreeMap<i32, (i64, String)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    Undecided,
    /// The number changes with each rebalance, after which what was committed must be read again.
    Ours(u64),
    Theirs,
}

/// Leaves the group when dropped.
pub struct Subscription {
    consumer: Client<BaseConsumer<Context<Member>>>,
    group: String,
    topic: String,
}

impl Subscription {
    pub fn new(connection: &Connection, group: &str, topic: &str) -> Result<Self> {
        let consumer = group::member(connection, group, Context::default())?;
        Ok(Self { consumer, group: group.to_owned(), topic: topic.to_owned() })
    }

    /// Gives a group that has never committed its first place, and then joins it.
    pub fn join(&self, first: &Commits) -> Result<()> {
        if self.committed(first.keys().copied())?.is_empty() {
            match self.try_commit(first) {
                // Another replica has joined meanwhile, and so has committed the first offsets.
                Err(KafkaError::ConsumerCommit(
                    Code::UnknownMemberId | Code::IllegalGeneration | Code::RebalanceInProgress,
                )) => {}
                outcome => outcome.map_err(|why| self.failure("commit to", &why))?,
            }
        }
        self.consumer.subscribe(&[&self.topic]).map_err(|why| self.failure("join", &why))
    }

    /// It must be called every few minutes, or the group gives up on us.
    pub fn turn(&self) -> Result<Turn> {
        if let Some(Err(
            error @ (KafkaError::MessageConsumptionFatal(_)
            | KafkaError::MessageConsumption(Code::GroupAuthorizationFailed | Code::InconsistentGroupProtocol)),
        )) = self.consumer.poll(Duration::from_millis(1))
        {
            return Err(self.failure("join", &error));
        }
        let member = &self.consumer.context().role;
        Ok(match member.rebalances.load(Ordering::Relaxed) {
            count if member.is_reader.load(Ordering::Relaxed) => Turn::Ours(count),
            _ if member.is_settled.load(Ordering::Relaxed) => Turn::Theirs,
            _ => Turn::Undecided,
        })
    }

    pub fn committed(&self, partitions: impl Iterator<Item = i32>) -> Result<Commits> {
        let mut wanted = TopicPartitionList::new();
        for partition in partitions {
            wanted.add_partition(&self.topic, partition);
        }
        let failed = |why| self.failure("read the offsets of", &why);
        let answer = at_coordinator(|| self.consumer.committed_offsets(wanted.clone(), REQUEST_TIMEOUT));
        let mut commits = Commits::new();
        for found in answer.map_err(failed)?.elements() {
            found.error().map_err(failed)?;
            if let Offset::Offset(offset) = found.offset() {
                commits.insert(found.partition(), (offset, found.metadata().to_owned()));
            }
        }
        Ok(commits)
    }

    pub fn commit(&self, commits: &Commits) -> Result<()> {
        self.try_commit(commits).map_err(|why| self.failure("commit to", &why))
    }

    fn try_commit(&self, commits: &Commits) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        for (partition, (offset, note)) in commits {
            let mut element = list.add_partition(&self.topic, *partition);
            element.set_offset(Offset::Offset(*offset))?;
            element.set_metadata(note);
        }
        at_coordinator(|| self.consumer.commit(&list, CommitMode::Sync))
    }

    fn failure(&self, action: &str, error: &KafkaError) -> Error {
        let help = match error.rdkafka_error_code() {
            Some(Code::GroupAuthorizationFailed) => "grant this user Read on that group".to_owned(),
            Some(Code::TopicAuthorizationFailed) => format!("grant this user Read on the topic {:?}", self.topic),
            Some(Code::InconsistentGroupProtocol) => "another application has the name, so change --prefix".to_owned(),
            _ => "check that the brokers are up".to_owned(),
        };
        let why = self.consumer.context().complaints.explain(error);
        Error::new(format!("cannot {action} the consumer group {:?}: {why}", self.group), help)
    }
}

/// Repeats a request while the group's coordinator is starting or moving, as on a new cluster.
fn at_coordinator<T>(request: impl Fn() -> KafkaResult<T>) -> KafkaResult<T> {
    let started = Instant::now();
    loop {
        let outcome = request();
        let is_moving = matches!(
            outcome.as_ref().err().and_then(KafkaError::rdkafka_error_code),
            Some(Code::NotCoordinator | Code::CoordinatorNotAvailable | Code::CoordinatorLoadInProgress)
        );
        if !is_moving || started.elapsed() > REQUEST_TIMEOUT {
            return outcome;
        }
        thread::sleep(COORDINATOR_POLL);
    }
}

#[derive(Default)]
struct Member {
    rebalances: AtomicU64,
    is_settled: AtomicBool,
    is_reader: AtomicBool,
}

impl ConsumerContext for Context<Member> {
    fn post_rebalance(&self, consumer: &BaseConsumer<Self>, rebalance: &Rebalance<'_>) {
        let (list, is_given) = match rebalance {
            Rebalance::Assign(list) => (list, true),
            Rebalance::Revoke(list) => (list, false),
            Rebalance::Error(_) => return,
        };
        if is_given {
            group::pause(consumer, list);
        }
        if list.elements().iter().any(|element| element.partition() == DECIDING_PARTITION) {
            self.role.is_reader.store(is_given, Ordering::Relaxed);
        }
        self.role.is_settled.store(is_given, Ordering::Relaxed);
        self.role.rebalances.fetch_add(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::{
        mocking::MockCluster,
        types::{RDKafkaApiKey, RDKafkaRespErr},
    };

    use super::*;

    #[test]
    fn a_coordinator_that_is_not_ready_is_waited_for() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("events", 1, 1).unwrap();
        cluster.request_errors(RDKafkaApiKey::OffsetFetch, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_COORDINATOR; 5]);
        let connection = Connection::new([("bootstrap.servers".to_owned(), cluster.bootstrap_servers())]).unwrap();
        let group = Subscription::new(&connection, "group", "events").unwrap();
        assert_eq!(group.committed([0].into_iter()).unwrap(), Commits::new());
    }
}
