//! One partition's reorder buffer: the records that wait for a later window.

use std::collections::VecDeque;

use super::{Backpressure, MAX_BUFFERED_BYTES};
use topicdrift_model::{Message, OwnedMessage, Position, Timestamp};

/// A jump in time is believed once two of this many following records agree with it.
const LOOKAHEAD: usize = 4;

/// What a buffer can say of the time of its next record.
pub enum NextTime {
    /// More must be read before anything can be said.
    Unknown,
    /// This much is final: the buffer has enough lookahead, or no more records will come.
    Certain(Option<Timestamp>),
    /// All that the broker had at the last lookup has been read, but a producer may be about to send more.
    SoFar(Option<Timestamp>),
}

#[derive(Debug)]
pub struct ReorderBuffer {
    /// The offset after the last record that was offered.
    pub expected: i64,
    /// Records from this offset on count as not yet there.
    pub barrier: Option<i64>,
    /// Where the partition ended at a recent lookup.
    pub end: Option<i64>,
    /// Records before this offset were at the broker a grace period before that lookup.
    pub settled: Option<i64>,
    waiting: VecDeque<OwnedMessage>,
    bytes: usize,
    full: bool,
    idle: bool,
}

impl ReorderBuffer {
    pub fn new(offset: i64, barrier: Option<i64>) -> Self {
        let (waiting, bytes, full, idle) = Default::default();
        Self { expected: offset, barrier, end: None, settled: None, waiting, bytes, full, idle }
    }

    pub fn head(&self) -> Option<Position> {
        self.waiting.front().map(|record| record.position)
    }

    pub fn uncounted(&self) -> i64 {
        self.head().map_or(self.expected, |head| head.offset)
    }

    /// A buffer that still needs lookahead is never full, or huge records would stall it.
    pub fn backpressure(&self) -> Backpressure {
        match (self.is_ahead(), self.full) {
            (false, _) => Backpressure::None,
            (true, false) => Backpressure::Ahead,
            (true, true) => Backpressure::Full,
        }
    }

    /// Whether it has all that it needs to place its first record.
    pub fn is_ahead(&self) -> bool {
        self.waiting.len() > LOOKAHEAD
    }

    pub fn is_before_barrier(&self, offset: i64) -> bool {
        self.barrier.is_none_or(|barrier| offset < barrier)
    }

    pub fn has_settled_head(&self) -> bool {
        self.head().is_some_and(|head| Some(head.offset) < self.settled && self.is_before_barrier(head.offset))
    }

    /// Moves past offsets that hold nothing to count, up to `next`.
    pub fn skip_to(&mut self, next: i64) {
        if next > self.expected {
            (self.expected, self.idle) = (next, false);
        }
    }

    pub fn mark_idle(&mut self, end: i64) {
        self.skip_to(end);
        self.idle = true;
    }

    /// It is full once it passes its share among `partitions`, until it has drained to half of that.
    pub fn hold(&mut self, message: &Message<'_>, partitions: usize) {
        self.bytes += message.size();
        self.full |= self.bytes * partitions > MAX_BUFFERED_BYTES;
        self.waiting.push_back(message.into());
    }

    pub fn pop(&mut self, partitions: usize) -> Option<OwnedMessage> {
        let record = self.waiting.pop_front()?;
        if self.waiting.is_empty() {
            // A catch-up would otherwise leave every partition its largest buffer.
            self.waiting.shrink_to(4 * LOOKAHEAD);
        }
        self.bytes -= record.view().size();
        self.full &= self.bytes * partitions > MAX_BUFFERED_BYTES / 2;
        Some(record)
    }

    pub fn next(&self) -> NextTime {
        if self.is_ahead() || self.idle || !self.is_before_barrier(self.expected) {
            NextTime::Certain(self.head_time())
        } else if self.end.is_some_and(|end| self.expected >= end) {
            NextTime::SoFar(self.head_time())
        } else {
            NextTime::Unknown
        }
    }

    /// The first waiting record's time, or an earlier one if the records after it do not bear that out.
    fn head_time(&self) -> Option<Timestamp> {
        let positions = self.waiting.iter().map(|record| record.position);
        let mut times = positions.take_while(|at| self.is_before_barrier(at.offset)).map(|at| at.timestamp);
        let (own, mut latest) = (times.next()?, [None; 2]);
        for time in times.take(LOOKAHEAD).map(Some) {
            latest = [latest[0].max(time), latest[1].max(latest[0].min(time))];
        }
        Some(latest[1].or(latest[0]).map_or(own, |confirmed| own.min(confirmed)))
    }
}
