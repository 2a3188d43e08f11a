//! Three replicas, one shard and an operator, in one thread and on a simulated clock.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeMap,
    mem::ManuallyDrop,
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;

use super::{
    log::Log,
    outcome::{last_status, published},
    replica::Replica,
    story::{Source, TOPICS},
};
use topicdrift_kafka::{Destination, Fault, Listing};
use topicdrift_model::{Action, Decision, DriftEvent, EventState, Kind, Selector, Timestamp};
use topicdrift_service::{
    Options,
    internals::{Checkpointer, Order, Ports, Shard, ShardLog, Signals, Watched, sleep, wall_clock},
};
use topicdrift_state::record::Records;

const REPLICAS: usize = 3;
/// Far more than a schedule needs, so that reaching it means that the shard has stalled.
const MAX_ROUNDS: u32 = 400;

/// A fault that hits a replica at a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Injection {
    Crash,
    CrashLosingCache,
    /// The cache loses its newest writes.
    PowerCut,
    /// Only this call fails: a refused record, a lost answer, a full disk.
    Failure,
    /// Another replica takes over and works for a while, and this one then goes on as if nothing had happened.
    Freeze,
    /// The same, for so long that the broker forgets the transactional id.
    LongFreeze,
    IdExpiry,
    TransactionTimeout,
    Compaction,
    /// The shard is revoked, in good order.
    Rebalance,
}

impl Injection {
    pub const ALL: [Self; 10] = [
        Self::Crash,
        Self::CrashLosingCache,
        Self::PowerCut,
        Self::Failure,
        Self::Freeze,
        Self::LongFreeze,
        Self::IdExpiry,
        Self::TransactionTimeout,
        Self::Compaction,
        Self::Rebalance,
    ];
}

/// What is wrong with the second topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(test), expect(dead_code, reason = "only tests make trouble"))]
pub enum Trouble {
    Denied,
    Stalled,
    Panics,
    /// Its stored state cannot be read.
    Damaged,
}

#[derive(Default)]
pub struct Machine {
    pub cache: RefCell<Vec<(Records, i64)>>,
    pub listing: RefCell<Arc<Listing>>,
    signals: Signals,
    is_dead: Cell<bool>,
    /// For how many more rounds it believes that it owns a shard that it has lost.
    stale_rounds: Cell<u32>,
}

