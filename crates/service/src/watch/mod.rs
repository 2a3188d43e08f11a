//! One watched topic: its engine, and how far each partition has been read.

mod agenda;
mod cursor;
mod opening;
mod parked;
mod report;
mod schemas;
mod skim;
mod timeliness;
mod visit;

use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    time::Instant,
};

pub use opening::Log;
pub use parked::Parked;
pub use report::{GIVEN_UP, Occasion};
pub use timeliness::{Brake, Reading};

use super::{
    Options,
    clock::{self, wall_clock},
    site::Fetcher,
};
use crate::metrics::TopicMeter;
use cursor::Cursor;
use schemas::Held;
use skim::Skim;
use timeliness::Timeliness;
use topicdrift_config::TopicRules;
use topicdrift_decode::Catalog;
use topicdrift_engine::{TopicEngine, TopicState};
use topicdrift_kafka::Delivery;
use topicdrift_model::{MISSING_LIMIT_MILLIS, Offsets, Phase, Timestamp, TopicName, TopicStatus, error::Result};
use topicdrift_sources::registry::Supply;
use topicdrift_state::record::Entry;
use visit::Visit;

/// How many of a topic's retained records are learned from on first sight.
pub const MAX_BACKLOG: i64 = 500_000;

/// What a pause throws away of a partition that has more: one fetch, at librdkafka's default size.
const PREFETCH_BYTES: u64 = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Presence {
    Listed,
    MissingSince(Timestamp),
    GivenUp,
}

/// `None` if `work` panicked. Whatever it was changing must then be dropped.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

pub struct Watch<'a> {
    name: TopicName,
    options: &'a Options,
    rules: TopicRules,
    catalog: Catalog,
    engine: TopicEngine,
    /// The engine's own, as of the last status.
    phase: Phase,
    cursors: BTreeMap<i32, Cursor>,
    skim: Skim,
    visit: Visit,
    presence: Presence,
    has_crashed: bool,
    bytes_read: u64,
    records_read: u64,
    meter: TopicMeter,
    refusals_forgotten_at: Instant,
    has_told_of_outage: bool,
    time: Timeliness,
    /// What decisions have done since the last checkpoint.
    draft: Entry<'static>,
    has_unsaved_rules: bool,
    /// Since the state was last saved.
    has_changed: bool,
    /// `None` asks for a save at the next checkpoint.
    saved_at: Option<Instant>,
    was_just_saved: bool,
    published: Option<TopicStatus>,
    /// The highest offsets ever published, below which a replay after a crash must not take the status.
    judged_through: Offsets,
}

impl<'a> Watch<'a> {
    fn new(name: TopicName, options: &'a Options, state: Option<TopicState>, judged_through: Offsets) -> Result<Self> {
        let rules = options.rules_for(&name.topic);
        let catalog = options.registry.catalog_for(&rules)?;
        if state.as_ref().is_some_and(|state| state.has_lost_hash_key(&rules)) {
            tracing::warn!(
                topic = name.topic,
                "the state was stored under a hash key that this replica lacks, so withheld values are learned again; \
                 give every replica the same --hash-key-file"
            );
        }
        let engine = match state {
            Some(state) => TopicEngine::restore(name.clone(), rules.clone(), state),
            None => TopicEngine::new(name.clone(), rules.clone(), fastrand::u64(1..)),
        };
        Ok(Self {
            draft: Entry::new(&name.topic),
            phase: engine.status(wall_clock()).state,
            visit: Visit::new(engine.state()),
            engine: engine.with_catalog(catalog.clone()).with_cores(super::cores()),
            name,
            options,
            rules,
            catalog,
            cursors: BTreeMap::new(),
            skim: Skim::default(),
            presence: Presence::Listed,
            has_crashed: false,
            bytes_read: 0,
            records_read: 0,
            meter: TopicMeter::default(),
            refusals_forgotten_at: clock::now(),
            has_told_of_outage: false,
            time: Timeliness::new(clock::now()),
            has_unsaved_rules: true,
            has_changed: true,
            saved_at: None,
            was_just_saved: false,
            published: None,
            judged_through,
        })
    }

