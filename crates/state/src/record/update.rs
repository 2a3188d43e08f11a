//! One topic's part of a checkpoint, whether that goes to Kafka or to a primary store.

use std::borrow::Cow;

use super::{Change, Key, Records, Stored};
use topicdrift_config::TopicRules;
use topicdrift_engine::{Effect, TopicState};
use topicdrift_model::{DriftEvent, Purge, TopicStatus, error::Result};
use topicdrift_trail::{DailyProfile, TrailOutput};

/// Anything that holds stored values.
pub trait Lookup {
    fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>>;
}

#[derive(Default)]
pub struct TopicUpdate<'a> {
    pub topic: String,
    pub state: Option<Cow<'a, TopicState>>,
    pub rules: Option<&'a TopicRules>,
    pub status: Option<TopicStatus>,
    pub events: Vec<DriftEvent>,
    pub trail: TrailOutput,
    /// After a purge, what must also go from the events and profiles that were stored before.
    pub purges: Vec<Purge>,
}

impl TopicUpdate<'_> {
    pub fn new(topic: &str) -> Self {
        Self { topic: topic.to_owned(), ..Self::default() }
    }

    pub fn with_effects(topic: &str, effects: impl IntoIterator<Item = Effect>) -> Self {
        let mut update = Self::new(topic);
        for effect in effects {
            match effect {
                Effect::Event(event) => update.events.push(*event),
                Effect::History(record) => update.trail.records.push(*record),
                Effect::Profile(profile) => update.trail.profiles.push(*profile),
                Effect::ProfileExpired(key) => update.trail.expired.push(key),
                Effect::Purge(purge) => update.purges.push(purge),
            }
        }
        update
    }

    /// Takes the topic's `stored` profiles, and puts them and its own back without the purged values.
    pub fn purge_profiles(&mut self, mut stored: Vec<DailyProfile>) {
        let trail = &mut self.trail;
        let replaced: Vec<String> = trail.profiles.iter().map(DailyProfile::key).collect();
        stored.retain(|profile| !replaced.contains(&profile.key()) && !trail.expired.contains(&profile.key()));
        trail.profiles.extend(stored);
        for profile in &mut trail.profiles {
            self.purges.iter().for_each(|purge| profile.purge(purge));
        }
    }

    /// Puts what is kept by key into `records`, and returns the changes. Events and history are logs, and not among them.
    pub fn stage(&self, records: &mut Records) -> Result<Vec<Change>> {
        let (topic, mut changes) = (self.topic.as_str(), Vec::new());
        if let Some(state) = self.state.as_deref() {
            changes.extend(records.put(Key::State(topic), state)?);
        }
        if let Some(rules) = self.rules {
            changes.extend(records.put(Key::Rules(topic), rules)?);
        }
        if let Some(status) = &self.status {
            changes.extend(records.put(Key::Judged(topic), &status.judged_through)?);
        }
        for profile in &self.trail.profiles {
            changes.extend(records.put(Key::Profile(topic, &profile.key()), profile)?);
        }
        for key in &self.trail.expired {
            changes.extend(records.remove(Key::Profile(topic, key)));
        }
        Ok(changes)
    }
}
