//! One shard's tenure: read its topics, judge them, and checkpoint, until it is taken away or something fails.

mod aside;
mod decisions;
mod rotation;
mod stock;
mod topics;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Step,
    budget::Pressure,
    clock,
    ledger::Ledger,
    site::{Fetcher, Site},
    watch::{Brake, Occasion, Parked, Reading, Watch, guarded},
    workers::{Order, Signals},
};
use crate::metrics;
use aside::{Aside, crashed};
use topicdrift_kafka::{Fault, Heard, Listing, Scanner};
use topicdrift_model::{
    Decision, Timestamp,
    error::{Error, Result},
};
use topicdrift_state::record::Entry;

const POLL: Duration = Duration::from_millis(100);
/// The budget and the clock are consulted between batches.
const MAX_BATCH: usize = 500;
const MAX_BATCH_BYTES: usize = 256 << 10;
const HEARTBEAT: Duration = Duration::from_secs(30);
/// Under `-e` a tick asks the broker nothing, and windows wait for it to find that a partition has ended.
const FINAL_TICK: Duration = Duration::from_millis(200);

pub struct Shard<'a> {
    site: Site<'a>,
    number: i32,
    signals: &'a Signals,
    ledger: Ledger<'a>,
    /// Made when the first topic appears, since every client costs threads and connections.
    reader: Option<Box<dyn Fetcher + 'a>>,
    /// Made for the first opaque topic.
    scanner: Option<Scanner>,
    watches: BTreeMap<String, Watch<'a>>,
    parked: BTreeMap<String, Parked>,
    /// How many of its topics the brokers list, less those that must stay aside.
    listed: usize,
    /// As of the last tick.
    is_rotating: bool,
    asides: BTreeMap<String, Aside>,
    /// Topics that the brokers do not list, each with when it next needs opening. Nothing else is kept of them.
    missing: BTreeMap<String, Timestamp>,
    /// Topics that were let go of since the last listing.
    forgotten: Vec<String>,
    /// The decisions that the watches have taken since the last checkpoint, each with its number.
    applied: Vec<(i64, Option<Decision>)>,
    inbox_failed_at: Option<Instant>,
    /// The listing that `watches` reflects.
    listing: Option<Arc<Listing>>,
    next_tick: Instant,
    next_heartbeat: Instant,
    /// When the read rate allows another batch.
    next_read: Instant,
    /// Since the last tick.
    reading: Reading,
    has_lost_place: bool,
    was_denied: bool,
    lookups_fail: bool,
}

impl<'a> Shard<'a> {
    pub fn new(site: Site<'a>, number: i32, signals: &'a Signals, ledger: Ledger<'a>) -> Self {
        let now = clock::now();
        Self {
            site,
            number,
            signals,
            ledger,
            reader: None,
            scanner: None,
            watches: BTreeMap::new(),
            parked: BTreeMap::new(),
            listed: 0,
            is_rotating: false,
            asides: BTreeMap::new(),
            missing: BTreeMap::new(),
            forgotten: Vec::new(),
            applied: Vec::new(),
            inbox_failed_at: None,
            listing: None,
            next_tick: now,
            next_heartbeat: now + HEARTBEAT,
            next_read: now,
            reading: Reading::default(),
            has_lost_place: false,
            was_denied: false,
            lookups_fail: false,
        }
    }

    /// Gives what kept topics from being read to their end.
    pub fn run(mut self) -> Step<Vec<Error>> {
        loop {
            if let Some(obstacles) = self.turn()? {
                return Ok(obstacles);
            }
        }
    }

    /// Ticks if that is due, and reads one batch. Gives what `run` does, once the tenure is over.
    pub fn turn(&mut self) -> Step<Option<Vec<Error>>> {
        match self.signals.order() {
            Order::Run => {}
            Order::Release => return self.part(Vec::new()),
            Order::Abandon => return Ok(Some(Vec::new())),
        }
        if clock::now() >= self.next_tick {
            // Before anything that may commit, and again once idle windows have been judged.
            self.confirm_logs_with_events()?;
            self.take_decisions()?;
            self.follow_listing()?;
            self.open_missing_if_due()?;
            self.take_stock()?;
            self.confirm_logs_with_events()?;
            if let Some(obstacles) = self.finished() {
                return self.part(obstacles);
            }
            self.make_room()?;
            let is_heartbeat = clock::now() >= self.next_heartbeat;
            self.checkpoint(if is_heartbeat { Occasion::Heartbeat } else { Occasion::Routine })?;
            if is_heartbeat {
                self.next_heartbeat = clock::now() + HEARTBEAT;
            }
            self.signals.set_ready(true);
            self.close_missing();
            self.rotate()?;
            let options = self.site.options;
            self.next_tick = clock::now() + if options.exit_at_end { FINAL_TICK } else { options.pace.tick };
        }
        let pressure = self.site.options.budget.pressure_with(0);
        let rest = self.next_read.saturating_duration_since(clock::now());
        if pressure == Pressure::Over {
            self.reading.brake = Some(Brake::Memory);
            self.make_room()?;
            clock::sleep(POLL / 10);
        } else if rest.is_zero() {
            self.read_batch(pressure == Pressure::Tight).map_err(Fault::Passing)?;
        } else {
            self.reading.brake = Some(Brake::ReadRate);
            clock::sleep(rest.min(POLL));
        }
        Ok(None)
    }

    #[cfg(any(test, feature = "faults"))]
    pub fn is_idle(&self) -> bool {
        self.watches.len() == self.site.watched.listing().len() && self.watches.values().all(Watch::is_idle)
    }

