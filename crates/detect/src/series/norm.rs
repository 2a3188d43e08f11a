//! The running statistics of one series, as a baseline file holds them.

use serde::{Deserialize, Serialize};

use super::{Figure, SHORT, Series, running::RunningStats};

/// Counts are capped at this, so that the file of a steady topic does not change from one export to the next.
const ENOUGH: u64 = 10_000;

/// A rate is a share of 1. A size, a length or a variety is a natural logarithm, and a lag is in hours.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Norm {
    pub usual: f64,
    /// The range of its short runs.
    pub low: f64,
    pub high: f64,
    /// The standard deviation among those runs, and the part of it that sampling explains.
    pub variation: f64,
    pub noise: f64,
    pub seen: u64,
    /// A level's standard deviation among single observations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scatter: Option<f64>,
    /// A level as it is displayed: a median or a plain mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typical: Option<f64>,
}

/// A count cut down to its first digit.
pub fn roughly(count: u64) -> u64 {
    let count = count.min(ENOUGH);
    count - count % 10u64.pow(count.checked_ilog10().unwrap_or(0))
}

/// Keeps two digits of the distance from 0 or 1, so that a share near a bound never becomes the bound.
pub fn rough_share(share: f64) -> f64 {
    let share = share.clamp(0.0, 1.0);
    let rough = if share <= 0.5 { digits(share, 2) } else { 1.0 - digits(1.0 - share, 2) };
    digits(rough, 12)
}

pub fn digits(value: f64, count: usize) -> f64 {
    format!("{value:.*e}", count - 1).parse().unwrap_or(value)
}

/// How many points to credit to `seen` imported observations. Few are, which keeps the detectors cautious.
pub fn points_for(seen: u64) -> u32 {
    (seen / 32).min(20) as u32
}

impl Norm {
    pub fn check(&self, is_rate: bool) -> Result<(), String> {
        let allowed = if is_rate { 0.0..=1.0 } else { -1e3..=1e3 };
        let deviations = [self.variation, self.noise, self.scatter.unwrap_or(0.0)];
        let is_sound = [self.usual, self.low, self.high].iter().all(|figure| allowed.contains(figure))
            && deviations.iter().all(|deviation| (0.0..1e6).contains(deviation))
            && self.low <= self.high
            && self.seen > 0;
        if is_sound { Ok(()) } else { Err("has a figure out of range".to_owned()) }
    }
}

impl Series {
    pub fn norm(&self, is_rate: bool) -> Option<Norm> {
        let centre = self.usual()?;
        let rough = |value: f64| if is_rate { rough_share(value) } else { (value * 100.0).round() / 100.0 + 0.0 };
        let (variation, noise) = self.running.spread(SHORT).deviations();
        Some(Norm {
            usual: rough(centre.get()),
            low: rough(centre.get() - self.running.reach(SHORT, false)),
            high: rough(centre.get() + self.running.reach(SHORT, true)),
            variation: digits(variation, 2),
            noise: digits(noise, 2),
            seen: roughly(centre.weight.ceil() as u64),
            scatter: (!is_rate).then(|| digits(centre.scatter(), 2)),
            typical: (!is_rate).then(|| digits(centre.shown.into(), 2)),
        })
    }

    pub fn from_norm(norm: &Norm) -> Self {
        let (scatter, shown) = (norm.scatter.unwrap_or(0.0), norm.typical.unwrap_or(norm.usual).clamp(-1e37, 1e37));
        let [value, weight, variance, shown] =
            [norm.usual, roughly(norm.seen) as f64, scatter * scatter, shown].map(|x| x as f32);
        let centre = Figure { value, weight, variance, shown };
        Self { running: RunningStats::from_norm(centre, norm), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_reaches_a_bound() {
        assert_eq!(
            [0.0, 0.000_012_3, 0.4127, 0.9591, 0.999_987_7].map(rough_share),
            [0.0, 1.2e-5, 0.41, 0.959, 0.999_988]
        );
        assert_eq!([0, 7, 199, 2_999, 1 << 40].map(roughly), [0, 7, 100, 2_000, 10_000]);
    }
}
