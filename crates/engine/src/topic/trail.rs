//! The engine's side of the paper trail.

use super::{TopicEngine, TopicState};
use topicdrift_model::Timestamp;
use topicdrift_trail::{Checkpoint, Period, TrailOutput};

impl TopicState {
    /// Those that have a profile in the store.
    pub fn profiled_periods(&self) -> Vec<Period> {
        self.trail.profiled_periods()
    }
}

impl TopicEngine {
    /// For a caller that will never take it.
    pub fn discard_trail(&mut self) {
        self.state.trail = Default::default();
    }

    /// To be called at each checkpoint. Unless it is empty, the result must be written atomically with `state()`.
    ///
    /// `is_final` is for a shutdown or the end of a replay, which leaves nothing for later.
    pub fn take_trail(&mut self, now: Timestamp, is_final: bool) -> TrailOutput {
        self.gather();
        self.state.name_event_types(&mut self.block.trail, None);
        let purges = self.purges().to_vec();
        let at = Checkpoint { name: &self.name, rules: &self.rules, purges: &purges, now, is_final };
        self.state.trail.take(&mut self.block.trail, &self.block.profiler, &at)
    }
}
