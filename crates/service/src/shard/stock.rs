//! Finds out which of a shard's partitions are idle, behind, stuck or expired, and tells their topics.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tracing::warn;

use super::Shard;
use crate::{Step, clock, watch::Watch};
use topicdrift_kafka::{Edge, Fault, denied};
use topicdrift_model::{Offsets, error::Error};

/// How long a tick may spend on opaque topics, and a look on one partition.
const LOOK_BUDGET: Duration = Duration::from_millis(250);
const LOOK_PATIENCE: Duration = Duration::from_secs(2);

impl Shard<'_> {
    pub(super) fn take_stock(&mut self) -> Step {
        for (topic, partition, position) in self.reader.iter().flat_map(|reader| reader.positions()) {
            if let Some(watch) = self.watches.get_mut(&topic) {
                watch.advance(partition, position);
            }
        }
        let is_live = !self.site.options.exit_at_end;
        let ends = self.look_up(Edge::End, |_| is_live);
        // Opening them again compares the checkpoint with a second lookup, so one odd answer costs nothing.
        self.release(&self.topics_where(|topic, watch| ends.get(topic).is_some_and(|ends| watch.is_beyond(ends))))?;
        let is_heartbeat = clock::now() >= self.next_heartbeat;
        let uncommitted_ends = self.look_up(Edge::UncommittedEnd, |watch| is_heartbeat || watch.has_max_silence());
        let (reading, now) = (std::mem::take(&mut self.reading), clock::now());
        for (topic, watch) in &mut self.watches {
            watch.guard(|watch| {
                watch.tick(ends.get(topic), reading, now);
                watch.check_silence(uncommitted_ends.get(topic), now);
            });
        }
        for (topic, parked) in &mut self.parked {
            parked.tick(ends.get(topic), self.site.options.pace.idle_grace, now);
        }
        self.find_place(is_heartbeat, now);
        self.look_at_opaque_topics()?;
        if is_live { Ok(()) } else { self.fail_on_stalls(now) }
    }

    /// The consumer does not say which partition was out of range, so all are looked at and started again.
    fn find_place(&mut self, is_heartbeat: bool, now: Instant) {
        let has_lost_place = std::mem::take(&mut self.has_lost_place);
        // A hold ends when its records expire, which is looked for with each heartbeat.
        let starts = self.look_up(Edge::Start, |watch| {
            has_lost_place || !watch.stalled_partitions(now).is_empty() || (is_heartbeat && watch.has_holds())
        });
        for (topic, watch) in &mut self.watches {
            if let Some(starts) = starts.get(topic) {
                watch.guard(|watch| watch.skip_expired(starts));
            }
            if has_lost_place {
                watch.restart_partitions();
            }
        }
    }

    fn fail_on_stalls(&self, now: Instant) -> Step {
        let mut stalls =
            self.watches.iter().filter_map(|(topic, watch)| Some((topic, watch.stalled_partitions(now).pop()?)));
        let Some((topic, partition)) = stalls.next() else { return Ok(()) };
        let why = self.reader.as_ref().map(|reader| reader.last_complaint()).unwrap_or_default();
        let cause = format!("partition {partition} of {topic:?} stalled: {why}");
        let stalled = Error::new(cause, "check that its leader is up and can be reached from here");
        Err(Fault::Lasting(if self.was_denied { denied(topic) } else { stalled }))
    }

    fn look_at_opaque_topics(&mut self) -> Step {
        let now = clock::now();
        let due = self.watches.values_mut().filter(|watch| watch.is_due_a_look(now));
        for watch in due.take_while(|_| clock::since(now) < LOOK_BUDGET) {
            let scanner = match &mut self.scanner {
                Some(scanner) => scanner,
                none => none.insert(self.site.watched.scanner().map_err(Fault::Lasting)?.with_patience(LOOK_PATIENCE)),
            };
            watch.guard(|watch| watch.look(scanner, now));
        }
        Ok(())
    }

    /// Leaves out what cannot be had. One partition with no leader would fail the whole lookup, so none is asked for.
    fn look_up(&mut self, edge: Edge, wants: impl Fn(&Watch<'_>) -> bool) -> BTreeMap<String, Offsets> {
        let listing = self.site.watched.listing();
        let mut asked = Vec::new();
        for (topic, watch) in self.watches.iter().filter(|(_, watch)| wants(watch)) {
            let partitions = listing.get(topic).into_iter().flatten().take(watch.partitions().count());
            asked.extend(partitions.filter(|each| each.has_leader).map(|each| (topic.as_str(), each.id)));
        }
        for topic in self.parked.keys().filter(|_| edge == Edge::End) {
            let partitions = listing.get(topic).into_iter().flatten();
            asked.extend(partitions.filter(|each| each.has_leader).map(|each| (topic.as_str(), each.id)));
        }
        if asked.is_empty() {
            return BTreeMap::new();
        }
        let found = self.site.watched.offsets(&asked, edge);
        if let (Err(why), false) = (&found, self.lookups_fail) {
            warn!("shard {}: {why}", self.number);
        }
        self.lookups_fail = found.is_err();
        found.unwrap_or_default()
    }
}
