//! Follows one statistic through time, and reports a shift that is large, significant and persistent.
//!
//! Each block gives one *point*, and a *run* is the latest few points together. A point is judged before it is learned.
//! Points beyond every earlier run are learned on trial, in an [`Excursion`], and kept only if the statistic comes back
//! without a ticket. So neither an outage nor a slow ramp becomes normal.

pub mod alarm;
mod change;
mod norm;
pub mod point;
pub mod regime;
pub mod running;

use super::{clock::Tick, criteria::Criteria};
use alarm::{Alarm, Episode};
pub use norm::{Norm, digits, points_for, rough_share, roughly};
pub use point::{Figure, Reading};
use point::{Point, mean};
use regime::Settling;
use running::RunningStats;
use topicdrift_model::{Position, Severity};

/// The two lengths of a run, as indices.
const SHORT: usize = 0;
const LONG: usize = 1;
const RUNS: [Least; 2] = [Least { points: 3, messages: 340 }, Least { points: 6, messages: 850 }];
/// A field in fewer of the messages than this needs a longer run.
const MIN_COVERAGE: f32 = 0.3;
const MAX_POINTS: usize = 32;
const MAX_EPISODES: usize = 8;
/// The windows of a sparkline.
const SPARKLINE_POINTS: usize = 24;

/// The fewest points and messages that make a run.
struct Least {
    points: usize,
    messages: u64,
}

/// A move worth reporting.
#[derive(Debug, Clone, Copy)]
pub struct Shift {
    pub severity: Severity,
    pub from: Figure,
    pub to: Figure,
    /// The thing counted has stopped altogether.
    pub vanished: bool,
    /// A further change, on top of one that is still open.
    pub again: bool,
    pub recurring: bool,
    pub onset: Option<Onset>,
}

impl Shift {
    fn new(from: Figure, to: Figure) -> Self {
        Self { severity: Severity::Ticket, from, to, vanished: false, again: false, recurring: false, onset: None }
    }

    pub fn rising(&self) -> bool {
        self.to.value > self.from.value
    }
}

/// Where the present departure from the centre began.
#[derive(Debug, Clone, Copy)]
pub struct Onset {
    pub block: u64,
    pub first: Option<Position>,
    pub rising: bool,
    /// How far from the centre it began.
    pub gap: f32,
}

/// A stretch of points that go beyond every earlier run.
#[derive(Debug, Clone)]
pub struct Excursion {
    pub rising: bool,
    /// The running statistics as they will be if this stretch turns out to be normal.
    pub running: RunningStats,
    pub logged: bool,
}

/// How long a condition has held, and the longest that it held before.
#[derive(Debug, Clone, Copy, Default)]
pub struct Streak {
    pub now: f32,
    pub points: u32,
    pub longest: f32,
    /// It began in a backlog, on which nobody is to be alerted.
    pub is_inherited: bool,
}