    fn part(&mut self, obstacles: Vec<Error>) -> Step<Option<Vec<Error>>> {
        self.confirm_logs_with_events()?;
        self.checkpoint(Occasion::Parting)?;
        self.save_parked(|_| true)?;
        self.watches.values().for_each(Watch::log_summary);
        Ok(Some(obstacles))
    }

    /// Under `-e`, a topic that cannot be finished fails the run, but only once every other one is.
    fn finished(&self) -> Option<Vec<Error>> {
        if !self.site.options.exit_at_end {
            return None;
        }
        let unfinished = self.watches.values().filter(|watch| !watch.is_idle() || watch.has_crashed());
        let set_aside = self.asides.iter().map(|(topic, Aside { why, .. })| {
            Some(Error::new(format!("cannot read {topic:?} to its end: {why}"), &why.help))
        });
        unfinished.map(|watch| watch.obstacle(clock::now())).chain(set_aside).collect()
    }

    fn read_batch(&mut self, is_tight: bool) -> Result<()> {
        let Some(reader) = &self.reader else {
            clock::sleep(POLL);
            return Ok(());
        };
        let mut discarded = 0;
        for watch in self.watches.values_mut() {
            discarded += watch.guard(|watch| watch.steer(&**reader, is_tight)).unwrap_or(Ok(0))?;
        }
        let (mut now, mut bytes, mut wants_more) = (None, 0, true);
        for _ in 0..MAX_BATCH {
            // Only the first poll waits, so that one reading of the clock serves the batch.
            let wait =
                if now.is_some() { Duration::ZERO } else { POLL.min(self.next_tick.duration_since(clock::now())) };
            let heard = reader.deliver(wait, &mut |record| {
                let now = *now.get_or_insert_with(clock::wall_clock);
                bytes += record.bytes();
                if let Some(watch) = self.watches.get_mut(record.topic) {
                    wants_more = watch.guard(|watch| watch.push(record, now, is_tight)).unwrap_or(true);
                }
            })?;
            if let Heard::Skipped(batch) = &heard {
                self.watches.get_mut(&batch.topic).and_then(|watch| watch.guard(|watch| watch.skip_unreadable(batch)));
                // Finding its end took a while, so a tick may be due.
                break;
            }
            self.was_denied |= heard == Heard::Denied;
            self.has_lost_place |= heard == Heard::OutOfRange;
            self.reading.ran_dry |= heard == Heard::Nothing;
            if heard == Heard::Nothing || !wants_more || bytes >= MAX_BATCH_BYTES {
                break;
            }
        }
        if bytes as u64 + discarded > 0 {
            self.next_read = self.site.options.budget.charge(bytes as u64 + discarded, clock::now());
        }
        Ok(())
    }

    fn topics_where(&self, is_wanted: impl Fn(&str, &Watch<'_>) -> bool) -> Vec<String> {
        self.watches.iter().filter(|(topic, watch)| is_wanted(topic, watch)).map(|(topic, _)| topic.clone()).collect()
    }

    /// Saves all that these topics have, and lets go of them.
    fn release(&mut self, topics: &[String]) -> Step {
        if !topics.is_empty() {
            self.commit(Occasion::Routine, topics)?;
        }
        topics.iter().try_for_each(|topic| self.forget(topic))
    }

    fn forget(&mut self, topic: &str) -> Step {
        if self.close(topic)?.is_some() | self.parked.remove(topic).is_some() {
            self.forgotten.push(topic.to_owned());
        }
        Ok(())
    }

    /// Stops fetching a topic, and hands over its watch.
    fn close(&mut self, topic: &str) -> Step<Option<Watch<'a>>> {
        let Some(watch) = self.watches.remove(topic) else { return Ok(None) };
        self.reader.iter().try_for_each(|reader| watch.unassign(&**reader)).map_err(Fault::Passing)?;
        Ok(Some(watch))
    }

    fn checkpoint(&mut self, occasion: Occasion) -> Step {
        self.commit(occasion, &[])?;
        // A routine one may have had nothing to write, and so proves nothing.
        if occasion != Occasion::Routine {
            metrics::note_checkpoint(self.number, clock::wall_clock());
        }
        Ok(())
    }

    /// For the topics that are `parting`, that is the occasion.
    fn commit(&mut self, occasion: Occasion, parting: &[String]) -> Step {
        self.set_crashed_aside()?;
        let (mut entries, mut fallen) = (self.statuses_of_asides(occasion), Vec::new());
        entries.extend(self.statuses_of_parked(occasion));
        let (now, was_denied, cluster) = (clock::now(), self.was_denied, || Some(self.site.cluster_name()));
        for (topic, watch) in &mut self.watches {
            let occasion = if parting.contains(topic) { Occasion::Parting } else { occasion };
            match guarded(move || Watch::contribute(std::convert::identity(watch), occasion, was_denied, now)) {
                Some(entry) => entries.extend(entry),
                None => fallen.push(topic.clone()),
            }
        }
        let (numbers, decisions): (Vec<i64>, Vec<_>) = std::mem::take(&mut self.applied).into_iter().unzip();
        // What a decision did to a topic that then crashed is lost, so it is refused.
        let is_lost =
            |decision: &&Decision| fallen.contains(&decision.topic) || self.asides.contains_key(&decision.topic);
        let refusal = |decision| Entry::unwatched(cluster(), decision, clock::wall_clock());
        entries.extend(decisions.iter().flatten().filter(is_lost).map(refusal));
        self.ledger.commit(entries, &numbers)?;
        fallen.iter().try_for_each(|topic| self.set_aside(topic, crashed(), 0))
    }
}

impl Drop for Shard<'_> {
    fn drop(&mut self) {
        self.site.options.budget.weigh_in(self.number, 0);
        self.site.options.budget.crowd.leave(self.number);
    }
}
