//! One watched topic: its engine, and how far each partition has been read.

mod cursor;
mod opening;
mod probing;
mod report;
mod schemas;
mod slices;
mod timeliness;

use std::{
    collections::BTreeMap,
    panic::{self, AssertUnwindSafe},
    time::Instant,
};

pub use opening::TopicLog;
pub use report::Occasion;
pub use slices::MAX_SLICED;
pub use timeliness::{Reading, Throttle};

use super::{
    Options,
    clock::{self, wall_clock},
    heap::Account,
};
use crate::metrics::TopicMeter;
use cursor::Cursor;
use probing::Probing;
use schemas::PendingRecord;
use slices::SliceSearch;
use timeliness::Timeliness;
use topicdrift_config::TopicRules;
use topicdrift_decode::Catalog;
use topicdrift_engine::{Backpressure, Input, TopicEngine, TopicState};
use topicdrift_kafka::{Delivery, Fetcher, PARTITION_FETCH_BYTES};
use topicdrift_model::{MISSING_LIMIT_MILLIS, Offsets, Phase, Timestamp, TopicName, TopicStatus, error::Result};
use topicdrift_sources::registry::Supply;

/// How many of a topic's newest offsets are read whole on first sight.
pub const MAX_BACKLOG: i64 = 500_000;

/// `None` if `work` panicked. Whatever it was changing must then be dropped.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).ok()
}

/// What a topic is opened under.
pub struct Setting<'a> {
    pub name: TopicName,
    pub options: &'a Options,
    pub rules: TopicRules,
}

pub struct Watch<'a> {
    /// The memory that the topic holds.
    pub(crate) account: Account,
    name: TopicName,
    options: &'a Options,
    rules: TopicRules,
    catalog: Catalog,
    engine: TopicEngine,
    /// The phase that the engine gave for the last status, before any lag or stall was put in its place.
    phase: Phase,
    cursors: BTreeMap<i32, Cursor>,
    /// Nothing is fetched until it is over.
    search: Option<Box<SliceSearch>>,
    probing: Probing,
    has_crashed: bool,
    bytes_read: u64,
    records_read: u64,
    meter: TopicMeter,
    refusals_forgotten_at: Instant,
    has_told_of_outage: bool,
    /// How many of the rules that are not enforced have been logged.
    unenforced_told: usize,
    time: Timeliness,
    has_unsaved_rules: bool,
    /// Whether the state may differ from the saved one.
    has_changed: bool,
    /// `None` asks for a save at the next checkpoint.
    saved_at: Option<Instant>,
    published: Option<TopicStatus>,
    /// The highest offsets ever published. A restart reads from an older state, and the status must not go back with it.
    judged_through: Offsets,
}

impl<'a> Watch<'a> {
    fn new(
        Setting { name, options, rules }: Setting<'a>,
        state: Option<TopicState>,
        judged_through: Offsets,
    ) -> Result<Self> {
        let catalog = options.registry.catalog_for(&name.topic, &rules)?;
        if state.as_ref().is_some_and(|state| state.has_lost_hash_key(&rules)) {
            tracing::warn!(
                topic = name.topic,
                "the state was stored under a hash key that this replica lacks, so withheld values are learned again; \
                 give every replica the same --hash-key-file"
            );
        }
        let state = state.unwrap_or_else(|| TopicState::new(fastrand::u64(1..)));
        let engine = TopicEngine::new(name.clone(), rules.clone(), catalog.clone(), state);
        Ok(Self {
            account: Account::default(),
            phase: engine.status(wall_clock()).state,
            engine,
            name,
            options,
            rules,
            catalog,
            cursors: BTreeMap::new(),
            search: None,
            probing: Probing::default(),
            has_crashed: false,
            bytes_read: 0,
            records_read: 0,
            meter: TopicMeter::default(),
            refusals_forgotten_at: clock::now(),
            has_told_of_outage: false,
            unenforced_told: 0,
            time: Timeliness::new(clock::now()),
            has_unsaved_rules: true,
            has_changed: true,
            saved_at: None,
            published: None,
            judged_through,
        })
    }

    /// Takes the account under which it was opened.
    pub(crate) fn with_account(self, account: Account) -> Self {
        Self { account, ..self }
    }

    pub fn is_under(&self, name: &TopicName, rules: &TopicRules) -> bool {
        self.name == *name && self.rules.origins() == rules.origins()
    }

    pub fn has_max_silence(&self) -> bool {
        self.rules.max_silence.is_some()
    }

