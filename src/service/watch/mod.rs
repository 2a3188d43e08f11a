//! One watched topic: its engine, and how far each partition has been read.

mod cursor;
mod report;
mod schemas;
mod skim;

use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

use tracing::{info, warn};

pub use report::Occasion;

use super::{Options, Start};
use crate::{
    config::TopicRules,
    decode::Catalog,
    engine::{TopicEngine, TopicState},
    error::Result,
    kafka::{Reader, Record, Retained, wall_clock},
    metrics::TopicMeter,
    model::{Offsets, Phase, Timestamp, TopicName, TopicStatus},
    record::Entry,
    registry::Supply,
};
use cursor::Cursor;
use schemas::Held;
use skim::Skim;

/// How many of a topic's retained records are learned from on first sight.
pub const MAX_BACKLOG: i64 = 500_000;
/// A topic lags when it has not reached where its end was this long ago.
const LAG_LIMIT: Duration = Duration::from_secs(30);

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
    meter: TopicMeter,
    refusals_forgotten_at: Instant,
    has_told_of_outage: bool,
    goals_set_at: Instant,
    /// All that the topic held at this time has been read. `None` until the first backlog is.
    caught_up_to: Option<Instant>,
    open_window_judged_at: Option<Instant>,
    /// What decisions have done since the last checkpoint.
    draft: Entry<'static>,
    has_unsaved_rules: bool,
    /// Since the state was last saved.
    has_changed: bool,
    /// `None` asks for a save at the next checkpoint.
    saved_at: Option<Instant>,
    published: Option<TopicStatus>,
    /// The highest offsets ever published, below which a replay after a crash must not take the status.
    judged_through: Offsets,
}

impl<'a> Watch<'a> {
    /// Starts on a topic that has no checkpoint.
    pub fn first_sight(name: TopicName, options: &'a Options, retained: &Retained) -> Result<Self> {
        let mut watch = Self::new(name, options, None, Offsets::new())?;
        let Self { engine, name, .. } = &mut watch;
        let starts = match options.start {
            Start::Beginning => retained.clone(),
            Start::Retained => newest(retained, MAX_BACKLOG),
        };
        for (partition, range) in &starts {
            engine.add_partition(*partition, range.start);
        }
        let backlog: i64 = starts.values().map(|range| range.end - range.start).sum();
        if options.start == Start::Retained && backlog > 0 {
            engine.learn_silently_until(retained.iter().map(|(partition, range)| (*partition, range.end)).collect());
            info!(topic = %name.topic, "new topic: learning from its newest {backlog} offsets, and alerting on none of them");
        } else {
            info!(topic = %name.topic, "new topic: reading from the beginning");
        }
        watch.add_partitions(&starts);
        Ok(watch)
    }

    pub fn resume(
        name: TopicName,
        options: &'a Options,
        state: TopicState,
        judged: Offsets,
        retained: &Retained,
    ) -> Result<Self> {
        // A baseline that was imported has no offsets, and judges what comes from now on.
        let starts_now = judged.is_empty() && options.start == Start::Retained;
        let from = if starts_now { "its imported baseline" } else { "its checkpoint" };
        info!(topic = %name.topic, "resuming from {from}");
        let mut watch = Self::new(name, options, Some(state), judged)?;
        if starts_now {
            watch.add_partitions(&newest(retained, 0));
        } else {
            watch.add_partitions(retained);
            (watch.has_changed, watch.saved_at) = (false, Some(Instant::now()));
        }
        Ok(watch)
    }

    fn new(name: TopicName, options: &'a Options, state: Option<TopicState>, judged_through: Offsets) -> Result<Self> {
        let rules = options.rules_for(&name.topic);
        let catalog = options.registry.catalog_for(&rules)?;
        let engine = match state {
            Some(state) => TopicEngine::restore(name.clone(), rules.clone(), state),
            None => TopicEngine::new(name.clone(), rules.clone(), fastrand::u64(1..)),
        };
        Ok(Self {
            draft: Entry::new(&name.topic),
            phase: engine.status(wall_clock()).state,
            engine: engine.with_catalog(catalog.clone()),
            name,
            options,
            rules,
            catalog,
            cursors: BTreeMap::new(),
            skim: Skim::default(),
            meter: TopicMeter::default(),
            refusals_forgotten_at: Instant::now(),
            has_told_of_outage: false,
            goals_set_at: Instant::now(),
            caught_up_to: None,
            open_window_judged_at: None,
            has_unsaved_rules: true,
            has_changed: true,
            saved_at: None,
            published: None,
            judged_through,
        })
    }

