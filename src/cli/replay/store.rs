//! What `replay --data-dir` remembers from one run to the next, so that later files continue earlier ones.

use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    engine::TopicState,
    error::Result,
    model::Message,
    record::{Key, ReplayedInput},
    store::{Role, Store},
};

const MAX_INPUTS: usize = 10_000;

pub struct ReplayStore {
    store: Store,
    topic: String,
    /// Oldest first. From its first message on, the present input is the last.
    inputs: Vec<ReplayedInput>,
}

impl ReplayStore {
    pub fn open(directory: &Path, topic: &str) -> Result<Self> {
        let store = Store::open(directory, &Role::Primary { cluster_id: None })?;
        Ok(Self { inputs: store.get(Key::Replayed(topic))?.unwrap_or_default(), store, topic: topic.to_owned() })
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

    pub fn save(&self, state: &TopicState) -> Result<()> {
        let mut changes = self.store.changes(Key::State(&self.topic), state)?;
        changes.extend(self.store.changes(Key::Replayed(&self.topic), &self.inputs)?);
        self.store.write(changes)
    }
}
