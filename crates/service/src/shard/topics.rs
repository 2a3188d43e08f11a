//! Follows a shard's topics as they appear, grow, vanish and are recreated.

use std::{collections::BTreeMap, sync::Arc};

use tracing::{info, warn};

use super::{Shard, aside::crashed};
use crate::{
    Step,
    budget::Pressure,
    clock,
    watch::{GIVEN_UP, Log, Watch, guarded},
    workers::Order,
};
use topicdrift_kafka::{Fault, Partition, shard_of};
use topicdrift_model::{
    Offsets, TopicName, TopicStatus,
    error::{Error, Result},
};
use topicdrift_state::record::{Key, Lookup};

impl<'a> Shard<'a> {
    /// Starts on topics and partitions that have appeared, and lets go of topics that are gone.
    pub(super) fn follow_listing(&mut self) -> Step {
        if self.listing.is_none() {
            self.forgotten = self.unlisted_at_start();
        }
        let listing = self.site.watched.listing();
        if self.listing.replace(listing.clone()).is_some_and(|known| Arc::ptr_eq(&known, &listing)) {
            return Ok(());
        }
        self.release(&self.topics_where(|topic, watch| watch.is_missing() == listing.contains_key(topic)))?;
        let mut unlisted = std::mem::take(&mut self.forgotten);
        unlisted.extend(self.asides.keys().cloned());
        for topic in unlisted.iter().filter(|topic| !listing.contains_key(*topic)) {
            self.follow_missing(topic)?;
        }
        self.missing.retain(|topic, _| !listing.contains_key(topic));
        self.forgotten.clear();
        let ours = listing.iter().filter(|(topic, _)| shard_of(topic, self.site.shards) == self.number);
        let ours: Vec<_> = ours.filter(|(topic, _)| !self.must_stay_aside(topic)).collect();
        self.listed = ours.len();
        let ids = self.site.watched.log_ids(&Vec::from_iter(ours.iter().map(|(topic, _)| topic.as_str())));
        self.drop_replaced(&ids)?;
        for (topic, parked) in &mut self.parked {
            parked.note_listing(listing.get(topic).map(Vec::len), ids.get(topic));
        }
        for (topic, partitions) in ours {
            if self.signals.order() == Order::Run && !self.start_parked(topic) {
                self.follow_topic_if_able(topic, partitions, ids.get(topic))?;
            }
        }
        let followed = self.watches.keys().chain(self.parked.keys()).chain(self.asides.keys());
        self.ledger.keep_states_of(listing.keys().chain(followed));
        Ok(())
    }

    /// Topics that an earlier owner followed. Its listing may have been newer than ours.
    fn unlisted_at_start(&self) -> Vec<String> {
        let (options, listing) = (self.site.options, self.site.watched.listing());
        let is_unlisted = |status: &TopicStatus| {
            listing.get(&status.topic).is_none_or(|partitions| partitions.len() < status.judged_through.len())
                && options.selection.watches(&status.topic, &options.own_topics)
                && status.reason.as_deref() != Some(GIVEN_UP)
        };
        let statuses = if options.exit_at_end { Vec::new() } else { self.ledger.statuses() };
        let topics: Vec<String> = statuses.into_iter().filter(is_unlisted).map(|status| status.topic).collect();
        if !topics.is_empty() {
            self.site.watched.relist();
        }
        topics
    }

    /// A longer log of the same name is read on without any error, so no event leaves before the topic's id is checked.
    pub(super) fn confirm_logs_with_events(&mut self) -> Step {
        let topics = self.topics_where(|_, watch| watch.has_events() && !watch.is_missing());
        if topics.is_empty() {
            return Ok(());
        }
        self.drop_replaced(&self.site.watched.log_ids(&Vec::from_iter(topics.iter().map(String::as_str))))
    }

    /// Nothing is saved of these, since they may have taken the new log's records for the old one's.
    pub(super) fn drop_replaced(&mut self, ids: &BTreeMap<String, String>) -> Step {
        for (topic, id) in ids {
            if self.watches.get_mut(topic).is_some_and(|watch| !watch.is_of_log(id)) {
                self.forget(topic)?;
            }
        }
        Ok(())
    }

