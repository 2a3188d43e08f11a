//! One watched topic: its engine, how far each partition has been read, and what is due to be saved.

use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

use tracing::{info, warn};

use super::{Options, Start, ledger::Checkpoint};
use crate::{
    engine::{LEARNING_MESSAGES, LEARNING_WINDOWS, TopicEngine, TopicState},
    error::Result,
    kafka::{PartitionClock, Reader, Record, wall_clock},
    model::{Offsets, Phase, Timestamp, TopicName, TopicStatus},
};

/// How many of a topic's retained records are learned from on first sight.
const MAX_BACKLOG: i64 = 500_000;
/// A topic lags when it has not reached where its end was this long ago.
const LAG_LIMIT: Duration = Duration::from_secs(30);
/// A partition stalls when it has records to give and gives none for this long.
const STALL_LIMIT: Duration = Duration::from_secs(30);
/// The most that a crash makes us read again. An event or a shutdown saves at once.
const SAVE_INTERVAL: Duration = Duration::from_secs(3_600);

/// The offsets that each partition holds.
pub type Retained = BTreeMap<i32, Range<i64>>;

/// Why a checkpoint is taken, from the least that it must hold to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Routine,
    Heartbeat,
    Parting,
}

pub struct Watch<'a> {
    topic: String,
    options: &'a Options,
    engine: TopicEngine,
    cursors: BTreeMap<i32, Cursor>,
    pub has_max_silence: bool,
    goals_set_at: Instant,
    /// All that the topic held at this time has been read. `None` until the first backlog is.
    caught_up_to: Option<Instant>,
    open_window_judged_at: Option<Instant>,
    /// Since the state was last saved.
    has_changed: bool,
    /// `None` asks for a save at the next checkpoint.
    saved_at: Option<Instant>,
    published: Option<TopicStatus>,
    /// The highest offsets ever published, below which a replay after a crash must not take the status.
    judged_through: Offsets,
}

struct Cursor {
    next: i64,
    end: i64,
    /// An earlier end. Reaching it shows that we keep up, which a busy partition's present end never would.
    goal: i64,
    clock: PartitionClock,
    is_fetching: bool,
    /// `next` as of the last tick.
    ticked: i64,
    moved_at: Instant,
    stuck_since: Option<Instant>,
    /// As of the last tick, and false if the end could not be looked up then.
    is_at_end: bool,
    is_idle: bool,
}

impl<'a> Watch<'a> {
    /// Starts on a topic that has no checkpoint.
    pub fn first_sight(name: TopicName, options: &'a Options, retained: &Retained) -> Self {
        let rules = options.config.rules_for(&name.topic, options.window);
        let mut engine = TopicEngine::new(name.clone(), rules, fastrand::u64(1..));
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
        let mut watch = Self::new(name.topic, options, engine, Offsets::new());
        watch.add_partitions(&starts);
        watch
    }

    pub fn resume(
        name: TopicName,
        options: &'a Options,
        state: TopicState,
        judged: Offsets,
        retained: &Retained,
    ) -> Self {
        info!(topic = %name.topic, "resuming from its checkpoint");
        let rules = options.config.rules_for(&name.topic, options.window);
        let mut watch = Self::new(name.topic.clone(), options, TopicEngine::restore(name, rules, state), judged);
        watch.add_partitions(retained);
        (watch.has_changed, watch.saved_at) = (false, Some(Instant::now()));
        watch
    }

    fn new(topic: String, options: &'a Options, engine: TopicEngine, judged_through: Offsets) -> Self {
        Self {
            has_max_silence: options.config.rules_for(&topic, options.window).max_silence.is_some(),
            topic,
            options,
            engine,
            cursors: BTreeMap::new(),
            goals_set_at: Instant::now(),
            caught_up_to: None,
            open_window_judged_at: None,
            has_changed: true,
            saved_at: None,
            published: None,
            judged_through,
        }
    }

    pub fn add_partitions(&mut self, retained: &Retained) {
        for (partition, range) in retained {
            let next = self.engine.add_partition(*partition, range.start);
            let cursor = Cursor {
                next,
                end: range.end,
                goal: range.end,
                clock: PartitionClock::default(),
                is_fetching: false,
                ticked: next,
                moved_at: Instant::now(),
                stuck_since: None,
                is_at_end: false,
                is_idle: false,
            };
            self.cursors.insert(*partition, cursor);
            self.skip_expired(*partition, range.start);
        }
        self.has_changed = true;
    }

    /// Moves up to the partition's `start`, and returns whether that skipped anything.
    pub fn skip_expired(&mut self, partition: i32, start: i64) -> bool {
        let Some(cursor) = self.cursors.get_mut(&partition).filter(|cursor| cursor.next < start) else { return false };
        warn!(topic = %self.topic, "offsets {} to {} of partition {partition} expired unread", cursor.next, start - 1);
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
        record.visit(&mut cursor.clock, now, |message| self.engine.push(message, Some(now)));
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
        for (partition, cursor) in &mut self.cursors {
            let is_done = self.options.exit_at_end && cursor.next >= cursor.end;
            match (cursor.is_fetching, !is_done && !self.engine.wants_pause(*partition)) {
                (false, true) => reader.start(&self.topic, *partition, cursor.next)?,
                (true, false) => reader.stop(&self.topic, *partition)?,
                _ => continue,
            }
            cursor.is_fetching = !cursor.is_fetching;
        }
        Ok(())
    }

