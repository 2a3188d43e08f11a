//! The engine's side of the paper trail.

use super::TopicEngine;
use crate::{model::Timestamp, trail::TrailOutput};

impl TopicEngine {
    /// To be called at each checkpoint. Unless it is empty, the result must be written atomically with `state()`.
    pub fn take_trail(&mut self, _now: Timestamp, _is_final: bool) -> TrailOutput {
        TrailOutput::default()
    }
}
