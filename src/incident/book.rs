//! A topic's open incidents, and the events that each change in them publishes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Evidence, cause,
    kinship::{self, Aspect, Member},
};
use crate::{
    config::TopicRules,
    detect::{Baseline, Finding, Source, percent},
    model::{Cause, DriftEvent, EVENT_SCHEMA_VERSION, EventState, FieldId, Kind, Related, Severity, Span, TopicName},
};

/// Past this many, the oldest of the least severe is forgotten, so that the status still fits in one record.
const MAX_OPEN: usize = 300;
/// The findings of one incident that are followed and listed.
const MAX_MEMBERS: usize = 50;
/// Only this many of them are compared with a new finding.
const MEMBERS_COMPARED: usize = 8;
const MAX_COUNTERS: usize = 50_000;

/// Where and when events are published.
pub struct Setting<'a> {
    pub name: &'a TopicName,
    pub rules: &'a TopicRules,
    pub window: Span,
    pub block: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Incident {
    /// The first member names the incident.
    members: Vec<Member>,
    latest: DriftEvent,
    /// Its name in full, from which every id is hashed.
    identity: String,
    published: BTreeMap<String, u32>,
    since: u64,
    opened_in: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Book {
    open: Vec<Incident>,
    /// How many incidents each name has had, by its hash.
    counters: BTreeMap<u64, u32>,
}

impl Book {
    pub fn open_events(&self) -> Vec<DriftEvent> {
        self.open.iter().map(|incident| incident.latest.clone()).collect()
    }

    /// Files each finding under an open incident or a new one.
    pub fn file(
        &mut self,
        mut findings: Vec<Finding>,
        evidence: &Evidence<'_>,
        setting: &Setting<'_>,
    ) -> Vec<DriftEvent> {
        findings.sort_by_key(|finding| {
            (finding.severity == Severity::Log, finding.rank, std::cmp::Reverse(finding.severity))
        });
        let mut events = Vec::new();
        let mut groups: Vec<Vec<(Finding, Member)>> = Vec::new();
        for finding in findings {
            let member = Member::from(&finding);
            if let Some(incident) = self.open.iter_mut().find(|incident| incident.covers(&finding, &member, evidence)) {
                events.extend(incident.absorb(finding, member, setting));
                continue;
            }
            let is_kin = |group: &Vec<(Finding, Member)>| {
                let near = group
                    .iter()
                    .enumerate()
                    .filter(|(index, (_, other))| *index < MEMBERS_COMPARED || other.field == member.field);
                near.into_iter().any(|(_, (_, other))| kinship::share_a_cause(other, &member, evidence))
            };
            let mut kin = groups.extract_if(.., |group| is_kin(group)).flatten().collect::<Vec<_>>();
            kin.push((finding, member));
            groups.push(kin);
        }
        events.extend(groups.into_iter().map(|group| self.open(group, evidence, setting)));
        events
    }

    fn open(
        &mut self,
        mut group: Vec<(Finding, Member)>,
        evidence: &Evidence<'_>,
        setting: &Setting<'_>,
    ) -> DriftEvent {
        let lead = lead_of(&group);
        group[..=lead].rotate_right(1);
        let mut rest = group.into_iter();
        let (finding, member) = rest.next().expect("a group has a finding");
        let rest: Vec<(Finding, Member)> = rest.collect();

        let (part, path) = (
            finding.field.as_ref().map(|id| id.part).unwrap_or_default(),
            finding.field.as_ref().map(|id| id.path.clone()),
        );
        // It is confined to one event type only if all that was found on its field is.
        let is_confined =
            rest.iter().all(|(other, _)| other.field != finding.field || other.segment == finding.segment);
        let segment = finding.segment.clone().filter(|_| is_confined);
        let name = serde_json::json!([setting.name.cluster, setting.name.topic, part, segment, path, finding.kind])
            .to_string();
        if self.counters.len() >= MAX_COUNTERS {
            self.counters.pop_first();
        }
        let earlier = self.counters.entry(xxh3_128(name.as_bytes()) as u64).or_default();
        let identity = format!("{name}{earlier}");
        *earlier += 1;

        let symptoms =
            rest.iter().map(|(other, _)| other).filter(|other| other.kind != Kind::ValueAdded).chain([&finding]);
        let symptoms: Vec<&FieldId> = symptoms.filter_map(|finding| finding.field.as_ref()).collect();
        let cause = finding
            .probe
            .as_ref()
            .filter(|_| finding.severity > Severity::Log)
            .and_then(|probe| cause::find(probe, &symptoms, evidence));
        let event = DriftEvent {
            schema_version: EVENT_SCHEMA_VERSION,
            id: String::new(),
            incident: format!("{:08x}", xxh3_128(identity.as_bytes()) as u32),
            state: EventState::Opened,
            severity: finding.severity,
            kind: finding.kind,
            cluster: setting.name.cluster.clone(),
            topic: setting.name.topic.clone(),
            summary: sentence(&finding, segment.as_deref(), cause.as_ref()),
            segment,
            part,
            path,
            window: setting.window,
            baseline: finding.baseline,
            observed: finding.observed,
            first_seen: finding.first_seen,
            cause,
            related: finding.related,
            owners: finding.owners,
            labels: BTreeMap::new(),
            runbook: None,
        };
        let mut incident = Incident {
            members: vec![member],
            latest: event,
            identity,
            published: BTreeMap::new(),
            since: finding.since,
            opened_in: setting.block,
        };
        rest.into_iter().for_each(|(finding, member)| incident.add(finding, member));
        let event = incident.publish(EventState::Opened, setting);
        if self.open.len() >= MAX_OPEN {
            let least = self
                .open
                .iter()
                .enumerate()
                .min_by_key(|(_, incident)| incident.latest.severity)
                .map_or(0, |(index, _)| index);
            self.open.remove(least);
        }
        // A logged addition asks for no decision, so nothing would ever close it.
        if incident.latest.severity > Severity::Log || incident.members[0].source != Source::Addition {
            self.open.push(incident);
        }
        event
    }

    /// Resolves each incident of which nothing holds any more.
    pub fn review(&mut self, baseline: &Baseline, setting: &Setting<'_>) -> Vec<DriftEvent> {
        self.resolve(setting, |incident| {
            // One opened on a window that was still filling gets time for the baseline to see it too.
            setting.block >= incident.opened_in + 3
                && !matches!(incident.members[0].source, Source::Addition | Source::Silence)
                && !incident.holds(baseline)
        })
    }

    pub fn end_silence(&mut self, setting: &Setting<'_>) -> Vec<DriftEvent> {
        self.resolve(setting, |incident| incident.members[0].source == Source::Silence)
    }

    fn resolve(&mut self, setting: &Setting<'_>, is_over: impl Fn(&Incident) -> bool) -> Vec<DriftEvent> {
        let resolved = |mut incident: Incident| {
            incident.latest.summary = format!("back to normal. Before, {}", incident.latest.summary);
            incident.latest.observed.clear();
            incident.publish(EventState::Resolved, setting)
        };
        self.open.extract_if(.., |incident| is_over(incident)).map(resolved).collect()
    }
}

/// The finding that names a group: the most severe field's, unless one on an object around it explains it.
fn lead_of(group: &[(Finding, Member)]) -> usize {
    let severity_of = |finding: &Finding| {
        group.iter().filter(|(other, _)| other.field == finding.field).map(|(other, _)| other.severity).max()
    };
    // What shows only within an event type says less than what shows in the same field's totals.
    let is_side_effect = |finding: &Finding| {
        let in_totals = |(other, _): &(Finding, Member)| {
            other.field == finding.field && other.source.segment().is_none() && other.severity >= finding.severity
        };
        finding.source.segment().is_some()
            && kinship::aspect(finding.kind) == Aspect::Content
            && group.iter().any(in_totals)
    };
    let standing = |index: &usize| {
        let finding = &group[*index].0;
        let depth = finding.field.as_ref().map_or(0, |id| id.path.steps().len());
        (
            std::cmp::Reverse(severity_of(finding)),
            finding.severity == Severity::Log,
            is_side_effect(finding),
            finding.rank,
            depth,
            std::cmp::Reverse(finding.severity),
        )
    };
    let lead = (0..group.len()).min_by_key(standing).unwrap_or(0);
    let explaining = (0..group.len()).filter(|index| {
        group[*index].0.severity > Severity::Log && kinship::explains(&group[*index].1, &group[lead].1)
    });
    explaining.min_by_key(|index| group[*index].1.field.as_ref().map(|id| id.path.as_str().len())).unwrap_or(lead)
}

fn sentence(finding: &Finding, segment: Option<&str>, cause: Option<&Cause>) -> String {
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
    fn holds(&self, baseline: &Baseline) -> bool {
        let has_total = |member: &Member| {
            let is_total = |other: &Member| matches!(other.source, Source::Series { segment: None, .. });
            self.members
                .iter()
                .any(|other| is_total(other) && other.field == member.field && other.source.is_like(&member.source))
        };
        let mut telling = self.members.iter().filter(|member| member.source.segment().is_none() || !has_total(member));
        telling.any(|member| baseline.still_holds(member.field.as_ref(), &member.source))
    }

    fn covers(&self, finding: &Finding, member: &Member, evidence: &Evidence<'_>) -> bool {
        let began_together = finding.since <= self.opened_in + 1 && finding.since + 6 >= self.since;
        let may_follow = kinship::is_gradual(finding.kind) && finding.since <= self.opened_in + 12;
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
        let is_rollout = lead.field == member.field
            && match lead.kind {
                Kind::FieldRenamed => kinship::aspect(member.kind) == Aspect::Presence,
                Kind::FieldAdded => {
                    member.kind == Kind::PresenceShifted && member.probe.as_ref().is_some_and(|probe| !probe.rising)
                }
                _ => false,
            };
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
                        && (known.field != member.field
                            || !kinship::is_gradual(known.kind) && known.source != Source::Addition)))
                    && kinship::share_a_cause(known, member, evidence)
            })
    }

    fn add(&mut self, finding: Finding, member: Member) {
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
        let is_known = self
            .members
            .iter()
            .any(|known| known.field == member.field && known.source == member.source && known.probe == member.probe);
        // A logged move that drags on must not hold a ticket open.
        let matters = finding.severity > Severity::Log || self.latest.severity == Severity::Log;
        if !is_known && matters && (self.members.len() < MAX_MEMBERS || finding.severity == Severity::Page) {
            self.members.push(member);
        }
    }

    fn absorb(&mut self, finding: Finding, member: Member, setting: &Setting<'_>) -> Option<DriftEvent> {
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

    fn publish(&mut self, state: EventState, setting: &Setting<'_>) -> DriftEvent {
        let ordinal = self.published.entry(state.to_string()).or_default();
        let event = &mut self.latest;
        event.id = format!("{:032x}", xxh3_128(format!("{} {state} {ordinal}", self.identity).as_bytes()));
        *ordinal += 1;
        (event.state, event.window) = (state, setting.window);
        if event.owners.is_empty() {
            event.owners = setting.rules.owners();
        }
        event.owners.sort();
        event.owners.dedup();
        (event.labels, event.runbook) = setting.rules.annotations(event.segment.as_deref(), &event.owners);
        event.clone()
    }
}
