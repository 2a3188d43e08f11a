//! Which single records an incident is about, if any, and how many of them a block has.

use crate::{
    Baseline, Context, Detector, Predicate, assertions, incident::correlation::TrackedFinding, records::forms::Form,
    scope::stats_of, series::Series, statistic::Statistic,
};
use topicdrift_model::{FieldId, Kind, Offenders};
use topicdrift_profile::{FieldStats, Profile, sketch::Tally};

/// If more records than this were so before the drift, none of them can be called wrong.
const MOST_BY_NATURE: f64 = 0.2;

/// A way to tell an offending record.
pub struct OffenderTest<'a> {
    pub finding: &'a TrackedFinding,
    pub sign: Sign<'a>,
    /// The share of records that showed the sign before, or `None` if a threshold only roughly parts old from new.
    pub by_nature: Option<f64>,
    series: Option<&'a Series>,
}

pub enum Sign<'a> {
    /// It breaks the rule with this key.
    Rule(&'a str),
    Statistic(&'a Predicate),
    Relation(&'a Form),
    /// An earlier record had its value of this field.
    Repeat(&'a FieldId),
    /// An earlier record had its whole payload.
    Duplicate,
}

impl Baseline {
    /// Those of an incident's broken rules, or else that of its first finding that has one.
    pub fn offender_tests<'a>(&'a self, findings: &'a [TrackedFinding]) -> Vec<OffenderTest<'a>> {
        let (rules, others): (Vec<_>, Vec<_>) =
            findings.iter().filter_map(|finding| self.test(finding)).partition(|it| it.finding.detector.is_rule());
        // A side effect in another field must not stand in for a lead that blames no record.
        let mut others = others.into_iter().filter(|it| it.finding.field == findings[0].field);
        if rules.is_empty() { Vec::from_iter(others.next()) } else { rules }
    }

    fn test<'a>(&'a self, finding: &'a TrackedFinding) -> Option<OffenderTest<'a>> {
        let (field, predicate) = (finding.field.as_ref(), finding.predicate.as_ref().filter(|it| it.cut.is_some()));
        let (sign, series) = match &finding.detector {
            Detector::Assertion(key) if field.is_some() || predicate.is_some() => (Sign::Rule(key), None),
            Detector::Relation(id) => {
                let relation = self.records.relations.get(*id).filter(|it| !matches!(it.form, Form::Lookup { .. }))?;
                (Sign::Relation(&relation.form), Some(&relation.breaches))
            }
            Detector::Duplicates if self.records.duplicates.ids.recurs_by_nature() => {
                (Sign::Duplicate, Some(&self.records.duplicates.payloads.repeats))
            }
            Detector::Duplicates => (Sign::Repeat(field?), Some(&self.records.duplicates.ids.repeats)),
            Detector::Source { source, statistic } => {
                (Sign::Statistic(predicate?), self.records.sources.series(*source, field?, *statistic))
            }
            Detector::Series { statistic: Statistic::Undecodable, .. } if field.is_none() => {
                (Sign::Statistic(predicate?), Some(&self.topic.undecodable))
            }
            _ if finding.kind == Kind::FieldRenamed => (Sign::Statistic(predicate?), None),
            Detector::Series { statistic: Statistic::Frozen, .. } => return None,
            Detector::Series { segment, statistic } => {
                let series = self.scope(segment.as_ref())?.field(field?).and_then(|it| it.histories.series(*statistic));
                (
                    if *statistic == Statistic::Repeats { Sign::Repeat(field?) } else { Sign::Statistic(predicate?) },
                    series,
                )
            }
            _ => (Sign::Statistic(predicate?), None),
        };
        let usual = series.and_then(Series::usual).map(|usual| usual.get());
        let by_nature = match sign {
            Sign::Statistic(predicate) if !predicate.statistic.is_rate() => None,
            Sign::Statistic(predicate) if !predicate.rising => Some(usual.map_or(0.0, |usual| 1.0 - usual)),
            _ => Some(usual.unwrap_or(0.0)),
        };
        let is_of_mix = matches!(finding.kind, Kind::ValueMixShifted | Kind::ValueRemoved) && by_nature > Some(0.001);
        (by_nature <= Some(MOST_BY_NATURE) && !is_of_mix).then_some(OffenderTest { finding, sign, by_nature, series })
    }

    /// The offenders in the block that was just judged.
    pub(crate) fn count(&self, test: &OffenderTest<'_>, profile: &Profile, context: &Context<'_>) -> Offenders {
        let is_in_source = matches!(test.finding.detector, Detector::Source { .. });
        let counted = match test.sign {
            Sign::Rule(key) => return assertions::offenders(key, &self.whole, profile, context),
            Sign::Statistic(_) if test.finding.kind == Kind::Undecodable => Some((profile.undecodable, true)),
            Sign::Statistic(predicate) if !is_in_source || test.by_nature.is_none() => {
                Some(self.count_values(predicate, profile, context).unwrap_or((0, true)))
            }
            _ => None,
        };
        let (count, exact) = counted.unwrap_or_else(|| {
            // These series have seen only the sampled records, and a source's has seen only its own.
            let sampled = profile.copies.originals(profile.profiled()).min(crate::records::MAX_ROWS as u64) as f64;
            let share = test
                .latest()
                .map_or(0.0, |(share, weight)| if is_in_source { share * weight / sampled.max(1.0) } else { share });
            ((share * profile.profiled() as f64).round() as u64, false)
        });
        Offenders { count, exact: exact && test.by_nature == Some(0.0) }
    }

    fn count_values(&self, predicate: &Predicate, profile: &Profile, context: &Context<'_>) -> Option<(u64, bool)> {
        use Statistic::*;
        let (id, known) =
            (&predicate.field, self.scope(predicate.segment.as_ref()).and_then(|it| it.field(&predicate.field)));
        let stats = stats_of(profile.scope(predicate.segment.as_deref())?, id, id.parent().as_ref())?;
        let past_cut =
            |(score, tally): (f64, Tally)| if predicate.offends(score) == Some(true) { tally.count } else { 0 };
        let sizes = |stats: &FieldStats| {
            stats
                .amounts()
                .histogram
                .iter()
                .filter(|it| it.0 != 0.0)
                .map(|(it, tally)| past_cut((it.abs().ln(), tally)))
                .sum()
        };
        let count = match predicate.statistic {
            Magnitude => sizes(&stats),
            Lag => stats.lags.iter().map(|(seconds, tally)| past_cut((seconds / 3600.0, tally))).sum(),
            statistic => {
                let reference = known.map(|it| std::borrow::Cow::Borrowed(&it.reference)).unwrap_or_default();
                statistic.count(predicate.rising, &stats, &reference, context.salt.of(id))?
            }
        };
        let is_counted = matches!(predicate.statistic, Missing | Null | Empty | Type(_) | Undecodable | RepeatedKey);
        let is_all_sampled =
            stats.sample_size.is_none_or(|size| size >= stats.records) && stats.values.estimate.is_none();
        Some((count, (is_counted || is_all_sampled) && !id.path.may_repeat()))
    }

    /// An estimate for the blocks from `since` up to the one that was just judged.
    pub(crate) fn count_earlier(
        &self,
        test: &OffenderTest<'_>,
        since: u64,
        profile: &Profile,
        context: &Context<'_>,
    ) -> u64 {
        let blocks = context.tick.block.saturating_sub(since) as f64;
        let records: u64 = context.windows.iter().map(|(_, messages)| messages).sum();
        let overall = test.series.and_then(|series| series.since_block(since)).filter(|_| test.by_nature.is_some());
        let share = overall.map_or(0.0, |figure| test.share_of(figure.get()));
        let weight = overall.map_or(0.0, |figure| f64::from(figure.weight) * profile.copies.get() / (blocks + 1.0));
        // A source or an event type has only some of the records.
        let is_of_part =
            matches!(test.finding.detector, Detector::Source { .. } | Detector::Series { segment: Some(_), .. });
        (share * blocks * if is_of_part { weight } else { records as f64 }).round() as u64
    }
}

impl OffenderTest<'_> {
    fn share_of(&self, rate: f64) -> f64 {
        if matches!(self.sign, Sign::Statistic(predicate) if !predicate.rising) { 1.0 - rate } else { rate }
    }

    /// The share of offenders in its series' latest point, and the records behind that.
    fn latest(&self) -> Option<(f64, f64)> {
        let figure = self.series?.recent.last()?.figure;
        Some((self.share_of(figure.get()), figure.weight.into()))
    }
}
