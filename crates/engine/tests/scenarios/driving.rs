//! Shorthands for an input together with the effects that a scenario wants of it.

use topicdrift_engine::{Effect, Input, TopicEngine};
use topicdrift_model::{Decision, DecisionOutcome, DriftEvent, Timestamp};
use topicdrift_state::record::TopicUpdate;
use topicdrift_trail::TrailOutput;

use super::Topic;

pub trait Driving {
    /// Gives the offset to read from.
    fn open_partition(&mut self, partition: i32, first_offset: i64) -> i64;
    fn drain_events(&mut self) -> Vec<DriftEvent>;
}

impl Driving for TopicEngine {
    fn open_partition(&mut self, partition: i32, first_offset: i64) -> i64 {
        self.handle(Input::Partition { partition, first_offset });
        self.next_offset(partition)
    }

    fn drain_events(&mut self) -> Vec<DriftEvent> {
        self.drain_effects().filter_map(|it| if let Effect::Event(event) = it { Some(*event) } else { None }).collect()
    }
}

impl Topic {
    pub fn final_trail(&mut self, now: Timestamp) -> TrailOutput {
        self.trail_after(Input::Checkpoint { now, is_final: true })
    }

    pub fn outcome_of(&mut self, decision: &Decision, now: Timestamp) -> DecisionOutcome {
        self.trail_after(Input::Decision { decision, now }).records.last().unwrap().decision().unwrap().clone()
    }

    /// The events go to `self.events`.
    fn trail_after(&mut self, input: Input<'_>) -> TrailOutput {
        self.engine.handle(input);
        let update = TopicUpdate::with_effects("orders", self.engine.drain_effects());
        self.events.extend(update.events);
        update.trail
    }
}
