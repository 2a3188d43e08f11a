//! A consumer of explicitly assigned partitions, which commits nothing and joins no group.

use std::time::Duration;

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::Consumer,
    error::{KafkaResult, RDKafkaErrorCode as Code},
};

use super::{
    Unreadable,
    complaints::{Complaints, describe},
    connection::{Connection, Settings},
    record::ConsumerQueue,
};
use topicdrift_model::{
    Header, Message, Position, Timestamp,
    error::{Error, Result},
};

/// How many records in a row may borrow one timestamp. Past that, windows would never close.
const MAX_UNSTAMPED_RUN: u32 = 1_000;

/// Bounds each reader's prefetch, and refills it without librdkafka's default pause of a second.
const TUNING: Settings<'static> =
    &[("queued.max.messages.kbytes", "8192"), ("fetch.max.bytes", "8388608"), ("fetch.queue.backoff.ms", "10")];

/// What librdkafka holds for a record, beside its bytes.
const RECORD_OVERHEAD: u64 = 1_024;
/// The broker sends a larger batch all the same.
const MIN_FETCH_BYTES: u64 = 100_000;
/// What one fetch takes from one partition, a quarter of librdkafka's default. Compressed, it can inflate tenfold, and
/// a partition that runs further ahead than its reorder buffer holds must be paused and fetched again.
pub const PARTITION_FETCH_BYTES: u64 = 256 << 10;

pub struct Reader {
    pub(super) queue: ConsumerQueue,
    pub(super) connection: Connection,
    group: String,
    /// Only watched topics may have gaps. Our own must be read whole.
    may_skip: bool,
}

/// A `read_committed` consumer of the partitions that it is given.
pub trait Fetcher {
    fn start(&self, topic: &str, partition: i32, offset: i64) -> Result<()>;
    /// Also serves to pause: librdkafka's own `resume` can take a second to deliver again.
    fn stop(&self, topic: &str, partition: i32) -> Result<()>;
    /// Learns of a topic's new partitions now. Unprompted, librdkafka takes up to ten seconds.
    fn refresh(&self, topic: &str);
    /// Lends the next record, if there is one, to `each`.
    fn deliver(&self, timeout: Duration, each: &mut dyn FnMut(&Delivery<'_>)) -> Result<Delivered>;
    /// The next offset of each partition from which anything was read. It moves over transaction markers too.
    fn positions(&self) -> Vec<(String, i32, i64)>;
    fn last_complaint(&self) -> String;
}

/// What came of a `deliver`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Delivered {
    Record,
    /// The partition has no more for now. Only a `Reader::scanning` says so.
    End,
    /// The broker refused a fetch, without saying for which topic.
    Denied,
    /// Some partition no longer holds the offset that we are at, and gives nothing until it is started again.
    OutOfRange,
    /// A batch or record was skipped, and its partition goes on. Only a `Reader::watching` skips; other readers fail.
    Skipped(Box<Unreadable>),
    Nothing,
}

/// A record as the broker sent it.
pub struct Delivery<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub millis: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
}

impl<'a> Delivery<'a> {
    /// Converts it for the engine. `clock` supplies a timestamp if the record has none.
    pub fn message(&self, clock: &mut PartitionClock, now: Timestamp) -> Message<'a> {
        let position =
            Position { timestamp: clock.stamp(self.millis, now), partition: self.partition, offset: self.offset };
        Message { position, key: self.key, value: self.value, headers: self.headers, damage: None }
    }

    pub fn bytes(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers = self.headers.iter().map(|(name, value)| name.len() + length(value.as_deref()));
        length(self.key) + length(self.value) + headers.sum::<usize>()
    }
}

impl Reader {
    /// For following our own topics.
    pub fn following(connection: &Connection, group: &str) -> Result<Self> {
        Self::new(connection, group, &[("fetch.wait.max.ms", "250")], &[])
    }

    /// For following the watched topics, with about `bytes` fetched ahead. It never skips what has expired, but says so.
    pub fn watching(connection: &Connection, group: &str, bytes: u64) -> Result<Self> {
        let sizes = [bytes / 2 / 1_000, bytes / RECORD_OVERHEAD, (bytes / 4).max(MIN_FETCH_BYTES), MIN_FETCH_BYTES];
        let [kbytes, records, fetch, batch] = sizes.map(|size| size.max(1).to_string());
        let partition_fetch = PARTITION_FETCH_BYTES.to_string();
        let tuning = [
            ("fetch.wait.max.ms", "250"),
            // Each fetch lists all of a shard's partitions, so one for every stray record would keep the broker busy.
            ("fetch.min.bytes", "65536"),
            ("max.partition.fetch.bytes", &partition_fetch),
            ("queued.max.messages.kbytes", &kbytes),
            ("queued.min.messages", &records),
            ("fetch.max.bytes", &fetch),
        ];
        // A producer's `message.max.bytes`, from a shared file, would forbid a smaller fetch.
        let required = [("auto.offset.reset", "error"), ("message.max.bytes", &batch)];
        Ok(Self { may_skip: true, ..Self::new(connection, group, &tuning, &required)? })
    }

    /// For reading one range after another, where a fetch left waiting would delay the next.
    pub fn scanning(connection: &Connection, group: &str) -> Result<Self> {
        Self::new(connection, group, &[("fetch.wait.max.ms", "10")], &[("enable.partition.eof", "true")])
    }