impl Streak {
    fn update(&mut self, continues: bool, amount: f32, remember: bool, tick: &Tick) {
        if continues {
            (self.now, self.points) = (self.now + amount, self.points + 1);
            self.is_inherited |= tick.is_silent;
        } else {
            *self =
                Self { longest: if remember { self.longest.max(self.now) } else { self.longest }, ..Self::default() };
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Series {
    pub running: RunningStats,
    pub recent: Vec<Point>,
    pub carried: Option<Point>,
    pub onset: Option<Onset>,
    pub excursion: Option<Box<Excursion>>,
    pub alarm: Option<Box<Alarm>>,
    pub episodes: Vec<Episode>,
    /// Observations since the thing counted was last seen.
    pub absence: Streak,
    /// Points for which the short run has been a ticket's size from the centre.
    pub displacement: Streak,
    pub settling: Option<Settling>,
    /// What people are shown of the points before the recent ones.
    pub past: Vec<f32>,
    /// The block of the latest point, and a bit for it and for each block before, set if that block ended a point.
    pub blocks: (u64, u64),
}

impl Series {
    /// A rate that has kept to `usual` in `points` blocks.
    pub fn after(usual: Figure, points: u32) -> Self {
        Self { running: RunningStats::constant(usual, points), ..Self::default() }
    }

    /// Starts the sparkline with the windows in which the rate was constant.
    pub fn with_steady_past(self, block: u64) -> Self {
        let past = vec![self.running.centre.shown; SPARKLINE_POINTS.min(self.running.points as usize)];
        Self { blocks: (block.saturating_sub(1), (1 << past.len()) - 1), past, ..self }
    }

    pub fn usual(&self) -> Option<Figure> {
        Some(self.running.centre).filter(|centre| centre.weight > 0.0)
    }

    pub fn is_drifting(&self) -> bool {
        self.alarm.is_some() || self.excursion.as_ref().is_some_and(|excursion| excursion.logged)
    }

    /// The displayed figure of the latest points, oldest first.
    pub fn sparkline(&self) -> impl Iterator<Item = f32> {
        let all = self.past.iter().copied().chain(self.recent.iter().map(|point| point.figure.shown));
        all.skip((self.past.len() + self.recent.len()).saturating_sub(SPARKLINE_POINTS))
    }

    /// The blocks that ended the points, newest first, as far back as is known.
    pub fn sparkline_blocks(&self) -> impl Iterator<Item = u64> {
        let (latest, bits) = self.blocks;
        (0..u64::BITS.into()).filter(move |age| bits >> age & 1 == 1).filter_map(move |age| latest.checked_sub(age))
    }

    fn add_point(&mut self, point: Point, tick: &Tick) {
        let (latest, bits) = self.blocks;
        let age = u32::try_from(tick.block.wrapping_sub(latest)).unwrap_or(u32::MAX);
        self.blocks = (tick.block, bits.unbounded_shl(age) | 1);
        self.recent.push(point);
    }

    /// Keeps only the latest `keep` points for judging.
    fn retire(&mut self, keep: usize, is_charted: bool) {
        let retired = self.recent.drain(..self.recent.len().saturating_sub(keep));
        self.past.extend(retired.map(|point| point.figure.shown));
        let room = if is_charted { SPARKLINE_POINTS.saturating_sub(self.recent.len()) } else { 0 };
        self.past.drain(..self.past.len().saturating_sub(room));
    }

    /// `evidence` is the number of standard errors that the topic's budget of false alerts demands.
    pub fn observe(&mut self, reading: Reading, criteria: &Criteria, tick: &Tick, evidence: f64) -> Option<Shift> {
        if self.settle(reading.figure, criteria, tick) {
            return None;
        }
        let watching = !tick.learning && self.running.points >= tick.min_points;
        self.note_onset(&reading, criteria, tick);
        let is_absent = criteria.vanishes_at == Some(reading.figure.get());
        self.absence.update(is_absent, reading.figure.weight, self.alarm.is_none(), tick);
        if is_absent && self.absence.points == 1 && self.running.centre.value != 0.0 {
            // Earlier gaps say nothing about when it disappeared for good, so the onset is now.
            let rising = criteria.vanishes_at == Some(1.0);
            self.onset = self.onset.filter(|_| self.running.keeps_to(0.0)).or(Some(Onset {
                block: tick.block,
                first: reading.first(rising),
                rising,
                gap: 1.0,
            }));
        }
        let is_exception = criteria.needs_no_baseline
            && self.usual().is_some_and(|usual| criteria.first_exception == Some(usual.value))
            && criteria.first_exception != Some(reading.figure.value);
        if is_exception && tick.is_silent && !tick.is_comparison {
            // Neither learned nor alarmed, so that it is found again in each block for as long as it goes on.
            return Some(Shift { onset: self.onset, ..Shift::new(self.running.centre, reading.figure) });
        }
        let may_alert = !tick.learning || (criteria.is_asserted && !tick.is_silent);
        let at_once = if may_alert { self.sudden_change(reading.figure, criteria, tick, evidence) } else { None };

        let fresh = Point { figure: reading.figure, start: tick.before.messages };
        let point =
            self.carried.take().map_or(fresh, |carried| Point { figure: carried.figure.plus(fresh.figure), ..carried });
        let is_complete = point.figure.weight >= tick.min_point_weight || at_once.is_some();
        if !is_complete {
            self.carried = Some(point);
            return None;
        }
        self.add_point(point, tick);
        let keep = self.run(LONG, tick).map_or(MAX_POINTS, |run| run.len().clamp(RUNS[LONG].points, MAX_POINTS));
        self.retire(keep, criteria.is_charted || self.is_departing());

        let shift = match (at_once, &self.alarm) {
            (Some(shift), _) => Some(shift),
            (None, Some(_)) => self.while_alarmed(point.figure, criteria, tick, evidence),
            (None, None) if watching => self.lasting_change(criteria, tick, evidence),
            (None, None) => None,
        };
        // A move that began in a backlog is not reported. It still raises the alarm, so that a further change is judged
        // against it.
        let is_inherited = at_once.is_none() && self.alarm.is_none() && self.displacement.is_inherited;
        let shift = shift.map(|shift| self.raise(shift, criteria, tick)).filter(|_| !is_inherited);
        if self.alarm.is_none() {
            self.learn(point.figure, criteria, tick, watching && !criteria.climbs);
        }
        shift
    }

    /// The shortest tail of the points that makes a run of this `length`.
    fn run(&self, length: usize, tick: &Tick) -> Option<&[Point]> {
        let Least { points, messages } = RUNS[length];
        let points = if tick.stands_alone { 1 + length } else { points };
        let mut weight = 0.0;
        let long_enough = |(count, point): (usize, &Point)| {
            weight += point.figure.weight;
            let spanned = tick.after.messages.saturating_sub(point.start);
            let holds_enough = tick.is_comparison || (spanned >= messages && weight >= messages as f32 * MIN_COVERAGE);
            (count >= points && (holds_enough || count >= MAX_POINTS)).then_some(count)
        };
        let count = (1..).zip(self.recent.iter().rev()).find_map(long_enough)?;
        Some(&self.recent[self.recent.len() - count..])
    }

    /// The move that earns a ticket in this direction.
    fn size(&self, criteria: &Criteria, rising: bool) -> f64 {
        match rising {
            _ if criteria.only_rising == Some(!rising) => f64::INFINITY,
            true if criteria.is_rate && self.running.keeps_to(0.0) => criteria.size_from_zero,
            false if criteria.is_rate && self.running.keeps_to(1.0) => criteria.size_from_one,
            _ => criteria.size,
        }
    }

    fn note_onset(&mut self, reading: &Reading, criteria: &Criteria, tick: &Tick) {
        let centre = self.running.centre;
        let is_strict =
            criteria.first_exception.is_some() || criteria.size_from_zero.min(criteria.size_from_one) < criteria.size;
        let is_constant = is_strict && (centre.value == 0.0 || centre.value == 1.0);
        let departs = |figure: Figure, rising: bool| {
            let gap = (figure.get() - centre.get()) * if rising { 1.0 } else { -1.0 };
            gap > if is_constant { 0.0 } else { self.size(criteria, rising) * 0.4 }
        };
        let lately = mean(&self.recent[self.recent.len().saturating_sub(2)..]).plus(reading.figure);
        let rising = reading.figure.value > centre.value;
        let gap = (reading.figure.value - centre.value).abs();
        let fresh = Onset { block: tick.block, first: reading.first(rising), rising, gap };
        // Noise just before a far larger move is not its beginning.
        let was_noise = |onset: &Onset| !is_constant && gap > 3.0 * onset.gap && onset.block + 3 >= tick.block;
        let is_still_absent = self.absence.points > 0 && criteria.vanishes_at == Some(reading.figure.get());
        let ongoing = self.onset.filter(|onset| {
            is_still_absent
                || (!was_noise(onset) && (departs(lately, onset.rising) || departs(reading.figure, onset.rising)))
        });
        self.onset = ongoing.or(departs(reading.figure, rising).then_some(fresh));
    }

    fn raise(&mut self, mut shift: Shift, criteria: &Criteria, tick: &Tick) -> Shift {
        shift.onset = self.onset.filter(|onset| onset.rising == shift.rising() && !shift.again);
        if shift.severity == Severity::Log {
            let running = self.running;
            self.excursion
                .get_or_insert_with(|| Box::new(Excursion { rising: shift.rising(), running, logged: false }))
                .logged = true;
            return shift;
        }
        let may_recur =
            criteria.may_recur && self.alarm.is_none() && !(shift.vanished && criteria.vanishes_at == Some(1.0));
        if may_recur && alarm::recurs(&self.episodes, shift.from.get(), shift.to.get(), tick.span) {
            (shift.severity, shift.recurring) = (Severity::Log, true);
        }
        if criteria.climbs {
            self.running.centre = if self.alarm.is_none() { shift.from } else { self.running.centre };
        }
        self.alarm = Some(Box::new(Alarm::new(shift.rising(), shift.to, tick, shift.recurring)));
        self.excursion = None;
        self.displacement.update(false, 0.0, false, tick);
        shift
    }

    fn while_alarmed(&mut self, point: Figure, criteria: &Criteria, tick: &Tick, evidence: f64) -> Option<Shift> {
        let (centre, rising) = (self.running.centre, self.alarm.as_ref()?.rising);
        let is_constant = criteria.first_exception.is_some() && (centre.value == 0.0 || centre.value == 1.0);
        let slack =
            if is_constant { 0.0 } else { (self.size(criteria, rising) * 0.5).max(self.running.reach(SHORT, rising)) };
        // A fault that keeps returning has to stay away longer each time, so that it is not a new ticket each time.
        let most = 10 << self.episodes.len();
        // The same holds for a statistic that wanders by nature, where a short return means little.
        let long_run = self.run(LONG, tick).map_or(RUNS[LONG].points, <[Point]>::len) as u32;
        let is_ticket = self.alarm.as_ref().is_some_and(|alarm| !alarm.is_recurrence);
        let before_run = self.run(SHORT, tick).and_then(|run| self.recent.iter().rev().nth(run.len())).copied();
        let patience =
            if self.running.wanders() && is_ticket { (2 * long_run) << self.episodes.len().min(3) } else { 3 }..=most;
        let alarm = self.alarm.as_mut()?;
        // A value that has vanished may have moved by less than the slack.
        let slack = slack.min((alarm.level.get() - centre.get()).abs() / 2.0);
        if let Some(Point { figure, .. }) = before_run.filter(|point| point.start >= alarm.since) {
            alarm.range = (alarm.range.0.min(figure.value), alarm.range.1.max(figure.value));
        }
        if alarm.has_ended(point, centre, slack, patience, criteria.is_rate) {
            self.episodes.extend(self.alarm.take().map(|alarm| alarm.into_episode()));
            self.episodes.drain(..self.episodes.len().saturating_sub(MAX_EPISODES));
            self.retire(RUNS[SHORT].points, criteria.is_charted);
            self.onset = None;
            return None;
        }
        let longest_episode = self.episodes.iter().map(|episode| episode.points).max().unwrap_or(0);
        if alarm.is_recurrence && alarm.points > longest_episode * 3 / 2 + 3 {
            return Some(Shift::new(centre, alarm.level));
        }
        self.further_change(criteria, tick, evidence)
    }

    fn learn(&mut self, point: Figure, criteria: &Criteria, tick: &Tick, on_trial: bool) {
        let runs = [SHORT, LONG].map(|length| self.run(length, tick).map(mean));
        let running = self.running;
        let is_back = |excursion: &mut Box<Excursion>| {
            let onward = |run: Figure| (run.get() - running.centre.get()) * if excursion.rising { 1.0 } else { -1.0 };
            runs[SHORT].is_some_and(|run| onward(run) <= running.reach(SHORT, excursion.rising) * 0.3 + 1e-6)
        };
        // Settled before this point is learned, since it may be the start of a move the other way.
        let mut running = self.excursion.take_if(is_back).map_or(running, |excursion| excursion.running);
        self.running = running;

        let gap = |run: Figure| run.get() - running.centre.get();
        let is_displaced = running.points > 0
            && runs[SHORT].map(gap).is_some_and(|gap| gap.abs() >= self.size(criteria, gap > 0.0) * 0.8);
        self.displacement.update(is_displaced, 1.0, true, tick);
        let beyond =
            |length: usize| runs[length].map(gap).filter(|gap| gap.abs() > running.reach(length, *gap > 0.0) + 1e-6);
        // A first exception to a constant rate must not be learned before there is a run to judge it by.
        let strays = beyond(SHORT)
            .or_else(|| beyond(LONG))
            .or(Some(gap(point)).filter(|gap| runs[SHORT].is_none() && *gap != 0.0));
        match (&mut self.excursion, strays) {
            (Some(excursion), _) => excursion.running.learn(point, runs, criteria.is_rate),
            (None, Some(gap)) if on_trial => {
                running.learn(point, runs, criteria.is_rate);
                self.excursion = Some(Box::new(Excursion { rising: gap > 0.0, running, logged: false }));
            }
            (None, _) => self.running.learn(point, runs, criteria.is_rate),
        }
    }
}