    pub(super) fn follow_topic_if_able(&mut self, topic: &str, partitions: &[Partition], id: Option<&String>) -> Step {
        match self.follow_topic(topic, partitions, id) {
            // It is tried again with the next listing, and holds up no other topic.
            Err(Fault::Passing(why)) if !self.site.options.exit_at_end => warn!(%topic, "{why}"),
            outcome => outcome?,
        }
        Ok(())
    }

    fn follow_topic(&mut self, topic: &str, partitions: &[Partition], id: Option<&String>) -> Step {
        let known = self.watches.get(topic).map_or(0, |watch| watch.partitions().count());
        let added = partitions.get(known..).unwrap_or_default();
        if added.is_empty() {
            return Ok(());
        }
        if let Some(Partition { id, .. }) = added.iter().find(|partition| !partition.has_leader) {
            let why = format!("partition {id} of {topic:?} has no leader");
            return Err(Fault::Passing(Error::new(why, "check that the brokers are up")));
        }
        let ids: Vec<i32> = added.iter().map(|partition| partition.id).collect();
        let retained = self.site.watched.retained(topic, &ids).map_err(Fault::Passing)?;
        if self.reader.is_none() {
            self.reader = Some(self.site.watched.follow().map_err(Fault::Lasting)?);
        }
        if let Some(watch) = self.watches.get_mut(topic) {
            info!(%topic, "now has {} partitions", partitions.len());
            self.reader.iter().for_each(|reader| reader.refresh(topic));
            watch.guard(|watch| watch.add_new_partitions(&retained));
            return Ok(());
        }
        let budget = &self.site.options.budget;
        if budget.pressure_with(0) == Pressure::Over {
            return self.set_aside(topic, budget.shortage(), 0);
        }
        let is_compacted = || self.site.watched.is_compacted(topic);
        let is_revisited = self.parked.contains_key(topic);
        let (id, has_appeared) = (id.map(String::as_str), self.site.watched.has_appeared(topic));
        let log = Log { retained: &retained, id, is_compacted: &is_compacted, is_revisited, has_appeared };
        let opened = guarded(|| self.open(topic, &log));
        self.admit(topic, opened)
    }

    pub(super) fn follow_missing(&mut self, topic: &str) -> Step {
        if self.must_stay_aside(topic) || self.watches.contains_key(topic) {
            return Ok(());
        }
        if self.missing.remove(topic).is_none() {
            info!(%topic, "no longer listed by the broker");
        }
        let opened = guarded(|| {
            let Some(state) = self.ledger.get(Key::State(topic))? else { return Ok(None) };
            Watch::missing(self.name_of(topic), self.site.options, state, self.judged(topic)?).map(Some)
        });
        self.admit(topic, opened)
    }

    pub(super) fn open_missing_if_due(&mut self) -> Step {
        let due = self.missing.iter().filter(|(_, due_at)| clock::wall_clock() > **due_at);
        Vec::from_iter(due.map(|(topic, _)| topic.clone())).iter().try_for_each(|topic| self.follow_missing(topic))
    }

    /// To be called straight after a checkpoint, which has saved such a topic's state and published why it is stalled.
    pub(super) fn close_missing(&mut self) {
        for (topic, watch) in self.watches.extract_if(.., |_, watch| watch.is_missing()) {
            self.missing.extend(watch.next_due_while_missing().map(|due_at| (topic, due_at)));
        }
    }

    fn admit(&mut self, topic: &str, opened: Option<Result<Option<Watch<'a>>>>) -> Step {
        match opened.unwrap_or_else(|| Err(crashed())) {
            Ok(watch) => {
                self.asides.remove(topic);
                self.watches.extend(watch.map(|watch| (topic.to_owned(), watch)));
                Ok(())
            }
            Err(why) => self.set_aside(topic, why, 0),
        }
    }

    /// `None` if the listing is too old to open it by.
    fn open(&self, topic: &str, log: &Log<'_>) -> Result<Option<Watch<'a>>> {
        match self.ledger.get(Key::State(topic))? {
            Some(state) => Watch::resume(self.name_of(topic), self.site.options, state, self.judged(topic)?, log),
            None => Watch::first_sight(self.name_of(topic), self.site.options, log).map(Some),
        }
    }

    pub(super) fn judged(&self, topic: &str) -> Result<Offsets> {
        Ok(self.ledger.get(Key::Judged(topic))?.unwrap_or_default())
    }

    fn name_of(&self, topic: &str) -> TopicName {
        TopicName { cluster: Some(self.site.cluster_name()), topic: topic.to_owned() }
    }
}
