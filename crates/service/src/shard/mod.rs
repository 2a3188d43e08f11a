//! The owner of a shard: reads its topics, judges them and checkpoints, until the shard is taken away or a call fails.

mod decisions;
mod offsets;
mod quarantine;
mod rota;
mod topics;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    ShardResult,
    budget::Pressure,
    checkpoint::Checkpointer,
    clock,
    decisions::refuse_unwatched,
    heap::Account,
    ports::Ports,
    watch::{Occasion, Reading, Throttle, Watch, guarded},
    workers::{Order, Signals},
};
use crate::metrics;
use quarantine::{Quarantine, crashed};
use rota::Rota;
use topicdrift_config::Config;
use topicdrift_kafka::{Delivered, Fault, Fetcher, Listing, Scanner};
use topicdrift_model::{
    Decision, Timestamp,
    error::{Error, Result},
};
use topicdrift_state::record::TopicUpdate;

const POLL: Duration = Duration::from_millis(100);
/// The budget and the clock are consulted between batches.
const MAX_BATCH: usize = 500;
const MAX_BATCH_BYTES: usize = 256 << 10;
/// States and profiles are held several times over while they are written, so a transaction has at most this many
/// topics with either.
const MAX_LARGE_UPDATES: usize = 4;
const HEARTBEAT: Duration = Duration::from_secs(30);
/// The tick under `-e`. It is short, since it asks the broker nothing, and only a tick finds that a partition has ended.
const FINAL_TICK: Duration = Duration::from_millis(200);

pub struct Shard<'a> {
    ports: Ports<'a>,
    number: i32,
    signals: &'a Signals,
    checkpointer: Checkpointer<'a>,
    /// Made when the first topic appears, since every client costs threads and connections.
    reader: Option<Box<dyn Fetcher + 'a>>,
    /// Made for the first opaque topic.
    scanner: Option<Scanner>,
    watches: BTreeMap<String, Watch<'a>>,
    /// The topic of the latest record.
    current: String,
    quarantined: BTreeMap<String, Quarantine>,
    /// Topics that the brokers do not list, each with when it next needs opening. Nothing else is kept of them.
    missing: BTreeMap<String, Timestamp>,
    /// Topics that were closed since the last listing.
    forgotten: Vec<String>,
    /// The decisions that the watches have taken since the last checkpoint, each with its number.
    applied: Vec<(i64, Option<Decision>)>,
    inbox_failed_at: Option<Instant>,
    /// The listing that `watches` reflects.
    listing: Option<Arc<Listing>>,
    /// The config that they reflect.
    config: Arc<Config>,
    /// Whose turn it is to be judged, and to be saved.
    judging: Rota,
    saving: Rota,
    next_tick: Instant,
    next_heartbeat: Instant,
    /// When the read rate allows another batch.
    next_read: Instant,
    reading: Reading,
    has_lost_place: bool,
    was_denied: bool,
    lookups_fail: bool,
}

impl<'a> Shard<'a> {
    pub fn new(ports: Ports<'a>, number: i32, signals: &'a Signals, checkpointer: Checkpointer<'a>) -> Self {
        let now = clock::now();
        Self {
            config: ports.options.config.get(),
            ports,
            number,
            signals,
            checkpointer,
            reader: None,
            scanner: None,
            watches: BTreeMap::new(),
            current: String::new(),
            quarantined: BTreeMap::new(),
            missing: BTreeMap::new(),
            forgotten: Vec::new(),
            applied: Vec::new(),
            inbox_failed_at: None,
            listing: None,
            judging: Rota::default(),
            saving: Rota::default(),
            next_tick: now,
            next_heartbeat: now + HEARTBEAT,
            next_read: now,
            reading: Reading::default(),
            has_lost_place: false,
            was_denied: false,
            lookups_fail: false,
        }
    }

    /// Returns, under `-e`, why any topics could not be read to their end.
    pub fn run(mut self) -> ShardResult<Vec<Error>> {
        loop {
            if let Some(obstacles) = self.turn()? {
                return Ok(obstacles);
            }
        }
    }

