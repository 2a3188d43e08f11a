//! The records that have been counted but not yet learned: one window, or several on a quiet topic.

use crate::{
    config::TopicRules,
    decode::Catalog,
    detect::Odometer,
    model::{Message, Span, Timestamp},
    profile::{Layout, Outcome, Profiler, Sample},
    trail::OpenBlock,
};

#[derive(Debug)]
pub struct Block {
    pub profiler: Profiler,
    pub sample: Sample,
    pub trail: OpenBlock,
    /// The start of its first window.
    pub start: Option<Timestamp>,
    /// Closed windows in it that held a record.
    pub windows: u64,
    /// Records in the open window.
    pub in_open_window: u64,
    pub late: u64,
    /// Whether a record has come since it was last judged as it stood.
    pub has_news: bool,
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
        }
    }

    /// What it covers and holds, up to the end of `last`, its latest window.
    pub fn extent(&self, last: Span) -> (Span, Odometer) {
        let windows = self.windows + u64::from(self.in_open_window > 0);
        (
            Span { start: self.start.unwrap_or(last.start), end: last.end },
            Odometer { windows, messages: self.profiler.messages() },
        )
    }

    pub fn add(&mut self, message: &Message<'_>, window_start: Timestamp, rules: &TopicRules) -> Outcome {
        self.start.get_or_insert(window_start);
        self.in_open_window += 1;
        self.late += u64::from(message.position.timestamp < window_start);
        self.has_news = true;
        self.sample.offer(message);
        self.trail.add(message, &mut self.profiler, &self.sample, rules)
    }
}
