//! Sets aside a topic that would harm the others: one that crashes our code, has damaged state, or does not fit in
//! memory. It is `stalled`, and is tried again from its checkpoint.

use std::time::{Duration, Instant};

use tracing::warn;

use super::Shard;
use crate::{Step, budget::Pressure, clock, metrics::TopicMeter, watch::Occasion};
use topicdrift_engine::TopicEngine;
use topicdrift_model::{Phase, TopicName, TopicStatus, error::Error};
use topicdrift_state::record::{Entry, Key, Lookup};

const RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct Aside {
    pub why: Error,
    /// What it weighed, if memory is the reason.
    weight: usize,
    since: Instant,
    pub is_published: bool,
    meter: TopicMeter,
}

pub fn crashed() -> Error {
    Error::new("it is set aside, as topicdrift crashed on it", "report this as a bug, with the lines above")
}

impl Shard<'_> {
    /// Whatever the topic has not saved is dropped.
    pub(super) fn set_aside(&mut self, topic: &str, why: Error, weight: usize) -> Step {
        if self.asides.get(topic).is_none_or(|earlier| earlier.why.cause != why.cause) {
            warn!(%topic, "{why}; {}", why.help);
        }
        let aside = Aside { why, weight, since: clock::now(), is_published: false, meter: TopicMeter::default() };
        self.asides.insert(topic.to_owned(), aside);
        self.forget(topic)
    }

    /// One that is heavy waits for room, though not for ever, since its weight is only a guess.
    pub(super) fn must_stay_aside(&self, topic: &str) -> bool {
        self.asides.get(topic).is_some_and(|aside| {
            let has_room = self.site.options.budget.pressure_with(aside.weight) < Pressure::Over;
            clock::since(aside.since) < if has_room { RETRY_AFTER } else { 15 * RETRY_AFTER }
        })
    }

    pub(super) fn set_crashed_aside(&mut self) -> Step {
        let topics = self.topics_where(|_, watch| watch.has_crashed());
        topics.iter().try_for_each(|topic| self.set_aside(topic, crashed(), 0))
    }

    /// Keeps to the memory budget, at the cost of the replica's heaviest topic, if this shard has it.
    pub(super) fn make_room(&mut self) -> Step {
        let budget = &self.site.options.budget;
        let heaviest = self.watches.iter().map(|(topic, watch)| (watch.weight(), topic)).max();
        let is_ours = budget.weigh_in(self.number, heaviest.map_or(0, |(weight, _)| weight));
        let Some((weight, topic)) = heaviest.filter(|_| is_ours && budget.pressure_with(0) == Pressure::Over) else {
            return Ok(());
        };
        let topic = topic.clone();
        self.release(std::slice::from_ref(&topic))?;
        self.set_aside(&topic, budget.shortage(), weight)
    }

    pub(super) fn statuses_of_asides(&mut self, occasion: Occasion) -> Vec<Entry<'static>> {
        let mut entries = Vec::new();
        for (topic, aside) in &mut self.asides {
            if std::mem::replace(&mut aside.is_published, true) && occasion == Occasion::Routine {
                continue;
            }
            let mut status = self.ledger.get(Key::Status(topic)).ok().flatten().unwrap_or_else(|| -> TopicStatus {
                let name = TopicName { cluster: Some(self.site.cluster_name()), topic: topic.clone() };
                TopicEngine::new(name, self.site.options.rules_for(topic), 0).status(clock::wall_clock())
            });
            status.judged_through = self.ledger.get(Key::Judged(topic)).ok().flatten().unwrap_or(status.judged_through);
            (status.state, status.reason) = (Phase::Stalled, Some(aside.why.cause.clone()));
            status.updated_at = clock::wall_clock();
            aside.meter.observe(&status, 0, Default::default());
            entries.push(Entry { status: Some(status), ..Entry::new(topic) });
        }
        entries
    }
}