    /// Ticks if that is due, and reads one batch. Gives what `run` does, once this replica is done with the shard.
    pub fn turn(&mut self) -> ShardResult<Option<Vec<Error>>> {
        match self.signals.order() {
            Order::Run => {}
            Order::Release => return self.finish(Vec::new()),
            Order::Abandon => return Ok(Some(Vec::new())),
        }
        if clock::now() >= self.next_tick {
            // Topic ids are checked before anything that may commit, and again once idle windows have been judged.
            self.confirm_logs_with_events()?;
            self.take_decisions()?;
            self.follow_config()?;
            self.follow_listing()?;
            self.open_missing_if_due()?;
            self.refresh_offsets()?;
            self.confirm_logs_with_events()?;
            if let Some(obstacles) = self.finished() {
                return self.finish(obstacles);
            }
            self.make_room()?;
            let is_heartbeat = clock::now() >= self.next_heartbeat;
            self.checkpoint(if is_heartbeat { Occasion::Heartbeat } else { Occasion::Routine })?;
            if is_heartbeat {
                self.next_heartbeat = clock::now() + HEARTBEAT;
            }
            self.signals.set_ready(true);
            self.close_missing();
            let options = self.ports.options;
            let tick = if options.exit_at_end { FINAL_TICK } else { options.intervals.tick };
            let is_behind = self.judging.is_behind() || self.saving.is_behind();
            self.next_tick = clock::now() + if is_behind { tick.min(POLL) } else { tick };
        }
        let pressure = self.ports.options.budget.pressure_with(0);
        let rest = self.next_read.saturating_duration_since(clock::now());
        if pressure == Pressure::Over {
            self.reading.throttle = Some(Throttle::Memory);
            self.make_room()?;
            clock::sleep(POLL / 10);
        } else if rest.is_zero() {
            self.read_batch(pressure == Pressure::Tight).map_err(Fault::Retriable)?;
        } else {
            self.reading.throttle = Some(Throttle::ReadRate);
            clock::sleep(rest.min(POLL));
        }
        Ok(None)
    }

    #[cfg(feature = "faults")]
    pub fn is_idle(&self) -> bool {
        self.watches.len() == self.ports.watched.listing().len() && self.watches.values().all(Watch::is_idle)
    }

    fn finish(&mut self, obstacles: Vec<Error>) -> ShardResult<Option<Vec<Error>>> {
        self.confirm_logs_with_events()?;
        self.checkpoint(Occasion::Final)?;
        self.watches.values().for_each(Watch::log_summary);
        Ok(Some(obstacles))
    }

