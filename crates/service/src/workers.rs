//! One thread for each shard that this replica owns.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tracing::{info, warn};

use super::{
    Context, SUPERVISION,
    checkpoint::{Checkpointer, ShardLog},
    lock,
    shard::Shard,
    sleep_unless,
};
use crate::metrics::ShardMeter;
use topicdrift_kafka::{Fault, Handover, wall_clock};
use topicdrift_model::error::{Error, Result};

/// How long a last checkpoint may take. It only spares the next owner some reading, and the group is waiting.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(8);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Under `-e` someone waits for the outcome, so failures are not retried for ever.
const MAX_ATTEMPTS_TO_END: u32 = 3;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Order {
    #[default]
    Run,
    /// Checkpoint, then stop.
    Release,
    /// Stop and write nothing.
    Abandon,
}

/// What a worker and its supervisor tell each other.
#[derive(Default)]
pub struct Signals {
    order: Mutex<Order>,
    is_ready: AtomicBool,
    /// The group may have given the shard to another replica. The worker goes on until that one fences it, and must
    /// not fence it in turn.
    is_in_doubt: AtomicBool,
}

impl Signals {
    pub fn order(&self) -> Order {
        *lock(&self.order)
    }

    pub fn give(&self, order: Order) {
        *lock(&self.order) = order;
    }

    fn is_in_doubt(&self) -> bool {
        self.is_in_doubt.load(Ordering::Relaxed)
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    pub fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Ordering::Relaxed);
    }
}

struct Worker {
    signals: Arc<Signals>,
    /// `None` once it has ended and been joined.
    thread: Option<JoinHandle<Result<()>>>,
}

impl Worker {
    fn has_ended(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

pub struct Workers {
    context: Arc<Context>,
    /// A released worker stays until its shard comes back, since it may still be ending.
    workers: BTreeMap<i32, Worker>,
    /// When the group last finished a rebalance. `None` before the first, and during one.
    assigned_at: Option<Instant>,
    failure: Option<Error>,
}

impl Workers {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, workers: BTreeMap::new(), assigned_at: None, failure: None }
    }

    pub fn hand_over(&mut self, handover: Handover) {
        self.assigned_at = None;
        match handover {
            Handover::Assigned(shards) => {
                let kept = self.settle_doubts(&shards);
                shards.into_iter().filter(|shard| !kept.contains(shard)).for_each(|shard| self.start(shard));
                self.assigned_at = Some(Instant::now());
                if self.context.options.local.is_none() {
                    info!("this replica has {} of {} shards", self.owned().count(), self.context.shards);
                }
            }
            Handover::Revoked(shards) => self.release(&shards, Order::Release),
            Handover::Lost(shards) => {
                // When the coordinator fails, every replica loses its shards, and the next one waits a whole session
                // before it gives them out again.
                warn!("the group gave up on this replica, which joins again and may lose its {} shards", shards.len());
                for worker in shards.iter().filter_map(|shard| self.workers.get(shard)) {
                    worker.signals.is_in_doubt.store(true, Ordering::Relaxed);
                }
            }
        }
    }

    /// Decides about the shards that the group had taken away. Gives those that are assigned again and still have a
    /// running worker, and abandons the others.
    fn settle_doubts(&self, assigned: &[i32]) -> Vec<i32> {
        let mut kept = Vec::new();
        for (shard, worker) in self.workers.iter().filter(|(_, worker)| worker.signals.is_in_doubt()) {
            if assigned.contains(shard) && worker.signals.order() == Order::Run && !worker.has_ended() {
                worker.signals.is_in_doubt.store(false, Ordering::Relaxed);
                kept.push(*shard);
            } else {
                worker.signals.give(Order::Abandon);
            }
        }
        kept
    }

    fn start(&mut self, shard: i32) {
        let predecessor = self.workers.remove(&shard).and_then(|worker| {
            worker.signals.give(Order::Abandon);
            worker.thread
        });
        let signals = Arc::new(Signals::default());
        let (context, theirs) = (self.context.clone(), signals.clone());
        let spawned = thread::Builder::new().name(format!("shard-{shard}")).spawn(move || {
            // The previous worker must have ended, since nothing would fence its writes to the cache.
            predecessor.map_or(Ok(()), join)?;
            work(&context, shard, &theirs)
        });
        match spawned {
            Ok(thread) => drop(self.workers.insert(shard, Worker { signals, thread: Some(thread) })),
            Err(why) => {
                self.failure = Some(Error::new(format!("cannot start a thread: {why}"), "raise the process's limits"))
            }
        }
    }

