//! Turns the records of files into what a consumer would have seen: timed messages on declared partitions.

use std::collections::BTreeMap;

use super::{FileRecord, MessageClock, Notice, Notify, spool::Spool};
use topicdrift_model::{
    Message, OwnedMessage, Position, Timestamp,
    error::{Error, Result},
};

/// How much may come before the first message with a time.
const MAX_WAITING_BYTES: usize = 128 << 20;

pub enum TimelineItem<'a> {
    /// Comes before any message of any partition.
    Partition {
        partition: i32,
        first_offset: i64,
    },
    /// In rising order of offset within its partition.
    Message(&'a Message<'a>),
    End {
        partition: i32,
        end_offset: i64,
    },
}

pub struct Timeline {
    pub clock: MessageClock,
    notify: Notify,
    /// Messages that precede the first time, and will take it.
    waiting: Vec<OwnedMessage>,
    waiting_bytes: usize,
    latest: Option<Timestamp>,
    latest_by_partition: BTreeMap<i32, Timestamp>,
    /// Dumps are held here to their end. Plain files go straight through.
    spool: Option<Spool>,
    plain_messages: i64,
}

impl Timeline {
    pub fn new(clock: MessageClock, notify: Notify) -> Self {
        Self {
            clock,
            notify,
            waiting: Vec::new(),
            waiting_bytes: 0,
            latest: None,
            latest_by_partition: BTreeMap::new(),
            spool: None,
            plain_messages: 0,
        }
    }

    pub fn add(&mut self, record: &FileRecord<'_>, each: &mut dyn FnMut(TimelineItem<'_>) -> Result<()>) -> Result<()> {
        self.check_kind(record)?;
        let partition = record.message.position.partition;
        let neighbours = || self.latest_by_partition.get(&partition).copied().or(self.latest);
        let Some(time) = self.clock.read(record).or_else(neighbours) else {
            self.waiting_bytes += record.message.size();
            self.waiting.push(OwnedMessage::from(&record.message));
            return if self.waiting_bytes > MAX_WAITING_BYTES { Err(self.clock.failure(false)) } else { Ok(()) };
        };
        self.latest = Some(time);
        if record.is_from_dump && partition != super::NO_PARTITION {
            self.latest_by_partition.insert(partition, time);
        }
        for message in std::mem::take(&mut self.waiting) {
            self.pass_on(&message.view(), time, each)?;
        }
        self.pass_on(&record.message, time, each)
    }

    /// A plain file's offsets are made up, so they would collide with a dump's.
    fn check_kind(&mut self, record: &FileRecord<'_>) -> Result<()> {
        let is_mixed = if record.is_from_dump { self.plain_messages > 0 } else { self.spool.is_some() };
        if is_mixed && !record.is_broken {
            let cause = format!("{} mixes a kcat dump with plain messages", record.origin);
            return Err(Error::new(cause, "replay dumps and plain files separately"));
        }
        if record.is_from_dump && self.spool.is_none() {
            self.spool = Some(Spool::new()?);
            for message in &mut self.waiting {
                message.position.partition = super::NO_PARTITION;
            }
        }
        Ok(())
    }

    fn pass_on(
        &mut self,
        message: &Message<'_>,
        timestamp: Timestamp,
        each: &mut dyn FnMut(TimelineItem<'_>) -> Result<()>,
    ) -> Result<()> {
        let message = Message { position: Position { timestamp, ..message.position }, ..*message };
        if let Some(spool) = &mut self.spool {
            return spool.add(&message);
        }
        if self.plain_messages == 0 {
            each(TimelineItem::Partition { partition: 0, first_offset: 0 })?;
        }
        self.plain_messages += 1;
        each(TimelineItem::Message(&message))
    }

    /// Hands over what is held, and ends every partition.
    pub fn finish(self, each: &mut dyn FnMut(TimelineItem<'_>) -> Result<()>) -> Result<()> {
        if !self.waiting.is_empty() {
            return Err(self.clock.failure(true));
        }
        self.clock.report();
        match self.spool {
            Some(spool) => {
                if spool.renumbered > 0 {
                    (self.notify)(Notice::Warning(format!(
                        "{} records repeat or precede an earlier offset of their partition, and were replayed under \
                         new offsets; do the dumps overlap, or are they out of order?",
                        spool.renumbered
                    )));
                }
                spool.drain(each)
            }
            None if self.plain_messages > 0 => {
                each(TimelineItem::End { partition: 0, end_offset: self.plain_messages })
            }
            None => Ok(()),
        }
    }
}
