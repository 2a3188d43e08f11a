//! The lengths of texts or arrays.

use serde::{Deserialize, Serialize};

use super::{Table, Tally};

/// Longer lengths keep six significant bits, which bounds the table.
const EXACT_UP_TO: u32 = 4096;

/// Holds only lengths above zero: emptiness is a figure of its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Lengths {
    pub table: Table<u32>,
    pub sum: u64,
    pub longest: u32,
}

impl Lengths {
    #[inline]
    pub fn add(&mut self, length: u32, times: Tally) {
        let dropped = if length > EXACT_UP_TO { length.ilog2() - 5 } else { 0 };
        self.table.entry(length >> dropped << dropped).merge(times);
        self.sum += u64::from(length) * times.count;
        self.longest = self.longest.max(length);
    }

    pub fn merge(&mut self, other: &Self) {
        self.table.merge(&other.table);
        self.sum = self.sum.saturating_add(other.sum);
        self.longest = self.longest.max(other.longest);
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }
}