    pub fn unassign(&self, reader: &Reader) -> Result<()> {
        let mut fetching = self.cursors.iter().filter(|(_, cursor)| cursor.is_fetching);
        fetching.try_for_each(|(partition, _)| reader.stop(&self.topic, *partition))
    }

    /// Takes the consumer's position, which passes transaction markers and aborted records that `push` never sees.
    pub fn advance(&mut self, partition: i32, position: i64) {
        if let Some(cursor) = self.cursors.get_mut(&partition) {
            cursor.next = cursor.next.max(if self.options.exit_at_end { position.min(cursor.end) } else { position });
        }
    }

    /// Takes stock, given `ends` that were just looked up. Under `-e` the first ones stand, and none are given.
    ///
    /// Unless the reader `ran_dry` since the last tick, a partition that gave nothing may only be waiting its turn.
    pub fn tick(&mut self, ends: Option<&Offsets>, ran_dry: bool, now: Instant) {
        let grace = if self.options.exit_at_end { Duration::ZERO } else { self.options.pace.idle_grace };
        let has_grown =
            |(partition, end): (&i32, &i64)| self.cursors.get(partition).is_some_and(|at| at.is_idle && at.next < *end);
        if ends.is_some_and(|ends| ends.iter().any(has_grown)) {
            self.wake(now);
        }
        for (partition, cursor) in &mut self.cursors {
            let fresh_end = ends.and_then(|ends| ends.get(partition)).copied();
            cursor.end = fresh_end.unwrap_or(cursor.end);
            let is_end_known = fresh_end.is_some() || self.options.exit_at_end;
            cursor.is_at_end = is_end_known && cursor.next >= cursor.end;
            let has_moved = cursor.next != std::mem::replace(&mut cursor.ticked, cursor.next);
            if has_moved {
                cursor.moved_at = now;
            }
            let is_stuck = ran_dry && cursor.is_fetching && !has_moved && !cursor.is_at_end;
            cursor.stuck_since = is_stuck.then(|| cursor.stuck_since.unwrap_or(now));
            if cursor.is_at_end && (has_moved || !cursor.is_idle) {
                cursor.is_idle = now.saturating_duration_since(cursor.moved_at) >= grace;
                if cursor.is_idle {
                    self.engine.mark_idle(*partition, cursor.end);
                }
            }
        }
        let are_ends_known = ends.is_some() || self.options.exit_at_end;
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
        let is_wanted = self.has_max_silence || !self.options.exit_at_end;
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
        let is_stalled = |cursor: &Cursor| cursor.stuck_since.is_some_and(|since| now - since > STALL_LIMIT);
        self.cursors.iter().filter(|(_, cursor)| is_stalled(cursor)).map(|(partition, _)| *partition).collect()
    }

    fn is_lagging(&self, now: Instant) -> bool {
        self.caught_up_to.is_none_or(|then| now.saturating_duration_since(then) > LAG_LIMIT)
    }

    fn status(&mut self, now: Instant, was_denied: bool) -> TopicStatus {
        let mut status = self.engine.status(wall_clock());
        for (partition, offset) in &status.judged_through {
            let highest = self.judged_through.entry(*partition).or_insert(*offset);
            *highest = (*highest).max(*offset);
        }
        status.judged_through.clone_from(&self.judged_through);
        if !self.stalled_partitions(now).is_empty() {
            status.state = if was_denied { Phase::Denied } else { Phase::Stalled };
        } else if self.is_lagging(now) {
            status.state = Phase::Lagging;
        }
        status
    }

    /// Adds what is due. If the checkpoint then fails, this watch must be dropped.
    pub fn contribute<'w>(&'w mut self, to: &mut Checkpoint<'w>, occasion: Occasion, was_denied: bool, now: Instant) {
        let events = self.engine.take_events();
        let status = self.status(now, was_denied);
        let previous = self.published.as_ref();
        if previous.map(|previous| previous.state) != Some(status.state) {
            info!(topic = %self.topic, "{}", status.state);
        }
        let is_news = previous.is_none_or(|old| *old != TopicStatus { updated_at: old.updated_at, ..status.clone() });
        if is_news || occasion != Occasion::Routine {
            to.statuses.push(status.clone());
            self.published = Some(status);
        }
        let is_overdue = self.saved_at.is_none_or(|then| now.saturating_duration_since(then) > SAVE_INTERVAL);
        // Without the state that raised them, a replay would publish the events again.
        if !events.is_empty() || (self.has_changed && (is_overdue || occasion == Occasion::Parting)) {
            (self.has_changed, self.saved_at) = (false, Some(now));
            to.states.push((&self.topic, self.engine.state()));
        }
        to.events.extend(events);
    }

    pub fn log_summary(&self) {
        let progress = self.engine.progress();
        let learning = progress.learning.map_or_else(String::new, |so_far| {
            let (windows, messages) = (so_far.windows, so_far.messages);
            format!("; not enough data yet: {windows} of {LEARNING_WINDOWS} windows, {messages} of {LEARNING_MESSAGES} messages")
        });
        info!(
            topic = %self.topic,
            "read {} messages ({} tombstones, {} undecodable, {} late) and closed {} windows{learning}",
            progress.messages, progress.tombstones, progress.undecodable, progress.late, progress.windows,
        );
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
