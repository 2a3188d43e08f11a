//! Cuts a topic's partitions into windows of record time.
//!
//! A window is one range of offsets in each partition, whatever the order in which partitions arrive: a record past
//! the open window waits in its partition's lane until every other partition has passed the window too, or is idle.

mod lane;

use std::collections::BTreeMap;

use crate::model::{Message, Offsets, OwnedMessage, Position, Span, Timestamp};
use lane::{Lane, Next};

/// A record dated this far past the wall clock cannot move a window.
const FUTURE_SLACK_MILLIS: i64 = 60_000;

/// What the windows ask of their owner next.
#[derive(Debug)]
pub enum Step {
    /// Count this record in the open window.
    Count(OwnedMessage),
    /// The open window is complete.
    Close(Span),
    /// Everything that was to be learned in silence has been counted.
    EndOfBacklog,
}

#[derive(Debug)]
pub struct Windows {
    width: i64,
    start: Option<Timestamp>,
    lanes: BTreeMap<i32, Lane>,
    /// Records from these offsets on wait until all before them are counted.
    backlog_ends: Option<Offsets>,
    now: Option<Timestamp>,
}

impl Windows {
    pub fn new(width: i64, start: Option<Timestamp>) -> Self {
        Self {
            width,
            start: start.map(|start| start.floor(width)),
            lanes: BTreeMap::new(),
            backlog_ends: None,
            now: None,
        }
    }

    pub fn open(&self) -> Option<Span> {
        self.start.map(|start| Span { start, end: Timestamp(start.0.saturating_add(self.width)) })
    }

    pub fn add_partition(&mut self, partition: i32, offset: i64) -> i64 {
        self.lanes.entry(partition).or_insert_with(|| Lane::new(offset)).expected
    }

    pub fn hold_back_from(&mut self, ends: Offsets) {
        self.backlog_ends = Some(ends);
    }

    /// For each partition, the first offset not yet counted.
    pub fn offsets(&self) -> Offsets {
        self.lanes.iter().map(|(partition, lane)| (*partition, lane.uncounted())).collect()
    }

    pub fn wants_pause(&self, partition: i32) -> bool {
        self.lanes.get(&partition).is_some_and(Lane::is_full)
    }

    /// Whether a partition could be paused without holding up the open window.
    pub fn is_ahead(&self, partition: i32) -> bool {
        self.lanes.get(&partition).is_some_and(Lane::is_ahead)
    }

    pub fn held_bytes(&self) -> usize {
        self.lanes.values().map(Lane::bytes).sum()
    }

    /// Whether a time lies too far past the wall clock to move a window.
    pub fn is_future(&self, time: Timestamp) -> bool {
        time > self.horizon()
    }

    fn horizon(&self) -> Timestamp {
        self.now.map_or(Timestamp::LATEST, |now| Timestamp(now.0 + FUTURE_SLACK_MILLIS))
    }

    pub fn pass_over(&mut self, at: Position) {
        self.lanes.entry(at.partition).or_insert_with(|| Lane::new(at.offset)).pass_over(at.offset);
    }

    pub fn mark_idle(&mut self, partition: i32, end: i64) {
        self.lanes.entry(partition).or_insert_with(|| Lane::new(end)).mark_idle(end);
    }

    pub fn mark_all_busy(&mut self) {
        self.lanes.values_mut().for_each(Lane::mark_busy);
    }

    /// Returns true if the caller is to count the record now. Otherwise it is a duplicate, or comes back from `step`.
    pub fn offer(&mut self, message: &Message<'_>, now: Option<Timestamp>) -> bool {
        self.now = now;
        let at = message.position;
        let in_window = self.open().is_some_and(|open| at.timestamp < open.end);
        let in_turn = self.backlog_end(at.partition).is_none_or(|end| at.offset < end);
        self.lanes.entry(at.partition).or_insert_with(|| Lane::new(at.offset)).offer(message, in_window && in_turn)
    }

    fn backlog_end(&self, partition: i32) -> Option<i64> {
        self.backlog_ends.as_ref().map(|ends| ends.get(&partition).copied().unwrap_or(0))
    }

    pub fn step(&mut self) -> Option<Step> {
        let open = self.open();
        let horizon = self.horizon();
        let (mut earliest, mut waiting) = (None::<Timestamp>, false);
        for (partition, lane) in &mut self.lanes {
            let barrier = self.backlog_ends.as_ref().map(|ends| ends.get(partition).copied().unwrap_or(0));
            match lane.next(barrier) {
                Next::Unknown => waiting = true,
                Next::Nothing => {}
                Next::At(time) if open.is_some_and(|open| time < open.end || time > horizon) => {
                    return lane.pop().map(Step::Count);
                }
                Next::At(time) => earliest = Some(earliest.map_or(time, |earliest| earliest.min(time))),
            }
        }
        if waiting {
            return None;
        }
        let Some(earliest) = earliest else { return self.backlog_ends.take().map(|_| Step::EndOfBacklog) };
        self.start = Some(earliest.min(horizon).floor(self.width));
        open.map(Step::Close).or_else(|| self.step())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offsets counted in each window of width 10, as (partition, offset).
    fn cut(partitions: &[&[i64]], order: &mut fastrand::Rng) -> Vec<Vec<(i32, i64)>> {
        let mut windows = Windows::new(10, None);
        let mut cuts = vec![Vec::new()];
        let mut turns: Vec<usize> =
            partitions.iter().enumerate().flat_map(|(index, times)| vec![index; times.len() + 1]).collect();
        order.shuffle(&mut turns);
        let mut next: Vec<i64> = (0..partitions.len()).map(|index| windows.add_partition(index as i32, 0)).collect();
        for index in turns {
            let (partition, offset) = (index as i32, next[index]);
            next[index] += 1;
            match partitions[index].get(offset as usize) {
                None => windows.mark_idle(partition, offset),
                Some(time) => {
                    let position = Position { timestamp: Timestamp(*time), partition, offset };
                    if windows.offer(&Message { position, key: None, value: None, headers: &[] }, None) {
                        cuts.last_mut().unwrap().push((partition, offset));
                    }
                }
            }
            while let Some(step) = windows.step() {
                match step {
                    Step::Count(record) => {
                        cuts.last_mut().unwrap().push((record.position.partition, record.position.offset))
                    }
                    Step::Close(_) | Step::EndOfBacklog => cuts.push(Vec::new()),
                }
            }
        }
        cuts.iter_mut().for_each(|cut| cut.sort_unstable());
        cuts
    }

    #[test]
    fn windows_do_not_depend_on_how_partitions_interleave() {
        let partitions: [&[i64]; 3] = [&[1, 2, 11, 12, 3, 25, 41, 42], &[5, 31, 32, 33], &[]];
        let first = cut(&partitions, &mut fastrand::Rng::with_seed(0));
        assert_eq!(first.iter().map(Vec::len).collect::<Vec<_>>(), [3, 3, 1, 3, 2]);
        for seed in 1..200 {
            assert_eq!(cut(&partitions, &mut fastrand::Rng::with_seed(seed)), first, "seed {seed}");
        }
    }

    #[test]
    fn a_stray_time_moves_nothing_and_a_confirmed_jump_does() {
        let sizes =
            |times: &[i64]| cut(&[times], &mut fastrand::Rng::with_seed(0)).iter().map(Vec::len).collect::<Vec<_>>();
        assert_eq!(sizes(&[1, 9_000, 2, 3, 4, 5, 11, 12]), [6, 2]);
        assert_eq!(sizes(&[1, 2, 9_000, 9_001, 9_002, 9_003, 9_004]), [2, 5]);
    }
}
