//! What happens on the watched cluster. It is the same in every schedule of one story.

use std::{collections::BTreeMap, ops::Range, rc::Rc};

use topicdrift_kafka::{Listing, Partition};
use topicdrift_model::{Offsets, Timestamp};

pub const STORIES: u64 = 24;
/// The first has a baseline. The second is first seen during a schedule, and is so quiet that its windows are gathered.
pub const TOPICS: [&str; 2] = ["orders", "refunds"];
pub const CONFIG: &str = "topics: [{match: '*', window: 1h, fields: {n: {arithmetic: true}}}, \
                                   {match: refunds, fields: {n: {required: true}}}]";
const HOUR: i64 = 3_600_000;
/// Before the schedule begins. They end four hours before a midnight.
const LEARNED_WINDOWS: i64 = 68;
const WINDOWS: i64 = 10;
const PER_WINDOW: [i64; 2] = [34, 4];
/// A Monday, at midnight.
const START: i64 = 1_772_409_600_000;
pub const NOW: Timestamp = Timestamp(START + 100 * HOUR);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Twist {
    None,
    /// Markers and aborted records leave holes among the offsets.
    Transactions,
    PartitionAdded,
    /// Records expire before anyone can read them.
    Expiry,
    Recreated,
    /// The new log is already longer than the old, so that nothing but its id gives it away.
    RecreatedLonger,
}

#[derive(Debug, Clone, Copy)]
pub struct Story {
    pub twist: Twist,
    /// Whether the operator, having muted the new field, accepts it too.
    pub accepts: bool,
    quoted_in: i64,
}

/// The window before which the twist comes, once all earlier ones have been judged.
const TWIST_AT: i64 = 2;

impl Story {
    pub fn new(number: u64) -> Self {
        use Twist::*;
        let twist = [None, Transactions, PartitionAdded, Expiry, Recreated, RecreatedLonger][number as usize % 6];
        Self { twist, accepts: number / 6 % 2 == 1, quoted_in: TWIST_AT + (number / 12 % 2) as i64 }
    }

    /// Whether a crash can make it impossible to read again what had been judged.
    pub fn loses_records(&self) -> bool {
        matches!(self.twist, Twist::Expiry | Twist::Recreated | Twist::RecreatedLonger)
    }

    fn value(&self, topic: usize, window: i64, index: i64) -> String {
        match (topic, index % 7 + 1) {
            (0, n) if window == self.quoted_in && index % 3 == 0 => format!(r#"{{"n":"{n}","new":true}}"#),
            (0, n) if window >= 0 => format!(r#"{{"n":{n},"new":true}}"#),
            (1, _) if window == 5 && index == 1 => "{}".into(),
            (_, n) => format!(r#"{{"n":{n}}}"#),
        }
    }
}

#[derive(Clone, Default)]
pub struct SourcePartition {
    pub start: i64,
    /// The offset of the first slot. A slot with nothing is a marker or an aborted record.
    base: i64,
    slots: Vec<Option<(i64, Rc<[u8]>)>>,
}

impl SourcePartition {
    pub fn held(&self) -> Range<i64> {
        self.start..self.base + self.slots.len() as i64
    }

    /// A timestamp and a value.
    pub fn at(&self, offset: i64) -> Option<&(i64, Rc<[u8]>)> {
        self.slots.get(usize::try_from(offset - self.base).ok()?)?.as_ref()
    }
}

#[derive(Clone)]
pub struct SourceTopic {
    pub generation: u32,
    pub partitions: Vec<SourcePartition>,
    pub messages: u64,
}

#[derive(Clone)]
pub struct Source {
    pub story: Story,
    pub topics: BTreeMap<&'static str, SourceTopic>,
    next_window: i64,
}

impl Source {
    /// With what is learned before any schedule.
    pub fn new(story: Story) -> Self {
        let mut source = Self { story, topics: BTreeMap::new(), next_window: 0 };
        (-LEARNED_WINDOWS..0).for_each(|window| source.write(0, window));
        source
    }

    /// Every schedule copies the source, and none reads again what is older than the last windows.
    pub fn drop_learned(&mut self) {
        for partition in self.topics.values_mut().flat_map(|log| &mut log.partitions) {
            partition.base +=
                partition.slots.drain(..partition.slots.len() - 2 * PER_WINDOW[0] as usize).count() as i64;
        }
    }

    pub fn is_over(&self) -> bool {
        self.next_window == WINDOWS
    }

    /// A loss must not take records that some schedules have read and others have not.
    pub fn must_wait_for_judgement(&self) -> bool {
        self.next_window == TWIST_AT && self.story.loses_records()
    }

    pub fn write_next_window(&mut self) {
        let window = self.next_window;
        self.next_window += 1;
        if let Some(orders) = self.topics.get_mut(TOPICS[0]).filter(|_| window == TWIST_AT) {
            let beyond = orders.partitions.iter().map(|partition| partition.held().end + 5).max().unwrap_or(0);
            let from = |base| vec![SourcePartition { start: base, base, slots: Vec::new() }; 2];
            match self.story.twist {
                Twist::None | Twist::Transactions => {}
                Twist::PartitionAdded => orders.partitions.push(SourcePartition::default()),
                Twist::Expiry => orders.partitions = from(beyond),
                Twist::Recreated => (orders.generation, orders.partitions) = (1, from(0)),
                Twist::RecreatedLonger => {
                    let holes = SourcePartition { start: 0, base: beyond, slots: Vec::new() };
                    (orders.generation, orders.partitions) = (1, vec![holes; 2]);
                }
            }
        }
        (0..TOPICS.len()).for_each(|topic| self.write(topic, window));
    }

    /// Adds an ordinary record to the first topic.
    #[cfg(test)]
    pub fn append(&mut self, time: Timestamp) {
        let log = self.topics.get_mut(TOPICS[0]).expect("it is there from the start");
        let value = self.story.value(0, WINDOWS, log.messages as i64);
        log.partitions[log.messages as usize % 2].slots.push(Some((time.0, value.as_bytes().into())));
        log.messages += 1;
    }

    fn write(&mut self, topic: usize, window: i64) {
        let new = || SourceTopic { generation: 0, partitions: vec![SourcePartition::default(); 2], messages: 0 };
        let (log, count) = (self.topics.entry(TOPICS[topic]).or_insert_with(new), PER_WINDOW[topic]);
        for index in 0..count {
            let time = START + (LEARNED_WINDOWS + window) * HOUR + index * HOUR / count;
            // A partition that is found late has its records counted late, so it gets one, which is sound.
            let partition = if index == 1 && topic == 0 { log.partitions.len() - 1 } else { index as usize % 2 };
            log.partitions[partition]
                .slots
                .push(Some((time, self.story.value(topic, window, index).as_bytes().into())));
        }
        log.messages += count as u64;
        if self.story.twist == Twist::Transactions {
            log.partitions.iter_mut().for_each(|partition| partition.slots.extend([None, None]));
        }
    }

    pub fn listing(&self) -> Listing {
        let partitions =
            |log: &SourceTopic| (0..log.partitions.len() as i32).map(|id| Partition { id, has_leader: true }).collect();
        self.topics.iter().map(|(topic, log)| (topic.to_string(), partitions(log))).collect()
    }

    pub fn partition(&self, topic: &str, partition: i32) -> Option<&SourcePartition> {
        self.topics.get(topic)?.partitions.get(partition as usize)
    }

    pub fn ends(&self, topic: &str) -> Offsets {
        let partitions = self.topics.get(topic).into_iter().flat_map(|log| &log.partitions);
        (0..).zip(partitions.map(|partition| partition.held().end)).collect()
    }
}
