//! Figures of a field's numbers.

use serde::{Deserialize, Serialize};

use crate::{
    decode::Number,
    sketch::{Histogram, Table, Tally},
};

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

    #[inline]
    pub fn add(&mut self, number: Number, times: Tally) {
        self.decimals.entry(decimals(number)).merge(times);
        self.histogram.add(number.as_float(), times);
        self.widen(number, number);
    }

    pub fn merge(&mut self, other: &Self) {
        self.decimals.merge(&other.decimals);
        self.histogram.merge(&other.histogram);
        if let Some((low, high)) = other.range {
            self.widen(low, high);
        }
    }

    #[inline]
    fn widen(&mut self, low: Number, high: Number) {
        let (least, greatest) = self.range.get_or_insert((low, high));
        if low.compare(*least).is_lt() {
            *least = low;
        }
        if high.compare(*greatest).is_gt() {
            *greatest = high;
        }
    }
}

fn decimals(number: Number) -> u8 {
    let Number::Real(real) = number else { return 0 };
    let size = real.abs();
    let fits = |scale: &f64| size >= 1e18 || (size * scale + 0.5) as i64 as f64 / scale == size;
    [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6].iter().position(fits).unwrap_or(7) as u8
}
