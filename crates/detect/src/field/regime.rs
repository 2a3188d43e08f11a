//! Learns a field's new state beside the old one while it drifts, and swaps the two when a person accepts it.

use super::{FieldBaseline, History, Observations};
use crate::{
    Context,
    landmarks::{Landmarks, Notes},
    series::{Series, points_for},
    statistic::Statistic,
};
use topicdrift_model::Severity;
use topicdrift_profile::FieldStats;

/// Notes on the values since the latest change.
#[derive(Debug, Clone, Default)]
pub struct Regime {
    pub gathering: Notes,
    /// The latest that were enough to fix landmarks.
    pub complete: Option<Notes>,
    /// The next complete notes are to replace the landmarks.
    pub is_accepted: bool,
}

impl Regime {
    pub fn accepted() -> Box<Self> {
        Box::new(Self { is_accepted: true, ..Self::default() })
    }
}

impl FieldBaseline {
    fn content_series(&self) -> impl Iterator<Item = (Statistic, &Series)> {
        let content = self.histories.iter().filter(|(statistic, _)| statistic.is_of_content());
        content.filter_map(|(statistic, history)| Some((*statistic, history.series()?)))
    }

    pub(super) fn follow_regime(&mut self, stats: &FieldStats, seen: &Observations, context: &Context<'_>) {
        let tickets = seen.shifts.iter().filter(|(statistic, shift)| {
            statistic.is_of_content() && shift.severity > Severity::Log && !context.tick.is_comparison
        });
        if let Some(began) = tickets.map(|(_, shift)| shift.onset.map_or(0, |onset| onset.block)).max() {
            (self.regime, self.has_drifted) = (Some(Box::default()), true);
            if began == context.tick.block {
                // This block may lie partly before the change.
                return;
            }
        }
        let Some(mut regime) = self.regime.take() else { return };
        let is_off_course = self.content_series().any(|(_, series)| series.is_off_course());
        if !regime.is_accepted && !is_off_course {
            return;
        }
        regime.gathering.add(stats, context.salt);
        if let Some(landmarks) = regime.gathering.conclude(false) {
            let notes = std::mem::take(&mut regime.gathering);
            // A second change that has begun must not slip into the landmarks.
            let is_moving =
                |(statistic, series): (Statistic, &Series)| statistic.has_landmark() && series.is_departing();
            if regime.is_accepted && !is_off_course && !self.content_series().any(is_moving) {
                return self.replace_landmarks(landmarks, &notes);
            }
            regime.complete = Some(notes);
        }
        self.regime = Some(regime);
    }

    /// Whether the field was reported missing, and still is from every record.
    pub fn has_vanished(&self) -> bool {
        self.history(Statistic::Missing).and_then(History::series).is_some_and(|series| series.has_gone_to(1.0))
    }

    /// Makes the present level of each `chosen` statistic its usual one.
    pub fn accept(&mut self, chosen: impl Fn(Statistic) -> bool, is_young: bool) {
        let mut gone = Vec::new();
        for (statistic, history) in self.histories.iter_mut().filter(|(statistic, _)| chosen(*statistic)) {
            let History::Series(series) = history else { continue };
            if let Statistic::Value(fingerprint) = statistic {
                gone.extend(series.has_gone_to(0.0).then_some(*fingerprint));
            }
            series.accept(statistic.is_rate(), is_young);
        }
        // A value that has gone is news if it comes back.
        gone.into_iter().for_each(|fingerprint| self.values.forget(fingerprint));
    }

    /// Measures the field against its new state: at once if enough of that has been seen, else as soon as it has.
    pub fn adopt_regime(&mut self) {
        self.values.succession.pardon();
        if self.notes.is_some() || self.content_series().any(|(_, series)| series.is_off_course()) {
            return;
        }
        let Regime { gathering, complete, .. } = *self.regime.take().unwrap_or_default();
        let notes = complete.as_ref().unwrap_or(&gathering);
        if let Some(landmarks) = notes.conclude(true) {
            self.replace_landmarks(landmarks, notes);
        }
        self.regime = complete.is_none().then(|| Box::new(Regime { gathering, complete: None, is_accepted: true }));
    }

    fn replace_landmarks(&mut self, mut landmarks: Landmarks, notes: &Notes) {
        use Statistic::*;
        // A time that has moved far from its record's is still watched, in case that it moves back.
        landmarks.follows_clock |= self.landmarks.follows_clock;
        // Where the mix of values wanders, a newcomer's share has to be learned over time.
        let is_steady =
            !self.content_series().any(|(statistic, series)| matches!(statistic, Value(_)) && series.wanders());
        let shares = landmarks.habitual.iter().map(|fingerprint| Value(*fingerprint));
        let others =
            [Upstart, Respelled, OddShape, FarAbove, FarBelow].into_iter().chain(landmarks.length_cap.map(Longer));
        let (mut earlier, kept): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.histories).into_iter().partition(|(statistic, _)| statistic.has_landmark());
        self.histories = kept;
        for statistic in shares.chain(others) {
            let Some(level) = notes.figure(statistic, &landmarks) else { continue };
            let known = earlier.extract_if(.., |(held, _)| *held == statistic).next().map(|(_, history)| history);
            let history = match (known, statistic) {
                (Some(history), Value(_)) => history,
                (None, Value(_)) if !is_steady => continue,
                (Some(History::Series(mut series)), _) => {
                    series.restart_at(level);
                    History::Series(series)
                }
                _ => History::Series(Box::new(Series::after(level, points_for(level.weight as u64).max(12)))),
            };
            self.histories.push((statistic, history));
        }
        self.landmarks = landmarks;
    }

    /// Erases what the field's values left behind, so that it holds no more than a sensitive field would.
    pub fn forget_values(&mut self) {
        self.is_sensitive = true;
        self.values.forget_labels();
        self.trend.last = None;
        self.landmarks.coarsen();
        self.notes.iter_mut().for_each(|notes| notes.coarsen());
        for regime in self.regime.iter_mut() {
            regime.gathering.coarsen();
            regime.complete.iter_mut().for_each(Notes::coarsen);
        }
        for (statistic, history) in &mut self.histories {
            if let (Statistic::Magnitude, History::Series(series)) = (statistic, history) {
                series.forget_shown();
            }
        }
    }
}
