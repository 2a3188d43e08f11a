//! Figures of a field's numbers.

use serde::{Deserialize, Serialize};

use crate::sketch::{Histogram, Table, Tally};
use topicdrift_decode::Number;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NumberStats {
    /// By decimal places. Seven stands for anything past six.
    pub decimals: Table<u8>,
    pub histogram: Histogram,
    /// The exact least and greatest.
    #[serde(skip)]
    pub range: Option<(Number, Number)>,
}

impl NumberStats {
    pub fn is_empty(&self) -> bool {
        self.decimals.is_empty()
    }

    pub fn add(&mut self, number: f64, times: Tally) {
        self.decimals.entry(decimals(Number::from_float(number))).merge(times);
        self.histogram.add(number, times);
    }
}

/// The least range that holds both.
pub fn widened(range: Option<(Number, Number)>, (low, high): (Number, Number)) -> (Number, Number) {
    let (least, greatest) = range.unwrap_or((low, high));
    (if low.compare(least).is_lt() { low } else { least }, if high.compare(greatest).is_gt() { high } else { greatest })
}

#[inline]
fn decimals(number: Number) -> u8 {
    let Number::Real(real) = number else { return 0 };
    let size = real.abs();
    if size >= 1e9 {
        return decimals_by_trial(size);
    }
    // Millionths of a smaller number are exact, so one division does.
    let millionths = (size * 1e6 + 0.5) as i64;
    if millionths as f64 / 1e6 != size {
        return 7;
    }
    let fraction = (millionths as u64 % 1_000_000) as u32;
    [1_000_000, 100_000, 10_000, 1000, 100, 10].map(|unit| u8::from(!fraction.is_multiple_of(unit))).iter().sum()
}

#[cold]
fn decimals_by_trial(size: f64) -> u8 {
    let fits = |scale: &f64| size >= 1e18 || (size * scale + 0.5) as i64 as f64 / scale == size;
    [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6].iter().position(fits).unwrap_or(7) as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_division_finds_the_decimals_that_trying_each_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let size = (random.u64(..1 << 53) >> random.u32(..53)) as f64 / 10f64.powi(random.i32(0..10));
            assert_eq!(decimals(Number::Real(-size)), decimals_by_trial(size), "{size}");
        }
    }
}
