//! Where a shard's checkpoints go and its decisions come from: Kafka, or under `--local` the store alone.

mod published;
mod restore;
mod shard_log;
mod transaction;

use std::ops::Range;

pub use shard_log::ShardLog;

use super::{Printer, ShardResult};
use topicdrift_kafka::{Fault, shard_of};
use topicdrift_model::{Decision, TopicStatus, error::Result};
use topicdrift_state::record::{Family, Key, Lookup, Stored, TopicUpdate};
use topicdrift_store::Store;

/// The next decisions for a shard, each with its number. A number with none is a record to pass over.
pub type Inbox = Vec<(i64, Option<Decision>)>;

pub enum Checkpointer<'a> {
    Kafka(Box<ShardLog<'a>>),
    Local { store: &'a Store, print: &'a Printer, shard: i32, shards: i32 },
}

impl Lookup for Checkpointer<'_> {
    fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>> {
        match self {
            Self::Kafka(log) => log.get(key),
            Self::Local { store, .. } => store.get(key),
        }
    }
}

impl Checkpointer<'_> {
    /// The last saved status of each of the shard's topics. Damaged ones are left out.
    pub fn statuses(&self) -> Vec<TopicStatus> {
        match self {
            Self::Kafka(log) => log.statuses(),
            Self::Local { store, shard, shards, .. } => {
                let all: Vec<TopicStatus> = store.all(Family::Statuses).unwrap_or_default();
                all.into_iter().filter(|status| shard_of(&status.topic, *shards) == *shard).collect()
            }
        }
    }

    /// The decisions that wait. They stay in the inbox until a checkpoint says that they were applied.
    pub fn inbox(&self) -> Result<Inbox> {
        match self {
            Self::Kafka(log) => log.inbox(),
            Self::Local { store, shard, shards, .. } => {
                let queued = store.queued()?.into_iter();
                let ours = queued.filter(|(_, decision)| shard_of(&decision.topic, *shards) == *shard);
                Ok(ours.map(|(number, decision)| (number, Some(decision))).collect())
            }
        }
    }

    /// Makes `updates` durable together with the numbers of the decisions that went into them.
    pub fn commit(&mut self, updates: &mut [TopicUpdate<'_>], applied: &[i64]) -> ShardResult {
        match self {
            Self::Kafka(log) => log.commit(updates, applied.last().map(|offset| offset + 1)),
            Self::Local { .. } if updates.is_empty() && applied.is_empty() => Ok(()),
            Self::Local { store, print, .. } => {
                // Standard output has no transactions. Printing first means that a crash repeats an event, with its
                // id, and loses none.
                updates.iter().flat_map(|update| &update.events).try_for_each(print).map_err(Fault::Fatal)?;
                let dequeued = applied.iter().flat_map(|number| Store::dequeue(*number));
                store.commit(updates, dequeued.collect()).map_err(Fault::Fatal)
            }
        }
    }

    /// Frees the copies of the saved states under `keys`. One that is asked for again is read back from Kafka.
    pub fn evict_states(&mut self, keys: Range<String>) {
        if let Self::Kafka(log) = self {
            log.evict(keys);
        }
    }
}
