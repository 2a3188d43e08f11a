//! Counts the records that offend in each open incident, and remembers how to tell them once it has closed.

use super::IncidentTracker;
use crate::{
    Context,
    incident::{Evidence, correlation::TrackedFinding, open::Incident},
};
use topicdrift_model::{DriftEvent, Offenders, Severity};

const MAX_CLOSED: usize = 64;

impl IncidentTracker {
    /// To be called after a block's findings are filed, with the `events` of that. A block that `is_complete` will not be
    /// judged again.
    pub fn count_offenders(
        &mut self,
        events: &mut [DriftEvent],
        evidence: &Evidence<'_>,
        context: &Context<'_>,
        is_complete: bool,
    ) {
        for incident in self.open.iter_mut().filter(|incident| incident.latest.severity > Severity::Log) {
            let tests = evidence.baseline.offender_tests(&incident.members);
            let counts = tests.iter().map(|it| evidence.baseline.count(it, evidence.profile, context));
            // Several rules may have been broken by the same records, or by others.
            let either = |a: Offenders, b: Offenders| Offenders {
                count: a.count.max(b.count),
                exact: a.exact && b.exact && a.count.min(b.count) == 0,
            };
            let Some(now) = counts.reduce(either) else { continue };
            // Nobody counted the records from before the block in which it was first seen to offend.
            let began_earlier = incident.since < context.tick.block && incident.rules().next().is_none();
            let before = incident.offenders.unwrap_or_else(|| {
                let earlier = tests
                    .iter()
                    .map(|it| evidence.baseline.count_earlier(it, incident.since, evidence.profile, context));
                Offenders {
                    count: earlier.max().unwrap_or(0),
                    exact: !began_earlier && incident.opened_in == context.tick.block,
                }
            });
            let all = Offenders {
                count: before.count + now.count,
                exact: before.exact && now.exact && context.rules.sample.is_none(),
            };
            incident.offenders = Some(if is_complete { all } else { before });
            incident.latest.offenders = Some(all);
            let own = events.iter_mut().filter(|event| event.incident == incident.latest.incident);
            own.for_each(|event| event.offenders = Some(all));
        }
    }

    pub(super) fn note_closed(&mut self, incident: &Incident) {
        if incident.latest.severity > Severity::Log {
            self.closed.push_back((incident.latest.incident.clone(), incident.members.clone()));
            self.closed.drain(..self.closed.len().saturating_sub(MAX_CLOSED));
        }
    }

    /// Those of an incident that is open, or closed lately.
    pub fn findings_of(&self, incident: &str) -> Option<&[TrackedFinding]> {
        let open = self.open.iter().map(|it| (&it.latest.incident, &it.members));
        let mut all = open.chain(self.closed.iter().map(|(id, members)| (id, members)));
        all.find(|(id, _)| *id == incident).map(|(_, members)| &members[..])
    }
}