    pub fn has_max_silence(&self) -> bool {
        self.rules.max_silence.is_some()
    }

    /// Runs code that a bug could make panic. After one that does, the topic takes no more, and is set aside.
    pub fn guard<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let outcome = if self.has_crashed { None } else { guarded(|| work(self)) };
        self.has_crashed = outcome.is_none();
        outcome
    }

    pub fn has_crashed(&self) -> bool {
        self.has_crashed
    }

    pub fn is_missing(&self) -> bool {
        self.presence != Presence::Listed
    }

    /// For a topic that the brokers do not list: when something next falls due, if anything ever will.
    pub fn next_due_while_missing(&self) -> Option<Timestamp> {
        let Presence::MissingSince(then) = self.presence else { return None };
        let outlook = self.engine.outlook(wall_clock());
        let silence = outlook.silence.filter(|_| self.has_max_silence()).map(|(heard_at, limit)| heard_at.plus(limit));
        [Some(Timestamp(then.0 + MISSING_LIMIT_MILLIS)), outlook.event_at, silence].into_iter().flatten().min()
    }

    pub fn has_holds(&self) -> bool {
        self.engine.has_holds()
    }

    pub fn has_events(&self) -> bool {
        self.engine.has_events()
    }

    pub fn weight(&self) -> usize {
        self.engine.weight()
    }

    pub fn partitions(&self) -> impl Iterator<Item = i32> {
        self.cursors.keys().copied()
    }

    /// Returns whether the partition should go on being fetched. While memory `is_tight`, none may read ahead.
    pub fn push(&mut self, record: &Delivery<'_>, now: Timestamp, is_tight: bool) -> bool {
        #[cfg(any(test, feature = "faults"))]
        topicdrift_model::faults::panic_on(topicdrift_model::faults::ENGINE_POISON, record.value);
        let Some(cursor) = self.cursors.get_mut(&record.partition) else { return true };
        if self.options.exit_at_end && record.offset >= cursor.end {
            cursor.next = cursor.end;
            return false;
        }
        if cursor.held.is_some() {
            return false;
        }
        let message = record.message(&mut cursor.clock, now);
        let Supply::Ready = self.options.registry.supply(&self.catalog, &message) else {
            (cursor.held, cursor.next) = (Some(Held::new(&message)), record.offset);
            return false;
        };
        self.engine.push(&message, Some(now));
        cursor.next = cursor.next.max(record.offset + 1);
        (self.bytes_read, self.records_read) = (self.bytes_read + record.bytes() as u64, self.records_read + 1);
        self.has_changed = true;
        !must_pause(&self.engine, record.partition, is_tight)
    }

    /// Starts, pauses and resumes partitions as the engine needs them. Gives about how many fetched bytes that wastes.
    pub fn steer(&mut self, reader: &dyn Fetcher, is_tight: bool) -> Result<u64> {
        self.release_held();
        let (topic, mut discarded) = (&self.name.topic, 0);
        for (partition, cursor) in &mut self.cursors {
            let is_done = self.options.exit_at_end && cursor.next >= cursor.end;
            let must_wait = self.skim.is_on || cursor.held.is_some() || must_pause(&self.engine, *partition, is_tight);
            let must_restart = std::mem::take(&mut cursor.must_restart);
            if cursor.is_fetching && (is_done || must_wait || must_restart) {
                reader.stop(topic, *partition)?;
                cursor.is_fetching = false;
                let unread = (cursor.end - cursor.next).max(0) as u64;
                discarded += unread.saturating_mul(self.bytes_read / self.records_read.max(1)).min(PREFETCH_BYTES);
            }
            if !(cursor.is_fetching || is_done || must_wait) {
                reader.start(topic, *partition, cursor.next)?;
                cursor.is_fetching = true;
            }
        }
        Ok(discarded)
    }

    pub fn restart_partitions(&mut self) {
        self.cursors.values_mut().for_each(|cursor| cursor.must_restart = true);
    }

    pub fn unassign(&self, reader: &dyn Fetcher) -> Result<()> {
        let mut fetching = self.cursors.iter().filter(|(_, cursor)| cursor.is_fetching);
        fetching.try_for_each(|(partition, _)| reader.stop(&self.name.topic, *partition))
    }

    /// Takes the consumer's position, which passes transaction markers and aborted records that `push` never sees.
    pub fn advance(&mut self, partition: i32, position: i64) {
        if let Some(cursor) = self.cursors.get_mut(&partition).filter(|cursor| cursor.held.is_none()) {
            cursor.next = cursor.next.max(if self.options.exit_at_end { position.min(cursor.end) } else { position });
        }
    }

    /// Takes stock, given `ends` that were just looked up. Under `-e` the first ones stand, and none are given.
    pub fn tick(&mut self, ends: Option<&Offsets>, reading: Reading, now: Instant) {
        if matches!(self.presence, Presence::MissingSince(then) if wall_clock().0 - then.0 > MISSING_LIMIT_MILLIS) {
            self.engine.give_up(wall_clock());
            (self.presence, self.has_changed, self.saved_at) = (Presence::GivenUp, true, None);
        }
        if self.is_missing() {
            return;
        }
        self.mind_schemas(now);
        if !self.skim.is_on {
            return self.keep_time(ends, reading, now);
        }
        for (partition, cursor) in &mut self.cursors {
            cursor.end = ends.and_then(|ends| ends.get(partition)).copied().unwrap_or(cursor.end);
        }
        if ends.is_some() || self.options.exit_at_end {
            self.time.caught_up_to = Some(now);
        }
    }

    /// `uncommitted_ends` show records that an open transaction holds back. A topic that has some is not silent.
    pub fn check_silence(&mut self, uncommitted_ends: Option<&Offsets>, now: Instant) {
        for (partition, end) in uncommitted_ends.into_iter().flatten() {
            self.cursors.get_mut(partition).into_iter().for_each(|cursor| cursor.note_uncommitted_end(*end, now));
        }
        let holds_more = |(partition, end): (&i32, &i64)| self.cursors.get(partition).is_some_and(|at| at.next < *end);
        let has_unread = self.cursors.values().any(|cursor| !cursor.is_at_end)
            || uncommitted_ends.is_some_and(|ends| ends.iter().any(holds_more));
        let is_wanted = self.has_max_silence() || !(self.options.exit_at_end || self.skim.is_on);
        let is_due = match self.presence {
            Presence::Listed => is_wanted && !self.is_behind(now) && !has_unread,
            Presence::MissingSince(_) => self.has_max_silence(),
            Presence::GivenUp => false,
        };
        self.date_newest_record();
        if is_due {
            self.engine.check_silence(wall_clock());
        }
    }

    pub fn is_idle(&self) -> bool {
        self.skim.is_on || self.cursors.values().all(Cursor::is_idle)
    }

    /// A log that ends before our position has been recreated or truncated. `ends` must be newer than our reading.
    pub fn is_beyond(&self, ends: &Offsets) -> bool {
        ends.iter().any(|(partition, end)| self.cursors.get(partition).is_some_and(|cursor| cursor.next > *end))
    }

    pub fn stalled_partitions(&self, now: Instant) -> Vec<i32> {
        self.cursors.iter().filter(|(_, cursor)| cursor.is_stalled(now)).map(|(partition, _)| *partition).collect()
    }
}

fn must_pause(engine: &TopicEngine, partition: i32, is_tight: bool) -> bool {
    if is_tight { engine.is_ahead(partition) } else { engine.wants_pause(partition) }
}

#[cfg(test)]
mod tests;
