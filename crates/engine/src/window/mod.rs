//! Cuts a topic's partitions into windows of record time.
//!
//! A window is one range of offsets in each partition, whatever the order in which partitions are fetched: a record
//! past the open window waits in its partition's reorder buffer until all others have passed the window too.
//!
//! A partition that has been read to its end holds no window open. The broker's end offsets bound the wait: once a
//! record has been at the broker for a grace period, and all that came up to then has been read, the window moves on
//! to it. What a partition sends for an earlier time after that counts in the open window, and so by its arrival.

mod buffer;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use buffer::{NextTime, ReorderBuffer};
use topicdrift_model::{Message, Offsets, OwnedMessage, Position, Span, Timestamp};

/// A record dated this far past the wall clock cannot move a window.
const FUTURE_SLACK_MILLIS: i64 = 60_000;
/// What one topic's reorder buffers may hold between them. Each partition has an equal share.
const MAX_BUFFERED_BYTES: usize = 64 << 20;

/// Whether a partition needs fetching.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backpressure {
    /// The open window waits for its next records.
    None,
    /// It is past the open window, so pausing it would hold up nothing.
    Ahead,
    /// It is so far ahead that it should be paused.
    Full,
}

/// What the windows ask of their owner next.
#[derive(Debug)]
pub enum Step {
    /// Count this record in the open window.
    Count(OwnedMessage),
    /// The open window is complete.
    Close(Span),
    /// Everything before the barrier has been counted.
    EndOfBacklog,
}

/// What is known of one partition of a live topic.
#[derive(Debug, Clone, Copy)]
pub struct Watermark {
    pub partition: i32,
    /// The offset to be read next. It moves over transaction markers, which give no record.
    pub read: i64,
    /// Where the partition ends now, if the broker has said.
    pub end: Option<i64>,
    /// Where it ended a grace period ago, if that is known.
    pub settled: Option<i64>,
}

#[derive(Debug)]
pub struct Windows {
    width: i64,
    start: Option<Timestamp>,
    buffers: BTreeMap<i32, ReorderBuffer>,
    /// Records from these offsets on wait until all before them are counted.
    backlog_ends: Option<Offsets>,
    now: Option<Timestamp>,
    /// Partitions whose first waiting record may belong to the open window.
    unchecked: Vec<i32>,
    /// Whether anything has happened that could let the window move.
    may_move: bool,
}

impl Windows {
    pub fn new(width: i64, start: Option<Timestamp>) -> Self {
        let (buffers, backlog_ends, now, unchecked, may_move) = Default::default();
        Self { width, start: start.map(|start| start.floor(width)), buffers, backlog_ends, now, unchecked, may_move }
    }

    pub fn open(&self) -> Option<Span> {
        self.start.map(|start| Span { start, end: Timestamp(start.0.saturating_add(self.width)) })
    }

    pub fn add_partition(&mut self, partition: i32, offset: i64) {
        self.buffer(partition, offset);
    }

    pub fn next_offset(&self, partition: i32) -> i64 {
        self.buffers.get(&partition).map_or(0, |buffer| buffer.expected)
    }

    fn buffer(&mut self, partition: i32, first_offset: i64) -> &mut ReorderBuffer {
        let ends = &self.backlog_ends;
        self.buffers.entry(partition).or_insert_with(|| ReorderBuffer::new(first_offset, barrier(ends, partition)))
    }

    pub fn hold_back_from(&mut self, ends: Offsets) {
        self.set_barriers(Some(ends));
    }

    fn set_barriers(&mut self, ends: Option<Offsets>) {
        self.buffers.iter_mut().for_each(|(partition, buffer)| buffer.barrier = barrier(&ends, *partition));
        self.backlog_ends = ends;
        self.recheck_all();
    }

    /// For each partition, the first offset not yet counted.
    pub fn offsets(&self) -> Offsets {
        self.buffers.iter().map(|(partition, buffer)| (*partition, buffer.uncounted())).collect()
    }

    /// How many offsets before the barrier have yet to be counted, if there is one.
    pub fn left_of_backlog(&self) -> Option<i64> {
        self.buffers.values().map(|buffer| Some((buffer.barrier? - buffer.uncounted()).max(0))).sum()
    }

    pub fn backpressure(&self, partition: i32) -> Backpressure {
        self.buffers.get(&partition).map_or(Backpressure::None, ReorderBuffer::backpressure)
    }

    pub fn has_waiting_records(&self) -> bool {
        self.buffers.values().any(|buffer| buffer.head().is_some())
    }

    /// Whether a record of a live topic was read within the grace period of its arrival.
    pub fn is_recent(&self, at: Position) -> bool {
        self.buffers.get(&at.partition).and_then(|buffer| buffer.settled).is_some_and(|settled| at.offset >= settled)
    }

    /// Whether a window ended about now by the wall clock, which one of a file or of a backlog did not.
    pub fn has_just_ended(&self, window: Span) -> bool {
        self.now.is_some_and(|now| now.0.abs_diff(window.end.0) <= FUTURE_SLACK_MILLIS.unsigned_abs())
    }

    /// Whether a time lies too far past the wall clock to move a window.
    pub fn is_future(&self, time: Timestamp) -> bool {
        time > self.horizon()
    }

