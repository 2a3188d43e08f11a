//! One shard's tenure: read its topics, judge them, and checkpoint, until it is taken away or something fails.

mod decisions;

use std::{
    collections::BTreeMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tracing::{info, warn};

use super::{
    Context, Step,
    ledger::Ledger,
    lock,
    watch::{Occasion, Watch},
    workers::{Order, Signals},
};
use crate::{
    error::{Error, Result},
    kafka::{Edge, Fault, Listing, Partition, Polled, Reader, Retained, Scanner, denied, shard_of, wall_clock},
    metrics,
    model::{Offsets, TopicName},
    record::{Key, Lookup},
};

const POLL: Duration = Duration::from_millis(100);
const MAX_BATCH: usize = 500;
const HEARTBEAT: Duration = Duration::from_secs(30);
/// Under `-e` a tick asks the broker nothing, and windows wait for it to find that a partition has ended.
const FINAL_TICK: Duration = Duration::from_millis(200);
/// How long a tick may spend on opaque topics, and a look on one partition.
const LOOK_BUDGET: Duration = Duration::from_millis(250);
const LOOK_PATIENCE: Duration = Duration::from_secs(2);

pub struct Shard<'a> {
    context: &'a Context,
    number: i32,
    signals: &'a Signals,
    ledger: Ledger<'a>,
    /// Made when the first topic appears, since every client costs threads and connections.
    reader: Option<Reader>,
    /// Made for the first opaque topic.
    scanner: Option<Scanner>,
    watches: BTreeMap<String, Watch<'a>>,
    /// The numbers of the decisions that the watches have carried out since the last checkpoint.
    applied: Vec<i64>,
    inbox_failed_at: Option<Instant>,
    /// The listing that `watches` reflects.
    listing: Option<Arc<Listing>>,
    /// Whether a poll has come back empty since the last tick.
    ran_dry: bool,
    was_denied: bool,
    lookups_fail: bool,
}

impl<'a> Shard<'a> {
    pub fn new(context: &'a Context, number: i32, signals: &'a Signals, ledger: Ledger<'a>) -> Self {
        let watches = BTreeMap::new();
        Self {
            context,
            number,
            signals,
            ledger,
            reader: None,
            scanner: None,
            watches,
            applied: Vec::new(),
            inbox_failed_at: None,
            listing: None,
            ran_dry: false,
            was_denied: false,
            lookups_fail: false,
        }
    }

    pub fn run(mut self) -> Step {
        let options = &self.context.options;
        let tick = if options.exit_at_end { FINAL_TICK } else { options.pace.tick };
        let (mut next_tick, mut next_heartbeat) = (Instant::now(), Instant::now() + HEARTBEAT);
        while self.signals.order() == Order::Run {
            if Instant::now() >= next_tick {
                self.take_decisions()?;
                self.follow_listing()?;
                self.take_stock()?;
                self.look_at_opaque_topics()?;
                if options.exit_at_end && self.has_finished() {
                    break;
                }
                let is_heartbeat = Instant::now() >= next_heartbeat;
                self.checkpoint(if is_heartbeat { Occasion::Heartbeat } else { Occasion::Routine })?;
                if is_heartbeat {
                    next_heartbeat = Instant::now() + HEARTBEAT;
                }
                self.signals.set_ready(true);
                next_tick = Instant::now() + tick;
            }
            self.read_batch(next_tick).map_err(Fault::Passing)?;
        }
        if self.signals.order() != Order::Abandon {
            self.checkpoint(Occasion::Parting)?;
            self.watches.values().for_each(Watch::log_summary);
        }
        Ok(())
    }

    /// A topic that cannot be finished fails the run, but only once every other one is.
    fn has_finished(&self) -> bool {
        let unfinished = self.watches.values().filter(|watch| !watch.is_idle());
        let Some(obstacles) = unfinished.map(|watch| watch.obstacle(Instant::now())).collect::<Option<Vec<_>>>() else {
            return false;
        };
        lock(&self.context.obstacles).extend(obstacles);
        true
    }

