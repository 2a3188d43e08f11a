//! Bounded summaries. Each gives the same result whatever the order of its input.

mod hints;
mod histogram;
mod lengths;
mod registers;
mod table;
mod values;

pub use histogram::{Bin, Histogram};
pub use lengths::Lengths;
pub use registers::{REGISTER_BITS, Registers};
pub use table::{Table, Tally};
pub use values::{Census, Counted, SMALL_SET, ValueSketch};

/// Spreads the bits of `word` evenly. Stored hashes depend on it, so it must never change.
pub fn scramble(word: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&word.to_le_bytes())
}

/// The mean and variance of weighted figures.
pub fn moments(weighted: impl Iterator<Item = (f64, u64)>) -> Option<(f64, f64)> {
    let (mut total, mut sum, mut squares) = (0.0, 0.0, 0.0);
    for (figure, count) in weighted {
        total += count as f64;
        sum += figure * count as f64;
        squares += figure * figure * count as f64;
    }
    (total > 0.0).then(|| (sum / total, (squares / total - (sum / total).powi(2)).max(0.0)))
}
