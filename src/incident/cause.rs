//! Finds the field value, header or partition that offending records share and the others lack.

use std::collections::BTreeMap;

use super::Evidence;
use crate::{
    detect::Probe,
    model::{Cause, FieldId, Position},
    profile::Specimen,
};

/// At least this share of offenders must have the trait.
const COVERAGE: f64 = 0.9;
/// The accepted chance that some trait fits by luck.
const LUCK: f64 = 1e-3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trait<'a> {
    Value(&'a FieldId, u64),
    Partition(i32),
}

/// `symptoms` are the fields of the incident itself, which cannot be its cause. Records before `onset` are left
/// out, or anything else that began then would seem to be the cause.
pub fn find(probe: &Probe, onset: Option<Position>, symptoms: &[&FieldId], evidence: &Evidence<'_>) -> Option<Cause> {
    probe.cut?;
    let scores = evidence.scores(probe);
    let mut totals = [0.0f64; 2];
    let mut counts: BTreeMap<Trait<'_>, [f64; 2]> = BTreeMap::new();
    for (specimen, score) in
        evidence.specimens().iter().zip(scores.iter()).filter(|(specimen, _)| Some(specimen.position) >= onset)
    {
        let Some(offends) = score.and_then(|score| probe.offends(score)) else { continue };
        totals[usize::from(offends)] += 1.0;
        traits(specimen, symptoms, evidence)
            .for_each(|found| counts.entry(found).or_default()[usize::from(offends)] += 1.0);
    }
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

/// Only a field with few values can name a producer.
fn traits<'a>(
    specimen: &'a Specimen,
    symptoms: &'a [&FieldId],
    evidence: &'a Evidence<'_>,
) -> impl Iterator<Item = Trait<'a>> {
    let values = specimen.fields.iter().filter_map(move |(id, stats)| {
        let [only] = &stats.values.common[..] else { return None };
        let is_few = evidence.profile.fields.get(id)?.values.is_repeating_set();
        (is_few && !symptoms.iter().any(|symptom| id.is_within(symptom))).then_some(Trait::Value(id, only.hash))
    });
    values.chain([Trait::Partition(specimen.position.partition)])
}

fn describe(found: Trait<'_>, coverage: f64, evidence: &Evidence<'_>) -> Cause {
    let share = (coverage * 1000.0).round() / 1000.0;
    match found {
        Trait::Partition(partition) => {
            Cause { part: None, path: "partition".to_owned(), value: Some(partition.to_string()), share }
        }
        Trait::Value(id, hash) => {
            // The label comes from the protected profile, never from the specimen.
            let values = &evidence.profile.fields[id].values.common;
            let value = values.iter().find(|value| value.hash == hash).and_then(|value| value.label.as_deref());
            Cause { part: Some(id.part), path: id.path.to_string(), value: value.map(str::to_owned), share }
        }
    }
}
