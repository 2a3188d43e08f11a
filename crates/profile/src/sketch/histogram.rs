//! A histogram indexed by the leading bits of a float, so that it needs no range set in advance.

use serde::{Deserialize, Serialize};

use super::Tally;

/// Five bits of mantissa: 32 bins for each doubling, each about 2% wide.
const SHIFT: u32 = 47;
/// Magnitudes outside this range share the outermost bins, which bounds their number at about 7,000.
const MAGNITUDES: (f64, f64) = (1e-12, 1e21);
/// A coarse histogram has four bins for each doubling.
const COARSE_SHIFT: u32 = 50;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Bin(pub i32, pub Tally, pub f64, pub f64);

/// Each bin keeps its extremes, so quantiles are exact for small whole numbers and close in a narrow range.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Histogram(pub Vec<Bin>);

/// The number of the bin that holds `value`. Numbers rise with values.
#[inline]
pub fn key(value: f64) -> i32 {
    let bin = |size: f64| (size.to_bits() >> SHIFT) as i32;
    let size = bin(value.abs()).clamp(bin(MAGNITUDES.0), bin(MAGNITUDES.1));
    size * (i32::from(value > 0.0) - i32::from(value < 0.0))
}

impl Histogram {
    #[inline(always)]
    pub fn add(&mut self, value: f64, times: Tally) {
        self.insert(Bin(key(value), times, value, value));
    }

    #[inline(always)]
    fn insert(&mut self, bin: Bin) {
        match self.0.binary_search_by_key(&bin.0, |held| held.0) {
            Ok(index) => {
                let Bin(_, tally, low, high) = &mut self.0[index];
                tally.merge(bin.1);
                // `f64::min` would spend time on NaN, which no value is.
                (*low, *high) = (if *low < bin.2 { *low } else { bin.2 }, if *high > bin.3 { *high } else { bin.3 });
            }
            Err(index) => self.0.insert(index, bin),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|bin| self.insert(*bin));
    }

    /// The middle of each bin with its tally, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = (f64, Tally)> + '_ {
        self.0.iter().map(|Bin(_, tally, low, high)| (low / 2.0 + high / 2.0, *tally))
    }

    pub fn select(&self, test: impl Fn(f64) -> bool) -> Tally {
        self.iter().filter(|(middle, _)| test(*middle)).map(|(_, tally)| tally).sum()
    }

    pub fn total(&self) -> u64 {
        self.select(|_| true).count
    }

    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = share * self.total().checked_sub(1)? as f64;
        let (below, above) = (self.ranked(rank.floor() as u64)?, self.ranked(rank.ceil() as u64)?);
        Some(if below == above { below } else { below * (1.0 - rank.fract()) + above * rank.fract() })
    }

    /// Whether no bin has lost track of which values it holds.
    pub fn is_exact(&self) -> bool {
        self.0.iter().all(|Bin(_, tally, low, high)| low == high || tally.count <= 2)
    }

    fn ranked(&self, mut rank: u64) -> Option<f64> {
        for Bin(_, tally, low, high) in &self.0 {
            if rank < tally.count {
                return Some(low + (high - low) * (rank as f64 / (tally.count - 1).max(1) as f64));
            }
            rank -= tally.count;
        }
        None
    }

    /// The least and the greatest value of each bin.
    pub fn extremes(&self) -> impl Iterator<Item = f64> + '_ {
        self.0.iter().flat_map(|Bin(_, _, low, high)| [*low, *high])
    }

    /// `round` must keep the order of values.
    pub fn round_extremes(&mut self, round: impl Fn(f64) -> f64) {
        self.0.iter_mut().for_each(|Bin(_, _, low, high)| (*low, *high) = (round(*low), round(*high)));
    }

    /// Forgets every actual value, and keeps only which wide bin it fell in.
    pub fn coarsen(&mut self) {
        for Bin(_, tally, low, _) in std::mem::take(&mut self.0) {
            let middle = (low.to_bits() >> COARSE_SHIFT << COARSE_SHIFT) | (0x7ff3 << (COARSE_SHIFT - 16));
            let middle = if low == 0.0 { 0.0 } else { f64::from_bits(middle) };
            self.insert(Bin(key(middle), tally, middle, middle));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_within_two_percent_at_any_scale() {
        let mut random = fastrand::Rng::with_seed(2);
        for scale in [1e-6, -3.0, 1e4, 1.7e12] {
            let mut values: Vec<f64> = (0..1001).map(|_| scale * (random.f64() * 4.0).exp()).collect();
            let mut histogram = Histogram::default();
            values.iter().for_each(|value| histogram.add(*value, 1.into()));
            values.sort_by(f64::total_cmp);
            for (share, rank) in [(0.0, 0), (0.5, 500), (0.99, 990), (1.0, 1000)] {
                let error = histogram.quantile(share).unwrap() / values[rank] - 1.0;
                assert!(error.abs() < 0.02, "{scale} at {share}: {error}");
            }
        }
    }
}
