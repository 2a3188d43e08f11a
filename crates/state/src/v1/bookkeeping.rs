//! Commands, and what shards, data directories and receivers keep about themselves, in version 1.
//!
//! These exist only to be stored, so they are used as they are, with no conversion.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use topicdrift_model::{Decision, DriftEvent};

/// Written once, before any topic's state, so it stays at the head of the shard.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardLayout {
    /// Random. It tells a cache whether it copies this very log, and not one of the same name.
    pub log_id: u64,
    /// Topics hash to shards, so their number cannot change.
    pub shards: i32,
    /// The watched cluster, to which all offsets in the shard belong.
    pub cluster_id: Option<String>,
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

/// A decision on its way to the topic's owner.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Command {
    pub decision: Decision,
    /// Where the topic's history ended when this was sent. The outcome is written somewhere after.
    pub history_end: i64,
}

/// How far the logs of a primary store have come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    pub events: i64,
    pub history: i64,
    pub commands: i64,
}

/// How far a receiver has got in each partition of the events. A data directory has one.
pub type Bookmark = BTreeMap<i32, Place>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Every event before this is dealt with, but for those listed.
    pub next: i64,
    /// They wait for their topic to catch up, and have not been sent.
    pub held: Vec<i64>,
    /// They were held, and are now to be sent whatever follows them.
    pub released: Vec<i64>,
}

/// An event in a primary store's log. It can also be read as a plain `DriftEvent`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoggedEvent {
    #[serde(flatten)]
    pub event: DriftEvent,
    pub is_catching_up: bool,
}
