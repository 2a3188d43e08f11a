//! Counts that remember their earliest record.

use serde::{Deserialize, Serialize};

use topicdrift_model::Position;

/// How many records did something, and the first that did. Only the count is ever stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub struct Tally {
    pub count: u64,
    pub first: Position,
}

impl Tally {
    #[inline]
    pub fn one(at: Position) -> Self {
        Self { count: 1, first: at }
    }

    #[inline]
    pub fn add(&mut self, at: Position) {
        if self.count == 0 || at.precedes(&self.first) {
            self.first = at;
        }
        self.count += 1;
    }

    #[inline]
    pub fn merge(&mut self, other: Self) {
        if other.count > 0 && (self.count == 0 || other.first.precedes(&self.first)) {
            self.first = other.first;
        }
        self.count = self.count.saturating_add(other.count);
    }

    pub fn first(&self) -> Option<Position> {
        (self.count > 0).then_some(self.first)
    }

    pub fn with_count(self, count: u64) -> Self {
        Self { count, ..self }
    }
}

impl From<u64> for Tally {
    fn from(count: u64) -> Self {
        Self { count, first: Position::default() }
    }
}

impl From<Tally> for u64 {
    fn from(tally: Tally) -> Self {
        tally.count
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |mut sum, tally| {
            sum.merge(tally);
            sum
        })
    }
}

/// Scales the counts of a sample up to `total`, and rounds them so that they add up to it.
pub fn scale_up<'a>(tallies: impl Iterator<Item = &'a mut Tally>, sampled: u64, total: u64) {
    let (mut read, mut written) = (0, 0);
    for tally in tallies {
        read += tally.count;
        let due = (u128::from(read) * u128::from(total) / u128::from(sampled)) as u64;
        (tally.count, written) = (due - written, due);
    }
}

/// Tallies in order of key. The caller bounds the keys.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Table<K>(pub Vec<(K, Tally)>);

impl<K: Ord + Copy> Table<K> {
    #[inline(always)]
    pub fn entry(&mut self, key: K) -> &mut Tally {
        let index = self.0.binary_search_by_key(&key, |(key, _)| *key).unwrap_or_else(|index| self.open(index, key));
        &mut self.0[index].1
    }

    fn open(&mut self, index: usize, key: K) -> usize {
        self.0.insert(index, (key, Tally::default()));
        index
    }

    pub fn merge(&mut self, other: &Self) {
        for (key, tally) in other.iter() {
            self.entry(key).merge(tally);
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, Tally)> + '_ {
        self.0.iter().copied()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The sum of the tallies whose key passes `test`.
    pub fn select(&self, test: impl Fn(K) -> bool) -> Tally {
        self.iter().filter(|(key, _)| test(*key)).map(|(_, tally)| tally).sum()
    }

    pub fn total(&self) -> u64 {
        self.select(|_| true).count
    }
}
