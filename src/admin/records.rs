//! What the service has written, as an operator may see it: a purge that is still pending is applied on reading.

use std::collections::BTreeSet;

use super::select::Topics;
use crate::nearest::nearest;
use topicdrift_config::Config;
use topicdrift_engine::{Input, TopicEngine, TopicState};
use topicdrift_model::{
    Action, Decision, DriftEvent, FieldId, Purge, TopicName, TopicStatus,
    error::{Error, Result},
};
use topicdrift_query::{
    access::{Access, Depth, Saved},
    view::fields_of,
};
use topicdrift_trail::DailyProfile;

pub struct Records {
    pub access: Access,
    /// Sorted by topic.
    pub statuses: Vec<TopicStatus>,
    pub pending: Vec<Decision>,
}

impl Records {
    pub fn read(access: Access) -> Result<Self> {
        let (pending, mut statuses) = (access.pending()?, access.statuses()?);
        for status in &mut statuses {
            for purge in pending.iter().filter(|decision| decision.topic == status.topic).filter_map(Purge::pending) {
                status.open.iter_mut().for_each(|event| purge.redact(event));
            }
        }
        Ok(Self { access, statuses, pending })
    }

    /// A pattern that matches no topic is a failure.
    pub fn select(&self, topics: &Topics) -> Result<Vec<&TopicStatus>> {
        let names: Vec<&str> = self.statuses.iter().map(|status| status.topic.as_str()).collect();
        if let Some(pattern) = topics.unmatched(&names) {
            let help = match nearest(pattern, names.iter().copied()) {
                Some(name) => format!("did you mean {name}? `topicdrift topics` lists them all"),
                None => "`topicdrift topics` lists those that are".to_owned(),
            };
            return Err(Error::new(format!("no topic that matches {pattern:?} is watched"), help));
        }
        Ok(self.statuses.iter().filter(|status| topics.matches(&status.topic)).collect())
    }

    pub fn open_incidents(&self) -> impl Iterator<Item = &DriftEvent> {
        self.statuses.iter().flat_map(|status| &status.open)
    }

    pub fn pending_for(&self, topic: &str) -> impl Iterator<Item = &Decision> {
        self.pending.iter().filter(move |decision| decision.topic == topic)
    }

    /// The latest of the pending decisions that will touch an incident.
    pub fn pending_on(&self, event: &DriftEvent) -> Option<&Decision> {
        let touches = |decision: &&Decision| match &decision.action {
            Action::Accept { incident } => *incident == event.incident,
            Action::Mute { selector, .. } | Action::Unmute { selector } => selector.matches(event),
            _ => false,
        };
        self.pending_for(&event.topic).filter(touches).last()
    }

    pub fn state(&self, topic: &str) -> Result<Option<TopicState>> {
        Ok(self.purged(topic, self.access.state(topic)?))
    }

    /// The state, and the latest profile.
    pub fn latest(&self, topic: &str) -> Result<(Option<TopicState>, Option<DailyProfile>)> {
        let Saved { state, mut profiles } = self.access.saved(topic, Depth::Latest)?;
        Ok((self.purged(topic, state), profiles.pop()))
    }

    fn purged(&self, topic: &str, state: Option<TopicState>) -> Option<TopicState> {
        let purges: Vec<_> = self.pending_for(topic).filter(|decision| Purge::pending(decision).is_some()).collect();
        state.map(|state| {
            if purges.is_empty() {
                return state;
            }
            let name = TopicName { cluster: None, topic: topic.to_owned() };
            let rules = Config::default().rules_for(topic, None);
            let mut engine = TopicEngine::new(name, rules, Default::default(), state);
            purges.into_iter().for_each(|decision| engine.handle(Input::Decision { decision, now: decision.at }));
            engine.state().clone()
        })
    }

    /// The fields of the baseline, and those of the newest `days` profiles, which it may have yet to learn or have dropped.
    pub fn fields(&self, topic: &str, days: usize) -> Result<Vec<FieldId>> {
        let mut profiles = self.access.daily_profiles(topic)?;
        profiles.sort_by_key(|profile| std::cmp::Reverse(profile.key()));
        let profiled = profiles.iter().take(days).flat_map(|profile| fields_of(&profile.report));
        let learned = self.access.state(topic)?.map(|state| state.fields()).unwrap_or_default();
        Ok(profiled.chain(learned).collect::<BTreeSet<_>>().into_iter().collect())
    }
}
