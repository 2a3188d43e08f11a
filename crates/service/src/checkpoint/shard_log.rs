//! One partition of the state, history and commands topics, fenced and read.

use std::{cell::RefCell, ops::Range};

use tracing::{info, warn};

use super::{
    Inbox,
    published::{Headers, event_headers, event_json, json, status_json},
    restore,
    transaction::ShardWriter,
};
use crate::{
    ShardResult,
    ports::{Cache, Ports},
};
use topicdrift_kafka::{Destination, Fault, Outgoing};
use topicdrift_model::{
    DriftEvent, TopicStatus,
    error::{Error, Result},
};
use topicdrift_state::record::{Change, Family, Key, Layout, Records, Stored, TopicUpdate};

/// Commands in one checkpoint. Each may hold a baseline.
const MAX_INBOX: i64 = 100;

/// Holds state that was restored under one producer epoch. Drop it when that producer is fenced or fails.
pub struct ShardLog<'a> {
    ports: Ports<'a>,
    shard: i32,
    writer: ShardWriter<'a>,
    /// The state topic's latest records. Daily profiles, and the states of open topics, have only their keys here.
    records: RefCell<Records>,
    cache: Option<&'a dyn Cache>,
    /// The first offset that `records` may lack.
    next_offset: i64,
    next_command: i64,
}

impl<'a> ShardLog<'a> {
    /// Fences, then reads, and only then writes.
    pub fn acquire(ports: Ports<'a>, shard: i32, is_cancelled: &dyn Fn() -> bool) -> ShardResult<Self> {
        let writer = ShardWriter::fence(ports, shard, is_cancelled)?;
        let (records, next_offset) = restore::claim_and_read(ports, &writer, shard, is_cancelled)?;
        records.check_versions().map_err(Fault::Fatal)?;
        let next_command = records.get(Key::NextCommand).map_err(Fault::Fatal)?.unwrap_or_default();
        let layout: Option<Layout> = records.get(Key::Layout).map_err(Fault::Fatal)?;
        layout.iter().try_for_each(|layout| check_layout(layout, ports)).map_err(Fault::Fatal)?;
        let cache = write_cache(ports.cache, shard, |cache| cache.replace(shard, &records, next_offset));
        let mut log = Self { ports, shard, writer, records: records.into(), cache, next_offset, next_command };
        if layout.is_none() {
            let cluster_id = Some(ports.watched.id().to_owned());
            let layout = Layout { log_id: fastrand::u64(..), shards: ports.shards, cluster_id };
            let changes = log.records.get_mut().put(Key::Layout, &layout).map_err(Fault::Fatal)?;
            log.transact(Vec::new(), changes)?;
        }
        Ok(log)
    }

    pub fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>> {
        let mut records = self.records.borrow_mut();
        if records.is_evicted(key) {
            let (own, keys) = (&self.ports.options.own_topics, [key.range()]);
            let found = self.ports.home.stored(own, self.shard, &keys, &mut |found| found.has_whole(key))?;
            // It is kept until its next save, so that a quarantined topic does not read it back at every retry.
            found.into_changes().into_iter().for_each(|change| records.apply(change));
        }
        records.get(key)
    }

    pub fn evict(&mut self, keys: Range<String>) {
        self.records.get_mut().evict(keys);
    }

    pub fn statuses(&self) -> Vec<TopicStatus> {
        self.records.borrow().all(Family::Statuses).flatten().collect()
    }

    pub fn inbox(&self) -> Result<Inbox> {
        let (home, own) = (self.ports.home, &self.ports.options.own_topics);
        if home.end(&own.commands, self.shard)? == Some(self.next_command) {
            return Ok(Inbox::new());
        }
        let held = home.held(&own.commands, self.shard)?;
        if self.next_command < held.start {
            warn!("commands {} to {} of shard {} expired unread", self.next_command, held.start - 1, self.shard);
        }
        // An offset past the end is one in a topic that has since been recreated.
        let start = if self.next_command > held.end { held.start } else { self.next_command.max(held.start) };
        let (mut inbox, end) = (Inbox::new(), held.end.min(start + MAX_INBOX));
        for (offset, command) in home.commands(own, self.shard, start..end)? {
            match command {
                Ok(command) => inbox.push((offset, Some(command.decision))),
                Err(why) => warn!("skipping offset {offset} of partition {} of {}: {why}", self.shard, own.commands),
            }
        }
        inbox.push((end - 1, None));
        Ok(inbox)
    }

