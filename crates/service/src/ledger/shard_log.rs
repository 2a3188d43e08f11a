//! One partition of the state, history and commands topics, fenced and read.

use std::collections::BTreeSet;

use tracing::{info, warn};

use super::{
    Inbox,
    published::{Headers, event_headers, event_json, json, status_json},
    restore,
    transaction::Fence,
};
use crate::{
    Step,
    site::{Cache, Site},
};
use topicdrift_kafka::{Destination, Fault, Outgoing};
use topicdrift_model::{
    DriftEvent, TopicStatus,
    error::{Error, Result},
};
use topicdrift_state::record::{Change, Entry, Family, Key, Layout, Records, Stored};

/// Commands in one checkpoint. Each may hold a baseline.
const MAX_INBOX: i64 = 100;

/// Its records never outlive its fence.
pub struct ShardLog<'a> {
    site: Site<'a>,
    shard: i32,
    fence: Fence<'a>,
    records: Records,
    cache: Option<&'a dyn Cache>,
    /// The first offset that `records` may lack.
    next_offset: i64,
    next_command: i64,
}

impl<'a> ShardLog<'a> {
    /// Fences, then reads, and only then writes.
    pub fn acquire(site: Site<'a>, shard: i32, is_cancelled: &dyn Fn() -> bool) -> Step<Self> {
        let fence = Fence::raise(site, shard, is_cancelled)?;
        let (records, next_offset) = restore::claim_and_read(site, &fence, shard, is_cancelled)?;
        records.check_versions().map_err(Fault::Lasting)?;
        let next_command = records.get(Key::NextCommand).map_err(Fault::Lasting)?.unwrap_or_default();
        let layout: Option<Layout> = records.get(Key::Layout).map_err(Fault::Lasting)?;
        layout.iter().try_for_each(|layout| check_layout(layout, site)).map_err(Fault::Lasting)?;
        let cache = write_cache(site.cache, shard, |cache| cache.replace(shard, &records, next_offset));
        let mut log = Self { site, shard, fence, records, cache, next_offset, next_command };
        if layout.is_none() {
            let cluster_id = Some(site.watched.id().to_owned());
            let layout = Layout { log_id: fastrand::u64(..), shards: site.shards, cluster_id };
            let changes = log.records.put(Key::Layout, &layout).map_err(Fault::Lasting)?;
            log.transact(Vec::new(), changes)?;
        }
        Ok(log)
    }

    pub fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>> {
        if self.records.is_hollow(key) {
            return self.site.home.stored(&self.site.options.own_topics, self.shard, &[key.range()])?.get(key);
        }
        self.records.get(key)
    }

    pub fn drop_state(&mut self, topic: &str) {
        self.records.hollow_out(Key::State(topic).range(), |_| false);
    }

    pub fn keep_states_of<'t>(&mut self, topics: impl Iterator<Item = &'t String>) {
        let kept: BTreeSet<String> = topics.map(|topic| Key::State(topic).to_string()).collect();
        let is_kept = |chunk: &str| chunk.rsplit_once('/').is_some_and(|(key, _)| kept.contains(key));
        self.records.hollow_out(Family::States.range(), is_kept);
    }

    pub fn held_bytes(&self) -> usize {
        self.records.chunks().map(|(_, bytes)| bytes.len()).sum()
    }

    pub fn statuses(&self) -> Vec<TopicStatus> {
        self.records.all(Family::Statuses).flatten().collect()
    }

    pub fn inbox(&self) -> Result<Inbox> {
        let (home, own) = (self.site.home, &self.site.options.own_topics);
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

    pub fn commit(&mut self, mut entries: Vec<Entry<'_>>, next_command: Option<i64>) -> Step {
        self.purge_profiles(&mut entries).map_err(Fault::Passing)?;
        let changes = self.stage(&entries, next_command).map_err(Fault::Lasting)?;
        let mut published = Vec::new();
        for entry in &mut entries {
            for event in &entry.events {
                let headers = event_headers(event, entry.is_catching_up(event));
                published.push((Destination::Events, entry.topic.clone(), event_json(event), headers));
            }
            let status = entry.status.take().map(|status| (Destination::Status, status_json(status)));
            let history = entry.trail.records.iter().map(|record| (Destination::History, json(record)));
            published.extend(
                status.into_iter().chain(history).map(|(to, json)| (to, entry.topic.clone(), json, Vec::new())),
            );
        }
        self.transact(published, changes)?;
        self.next_command = next_command.unwrap_or(self.next_command);
        for event in entries.iter().flat_map(|entry| &entry.events) {
            let DriftEvent { topic, incident, state, severity, kind, summary, .. } = event;
            info!(%topic, %incident, "{state} {severity} {kind}: {}", summary.replace(char::is_control, " "));
        }
        Ok(())
    }

    /// We hold only the keys of daily profiles, so those to be rewritten are read back.
    fn purge_profiles(&self, entries: &mut [Entry<'_>]) -> Result<()> {
        let purged: Vec<&mut Entry<'_>> = entries.iter_mut().filter(|entry| !entry.purges.is_empty()).collect();
        if purged.is_empty() {
            return Ok(());
        }
        let keys: Vec<_> = purged.iter().map(|entry| Family::ProfilesOf(&entry.topic).range()).collect();
        let mut stored = self.site.home.stored(&self.site.options.own_topics, self.shard, &keys)?;
        for (entry, keys) in purged.into_iter().zip(keys) {
            entry.purge_profiles(stored.extract(keys).values().collect::<Result<_>>()?);
        }
        Ok(())
    }

    fn stage(&mut self, entries: &[Entry<'_>], next_command: Option<i64>) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for entry in entries {
            changes.extend(entry.stage(&mut self.records)?);
            if let Some(status) = entry.status.as_ref().filter(|_| entry.has_state()) {
                changes.extend(self.records.put(Key::Status(&entry.topic), status)?);
            }
        }
        if let Some(offset) = next_command {
            changes.extend(self.records.put(Key::NextCommand, &offset)?);
        }
        Ok(changes)
    }

    fn transact(&mut self, published: Vec<(Destination, String, Vec<u8>, Headers)>, changes: Vec<Change>) -> Step {
        let private = changes.iter().map(|(key, bytes)| Outgoing {
            to: Destination::State,
            key,
            value: bytes.as_deref(),
            headers: &[],
        });
        let public =
            published.iter().map(|(to, key, json, headers)| Outgoing { to: *to, key, value: Some(json), headers });
        let last_offset = self.fence.commit(&Vec::from_iter(private.chain(public)))?;
        // sled comes second: a cache that lags Kafka catches up, while one that ran ahead would hold what nobody else saw.
        if !changes.is_empty() {
            let changes: Vec<Change> = changes.into_iter().map(restore::as_held).collect();
            changes.iter().cloned().for_each(|change| self.records.apply(change));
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

fn check_layout(layout: &Layout, site: Site<'_>) -> Result<()> {
    let state = &site.options.own_topics.state;
    if layout.shards != site.shards {
        return Err(Error::new(
            format!("{state} has {} partitions, but its state was spread over {}", site.shards, layout.shards),
            "its partitions must never change; learn afresh under another --prefix",
        ));
    }
    match layout.cluster_id.as_deref().filter(|id| *id != site.watched.id()) {
        None => Ok(()),
        Some(id) => Err(Error::new(
            format!("{state} holds the state of cluster {id:?}, and -b is cluster {:?}", site.watched.id()),
            "give each watched cluster its own --prefix",
        )),
    }
}
