//! A deterministic simulator. It runs the service's own shard, checkpoint protocol and engine over a log in memory,
//! strikes at their steps, and compares what was published with an undisturbed run. One seed fixes a schedule.

mod log;
mod outcome;
mod replica;
#[cfg(test)]
mod rotation_tests;
mod story;
#[cfg(test)]
mod tests;
mod world;

use std::{collections::BTreeMap, ops::Range, time::Duration};

use log::Log;
use outcome::{Outcome, check_promises};
use story::{STORIES, Source, Story, TOPICS};
use world::{Blow, World};

use super::{Budget, Options, Pace, Selection, Start, clock};
use topicdrift_config::Config;
use topicdrift_kafka::OwnTopics;
use topicdrift_model::Timestamp;

const MAX_BLOWS: u32 = 5;
/// A seed whose schedule has the topics read in rotation, as does every third of a story from it on.
const ROTATING: u64 = 2 * STORIES;

/// One story, up to where its schedules begin, and how it goes undisturbed.
struct Stage {
    options: Options,
    log: Log,
    source: Source,
    expected: Outcome,
    steps: u32,
    rotating_steps: u32,
}

impl Stage {
    fn new(story: u64) -> Result<Self, String> {
        let options = Options {
            config: Config::parse(story::CONFIG, "of the simulator").map_err(|why| why.cause)?,
            window: None,
            selection: Selection::new(&[], &[]).map_err(|why| why.cause)?,
            own_topics: OwnTopics::new("simulated"),
            home: None,
            budget: Budget::simulated(),
            start: Start::Beginning,
            exit_at_end: false,
            data_dir: None,
            local: None,
            pace: Pace { idle_grace: Duration::from_secs(1), rest: Duration::ZERO, ..Pace::default() },
            registry: Default::default(),
            companions: Vec::new(),
        };
        let mut source = Source::new(Story::new(story));
        clock::simulated::start(story::NOW);
        let log = {
            let world = World::new(&options, Log::default(), source.clone(), !story);
            while !world.is_judged(TOPICS[0]) {
                world.work();
            }
            world.stop();
            world.log.borrow_mut().compact();
            world.log.take()
        };
        source.drop_learned();
        let stage = Self { options, log, source, expected: Outcome::default(), steps: 0, rotating_steps: 0 };
        let (expected, steps) = stage.play(0, BTreeMap::new()).map_err(|why| format!("undisturbed, {why}"))?;
        let rotating = stage.play(ROTATING, BTreeMap::new());
        let (_, rotating_steps) = rotating.map_err(|why| format!("undisturbed and in rotation, {why}"))?;
        Ok(Self { expected, steps, rotating_steps, ..stage })
    }

    fn world(&self, seed: u64) -> World<'_> {
        clock::simulated::start(Timestamp(story::NOW.0 + 60_000));
        let mut world = World::new(&self.options, self.log.clone(), self.source.clone(), seed);
        if is_rotating(seed) {
            world.rotate();
        }
        world
    }

    /// `seed` fixes how fast producers write, and the order in which partitions and replicas have their turns.
    fn play(&self, seed: u64, blows: BTreeMap<u32, Blow>) -> Result<(Outcome, u32), String> {
        let mut world = self.world(seed);
        world.blows = blows;
        world.play();
        world.stop();
        world.fatal.take().map_or(Ok(()), Err)?;
        let (log, source) = (world.log.borrow(), world.source.borrow());
        check_promises(&log, &source)?;
        Ok((Outcome::of(&log, &source)?, world.steps.get()))
    }

    fn check(&self, seed: u64, blows: BTreeMap<u32, Blow>) -> Result<(), String> {
        let why = match self.play(seed, blows.clone()) {
            Ok((outcome, _)) if outcome == self.expected => return Ok(()),
            Ok((outcome, _)) => {
                let lines = |it: &Outcome| [it.events.clone(), it.history.clone()].concat();
                let only_in = |one: &Outcome, other: &Outcome| {
                    Vec::from_iter(lines(one).into_iter().filter(|line| !lines(other).contains(line)))
                };
                format!(
                    "it lacks {:#?} and adds {:#?}",
                    only_in(&self.expected, &outcome),
                    only_in(&outcome, &self.expected)
                )
            }
            Err(why) => why,
        };
        Err(format!("{:?}, with {blows:?}: {why}", self.source.story))
    }

    fn draw_blows(&self, seed: u64) -> BTreeMap<u32, Blow> {
        let (mut random, mut step) = (fastrand::Rng::with_seed(!seed), 0);
        let steps = if is_rotating(seed) { self.rotating_steps } else { self.steps };
        let blows = (0..random.u32(1..=MAX_BLOWS)).map(|_| {
            // One blow soon after another falls in the recovery.
            step = if random.u8(..3) == 0 { step + random.u32(1..16) } else { random.u32(..steps) };
            (step, Blow::ALL[random.usize(..Blow::ALL.len())])
        });
        blows.collect()
    }
}

fn is_rotating(seed: u64) -> bool {
    seed % (3 * STORIES) >= ROTATING
}

/// Runs one schedule for each seed, and stops at the first that breaks a promise.
pub fn simulate(seeds: Range<u64>) -> Result<(), String> {
    let mut stages = BTreeMap::new();
    for seed in seeds {
        let story = seed % STORIES;
        let checked = match stages.entry(story).or_insert_with(|| Stage::new(story)) {
            Ok(stage) => stage.check(seed, stage.draw_blows(seed)),
            Err(why) => Err(why.clone()),
        };
        checked.map_err(|why| format!("seed {seed} fails: {why}"))?;
    }
    Ok(())
}
