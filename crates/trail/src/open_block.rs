//! The trail's share of a block that is still open. None of it is saved: a restart reads the records again.

use std::{borrow::Cow, collections::BTreeMap};

use super::{
    Day,
    day::spellable,
    observer::{Observer, Seen},
};
use topicdrift_config::TopicRules;
use topicdrift_decode::Decoded;
use topicdrift_model::{Message, Position, Timestamp};
use topicdrift_profile::{Layout, MAX_PATHS, Outcome, Profile, Profiler, Sample};

/// Further days of one block are in the trail, and in no daily profile.
const MAX_PROFILED_DAYS: usize = 128;
/// The same once the days hold this many paths between them.
const MAX_PROFILED_PATHS: usize = 2 * MAX_PATHS;

#[derive(Debug)]
pub struct OpenBlock {
    pub(super) observer: Observer,
    first_day: Option<Day>,
    /// The latest time that change capture stated, which also serves for the tombstone that follows a delete.
    source_time: Option<Timestamp>,
    tombstones: u64,
    /// Once there is a second day, the block's own profile is that of no day. This one has what came before.
    head: Option<Profile>,
    by_day: BTreeMap<Day, Profiler>,
    /// How far the observer has been searched for new signatures.
    searched: usize,
    /// Records that the ledger has not been told of, and whether some of those have been judged.
    pub(super) has_unnoted: bool,
    pub(super) has_judged: bool,
    pub(super) has_unprofiled: bool,
    pub holding_since: Option<Timestamp>,
}

impl OpenBlock {
    pub fn new(layout: Layout) -> Self {
        Self {
            observer: Observer::new(layout),
            first_day: None,
            source_time: None,
            tombstones: 0,
            head: None,
            by_day: BTreeMap::new(),
            searched: 0,
            has_unnoted: false,
            has_judged: false,
            has_unprofiled: false,
            holding_since: None,
        }
    }

    /// Counts the record in the block's `profiler`, and observes it. `sample` has been offered it already.
    pub fn add(
        &mut self,
        message: &Message<'_>,
        profiler: &mut Profiler,
        sample: &Sample,
        rules: &TopicRules,
    ) -> Outcome {
        if self.source_time.is_none() && self.starts_second_day(Day::of(message.position.timestamp)) {
            self.head = Some(profiler.snapshot(rules));
        }
        let outcome = profiler.add(message);
        let day = self.observe(message.position, outcome, profiler, rules);
        self.profile_by_day(message, day, profiler, sample, rules);
        self.tombstones += u64::from(outcome == Outcome::Tombstone);
        outcome
    }

    /// An empty one for another thread to fill, while the block lies within one day.
    pub fn share(&self, counted: u64) -> Option<Self> {
        // Until then, a second day would have the first rebuilt from the sample, which runs ahead of the threads.
        if self.source_time.is_some() && counted <= self.tombstones + Sample::MAX_RECORDS as u64 + 1 {
            return None;
        }
        let first_day = Some(self.first_day.filter(|_| self.head.is_none())?);
        Some(Self { first_day, source_time: self.source_time, ..Self::new(self.observer.layout().clone()) })
    }

    /// As `add`, for a share.
    pub fn add_if_same_day(
        &mut self,
        message: &Message<'_>,
        profiler: &mut Profiler,
        rules: &TopicRules,
    ) -> Option<Outcome> {
        let outcome = profiler.add_if(message, |decoded| {
            let time = decoded.map_or(self.source_time, Decoded::source_time).unwrap_or(message.position.timestamp);
            self.first_day == Some(Day::of(time))
        })?;
        self.observe(message.position, outcome, profiler, rules);
        self.tombstones += u64::from(outcome == Outcome::Tombstone);
        Some(outcome)
    }

    pub fn merge(&mut self, share: Self) {
        self.observer.merge(share.observer);
        self.tombstones += share.tombstones;
        self.has_unnoted |= share.has_unnoted;
        self.has_unprofiled |= share.has_unprofiled;
    }

    /// Observes the record that `profiler` has just counted, and gives the day that it counts for.
    #[inline]
    fn observe(&mut self, sent: Position, outcome: Outcome, profiler: &Profiler, rules: &TopicRules) -> Day {
        let is_read = matches!(outcome, Outcome::Profiled | Outcome::Rowless);
        if is_read {
            self.source_time = profiler.decoded().source_time();
        }
        let at = Position { timestamp: spellable(self.source_time.unwrap_or(sent.timestamp)), ..sent };
        if is_read {
            self.observer.watch(profiler, at, rules);
        }
        if self.observer.is_crowded() {
            self.observer.adopt_maps(&profiler.snapshot(rules).layout);
        }
        (self.has_unnoted, self.has_unprofiled) = (true, true);
        Day::of(at.timestamp)
    }

    pub fn rename_segments(&mut self, rename: &mut dyn FnMut(String) -> Option<String>) {
        self.observer.rename_segments(rename);
    }

    pub fn mark_judged(&mut self) {
        self.has_judged = self.has_unnoted;
    }

    /// Whether anything that came since the last search passes `is_new`.
    pub(super) fn search(&mut self, is_new: impl FnMut(Seen<'_>) -> bool) -> bool {
        let since = std::mem::replace(&mut self.searched, self.observer.extent());
        self.observer.any(since, is_new)
    }

    /// The block day by day, given the profile of the `whole` of it.
    pub(super) fn days<'a>(&'a self, whole: &'a Profile, rules: &TopicRules) -> Vec<(Day, Cow<'a, Profile>)> {
        let first = self.first_day.map(|day| (day, Cow::Borrowed(self.head.as_ref().unwrap_or(whole))));
        let later = self.by_day.iter().map(|(day, profiler)| (*day, Cow::Owned(profiler.snapshot(rules))));
        first.into_iter().chain(later).collect()
    }

    fn starts_second_day(&self, day: Day) -> bool {
        self.head.is_none() && self.first_day.is_some_and(|first| first != day)
    }

    fn profile_by_day(
        &mut self,
        message: &Message<'_>,
        day: Day,
        whole: &Profiler,
        sample: &Sample,
        rules: &TopicRules,
    ) {
        self.first_day.get_or_insert(day);
        let fresh = || Profiler::new(whole.layout().clone(), sample.catalog().clone());
        // Change capture tells a record's day only once it has been counted.
        if self.starts_second_day(day) {
            let earlier = || sample.records().filter(|record| record.position != message.position);
            if earlier().count() as u64 + self.tombstones + 1 < whole.messages() {
                // Among more records than the sample holds, one in the wrong day is of no account.
                return self.head = Some(whole.snapshot(rules));
            }
            let mut head = fresh();
            let tombstones = (0..self.tombstones).map(|_| Message { value: None, ..*message });
            for record in earlier().map(|record| record.view()).chain(tombstones) {
                head.add(&record);
            }
            self.head = Some(head.finish(rules));
        }
        let has_room = || {
            self.by_day.len() < MAX_PROFILED_DAYS
                && self.by_day.values().map(Profiler::paths).sum::<usize>() < MAX_PROFILED_PATHS
        };
        if self.head.is_some() && (self.by_day.contains_key(&day) || has_room()) {
            self.by_day.entry(day).or_insert_with(fresh).add(message);
        }
    }
}
