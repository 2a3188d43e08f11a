//! One statistic's figure in one block, and in a run of blocks.

use crate::clock::Tick;

/// A weighted figure. Figures add up to their weighted mean.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Figure {
    pub value: f32,
    /// Independent observations behind it.
    pub weight: f32,
    /// A level's variance among single observations.
    pub variance: f32,
    /// What is displayed: for a level a median or a plain mean, and for a rate the rate.
    pub shown: f32,
}

impl Figure {
    pub fn rate(value: f32, weight: f32) -> Self {
        Self { value, weight, variance: 0.0, shown: value }
    }

    /// The rate of `hits` among all, if there are any. `records` caps the weight, since values of one record are not
    /// independent.
    #[inline]
    pub fn share([hits, others]: [u64; 2], records: u64) -> Option<Self> {
        let total = hits.saturating_add(others);
        let value = if hits == 0 { 0.0 } else { (hits as f64 / total as f64) as f32 };
        (total.min(records) > 0).then(|| Self::rate(value, total.min(records) as f32))
    }

    pub fn level(value: f64, variance: f64, shown: f64, observations: u64) -> Self {
        let (weight, shown) = (observations.max(1) as f32, shown.clamp(-1e37, 1e37) as f32);
        Self { value: value as f32, weight, variance: variance as f32, shown }
    }

    pub fn plus(self, other: Self) -> Self {
        let weight = self.weight + other.weight;
        if self.weight == 0.0 || other.weight == 0.0 {
            return if self.weight == 0.0 { other } else { self };
        }
        let mix = |ours: f32, theirs: f32| ours + (theirs - ours) * (other.weight / weight);
        Self {
            value: mix(self.value, other.value),
            weight,
            variance: mix(self.variance, other.variance),
            shown: mix(self.shown, other.shown),
        }
    }

    pub fn get(self) -> f64 {
        f64::from(self.value)
    }

    /// A level's standard deviation among single observations.
    pub fn scatter(self) -> f64 {
        f64::from(self.variance).max(0.0).sqrt()
    }

    /// The value after a variance-stabilising transform, which for a rate is the arcsine of its square root.
    pub fn stabilised(self, is_rate: bool) -> f64 {
        if is_rate { self.get().clamp(0.0, 1.0).sqrt().asin() } else { self.get() }
    }

    /// The sampling variance of `stabilised`.
    pub fn noise(self, is_rate: bool) -> f64 {
        f64::from(if is_rate { 0.25 } else { self.variance } / self.weight.max(1.0))
    }

    /// How many standard errors of sampling separate this from `usual`.
    pub fn surprise(self, usual: Self, is_rate: bool) -> f64 {
        if !is_rate {
            // A small sample often has too little spread by chance.
            let noise = self.noise(false).max(Self { weight: self.weight, ..usual }.noise(false));
            return (self.get() - usual.get()).abs() / (noise + usual.noise(false) + 1e-9).sqrt();
        }
        // The likelihood ratio stays honest near 0 and 1, where the normal approximation does not.
        let pooled = self.plus(usual).get().clamp(1e-9, 1.0 - 1e-9);
        let term = |seen: f64, expected: f64| if seen > 0.0 { seen * (seen / expected).ln() } else { 0.0 };
        let deviance =
            |side: Self| f64::from(side.weight) * (term(side.get(), pooled) + term(1.0 - side.get(), 1.0 - pooled));
        (2.0 * (deviance(self) + deviance(usual))).max(0.0).sqrt()
    }
}

/// A figure in a series.
#[derive(Debug, Clone, Copy)]
pub struct Point {
    pub figure: Figure,
    /// The number of messages before it. It wraps around, since only short distances between points matter.
    pub start: u32,
}

impl Point {
    pub fn new(figure: Figure, tick: &Tick) -> Self {
        Self { figure, start: tick.before.messages as u32 }
    }
}

pub fn mean(points: &[Point]) -> Figure {
    let mut sums = [0.0f64; 4];
    for Point { figure, .. } in points {
        let terms = [figure.value, 1.0, figure.variance, figure.shown];
        sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += f64::from(term) * f64::from(figure.weight));
    }
    let [value, _, variance, shown] = sums.map(|sum| (sum / sums[1].max(1e-9)) as f32);
    Figure { value, weight: sums[1] as f32, variance, shown }
}

/// Appends `new` to `items`, and keeps the last `keep`. It allocates only if that changes their number.
pub fn slide<T: Copy>(items: &mut Box<[T]>, new: impl ExactSizeIterator<Item = T>, keep: usize) {
    let all = items.len() + new.len();
    let dropped = all.saturating_sub(keep);
    if dropped == new.len() && dropped <= items.len() {
        items.copy_within(dropped.., 0);
        items[all - 2 * dropped..].iter_mut().zip(new).for_each(|(item, new)| *item = new);
    } else {
        let mut kept = Vec::with_capacity(all - dropped);
        kept.extend(items.iter().copied().chain(new).skip(dropped));
        *items = kept.into();
    }
}
