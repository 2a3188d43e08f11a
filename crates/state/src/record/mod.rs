//! The stored form of our state, which is the same in the state topic and in sled.
//!
//! A value is MessagePack with named fields, but for the large parts of a topic's state, which are postcard.
//! It is compressed with zstd and cut into chunks that fit a Kafka record.
//! Each chunk is stored under `<key>/<index>`, and starts with the value's format version and the number of chunks,
//! both as big-endian 32-bit integers.

mod delivery;
mod key;
mod packed;
mod update;

use std::{collections::BTreeMap, fmt, ops::Range};

use serde::{Deserialize, Serialize};

pub use delivery::CATCH_UP_HEADER;
pub use key::{Family, Key, is_first_chunk};
use packed::Packed;
pub use update::{Lookup, TopicUpdate};

pub use crate::{
    FORMAT_VERSION, Stored,
    v1::{Bookmark, Claim, Command, Counters, LoggedEvent, Place, ReplayedInput, ShardLayout as Layout},
};
use topicdrift_model::error::{Error, Result, check_format};

/// Leaves room for the key and Kafka's framing under the default limit of 1,000,000 bytes.
const CHUNK_BYTES: usize = 900_000;

/// A chunk's key, and its bytes or `None` to delete it.
pub type Change = (String, Option<Vec<u8>>);

/// Chunks by key, as a compacted topic holds them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Records(pub BTreeMap<String, Vec<u8>>);

impl Records {
    pub fn apply(&mut self, (key, bytes): Change) {
        match bytes {
            Some(bytes) => self.0.insert(key, bytes),
            None => self.0.remove(&key),
        };
    }

    /// Stores `value`, and returns the changes that bring a copy up to date. They must be written atomically.
    pub fn put<T: Stored>(&mut self, key: Key<'_>, value: &T) -> Result<Vec<Change>> {
        let Packed { version, compressed } = Packed::new(key, value)?;
        let count = compressed.len().div_ceil(CHUNK_BYTES) as u32;
        let header = [version.to_be_bytes(), count.to_be_bytes()].concat();
        let chunks = compressed.chunks(CHUNK_BYTES).zip(0..);
        let written = chunks.map(|(chunk, index)| (key.chunk(index), Some([&header, chunk].concat())));
        let left_over = (count..).map(|index| key.chunk(index)).take_while(|chunk| self.0.contains_key(chunk));
        let changes: Vec<Change> = written
            .chain(left_over.map(|chunk| (chunk, None)))
            .filter(|(chunk, bytes)| self.0.get(chunk) != bytes.as_ref())
            .collect();
        changes.iter().cloned().for_each(|change| self.apply(change));
        Ok(changes)
    }

    /// Like `put`, for a value that is to go.
    pub fn remove(&mut self, key: Key<'_>) -> Vec<Change> {
        let rest = (1..).map(|index| key.chunk(index)).take_while(|chunk| self.0.contains_key(chunk));
        let changes: Vec<Change> = [key.chunk(0)].into_iter().chain(rest).map(|chunk| (chunk, None)).collect();
        changes.iter().cloned().for_each(|change| self.apply(change));
        changes
    }

    /// A value that cannot be read is an error, never `None`: nothing may be relearned in silence.
    pub fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>> {
        self.0.get(&key.chunk(0)).map(|first| self.decode(&key.to_string(), first)).transpose()
    }

    /// Every value, in the order of their keys. All must be of one type.
    pub fn values<T: Stored>(&self) -> impl Iterator<Item = Result<T>> {
        self.0.iter().filter_map(|(chunk, first)| Some(self.decode(chunk.strip_suffix("/0")?, first)))
    }

    pub fn has_whole(&self, key: Key<'_>) -> bool {
        let count = self.0.get(&key.chunk(0)).and_then(|first| split_chunk("", first).ok());
        count.is_some_and(|(_, count, _)| (1..count).all(|index| self.0.contains_key(&key.chunk(index))))
    }

