//! The sampled records of one block, examined only when there is a finding to explain.

use std::{
    cell::{OnceCell, RefCell},
    rc::Rc,
};

use crate::{
    detect::{Baseline, Probe, Salt},
    profile::{Profile, Sample, Specimen},
};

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

    pub(super) fn scores(&self, probe: &Probe) -> Scores {
        if let Some((_, scores)) = self.scored.borrow().iter().find(|(known, _)| known == probe) {
            return scores.clone();
        }
        let scores = Rc::new(self.baseline.scores(probe, self.specimens(), self.salt));
        self.scored.borrow_mut().push((probe.clone(), scores.clone()));
        scores
    }
}
