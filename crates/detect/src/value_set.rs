//! The known values of a field that has few, and whether a new one should be reported.

mod portable;

pub use portable::Spelling;

use super::{
    Salt,
    clock::{DAY, Tick},
    labels,
    turnover::Turnover,
};
use topicdrift_model::{Position, Severity};
use topicdrift_profile::{
    FieldStats,
    sketch::{SMALL_SET, ValueSummary},
};

/// A set larger than this is a long tail, where a new value is routine.
const MAX_CLOSED: usize = 32;
/// A newcomer to a set that may still be open is watched for this many values.
const PROBATION: u64 = 20_000;
/// A set is not judged before it has had this many values.
const SETTLED_AFTER: u64 = 300;
/// A newcomer to a closed set is only logged until it has come this many times.
const RECURRENCES: u64 = 3;
/// It must also come so often that it would have come this many times before.
const EXPECTED_BEFORE: u64 = 4;
const RARE_SHARE: f64 = 0.005;
/// A set keeps growing if it gained two common values within this time.
const GROWTH_MILLIS: i64 = 30 * DAY;
/// A set that is learned again on a topic that is being watched stays open for this many values.
const RELEARNING: u64 = 2000;

#[derive(Debug, Clone)]
pub struct KnownValue {
    pub fingerprint: u64,
    /// Zero for a value whose removal was accepted.
    pub count: u64,
    pub label: Option<Box<str>>,
    pub probation: Option<Box<Arrival>>,
    /// It joined a set that had settled, and the set was closed or it proved to be common.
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
    pub severity: Severity,
    /// How often it has come, and among how many values.
    pub count: (u64, u64),
    /// It was there before, and its removal was accepted.
    pub is_back: bool,
    pub block: u64,
    pub first: Option<Position>,
}

#[derive(Debug, Clone, Default)]
pub struct ValueSet {
    pub members: Vec<KnownValue>,
    pub total: u64,
    /// How many values the field had had when it last gained one that was not reported.
    pub last_growth: u64,
    /// There were too many values, and only the common ones are kept.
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

    pub fn member(&self, fingerprint: u64) -> Option<&KnownValue> {
        self.members.iter().find(|member| member.fingerprint == fingerprint)
    }

    pub fn contains(&self, fingerprint: u64) -> bool {
        self.member(fingerprint).is_some()
    }

    pub fn label(&self, fingerprint: u64) -> Option<&str> {
        self.member(fingerprint)?.label.as_deref()
    }

    pub fn forget(&mut self, fingerprint: u64) {
        self.members.iter_mut().filter(|member| member.fingerprint == fingerprint).for_each(|member| member.count = 0);
    }

    /// Adds a common value to a set that has overflowed.
    pub fn keep(&mut self, fingerprint: u64, label: Option<Box<str>>, joined_in: u64) {
        self.members.reserve_exact(1);
        self.members.push(KnownValue { fingerprint, count: 1, label, probation: None, was_news: false, joined_in });
    }

    fn labels(&self) -> Vec<&str> {
        self.members.iter().filter_map(|member| member.label.as_deref()).collect()
    }

    /// Whether the set has an earlier or a later version of this value, which takes or gives up its share by nature.
    pub fn is_one_of_several_versions(&self, fingerprint: u64) -> bool {
        let is_kin = |label: &str, other: &str| labels::supersedes(label, other) || labels::supersedes(other, label);
        self.label(fingerprint).is_some_and(|label| self.labels().iter().any(|other| is_kin(label, other)))
    }

    /// Whether a newcomer that was logged may still recur, and so earn a ticket.
    pub fn awaits_recurrence(&self) -> bool {
        self.members.iter().any(|member| member.was_news && member.probation.is_some())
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
        let mut usual = self.members.iter().filter(|member| !member.was_news && member.count > 0);
        usual.any(|member| member.count <= 2 || member.count * 200 < self.total)
    }

    /// Whether common values have kept joining it before the block `before`, at a pace that makes another one due.
    fn keeps_growing(&self, before: u64, tick: &Tick) -> bool {
        let arrivals = self.members.iter().filter(|member| member.was_news && member.count >= RECURRENCES);
        let mut blocks = Vec::from_iter(arrivals.map(|member| member.joined_in).filter(|block| *block < before));
        blocks.sort_unstable();
        // Values that came within a few blocks of each other are one change.
        blocks.dedup_by(|later, earlier| *later <= *earlier + 3);
        let began = self.members.iter().map(|member| member.joined_in).min().unwrap_or(0);
        let [.., earlier, latest] = blocks[..] else { return false };
        tick.duration_of(before - earlier) <= GROWTH_MILLIS
            && (before - latest) * blocks.len() as u64 <= 4 * (latest - began)
    }

    /// What a newcomer deserves, given the values that were there before it. `None` if it is not worth a log line.
    fn severity_of(&self, value: &NewValue, tick: &Tick) -> Option<Severity> {
        let earlier = self.members.iter().filter(|member| member.joined_in < value.block);
        let known = Vec::from_iter(earlier.filter_map(|member| member.label.as_deref()));
        let label = value.label.as_deref();
        let is_successor = label.is_some_and(|label| {
            known.iter().any(|other| {
                labels::supersedes(label, other)
                    || [labels::is_version, labels::is_generated].iter().any(|look| look(label) && look(other))
            })
        });
        let is_unlike = label.is_some_and(|label| labels::is_unlike(label, &known));
        match self.turnover.is_routine() {
            // A date in another format is reported as that.
            true if known.iter().any(|label| labels::holds_date(label)) => None,
            _ if is_successor => Some(Severity::Log),
            true if !is_unlike => None,
            false if !is_unlike && self.keeps_growing(value.block, tick) => Some(Severity::Log),
            _ => Some(value.severity),
        }
    }

