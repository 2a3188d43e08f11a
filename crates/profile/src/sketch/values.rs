//! Which values a field takes: exact while they are few, and sampled once they are many.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Registers, Tally};

/// The most values that count as a set. Only a set's values are ever spelled out.
pub const SMALL_SET: usize = 64;
/// Past this many distinct values the table keeps only the smallest hashes.
const EXACT_UP_TO: usize = 512;
const SAMPLE: usize = EXACT_UP_TO / 2;

/// One value, known by its hash.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Counted {
    pub hash: u64,
    pub tally: Tally,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<Box<str>>,
}

#[derive(Debug, Clone, Default)]
pub struct ValueSketch {
    total: u64,
    table: FxHashMap<u64, Counted>,
    /// Present once the table has stopped being exact.
    overflow: Option<Overflow>,
    /// A fair draw of occurrences as (lot, hash). It finds a common value that the table left out.
    draws: Vec<(u64, u64)>,
    highest_lot: Option<u64>,
}

#[derive(Debug, Clone)]
struct Overflow {
    highest_hash: u64,
    registers: Registers,
}

impl ValueSketch {
    #[inline]
    pub fn add(&mut self, hash: u64, times: Tally, label: impl FnOnce() -> Option<Box<str>>) {
        self.total += times.count;
        if let Some(overflow) = &mut self.overflow {
            overflow.registers.note(hash);
            if hash > overflow.highest_hash {
                return;
            }
        }
        self.enter(hash, times, label);
    }

    #[inline(never)]
    fn enter(&mut self, hash: u64, times: Tally, label: impl FnOnce() -> Option<Box<str>>) {
        let is_small = self.table.len() < SMALL_SET;
        let fresh = || Counted { hash, tally: Tally::default(), label: if is_small { label() } else { None } };
        self.table.entry(hash).or_insert_with(fresh).tally.merge(times);
        if self.table.len() > EXACT_UP_TO {
            self.keep_smallest_hashes();
        }
    }

    /// Enters one occurrence in the draw. `lot` is a random number fixed by its place in the topic.
    #[inline]
    pub fn draw(&mut self, lot: u64, hash: u64) {
        if self.highest_lot.is_none_or(|highest| lot <= highest) {
            self.keep_draw(lot, hash);
        }
    }

    #[cold]
    fn keep_draw(&mut self, lot: u64, hash: u64) {
        self.draws.push((lot, hash));
        if self.draws.len() > EXACT_UP_TO {
            self.keep_smallest_lots();
        }
    }

    fn keep_smallest_lots(&mut self) {
        if self.draws.len() >= SAMPLE {
            self.highest_lot = Some(self.draws.select_nth_unstable(SAMPLE - 1).1.0);
            self.draws.truncate(SAMPLE);
        }
    }

