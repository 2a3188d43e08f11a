//! The baseline of a topic, and the findings that a new profile gives against it.

mod additions;
pub mod assertions;
mod baseline;
mod classify;
mod criteria;
pub mod declared;
pub mod field;
mod finding;
pub mod incident;
pub mod landmarks;
mod pace;
mod rank;
mod rewrite;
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
pub use rewrite::Rewrite;
pub use spelling::{amount, duration, percent, rounded};

pub use topicdrift_config::Salt;
use topicdrift_config::TopicRules;
use topicdrift_model::FieldId;
use topicdrift_profile::Sample;

/// What every judgement of one profile shares.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rules: &'a TopicRules,
    pub tick: Tick,
    pub sample: &'a Sample,
    pub salt: Salt,
}

impl Context<'_> {
    /// For whatever fingerprints the values of `field`.
    fn of(&self, field: &FieldId) -> Self {
        Self { salt: self.salt.of(field), ..*self }
    }
}