    pub fn has_max_silence(&self) -> bool {
        self.rules.max_silence.is_some()
    }

    pub fn add_partitions(&mut self, retained: &Retained) {
        for (partition, range) in retained {
            let next = self.engine.add_partition(*partition, range.start);
            self.cursors.insert(*partition, Cursor::new(next..range.end));
            self.skip_expired(*partition, range.start);
        }
        self.has_changed = true;
    }

    /// Moves up to the partition's `start`, and returns whether that skipped anything.
    pub fn skip_expired(&mut self, partition: i32, start: i64) -> bool {
        let Some(cursor) = self.cursors.get_mut(&partition).filter(|cursor| cursor.next < start) else { return false };
        warn!(topic = %self.name.topic, "offsets {} to {} of partition {partition} expired unread", cursor.next, start - 1);
        (cursor.next, cursor.stuck_since) = (start, None);
        true
    }

    pub fn partitions(&self) -> impl Iterator<Item = i32> {
        self.cursors.keys().copied()
    }

    /// Returns whether the partition should go on being fetched.
    pub fn push(&mut self, record: &Record<'_>, now: Timestamp) -> bool {
        if !self.options.exit_at_end && self.cursors.get(&record.partition()).is_some_and(|cursor| cursor.is_idle) {
            self.wake(Instant::now());
        }
        let Some(cursor) = self.cursors.get_mut(&record.partition()) else { return true };
        if self.options.exit_at_end && record.offset() >= cursor.end {
            cursor.next = cursor.end;
            return false;
        }
        if cursor.held.is_some() {
            return false;
        }
        cursor.held = record.visit(&mut cursor.clock, now, |message| {
            let Supply::Ready = self.options.registry.supply(&self.catalog, message) else {
                return Some(Held::new(message));
            };
            self.engine.push(message, Some(now));
            None
        });
        if cursor.held.is_some() {
            cursor.next = record.offset();
            return false;
        }
        cursor.next = cursor.next.max(record.offset() + 1);
        self.has_changed = true;
        !self.engine.wants_pause(record.partition())
    }

    /// An idle partition has records again, and so may the others. Were they left idle, the first to deliver its
    /// part of a burst would close every window that the burst spans, and the rest would count as late.
    ///
    /// The next tick finds which are still at their end. After a lull in the whole topic, they get a new grace period.
    fn wake(&mut self, now: Instant) {
        let was_lull = self.is_idle();
        self.engine.mark_all_busy();
        for cursor in self.cursors.values_mut() {
            cursor.is_idle = false;
            if was_lull {
                cursor.moved_at = now;
            }
        }
    }

    /// Starts, pauses and resumes partitions as the engine needs them.
    pub fn steer(&mut self, reader: &Reader) -> Result<()> {
        self.release_held();
        for (partition, cursor) in &mut self.cursors {
            let is_done = self.options.exit_at_end && cursor.next >= cursor.end;
            let must_wait = self.skim.is_on || cursor.held.is_some() || self.engine.wants_pause(*partition);
            match (cursor.is_fetching, !is_done && !must_wait) {
                (false, true) => reader.start(&self.name.topic, *partition, cursor.next)?,
                (true, false) => reader.stop(&self.name.topic, *partition)?,
                _ => continue,
            }
            cursor.is_fetching = !cursor.is_fetching;
        }
        Ok(())
    }

