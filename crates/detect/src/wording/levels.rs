//! Words for a level that has moved, which must tell a new unit from growth.

use super::{Draft, Subject};
use crate::{
    Finding,
    criteria::LEAP,
    rank::Rank,
    series::Shift,
    spelling::{amount, duration, rounded, times},
    statistic::Statistic,
};
use topicdrift_model::Kind;
use topicdrift_profile::sketch::moments;

impl Subject<'_> {
    pub(super) fn level(&self, statistic: Statistic, shift: &Shift, draft: &Draft<'_>) -> Finding {
        let (before, now) = (f64::from(shift.from.shown), f64::from(shift.to.shown));
        let plain = |kind: Kind, figure: &str, what: &str| {
            draft.worded(kind, format!("{what} is now {} (was {})", amount(now), amount(before))).with_figure(
                figure,
                rounded(before),
                rounded(now),
            )
        };
        match statistic {
            Statistic::TextLength => plain(Kind::LengthShifted, "mean_length", "the mean length in characters"),
            Statistic::ArrayLength => plain(Kind::ArrayLengthShifted, "mean_length", "the mean number of elements"),
            Statistic::Variety => plain(
                Kind::CardinalityShifted,
                "distinct",
                "values repeat far more often: the number of distinct ones in a window",
            ),
            Statistic::Lag => {
                let offset = |hours: f64| {
                    format!("{} {}", duration(hours.abs() * 3600.0), if hours < 0.0 { "before" } else { "after" })
                };
                let summary = format!("is now typically {} its record's time (was {})", offset(now), offset(before));
                draft.worded(Kind::TimeShifted, summary).with_field_as_subject().with_figure(
                    "lag_seconds",
                    rounded(before * 3600.0),
                    rounded(now * 3600.0),
                )
            }
            _ => {
                let factor = (shift.to.get() - shift.from.get()).exp();
                let powers = factor.log10();
                // A window that is part old and part new has a mean that neither part has.
                let unit = self.unit_of_outliers(shift.rising()).filter(|_| powers.abs() >= 0.5);
                let unit = unit.or_else(|| power_of_ten(factor, shift.to.noise(false).sqrt()));
                let (is_unit, factor) = (unit.is_some(), unit.unwrap_or(factor));
                let how = times(factor);
                let is_partial = is_unit && powers / factor.log10() < 0.85;
                let which = if is_partial { "some values" } else { "values" };
                let mut finding = match is_unit {
                    true => draft
                        .worded(Kind::UnitChanged, format!("{which} are now about {how}, as if the unit had changed")),
                    false => draft.worded(Kind::NumericShifted, format!("values are now typically {how}")),
                };
                if !self.stats.sensitive {
                    let whose = if is_partial { "overall median" } else { "median" };
                    finding.summary += &format!(": the {whose} is {} (was {})", amount(now), amount(before));
                    finding = finding.with_figure("median", rounded(before), rounded(now));
                }
                if powers.abs() >= LEAP.log10() {
                    finding.rank = Rank::Leap;
                }
                finding.with_figure("factor", 1.0, rounded(factor))
            }
        }
    }

    /// The factor by which the numbers of this block are larger than usual.
    pub(super) fn growth(&self) -> f64 {
        let now = Statistic::Magnitude.figure(self.stats, &self.baseline.reference, self.context.salt);
        now.zip(self.baseline.usual(Statistic::Magnitude)).map_or(1.0, |(now, usual)| (now.get() - usual.get()).exp())
    }

    /// The power of ten, from 100 on, by which this block's outliers on one side differ from the usual values.
    pub(super) fn unit_of_outliers(&self, above: bool) -> Option<f64> {
        let ((low, high), usual) = self.baseline.reference.fences.zip(self.baseline.usual(Statistic::Magnitude))?;
        let sizes = self.stats.numbers.histogram.iter().map(|(value, tally)| (value.abs(), tally.count));
        let far = sizes.filter(|(size, _)| if above { *size > high } else { *size > 0.0 && *size < low });
        let far: Vec<(f64, u64)> = far.map(|(size, count)| (size.ln(), count)).collect();
        let (mean, _) =
            moments(far.iter().copied()).filter(|_| far.iter().map(|(_, count)| count).sum::<u64>() >= 5)?;
        power_of_ten((mean - usual.get()).exp(), 0.0).filter(|unit| unit.log10().abs() > 1.5)
    }
}

/// The power of ten that `factor` is near, if any. `error` is the standard error of its natural logarithm.
fn power_of_ten(factor: f64, error: f64) -> Option<f64> {
    let powers = factor.log10();
    // Growth can reach eight or fifteen times, and hardly eighty.
    let tolerance = if powers.abs() < 1.5 { (0.06 + error).min(0.3) } else { 0.3 };
    (powers.round() != 0.0 && (powers - powers.round()).abs() < tolerance).then(|| 10f64.powf(powers.round()))
}