    pub fn commit(&mut self, updates: &mut [TopicUpdate<'_>], next_command: Option<i64>) -> ShardResult {
        self.purge_profiles(updates).map_err(Fault::Retriable)?;
        let changes = self.stage(updates, next_command).map_err(Fault::Fatal)?;
        let mut published = Vec::new();
        for update in &*updates {
            for event in &update.events {
                let headers = event_headers(event, update.is_catching_up(event));
                published.push((Destination::Events, update.topic.clone(), event_json(event), headers));
            }
            let status = update.status.as_ref().map(|status| (Destination::Status, status_json(status)));
            let history = update.trail.records.iter().map(|record| (Destination::History, json(record)));
            published.extend(
                status.into_iter().chain(history).map(|(to, json)| (to, update.topic.clone(), json, Vec::new())),
            );
        }
        self.transact(published, changes)?;
        for update in updates.iter().filter(|update| update.state.is_some()) {
            self.evict(Key::State(&update.topic).range());
        }
        self.next_command = next_command.unwrap_or(self.next_command);
        for event in updates.iter().flat_map(|update| &update.events) {
            let DriftEvent { topic, incident, state, severity, kind, summary, .. } = event;
            info!(%topic, %incident, "{state} {severity} {kind}: {}", summary.replace(char::is_control, " "));
        }
        Ok(())
    }

    /// We hold only the keys of daily profiles, so those to be rewritten are read back.
    fn purge_profiles(&self, updates: &mut [TopicUpdate<'_>]) -> Result<()> {
        let purged: Vec<&mut TopicUpdate<'_>> = updates.iter_mut().filter(|update| !update.purges.is_empty()).collect();
        if purged.is_empty() {
            return Ok(());
        }
        let keys: Vec<_> = purged.iter().map(|update| Family::ProfilesOf(&update.topic).range()).collect();
        let mut stored = self.ports.home.stored(&self.ports.options.own_topics, self.shard, &keys, &mut |_| false)?;
        for (update, keys) in purged.into_iter().zip(keys) {
            update.purge_profiles(stored.extract(keys).values().collect::<Result<_>>()?);
        }
        Ok(())
    }

    fn stage(&mut self, updates: &[TopicUpdate<'_>], next_command: Option<i64>) -> Result<Vec<Change>> {
        let (records, mut changes) = (self.records.get_mut(), Vec::new());
        for update in updates {
            changes.extend(update.stage(records)?);
            if let Some(status) = update.status.as_ref().filter(|_| update.state.is_some()) {
                changes.extend(records.put(Key::Status(&update.topic), status)?);
            }
        }
        if let Some(offset) = next_command {
            changes.extend(records.put(Key::NextCommand, &offset)?);
        }
        Ok(changes)
    }

    fn transact(
        &mut self,
        published: Vec<(Destination, String, Vec<u8>, Headers)>,
        changes: Vec<Change>,
    ) -> ShardResult {
        let private = changes.iter().map(|(key, bytes)| Outgoing {
            to: Destination::State,
            key,
            value: bytes.as_deref(),
            headers: &[],
        });
        let public =
            published.iter().map(|(to, key, json, headers)| Outgoing { to: *to, key, value: Some(json), headers });
        let last_offset = self.writer.commit(&Vec::from_iter(private.chain(public)))?;
        // sled comes second: a cache that lags Kafka catches up, while one that ran ahead would hold what nobody else saw.
        if !changes.is_empty() {
            let changes: Vec<Change> = changes.into_iter().map(restore::without_profile).collect();
            changes.iter().cloned().for_each(|change| self.records.get_mut().apply(change));
            self.next_offset = last_offset.map_or(self.next_offset, |offset| offset + 1);
            let (shard, next_offset) = (self.shard, self.next_offset);
            self.cache = write_cache(self.cache, shard, |cache| cache.update(shard, changes, next_offset));
        }
        Ok(())
    }
}

/// Gives the cache to go on with. After one failure it is left as it is, since a later batch would hide the gap.
fn write_cache(
    cache: Option<&dyn Cache>,
    shard: i32,
    write: impl FnOnce(&dyn Cache) -> Result<()>,
) -> Option<&dyn Cache> {
    cache.filter(|cache| {
        write(*cache).inspect_err(|why| warn!("shard {shard} goes on without its cache: {why}")).is_ok()
    })
}

fn check_layout(layout: &Layout, ports: Ports<'_>) -> Result<()> {
    let state = &ports.options.own_topics.state;
    if layout.shards != ports.shards {
        return Err(Error::new(
            format!("{state} has {} partitions, but its state was spread over {}", ports.shards, layout.shards),
            "its partitions must never change; learn afresh under another --prefix",
        ));
    }
    match layout.cluster_id.as_deref().filter(|id| *id != ports.watched.id()) {
        None => Ok(()),
        Some(id) => Err(Error::new(
            format!("{state} holds the state of cluster {id:?}, and -b is cluster {:?}", ports.watched.id()),
            "give each watched cluster its own --prefix",
        )),
    }
}
