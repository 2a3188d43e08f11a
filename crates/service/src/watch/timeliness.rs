//! Keeps judging in step with the wall clock, and says why when it is not.

use std::time::{Duration, Instant};

use super::Watch;
use topicdrift_engine::Input;
use topicdrift_model::Offsets;

/// A topic lags when it has not reached where its end was this long ago, or a window has waited this long to close.
pub const LAG_LIMIT: Duration = Duration::from_secs(30);
/// A throttle is named as the cause of a lag for this long after it last applied.
const THROTTLE_MEMORY: Duration = Duration::from_secs(10);

/// A limit of ours that keeps a shard from reading.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Throttle {
    ReadRate,
    Memory,
}

/// How a shard's reading went since its last tick.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    /// A poll came back empty. Otherwise a partition that gave nothing may only be waiting its turn.
    pub ran_dry: bool,
    pub throttle: Option<Throttle>,
}

#[derive(Debug)]
pub struct Timeliness {
    goals_set_at: Instant,
    /// All that the topic held at this time has been read. `None` until the first backlog is.
    pub caught_up_to: Option<Instant>,
    are_ends_known: bool,
    throttled_at: Option<(Throttle, Instant)>,
    /// How far the engine has judged, and when that last moved or left nothing unjudged.
    judged: (Offsets, Instant),
    open_window_judged_at: Option<Instant>,
}

impl Timeliness {
    pub fn new(now: Instant) -> Self {
        Self {
            goals_set_at: now,
            caught_up_to: None,
            are_ends_known: true,
            throttled_at: None,
            judged: (Offsets::new(), now),
            open_window_judged_at: None,
        }
    }
}

impl Watch<'_> {
    /// Gives the engine the `ends` that were just looked up, and has it judge an open window that is idle or overdue.
    pub(super) fn keep_time(&mut self, ends: Option<&Offsets>, reading: Reading, now: Instant) {
        let is_live = !self.options.exit_at_end;
        let grace = if is_live { self.options.intervals.idle_grace } else { Duration::ZERO };
        let marks = Vec::from_iter(self.cursors.iter_mut().map(|(partition, cursor)| {
            let end = if is_live { ends.and_then(|ends| ends.get(partition)).copied() } else { Some(cursor.end) };
            cursor.tick(*partition, end, grace, reading.ran_dry, now)
        }));
        self.engine.handle(Input::Watermarks(&marks));
        self.time.are_ends_known = marks.iter().all(|mark| mark.end.is_some());
        self.time.throttled_at = reading.throttle.map(|throttle| (throttle, now)).or(self.time.throttled_at);
        if self.time.are_ends_known && self.cursors.values().all(|cursor| cursor.next >= cursor.goal) {
            self.reach_goals(now);
        }
        self.note_judgement(now);
        let has_rested =
            self.time.open_window_judged_at.is_none_or(|then| now.saturating_duration_since(then) >= grace);
        if self.is_idle() && has_rested {
            self.engine.handle(Input::Idle);
            self.time.open_window_judged_at = Some(now);
        } else if is_live && self.time.caught_up_to > Some(self.time.judged.1 + self.rules.window + grace) {
            self.engine.handle(Input::WindowOverdue);
        }
        self.note_judgement(now);
    }

    fn note_judgement(&mut self, now: Instant) {
        let judged = &self.engine.state().judged_through;
        let has_unjudged = self.cursors.iter().any(|(partition, cursor)| judged.get(partition) < Some(&cursor.next));
        if *judged != self.time.judged.0 {
            self.time.judged.0.clone_from(judged);
        } else if has_unjudged && self.time.caught_up_to.is_some() {
            return;
        }
        self.time.judged.1 = now;
    }

    fn reach_goals(&mut self, now: Instant) {
        let is_at_end = self.cursors.values().all(|cursor| cursor.is_at_end);
        let reached = if is_at_end { now } else { self.time.goals_set_at };
        let had_caught_up = self.time.caught_up_to.replace(reached).is_some();
        if !had_caught_up && self.has_changed {
            // Save now, so that a crash does not make us read the backlog again.
            self.saved_at = None;
        }
        self.cursors.values_mut().for_each(|cursor| cursor.goal = cursor.end);
        self.time.goals_set_at = now;
    }

    pub(super) fn is_behind(&self, now: Instant) -> bool {
        self.time.caught_up_to.is_none_or(|then| now.saturating_duration_since(then) > LAG_LIMIT)
    }

    /// Why the topic lags, if it does. The text has no figure, since every change in it would publish a status.
    pub(super) fn lag_reason(&self, now: Instant) -> Option<&'static str> {
        if !self.is_behind(now) {
            let patience = self.rules.window + LAG_LIMIT;
            if self.cursors.values().any(|cursor| cursor.is_blocked_for(patience, now)) {
                return Some("a producer's transaction stays open, and hides the records that have come since");
            }
            let is_held_up = now.saturating_duration_since(self.time.judged.1) > patience;
            return (is_held_up && !self.probing.is_on)
                .then_some("its open window is overdue, and cannot be closed yet");
        }
        let throttle =
            self.time.throttled_at.filter(|(_, then)| now.saturating_duration_since(*then) < THROTTLE_MEMORY);
        Some(match throttle {
            _ if !self.time.are_ends_known => "the brokers do not say where all of its partitions end",
            Some((Throttle::ReadRate, _)) => "reading is held to --max-read-rate; raise that, or add replicas",
            Some((Throttle::Memory, _)) => {
                "reading is held back for want of memory; raise --max-memory, or add replicas"
            }
            None if self.time.caught_up_to.is_none() => "its backlog is being read",
            None => "records have come faster than they could be read and judged",
        })
    }
}