    fn look_at_opaque_topics(&mut self) -> Step {
        let now = Instant::now();
        let due = self.watches.values_mut().filter(|watch| watch.is_due_a_look(now));
        for watch in due.take_while(|_| now.elapsed() < LOOK_BUDGET) {
            let scanner = match &mut self.scanner {
                Some(scanner) => scanner,
                none => none.insert(
                    Scanner::new(self.context.cluster.connection())
                        .map_err(Fault::Lasting)?
                        .with_patience(LOOK_PATIENCE),
                ),
            };
            watch.look(scanner, now);
        }
        Ok(())
    }

    fn read_batch(&mut self, deadline: Instant) -> Result<()> {
        let Some(reader) = &self.reader else {
            thread::sleep(POLL);
            return Ok(());
        };
        self.watches.values_mut().try_for_each(|watch| watch.steer(reader))?;
        let mut now = None;
        for _ in 0..MAX_BATCH {
            // Only the first poll waits, so that one reading of the clock serves the batch.
            let wait = if now.is_some() { Duration::ZERO } else { POLL.min(deadline.duration_since(Instant::now())) };
            match reader.poll(wait)? {
                Polled::Record(record) => {
                    let now = *now.get_or_insert_with(wall_clock);
                    if self.watches.get_mut(record.topic()).is_some_and(|watch| !watch.push(&record, now)) {
                        break;
                    }
                }
                Polled::Denied => self.was_denied = true,
                Polled::End | Polled::Nothing => {
                    self.ran_dry = true;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Starts on topics and partitions that have appeared, and lets go of topics that are gone.
    fn follow_listing(&mut self) -> Step {
        let listing = self.context.listing();
        if self.listing.replace(listing.clone()).is_some_and(|known| Arc::ptr_eq(&known, &listing)) {
            return Ok(());
        }
        let gone: Vec<String> = self.watches.keys().filter(|topic| !listing.contains_key(*topic)).cloned().collect();
        if !gone.is_empty() {
            // Their state is kept: a topic that is merely hidden for a while must resume.
            self.checkpoint(Occasion::Parting)?;
        }
        for topic in gone {
            info!(%topic, "no longer listed by the broker");
            self.forget(&topic)?;
        }
        for (topic, partitions) in listing.iter() {
            if shard_of(topic, self.context.shards) != self.number || self.signals.order() != Order::Run {
                continue;
            }
            self.follow_topic_if_able(topic, partitions)?;
        }
        Ok(())
    }

    fn follow_topic_if_able(&mut self, topic: &str, partitions: &[Partition]) -> Step {
        match self.follow_topic(topic, partitions) {
            // It is tried again with the next listing, and holds up no other topic.
            Err(Fault::Passing(why)) if !self.context.options.exit_at_end => warn!(%topic, "{why}"),
            outcome => outcome?,
        }
        Ok(())
    }

    fn follow_topic(&mut self, topic: &str, partitions: &[Partition]) -> Step {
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
        let retained = self.context.cluster.retained(topic, &ids).map_err(Fault::Passing)?;
        if self.reader.is_none() {
            let reader = Reader::following(self.context.cluster.connection(), &self.context.options.own_topics.prefix);
            self.reader = Some(reader.map_err(Fault::Lasting)?);
        }
        if let Some(watch) = self.watches.get_mut(topic) {
            info!(%topic, "now has {} partitions", partitions.len());
            self.reader.iter().for_each(|reader| reader.refresh(topic));
            watch.add_partitions(&retained);
        } else {
            let watch = self.open(topic, &retained).map_err(Fault::Lasting)?;
            self.watches.insert(topic.to_owned(), watch);
        }
        Ok(())
    }

    fn open(&self, topic: &str, retained: &Retained) -> Result<Watch<'a>> {
        let options = &self.context.options;
        let name = TopicName { cluster: Some(self.context.cluster_name().to_owned()), topic: topic.to_owned() };
        if let Some(state) = self.ledger.get(Key::State(topic))? {
            let judged: Offsets = self.ledger.get(Key::Judged(topic))?.unwrap_or_default();
            let is_judged_beyond =
                judged.iter().any(|(id, offset)| retained.get(id).is_none_or(|held| *offset > held.end));
            let watch = Watch::resume(name.clone(), options, state, judged, retained)?;
            if !is_judged_beyond && !watch.is_beyond(&retained.iter().map(|(id, held)| (*id, held.end)).collect()) {
                return Ok(watch);
            }
            warn!(%topic, "it ends before its checkpoint, so it was recreated or truncated; learning it afresh");
        }
        Watch::first_sight(name, options, retained)
    }

    fn forget(&mut self, topic: &str) -> Step {
        match (self.watches.remove(topic), &self.reader) {
            (Some(watch), Some(reader)) => watch.unassign(reader).map_err(Fault::Passing),
            _ => Ok(()),
        }
    }

    /// Finds out which partitions are idle, behind or stuck, and tells their engines.
    fn take_stock(&mut self) -> Step {
        for (topic, partition, position) in self.reader.iter().flat_map(Reader::positions) {
            if let Some(watch) = self.watches.get_mut(&topic) {
                watch.advance(partition, position);
            }
        }
        let is_live = !self.context.options.exit_at_end;
        let ends = self.look_up(Edge::End, |_| is_live);
        let shrunk =
            self.watches.iter().filter(|(topic, watch)| ends.get(*topic).is_some_and(|ends| watch.is_beyond(ends)));
        let shrunk: Vec<String> = shrunk.map(|(topic, _)| topic.clone()).collect();
        if !shrunk.is_empty() {
            // Opening them again compares the checkpoint with a second lookup, so one odd answer costs nothing.
            self.checkpoint(Occasion::Parting)?;
            shrunk.iter().try_for_each(|topic| self.forget(topic))?;
        }
        let uncommitted_ends = self.look_up(Edge::UncommittedEnd, |watch| watch.has_max_silence());
        let (ran_dry, now) = (std::mem::take(&mut self.ran_dry), Instant::now());
        for (topic, watch) in &mut self.watches {
            watch.tick(ends.get(topic), ran_dry, now);
            watch.check_silence(uncommitted_ends.get(topic), now);
        }
        self.look_into_stalls(now)
    }

    fn look_into_stalls(&mut self, now: Instant) -> Step {
        // A partition whose records all expired gives nothing either, and that is no stall.
        let starts = self.look_up(Edge::Start, |watch| !watch.stalled_partitions(now).is_empty());
        for (topic, watch) in &mut self.watches {
            for partition in watch.stalled_partitions(now) {
                let start = starts.get(topic).and_then(|starts| starts.get(&partition));
                if start.is_some_and(|start| watch.skip_expired(partition, *start)) || !self.context.options.exit_at_end
                {
                    continue;
                }
                let why = self.reader.as_ref().map(Reader::last_complaint).unwrap_or_default();
                let cause = format!("partition {partition} of {topic:?} stalled: {why}");
                let stalled = Error::new(cause, "check that its leader is up and can be reached from here");
                return Err(Fault::Lasting(if self.was_denied { denied(topic) } else { stalled }));
            }
        }
        Ok(())
    }

    /// Leaves out what cannot be had. One partition with no leader would fail the whole lookup, so none is asked for.
    fn look_up(&mut self, edge: Edge, wants: impl Fn(&Watch<'_>) -> bool) -> BTreeMap<String, Offsets> {
        let listing = self.context.listing();
        let mut asked = Vec::new();
        for (topic, watch) in self.watches.iter().filter(|(_, watch)| wants(watch)) {
            let partitions = listing.get(topic).into_iter().flatten().take(watch.partitions().count());
            asked.extend(partitions.filter(|each| each.has_leader).map(|each| (topic.as_str(), each.id)));
        }
        if asked.is_empty() {
            return BTreeMap::new();
        }
        let found = self.context.cluster.offsets(asked, edge);
        if let (Err(why), false) = (&found, self.lookups_fail) {
            warn!("shard {}: {why}", self.number);
        }
        self.lookups_fail = found.is_err();
        found.unwrap_or_default()
    }

    fn checkpoint(&mut self, occasion: Occasion) -> Step {
        let now = Instant::now();
        let entries = self.watches.values_mut().filter_map(|watch| watch.contribute(occasion, self.was_denied, now));
        self.ledger.commit(entries.collect(), &std::mem::take(&mut self.applied))?;
        // A routine one may have had nothing to write, and so proves nothing.
        if occasion != Occasion::Routine {
            metrics::note_checkpoint(self.number, wall_clock());
        }
        Ok(())
    }
}