    /// Under `-e`, a topic that cannot be finished fails the run, but only once every other one is.
    fn finished(&self) -> Option<Vec<Error>> {
        if !self.ports.options.exit_at_end {
            return None;
        }
        let unfinished = self.watches.values().filter(|watch| !watch.is_idle() || watch.has_crashed());
        let quarantined = self.quarantined.iter().map(|(topic, Quarantine { why, .. })| {
            Some(Error::new(format!("cannot read {topic:?} to its end: {why}"), &why.help))
        });
        unfinished.map(|watch| watch.obstacle(clock::now())).chain(quarantined).collect()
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
            let delivered = reader.deliver(wait, &mut |record| {
                let now = *now.get_or_insert_with(clock::wall_clock);
                bytes += record.bytes();
                if self.current != record.topic {
                    let previous = std::mem::replace(&mut self.current, record.topic.to_owned());
                    self.watches.get_mut(&previous).and_then(|watch| watch.guard(Watch::pack));
                }
                if let Some(watch) = self.watches.get_mut(record.topic) {
                    wants_more = watch.guard(|watch| watch.push(record, now, is_tight)).unwrap_or(true);
                }
            })?;
            if let Delivered::Skipped(batch) = &delivered {
                self.watches.get_mut(&batch.topic).and_then(|watch| watch.guard(|watch| watch.skip_unreadable(batch)));
                // Finding the batch's end took a while, so a tick may be due.
                break;
            }
            self.was_denied |= delivered == Delivered::Denied;
            self.has_lost_place |= delivered == Delivered::OutOfRange;
            self.reading.ran_dry |= delivered == Delivered::Nothing;
            if delivered == Delivered::Nothing || !wants_more || bytes >= MAX_BATCH_BYTES {
                break;
            }
        }
        if bytes as u64 + discarded > 0 {
            self.next_read = self.ports.options.budget.charge(bytes as u64 + discarded, clock::now());
        }
        Ok(())
    }

    fn topics_where(&self, is_wanted: impl Fn(&str, &Watch<'_>) -> bool) -> Vec<String> {
        self.watches.iter().filter(|(topic, watch)| is_wanted(topic, watch)).map(|(topic, _)| topic.clone()).collect()
    }

    /// Saves all that these topics have, and closes them.
    fn release(&mut self, topics: &[String]) -> ShardResult {
        if !topics.is_empty() {
            self.commit(Occasion::Routine, topics)?;
        }
        topics.iter().try_for_each(|topic| self.forget(topic))
    }

    /// Stops fetching a topic, and drops what it has not saved.
    fn forget(&mut self, topic: &str) -> ShardResult {
        let Some(watch) = self.watches.remove(topic) else { return Ok(()) };
        self.forgotten.push(topic.to_owned());
        self.reader.iter().try_for_each(|reader| watch.unassign(&**reader)).map_err(Fault::Retriable)
    }

    fn checkpoint(&mut self, occasion: Occasion) -> ShardResult {
        self.commit(occasion, &[])?;
        // A routine checkpoint may have had nothing to write, so it does not show that we can still commit.
        if occasion != Occasion::Routine {
            metrics::note_checkpoint(self.number, clock::wall_clock());
        }
        Ok(())
    }

    /// For the topics that are `leaving`, it is a final checkpoint whatever the `occasion`.
    fn commit(&mut self, occasion: Occasion, leaving: &[String]) -> ShardResult {
        self.quarantine_crashed()?;
        let mut batch = Batch { updates: self.quarantine_statuses(occasion), ..Batch::default() };
        let (numbers, decisions): (Vec<i64>, Vec<_>) = std::mem::take(&mut self.applied).into_iter().unzip();
        let (now, was_denied, mut failed) = (clock::now(), self.was_denied, Vec::new());
        let is_routine = occasion == Occasion::Routine && leaving.is_empty() && numbers.is_empty();
        let must_finish = !is_routine || !self.signals.is_ready();
        for (topic, watch) in self.saving.round(&mut self.watches, must_finish, Watch::has_events) {
            let occasion = if leaving.contains(topic) { Occasion::Final } else { occasion };
            let account = watch.account.clone();
            match account.charge(|| guarded(|| watch.prepare_update(occasion, was_denied, now))) {
                Some(update) => batch.add(update, account),
                None => failed.push(topic.clone()),
            }
            // Topics are independent, but a decision must leave the inbox in the transaction that holds its effects.
            if batch.large >= MAX_LARGE_UPDATES && numbers.is_empty() {
                std::mem::take(&mut batch).commit(&mut self.checkpointer, &[])?;
            }
        }
        // What a decision did to a topic that then crashed is lost, so it is refused.
        let is_lost =
            |decision: &&Decision| failed.contains(&decision.topic) || self.quarantined.contains_key(&decision.topic);
        let refusal = |decision| refuse_unwatched(Some(self.ports.cluster_name()), decision);
        batch.updates.extend(decisions.iter().flatten().filter(is_lost).map(refusal));
        batch.commit(&mut self.checkpointer, &numbers)?;
        failed.iter().try_for_each(|topic| self.quarantine(topic, crashed(), 0))
    }
}

impl Drop for Shard<'_> {
    fn drop(&mut self) {
        self.ports.options.budget.report_largest(self.number, 0);
    }
}

/// The updates of one transaction.
#[derive(Default)]
struct Batch<'a> {
    updates: Vec<TopicUpdate<'a>>,
    /// The account under which an update was allocated, by its index.
    accounts: BTreeMap<usize, Account>,
    large: usize,
}

impl<'a> Batch<'a> {
    fn add(&mut self, update: Option<TopicUpdate<'a>>, account: Account) {
        let Some(update) = update else { return };
        self.large += usize::from(update.state.is_some() || !update.trail.profiles.is_empty());
        self.accounts.insert(self.updates.len(), account);
        self.updates.push(update);
    }

    fn commit(mut self, checkpointer: &mut Checkpointer<'_>, applied: &[i64]) -> ShardResult {
        checkpointer.commit(&mut self.updates, applied)?;
        for (index, account) in self.accounts {
            account.charge(|| self.updates[index] = TopicUpdate::default());
        }
        Ok(())
    }
}
