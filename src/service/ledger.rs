//! Where a shard's checkpoints go: Kafka and then the cache, or under `--local` the store alone.

use serde::de::DeserializeOwned;
use tracing::{info, warn};

use super::{Context, Printer, Step, restore};
use crate::{
    engine::TopicState,
    error::{Error, Result},
    kafka::{Destination, Fault, Outgoing, Writer},
    model::{DriftEvent, TopicStatus},
    record::{Change, Key, Layout, Records},
    store::Store,
};

/// Under Kafka's default limit. A record that the broker refuses would fail again on every replay.
const MAX_PUBLISHED_BYTES: usize = 900_000;
const MAX_TRIMMED_CHARS: usize = 1_000;

/// What must become durable together.
#[derive(Default)]
pub struct Checkpoint<'a> {
    pub events: Vec<DriftEvent>,
    pub statuses: Vec<TopicStatus>,
    pub states: Vec<(&'a str, &'a TopicState)>,
}

pub enum Ledger<'a> {
    Kafka(Box<ShardLog<'a>>),
    Local(&'a Store, &'a Printer),
}

impl Ledger<'_> {
    pub fn get<T: DeserializeOwned>(&self, key: Key<'_>) -> Step<Option<T>> {
        match self {
            Self::Kafka(log) => log.records.get(key),
            Self::Local(store, _) => store.get(key),
        }
        .map_err(Fault::Lasting)
    }

    pub fn commit(&mut self, checkpoint: Checkpoint<'_>) -> Step {
        match self {
            Self::Kafka(log) => log.commit(checkpoint),
            Self::Local(store, print) => commit_locally(store, print, &checkpoint).map_err(Fault::Lasting),
        }
    }
}

/// Standard output has no transactions. Printing first means that a crash repeats an event, with its id, and loses none.
fn commit_locally(store: &Store, print: &Printer, checkpoint: &Checkpoint<'_>) -> Result<()> {
    checkpoint.events.iter().try_for_each(print)?;
    checkpoint.states.iter().try_for_each(|(topic, state)| store.write(store.changes(Key::State(topic), state)?))
}

/// One partition of the state topic, fenced and read. Its records never outlive its writer.
pub struct ShardLog<'a> {
    shard: i32,
    writer: Writer,
    records: Records,
    cache: Option<&'a Store>,
    /// The first offset that `records` may lack.
    next_offset: i64,
}

impl<'a> ShardLog<'a> {
    /// Fences, then reads, and only then writes.
    pub fn acquire(context: &'a Context, shard: i32, is_cancelled: &dyn Fn() -> bool) -> Step<Self> {
        let topics = &context.options.own_topics;
        let writer = Writer::fence(context.cluster.connection(), topics, shard, is_cancelled)?;
        let (records, next_offset) = restore::claim_and_read(context, &writer, shard, is_cancelled)?;
        let mut log = Self { shard, writer, records, cache: context.store.as_ref(), next_offset };
        let layout: Option<Layout> = log.records.get(Key::Layout).map_err(Fault::Lasting)?;
        if let Some(Layout { shards, .. }) = layout.clone().filter(|layout| layout.shards != context.shards) {
            return Err(Fault::Lasting(Error::new(
                format!("{} has {} partitions, but its state was spread over {shards}", topics.state, context.shards),
                "its partitions must never change; learn afresh under another --prefix",
            )));
        }
        let copy = log.records.clone();
        log.write_cache(|cache| cache.replace_shard(shard, copy, next_offset));
        if layout.is_none() {
            let layout = Layout { log_id: fastrand::u64(..), shards: context.shards };
            let changes = log.records.put(Key::Layout, &layout).map_err(Fault::Lasting)?;
            log.transact(Vec::new(), changes)?;
        }
        Ok(log)
    }

    fn commit(&mut self, checkpoint: Checkpoint<'_>) -> Step {
        let mut changes = Vec::new();
        for (topic, state) in checkpoint.states {
            changes.extend(self.records.put(Key::State(topic), state).map_err(Fault::Lasting)?);
        }
        let mut published = Vec::new();
        for event in &checkpoint.events {
            published.push((Destination::Events, event.topic.clone(), event_json(event)));
        }
        for status in checkpoint.statuses {
            let judged = self.records.put(Key::Judged(&status.topic), &status.judged_through);
            changes.extend(judged.map_err(Fault::Lasting)?);
            published.push((Destination::Status, status.topic.clone(), status_json(status)));
        }
        self.transact(published, changes)?;
        for DriftEvent { topic, incident, state, severity, kind, summary, .. } in &checkpoint.events {
            info!(%topic, %incident, "{state} {severity} {kind}: {}", summary.replace(char::is_control, " "));
        }
        Ok(())
    }

    fn transact(&mut self, published: Vec<(Destination, String, Vec<u8>)>, changes: Vec<Change>) -> Step {
        let public = published.iter().map(|(to, key, json)| Outgoing { to: *to, key, value: Some(json) });
        let private =
            changes.iter().map(|(key, bytes)| Outgoing { to: Destination::State, key, value: bytes.as_deref() });
        let outgoing: Vec<Outgoing<'_>> = public.chain(private).collect();
        if outgoing.is_empty() {
            self.writer.serve_events();
            return Ok(());
        }
        let last_offset = self.writer.commit(&outgoing)?;
        // sled comes second: a cache that lags Kafka catches up, while one that ran ahead would hold what nobody else saw.
        if !changes.is_empty() {
            self.next_offset = last_offset.map_or(self.next_offset, |offset| offset + 1);
            let (shard, next_offset) = (self.shard, self.next_offset);
            self.write_cache(|cache| cache.update_shard(shard, changes, next_offset));
        }
        Ok(())
    }

    /// After one failure the cache is left as it is, since a later batch would hide the gap.
    fn write_cache(&mut self, write: impl FnOnce(&Store) -> Result<()>) {
        if let Some(Err(why)) = self.cache.map(write) {
            warn!("shard {} goes on without its cache: {why}", self.shard);
            self.cache = None;
        }
    }
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("events and statuses have only text and integers as keys")
}

fn event_json(event: &DriftEvent) -> Vec<u8> {
    let whole = json(event);
    if whole.len() <= MAX_PUBLISHED_BYTES {
        return whole;
    }
    warn!(topic = %event.topic, "event {} is too large for Kafka, so its details are left out", event.id);
    let summary = event.summary.chars().take(MAX_TRIMMED_CHARS).collect();
    let mut trimmed = DriftEvent { summary, related: Vec::new(), cause: None, ..event.clone() };
    trimmed.baseline.clear();
    trimmed.observed.clear();
    json(&trimmed)
}

/// A status that is too large keeps its most severe incidents.
fn status_json(mut status: TopicStatus) -> Vec<u8> {
    loop {
        let bytes = json(&status);
        if bytes.len() <= MAX_PUBLISHED_BYTES || status.open.is_empty() {
            return bytes;
        }
        status.open.sort_by_key(|event| std::cmp::Reverse(event.severity));
        status.open.truncate(status.open.len() / 2);
        warn!(topic = %status.topic, "the status is too large for Kafka, so it lists {} incidents", status.open.len());
    }
}
