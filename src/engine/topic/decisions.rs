//! Carries out what an operator decided.

use super::TopicEngine;
use crate::model::{Decision, DecisionOutcome, Mute, Purge, Timestamp};

impl TopicEngine {
    /// Its events come by `take_events`. Repeating an id changes nothing.
    pub fn decide(&mut self, decision: &Decision, _now: Timestamp) -> DecisionOutcome {
        DecisionOutcome::refused(decision, "this build carries out no decisions")
    }

    /// Reopens the incidents whose mute has run out.
    pub fn end_mutes(&mut self, _now: Timestamp) {}

    pub(super) fn resume_decisions(&mut self) {}

    pub(super) fn apply_acceptances(&mut self) {}

    pub(super) fn reach_cut(&mut self) {}

    pub(super) fn mutes(&self) -> Vec<Mute> {
        Vec::new()
    }

    pub fn purges(&self) -> &[Purge] {
        &[]
    }
}