pub struct World<'a> {
    options: &'a Options,
    pub log: RefCell<Log>,
    pub source: RefCell<Source>,
    pub commands: RefCell<Vec<Decision>>,
    pub random: RefCell<Rng>,
    pub machines: [Machine; REPLICAS],
    pub trouble: Option<Trouble>,
    /// The brokers do not list it.
    pub hidden: Cell<Option<&'static str>>,
    pub injections: BTreeMap<u32, Injection>,
    pub steps: Cell<u32>,
    /// Records of the watched topics, however often each.
    pub deliveries: Cell<u64>,
    pub fatal: RefCell<Option<String>>,
    owner: Cell<usize>,
    events_seen: Cell<i64>,
    replicas: OnceCell<[Replica<'a>; REPLICAS]>,
    /// They borrow the world, so `stop` drops them.
    shards: ManuallyDrop<[RefCell<Option<Shard<'a>>>; REPLICAS]>,
}

impl<'a> World<'a> {
    pub fn new(options: &'a Options, log: Log, source: Source, seed: u64) -> Self {
        // For nonces and salts.
        fastrand::seed(seed);
        Self {
            options,
            log: log.into(),
            source: source.into(),
            commands: RefCell::default(),
            random: Rng::with_seed(seed).into(),
            machines: Default::default(),
            trouble: None,
            hidden: Cell::new(None),
            injections: BTreeMap::new(),
            steps: Cell::new(0),
            deliveries: Cell::new(0),
            fatal: RefCell::default(),
            owner: Cell::new(0),
            events_seen: Cell::new(0),
            replicas: OnceCell::new(),
            shards: ManuallyDrop::default(),
        }
    }

    pub fn listing(&self) -> Listing {
        let mut listing = self.source.borrow().listing();
        listing.retain(|topic, _| self.hidden.get() != Some(topic));
        listing
    }

    fn replica(&'a self, index: usize) -> &'a Replica<'a> {
        &self.replicas.get_or_init(|| std::array::from_fn(|index| Replica { world: self, index }))[index]
    }

    fn draw(&self, below: u32) -> u32 {
        self.random.borrow_mut().u32(..below)
    }

    /// Lets the schedule strike. A dead replica's calls all fail, and do nothing.
    pub fn step(&'a self, index: usize) -> Result<(), Injection> {
        let machine = &self.machines[index];
        if machine.is_dead.get() {
            return Err(Injection::Crash);
        }
        let Some(injection) = self.injections.get(&self.steps.replace(self.steps.get() + 1)).copied() else {
            return Ok(());
        };
        match injection {
            Injection::Crash | Injection::CrashLosingCache | Injection::PowerCut => {
                let versions = machine.cache.borrow().len() as u32;
                let kept = if injection == Injection::PowerCut { self.draw(versions + 1) } else { versions };
                machine.cache.borrow_mut().truncate(if injection == Injection::CrashLosingCache {
                    0
                } else {
                    kept as usize
                });
                machine.is_dead.set(true);
                self.owner.set(self.draw(REPLICAS as u32) as usize);
                return Err(injection);
            }
            Injection::Failure => return Err(injection),
            Injection::Freeze | Injection::LongFreeze => {
                self.owner.set((index + 1) % REPLICAS);
                (0..self.draw(5)).for_each(|_| self.round());
                if injection == Injection::LongFreeze {
                    self.log.borrow_mut().expire_ids();
                }
                machine.stale_rounds.set(self.draw(4));
            }
            Injection::IdExpiry => self.log.borrow_mut().expire_ids(),
            Injection::TransactionTimeout => self.log.borrow_mut().time_out(),
            Injection::Compaction => self.log.borrow_mut().compact(),
            Injection::Rebalance => {
                machine.signals.give(Order::Release);
                machine.stale_rounds.set(1);
                self.owner.set((index + 1) % REPLICAS);
            }
        }
        Ok(())
    }

    /// Runs until all of the story has been judged, or the shard has failed for good.
    pub fn play(&'a self) {
        for _ in 0..MAX_ROUNDS {
            self.round();
            if self.fatal.borrow().is_some() || (self.source.borrow().is_over() && self.is_settled()) {
                return;
            }
        }
        let (log, source) = (self.log.borrow(), self.source.borrow());
        let places =
            TOPICS.map(|topic| (last_status(&log, topic).map(|status| status.judged_through), source.ends(topic)));
        self.fatal.replace(Some(format!("the shard has stalled, with these offsets judged and written: {places:?}")));
    }

    /// One second, in which producers may write, the operator decides, and each replica that can takes its turns.
    pub fn round(&'a self) {
        for _ in 0..self.draw(6) {
            let source = self.source.borrow();
            if source.is_over() || (source.must_wait_for_judgement() && !self.is_judged(TOPICS[0])) {
                break;
            }
            drop(source);
            self.source.borrow_mut().write_next_window();
        }
        self.work();
    }

    pub fn work(&'a self) {
        sleep(Duration::from_secs(1));
        let first = self.draw(REPLICAS as u32) as usize;
        (0..REPLICAS).for_each(|index| self.take_turns((first + index) % REPLICAS));
        self.decide();
    }

    fn take_turns(&'a self, index: usize) {
        // One that is frozen is in the middle of a call.
        let Ok(mut owned) = self.shards[index].try_borrow_mut() else { return };
        let (machine, replica) = (&self.machines[index], self.replica(index));
        if machine.stale_rounds.replace(machine.stale_rounds.get().saturating_sub(1)) == 0 && self.owner.get() != index
        {
            *owned = None;
            return;
        }
        if self.draw(2) == 0 {
            replica.relist();
        }
        if owned.is_none() {
            machine.signals.give(Order::Run);
            let ports =
                Ports { options: self.options, shards: 1, watched: replica, home: replica, cache: Some(replica) };
            let acquired = ShardLog::acquire(ports, 0, &|| false).map_err(|fault| self.note(fault));
            *owned =
                acquired.ok().map(|log| Shard::new(ports, 0, &machine.signals, Checkpointer::Kafka(Box::new(log))));
        }
        for _ in 0..1 + self.draw(4) {
            owned.take_if(|shard| !matches!(shard.turn().map_err(|fault| self.note(fault)), Ok(None)));
        }
        owned.take_if(|_| machine.is_dead.get());
        machine.is_dead.set(false);
    }

    fn note(&self, fault: Fault) {
        if let Fault::Fatal(why) = fault {
            self.fatal.replace(Some(why.cause));
        }
    }

    /// The operator mutes the new field on reading of it, and in some stories then accepts it.
    fn decide(&self) {
        let (log, accepts) = (self.log.borrow(), self.source.borrow().story.accepts);
        for (offset, event) in published::<DriftEvent>(&log, Destination::Events, self.events_seen.get()) {
            self.events_seen.set(offset + 1);
            let selector = Selector { incident: Some(event.incident.clone()), ..Selector::default() };
            let action = match (event.kind, event.state) {
                (Kind::FieldAdded, EventState::Opened) => Action::Mute { selector, until: Timestamp::LATEST },
                (Kind::FieldAdded, EventState::Muted) if accepts => Action::Accept { incident: event.incident },
                _ => continue,
            };
            let decision = Decision {
                id: event.id,
                topic: event.topic,
                at: wall_clock(),
                by: "operator".into(),
                reason: None,
                action,
            };
            self.commands.borrow_mut().push(decision);
        }
    }

    pub fn is_judged(&self, topic: &str) -> bool {
        let ends = self.source.borrow().ends(topic);
        last_status(&self.log.borrow(), topic).is_some_and(|status| status.judged_through == ends)
    }

    fn is_settled(&self) -> bool {
        let log = self.log.borrow();
        let decided = log.read(Destination::History, 0).filter_map(|(_, record)| record.value.as_deref());
        let decided = decided.filter(|json| memchr::memmem::find(json, b"\"decision\"").is_some());
        TOPICS.iter().take(if self.trouble.is_some() { 1 } else { 2 }).all(|topic| self.is_judged(topic))
            && decided.count() >= self.commands.borrow().len()
    }

    /// The owner reads on until it is idle, and takes a last checkpoint. An injection may make that take several tries.
    pub fn stop(&'a self) {
        for _ in 0..MAX_ROUNDS {
            let injections_left = self.injections.range(self.steps.get()..).count();
            let (owner, mut rounds) = (self.owner.get(), 0..MAX_ROUNDS);
            let is_idle = || self.shards[owner].borrow().as_ref().is_some_and(Shard::is_idle);
            while !is_idle() && self.owner.get() == owner && self.fatal.borrow().is_none() && rounds.next().is_some() {
                self.work();
            }
            self.machines[owner].signals.give(Order::Release);
            let has_parted = self.shards[owner].borrow_mut().take().is_some_and(|mut shard| shard.turn().is_ok());
            self.machines[owner].is_dead.set(false);
            let is_clean = has_parted && injections_left == self.injections.range(self.steps.get()..).count();
            if is_clean || self.fatal.borrow().is_some() {
                break;
            }
        }
        self.abandon();
    }

    pub fn abandon(&self) {
        self.shards.iter().for_each(|shard| drop(shard.take()));
    }
}
