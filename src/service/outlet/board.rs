//! Every topic's latest status, kept in memory by a thread that follows the status topic.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
    thread,
    time::Duration,
};

use tracing::warn;

use crate::{
    error::{Error, Result},
    kafka::{Cluster, Connection, OwnTopics, Polled, Reader, Retained, denied},
    model::{Offsets, TopicStatus},
    service::{lock, sleep_unless},
};

const POLL: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(5);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// Its thread ends when it is dropped.
pub struct Board {
    topic: String,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    /// Most are superseded before anyone asks, so they are parsed only then.
    latest: BTreeMap<String, Arc<[u8]>>,
    position: Offsets,
    /// Where the topic ended when we began.
    goal: Option<Retained>,
    failure: Option<Error>,
}

impl Shared {
    fn has_reached(&self, goal: &Retained) -> bool {
        goal.iter().all(|(partition, held)| self.position.get(partition).is_some_and(|next| *next >= held.end))
    }
}

impl Board {
    pub fn follow(connection: &Connection, own: &OwnTopics) -> Self {
        let board = Self { topic: own.status.clone(), shared: Arc::default() };
        let (connection, own, shared) = (connection.clone(), own.clone(), Arc::downgrade(&board.shared));
        let spawned = thread::Builder::new().name("statuses".into()).spawn(move || {
            while let Err(why) = read(&connection, &own, &shared) {
                let Some(alive) = shared.upgrade() else { return };
                if lock(&alive).failure.replace(why.clone()).is_none() {
                    warn!("{why}; {}", why.help);
                }
                drop(alive);
                sleep_unless(RETRY, || shared.strong_count() == 0);
            }
        });
        if let Err(why) = spawned {
            lock(&board.shared).failure =
                Some(Error::new(format!("cannot start a thread: {why}"), "raise the process's limits"));
        }
        board
    }

    pub fn is_loaded(&self) -> Result<bool> {
        let shared = lock(&self.shared);
        let is_loaded = shared.goal.as_ref().is_some_and(|goal| shared.has_reached(goal));
        shared.failure.clone().filter(|_| !is_loaded).map_or(Ok(is_loaded), Err)
    }

    pub fn catch_up(&self, cluster: &Cluster) -> Result<()> {
        let goal = cluster.settled(&self.topic, &cluster.partitions(&self.topic)?)?;
        if sleep_unless(CATCH_UP_TIMEOUT, || lock(&self.shared).has_reached(&goal)) {
            return Ok(());
        }
        let late = || Error::new(format!("cannot read {:?} to its end", self.topic), "check that the brokers are up");
        Err(lock(&self.shared).failure.clone().unwrap_or_else(late))
    }

    pub fn status(&self, topic: &str) -> Option<TopicStatus> {
        let json = lock(&self.shared).latest.get(topic).cloned()?;
        serde_json::from_slice(&json).ok()
    }

    pub fn statuses(&self) -> Vec<TopicStatus> {
        let all: Vec<Arc<[u8]>> = lock(&self.shared).latest.values().cloned().collect();
        all.iter().filter_map(|json| serde_json::from_slice(json).ok()).collect()
    }
}

/// Returns when nobody is left to read for.
fn read(connection: &Connection, own: &OwnTopics, shared: &Weak<Mutex<Shared>>) -> Result<()> {
    let held = Cluster::connect(connection)
        .and_then(|cluster| cluster.retained(&own.status, &cluster.partitions(&own.status)?))?;
    let reader = Reader::following(connection, &own.prefix)?;
    let Some(alive) = shared.upgrade() else { return Ok(()) };
    for (partition, held) in &held {
        let next = *lock(&alive).position.entry(*partition).or_insert(held.start);
        reader.start(&own.status, *partition, next)?;
    }
    lock(&alive).goal.get_or_insert(held);
    drop(alive);
    while let Some(shared) = shared.upgrade() {
        match reader.poll(POLL)? {
            Polled::Record(record) => {
                let mut shared = lock(&shared);
                let topic = String::from_utf8_lossy(record.key().unwrap_or_default()).into_owned();
                match record.value() {
                    Some(json) => shared.latest.insert(topic, json.into()),
                    None => shared.latest.remove(&topic),
                };
                shared.position.insert(record.partition(), record.offset() + 1);
                shared.failure = None;
            }
            Polled::Denied => return Err(denied(&own.status)),
            // Only the consumer knows that it has passed the marker which ends a transaction.
            Polled::End | Polled::Nothing => {
                lock(&shared)
                    .position
                    .extend(reader.positions().into_iter().map(|(_, partition, next)| (partition, next)));
            }
        }
    }
    Ok(())
}
