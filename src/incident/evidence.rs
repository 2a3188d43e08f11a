//! The sampled records of one block, examined only when there is a finding to explain.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use crate::{
    detect::{Baseline, Finding, Probe, Salt},
    profile::{Profile, Sample, Specimen},
};

/// A fault has mended after this many sound records, and this many times its usual gap between offenders.
const SOUND_RUN: usize = 20;
const SOUND_GAPS: usize = 7;

/// A probe's figure in each specimen.
type Scores = Rc<Vec<Option<f64>>>;

pub struct Evidence<'a> {
    pub baseline: &'a Baseline,
    pub profile: &'a Profile,
    sample: &'a Sample,
    salt: Salt,
    specimens: OnceCell<Vec<Specimen>>,
    scored: RefCell<Vec<(Probe, Scores)>>,
}

impl<'a> Evidence<'a> {
    pub fn new(baseline: &'a Baseline, profile: &'a Profile, sample: &'a Sample, salt: Salt) -> Self {
        Self { baseline, profile, sample, salt, specimens: OnceCell::new(), scored: RefCell::default() }
    }

    pub(super) fn specimens(&self) -> &[Specimen] {
        self.specimens.get_or_init(|| self.sample.specimens(&self.profile.layout))
    }

    /// Whether the block ends with so many sound records that the fault must have stopped. In doubt it has not.
    pub fn has_mended(&self, finding: &Finding) -> bool {
        let Some(probe) = &finding.probe else { return false };
        let scores = self.scores(probe);
        let scored = self.specimens().iter().zip(scores.iter());
        let mut records =
            Vec::from_iter(scored.filter_map(|(record, score)| Some((record.position, probe.offends((*score)?)?))));
        records.sort_unstable();
        let offenders = Vec::from_iter((0..records.len()).filter(|index| records[*index].1));
        let (Some(first), Some(last)) = (offenders.first(), offenders.last()) else {
            // Its offenders are too few to be in the sample, which still shows how much came after the first.
            let later = records.iter().filter(|(position, _)| Some(*position) > finding.first_seen);
            return finding.first_seen.is_some() && later.count() >= SOUND_RUN;
        };
        records.len() - 1 - last >= SOUND_RUN.max(SOUND_GAPS * (last - first + 1) / offenders.len())
    }

    pub(super) fn scores(&self, probe: &Probe) -> Scores {
        if let Some((_, scores)) = self.scored.borrow().iter().find(|(known, _)| known == probe) {
            return scores.clone();
        }
        let scores = Rc::new(self.baseline.scores(probe, self.specimens(), self.salt));
        self.scored.borrow_mut().push((probe.clone(), scores.clone()));
        scores
    }
}
