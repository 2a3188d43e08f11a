//! Finds the field value, header or partition that offending records share and the others lack.

use std::collections::BTreeMap;

use super::{Evidence, evidence::SampledRecord};
use crate::Predicate;
use topicdrift_model::{Cause, FieldId, Position};

/// At least this share of offenders must have the candidate cause.
const COVERAGE: f64 = 0.9;
/// The highest accepted chance that some candidate fits by luck.
const LUCK: f64 = 1e-3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trait<'a> {
    Value(&'a FieldId, u64),
    Partition(i32),
}

/// `symptoms` are the fields of the incident itself, which cannot be its cause. Records before `onset` are left
/// out, or anything else that began then would seem to be the cause.
pub fn find(
    predicate: &Predicate,
    onset: Option<Position>,
    symptoms: &[&FieldId],
    evidence: &Evidence<'_>,
) -> Option<Cause> {
    predicate.cut?;
    let scores = evidence.scores(predicate);
    let mut totals = [0.0f64; 2];
    let mut counts: BTreeMap<Trait<'_>, [f64; 2]> = BTreeMap::new();
    let scored = evidence.records().iter().zip(scores.iter());
    for (record, score) in scored.filter(|(record, _)| Some(record.position) >= onset) {
        let Some(offends) = score.and_then(|score| predicate.offends(score)) else { continue };
        totals[usize::from(offends)] += 1.0;
        traits(record).for_each(|found| counts.entry(found).or_default()[usize::from(offends)] += 1.0);
    }
    let is_symptom = |id: &FieldId| symptoms.iter().any(|symptom| id.is_within(symptom));
    counts.retain(|found, _| !matches!(found, Trait::Value(id, _) if is_symptom(id)));
    let [sound, offenders] = totals;
    let candidates = counts.len() as f64;
    let fits = |(found, [among_sound, among_offenders]): (Trait<'_>, [f64; 2])| {
        let (coverage, elsewhere) = (among_offenders / offenders, among_sound / sound);
        let overall = (among_sound + among_offenders) / (sound + offenders);
        let luck = overall.powf(among_offenders) * (1.0 - overall).powf(if elsewhere == 0.0 { sound } else { 0.0 });
        let is_clear = coverage >= COVERAGE && elsewhere <= 0.5 && among_offenders >= 3.0 && luck * candidates < LUCK;
        is_clear.then(|| (coverage - elsewhere, describe(found, coverage, evidence)))
    };
    counts.into_iter().filter_map(fits).min_by(|left, right| right.0.total_cmp(&left.0)).map(|(_, cause)| cause)
}

fn traits<'a>(record: &SampledRecord<'a>) -> impl Iterator<Item = Trait<'a>> {
    let values = record.values.iter().map(|(id, hash)| Trait::Value(id, *hash));
    values.chain([Trait::Partition(record.position.partition)])
}

fn describe(found: Trait<'_>, coverage: f64, evidence: &Evidence<'_>) -> Cause {
    let share = (coverage * 1000.0).round() / 1000.0;
    match found {
        Trait::Partition(partition) => {
            Cause { part: None, path: "partition".to_owned(), value: Some(partition.to_string()), share }
        }
        Trait::Value(id, hash) => {
            // The label comes from the profile, where sensitive values are erased, and never from the sampled record.
            let values = &evidence.profile.fields[id].values.common;
            let value = values.iter().find(|value| value.hash == hash).and_then(|value| value.label.as_deref());
            Cause { part: Some(id.part), path: id.path.to_string(), value: value.map(str::to_owned), share }
        }
    }
}
