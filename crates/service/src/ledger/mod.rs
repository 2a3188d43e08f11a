//! Where a shard's checkpoints go and its decisions come from: Kafka, or under `--local` the store alone.

mod published;
mod restore;
mod shard_log;
mod transaction;

use std::collections::BTreeMap;

pub use shard_log::ShardLog;

use super::{Printer, Step};
use topicdrift_engine::TopicState;
use topicdrift_kafka::{Fault, shard_of};
use topicdrift_model::{Decision, TopicStatus, error::Result};
use topicdrift_state::record::{Entry, Family, Key, Lookup, Packed, Stored};
use topicdrift_store::Store;

/// The next decisions for a shard, each with its number. A number with none is a record to pass over.
pub type Inbox = Vec<(i64, Option<Decision>)>;

pub enum Backing<'a> {
    Kafka(Box<ShardLog<'a>>),
    Local { store: &'a Store, print: &'a Printer, shard: i32, shards: i32 },
}

pub struct Ledger<'a> {
    backing: Backing<'a>,
    /// States of parked topics that are newer than the saved ones. No event or history lies between the two, so
    /// either is a checkpoint to go back to.
    unsaved: BTreeMap<String, Packed>,
}

impl<'a> From<Backing<'a>> for Ledger<'a> {
    fn from(backing: Backing<'a>) -> Self {
        Self { backing, unsaved: BTreeMap::new() }
    }
}

impl Lookup for Ledger<'_> {
    fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>> {
        if let Key::State(topic) = key
            && let Some(state) = self.unsaved.get(topic)
        {
            return state.unpack(&key.to_string()).map(Some);
        }
        match &self.backing {
            Backing::Kafka(log) => log.get(key),
            Backing::Local { store, .. } => store.get(key),
        }
    }
}

impl Ledger<'_> {
    /// Those of the shard's topics that can be read, as last saved.
    pub fn statuses(&self) -> Vec<TopicStatus> {
        match &self.backing {
            Backing::Kafka(log) => log.statuses(),
            Backing::Local { store, shard, shards, .. } => {
                let all: Vec<TopicStatus> = store.all(Family::Statuses).unwrap_or_default();
                all.into_iter().filter(|status| shard_of(&status.topic, *shards) == *shard).collect()
            }
        }
    }

    /// It gives the same again until a checkpoint says that they were applied.
    pub fn inbox(&self) -> Result<Inbox> {
        match &self.backing {
            Backing::Kafka(log) => log.inbox(),
            Backing::Local { store, shard, shards, .. } => {
                let queued = store.queued()?.into_iter();
                let ours = queued.filter(|(_, decision)| shard_of(&decision.topic, *shards) == *shard);
                Ok(ours.map(|(number, decision)| (number, Some(decision))).collect())
            }
        }
    }

    /// Makes `entries` durable together with the numbers of the decisions that went into them.
    pub fn commit(&mut self, entries: Vec<Entry<'_>>, applied: &[i64]) -> Step {
        entries.iter().filter(|entry| entry.has_state()).for_each(|entry| drop(self.unsaved.remove(&entry.topic)));
        match &mut self.backing {
            Backing::Kafka(log) => log.commit(entries, applied.last().map(|offset| offset + 1)),
            Backing::Local { .. } if entries.is_empty() && applied.is_empty() => Ok(()),
            Backing::Local { store, print, .. } => {
                // Standard output has no transactions. Printing first means that a crash repeats an event, with its
                // id, and loses none.
                entries.iter().flat_map(|entry| &entry.events).try_for_each(print).map_err(Fault::Lasting)?;
                let dequeued = applied.iter().flat_map(|number| Store::dequeue(*number));
                store.commit_all(entries, dequeued.collect()).map_err(Fault::Lasting)
            }
        }
    }

    /// From now on `get` gives this state. All its events and history must have been committed.
    pub fn hold_unsaved(&mut self, topic: &str, state: &TopicState) -> Result<()> {
        self.unsaved.insert(topic.to_owned(), Packed::new(Key::State(topic), state)?);
        if let Backing::Kafka(log) = &mut self.backing {
            log.drop_state(topic);
        }
        Ok(())
    }

    pub fn has_unsaved(&self, topic: &str) -> bool {
        self.unsaved.contains_key(topic)
    }

    /// For the next commit.
    pub fn take_unsaved(&mut self, topic: &str) -> Option<Packed> {
        self.unsaved.remove(topic)
    }

    /// Frees the memory of every other topic's saved state, which is read back if it is ever asked for.
    pub fn keep_states_of<'t>(&mut self, topics: impl Iterator<Item = &'t String>) {
        if let Backing::Kafka(log) = &mut self.backing {
            log.keep_states_of(topics);
        }
    }

    /// What it holds in memory, all of it compressed.
    pub fn held_bytes(&self) -> usize {
        let saved = if let Backing::Kafka(log) = &self.backing { log.held_bytes() } else { 0 };
        saved + self.unsaved.values().map(Packed::bytes).sum::<usize>()
    }
}