    /// For fetching one batch at a time, committed or not, with no pause after one that fails.
    pub(super) fn probing(connection: &Connection, group: &str) -> Result<Self> {
        let required = [
            ("isolation.level", "read_uncommitted"),
            ("enable.partition.eof", "true"),
            ("max.partition.fetch.bytes", "1"),
            ("queued.min.messages", "1"),
            ("fetch.wait.max.ms", "10"),
            ("fetch.error.backoff.ms", "10"),
        ];
        Self::new(connection, group, &[], &required)
    }

    /// librdkafka requires a `group.id` even of a consumer that never joins a group.
    fn new(connection: &Connection, group: &str, tuning: Settings<'_>, required: Settings<'_>) -> Result<Self> {
        let common = [
            ("group.id", group),
            ("group.protocol", "classic"),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "earliest"),
            ("isolation.level", "read_committed"),
        ];
        let (tuning, required) = ([TUNING, tuning].concat(), [&common, required].concat());
        let queue = ConsumerQueue::new(connection.client(&tuning, &required, Complaints::default())?);
        Ok(Self { queue, connection: connection.clone(), group: group.to_owned(), may_skip: false })
    }

    /// Moves past an unreadable batch. If its end cannot be found now, the next fetch fails too and we try again.
    fn skip(&self, batch: Unreadable) -> Result<Delivered> {
        let Some(batch) = batch.with_end(&self.connection, &self.group) else { return Ok(Delivered::Nothing) };
        self.stop(&batch.topic, batch.partition)?;
        self.start(&batch.topic, batch.partition, batch.offsets.end)?;
        Ok(Delivered::Skipped(Box::new(batch)))
    }
}

impl Fetcher for Reader {
    fn start(&self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        let mut list = TopicPartitionList::new();
        let added = list.add_partition_offset(topic, partition, Offset::Offset(offset));
        checked(added.and_then(|()| self.queue.consumer.incremental_assign(&list)), topic)
    }

    fn refresh(&self, topic: &str) {
        let _ = self.queue.consumer.fetch_metadata(Some(topic), Duration::from_secs(2));
    }

    fn stop(&self, topic: &str, partition: i32) -> Result<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        checked(self.queue.consumer.incremental_unassign(&list), topic)
    }

    fn deliver(&self, timeout: Duration, each: &mut dyn FnMut(&Delivery<'_>)) -> Result<Delivered> {
        let failure = match self.queue.poll(timeout) {
            Some(Ok(record)) => {
                return Ok(record.lend(|record| match Unreadable::oversized(record).filter(|_| self.may_skip) {
                    Some(record) => Delivered::Skipped(Box::new(record)),
                    None => {
                        each(record);
                        Delivered::Record
                    }
                }));
            }
            Some(Err(failure)) => failure,
            None => return Ok(Delivered::Nothing),
        };
        match (failure.code, Unreadable::of(&failure, &self.connection)) {
            (_, Some(batch)) if self.may_skip => self.skip(batch),
            _ if failure.is_fatal => Err(Error::new(
                format!("the Kafka consumer failed: {}", self.last_complaint()),
                "run again with -X debug=consumer,fetch to see why",
            )),
            (_, Some(batch)) => Err(batch.refusal()),
            (Code::PartitionEOF, _) => Ok(Delivered::End),
            (Code::TopicAuthorizationFailed, _) => Ok(Delivered::Denied),
            (Code::AutoOffsetReset, _) => Ok(Delivered::OutOfRange),
            // librdkafka retries everything else, and `last_complaint` has it if reading then stalls.
            _ => Ok(Delivered::Nothing),
        }
    }

    fn positions(&self) -> Vec<(String, i32, i64)> {
        let Ok(list) = self.queue.consumer.position() else { return Vec::new() };
        let known = list.elements().into_iter().filter_map(|each| match each.offset() {
            Offset::Offset(offset) => Some((each.topic().to_owned(), each.partition(), offset)),
            _ => None,
        });
        known.collect()
    }

    fn last_complaint(&self) -> String {
        self.queue.consumer.context().last().map_or_else(|| "the broker sends nothing".into(), |(_, reason)| reason)
    }
}

fn checked(outcome: KafkaResult<()>, topic: &str) -> Result<()> {
    outcome.map_err(|why| {
        Error::new(
            format!("cannot assign {topic:?}: {}", describe(&why)),
            "run again with -X debug=consumer to see why",
        )
    })
}

pub fn denied(topic: &str) -> Error {
    Error::new(format!("cannot read topic {topic:?}: the broker denied access"), "grant this user Read on the topic")
}

/// Gives a record with no timestamp that of the one before it, or failing that the time of reading.
#[derive(Debug, Default)]
pub struct PartitionClock {
    last: Option<Timestamp>,
    unstamped: u32,
}

impl PartitionClock {
    fn stamp(&mut self, millis: Option<i64>, now: Timestamp) -> Timestamp {
        match millis.filter(|millis| *millis >= 0) {
            Some(millis) => *self = Self { last: Some(Timestamp(millis).min(Timestamp::LATEST)), unstamped: 0 },
            None if self.unstamped < MAX_UNSTAMPED_RUN => self.unstamped += 1,
            None => self.last = None,
        }
        self.last.unwrap_or(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_without_a_timestamp_takes_its_neighbour_s() {
        let (mut clock, now) = (PartitionClock::default(), Timestamp(9_000));
        let stamped = [None, Some(5), None, Some(-7), Some(8)].map(|millis| clock.stamp(millis, now).0);
        assert_eq!(stamped, [9_000, 5, 5, 5, 8]);
        let long_run: Vec<i64> = (0..=MAX_UNSTAMPED_RUN).map(|_| clock.stamp(None, now).0).collect();
        assert_eq!(long_run[long_run.len() - 2..], [8, 9_000]);
    }
}
