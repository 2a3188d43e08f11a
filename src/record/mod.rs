//! The stored form of our state, which is the same in the state topic and in sled.
//!
//! A value is MessagePack with named fields, compressed with zstd and cut into chunks that fit a Kafka record.
//! Each chunk is stored under `<key>/<index>`, and starts with the format version and the number of chunks,
//! both as big-endian 32-bit integers.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt, io::Read};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::error::{Error, Result};

/// Raise it for any change that an older topicdrift would misread, and add a fixture.
pub const FORMAT_VERSION: u32 = 1;

/// Leaves room for the key and Kafka's framing under the default limit of 1,000,000 bytes.
const CHUNK_BYTES: usize = 900_000;
const MAX_DECODED_BYTES: u64 = 1 << 30;
const COMPRESSION_LEVEL: i32 = 3;
/// A topic is not yet split among workers, so its only slice is the first.
const SLICE: u32 = 0;

/// What a stored value is about.
#[derive(Debug, Clone, Copy)]
pub enum Key<'a> {
    /// A topic's `TopicState`.
    State(&'a str),
    /// The `Offsets` last published as a topic's `judged_through`. Its state is saved less often, and may lag them.
    Judged(&'a str),
    /// Each `ReplayedInput` that has gone into a topic's state.
    Replayed(&'a str),
    /// A shard's `Layout`.
    Layout,
    /// The `Claim` of a shard's latest owner.
    Claim,
}

impl Key<'_> {
    /// What the keys of all its chunks start with.
    pub fn prefix(self) -> String {
        format!("{self}/")
    }

    pub fn chunk(self, index: u32) -> String {
        format!("{self}/{index}")
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::State(topic) => write!(out, "state/{topic}/{SLICE}"),
            Self::Judged(topic) => write!(out, "judged/{topic}/{SLICE}"),
            Self::Replayed(topic) => write!(out, "replayed/{topic}/{SLICE}"),
            Self::Layout => out.write_str("layout"),
            Self::Claim => out.write_str("claim"),
        }
    }
}

/// Written once, before any topic's state, so it stays at the head of the shard.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// Random. It tells a cache whether it copies this very log, and not one of the same name.
    pub log_id: u64,
    /// Topics hash to shards, so their number cannot change.
    pub shards: i32,
}

/// Marks the point up to which a new owner must read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub nonce: u64,
}

/// The plain files of one `replay`, known by their first message.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplayedInput {
    pub fingerprint: u64,
    pub messages: i64,
}

/// A chunk's key, and its bytes or `None` to delete it.
pub type Change = (String, Option<Vec<u8>>);

/// Chunks by key, as a compacted topic holds them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Records(BTreeMap<String, Vec<u8>>);

impl Records {
    pub fn apply(&mut self, (key, bytes): Change) {
        match bytes {
            Some(bytes) => self.0.insert(key, bytes),
            None => self.0.remove(&key),
        };
    }

    /// Stores `value`, and returns the changes that bring a copy up to date. They must be written atomically.
    pub fn put<T: Serialize>(&mut self, key: Key<'_>, value: &T) -> Result<Vec<Change>> {
        let failed = |why: &dyn fmt::Display| Error::new(format!("cannot encode {key}: {why}"), "report this as a bug");
        let packed = rmp_serde::to_vec_named(value).map_err(|why| failed(&why))?;
        let compressed = zstd::bulk::compress(&packed, COMPRESSION_LEVEL).map_err(|why| failed(&why))?;
        let count = compressed.len().div_ceil(CHUNK_BYTES) as u32;
        let header = [FORMAT_VERSION.to_be_bytes(), count.to_be_bytes()].concat();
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

    /// A value that cannot be read is an error, never `None`: nothing may be relearned in silence.
    pub fn get<T: DeserializeOwned>(&self, key: Key<'_>) -> Result<Option<T>> {
        let Some(first) = self.0.get(&key.chunk(0)) else { return Ok(None) };
        let (count, _) = split_chunk(key, first)?;
        let mut compressed = Vec::new();
        for index in 0..count {
            let chunk =
                self.0.get(&key.chunk(index)).ok_or_else(|| damaged(key, &format!("chunk {index} is missing")))?;
            compressed.extend_from_slice(split_chunk(key, chunk)?.1);
        }
        let mut packed = Vec::new();
        zstd::Decoder::new(compressed.as_slice())
            .and_then(|decoder| decoder.take(MAX_DECODED_BYTES).read_to_end(&mut packed))
            .map_err(|why| damaged(key, &why))?;
        rmp_serde::from_slice(&packed).map(Some).map_err(|why| damaged(key, &why))
    }

    pub fn into_changes(self) -> Vec<Change> {
        self.0.into_iter().map(|(key, bytes)| (key, Some(bytes))).collect()
    }
}

impl FromIterator<(String, Vec<u8>)> for Records {
    fn from_iter<I: IntoIterator<Item = (String, Vec<u8>)>>(chunks: I) -> Self {
        Self(chunks.into_iter().collect())
    }
}

/// Gives the number of chunks in the whole value, and this one's share of it.
fn split_chunk<'a>(key: Key<'_>, chunk: &'a [u8]) -> Result<(u32, &'a [u8])> {
    let cut_short = || damaged(key, &"a chunk is cut short");
    let (version, rest) = chunk.split_first_chunk().ok_or_else(cut_short)?;
    check_version(u32::from_be_bytes(*version), &format_args!("the stored record {key}"))?;
    let (count, rest) = rest.split_first_chunk().ok_or_else(cut_short)?;
    Ok((u32::from_be_bytes(*count), rest))
}

pub fn check_version(version: u32, what: &dyn fmt::Display) -> Result<()> {
    if version <= FORMAT_VERSION {
        return Ok(());
    }
    Err(Error::new(
        format!("{what} has format version {version}, and this topicdrift reads up to {FORMAT_VERSION}"),
        "upgrade topicdrift to the version that wrote it",
    ))
}

fn damaged(key: Key<'_>, why: &dyn fmt::Display) -> Error {
    Error::new(
        format!("the stored record {key} is damaged: {why}"),
        "leave the topic out with --exclude, or learn afresh under another --prefix or --data-dir",
    )
}
