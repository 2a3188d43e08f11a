//! A record as it comes from Kafka or a file, before any decoding.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Timestamp;

/// One offset for each partition.
pub type Offsets = BTreeMap<i32, i64>;

/// A header's name and value.
pub type Header = (String, Option<Vec<u8>>);

/// Which topic, on which cluster. A file has no cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicName {
    pub cluster: Option<String>,
    pub topic: String,
}

/// Where a record lies. Positions order by time first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemas", derive(schemars::JsonSchema), schemars(description = "Where a record lies."))]
pub struct Position {
    pub timestamp: Timestamp,
    pub partition: i32,
    pub offset: i64,
}

impl Position {
    /// The same as `<`, and cheaper where the answer is mostly no.
    #[inline(always)]
    pub fn precedes(&self, other: &Self) -> bool {
        self.timestamp.0 <= other.timestamp.0
            && (self.timestamp.0 < other.timestamp.0
                || self.partition < other.partition
                || (self.partition == other.partition && self.offset < other.offset))
    }
}

/// A borrowed record. A missing value is a tombstone.
#[derive(Debug, Clone, Copy)]
pub struct Message<'a> {
    pub position: Position,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header],
    /// Set if the value could not be read from its file. `value` is then empty, and the record counts as undecodable.
    pub damage: Option<Damage>,
}

/// Why a file does not hold a message's value. Each is worded to follow "it is undecodable:".
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("it is too large")]
    Oversized,
    #[error("it is not JSON")]
    NotJson,
    #[error("the dump holds no readable payload there")]
    NoPayload,
    #[error("a tool such as jq or PowerShell replaced some of its bytes; use the dump as kcat wrote it")]
    Reencoded,
    #[error("it follows a bad record in its block")]
    AfterBadRecord,
}

impl Damage {
    pub const ALL: [Self; 5] = [Self::Oversized, Self::NotJson, Self::NoPayload, Self::Reencoded, Self::AfterBadRecord];
}

impl<'a> Message<'a> {
    /// A record with no key and no headers.
    pub fn new(position: Position, value: Option<&'a [u8]>) -> Self {
        Self { position, key: None, value, headers: &[], damage: None }
    }

    pub fn damaged(position: Position, damage: Damage) -> Self {
        Self { damage: Some(damage), ..Self::new(position, Some(&[])) }
    }

    /// The bytes that holding this record costs.
    pub fn size(&self) -> usize {
        let headers: usize =
            self.headers.iter().map(|(name, value)| name.len() + value.as_ref().map_or(0, Vec::len)).sum();
        size_of::<OwnedMessage>() + self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + headers
    }
}

/// A record that outlives the buffer it came in.
#[derive(Debug, Clone)]
pub struct OwnedMessage {
    pub position: Position,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    pub damage: Option<Damage>,
}

impl OwnedMessage {
    pub fn view(&self) -> Message<'_> {
        Message {
            position: self.position,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: &self.headers,
            damage: self.damage,
        }
    }
}

impl From<&Message<'_>> for OwnedMessage {
    fn from(message: &Message<'_>) -> Self {
        Self {
            position: message.position,
            key: message.key.map(<[u8]>::to_vec),
            value: message.value.map(<[u8]>::to_vec),
            headers: message.headers.to_vec(),
            damage: message.damage,
        }
    }
}

/// One record's headers, in allocations that the next record's reuse.
#[derive(Debug, Default)]
pub struct HeaderBuffer {
    slots: Vec<Header>,
    count: usize,
}

impl HeaderBuffer {
    /// What is kept between records, so that one odd record does not hold its memory for good.
    const MAX_SPARE_SLOTS: usize = 64;
    const MAX_SPARE_BYTES: usize = 4096;

    pub fn clear(&mut self) {
        self.count = 0;
        self.slots.truncate(Self::MAX_SPARE_SLOTS);
    }

    /// Any producer can send a name that is not UTF-8.
    pub fn push(&mut self, name: &[u8], value: Option<&[u8]>) {
        self.slots.resize_with(self.slots.len().max(self.count + 1), Header::default);
        let slot = &mut self.slots[self.count];
        String::from_utf8_lossy(name).as_ref().clone_into(&mut slot.0);
        slot.0.shrink_to(Self::MAX_SPARE_BYTES);
        slot.1 = value.map(|bytes| {
            let mut buffer = slot.1.take().unwrap_or_default();
            bytes.clone_into(&mut buffer);
            buffer.shrink_to(Self::MAX_SPARE_BYTES);
            buffer
        });
        self.count += 1;
    }

    pub fn as_slice(&self) -> &[Header] {
        &self.slots[..self.count]
    }
}
