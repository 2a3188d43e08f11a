//! The records that have been counted but not yet learned: one window, or several on a quiet topic.

use std::collections::BTreeMap;

use super::{
    Progress,
    helpers::{Cores, Helpers, Share},
};
use topicdrift_config::TopicRules;
use topicdrift_decode::Catalog;
use topicdrift_detect::Traffic;
use topicdrift_model::{Message, Span, Timestamp};
use topicdrift_profile::{Layout, Outcome, Profiler, Sample};
use topicdrift_trail::OpenBlock;

#[derive(Debug)]
pub struct Block {
    /// This and `trail` lack what helpers have counted, until `gather` is called.
    pub profiler: Profiler,
    pub trail: OpenBlock,
    pub sample: Sample,
    pub messages: u64,
    /// The start of its first window.
    pub start: Option<Timestamp>,
    /// Closed windows in it that held a record.
    pub windows: u64,
    /// Records in the open window.
    pub in_open_window: u64,
    pub late: u64,
    /// Whether a record has come since it was last judged as it stood.
    pub has_news: bool,
    /// How many of its records had broken each rule by then.
    pub violations: BTreeMap<String, u64>,
    helpers: Helpers<BlockShare>,
}

#[derive(Debug)]
struct BlockShare {
    profiler: Profiler,
    trail: OpenBlock,
    rules: TopicRules,
    progress: Progress,
}

impl Share for BlockShare {
    fn try_add(&mut self, message: &Message<'_>) -> bool {
        let outcome = self.trail.add_if_same_day(message, &mut self.profiler, &self.rules);
        outcome.map(|outcome| self.progress.note(outcome)).is_some()
    }
}

impl Progress {
    fn note(&mut self, outcome: Outcome) {
        self.tombstones += u64::from(outcome == Outcome::Tombstone);
        self.undecodable += u64::from(outcome == Outcome::Undecodable);
    }
}

impl Block {
    pub fn new(layout: Layout, catalog: &Catalog) -> Self {
        Self {
            trail: OpenBlock::new(layout.clone()),
            profiler: Profiler::new(layout, catalog.clone()),
            sample: Sample::new(catalog.clone()),
            start: None,
            windows: 0,
            in_open_window: 0,
            late: 0,
            has_news: false,
            violations: BTreeMap::new(),
            messages: 0,
            helpers: Helpers::default(),
        }
    }

    /// What it covers and holds, up to the end of `last`, its latest window.
    pub fn extent(&self, last: Span) -> (Span, Traffic) {
        let windows = self.windows + u64::from(self.in_open_window > 0);
        (Span { start: self.start.unwrap_or(last.start), end: last.end }, Traffic { windows, messages: self.messages })
    }

    pub fn add(
        &mut self,
        message: &Message<'_>,
        window_start: Timestamp,
        rules: &TopicRules,
        cores: &Cores,
        progress: &mut Progress,
    ) {
        self.start.get_or_insert(window_start);
        self.in_open_window += 1;
        self.late += u64::from(message.position.timestamp < window_start);
        self.has_news = true;
        self.sample.offer(message);
        self.messages += 1;
        let split = |count| {
            let (trail, profiler) = (self.trail.share(self.profiler.messages())?, self.profiler.share(count)?);
            Some(BlockShare { profiler, trail, rules: rules.clone(), progress: Progress::default() })
        };
        if !self.helpers.offer(message, cores, split) {
            self.gather(rules, progress);
            progress.note(self.trail.add(message, &mut self.profiler, &self.sample, rules));
        }
    }

    /// Waits for the helpers, if there are any, and takes in what they have counted.
    #[inline]
    pub fn gather(&mut self, rules: &TopicRules, progress: &mut Progress) {
        if !self.helpers.are_at_work() {
            return;
        }
        let (shares, left) = self.helpers.gather();
        for share in shares {
            self.profiler.merge(share.profiler);
            self.trail.merge(share.trail);
            progress.tombstones += share.progress.tombstones;
            progress.undecodable += share.progress.undecodable;
        }
        for record in left {
            progress.note(self.trail.add(&record.view(), &mut self.profiler, &self.sample, rules));
        }
    }
}