    /// The last part of the key of each value of a family.
    pub fn names(&self, family: Family<'_>) -> impl Iterator<Item = &str> {
        self.0.range(family.range()).filter_map(|(chunk, _)| chunk.strip_suffix("/0")?.rsplit('/').next())
    }

    /// Whether a value lacks any of its chunks.
    pub fn lacks_chunks(&self) -> bool {
        self.0.iter().any(|(chunk, first)| {
            let Some(key) = chunk.strip_suffix("/0") else { return false };
            let count = split_chunk(key, first).map_or(0, |(_, count, _)| count);
            (1..count).any(|index| !self.0.contains_key(&format!("{key}/{index}")))
        })
    }

    pub fn decode<T: Stored>(&self, key: &str, first: &[u8]) -> Result<T> {
        let (version, count, _) = split_chunk(key, first)?;
        let mut compressed = Vec::new();
        for index in 0..count {
            let chunk = self.0.get(&format!("{key}/{index}"));
            let chunk = chunk.ok_or_else(|| damaged(key, &format!("chunk {index} is missing")))?;
            compressed.extend_from_slice(split_chunk(key, chunk)?.2);
        }
        Packed { version, compressed: compressed.into() }.unpack(key)
    }

    pub fn chunks(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(key, bytes)| (key.as_str(), bytes.as_slice()))
    }

    /// Fails if a newer topicdrift wrote any of them.
    pub fn check_versions(&self) -> Result<()> {
        let mut versions =
            self.chunks().filter_map(|(key, bytes)| Some((key, u32::from_be_bytes(*bytes.first_chunk()?))));
        versions.try_for_each(|(key, version)| check_version(version, &format_args!("the stored record {key}")))
    }

    /// The values of one family.
    pub fn all<T: Stored>(&self, family: Family<'_>) -> impl Iterator<Item = Result<T>> {
        self.0.range(family.range()).filter_map(|(chunk, first)| Some(self.decode(chunk.strip_suffix("/0")?, first)))
    }

    /// Frees the bytes of the chunks under `keys`. Their keys stay, so that `put` can replace them.
    pub fn evict(&mut self, keys: Range<String>) {
        self.0.range_mut(keys).for_each(|(_, bytes)| *bytes = Vec::new());
    }

    pub fn is_evicted(&self, key: Key<'_>) -> bool {
        self.0.get(&key.chunk(0)).is_some_and(Vec::is_empty)
    }

    /// Moves the chunks under these keys out.
    pub fn extract(&mut self, keys: Range<String>) -> Self {
        self.0.extract_if(keys, |_, _| true).collect()
    }

    pub fn into_changes(self) -> Vec<Change> {
        self.0.into_iter().map(|(key, bytes)| (key, Some(bytes))).collect()
    }
}

impl Lookup for Records {
    fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>> {
        self.get(key)
    }
}

impl FromIterator<(String, Vec<u8>)> for Records {
    fn from_iter<I: IntoIterator<Item = (String, Vec<u8>)>>(chunks: I) -> Self {
        Self(chunks.into_iter().collect())
    }
}

/// Gives the version, the number of chunks in the whole value, and this one's share of it.
fn split_chunk<'a>(key: &str, chunk: &'a [u8]) -> Result<(u32, u32, &'a [u8])> {
    let cut_short = || damaged(key, &"a chunk is cut short");
    let (version, rest) = chunk.split_first_chunk().ok_or_else(cut_short)?;
    check_version(u32::from_be_bytes(*version), &format_args!("the stored record {key}"))?;
    let (count, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    Ok((u32::from_be_bytes(*version), u32::from_be_bytes(*count), rest))
}

pub fn check_version(version: u32, what: &dyn fmt::Display) -> Result<()> {
    check_format(what, version.into(), FORMAT_VERSION.into())
}

fn damaged(key: &str, why: &dyn fmt::Display) -> Error {
    Error::new(
        format!("the stored record {key} is damaged: {why}"),
        "leave the topic out with --exclude, or learn afresh under another --prefix or --data-dir",
    )
}