    /// Runs `work` under the topic's account, and catches a panic. After one, nothing more is run until the shard
    /// quarantines the topic.
    pub fn guard<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let outcome = if self.has_crashed { None } else { self.account.clone().charge(|| guarded(|| work(self))) };
        self.has_crashed = outcome.is_none();
        outcome
    }

    /// To be called when the shard turns to another topic. Windows end together, and all their baselines would not fit.
    pub fn pack(&mut self) {
        self.engine.handle(Input::Pack(topicdrift_state::pack));
    }

    pub fn has_crashed(&self) -> bool {
        self.has_crashed
    }

    pub fn is_missing(&self) -> bool {
        self.engine.state().continuity.missing_since.is_some()
    }

    /// For a topic that the brokers do not list: when something next falls due, if anything ever will.
    pub fn next_due_while_missing(&self) -> Option<Timestamp> {
        let since = self.published.as_ref().filter(|status| !status.is_given_up())?.missing_since?;
        [Timestamp(since.0 + MISSING_LIMIT_MILLIS)].into_iter().chain(self.engine.next_deadline()).min()
    }

    pub fn has_holds(&self) -> bool {
        !self.engine.state().holds.is_empty()
    }

    pub fn has_events(&self) -> bool {
        self.engine.has_events()
    }

    pub fn may_page_soon(&self) -> bool {
        !self.has_crashed && self.engine.may_page_soon()
    }

    pub fn partitions(&self) -> impl Iterator<Item = i32> {
        self.cursors.keys().copied()
    }

    /// Returns whether the partition should go on being fetched. While memory `is_tight`, none may read ahead.
    pub fn push(&mut self, record: &Delivery<'_>, now: Timestamp, is_tight: bool) -> bool {
        #[cfg(feature = "faults")]
        topicdrift_model::faults::panic_on(topicdrift_model::faults::ENGINE_POISON, record.value);
        let Some(cursor) = self.cursors.get_mut(&record.partition) else { return true };
        if self.options.exit_at_end && record.offset >= cursor.end {
            cursor.next = cursor.end;
            return false;
        }
        if cursor.pending.is_some() {
            return false;
        }
        if record.offset < cursor.next {
            return true;
        }
        let message = record.message(&mut cursor.clock, now);
        let Supply::Ready = self.options.registry.supply(&self.catalog, &message) else {
            (cursor.pending, cursor.next) = (Some(PendingRecord::new(&message)), record.offset);
            return false;
        };
        self.engine.handle(Input::Record { message: &message, now: Some(now) });
        cursor.move_to(record.offset + 1);
        (self.bytes_read, self.records_read) = (self.bytes_read + record.bytes() as u64, self.records_read + 1);
        self.has_changed = true;
        !cursor.must_restart && !must_pause(&self.engine, record.partition, is_tight)
    }

    /// Starts, pauses and resumes partitions as the engine needs them. Gives about how many fetched bytes that wastes.
    pub fn steer(&mut self, reader: &dyn Fetcher, is_tight: bool) -> Result<u64> {
        self.release_pending();
        let (topic, mut discarded) = (&self.name.topic, 0);
        for (partition, cursor) in &mut self.cursors {
            let is_done = self.options.exit_at_end && cursor.next >= cursor.end;
            let must_wait = self.search.is_some()
                || self.probing.is_on
                || cursor.pending.is_some()
                || must_pause(&self.engine, *partition, is_tight);
            let must_restart = std::mem::take(&mut cursor.must_restart);
            if cursor.is_fetching && (is_done || must_wait || must_restart) {
                reader.stop(topic, *partition)?;
                cursor.is_fetching = false;
                // A pause throws away about one fetch of the partition.
                let unread = (cursor.end - cursor.next).max(0) as u64;
                discarded +=
                    unread.saturating_mul(self.bytes_read / self.records_read.max(1)).min(PARTITION_FETCH_BYTES);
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
        if let Some(cursor) = self.cursors.get_mut(&partition).filter(|cursor| cursor.pending.is_none()) {
            cursor.move_to(if self.options.exit_at_end { position.min(cursor.end) } else { position });
        }
    }

    /// Takes the `ends` that were just looked up. Under `-e` none are given, since it reads only up to the first ones.
    pub fn tick(&mut self, ends: Option<&Offsets>, reading: Reading, now: Instant) {
        if self.is_missing() {
            return;
        }
        self.check_schemas(now);
        if !self.probing.is_on {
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
        let is_wanted = self.has_max_silence() || !(self.options.exit_at_end || self.probing.is_on);
        let is_caught_up = is_wanted && !self.is_behind(now) && !has_unread;
        let is_due = if self.is_missing() { self.has_max_silence() } else { is_caught_up };
        if is_due {
            self.engine.handle(Input::CaughtUp { now: wall_clock() });
        }
    }

    pub fn is_idle(&self) -> bool {
        self.probing.is_on || self.cursors.values().all(Cursor::is_idle)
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
    engine.backpressure(partition) >= if is_tight { Backpressure::Ahead } else { Backpressure::Full }
}

#[cfg(test)]
mod tests;
