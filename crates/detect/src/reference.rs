//! A field's reference profile: its common values, patterns and range, fixed from its first few hundred values.
//!
//! Later windows are measured against it. It is not updated, so a slow drift cannot move it.

use super::{Salt, series::Figure, statistic::Statistic};
use topicdrift_profile::{
    FieldStats, NumberStats,
    sketch::{Histogram, SMALL_SET},
    text::{TextStats, spell_shape},
};

const VALUES_NEEDED: u64 = 400;
const VALUES_NEEDED_TO_COMPARE: u64 = 30;
const REMOTE: f64 = 4.0;
const MAX_COMMON_VALUES: usize = 16;
const MAX_COUNTED_VALUES: usize = 2 * SMALL_SET;

#[derive(Debug, Clone, Default)]
pub struct ReferenceProfile {
    /// Fingerprints of the values whose shares are followed, each by its own series.
    pub common_values: Box<[u64]>,
    /// The values are few enough to be known one by one.
    pub is_set: bool,
    /// Fingerprints of a set's values in another case or padding. They alone are added later.
    pub respellings: Vec<u64>,
    pub is_unique: bool,
    /// The patterns of a code. Empty for text that has no fixed pattern.
    pub shapes: Box<[u64]>,
    /// Numbers whose size is outside these bounds are outliers.
    pub fences: Option<(f64, f64)>,
    /// If lengths vary, one that a twentieth of the texts reach.
    pub long_length: Option<u32>,
    /// The length at which a source cuts the text, or the full length of a token.
    pub length_cap: Option<u32>,
    /// The field is a time that keeps close to its record's.
    pub follows_clock: bool,
    /// The field is a whole number that counts up through a range.
    pub is_sequence: bool,
    /// Bounds on the seconds from a record's time to the field's. They go on widening while times keep inside them.
    pub usual_lags: Option<(f64, f64)>,
}

impl ReferenceProfile {
    /// The full length of text that has no pattern and only a few lengths, such as a hash or an encoded packet.
    pub fn token_length(&self) -> Option<u32> {
        self.length_cap.filter(|_| self.long_length.is_none())
    }

    /// Bounds that a heavier tail hardly reaches, and most numbers in another unit do.
    pub fn remote_fences(&self) -> Option<(f64, f64)> {
        self.fences.map(|(low, high)| (low / REMOTE, high * REMOTE))
    }

    /// Rounds the fences outwards, since they follow from the least and greatest values.
    pub fn coarsen(&mut self) {
        let quarters = |size: f64| size.log2() * 4.0;
        let size = |quarters: f64| (quarters / 4.0).exp2().min(f64::MAX);
        self.fences = self.fences.map(|(low, high)| (size(quarters(low).floor()), size(quarters(high).ceil())));
    }
}

/// Collects a field's values until there are enough for a reference profile.
#[derive(Debug, Clone, Default)]
pub struct ReferenceBuilder {
    pub values: u64,
    pub records: u64,
    pub repeats: (u64, u64),
    pub too_many: bool,
    pub counts: Vec<(u64, u64)>,
    pub text: TextStats,
    pub numbers: Histogram,
    pub fractional: u64,
    pub near_clock: u64,
}

impl ReferenceBuilder {
    pub fn add(&mut self, stats: &FieldStats, salt: Salt) {
        self.values += stats.values.total;
        self.records += stats.copies.originals(stats.values.total).min(stats.evidence());
        self.repeats = (self.repeats.0 + stats.values.repeats.0, self.repeats.1 + stats.values.repeats.1);
        self.too_many |= !stats.values.is_set();
        // Most values of a varied field are new, and a Bloom filter shows that without a search.
        let bit = |fingerprint: u64| (fingerprint as usize / 64 % 16, 1 << (fingerprint % 64));
        let mut filter = [0u64; 16];
        self.counts.iter().map(|(known, _)| bit(*known)).for_each(|(word, bit)| filter[word] |= bit);
        for value in stats.values.common.iter().take(SMALL_SET) {
            let fingerprint = salt.fingerprint(value.hash);
            let (word, bit) = bit(fingerprint);
            let candidates = if filter[word] & bit == 0 { &mut [] } else { &mut self.counts[..] };
            match candidates.iter_mut().find(|(known, _)| *known == fingerprint) {
                Some((_, count)) => *count += value.tally.count,
                None => self.counts.push((fingerprint, value.tally.count)),
            }
        }
        self.counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        self.counts.truncate(MAX_COUNTED_VALUES);
        self.text.merge(&stats.text);
        self.numbers.merge(&stats.amounts().histogram);
        self.fractional += stats.amounts().decimals.select(|decimals| decimals > 0).count;
        self.near_clock += stats.lags.select(|lag| lag.abs() < 86_400.0).count;
    }

    pub fn coarsen(&mut self) {
        self.numbers.coarsen();
    }

