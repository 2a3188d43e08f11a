//! The records of one partition that wait for their window.

use std::collections::VecDeque;

use crate::model::{Message, OwnedMessage, Timestamp};

/// A jump in time is believed once two of this many following records agree with it.
const WITNESSES: usize = 4;
/// A lane asks for a pause at this size, and for more at half of it.
const FULL_BYTES: usize = 4 << 20;

pub enum Next {
    /// More must arrive before anything can be said.
    Unknown,
    /// The partition has nothing for now.
    Nothing,
    /// The time by which the first waiting record is placed.
    At(Timestamp),
}

#[derive(Debug)]
pub struct Lane {
    /// The offset after the last record that was offered.
    pub expected: i64,
    waiting: VecDeque<OwnedMessage>,
    bytes: usize,
    full: bool,
    idle: bool,
}

impl Lane {
    pub fn new(offset: i64) -> Self {
        Self { expected: offset, waiting: VecDeque::new(), bytes: 0, full: false, idle: false }
    }

    pub fn uncounted(&self) -> i64 {
        self.waiting.front().map_or(self.expected, |record| record.position.offset)
    }

    /// A lane that still needs witnesses is never full, or huge records would stall it.
    pub fn is_full(&self) -> bool {
        self.full && self.is_ahead()
    }

    /// Whether it has all that it needs to place its first record.
    pub fn is_ahead(&self) -> bool {
        self.waiting.len() > WITNESSES
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Moves past a record that is not to be counted.
    pub fn pass_over(&mut self, offset: i64) {
        if offset >= self.expected {
            (self.expected, self.idle) = (offset + 1, false);
        }
    }

    pub fn mark_idle(&mut self, end: i64) {
        self.idle = true;
        self.expected = self.expected.max(end);
    }

    pub fn mark_busy(&mut self) {
        self.idle = false;
    }

    /// Returns true if the record needs no holding.
    pub fn offer(&mut self, message: &Message<'_>, fits_open_window: bool) -> bool {
        if message.position.offset < self.expected {
            return false;
        }
        (self.expected, self.idle) = (message.position.offset + 1, false);
        if fits_open_window && self.waiting.is_empty() {
            return true;
        }
        self.bytes += message.size();
        self.full |= self.bytes > FULL_BYTES;
        self.waiting.push_back(message.into());
        false
    }

    pub fn pop(&mut self) -> Option<OwnedMessage> {
        let record = self.waiting.pop_front()?;
        if self.waiting.is_empty() {
            // A catch-up would otherwise leave every partition its largest buffer.
            self.waiting.shrink_to(4 * WITNESSES);
        }
        self.bytes -= record.view().size();
        self.full &= self.bytes > FULL_BYTES / 2;
        Some(record)
    }

    /// Records from `barrier` on count as not yet there.
    pub fn next(&self, barrier: Option<i64>) -> Next {
        if barrier.is_some_and(|barrier| self.uncounted() >= barrier) {
            return Next::Nothing;
        }
        let Some(head) = self.waiting.front() else { return if self.idle { Next::Nothing } else { Next::Unknown } };
        if self.waiting.len() <= WITNESSES && !self.idle {
            return Next::Unknown;
        }
        let mut latest = [None; 2];
        for witness in self.waiting.iter().skip(1).take(WITNESSES) {
            let time = Some(witness.position.timestamp);
            latest = [latest[0].max(time), latest[1].max(latest[0].min(time))];
        }
        let own = head.position.timestamp;
        Next::At(latest[1].or(latest[0]).map_or(own, |vouched| own.min(vouched)))
    }
}
