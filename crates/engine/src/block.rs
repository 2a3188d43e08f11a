//! The records that have been counted but not yet learned: one window, or several on a quiet topic.

use std::collections::BTreeMap;

use topicdrift_decode::Catalog;
use topicdrift_detect::Traffic;
use topicdrift_model::{Message, Span, Timestamp};
use topicdrift_profile::{Copies, Inspector, Layout, Outcome, Precision, Profiler};
use topicdrift_trail::OpenBlock;

#[derive(Debug)]
pub struct Block {
    pub profiler: Profiler,
    pub trail: OpenBlock,
    pub messages: u64,
    /// The start of each of its windows, with the number of its messages.
    pub starts: Vec<(Timestamp, u64)>,
    /// Closed windows in it that held a record.
    pub windows: u64,
    /// Records in the open window.
    pub in_open_window: u64,
    pub late: u64,
    /// Whether a record has come since it was last judged as it stood.
    pub has_news: bool,
    /// How many of its records had broken each rule by then.
    pub violations: BTreeMap<String, u64>,
}

impl Block {
    pub fn new(layout: Layout, catalog: &Catalog) -> Self {
        let profiler = Profiler::new(layout, catalog.clone(), Precision::WINDOW);
        let (trail, messages, starts, windows, in_open_window, late, has_news, violations) = Default::default();
        Self { profiler, trail, messages, starts, windows, in_open_window, late, has_news, violations }
    }

    /// Empties it for the next block, and keeps the profiler's buffers.
    pub fn clear(&mut self, layout: &Layout) {
        self.profiler.clear(layout);
        self.starts.clear();
        (self.trail, self.violations, self.has_news) = Default::default();
        (self.messages, self.windows, self.in_open_window, self.late) = Default::default();
    }

    /// What it covers and holds, up to the end of `last`, its latest window.
    pub fn extent(&self, last: Span, copies: Copies) -> (Span, Traffic) {
        let windows = self.windows + u64::from(self.in_open_window > 0);
        (
            Span { start: self.starts.first().map_or(last.start, |(start, _)| *start), end: last.end },
            Traffic { windows, messages: copies.originals(self.messages) },
        )
    }

    #[inline]
    pub fn add(&mut self, message: &Message<'_>, window_start: Timestamp, check: Option<Inspector<'_>>) -> Outcome {
        match self.starts.last_mut() {
            Some((start, messages)) if *start == window_start => *messages += 1,
            _ => self.starts.push((window_start, 1)),
        }
        self.in_open_window += 1;
        self.late += u64::from(message.position.timestamp < window_start);
        self.has_news = true;
        self.messages += 1;
        self.trail.note_record();
        self.profiler.add_and_check(message, check)
    }
}
