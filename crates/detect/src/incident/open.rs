//! One open incident: the findings that it has taken in, and the events that it publishes.

use std::collections::{BTreeMap, BTreeSet};

use xxhash_rust::xxh3::xxh3_128;

use super::{Setting, kinship::Member, sentence::sentence};
use crate::{Baseline, Change, Finding, Source, percent};
use topicdrift_model::{ALSO_FOUND, DecisionNote, DriftEvent, EventState, Kind, Purge, Related, Severity};

/// The findings of one incident that are followed and listed.
const MAX_MEMBERS: usize = 50;
const IN_A_SAMPLE: &str = "; judged on a sample of";

#[derive(Debug, Clone)]
pub struct Incident {
    /// Never empty. The first is the lead, which names the incident.
    pub members: Vec<Member>,
    pub latest: DriftEvent,
    /// Its name in full, from which every id is hashed.
    pub identity: String,
    /// How many events it has had of each state.
    pub published: BTreeMap<String, u32>,
    /// The block in which the drift began.
    pub since: u64,
    /// The block in which it was reported, or last got worse.
    pub opened_in: u64,
}

impl Incident {
    pub fn lead(&self) -> &Member {
        &self.members[0]
    }

    /// The totals speak for all event types, since a rare one can take very long to show that it has recovered.
    pub fn holds(&self, baseline: &Baseline) -> bool {
        let has_total = |member: &Member| {
            let is_total = |other: &Member| matches!(other.source, Source::Series { segment: None, .. });
            self.members
                .iter()
                .any(|other| is_total(other) && other.field == member.field && other.source.is_like(&member.source))
        };
        let mut telling = self.members.iter().filter(|member| member.source.segment().is_none() || !has_total(member));
        telling.any(|member| baseline.still_holds(member.field.as_ref(), &member.source))
    }

    /// Whether `member` concerns the field that the lead probes, which for a rename is the new name.
    pub fn is_on_probed_field(&self, member: &Member) -> bool {
        self.lead().probe.as_ref().map(|probe| &probe.field) == member.field.as_ref()
    }

    pub fn add(&mut self, finding: Finding, member: Member) {
        let related = Related { kind: finding.kind, path: finding.field.as_ref().map(|id| id.path.clone()) };
        let is_lead = related.kind == self.latest.kind && finding.field == self.lead().field;
        if !is_lead && !self.latest.related.contains(&related) && self.latest.related.len() < MAX_MEMBERS {
            self.latest.related.push(related);
        }
        if finding.severity > self.latest.severity && !is_lead {
            self.latest.summary = format!("{}{ALSO_FOUND}{}", self.latest.summary, sentence(&finding, None, None));
        }
        self.latest.severity = self.latest.severity.max(finding.severity);
        self.latest.owners.extend(finding.owners);
        self.latest.owners.sort();
        self.latest.owners.dedup();
        let is_known = self
            .members
            .iter()
            .any(|known| known.field == member.field && known.source == member.source && known.probe == member.probe);
        // A logged move that drags on must not hold a ticket open.
        let matters = finding.severity > Severity::Log || self.latest.severity == Severity::Log;
        // Nor must a new name that goes again, when a rename is rolled back.
        let is_new_name = self.latest.kind == Kind::FieldRenamed && self.is_on_probed_field(&member);
        if !is_known
            && matters
            && !is_new_name
            && (self.members.len() < MAX_MEMBERS || finding.severity == Severity::Page)
        {
            self.members.push(member);
        }
    }

    pub fn absorb(&mut self, finding: Finding, member: Member, setting: &Setting<'_>) -> Option<DriftEvent> {
        let is_worse = finding.severity > self.latest.severity;
        let is_new_owner = finding.severity == Severity::Page
            && finding.owners.iter().any(|owner| !self.latest.owners.contains(owner));
        if is_worse && finding.kind == self.latest.kind && finding.field == self.lead().field {
            self.latest.summary = sentence(&finding, self.latest.segment.as_deref(), self.latest.cause.as_ref());
            (self.latest.baseline, self.latest.observed) = (finding.baseline.clone(), finding.observed.clone());
            self.opened_in = setting.block;
        }
        if is_worse && !finding.owners.is_empty() {
            self.latest.owners.clear();
        }
        self.add(finding, member);
        (is_worse || is_new_owner).then(|| self.publish(EventState::Escalated, setting))
    }

    pub fn publish(&mut self, state: EventState, setting: &Setting<'_>) -> DriftEvent {
        let mute = self.latest.decision.take().filter(|_| self.is_muted() && state != EventState::Resolved);
        let state = if mute.is_some() { EventState::Muted } else { state };
        let event = &mut self.latest;
        event.window = setting.window;
        if let Some(share) = setting.rules.sample.filter(|_| !matches!(event.kind, Kind::DataGap | Kind::TopicSilent)) {
            event.sample_rate = Some(share);
            if !event.summary.contains(IN_A_SAMPLE) {
                event.summary = format!("{}{IN_A_SAMPLE} {} of messages", event.summary, percent(share));
            }
        }
        if event.owners.is_empty() {
            event.owners = setting.rules.owners();
        }
        event.owners.sort();
        event.owners.dedup();
        (event.labels, event.runbook) = setting.rules.annotations(event.segment.as_deref(), &event.owners);
        self.issue(state, mute)
    }

    /// Keeps the window, owners and labels, since no judgement raised it and whoever decides may have no config.
    pub fn publish_decision(&mut self, state: EventState, note: DecisionNote) -> DriftEvent {
        self.issue(state, Some(note))
    }

    fn issue(&mut self, state: EventState, decision: Option<DecisionNote>) -> DriftEvent {
        let ordinal = self.published.entry(state.to_string()).or_default();
        let event = &mut self.latest;
        event.id = format!("{:032x}", xxh3_128(format!("{} {state} {ordinal}", self.identity).as_bytes()));
        *ordinal += 1;
        (event.state, event.decision) = (state, decision);
        event.clone()
    }

    pub fn is_muted(&self) -> bool {
        self.latest.state == EventState::Muted
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        self.members.iter().map(|member| member.change(self.opened_in))
    }

    /// The rules of the config that it breaks. One may have held again since, but only a current baseline can tell.
    pub fn broken_rules(&self, baseline: &Baseline, is_current: bool) -> Vec<String> {
        let rule = |member: &Member| match &member.source {
            Source::Assertion(key) if !is_current || baseline.is_rule_broken(key) => Some(key.clone()),
            Source::Silence if self.latest.severity == Severity::Page => Some("`max_silence`".to_owned()),
            _ => None,
        };
        self.members.iter().filter_map(rule).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Returns whether its event held any of the values.
    pub fn redact(&mut self, purge: &Purge) -> bool {
        let before = self.latest.clone();
        purge.redact(&mut self.latest);
        if purge.names_segments {
            self.forget_name();
        }
        self.latest != before
    }

    /// Its identity spells its path and event type. Its id serves as well to keep later events' ids apart.
    pub(super) fn forget_name(&mut self) {
        self.identity = format!("{} {}", self.latest.topic, self.latest.incident);
    }
}