    /// The figure that `statistic` would have had on the collected values, measured against `reference`.
    pub fn figure(&self, statistic: Statistic, reference: &ReferenceProfile) -> Option<Figure> {
        let count = |wanted: &dyn Fn(&u64) -> bool| {
            self.counts.iter().find(|(fingerprint, _)| wanted(fingerprint)).map_or(0, |(_, count)| *count)
        };
        let hits = match statistic {
            Statistic::Value(fingerprint) => count(&|known| *known == fingerprint),
            Statistic::UnusualValue => count(&|known| !reference.common_values.contains(known)).saturating_sub(2),
            Statistic::Respelled if reference.is_set => 0,
            Statistic::Respelled => return None,
            Statistic::NewPattern if reference.shapes.is_empty() => return None,
            _ => {
                let numbers = NumberStats { histogram: self.numbers.clone(), ..NumberStats::default() };
                let stats =
                    FieldStats { records: self.records, text: self.text.clone(), numbers, ..FieldStats::default() };
                return statistic.figure(&stats, reference, Salt::default());
            }
        };
        Some(Figure::rate(hits as f32 / self.values.max(1) as f32, self.records as f32))
    }

    pub fn build(&self, is_comparison: bool) -> Option<ReferenceProfile> {
        if self.records < if is_comparison { VALUES_NEEDED_TO_COMPARE } else { VALUES_NEEDED } {
            return None;
        }
        let is_set = !self.too_many && self.counts.len() <= SMALL_SET && self.values >= 4 * self.counts.len() as u64;
        let common = |(_, count): &&(u64, u64)| *count >= 4 && *count * if is_set { 100 } else { 33 } >= self.values;
        let is_unique =
            !is_set && self.repeats.0 * 200 <= self.repeats.1 && self.counts.first().is_none_or(|top| top.1 <= 3);
        let range = self.numbers.quantile(0.0).zip(self.numbers.quantile(1.0));
        let is_dense = range.is_some_and(|(low, high)| high - low <= 10.0 * self.values as f64);
        let shapes = if is_set { Box::default() } else { self.code_shapes() };
        let token_length = self.token_length().filter(|_| shapes.is_empty());
        Some(ReferenceProfile {
            common_values: self
                .counts
                .iter()
                .filter(common)
                .take(MAX_COMMON_VALUES)
                .map(|(fingerprint, _)| *fingerprint)
                .collect(),
            is_set,
            respellings: Vec::new(),
            is_unique,
            shapes,
            fences: self.fences(),
            long_length: self.long_length().filter(|_| !is_set),
            length_cap: self.length_cap().or(token_length).filter(|_| !is_set),
            follows_clock: self.near_clock * 10 >= self.values * 7 && !is_set,
            is_sequence: is_unique && is_dense && self.fractional == 0,
            usual_lags: None,
        })
    }

    fn code_shapes(&self) -> Box<[u64]> {
        let total = self.text.shapes.total();
        let mut shapes: Vec<(u64, u64)> = self.text.shapes.iter().map(|(shape, tally)| (tally.count, shape)).collect();
        shapes.sort_unstable_by(|left, right| right.cmp(left));
        let leading: u64 = shapes.iter().take(6).map(|(count, _)| count).sum();
        // Names and words have few shapes too, but people type them, so odd ones are normal.
        let is_words =
            shapes.first().is_none_or(|(_, shape)| spell_shape(*shape).bytes().all(|symbol| b"a ".contains(&symbol)));
        let is_code = (!is_words || self.text.lengths.table.len() <= 3)
            && total * 2 >= self.values
            && leading * 100 >= total * 95;
        shapes.into_iter().take(if is_code { 16 } else { 0 }).map(|(_, shape)| shape).collect()
    }

    fn fences(&self) -> Option<(f64, f64)> {
        let mut sizes: Vec<(f64, u64)> = self
            .numbers
            .iter()
            .filter(|(value, _)| *value != 0.0)
            .map(|(value, tally)| (value.abs(), tally.count))
            .collect();
        sizes.sort_by(|left, right| left.0.total_cmp(&right.0));
        let total: u64 = sizes.iter().map(|(_, count)| count).sum();
        let quantile = |share: f64| {
            let mut below = 0;
            sizes.iter().find_map(|(size, count)| {
                below += count;
                (below as f64 >= share * total as f64).then_some(*size)
            })
        };
        Some((quantile(0.01)? / 3.0, (quantile(0.99)? * 2.0).min(f64::MAX)))
            .filter(|_| total >= VALUES_NEEDED_TO_COMPARE)
    }

    fn long_length(&self) -> Option<u32> {
        let table = &self.text.lengths.table;
        let (total, mut longer) = (table.total(), 0);
        let long = table.iter().rev().find(|(_, tally)| {
            longer += tally.count;
            longer * 20 >= total
        });
        long.map(|(length, _)| length).filter(|_| table.len() >= 6)
    }

    fn token_length(&self) -> Option<u32> {
        let lengths = &self.text.lengths;
        let are_common = lengths.table.iter().all(|(_, tally)| tally.count * 20 >= self.values);
        ((1..=3).contains(&lengths.table.len()) && are_common).then_some(lengths.longest)
    }

    fn length_cap(&self) -> Option<u32> {
        let lengths = &self.text.lengths;
        let (longest, pile) = lengths.table.iter().next_back()?;
        let just_below = lengths.table.select(|length| length < longest && length + 4 >= longest).count;
        let commonest_value = self.counts.first().map_or(0, |(_, count)| *count);
        let stands_out = pile.count >= 6 && pile.count * 4 >= just_below * 3 && pile.count > 2 * commonest_value;
        (stands_out && lengths.table.len() >= 6 && pile.count * 10 < self.values * 9).then_some(lengths.longest)
    }
}
