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
}

impl Message<'_> {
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
}

impl OwnedMessage {
    pub fn view(&self) -> Message<'_> {
        Message {
            position: self.position,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            headers: &self.headers,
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
        }
    }
}
