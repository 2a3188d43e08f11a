//! One open incident: which findings belong to it, and the events that it publishes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Evidence, Setting,
    kinship::{self, Aspect, Member},
};
use crate::{
    detect::{Baseline, Change, Finding, Source, percent},
    model::{Cause, DecisionNote, DriftEvent, EventState, FieldId, Kind, Purge, Related, Severity},
};

/// The findings of one incident that are followed and listed.
const MAX_MEMBERS: usize = 50;
/// Only this many of them are compared with a new finding.
pub const MEMBERS_COMPARED: usize = 8;
const IN_A_SAMPLE: &str = "; judged on a sample of";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Incident {
    /// The first member names the incident.
    pub members: Vec<Member>,
    pub latest: DriftEvent,
    /// Its name in full, from which every id is hashed.
    pub identity: String,
    pub published: BTreeMap<String, u32>,
    pub since: u64,
    pub opened_in: u64,
}

pub fn sentence(finding: &Finding, segment: Option<&str>, cause: Option<&Cause>) -> String {
    let within = segment.map(|name| format!(" in {name:?} events")).unwrap_or_default();
    let is_predicate = ["is ", "has ", "no longer "].iter().any(|verb| finding.summary.starts_with(verb));
    let subject =
        finding.field.as_ref().map(|field| format!("{field}{within}{}", if is_predicate { " " } else { ": " }));
    let source = cause.map(|Cause { part, path, value, share }| {
        let who = if *share >= 1.0 { "all".to_owned() } else { percent(*share) };
        let place = part.zip(path.parse().ok()).map(|(part, path)| FieldId { part, path });
        match (place, value) {
            (Some(field), Some(value)) => format!("; {who} from {field} = {value:?}"),
            (Some(field), None) => format!("; {who} from one value of {field}"),
            (None, partition) => format!("; {who} from partition {}", partition.as_deref().unwrap_or_default()),
        }
    });
    format!("{}{}{}", subject.unwrap_or_default(), finding.summary, source.unwrap_or_default())
}

impl Incident {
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
        self.members[0].probe.as_ref().map(|probe| &probe.field) == member.field.as_ref()
    }

    pub fn covers(&self, finding: &Finding, member: &Member, evidence: &Evidence<'_>) -> bool {
        let began_together = finding.since <= self.opened_in + 1 && finding.since + 6 >= self.since;
        if let Some(verdict) = super::declared::covers(&self.members, member, began_together) {
            return verdict;
        }
        let may_follow =
            (member.is_gradual() || member.kind == Kind::TimeShifted) && finding.since <= self.opened_in + 12;
        let lead = &self.members[0];
        let is_same = |known: &Member| known.field == member.field && known.kind == member.kind;
        if self.latest.severity == Severity::Log && finding.severity > Severity::Log {
            return is_same(lead);
        }
        // A new type is never the after-effect of a shift in values.
        if finding.kind == Kind::TypeChanged && kinship::is_distribution(lead.kind) && !self.members.iter().any(is_same)
        {
            return false;
        }
        // Nor is a sharp fault that of another field's.
        if member.is_sharp()
            && lead.is_gradual()
            && lead.field != member.field
            && !kinship::explains(lead, member)
            && !self.members.iter().any(|known| known.source == member.source)
        {
            return false;
        }
        // A new or renamed field may take long to reach every producer and event type.
        let spreads = matches!(member.kind, Kind::FieldAdded | Kind::PresenceShifted)
            && member.probe.as_ref().is_some_and(|probe| !probe.rising);
        let is_new_name = self.is_on_probed_field(member);
        let is_rollout = (matches!(lead.kind, Kind::FieldAdded | Kind::FieldRenamed) && is_new_name && spreads)
            || (lead.kind == Kind::FieldRenamed
                && (lead.field == member.field || is_new_name)
                && kinship::aspect(member.kind) == Aspect::Presence);
        // A second judgement of an open window finds the same new value again.
        let is_repeat = |known: &Member| {
            is_same(known)
                && known.source.is_like(&member.source)
                && (!finding.again || (known.source == Source::Addition && known.probe == member.probe))
        };
        let near = self
            .members
            .iter()
            .enumerate()
            .filter(|(index, known)| *index < MEMBERS_COMPARED || known.field == member.field);
        is_rollout
            || self.members.iter().any(|known| {
                is_repeat(known)
                    && (lead.source != Source::Addition || known.source == Source::Addition || began_together)
            })
            || near.into_iter().any(|(_, known)| {
                (began_together
                    || (may_follow
                        && (known.field != member.field || !known.is_gradual() && known.source != Source::Addition)))
                    && kinship::share_a_cause(known, member, evidence)
            })
    }

    pub fn add(&mut self, finding: Finding, member: Member) {
        let related = Related { kind: finding.kind, path: finding.field.as_ref().map(|id| id.path.clone()) };
        let is_lead = related.kind == self.latest.kind && finding.field == self.members[0].field;
        if !is_lead && !self.latest.related.contains(&related) && self.latest.related.len() < MAX_MEMBERS {
            self.latest.related.push(related);
        }
        if finding.severity > self.latest.severity && !is_lead {
            self.latest.summary = format!("{}; with it, {}", self.latest.summary, sentence(&finding, None, None));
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
        if is_worse && finding.kind == self.latest.kind && finding.field == self.members[0].field {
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
    pub fn redact(&mut self, purge: &Purge, renames: &[(String, String)]) -> bool {
        let before = self.latest.clone();
        purge.redact(&mut self.latest);
        for member in &mut self.members {
            member.source.rename_segment(renames);
            member.probe.iter_mut().for_each(|probe| probe.rename_segment(renames));
            member.centred_on.take_if(|_| purge.names_segments);
        }
        if purge.names_segments {
            // It spells the event type.
            self.identity = format!("{:x}", xxh3_128(self.identity.as_bytes()));
        }
        self.latest != before
    }
}
