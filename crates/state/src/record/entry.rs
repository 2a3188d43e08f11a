//! One topic's part of a checkpoint, whether that goes to Kafka or to a primary store.

use std::borrow::Cow;

use super::{Change, Key, Packed, Records, Stored};
use topicdrift_config::{Config, TopicRules};
use topicdrift_engine::{TopicEngine, TopicState};
use topicdrift_model::{
    Action, Decision, DecisionOutcome, DriftEvent, Offsets, Purge, Timestamp, TopicName, TopicStatus, error::Result,
};
use topicdrift_trail::{DailyProfile, HistoryRecord, TrailOutput};

/// Anything that holds stored values.
pub trait Lookup {
    fn get<T: Stored>(&self, key: Key<'_>) -> Result<Option<T>>;
}

#[derive(Default)]
pub struct Entry<'a> {
    pub topic: String,
    pub state: Option<Cow<'a, TopicState>>,
    /// In place of `state`, for a topic that is parked.
    pub packed_state: Option<Packed>,
    pub rules: Option<&'a TopicRules>,
    pub status: Option<TopicStatus>,
    pub events: Vec<DriftEvent>,
    pub trail: TrailOutput,
    /// After a purge, what must also go from the events and profiles that were stored before.
    pub purges: Vec<Purge>,
}

impl Entry<'_> {
    pub fn new(topic: &str) -> Self {
        Self { topic: topic.to_owned(), ..Self::default() }
    }

    pub fn has_state(&self) -> bool {
        self.state.is_some() || self.packed_state.is_some()
    }

    /// Applies a decision and records it, and says whether it was carried out. The caller adds the state and status.
    pub fn decide(&mut self, engine: &mut TopicEngine, name: &TopicName, decision: &Decision, now: Timestamp) -> bool {
        let outcome = engine.decide(decision, now);
        self.events.extend(engine.take_events());
        if matches!(decision.action, Action::Purge { .. }) && outcome.refusal.is_none() {
            // Only the decision itself can tell an erased key, which the stored profiles need.
            self.purges.retain(|purge| !purge.keys.is_empty());
            self.purges.extend(Purge::pending(decision).into_iter().chain(engine.purges().iter().cloned()));
            self.events.iter_mut().for_each(|event| self.purges.iter().for_each(|purge| purge.redact(event)));
        }
        self.trail.records.push(HistoryRecord::of_decision(name, &outcome, now));
        outcome.refusal.is_none()
    }

    /// Takes what the engine has observed, which goes before any decision that was recorded since.
    pub fn take_trail(&mut self, engine: &mut TopicEngine, now: Timestamp, is_final: bool) {
        let decisions = std::mem::replace(&mut self.trail, engine.take_trail(now, is_final));
        self.trail.records.extend(decisions.records);
    }

    /// Applies a decision to what is stored of a topic that no engine is running for. Only an import needs nothing
    /// stored. Without `rules`, those that were saved with the state serve.
    pub fn decided_at_rest(
        stored: &impl Lookup,
        decision: &Decision,
        (cluster, rules): (Option<String>, Option<TopicRules>),
        now: Timestamp,
    ) -> Result<Self> {
        let topic = decision.topic.as_str();
        let before: Option<TopicStatus> = stored.get(Key::Status(topic))?;
        let cluster = cluster.or_else(|| before.as_ref()?.cluster.clone());
        let name = TopicName { cluster, topic: topic.to_owned() };
        let rules =
            rules.or(stored.get(Key::Rules(topic))?).unwrap_or_else(|| Config::default().rules_for(topic, None));
        let state: Option<TopicState> = stored.get(Key::State(topic))?;
        let is_new = state.is_none();
        let mut engine = match state {
            Some(state) => TopicEngine::restore(name.clone(), rules, state),
            None if matches!(decision.action, Action::Import { .. }) => {
                TopicEngine::new(name.clone(), rules, fastrand::u64(1..))
            }
            None => return Ok(Self::unwatched(name.cluster, decision, now)),
        };
        engine.end_mutes(now);
        let mut entry = Self::new(topic);
        if !entry.decide(&mut engine, &name, decision, now) && is_new {
            return Ok(entry);
        }
        // This is also when a purge reaches the unfinished profiles in the state.
        entry.take_trail(&mut engine, now, false);
        // The heartbeat stays as it was, or a gate would take the topic for watched.
        let mut status = engine.status(before.map_or(Timestamp(0), |before| before.updated_at));
        status.judged_through.extend(stored.get::<Offsets>(Key::Judged(topic))?.unwrap_or_default());
        Ok(Self { state: Some(Cow::Owned(engine.state().clone())), status: Some(status), ..entry })
    }

    pub fn unwatched(cluster: Option<String>, decision: &Decision, now: Timestamp) -> Self {
        let name = TopicName { cluster, topic: decision.topic.clone() };
        let outcome = DecisionOutcome::refused(decision, format!("the topic {:?} is not watched", name.topic));
        let mut entry = Self::new(&name.topic);
        entry.trail.records.push(HistoryRecord::of_decision(&name, &outcome, now));
        entry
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
        if let Some(state) = &self.packed_state {
            changes.extend(records.put_packed(Key::State(topic), state));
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