    pub fn unassign(&self, reader: &Reader) -> Result<()> {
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
    ///
    /// Unless the reader `ran_dry` since the last tick, a partition that gave nothing may only be waiting its turn.
    pub fn tick(&mut self, ends: Option<&Offsets>, ran_dry: bool, now: Instant) {
        self.mind_schemas(now);
        let are_ends_known = ends.is_some() || self.options.exit_at_end;
        if self.skim.is_on {
            for (partition, cursor) in &mut self.cursors {
                cursor.end = ends.and_then(|ends| ends.get(partition)).copied().unwrap_or(cursor.end);
            }
            self.caught_up_to = Some(now).filter(|_| are_ends_known).or(self.caught_up_to);
            return;
        }
        let grace = if self.options.exit_at_end { Duration::ZERO } else { self.options.pace.idle_grace };
        let has_grown =
            |(partition, end): (&i32, &i64)| self.cursors.get(partition).is_some_and(|at| at.is_idle && at.next < *end);
        if ends.is_some_and(|ends| ends.iter().any(has_grown)) {
            self.wake(now);
        }
        for (partition, cursor) in &mut self.cursors {
            let fresh_end = ends.and_then(|ends| ends.get(partition)).copied();
            let end = fresh_end.or(self.options.exit_at_end.then_some(cursor.end));
            if cursor.tick(end, grace, ran_dry, now) {
                self.engine.mark_idle(*partition, cursor.end);
            }
        }
        if are_ends_known && self.cursors.values().all(|cursor| cursor.next >= cursor.goal) {
            self.reach_goals(now);
        }
        if self.is_idle() && self.open_window_judged_at.is_none_or(|then| now.saturating_duration_since(then) >= grace)
        {
            self.engine.judge_open_window();
            self.open_window_judged_at = Some(now);
        }
    }

    fn reach_goals(&mut self, now: Instant) {
        let is_at_end = self.cursors.values().all(|cursor| cursor.is_at_end);
        let had_caught_up = self.caught_up_to.replace(if is_at_end { now } else { self.goals_set_at }).is_some();
        if !had_caught_up && self.has_changed {
            // Reading the backlog again would be the dearest part of a crash.
            self.saved_at = None;
        }
        self.cursors.values_mut().for_each(|cursor| cursor.goal = cursor.end);
        self.goals_set_at = now;
    }

    /// `uncommitted_ends` show records that an open transaction holds back. A topic that has some is not silent.
    pub fn check_silence(&mut self, uncommitted_ends: Option<&Offsets>, now: Instant) {
        let holds_more = |(partition, end): (&i32, &i64)| self.cursors.get(partition).is_some_and(|at| at.next < *end);
        let has_unread = self.cursors.values().any(|cursor| !cursor.is_at_end)
            || uncommitted_ends.is_some_and(|ends| ends.iter().any(holds_more));
        let is_wanted = self.has_max_silence() || !(self.options.exit_at_end || self.skim.is_on);
        if is_wanted && !self.is_lagging(now) && !has_unread {
            self.engine.check_silence(wall_clock());
        }
    }

    pub fn is_idle(&self) -> bool {
        self.cursors.values().all(|cursor| cursor.is_idle)
    }

    /// A log that ends before our position has been recreated or truncated. `ends` must be newer than our reading.
    pub fn is_beyond(&self, ends: &Offsets) -> bool {
        ends.iter().any(|(partition, end)| self.cursors.get(partition).is_some_and(|cursor| cursor.next > *end))
    }

    pub fn stalled_partitions(&self, now: Instant) -> Vec<i32> {
        self.cursors.iter().filter(|(_, cursor)| cursor.is_stalled(now)).map(|(partition, _)| *partition).collect()
    }

    fn is_lagging(&self, now: Instant) -> bool {
        self.caught_up_to.is_none_or(|then| now.saturating_duration_since(then) > LAG_LIMIT)
    }
}

/// At most `limit` offsets in all. Each partition gives the same share of its own, so that they cover a like time.
fn newest(retained: &Retained, limit: i64) -> Retained {
    let total: i128 = retained.values().map(|range| i128::from(range.end - range.start)).sum();
    let tail = |range: &Range<i64>| {
        let length = i128::from(range.end - range.start) * total.min(limit.into()) / total.max(1);
        range.end - length as i64..range.end
    };
    retained.iter().map(|(partition, range)| (*partition, tail(range))).collect()
}

#[cfg(test)]
mod tests;
