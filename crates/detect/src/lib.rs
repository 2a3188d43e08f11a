//! Finds drift in a topic's profiles, and groups what it finds into incidents. It does no I/O and reads no clock.
//!
//! The unit of work is a *block*: one window, or several windows of a quiet topic. For each block, the caller
//!
//! 1. advances the topic's [`BlockClock`], which gives a [`Tick`] that says whether the topic is still learning;
//! 2. passes the block's profile to [`Baseline::judge`], which returns [`Finding`]s and then learns from it;
//! 3. calls [`incident::IncidentTracker::review`] to resolve the incidents that are over, and
//!    [`incident::IncidentTracker::file`] to put each finding in an open or a new incident. Both return events.
//!
//! A [`Baseline`] has one [`scope::Scope`] for the topic's totals and one for each event type, and a scope has a
//! [`field::FieldBaseline`] for each field. That reduces the field's sketches to [`statistic::Statistic`]s, and follows
//! each one in a [`series::Series`]. Some are measured against a [`reference::ReferenceProfile`], which is fixed from
//! the field's first values. The other detectors need no series: [`value_set`] and `additions` find new values and
//! fields, [`assertions`] checks the config's rules, [`declared`] compares schemas, and [`wire`] watches formats.
//! [`records`] then judges what lies between fields: sources, relations and duplicates.
//!
//! A finding names the [`Detector`] that raised it, which is later asked whether the drift is over, and may carry a
//! [`Predicate`], which picks out the offending records among those sampled.
//!
//! Many fields are public only so that `topicdrift-state` can store them.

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
mod labels;
mod latest;
pub mod offender_test;
mod rank;
pub mod records;
pub mod reference;
mod renames;
mod rewrite;
pub mod scope;
mod segments;
pub mod series;
mod spelling;
pub mod statistic;
mod suggestions;
#[cfg(test)]
mod tests;
pub mod topic;
pub mod turnover;
mod units;
pub mod value_set;
pub mod wire;
mod wording;

pub use baseline::{Baseline, Change, PortableBaseline, Upgrade};
pub use clock::{BlockClock, LEARNING_MESSAGES, LEARNING_WINDOWS, Tick, Traffic};
pub use field::{Category, Share, SuggestedRules, Trend};
pub use finding::{Detector, Finding, Predicate};
pub use records::relations::RelationDigest;
pub use rewrite::Rewrite;
pub use spelling::{amount, duration, percent, rounded};

pub use topicdrift_config::Salt;
use topicdrift_config::TopicRules;
use topicdrift_model::{FieldId, Timestamp};
use topicdrift_profile::{
    Sample, position, privacy,
    sketch::{Counted, Tally},
};

/// The inputs that all detectors share while they judge one profile.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rules: &'a TopicRules,
    pub tick: Tick,
    pub sample: &'a Sample,
    pub salt: Salt,
    /// The start of each window of the block, with the number of its messages.
    pub windows: &'a [(Timestamp, u64)],
}

impl Context<'_> {
    /// The same context, with the salt under which the values of `field` are fingerprinted.
    fn of(&self, field: &FieldId) -> Self {
        Self { salt: self.salt.of(field), ..*self }
    }

    /// The spelling of a value that many records have, unless it looks like personal data or a secret.
    fn spell(&self, field: &FieldId, value: &Counted) -> Option<Box<str>> {
        let is_shown =
            |label: &String| !privacy::looks_sensitive(label) && !position::is_spelled_in(&field.path, label);
        value.label.clone().or_else(|| self.sample.spell(field, value).filter(is_shown).map(Box::from))
    }

    /// How many of the block's `total` observations came in the window of the first of the `offenders`, or later.
    /// Clean windows that were pooled with a broken one must not make its share look smaller.
    fn since_first(&self, offenders: Tally, total: u64) -> u64 {
        let messages = |windows: &[(Timestamp, u64)]| windows.iter().map(|(_, messages)| *messages as f64).sum::<f64>();
        let began =
            offenders.first().and_then(|first| self.windows.iter().rposition(|(start, _)| *start <= first.timestamp));
        let share = began.map_or(1.0, |index| messages(&self.windows[index..]) / messages(self.windows));
        // It is exact for a field that every message has once, and in proportion for others.
        ((total as f64 * share).round() as u64).max(offenders.count)
    }
}
