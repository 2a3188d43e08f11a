//! A consumer of explicitly assigned partitions, which commits nothing and joins no group.

use std::{cell::RefCell, ffi::CStr, ptr, time::Duration};

use rdkafka::{
    Message as _, Offset, TopicPartitionList, bindings,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
    message::BorrowedMessage,
    types::RDKafkaRespErr,
};

use super::{
    client::Client,
    complaints::{Complaints, describe},
    connection::{Connection, Settings},
};
use crate::{
    error::{Error, Result},
    model::{Header, Message, Position, Timestamp},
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

/// What a thread keeps of one record's headers, so that the next record's need no allocation.
const MAX_SPARE_HEADERS: usize = 64;
const MAX_SPARE_HEADER_BYTES: usize = 4096;

pub struct Reader {
    consumer: Client<BaseConsumer<Complaints>>,
}

pub enum Polled<'a> {
    Record(Record<'a>),
    /// The partition has no more for now. Only a `Reader::scanning` says so.
    End,
    /// The broker refused a fetch, without saying for which topic.
    Denied,
    Nothing,
}

/// What came of a `deliver`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Heard {
    Record,
    /// The broker refused a fetch, without saying for which topic.
    Denied,
    /// Some partition no longer holds the offset that we are at, and gives nothing until it is started again.
    OutOfRange,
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
    /// As the engine takes it.
    pub fn message(&self, clock: &mut PartitionClock, now: Timestamp) -> Message<'a> {
        let position =
            Position { timestamp: clock.stamp(self.millis, now), partition: self.partition, offset: self.offset };
        Message { position, key: self.key, value: self.value, headers: self.headers }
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
        let tuning = [
            ("fetch.wait.max.ms", "250"),
            ("queued.max.messages.kbytes", &kbytes),
            ("queued.min.messages", &records),
            ("fetch.max.bytes", &fetch),
        ];
        // A producer's `message.max.bytes`, from a shared file, would forbid a smaller fetch.
        Self::new(connection, group, &tuning, &[("auto.offset.reset", "error"), ("message.max.bytes", &batch)])
    }

    /// For reading one range after another, where a fetch left waiting would delay the next.
    pub fn scanning(connection: &Connection, group: &str) -> Result<Self> {
        Self::new(connection, group, &[("fetch.wait.max.ms", "10")], &[("enable.partition.eof", "true")])
    }

    /// librdkafka insists on a group's name, even unused.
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
        Ok(Self { consumer: connection.client(&tuning, &required, Complaints::default())? })
    }

    pub fn start(&self, topic: &str, partition: i32, offset: i64) -> Result<()> {
        let mut list = TopicPartitionList::new();
        let added = list.add_partition_offset(topic, partition, Offset::Offset(offset));
        checked(added.and_then(|()| self.consumer.incremental_assign(&list)), topic)
    }

    /// Learns of a topic's new partitions now. Unprompted, librdkafka takes up to ten seconds.
    pub fn refresh(&self, topic: &str) {
        let _ = self.consumer.fetch_metadata(Some(topic), Duration::from_secs(2));
    }

    /// Also serves to pause: librdkafka's own `resume` can take a second to deliver again.
    pub fn stop(&self, topic: &str, partition: i32) -> Result<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        checked(self.consumer.incremental_unassign(&list), topic)
    }

    pub fn poll(&self, timeout: Duration) -> Result<Polled<'_>> {
        self.interpret(self.consumer.poll(timeout))
    }

    /// Lends the next record, if there is one, to `each`.
    pub fn deliver(&self, timeout: Duration, each: &mut dyn FnMut(&Delivery<'_>)) -> Result<Heard> {
        let polled = self.consumer.poll(timeout);
        if let Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::AutoOffsetReset))) = polled {
            return Ok(Heard::OutOfRange);
        }
        Ok(match self.interpret(polled)? {
            Polled::Record(record) => {
                record.lend(each);
                Heard::Record
            }
            Polled::Denied => Heard::Denied,
            Polled::End | Polled::Nothing => Heard::Nothing,
        })
    }

    fn interpret<'a>(&self, polled: Option<KafkaResult<BorrowedMessage<'a>>>) -> Result<Polled<'a>> {
        match polled {
            Some(Ok(message)) => Ok(Polled::Record(Record(message))),
            Some(Err(KafkaError::PartitionEOF(_))) => Ok(Polled::End),
            Some(Err(KafkaError::MessageConsumption(RDKafkaErrorCode::TopicAuthorizationFailed))) => Ok(Polled::Denied),
            Some(Err(error @ KafkaError::MessageConsumptionFatal(_))) => Err(Error::new(
                format!("the Kafka consumer failed: {}", self.consumer.context().explain(&error)),
                "run again with -X debug=consumer,fetch to see why",
            )),
            // librdkafka retries everything else, and `last_complaint` has it if reading then stalls.
            Some(Err(_)) | None => Ok(Polled::Nothing),
        }
    }

    /// The next offset of each partition from which anything was read. It moves over transaction markers too.
    pub fn positions(&self) -> Vec<(String, i32, i64)> {
        let Ok(list) = self.consumer.position() else { return Vec::new() };
        let known = list.elements().into_iter().filter_map(|each| match each.offset() {
            Offset::Offset(offset) => Some((each.topic().to_owned(), each.partition(), offset)),
            _ => None,
        });
        known.collect()
    }

    pub fn last_complaint(&self) -> String {
        self.consumer.context().last().map_or_else(|| "the broker sends nothing".into(), |(_, reason)| reason)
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

/// A record that still lies in the consumer's buffer.
pub struct Record<'a>(BorrowedMessage<'a>);