    /// Learns a block's values, and returns the new ones to report. In an `always_closed` set that is every new one.
    /// If the set overflows, only the values in `kept` stay.
    pub fn observe(
        &mut self,
        FieldStats { values: summary, copies, .. }: &FieldStats,
        kept: &[u64],
        salt: Salt,
        tick: &Tick,
        always_closed: bool,
    ) -> Vec<NewValue> {
        if self.overflowed {
            return Vec::new();
        }
        let has_settled =
            self.total >= if tick.is_comparison { 10 * self.members.len().max(1) as u64 } else { SETTLED_AFTER };
        let may_close = !tick.learning && has_settled && self.members.len() <= MAX_CLOSED;
        let always_closed = always_closed && !tick.learning && !(self.is_relearning && self.total < RELEARNING);
        // Where values turn over, only one that is unlike the others is reported, however many there have been.
        let is_closed = always_closed
            || (may_close && !self.has_tail() && !self.is_growing())
            || (self.turnover.is_routine() && has_settled && !tick.learning);
        let may_close = may_close && self.rarities() * 4 <= self.members.len() + 4;
        let total = copies.originals(summary.total);
        let (mut news, mut oldest, known) = (Vec::new(), tick.block, self.members.len());
        for value in summary.common.iter().take(SMALL_SET + 1) {
            let (fingerprint, count) = (salt.fingerprint(value.hash), copies.originals(value.tally.count));
            let held = self.members.iter_mut().find(|member| member.fingerprint == fingerprint);
            let is_back = held.as_ref().is_some_and(|member| member.count == 0);
            if let Some(member) = held {
                member.count += count;
                oldest = oldest.min(member.joined_in);
                if member.label.is_none() {
                    member.label.clone_from(&value.label);
                }
                if !is_back {
                    continue;
                }
            }
            let (label, first) = (value.label.clone(), value.tally.first());
            let is_sure = count >= RECURRENCES || always_closed || tick.is_comparison || is_back;
            if is_closed || is_back {
                let severity = if is_sure { Severity::Ticket } else { Severity::Log };
                let (label, count) = (label.clone(), (value.tally.count, summary.total));
                news.push(NewValue { fingerprint, label, severity, count, is_back, block: tick.block, first });
            } else {
                self.last_growth = self.total;
            }
            let is_watched = if is_closed { !is_sure } else { may_close };
            let probation = is_watched.then(|| Box::new(Arrival { after: self.total, block: tick.block, first }));
            let was_news = is_closed || (tick.learning && has_settled && is_common(count, total));
            let member = KnownValue { fingerprint, count, label, probation, was_news, joined_in: tick.block };
            self.members.extend((!is_back).then_some(member));
        }
        self.total += total;
        if (1..self.members.len()).contains(&known) && !self.turnover.is_routine() {
            let labels = |members| Vec::from_iter(<[KnownValue]>::iter(members).filter_map(|it| it.label.as_deref()));
            let (old, new) = self.members.split_at(known);
            self.turnover.recognise_successors(&labels(new), &labels(old), summary, tick.span);
        }
        if !summary.common.is_empty() && total >= 10 * summary.distinct {
            self.turnover.follow(oldest, tick.learning);
        }
        news.extend(self.members.iter_mut().filter_map(|member| member.review(self.total, tick)));
        if !always_closed || self.turnover.is_routine() {
            news.retain_mut(|value| self.severity_of(value, tick).map(|severity| value.severity = severity).is_some());
        }
        if self.members.len() > SMALL_SET || !summary.is_set() {
            let mut members = std::mem::take(&mut self.members);
            members.retain(|member| kept.contains(&member.fingerprint));
            members.iter_mut().for_each(|member| member.probation = None);
            *self = Self { members, overflowed: true, turnover: self.turnover, ..Self::default() };
        }
        self.members.shrink_to_fit();
        news
    }
}

fn is_common(count: u64, among: u64) -> bool {
    let share = count as f64 / among as f64;
    (count >= 6 && share >= 0.012) || (count >= 25 && share >= 0.002)
}

impl KnownValue {
    /// A value on probation is reported once it has recurred, in a closed set, or else proved to be common and to last.
    fn review(&mut self, total: u64, tick: &Tick) -> Option<NewValue> {
        let Arrival { after, block, first } = *self.probation.as_deref()?;
        // One so rare that it need not have shown before may always have been there.
        let has_recurred = self.count >= RECURRENCES && self.count * after >= EXPECTED_BEFORE * (total - after);
        let has_proved = if self.was_news { has_recurred } else { is_common(self.count, total - after) };
        // A rare value that first came before a whole day had been seen may belong to its hour.
        let came_early = tick.age - tick.duration_of(tick.block.saturating_sub(block)) < DAY;
        let is_rare = (self.count as f64) < (total - after) as f64 * RARE_SHARE;
        let is_news = has_proved && !(came_early && is_rare) && (tick.block > block || tick.stands_alone);
        self.was_news |= is_news;
        if is_news || (total - after > PROBATION && tick.duration_of(tick.block.saturating_sub(block)) >= DAY) {
            self.probation = None;
        }
        let (fingerprint, severity, count) = (self.fingerprint, Severity::Ticket, (self.count, total - after));
        is_news.then(|| NewValue {
            fingerprint,
            label: self.label.clone(),
            severity,
            count,
            is_back: false,
            block,
            first,
        })
    }
}
