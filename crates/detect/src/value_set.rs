//! The known values of a field that has few, and whether a new one should be reported.

mod portable;

pub use portable::Spelling;

use super::{Salt, clock::Tick, turnover::Turnover};
use topicdrift_model::Position;
use topicdrift_profile::sketch::{SMALL_SET, ValueSummary};

/// A set larger than this is a long tail, where a new value is routine.
const MAX_CLOSED: usize = 32;
/// A newcomer to a set that may still be open is watched for this many values.
const PROBATION: u64 = 20_000;
/// A set that is learned again on a topic that is being watched stays open for this many values.
const RELEARNING: u64 = 2000;

#[derive(Debug, Clone)]
pub struct KnownValue {
    pub fingerprint: u64,
    pub count: u64,
    pub label: Option<Box<str>>,
    pub probation: Option<Box<Arrival>>,
    pub was_news: bool,
    pub joined_in: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Arrival {
    /// How many values the field had had before it.
    pub after: u64,
    pub block: u64,
    pub first: Option<Position>,
}

#[derive(Debug, Clone)]
pub struct NewValue {
    pub fingerprint: u64,
    pub label: Option<Box<str>>,
    pub share: f64,
    pub block: u64,
    pub first: Option<Position>,
}

#[derive(Debug, Clone, Default)]
pub struct ValueSet {
    pub members: Vec<KnownValue>,
    pub total: u64,
    /// How many values the field had had when it last gained one that was not reported.
    pub last_growth: u64,
    /// There were too many values, and none is kept.
    pub overflowed: bool,
    pub is_relearning: bool,
    pub turnover: Turnover,
}

impl ValueSet {
    pub fn relearning() -> Self {
        Self { is_relearning: true, ..Self::default() }
    }

    pub fn has_overflowed(&self) -> bool {
        self.overflowed
    }

    fn member(&self, fingerprint: u64) -> Option<&KnownValue> {
        self.members.iter().find(|member| member.fingerprint == fingerprint)
    }

    pub fn contains(&self, fingerprint: u64) -> bool {
        self.member(fingerprint).is_some()
    }

    pub fn label(&self, fingerprint: u64) -> Option<&str> {
        self.member(fingerprint)?.label.as_deref()
    }

    pub fn forget(&mut self, fingerprint: u64) {
        self.members.retain(|member| member.fingerprint != fingerprint);
    }

    /// Whether a newcomer went unreported lately.
    pub fn is_growing(&self) -> bool {
        self.last_growth * 4 > self.total
    }

    /// Whether all of its values seem to have been seen.
    pub fn is_closed(&self) -> bool {
        !self.has_tail() && !self.is_growing() && !self.turnover.is_routine()
    }

    pub fn forget_labels(&mut self) {
        self.members.iter_mut().for_each(|member| member.label = None);
    }

    /// The fingerprints of new values that differ from a known one only in case or padding.
    pub fn respellings(&self, summary: &ValueSummary, salt: Salt) -> Vec<u64> {
        let plain = |label: &str| label.trim().to_lowercase();
        let is_known = |label: &str| {
            self.members.iter().any(|member| member.label.as_deref().is_some_and(|known| plain(known) == plain(label)))
        };
        let labelled =
            summary.common.iter().filter_map(|value| Some((salt.fingerprint(value.hash), value.label.as_deref()?)));
        labelled
            .filter(|(fingerprint, label)| !self.contains(*fingerprint) && is_known(label))
            .map(|(fingerprint, _)| fingerprint)
            .collect()
    }

    /// Values seen only once or twice estimate how many are still unseen (Good and Turing).
    fn rarities(&self) -> usize {
        self.members.iter().filter(|member| member.count <= 2).count()
    }

    /// Where some values are very rare, rarer ones are likely to exist.
    fn has_tail(&self) -> bool {
        self.members.iter().any(|member| !member.was_news && (member.count <= 2 || member.count * 200 < self.total))
    }

    /// Learns a block's values, and returns the new ones to report. In an `always_closed` set that is every new one.
    pub fn observe(&mut self, summary: &ValueSummary, salt: Salt, tick: &Tick, always_closed: bool) -> Vec<NewValue> {
        if self.overflowed {
            return Vec::new();
        }
        let enough = if tick.is_comparison { 10 * self.members.len() as u64 } else { 300 };
        let may_close = !tick.learning && self.total >= enough.max(1) && self.members.len() <= MAX_CLOSED;
        let always_closed = always_closed && !tick.learning && !(self.is_relearning && self.total < RELEARNING);
        let is_closed = always_closed || (may_close && !self.has_tail() && !self.is_growing());
        let may_close = may_close && self.rarities() * 4 <= self.members.len() + 4;
        let (mut news, mut oldest) = (Vec::new(), tick.block);
        for value in summary.common.iter().take(SMALL_SET + 1) {
            let fingerprint = salt.fingerprint(value.hash);
            if let Some(member) = self.members.iter_mut().find(|member| member.fingerprint == fingerprint) {
                member.count += value.tally.count;
                oldest = oldest.min(member.joined_in);
                if member.label.is_none() {
                    member.label.clone_from(&value.label);
                }
                continue;
            }
            let (label, first) = (value.label.clone(), value.tally.first());
            if is_closed {
                let share = value.tally.count as f64 / summary.total as f64;
                news.push(NewValue { fingerprint, label: label.clone(), share, block: tick.block, first });
            } else {
                self.last_growth = self.total;
            }
            let probation =
                (may_close && !is_closed).then(|| Box::new(Arrival { after: self.total, block: tick.block, first }));
            self.members.push(KnownValue {
                fingerprint,
                count: value.tally.count,
                label,
                probation,
                was_news: is_closed,
                joined_in: tick.block,
            });
        }
        self.total += summary.total;
        if !summary.common.is_empty() && summary.total >= 10 * summary.distinct {
            self.turnover.follow(oldest, tick.learning);
        }
        news.extend(self.members.iter_mut().filter_map(|member| member.review(self.total, tick)));
        if self.members.len() > SMALL_SET || !summary.is_set() {
            *self = Self { overflowed: true, turnover: self.turnover, ..Self::default() };
        }
        self.members.shrink_to_fit();
        news
    }
}

impl KnownValue {
    /// A value on probation is reported once it has proved to be common and to last.
    fn review(&mut self, total: u64, tick: &Tick) -> Option<NewValue> {
        let Arrival { after, block, first } = *self.probation.as_deref()?;
        let share = self.count as f64 / (total - after) as f64;
        let is_common = (self.count >= 6 && share >= 0.012) || (self.count >= 25 && share >= 0.002);
        let is_news = is_common && (tick.block > block || tick.stands_alone);
        self.was_news |= is_news;
        if is_news || (total - after > PROBATION && tick.block >= block + 2) {
            self.probation = None;
        }
        is_news.then(|| NewValue { fingerprint: self.fingerprint, label: self.label.clone(), share, block, first })
    }
}