impl Record<'_> {
    pub fn partition(&self) -> i32 {
        self.0.partition()
    }

    pub fn offset(&self) -> i64 {
        self.0.offset()
    }

    pub fn key(&self) -> Option<&[u8]> {
        self.0.key()
    }

    pub fn value(&self) -> Option<&[u8]> {
        self.0.payload()
    }

    /// Lends the record to `visit` as the engine takes it.
    pub fn visit<T>(&self, clock: &mut PartitionClock, now: Timestamp, visit: impl FnOnce(&Message<'_>) -> T) -> T {
        self.lend(|delivery| visit(&delivery.message(clock, now)))
    }

    fn lend<T>(&self, visit: impl FnOnce(&Delivery<'_>) -> T) -> T {
        thread_local!(static SPARE: RefCell<Vec<Header>> = const { RefCell::new(Vec::new()) });
        let mut buffers = SPARE.take();
        let count = self.copy_headers(&mut buffers);
        let outcome = visit(&self.delivery(&buffers[..count]));
        buffers.truncate(MAX_SPARE_HEADERS);
        SPARE.set(buffers);
        outcome
    }

    fn delivery<'a>(&'a self, headers: &'a [Header]) -> Delivery<'a> {
        let (partition, offset, millis) = (self.partition(), self.offset(), self.0.timestamp().to_millis());
        Delivery { topic: self.0.topic(), partition, offset, millis, key: self.key(), value: self.value(), headers }
    }

    /// Overwrites the first of `headers`, and returns how many. rdkafka's safe accessor panics on a name that is not
    /// UTF-8, which any producer can send.
    fn copy_headers(&self, headers: &mut Vec<Header>) -> usize {
        const FOUND: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
        let (mut list, mut count) = (ptr::null_mut(), 0);
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        // SAFETY: the message owns the list, its NUL-terminated names and its values of `size` bytes, and outlives
        // this block. Each pointer is read only after the call that sets it has succeeded.
        unsafe {
            if bindings::rd_kafka_message_headers(self.0.ptr(), &mut list) != FOUND {
                return 0;
            }
            while bindings::rd_kafka_header_get_all(list, count, &mut name, &mut value, &mut size) == FOUND {
                let bytes = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size));
                headers.resize_with(headers.len().max(count + 1), Header::default);
                overwrite(&mut headers[count], &CStr::from_ptr(name).to_string_lossy(), bytes);
                count += 1;
            }
        }
        count
    }
}

fn overwrite(header: &mut Header, name: &str, value: Option<&[u8]>) {
    name.clone_into(&mut header.0);
    header.0.shrink_to(MAX_SPARE_HEADER_BYTES);
    match value {
        Some(bytes) => {
            let buffer = header.1.get_or_insert_default();
            bytes.clone_into(buffer);
            buffer.shrink_to(MAX_SPARE_HEADER_BYTES);
        }
        None => header.1 = None,
    }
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
