//! The benchmark's way in. It exists only under the `bench` feature, and is no part of the supported interface.

use super::Survey;
use crate::{
    config::Config,
    model::{Message, Position, Timestamp},
};

/// Makes one finished profile of `lines`, as for one window, and returns how many it holds.
#[doc(hidden)]
pub fn profile_for_benchmark(lines: &[&[u8]]) -> u64 {
    let mut survey = Survey::new(Config::default().rules_for("bench", None));
    for (offset, line) in (0..).zip(lines) {
        let position = Position { timestamp: Timestamp(offset), partition: 0, offset };
        survey.add(&Message { position, key: None, value: Some(line), headers: &[] });
    }
    survey.finish().profile.profiled()
}