    fn release(&mut self, shards: &[i32], order: Order) {
        let workers = shards.iter().filter_map(|shard| self.workers.get(shard));
        let leaving: Vec<&Worker> = workers.filter(|worker| worker.signals.order() == Order::Run).collect();
        leaving.iter().for_each(|worker| worker.signals.give(order));
        let have_ended = || leaving.iter().all(|worker| worker.has_ended());
        if order == Order::Release && !sleep_unless(RELEASE_TIMEOUT, have_ended) {
            warn!("a last checkpoint is taking too long; the next owner will read from the one before");
        }
    }

    pub fn release_all(&mut self) {
        self.release(&self.workers.keys().copied().collect::<Vec<_>>(), Order::Release);
    }

    fn owned(&self) -> impl Iterator<Item = &Worker> {
        self.workers.values().filter(|worker| worker.signals.order() == Order::Run)
    }

    /// Fails if a worker has.
    pub fn check(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.workers
            .values_mut()
            .filter_map(|worker| worker.thread.take_if(|thread| thread.is_finished()))
            .try_for_each(join)
    }

    pub fn is_assigned(&self) -> bool {
        self.assigned_at.is_some()
    }

    pub fn are_ready(&self) -> bool {
        self.is_assigned() && self.owned().all(|worker| worker.signals.is_ready())
    }

    /// Whether this replica has had its share and read it to the end.
    ///
    /// A newcomer's first share is empty while the others let go, so an empty one counts only after `patience`.
    pub fn are_done(&self, patience: Duration) -> bool {
        let has_share = |assigned_at: Instant| self.owned().next().is_some() || assigned_at.elapsed() > patience;
        self.assigned_at.is_some_and(has_share) && self.owned().all(Worker::has_ended)
    }
}

fn join(thread: JoinHandle<Result<()>>) -> Result<()> {
    thread
        .join()
        .unwrap_or_else(|_| Err(Error::new("a shard's worker crashed", "report this as a bug, with the lines above")))
}

/// Owns a shard until told otherwise. After a failure it starts again from the last checkpoint, never from memory.
fn work(context: &Context, shard: i32, signals: &Signals) -> Result<()> {
    let is_dismissed = || signals.order() != Order::Run;
    let is_cancelled = || is_dismissed() || signals.is_in_doubt();
    let meter = ShardMeter::new(shard, wall_clock());
    let mut failures = 0;
    while !is_dismissed() {
        if signals.is_in_doubt() {
            thread::sleep(SUPERVISION);
            continue;
        }
        let started = Instant::now();
        let checkpointer = match (&context.options.local, &context.store) {
            (Some(print), Some(store)) => Ok(Checkpointer::Local { store, print, shard, shards: context.shards }),
            _ => ShardLog::acquire(context.ports(), shard, &is_cancelled).map(|log| Checkpointer::Kafka(Box::new(log))),
        };
        let why = match checkpointer
            .and_then(|checkpointer| Shard::new(context.ports(), shard, signals, checkpointer).run())
        {
            Ok(obstacles) => {
                lock(&context.obstacles).extend(obstacles);
                break;
            }
            Err(Fault::Cancelled) => continue,
            Err(Fault::Fatal(why)) => return Err(why),
            Err(Fault::Retriable(why)) => why,
        };
        meter.count_failure();
        let had_recovered = signals.is_ready.swap(false, Ordering::Relaxed) && started.elapsed() > MAX_BACKOFF;
        failures = if had_recovered && !context.options.exit_at_end { 1 } else { failures + 1 };
        if context.options.exit_at_end && failures >= MAX_ATTEMPTS_TO_END {
            return Err(why);
        }
        warn!("{why}; going back to the last checkpoint");
        sleep_unless(MAX_BACKOFF.min(FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(failures - 1))), is_cancelled);
    }
    Ok(())
}
