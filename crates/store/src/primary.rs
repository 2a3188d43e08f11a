//! What a directory keeps when it is the only copy: state, statuses, the newest events, the paper trail and
//! queued decisions. All share one tree, so that one batch covers a checkpoint.

use std::{ops::Range, sync::MutexGuard};

use serde::{Deserialize, Serialize};

use super::{Store, stamp};
use topicdrift_engine::TopicState;
use topicdrift_model::{Decision, error::Result, lock::lock};
use topicdrift_state::record::{
    Change, Counters, Family, Key, LoggedEvent, Lookup, Records, Stored, TopicUpdate, is_first_chunk,
};

/// Older events are dropped. Open incidents are in the status, and decisions in the history.
pub(super) const MAX_EVENTS: i64 = if cfg!(test) { 50 } else { 100_000 };
const MAX_PAGE_BYTES: usize = 4 << 20;

/// Whole values from the start of a range of keys.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    pub records: Records,
    /// The key to go on from, if the range has more.
    pub next: Option<String>,
}

impl Lookup for Store {
    fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>> {
        self.get(key)
    }
}

impl Store {
    pub fn load(&self, topic: &str) -> Result<Option<TopicState>> {
        self.get(Key::State(topic))
    }

    pub fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>> {
        self.page(key.range(), 1)?.records.get(key)
    }

    pub fn all<T: Stored>(&self, family: Family<'_>) -> Result<Vec<T>> {
        let _turn = self.take_turn();
        self.scan(family.range())?.values().collect()
    }

    /// What is stored under any of these ranges of keys.
    pub fn under(&self, keys: &[Range<String>]) -> Result<Records> {
        let _turn = self.take_turn();
        self.collect(keys.iter().flat_map(|keys| self.database.range(keys.clone())))
    }

    /// Up to `limit` values.
    pub fn page(&self, keys: Range<String>, limit: usize) -> Result<Page> {
        let _turn = self.take_turn();
        let (mut page, mut values, mut bytes) = (Page::default(), 0, 0);
        for found in self.database.range(keys) {
            let (key, value) = found.map_err(|why| self.unreadable(&why))?;
            let key = String::from_utf8_lossy(&key).into_owned();
            if is_first_chunk(&key) && (values >= limit || bytes >= MAX_PAGE_BYTES) {
                page.next = Some(key);
                break;
            }
            values += usize::from(is_first_chunk(&key));
            bytes += value.len();
            page.records.apply((key, Some(value.to_vec())));
        }
        Ok(page)
    }

    /// What `write` or `commit` needs in order to store `value`.
    pub fn changes<T: Stored>(&self, key: Key<'_>, value: &T) -> Result<Vec<Change>> {
        Records::default().put(key, value)
    }

    /// Writes all of the changes or none, and waits for the disk.
    pub fn write(&self, changes: Vec<Change>) -> Result<()> {
        self.replace(changes, &self.take_turn())
    }

