//! Times a decoder and the profiler in turn, and keeps the best round of each.

use std::{
    error::Error,
    hint::black_box,
    time::{Duration, Instant},
};

use crate::topic::Topic;

use crate::Result;

pub struct Race {
    /// Fewer are repeated to make this many.
    pub messages: usize,
    pub per_window: i64,
    pub rounds: usize,
}

pub struct Outcome {
    pub bytes: usize,
    pub decoding: Duration,
    pub own_decoding: Duration,
    pub profiling: Duration,
}

impl Race {
    pub fn run<T, E: Error + 'static>(
        &self,
        distinct: &[Vec<u8>],
        topic: &Topic,
        decode: impl Fn(&[u8]) -> std::result::Result<T, E>,
    ) -> Result<Outcome> {
        // End to end in one buffer, as in a fetch.
        let repeated: Vec<&[u8]> = distinct.iter().map(Vec::as_slice).cycle().take(self.messages).collect();
        let buffer = repeated.concat();
        let mut rest = buffer.as_slice();
        let values: Vec<&[u8]> = repeated.iter().filter_map(|value| rest.split_off(..value.len())).collect();

        let [decoding, own_decoding, profiling] = [Duration::MAX; 3];
        let mut best = Outcome { bytes: buffer.len(), decoding, own_decoding, profiling };
        for _ in 0..self.rounds {
            let started = Instant::now();
            for value in &values {
                black_box(decode(value)?);
            }
            best.decoding = best.decoding.min(started.elapsed());

            let started = Instant::now();
            let decoded = topic.decode(&values);
            best.own_decoding = best.own_decoding.min(started.elapsed());

            let started = Instant::now();
            let profiled = topic.profile(&values, self.per_window);
            best.profiling = best.profiling.min(started.elapsed());
            assert_eq!([decoded, profiled], [self.messages as u64; 2], "every message must be profiled");
        }
        Ok(best)
    }
}
