//! On a replica with too many topics to keep open, parks them and visits a few at a time. A parked topic's state is
//! held compressed, and its open block is read again, as after a restart.

use std::{iter, slice};

use super::{Shard, aside::crashed};
use crate::{
    Step, clock,
    watch::{Occasion, Parked, Watch, guarded},
    workers::Order,
};
use topicdrift_model::TopicStatus;
use topicdrift_state::record::{Entry, Key, Lookup};

/// Further visits, beside those that wait for a broker or the registry.
const MAX_BLOCKED: usize = 2;
/// The states in one transaction, which is held in memory several times over.
const MAX_SAVE_BYTES: usize = 2 << 20;

impl Shard<'_> {
    /// Reports this shard's load, which may begin or end the rotation. In rotation, gives how many topics may be
    /// visited at once. Under `-e` every topic stays open.
    pub(super) fn allowed_visits(&self) -> Option<usize> {
        let options = self.site.options;
        if options.exit_at_end {
            return None;
        }
        let fields = self.watches.values().map(Watch::field_count).chain(self.parked.values().map(Parked::field_count));
        let unopened = self.listed.saturating_sub(self.watches.len() + self.parked.len());
        options.budget.crowd.report(self.number, fields.chain(iter::repeat_n(None, unopened)), self.ledger.held_bytes())
    }

    /// To be called straight after a checkpoint.
    pub(super) fn rotate(&mut self) -> Step {
        self.end_visits()?;
        self.save_parked(Parked::is_save_overdue)?;
        let mut queue = Vec::from_iter(self.parked.iter().map(|(topic, parked)| (parked.rank(), topic.clone())));
        queue.sort_unstable();
        for (rank, topic) in queue {
            if self.signals.order() != Order::Run {
                break;
            }
            // `allowed_visits` goes through every topic, so it is not asked for one that is not due.
            if rank.is_none() && self.is_rotating {
                continue;
            }
            let visits = self.watches.values().filter(|watch| watch.takes_room());
            let (all, blocked) = (visits.clone().count(), visits.filter(|watch| watch.is_blocked()).count());
            match self.allowed_visits() {
                Some(allowed) if all - blocked.min(MAX_BLOCKED) >= allowed => break,
                Some(_) if rank.is_none() => {}
                _ => self.unpark(&topic, true)?,
            }
        }
        Ok(())
    }

    /// Parks the topics whose visit is over. To be called straight after a checkpoint.
    pub(super) fn end_visits(&mut self) -> Step {
        self.is_rotating = self.allowed_visits().is_some();
        self.watches.values_mut().for_each(|watch| watch.set_rotating(self.is_rotating));
        let others_wait = self.parked.values().any(|parked| parked.rank().is_some());
        let over = self.topics_where(|_, watch| self.is_rotating && watch.is_visit_over(others_wait, clock::now()));
        if over.is_empty() {
            return Ok(());
        }
        // What was learned from another log must not become the state to go back to.
        self.drop_replaced(&self.site.watched.log_ids(&Vec::from_iter(over.iter().map(String::as_str))))?;
        over.iter().try_for_each(|topic| self.park(topic))
    }

    fn park(&mut self, topic: &str) -> Step {
        let Some(watch) = self.close(topic)? else { return Ok(()) };
        let parked = guarded(|| {
            watch.unsaved_state().map_or(Ok(()), |state| self.ledger.hold_unsaved(topic, state))?;
            Ok(watch.park(self.was_denied))
        });
        match parked.unwrap_or_else(|| Err(crashed())) {
            Ok(parked) => drop(self.parked.insert(topic.to_owned(), parked)),
            Err(why) => self.set_aside(topic, why, 0)?,
        }
        Ok(())
    }

    /// If it cannot be opened, it stays parked or is set aside.
    pub(super) fn unpark(&mut self, topic: &str, is_its_turn: bool) -> Step {
        self.parked.get_mut(topic).into_iter().for_each(Parked::note_attempt);
        match self.site.watched.listing().get(topic) {
            Some(partitions) => {
                let ids = self.site.watched.log_ids(slice::from_ref(&topic));
                self.follow_topic_if_able(topic, partitions, ids.get(topic))?;
            }
            None => self.follow_missing(topic)?,
        }
        if let Some(watch) = self.watches.get_mut(topic)
            && let Some(parked) = self.parked.remove(topic)
        {
            watch.begin_visit(parked, is_its_turn, self.ledger.has_unsaved(topic));
        }
        Ok(())
    }

    /// In rotation, a topic that has a checkpoint starts out parked, so a restart decodes only a few states.
    /// Returns whether it is parked.
    pub(super) fn start_parked(&mut self, topic: &str) -> bool {
        let is_new = !(self.parked.contains_key(topic) || self.watches.contains_key(topic));
        if is_new
            && !self.asides.contains_key(topic)
            && self.allowed_visits().is_some()
            && let Ok(Some(status)) = self.ledger.get::<TopicStatus>(Key::Status(topic))
            && let Ok(judged) = self.judged(topic)
        {
            let status = TopicStatus { cluster: Some(self.site.cluster_name()), ..status };
            self.parked.insert(topic.to_owned(), Parked::unvisited(status, judged));
        }
        self.parked.contains_key(topic)
    }

    pub(super) fn statuses_of_parked(&mut self, occasion: Occasion) -> Vec<Entry<'static>> {
        let statuses = self.parked.values_mut().filter_map(|parked| parked.contribute(occasion));
        statuses.map(|status| Entry { topic: status.topic.clone(), status: Some(status), ..Entry::default() }).collect()
    }

    /// Writes the states that are only in memory, of the parked topics for which that `is_due`.
    pub(super) fn save_parked(&mut self, is_due: impl Fn(&Parked) -> bool) -> Step {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for (topic, parked) in self.parked.iter_mut().filter(|(_, parked)| is_due(parked)) {
            let Some(state) = self.ledger.take_unsaved(topic) else { continue };
            bytes += state.bytes();
            entries.push(Entry { packed_state: Some(state), status: parked.note_saved(), ..Entry::new(topic) });
            if bytes >= MAX_SAVE_BYTES {
                self.ledger.commit(std::mem::take(&mut entries), &[])?;
                bytes = 0;
            }
        }
        if entries.is_empty() { Ok(()) } else { self.ledger.commit(entries, &[]) }
    }
}