    /// Saves a checkpoint and further `changes`, all or nothing.
    pub fn commit(&self, entries: &mut [TopicUpdate<'_>], mut changes: Vec<Change>) -> Result<()> {
        let turn = self.take_turn();
        let mut counters = self.counters(&turn)?;
        // Before any event is added, since adding one can drop an old one that this would bring back.
        changes.extend(self.redact_events(entries, counters.events)?);
        let has_purges = entries.iter().any(|entry| !entry.purges.is_empty());
        for entry in entries {
            if !entry.purges.is_empty() {
                let stored = self.scan(Family::ProfilesOf(&entry.topic).range())?;
                entry.purge_profiles(stored.values().collect::<Result<_>>()?);
            }
            changes.extend(entry.stage(&mut Records::default())?);
            if let Some(status) = &entry.status {
                changes.extend(self.changes(Key::Status(&entry.topic), status)?);
            }
            for event in &entry.events {
                let logged = LoggedEvent { event: event.clone(), is_catching_up: entry.is_catching_up(event) };
                changes.extend(self.changes(Key::Event(counters.events), &logged)?);
                if counters.events >= MAX_EVENTS {
                    changes.extend(Records::default().remove(Key::Event(counters.events - MAX_EVENTS)));
                }
                counters.events += 1;
            }
            for record in &entry.trail.records {
                changes.extend(self.changes(Key::History(&entry.topic, counters.history), record)?);
                counters.history += 1;
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        changes.extend(self.changes(Key::Counters, &counters)?);
        self.replace(changes, &turn)?;
        if has_purges {
            self.durably(|durability| durability.erase_old_values(&self.database))?;
        }
        Ok(())
    }

    /// Keeps a decision until a checkpoint applies it. Returns where the history ends.
    pub fn queue(&self, decision: Decision) -> Result<i64> {
        let turn = self.take_turn();
        let mut counters = self.counters(&turn)?;
        let mut changes = self.changes(Key::Command(counters.commands), &(counters.commands, decision))?;
        counters.commands += 1;
        changes.extend(self.changes(Key::Counters, &counters)?);
        self.replace(changes, &turn).map(|()| counters.history)
    }

    /// Oldest first, each with the number under which it is kept.
    pub fn queued(&self) -> Result<Vec<(i64, Decision)>> {
        self.all(Family::Commands)
    }

    /// What takes a decision off the queue, in the batch that applies it.
    pub fn dequeue(number: i64) -> Vec<Change> {
        Records::default().remove(Key::Command(number))
    }

    fn redact_events(&self, entries: &[TopicUpdate<'_>], count: i64) -> Result<Vec<Change>> {
        let purged: Vec<&TopicUpdate<'_>> = entries.iter().filter(|entry| !entry.purges.is_empty()).collect();
        let mut changes = Vec::new();
        if purged.is_empty() {
            return Ok(changes);
        }
        for key in ((count - MAX_EVENTS).max(0)..count).map(Key::Event) {
            let Some(logged) = self.scan(key.range())?.get::<LoggedEvent>(key)? else { continue };
            let mut redacted = logged.clone();
            let purges =
                purged.iter().filter(|entry| entry.topic == logged.event.topic).flat_map(|entry| &entry.purges);
            purges.for_each(|purge| purge.redact(&mut redacted.event));
            if redacted != logged {
                changes.extend(self.changes(key, &redacted)?);
            }
        }
        Ok(changes)
    }

    fn counters(&self, _turn: &MutexGuard<'_, ()>) -> Result<Counters> {
        Ok(self.scan(Key::Counters.range())?.get(Key::Counters)?.unwrap_or_default())
    }

    /// A value's first chunk replaces all that it had, which may have been more.
    fn replace(&self, changes: Vec<Change>, _turn: &MutexGuard<'_, ()>) -> Result<()> {
        let mut batch = Vec::new();
        for (key, _) in changes.iter().filter(|(key, _)| is_first_chunk(key)) {
            let name = &key[..key.len() - 1];
            let later_chunks = self.scan(format!("{name}1")..format!("{name}:"))?;
            batch.extend(later_chunks.into_changes().into_iter().map(|(chunk, _)| (chunk, None)));
        }
        batch.extend(changes);
        // The stamp gets the new version only at the first write, so that an older topicdrift can still use a
        // directory that this one has only read.
        if self.stamped.get().is_none() {
            stamp::renew(&self.directory)?;
            self.stamped.get_or_init(|| ());
        }
        match self.durability {
            Some(_) => self.durably(|durability| durability.write(&self.database, batch)),
            None => self.apply(&self.database, batch),
        }
    }

    fn scan(&self, keys: Range<String>) -> Result<Records> {
        self.collect(self.database.range(keys))
    }

    fn take_turn(&self) -> MutexGuard<'_, ()> {
        lock(&self.turn)
    }
}
