//! Looks up where a shard's partitions start and end, which tells their topics what is idle, behind, stuck or expired.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tracing::warn;

use super::Shard;
use crate::{ShardResult, clock, watch::Watch};
use topicdrift_kafka::{Edge, Fault, denied};
use topicdrift_model::{Offsets, error::Error};

/// How long a tick may spend on opaque topics or on looking for slices, and a probe on one partition.
const TICK_BUDGET: Duration = Duration::from_millis(250);
const PROBE_PATIENCE: Duration = Duration::from_secs(2);

impl Shard<'_> {
    pub(super) fn refresh_offsets(&mut self) -> ShardResult {
        for (topic, partition, position) in self.reader.iter().flat_map(|reader| reader.positions()) {
            if let Some(watch) = self.watches.get_mut(&topic) {
                watch.advance(partition, position);
            }
        }
        let is_live = !self.ports.options.exit_at_end;
        let ends = self.look_up(Edge::End, |_| is_live);
        // A log that ends before our position is closed. Reopening it makes a second lookup, so one odd answer is harmless.
        self.release(&self.topics_where(|topic, watch| ends.get(topic).is_some_and(|ends| watch.is_beyond(ends))))?;
        let is_heartbeat = clock::now() >= self.next_heartbeat;
        let uncommitted_ends = self.look_up(Edge::UncommittedEnd, |watch| is_heartbeat || watch.has_max_silence());
        let (reading, now) = (std::mem::take(&mut self.reading), clock::now());
        for (topic, watch) in self.judging.round(&mut self.watches, false, Watch::may_page_soon) {
            watch.guard(|watch| {
                watch.tick(ends.get(topic), reading, now);
                watch.check_silence(uncommitted_ends.get(topic), now);
                watch.pack();
            });
        }
        self.skip_expired(is_heartbeat, now);
        self.find_slices();
        self.probe_opaque_topics()?;
        if is_live { Ok(()) } else { self.fail_on_stalls(now) }
    }

    /// The consumer does not say which partition was out of range, so all are looked at and started again.
    fn skip_expired(&mut self, is_heartbeat: bool, now: Instant) {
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

    /// Topics that want the same time share a lookup. The latest time comes first, so that those which began later
    /// catch up with the others.
    fn find_slices(&mut self) {
        let began = clock::now();
        while let Some(time) = self.watches.values().filter_map(Watch::wanted_time).max() {
            let found = self.look_up(Edge::At(time), |watch| watch.wanted_time() == Some(time));
            let (has_failed, none) = (self.lookups_fail, Offsets::new());
            for (topic, watch) in self.watches.iter_mut().filter(|(_, watch)| watch.wanted_time() == Some(time)) {
                watch.take_offsets_at_time(Some(found.get(topic).unwrap_or(&none)).filter(|_| !has_failed));
            }
            if has_failed || clock::since(began) > TICK_BUDGET {
                break;
            }
        }
    }

    fn fail_on_stalls(&self, now: Instant) -> ShardResult {
        let mut stalls =
            self.watches.iter().filter_map(|(topic, watch)| Some((topic, watch.stalled_partitions(now).pop()?)));
        let Some((topic, partition)) = stalls.next() else { return Ok(()) };
        let why = self.reader.as_ref().map(|reader| reader.last_complaint()).unwrap_or_default();
        let cause = format!("partition {partition} of {topic:?} stalled: {why}");
        let stalled = Error::new(cause, "check that its leader is up and can be reached from here");
        Err(Fault::Fatal(if self.was_denied { denied(topic) } else { stalled }))
    }

    fn probe_opaque_topics(&mut self) -> ShardResult {
        let now = clock::now();
        let due = self.watches.values_mut().filter(|watch| watch.is_probe_due(now));
        for watch in due.take_while(|_| clock::since(now) < TICK_BUDGET) {
            let scanner = match &mut self.scanner {
                Some(scanner) => scanner,
                none => none.insert(self.ports.watched.scanner().map_err(Fault::Fatal)?.with_patience(PROBE_PATIENCE)),
            };
            watch.guard(|watch| watch.probe(scanner, now));
        }
        Ok(())
    }

    /// Returns nothing if the lookup fails. Partitions with no leader are left out, since one would fail it for all.
    fn look_up(&mut self, edge: Edge, wants: impl Fn(&Watch<'_>) -> bool) -> BTreeMap<String, Offsets> {
        let listing = self.ports.watched.listing();
        let mut asked = Vec::new();
        for (topic, watch) in self.watches.iter().filter(|(_, watch)| wants(watch)) {
            let partitions = listing.get(topic).into_iter().flatten().take(watch.partitions().count());
            asked.extend(partitions.filter(|each| each.has_leader).map(|each| (topic.as_str(), each.id)));
        }
        if asked.is_empty() {
            return BTreeMap::new();
        }
        let found = self.ports.watched.offsets(&asked, edge);
        if let (Err(why), false) = (&found, self.lookups_fail) {
            warn!("shard {}: {why}", self.number);
        }
        self.lookups_fail = found.is_err();
        found.unwrap_or_default()
    }
}
