//! Turns a moved statistic into a finding: its kind, a sentence, and the figures before and after.

mod levels;
mod rates;
mod values;

use super::{
    Context, Finding, Probe, Source,
    field::FieldBaseline,
    series::Shift,
    statistic::{self, Statistic},
};
use topicdrift_model::{FieldId, Kind};
use topicdrift_profile::FieldStats;

/// The field that a finding is about.
pub struct Subject<'a> {
    pub id: &'a FieldId,
    pub segment: Option<&'a str>,
    pub stats: &'a FieldStats,
    pub baseline: &'a FieldBaseline,
    pub context: &'a Context<'a>,
}

/// A finding that has yet to get its kind and its words.
struct Blank<'a> {
    field: &'a FieldId,
    source: Source,
    since: u64,
}

impl Blank<'_> {
    fn worded(&self, kind: Kind, summary: String) -> Finding {
        Finding::new(kind, Some(self.field.clone()), self.source.clone(), self.since, summary)
    }
}

impl Subject<'_> {
    pub fn shift(&self, statistic: Statistic, shift: &Shift) -> Finding {
        let (segment, salt) = (self.segment.map(str::to_owned), self.context.salt);
        let source = Source::Series { segment: segment.clone(), statistic };
        let since = shift.onset.map_or(self.context.tick.block, |onset| onset.block);
        let blank = &Blank { field: self.id, source, since };
        let mut finding =
            if statistic.is_rate() { self.rate(statistic, shift, blank) } else { self.level(statistic, shift, blank) };
        if shift.recurring {
            finding.summary.push_str(", as it has at this time before");
        }
        let (landmarks, lengths) = (&self.baseline.landmarks, &self.stats.text.lengths);
        let probed = match statistic {
            Statistic::Upstart => statistic::upstart(self.stats, landmarks, salt)
                .map(|value| Statistic::Value(salt.fingerprint(value.hash))),
            Statistic::Pile => Some(Statistic::Longer(lengths.longest.saturating_sub(1))),
            _ => None,
        };
        let mut probe =
            Probe { segment: segment.clone(), ..Probe::rate(self.id, probed.unwrap_or(statistic), shift.rising()) };
        if !statistic.is_rate() {
            let is_clear = matches!(finding.kind, Kind::UnitChanged | Kind::TimeShifted);
            probe.cut = is_clear.then(|| shift.from.get().midpoint(shift.to.get()));
        }
        let latest = statistic.read(self.stats, landmarks, salt);
        let overall_gap = latest
            .map_or(0.0, |latest| (latest.figure.get() - shift.from.get()) * if shift.rising() { 1.0 } else { -1.0 });
        let first_seen = shift.onset.and_then(|onset| onset.first).or_else(|| latest?.first(shift.rising()));
        Finding {
            severity: shift.severity,
            again: shift.again,
            probe: Some(probe),
            segment,
            first_seen,
            overall_gap,
            ..finding
        }
    }
}