    fn horizon(&self) -> Timestamp {
        self.now.map_or(Timestamp::LATEST, |now| Timestamp(now.0 + FUTURE_SLACK_MILLIS))
    }

    fn fits_open_window(&self, time: Timestamp) -> bool {
        self.open().is_some_and(|open| time < open.end || self.is_future(time))
    }

    /// Moves past a record that is not to be counted.
    pub fn pass_over(&mut self, at: Position) {
        self.buffer(at.partition, at.offset).skip_to(at.offset + 1);
    }

    /// For a file, in which it is known that a partition has nothing more for now.
    pub fn mark_idle(&mut self, partition: i32, end: i64) {
        self.buffer(partition, end).mark_idle(end);
        self.recheck(partition);
    }

    /// Takes how far each partition has been read. To be followed by `step`, and then by `take_ends`.
    pub fn take_positions(&mut self, marks: &[Watermark]) {
        marks.iter().for_each(|mark| self.buffer(mark.partition, mark.read).skip_to(mark.read));
        self.recheck_all();
    }

    /// Takes newer ends, unless the earlier ones are still being read up to. A reader that is always a little behind
    /// would never reach the newest ends of all partitions at once.
    pub fn take_ends(&mut self, marks: &[Watermark]) {
        let is_short = |buffer: &ReorderBuffer| buffer.end.is_some() && matches!(buffer.next(), NextTime::Unknown);
        if self.buffers.values().any(is_short) {
            return;
        }
        for mark in marks {
            let buffer = self.buffer(mark.partition, mark.read);
            (buffer.end, buffer.settled) = (mark.end, mark.settled);
        }
        self.recheck_all();
    }

    fn recheck(&mut self, partition: i32) {
        self.unchecked.push(partition);
        self.may_move = true;
    }

    fn recheck_all(&mut self) {
        self.unchecked.clear();
        self.unchecked.extend(self.buffers.keys().rev());
        self.may_move = true;
    }

    /// Returns true if the caller is to count the record now. Otherwise it is a duplicate, or comes back from `step`.
    /// Either way `step` is to be called next.
    pub fn offer(&mut self, message: &Message<'_>, now: Option<Timestamp>) -> bool {
        self.now = now;
        let at = message.position;
        let (fits, partitions) = (self.fits_open_window(at.timestamp), self.buffers.len());
        let buffer = self.buffer(at.partition, at.offset);
        if at.offset < buffer.expected {
            return false;
        }
        buffer.skip_to(at.offset + 1);
        if fits && buffer.head().is_none() && buffer.is_before_barrier(at.offset) {
            let has_reached_a_limit = [buffer.end, buffer.barrier].contains(&Some(buffer.expected));
            self.may_move |= has_reached_a_limit;
            return true;
        }
        let was_ahead = buffer.is_ahead();
        buffer.hold(message, partitions);
        if !was_ahead {
            self.recheck(at.partition);
        }
        false
    }

    #[inline]
    pub fn step(&mut self) -> Option<Step> {
        if !self.may_move {
            return None;
        }
        let step = self.next_due_record().map(Step::Count).or_else(|| self.move_on());
        self.may_move = step.is_some();
        step
    }

    fn next_due_record(&mut self) -> Option<OwnedMessage> {
        while let Some(partition) = self.unchecked.last() {
            let buffer = &self.buffers[partition];
            let head = buffer.head().filter(|head| buffer.is_before_barrier(head.offset));
            let is_due = head.is_some_and(|head| self.fits_open_window(head.timestamp))
                || matches!(buffer.next(), NextTime::Certain(Some(time)) | NextTime::SoFar(Some(time)) if self.fits_open_window(time));
            if is_due {
                let partitions = self.buffers.len();
                return self.buffers.get_mut(partition)?.pop(partitions);
            }
            self.unchecked.pop();
        }
        None
    }

    /// Opens the window of the earliest waiting record, if nothing more can be expected for the open one.
    fn move_on(&mut self) -> Option<Step> {
        let (mut earliest, mut is_certain) = (None::<Timestamp>, true);
        for buffer in self.buffers.values() {
            let time = match buffer.next() {
                NextTime::Unknown => return None,
                NextTime::Certain(time) => time,
                NextTime::SoFar(time) => {
                    is_certain = false;
                    time
                }
            };
            earliest = earliest.into_iter().chain(time).min();
        }
        if !is_certain && !self.buffers.values().any(ReorderBuffer::has_settled_head) {
            return None;
        }
        let Some(earliest) = earliest else {
            self.backlog_ends.as_ref()?;
            self.set_barriers(None);
            return Some(Step::EndOfBacklog);
        };
        let closed = self.open();
        self.recheck_all();
        // The wall clock may have been set back, which makes a record that waited one from the future.
        if self.fits_open_window(earliest) {
            return self.step();
        }
        self.start = Some(earliest.min(self.horizon()).floor(self.width));
        closed.map(Step::Close).or_else(|| self.step())
    }
}

/// A partition that the backlog lacks was added later, so all of it lies past the barrier.
fn barrier(ends: &Option<Offsets>, partition: i32) -> Option<i64> {
    ends.as_ref().map(|ends| ends.get(&partition).copied().unwrap_or(0))
}