    fn keep_smallest_hashes(&mut self) {
        let unused = || Overflow { highest_hash: u64::MAX, registers: Registers::default() };
        let overflow = self.overflow.get_or_insert_with(unused);
        let mut hashes: Vec<u64> = self.table.keys().copied().collect();
        hashes.iter().for_each(|hash| overflow.registers.note(*hash));
        if hashes.len() >= SAMPLE {
            overflow.highest_hash = *hashes.select_nth_unstable(SAMPLE - 1).1;
            self.table.retain(|hash, _| *hash <= overflow.highest_hash);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.total += other.total;
        other.draws.iter().for_each(|(lot, hash)| self.draw(*lot, *hash));
        for (hash, theirs) in &other.table {
            let ours = self.table.entry(*hash).or_insert_with(|| Counted { tally: Tally::default(), ..theirs.clone() });
            ours.tally.merge(theirs.tally);
        }
        if self.table.len() > EXACT_UP_TO || self.overflow.is_some() || other.overflow.is_some() {
            self.keep_smallest_hashes();
        }
        if let (Some(ours), Some(theirs)) = (&mut self.overflow, &other.overflow) {
            ours.registers.merge(&theirs.registers);
        }
    }

    pub fn finish(mut self) -> Census {
        if self.overflow.is_some() {
            self.keep_smallest_hashes();
        }
        let tabled = self.table.values().map(|value| value.tally.count).sum();
        let repeats = (tabled - self.table.len() as u64, tabled);
        let distinct = self.overflow.as_ref().map_or(self.table.len() as u64, |all| all.registers.distinct());
        let mut common = match self.overflow {
            None => self.table.into_values().collect(),
            Some(_) => self.common_among_draws(),
        };
        common.sort_unstable_by_key(|value| (std::cmp::Reverse(value.tally.count), value.hash));
        let registers = self.overflow.map(|overflow| overflow.registers);
        let mut census = Census { total: self.total, distinct: distinct.min(self.total), repeats, common, registers };
        if !census.is_repeating_set() {
            census.withhold_labels();
        }
        census
    }

    fn common_among_draws(&mut self) -> Vec<Counted> {
        self.keep_smallest_lots();
        self.draws.sort_unstable_by_key(|(_, hash)| *hash);
        let runs = self.draws.chunk_by(|left, right| left.1 == right.1).filter(|run| run.len() >= 3);
        runs.map(|run| {
            let count = self.total * run.len() as u64 / self.draws.len() as u64;
            Counted { hash: run[0].1, tally: count.into(), label: None }
        })
        .collect()
    }
}

/// What a finished sketch says.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Census {
    pub total: u64,
    pub distinct: u64,
    /// How many occurrences repeat an earlier one, and out of how many that was counted.
    pub repeats: (u64, u64),
    /// Commonest first: every value while the sketch was exact, and otherwise those that stand out.
    pub common: Vec<Counted>,
    /// Once `distinct` is an estimate: what it was made from, so that windows can be added up.
    #[serde(skip)]
    pub registers: Option<Registers>,
}

impl Census {
    /// Whether `common` lists every value.
    pub fn is_complete(&self) -> bool {
        self.common.len() as u64 == self.distinct
    }

    pub fn is_set(&self) -> bool {
        self.common.len() <= SMALL_SET && self.is_complete()
    }

    /// Whether the values are few and repeat, so that none of them stands for one record alone.
    pub fn is_repeating_set(&self) -> bool {
        self.is_set() && self.total >= 2 * self.distinct
    }

    pub fn withhold_labels(&mut self) {
        self.common.iter_mut().for_each(|value| value.label = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sketch::scramble;
    use topicdrift_model::Position;

    fn sketch(values: &[(u64, u64)]) -> ValueSketch {
        let mut sketch = ValueSketch::default();
        for (place, value) in values {
            let at = Position { offset: *place as i64, ..Position::default() };
            sketch.draw(scramble(!place), scramble(*value));
            sketch.add(scramble(*value), Tally::one(at), || Some(value.to_string().into()));
        }
        sketch
    }

    #[test]
    fn order_and_splitting_change_nothing() {
        let mut random = fastrand::Rng::with_seed(3);
        for distinct in [1, 60, 70, 500, 520, 5000] {
            let mut values: Vec<(u64, u64)> = (0..4000).map(|place| (place, random.u64(..distinct))).collect();
            let whole = sketch(&values).finish();
            random.shuffle(&mut values);
            let (left, right) = values.split_at(random.usize(..values.len()));
            let mut merged = sketch(left);
            merged.merge(&sketch(right));
            assert_eq!(merged.finish(), whole, "{distinct}");
        }
    }

    #[test]
    fn many_values_stay_bounded_and_a_common_one_is_found() {
        let values: Vec<(u64, u64)> =
            (0..50_000).map(|place| (place, if place % 5 == 0 { 0 } else { place })).collect();
        let sketch = sketch(&values);
        assert!(sketch.table.len() <= EXACT_UP_TO && sketch.draws.len() <= EXACT_UP_TO);
        let census = sketch.finish();
        assert!((38_000..42_000).contains(&census.distinct), "{}", census.distinct);
        assert_eq!(census.common[0].hash, scramble(0));
        assert!((7_000..13_000).contains(&census.common[0].tally.count));
    }
}
