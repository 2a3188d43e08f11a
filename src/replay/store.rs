//! What `replay --data-dir` remembers from one run to the next, so that later files continue earlier ones.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use topicdrift_config::TopicRules;
use topicdrift_engine::{Effect, Input, TopicEngine, TopicState};
use topicdrift_kafka::wall_clock;
use topicdrift_model::{Message, error::Result};
use topicdrift_state::record::{Key, ReplayedInput, TopicUpdate};
use topicdrift_store::Store;

const MAX_INPUTS: usize = 10_000;

pub struct ReplayStore<'a> {
    /// Held to the end, so that a replay which fails leaves the store as it was.
    pub effects: Vec<Effect>,
    store: &'a Store,
    topic: String,
    rules: TopicRules,
    /// Oldest first. From its first message on, the present input is the last.
    inputs: Vec<ReplayedInput>,
}

impl<'a> ReplayStore<'a> {
    pub fn new(store: &'a Store, topic: &str, rules: TopicRules) -> Result<Self> {
        let inputs = store.get(Key::Replayed(topic))?.unwrap_or_default();
        Ok(Self { effects: Vec::new(), store, topic: topic.to_owned(), rules, inputs })
    }

    pub fn load(&self) -> Result<Option<TopicState>> {
        self.store.load(&self.topic)
    }

    /// Takes each message of plain files in turn, and says whether an earlier run had it.
    ///
    /// Such files have no offsets. So input that starts as an earlier one did counts as that one, perhaps grown since.
    pub fn is_repeat(&mut self, message: &Message<'_>) -> bool {
        let index = message.position.offset;
        if index == 0 {
            let fingerprint = xxh3_64_with_seed(message.value.unwrap_or_default(), message.position.timestamp.0 as u64);
            let known = self.inputs.iter().position(|input| input.fingerprint == fingerprint);
            let input = known.map_or(ReplayedInput { fingerprint, messages: 0 }, |at| self.inputs.remove(at));
            self.inputs.push(input);
            self.inputs.drain(..self.inputs.len().saturating_sub(MAX_INPUTS));
        }
        let Some(input) = self.inputs.last_mut() else { return false };
        let is_repeat = index < input.messages;
        input.messages = input.messages.max(index + 1);
        is_repeat
    }

    pub fn save(&mut self, engine: &mut TopicEngine) -> Result<()> {
        let now = wall_clock();
        engine.handle(Input::Checkpoint { now, is_final: true });
        let effects = TopicUpdate::with_effects(&self.topic, self.effects.drain(..).chain(engine.drain_effects()));
        let (state, status) = (Some(Cow::Borrowed(engine.state())), Some(engine.status(now)));
        let update = TopicUpdate { state, status, rules: Some(&self.rules), ..effects };
        self.store.commit(&mut [update], self.store.changes(Key::Replayed(&self.topic), &self.inputs)?)
    }
}
