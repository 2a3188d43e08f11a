//! How far one partition has been read, and whether it is idle, stuck or waiting for a schema.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use super::{parked::End, schemas::Held};
use crate::{kafka::PartitionClock, service::clock};

/// A partition stalls when it has records to give and gives none for this long.
pub const STALL_LIMIT: Duration = Duration::from_secs(30);

pub struct Cursor {
    pub next: i64,
    pub end: i64,
    /// An earlier end. Reaching it shows that we keep up, which a busy partition's present end never would.
    pub goal: i64,
    pub clock: PartitionClock,
    pub is_fetching: bool,
    /// The consumer may have stopped, or be at another offset than `next`.
    pub must_restart: bool,
    /// The record at `next`, while it waits for its schema.
    pub held: Option<Held>,
    /// `next` as of the last tick.
    ticked: i64,
    pub moved_at: Instant,
    /// Where it ended while its topic was parked.
    expected_end: Option<End>,
    pub stuck_since: Option<Instant>,
    /// As of the last tick, and false if the end could not be looked up then.
    pub is_at_end: bool,
    pub is_idle: bool,
}

impl Cursor {
    pub fn new(unread: Range<i64>) -> Self {
        Self {
            next: unread.start,
            end: unread.end,
            goal: unread.end,
            clock: PartitionClock::default(),
            is_fetching: false,
            must_restart: false,
            held: None,
            ticked: unread.start,
            moved_at: clock::now(),
            expected_end: None,
            stuck_since: None,
            is_at_end: false,
            is_idle: false,
        }
    }

    /// An end that stood still while nobody was reading has served that much of its grace period.
    pub fn expect_end(&mut self, end: End) {
        self.expected_end = Some(end);
        self.note_move(self.moved_at);
    }

    pub fn is_as_expected(&self) -> bool {
        self.expected_end.is_some_and(|end| (end.offset, end.offset) == (self.next, self.end))
    }

    fn note_move(&mut self, now: Instant) {
        self.moved_at = self.expected_end.filter(|_| self.is_as_expected()).map_or(now, |end| end.since);
    }

    /// Takes the partition's `end`, if it is known, and returns whether windows may now stop waiting for it.
    pub fn tick(&mut self, end: Option<i64>, grace: Duration, ran_dry: bool, now: Instant) -> bool {
        self.end = end.unwrap_or(self.end);
        self.is_at_end = end.is_some() && self.next >= self.end && self.held.is_none();
        let has_moved = self.next != std::mem::replace(&mut self.ticked, self.next);
        if has_moved {
            self.note_move(now);
        }
        let is_stuck = ran_dry && self.is_fetching && !has_moved && !self.is_at_end;
        self.stuck_since = is_stuck.then(|| self.stuck_since.unwrap_or(now));
        let may_turn_idle = self.is_at_end && (has_moved || !self.is_idle);
        if may_turn_idle {
            self.is_idle = now.saturating_duration_since(self.moved_at) >= grace;
        }
        may_turn_idle && self.is_idle
    }

    pub fn is_stalled(&self, now: Instant) -> bool {
        self.stuck_since.is_some_and(|since| now - since > STALL_LIMIT)
    }
}
