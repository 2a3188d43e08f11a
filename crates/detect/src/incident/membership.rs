//! Whether a new finding belongs to an incident that is already open.

use super::{
    Evidence,
    correlation::{self, Aspect, TrackedFinding},
    declared,
    open::Incident,
};
use crate::{Detector, Finding};
use topicdrift_model::{Kind, Severity};

/// A finding began together with an incident if it began at most this many blocks before the incident's drift.
const BLOCKS_BEFORE: u64 = 6;
/// It must also have begun at most this many blocks after the incident was reported.
const BLOCKS_AFTER: u64 = 1;
/// A gradual effect has this many blocks to show.
const BLOCKS_TO_FOLLOW: u64 = 12;

impl Incident {
    pub fn covers(&self, finding: &Finding, member: &TrackedFinding, evidence: &Evidence<'_>) -> bool {
        let began_together =
            finding.since + BLOCKS_BEFORE >= self.since && finding.since <= self.opened_in + BLOCKS_AFTER;
        if let Some(verdict) = declared::covers(&self.members, member, began_together) {
            return verdict;
        }
        // A log line grows into a ticket only by its own drift.
        if self.latest.severity == Severity::Log && finding.severity > Severity::Log {
            return self.lead().is_same_drift(member);
        }
        if self.is_new_type_after_shift(member) || self.is_sharp_fault_elsewhere(member) {
            return false;
        }
        self.is_rollout(member)
            || self.is_repeat(finding, member, began_together)
            || self.is_effect(finding, member, began_together, evidence)
    }

    /// A new type is never the after-effect of a shift in values.
    fn is_new_type_after_shift(&self, member: &TrackedFinding) -> bool {
        member.kind == Kind::TypeChanged
            && correlation::is_distribution(self.lead().kind)
            && !self.members.iter().any(|known| known.is_same_drift(member))
    }

    /// A sharp fault is not the after-effect of a gradual shift in another field, unless the incident already has the
    /// same statistic, on any field.
    fn is_sharp_fault_elsewhere(&self, member: &TrackedFinding) -> bool {
        let lead = self.lead();
        member.is_sharp()
            && lead.is_gradual()
            && lead.field != member.field
            && !correlation::explains(lead, member)
            && !self.members.iter().any(|known| known.detector == member.detector)
    }

    /// A new or renamed field may take long to reach every producer and event type.
    fn is_rollout(&self, member: &TrackedFinding) -> bool {
        let (lead, is_new_name) = (self.lead(), self.is_on_tested_field(member));
        match lead.kind {
            Kind::FieldAdded => {
                let is_less_missing = member.predicate.as_ref().is_some_and(|predicate| !predicate.rising);
                is_new_name && is_less_missing && matches!(member.kind, Kind::FieldAdded | Kind::PresenceShifted)
            }
            Kind::FieldRenamed => {
                (is_new_name || lead.field == member.field) && correlation::aspect(member.kind) == Aspect::Presence
            }
            _ => false,
        }
    }

    /// Whether the incident already has this finding, and it is no further change.
    fn is_repeat(&self, finding: &Finding, member: &TrackedFinding, began_together: bool) -> bool {
        self.members.iter().any(|known| {
            let is_addition = known.detector == Detector::Addition;
            // A second judgement of an open window finds the same new value again.
            let is_nothing_further = !finding.again || (is_addition && known.predicate == member.predicate);
            // An addition stays open until someone decides, and must not swallow a relapse meanwhile.
            let may_repeat = self.lead().detector != Detector::Addition || is_addition || began_together;
            known.is_same_drift(member) && known.detector.is_like(&member.detector) && is_nothing_further && may_repeat
        })
    }

    /// Whether the finding is a side effect, which either began with the incident or is of a kind that shows late.
    fn is_effect(
        &self,
        finding: &Finding,
        member: &TrackedFinding,
        began_together: bool,
        evidence: &Evidence<'_>,
    ) -> bool {
        let may_be_late = (member.is_gradual() || member.kind == Kind::TimeShifted)
            && finding.since <= self.opened_in + BLOCKS_TO_FOLLOW;
        // In one field, only an abrupt change of what was there has late effects.
        let has_late_effects = |known: &TrackedFinding| {
            known.field != member.field || (!known.is_gradual() && known.detector != Detector::Addition)
        };
        correlation::worth_comparing(&self.members, member)
            .filter(|known| began_together || (may_be_late && has_late_effects(known)))
            .any(|known| correlation::share_a_cause(known, member, evidence))
    }
}
