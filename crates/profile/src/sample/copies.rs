//! Tells how often a window's records are exact copies, as in a storm of retries. A copy is counted, but is no new evidence.

use topicdrift_model::{Message, Timestamp};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Records that share their time, as those of one batch do, may be equal by chance. So a window must have this many times.
const TELLING_TIMES: usize = 16;
/// Fewer copies than this change no verdict.
const LEAST_COPIES: f64 = 1.5;

/// How many times the typical record came with the same key, value and time. In survey sampling it is the design effect.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Copies(f64);

impl Default for Copies {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Copies {
    pub fn get(self) -> f64 {
        self.0
    }

    pub fn are_many(self) -> bool {
        self.0 > 1.0
    }

    /// How many independent observations so many records or values are.
    #[inline]
    pub fn originals(self, count: u64) -> u64 {
        if self.are_many() { (count as f64 / self.0).round().max(count.min(1) as f64) as u64 } else { count }
    }
}

/// What is needed of all records, sampled or not.
#[derive(Debug, Clone, Default)]
pub struct Census {
    records: u64,
    times: Vec<Timestamp>,
}

impl Census {
    #[inline]
    pub fn add(&mut self, time: Timestamp) {
        self.records += 1;
        if self.times.len() < TELLING_TIMES && !self.times.contains(&time) {
            self.times.push(time);
        }
    }

    /// From the `identities` of a uniform sample: two of them are as likely to be equal as any two records are.
    pub fn copies(&self, identities: impl Iterator<Item = u32>) -> Copies {
        let mut sample = Vec::from_iter(identities.take_while(|_| self.times.len() == TELLING_TIMES));
        sample.sort_unstable();
        let pairs = |count: usize| count as f64 * (count as f64 - 1.0);
        let equal: f64 = sample.chunk_by(u32::eq).map(|run| pairs(run.len())).sum();
        // A few pairs are equal by chance, and among millions of records each would stand for many.
        let others = (equal - pairs(3)) / pairs(sample.len()).max(1.0) * (self.records as f64 - 1.0);
        if 1.0 + others >= LEAST_COPIES { Copies(1.0 + others) } else { Copies::default() }
    }
}

/// Equal for a record and its copies.
pub fn identity(message: &Message<'_>) -> u32 {
    let parts = [message.key, message.value].into_iter().flatten();
    parts.fold(message.position.timestamp.0 as u64, |seed, part| xxh3_64_with_seed(part, seed)) as u32
}
