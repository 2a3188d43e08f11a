//! The baseline of a topic, and the findings that a new profile gives against it.

mod additions;
pub mod assertions;
mod baseline;
mod classify;
mod clock;
mod criteria;
pub mod declared;
pub mod field;
mod finding;
pub mod incident;
mod rank;
pub mod reference;
mod rewrite;
pub mod scope;
mod segments;
pub mod series;
mod spelling;
pub mod statistic;
pub mod topic;
pub mod turnover;
pub mod value_set;
pub mod wire;
mod wording;

pub use baseline::{Baseline, Change, PortableBaseline};
pub use clock::{BlockClock, LEARNING_MESSAGES, LEARNING_WINDOWS, Tick, Traffic};
pub use field::{Category, Share, SuggestedRules, Trend};
pub use finding::{Detector, Finding, Predicate};
pub use rewrite::Rewrite;
pub use spelling::{amount, duration, percent, rounded};

pub use topicdrift_config::Salt;
use topicdrift_config::TopicRules;
use topicdrift_model::FieldId;
use topicdrift_profile::Sample;

/// The inputs that all detectors share while they judge one profile.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rules: &'a TopicRules,
    pub tick: Tick,
    pub sample: &'a Sample,
    pub salt: Salt,
}

impl Context<'_> {
    /// The same context, with the salt under which the values of `field` are fingerprinted.
    fn of(&self, field: &FieldId) -> Self {
        Self { salt: self.salt.of(field), ..*self }
    }
}
