//! The sampled records of one block, examined only when there is a finding to explain.
//!
//! Each record is profiled alone, read and dropped. Only its values of fields that have few, and one figure for each
//! probe, are kept.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    rc::Rc,
};

use crate::{Baseline, Finding, Predicate, Salt};
use topicdrift_model::{FieldId, Position};
use topicdrift_profile::{Profile, Sample, Specimen};

/// A fault has mended after this many sound records, and this many times its usual gap between offenders.
const SOUND_RUN: usize = 20;
const SOUND_GAPS: usize = 7;

/// A predicate's score in each sampled record, with NaN for none.
#[derive(Clone, Default)]
pub struct Scores(Rc<[f32]>);

impl Scores {
    /// In the order of `Evidence::records`.
    pub fn iter(&self) -> impl Iterator<Item = Option<f64>> {
        self.0.iter().map(|score| (!score.is_nan()).then_some(f64::from(*score)))
    }
}

/// What is kept of one sampled record.
pub struct SampledRecord<'a> {
    pub position: Position,
    /// The hash of its one value in each field that has few. Only such a field can name a producer.
    pub values: Box<[(&'a FieldId, u64)]>,
}

/// The predicates on each field, with their scores once those have been read.
type Predicates = BTreeMap<FieldId, Vec<(Predicate, Option<Scores>)>>;

pub struct Evidence<'a> {
    pub baseline: &'a Baseline,
    pub profile: &'a Profile,
    sample: &'a Sample,
    salt: Salt,
    records: OnceCell<Vec<SampledRecord<'a>>>,
    predicates: RefCell<Predicates>,
}

impl<'a> Evidence<'a> {
    pub fn new(baseline: &'a Baseline, profile: &'a Profile, sample: &'a Sample, salt: Salt) -> Self {
        Self { baseline, profile, sample, salt, records: OnceCell::new(), predicates: RefCell::default() }
    }

    /// Registers predicates whose scores may be asked for, so that one pass over the sample serves them all.
    pub fn expect<'p>(&self, expected: impl IntoIterator<Item = &'p Predicate>) {
        let mut predicates = self.predicates.borrow_mut();
        for predicate in expected {
            let of_field = predicates.entry(predicate.field.clone()).or_default();
            if of_field.iter().all(|(known, _)| known != predicate) {
                of_field.push((predicate.clone(), None));
            }
        }
    }

    pub fn records(&self) -> &[SampledRecord<'a>] {
        self.records.get_or_init(|| self.read_sample())
    }

    pub fn scores(&self, predicate: &Predicate) -> Scores {
        let known =
            || self.predicates.borrow().get(&predicate.field)?.iter().find(|(known, _)| known == predicate)?.1.clone();
        known().unwrap_or_else(|| {
            self.expect([predicate]);
            let records = self.read_sample();
            self.records.get_or_init(|| records);
            known().unwrap_or_default()
        })
    }

    /// Whether the block ends with so many sound records that the fault must have stopped. In doubt it has not.
    pub fn has_mended(&self, finding: &Finding) -> bool {
        let Some(predicate) = &finding.predicate else { return false };
        let scores = self.scores(predicate);
        let scored = self.records().iter().zip(scores.iter());
        let mut records =
            Vec::from_iter(scored.filter_map(|(record, score)| Some((record.position, predicate.offends(score?)?))));
        records.sort_unstable();
        let offenders = Vec::from_iter((0..records.len()).filter(|index| records[*index].1));
        let (Some(first), Some(last)) = (offenders.first(), offenders.last()) else {
            // Its offenders are too few to be in the sample, which still shows how much came after the first.
            let later = records.iter().filter(|(position, _)| Some(*position) > finding.first_seen);
            return finding.first_seen.is_some() && later.count() >= SOUND_RUN;
        };
        records.len() - 1 - last >= SOUND_RUN.max(SOUND_GAPS * (last - first + 1) / offenders.len())
    }

    /// Also scores every predicate that has no scores yet.
    fn read_sample(&self) -> Vec<SampledRecord<'a>> {
        let mut predicates = self.predicates.borrow_mut();
        let unscored = predicates.values_mut().flatten().filter(|(_, scores)| scores.is_none());
        let mut columns: Vec<_> = unscored
            .map(|(predicate, scores)| (self.baseline.scorer(predicate, self.salt), Vec::new(), scores))
            .collect();
        let mut records = Vec::new();
        self.sample.for_each_specimen(&self.profile.layout, |specimen| {
            columns.iter_mut().for_each(|(score, column, _)| column.push(score(&specimen.fields).unwrap_or(f32::NAN)));
            records.push(self.reduce(specimen));
        });
        for (_, column, scores) in columns {
            *scores = Some(Scores(column.into()));
        }
        records
    }

    fn reduce(&self, specimen: &Specimen) -> SampledRecord<'a> {
        let values = specimen.fields.iter().filter_map(|(id, stats)| {
            let [only] = &stats.values.common[..] else { return None };
            let (id, in_block) = self.profile.fields.get_key_value(id)?;
            in_block.values.is_repeating_set().then_some((id, only.hash))
        });
        SampledRecord { position: specimen.position, values: values.collect() }
    }
}
