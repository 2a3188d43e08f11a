//! The baseline of a topic, and the findings that a new profile gives against it.

mod additions;
mod assertions;
mod baseline;
mod classify;
mod criteria;
mod declared;
mod field;
mod finding;
mod landmarks;
mod pace;
mod rank;
mod scope;
mod segments;
mod series;
mod spelling;
mod statistic;
mod succession;
mod topic;
mod value_set;
mod wire;
mod wording;

pub use baseline::{Baseline, Change, PortableBaseline};
pub use field::{Facet, Promises, Share, Trace};
pub use finding::{Finding, Probe, Source};
pub use pace::{LEARNING_MESSAGES, LEARNING_WINDOWS, Odometer, Pace, Tick};
pub use spelling::{amount, duration, percent, rounded};

use crate::{config::TopicRules, profile::Sample};

/// What every judgement of one profile shares.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rules: &'a TopicRules,
    pub tick: Tick,
    pub sample: &'a Sample,
    pub salt: Salt,
}

/// The key of every value hash that a baseline stores.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct Salt(pub u64);

impl Salt {
    fn fingerprint(self, hash: u64) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&hash.to_le_bytes(), self.0)
    }
}
