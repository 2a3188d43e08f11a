//! Decisions about a topic that is not open: one that is excluded, deleted or quarantined, or any topic of a data
//! directory that no service holds. Its engine is loaded, given the inputs that a running one would get, and saved.

use std::borrow::Cow;

use topicdrift_config::{Config, TopicRules};
use topicdrift_decode::Catalog;
use topicdrift_engine::{Effect, Input, TopicEngine, TopicState};
use topicdrift_model::{Action, Decision, DecisionOutcome, Offsets, Timestamp, TopicName, TopicStatus, error::Result};
use topicdrift_state::record::{Key, Lookup, TopicUpdate};
use topicdrift_store::Store;
use topicdrift_trail::HistoryRecord;

use crate::clock::wall_clock;

/// Carries out the decisions that wait in a data directory, oldest first.
pub fn apply_queued(store: &Store) -> Result<()> {
    for (number, decision) in store.queued()? {
        store.commit(&mut [decide_at_rest(store, &decision, None, None)?], Store::dequeue(number))?;
    }
    Ok(())
}

/// Without `cluster` and `rules`, those that were saved with the state serve. Only an import needs nothing stored.
pub fn decide_at_rest(
    stored: &impl Lookup,
    decision: &Decision,
    cluster: Option<String>,
    rules: Option<TopicRules>,
) -> Result<TopicUpdate<'static>> {
    let (topic, now) = (decision.topic.as_str(), wall_clock());
    let before: Option<TopicStatus> = stored.get(Key::Status(topic))?;
    let cluster = cluster.or_else(|| before.as_ref()?.cluster.clone());
    let state: Option<TopicState> = stored.get(Key::State(topic))?;
    let is_new = state.is_none();
    if is_new && !matches!(decision.action, Action::Import { .. }) {
        return Ok(refuse_unwatched(cluster, decision));
    }
    let rules = rules.or(stored.get(Key::Rules(topic))?).unwrap_or_else(|| Config::default().rules_for(topic, None));
    let state = state.unwrap_or_else(|| TopicState::new(fastrand::u64(1..)));
    let mut engine = TopicEngine::new(TopicName { cluster, topic: topic.to_owned() }, rules, Catalog::default(), state);
    engine.handle(Input::Clock { now });
    engine.handle(Input::Decision { decision, now });
    engine.handle(Input::Checkpoint { now, is_final: false });
    let update = TopicUpdate::with_effects(topic, engine.drain_effects());
    let mut outcomes = update.trail.records.iter().filter_map(HistoryRecord::decision);
    if is_new && outcomes.any(|outcome| outcome.refusal.is_some()) {
        return Ok(update);
    }
    // The heartbeat stays as it was, or `gate` would take the topic for watched.
    let mut status = engine.status(before.map_or(Timestamp(0), |before| before.updated_at));
    status.judged_through.extend(stored.get::<Offsets>(Key::Judged(topic))?.unwrap_or_default());
    Ok(TopicUpdate { state: Some(Cow::Owned(engine.state().clone())), status: Some(status), ..update })
}

pub fn refuse_unwatched(cluster: Option<String>, decision: &Decision) -> TopicUpdate<'static> {
    let name = TopicName { cluster, topic: decision.topic.clone() };
    let outcome = DecisionOutcome::refused(decision, format!("the topic {:?} is not watched", name.topic));
    let record = HistoryRecord::of_decision(&name, &outcome, wall_clock());
    TopicUpdate::with_effects(&name.topic, [Effect::History(Box::new(record))])
}
