//! A topic's status, exactly as it is published.

use serde::{Deserialize, Serialize};

use super::{DriftEvent, Mute, Offsets, Purge, Timestamp};

pub const STATUS_SCHEMA_VERSION: u32 = 1;

/// All that a consumer who starts late needs to know about one topic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TopicStatus {
    pub schema_version: u32,
    pub cluster: Option<String>,
    pub topic: String,
    pub state: Phase,
    /// Why the topic is opaque or stalled.
    #[serde(default)]
    pub reason: Option<String>,
    /// The latest event of each open incident.
    pub open: Vec<DriftEvent>,
    /// For each partition, the first offset not yet judged.
    pub judged_through: Offsets,
    /// A heartbeat, written even while the topic is idle.
    pub updated_at: Timestamp,
    /// The share of messages that is judged, when the topic is sampled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample_rate: Option<f64>,
    /// Mutes by selector that are in force.
    #[serde(default)]
    pub mutes: Vec<Mute>,
    /// Fields whose values were erased.
    #[serde(default)]
    pub purged: Vec<Purge>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Learning,
    Watching,
    Lagging,
    Stalled,
    Opaque,
    Denied,
}
