//! The baseline of a topic, and the findings that a new profile gives against it.

mod additions;
pub mod assertions;
mod baseline;
mod classify;
mod criteria;
pub mod declared;
pub mod field;
mod finding;
pub mod landmarks;
mod pace;
mod rank;
pub mod scope;
mod segments;
pub mod series;
mod spelling;
pub mod statistic;
pub mod succession;
pub mod topic;
pub mod value_set;
pub mod wire;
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
#[derive(Debug, Clone, Copy)]
pub struct Salt(pub u64);

impl Salt {
    fn fingerprint(self, hash: u64) -> u64 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&hash.to_le_bytes(), self.0)
    }
}
