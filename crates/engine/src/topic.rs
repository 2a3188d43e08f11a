//! Drives one topic: windows, then judgement, then incidents.

pub mod continuity;
mod decisions;
mod judging;
mod parking;
mod privacy;
mod trail;

use continuity::Continuity;
pub use parking::{Memo, Outlook};

use super::{Cores, block::Block, pseudonyms::Pseudonyms, silence::Silence};
use crate::window::{Step, Watermark, Windows};
use topicdrift_config::TopicRules;
use topicdrift_decode::Catalog;
use topicdrift_detect::{
    Baseline, BlockClock, Salt,
    incident::{EventContext, Evidence, Holds, IncidentTracker},
};
use topicdrift_model::{
    DriftEvent, Message, Offsets, Phase, Position, STATUS_SCHEMA_VERSION, Severity, Span, Timestamp, TopicName,
    TopicStatus,
};
use topicdrift_profile::{Profile, Sample};
use topicdrift_trail::Trail;

/// A window that fills with records from the past or the future is judged at this size, or it might never be.
const MAX_LATE_RECORDS: u64 = 5000;
/// Roughly what a path costs, in a baseline or in the open block.
const PATH_BYTES: usize = 4 << 10;

/// All that must survive a restart. The open block is not in it: its records are read again.
#[derive(Debug, Clone)]
pub struct TopicState {
    pub salt: Salt,
    pub clock: BlockClock,
    pub baseline: Baseline,
    pub incidents: IncidentTracker,
    pub silence: Silence,
    pub trail: Trail,
    /// The first record of the open block, in each partition, and the window that was open then.
    pub resume_from: Offsets,
    pub resume_window: Option<Timestamp>,
    pub judged_through: Offsets,
    /// Some of the records before these offsets were never judged.
    pub judged_from: Offsets,
    pub holds: Holds,
    /// Records before these offsets are learned from, and checked only against the rules.
    pub backlog_ends: Option<Offsets>,
    /// Records before these offsets are what compaction has left, and teach no distribution.
    pub table_ends: Option<Offsets>,
    pub continuity: Continuity,
    pub pseudonyms: Pseudonyms,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Progress {
    pub messages: u64,
    pub tombstones: u64,
    pub undecodable: u64,
    /// Records dated before the window in which they were counted.
    pub late: u64,
    pub windows: u64,
    pub learning: Option<Learning>,
}

/// How far a topic has got towards a baseline.
#[derive(Debug, Clone, Copy)]
pub struct Learning {
    pub windows: u64,
    pub messages: u64,
}

pub struct TopicEngine {
    name: TopicName,
    rules: TopicRules,
    state: TopicState,
    catalog: Catalog,
    windows: Windows,
    block: Block,
    cores: Cores,
    progress: Progress,
    events: Vec<DriftEvent>,
}

impl TopicEngine {
    /// `salt` keys the hashes of values that are stored.
    pub fn new(name: TopicName, rules: TopicRules, salt: u64) -> Self {
        let state = TopicState {
            salt: Salt::new(salt),
            clock: BlockClock::default(),
            baseline: Baseline::default(),
            incidents: IncidentTracker::default(),
            silence: Silence::default(),
            trail: Trail::default(),
            resume_from: Offsets::new(),
            resume_window: None,
            judged_through: Offsets::new(),
            judged_from: Offsets::new(),
            holds: Holds::default(),
            backlog_ends: None,
            table_ends: None,
            continuity: Continuity::default(),
            pseudonyms: Pseudonyms::default(),
        };
        Self::restore(name, rules, state)
    }

    pub fn restore(name: TopicName, rules: TopicRules, mut state: TopicState) -> Self {
        state.baseline.segment_by(rules.segment_by.clone());
        state.baseline.forget_sensitive(&rules);
        state.trail.follow(&rules);
        state.baseline.layout.named = rules.named_fields();
        let mut windows = Windows::new(width(&rules), state.resume_window);
        state.backlog_ends.iter().chain(&state.table_ends).for_each(|ends| windows.hold_back_from(ends.clone()));
        let catalog = Catalog::default();
        let block = Block::new(state.baseline.layout.clone(), &catalog);
        let (cores, progress, events) = Default::default();
        let mut engine = Self { name, rules, state, catalog, windows, block, cores, progress, events };
        engine.follow_privacy();
        engine.block = Block::new(engine.state.baseline.layout.clone(), &engine.catalog);
        engine.resume_decisions();
        engine
    }

    /// To be called before the first record.
    pub fn with_catalog(self, catalog: Catalog) -> Self {
        Self { block: Block::new(self.state.baseline.layout.clone(), &catalog), catalog, ..self }
    }

    pub fn with_cores(self, cores: Cores) -> Self {
        Self { cores, ..self }
    }

    /// Makes windows wait for a partition. Returns the offset to read from: the saved one, else `first_offset`.
    pub fn add_partition(&mut self, partition: i32, first_offset: i64) -> i64 {
        self.follow_hash_key();
        if first_offset > 0 && !self.state.resume_from.contains_key(&partition) {
            self.state.judged_from.insert(partition, first_offset);
        }
        let offset = *self.state.resume_from.entry(partition).or_insert(first_offset);
        self.state.judged_through.entry(partition).or_insert(offset);
        self.windows.add_partition(partition, offset)
    }

    /// Learns from the records before `ends`, and alerts only on a rule that is still broken at their end.
    pub fn learn_silently_until(&mut self, ends: Offsets) {
        self.windows.hold_back_from(ends.clone());
        self.state.backlog_ends = Some(ends);
    }

    /// Checks the records before `ends` for types and rules only.
    pub fn read_as_table_until(&mut self, ends: Offsets) {
        self.windows.hold_back_from(ends.clone());
        self.state.table_ends = Some(ends);
    }

    /// Takes the next record of a partition. `now` is the wall clock, which a file does not have.
    pub fn push(&mut self, message: &Message<'_>, now: Option<Timestamp>) {
        let at = message.position;
        // A record that is read again after a restart breaks no silence.
        let is_fresh = self.state.judged_through.get(&at.partition).is_none_or(|judged| at.offset >= *judged);
        if now.is_some_and(|now| is_fresh && self.state.silence.hear(now)) {
            let setting =
                EventContext { name: &self.name, rules: &self.rules, window: self.window_at(at.timestamp), block: 0 };
            self.events.extend(self.state.incidents.end_silence(&setting));
        }
        if self.rules.sample.is_some_and(|share| !is_drawn(at, share)) {
            self.windows.pass_over(at);
        } else if self.windows.offer(message, now) {
            self.count(message);
        }
        self.advance();
    }

    /// Stops windows from waiting for a partition of a file, until its next record.
    pub fn mark_idle(&mut self, partition: i32, end_offset: i64) {
        self.windows.mark_idle(partition, end_offset);
        self.advance();
    }

    /// Takes where the partitions of a live topic end, so that windows need not wait for one that has nothing more.
    pub fn take_watermarks(&mut self, marks: &[Watermark]) {
        self.windows.take_positions(marks);
        self.advance();
        self.windows.take_ends(marks);
        self.advance();
    }

    /// Whether a partition has run so far ahead that it should not be fetched for now.
    pub fn wants_pause(&self, partition: i32) -> bool {
        self.windows.wants_pause(partition)
    }

    /// Whether a partition could be paused without holding up the others.
    pub fn is_ahead(&self, partition: i32) -> bool {
        self.windows.is_ahead(partition)
    }

    /// A rough figure for the bytes that it holds, by which to compare topics.
    pub fn weight(&self) -> usize {
        let paths = self.state.baseline.path_count() + self.block.profiler.paths();
        self.windows.held_bytes() + self.block.sample.bytes() + paths * PATH_BYTES
    }

    /// Judges the open window as it stands, and leaves it open. It is learned once, when it closes.
    pub fn judge_open_window(&mut self) {
        self.gather();
        match self.windows.open() {
            Some(window) if self.is_swamped() => self.close_window(window, true),
            Some(window) => self.preview(window, Severity::Ticket),
            None => {}
        }
        self.mark_judged();
    }

    /// For a live topic whose records have not ended a window in that window's length. If most of them are dated
    /// outside it, their arrival must cut the windows instead.
    pub fn close_overdue_window(&mut self) {
        match self.windows.open().filter(|_| !self.windows.has_waiting_records()) {
            Some(window) if self.block.late * 2 > self.block.messages => self.close_window(window, false),
            Some(_) => self.judge_open_window(),
            None => {}
        }
    }

    /// Judges and learns what the open window holds, for input that will not be read again.
    pub fn close_open_window(&mut self) {
        if let Some(window) = self.windows.open() {
            self.close_window(window, true);
        }
    }

    /// To be called only while the topic is caught up.
    pub fn check_silence(&mut self, now: Timestamp) {
        let (window, block) = (self.window_at(now), self.state.clock.blocks());
        let state = &mut self.state;
        if let Some(finding) = state.silence.judge(now, &self.rules, state.clock.still_learning().is_some(), block) {
            let (profile, sample) = (Profile::default(), Sample::default());
            let evidence = Evidence::new(&state.baseline, &profile, &sample, state.salt);
            let setting = EventContext { name: &self.name, rules: &self.rules, window, block };
            self.events.extend(state.incidents.file(vec![finding], &evidence, &setting));
        }
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn take_events(&mut self) -> Vec<DriftEvent> {
        std::mem::take(&mut self.events)
    }

    pub fn status(&self, now: Timestamp) -> TopicStatus {
        let is_learning = self.state.clock.still_learning().is_some() || self.state.backlog_ends.is_some();
        let reason = self.opacity();
        TopicStatus {
            schema_version: STATUS_SCHEMA_VERSION,
            cluster: self.name.cluster.clone(),
            topic: self.name.topic.clone(),
            topic_id: self.state.log_id().map(str::to_owned),
            state: match (&reason, is_learning) {
                (Some(_), _) => Phase::Opaque,
                (None, true) => Phase::Learning,
                (None, false) => Phase::Watching,
            },
            reason,
            open: self.state.incidents.open_events(),
            judged_through: self.state.judged_through.clone(),
            judged_from: self.state.judged_from.clone(),
            holds: self.state.holds.published(&self.state.incidents, &self.state.judged_through),
            stopped: false,
            missing_since: self.state.continuity.missing_since,
            updated_at: now,
            sample_rate: self.rules.sample,
            mutes: self.mutes(),
            purged: self.purges().to_vec(),
        }
    }

    /// Consistent at any time with the events raised so far.
    pub fn state(&self) -> &TopicState {
        &self.state
    }

    pub fn windows_closed(&self) -> u64 {
        self.progress.windows
    }

    pub fn progress(&self) -> Progress {
        let unlearned = self.block.messages;
        let learning = self.state.clock.still_learning();
        let learning = learning.map(|(windows, messages)| Learning {
            windows: windows + self.block.windows,
            messages: messages + unlearned,
        });
        Progress { learning, ..self.progress }
    }

    fn window_at(&self, time: Timestamp) -> Span {
        let start = time.floor(width(&self.rules));
        Span { start, end: Timestamp(start.0.saturating_add(width(&self.rules))) }
    }

    fn count(&mut self, message: &Message<'_>) {
        let window = self.windows.open().unwrap_or_default();
        self.progress.messages += 1;
        self.progress.late += u64::from(message.position.timestamp < window.start);
        self.block.late += u64::from(self.windows.is_future(message.position.timestamp));
        self.block.add(message, window.start, &self.rules, &self.cores, &mut self.progress);
        // While we keep up with a live topic, the wall clock cuts such windows to their usual length.
        if self.is_swamped() && !self.windows.is_recent(message.position) {
            self.close_window(window, true);
        }
    }

    fn is_swamped(&self) -> bool {
        self.block.late >= MAX_LATE_RECORDS && self.block.late * 2 > self.block.messages
    }

    /// Why no message can be read, if none can.
    fn opacity(&self) -> Option<String> {
        self.state.baseline.wire.opacity(self.block.profiler.legibility())
    }

    fn advance(&mut self) {
        while let Some(step) = self.windows.step() {
            match step {
                Step::Count(record) => self.count(&record.view()),
                Step::Close(window) => self.close_window(window, false),
                Step::EndOfBacklog => {
                    self.close_window(self.windows.open().unwrap_or_default(), true);
                    (self.state.backlog_ends, self.state.table_ends) = (None, None);
                    self.reach_cut();
                }
            }
        }
    }

    /// Takes in what other threads have counted, which the status and the progress otherwise lack.
    pub fn gather(&mut self) {
        self.block.gather(&self.rules, &mut self.progress);
    }

    pub fn has_holds(&self) -> bool {
        !self.state.holds.is_empty()
    }

    /// Ends the holds whose records all lie before `starts`, and so have expired.
    pub fn end_holds(&mut self, starts: &Offsets) {
        self.state.holds.expire(&self.state.incidents, starts);
    }
}

fn width(rules: &TopicRules) -> i64 {
    (rules.window.as_millis() as i64).max(1)
}

/// By a hash of its place, so that every partition gives the same share, and a replay draws the same records.
fn is_drawn(at: Position, share: f64) -> bool {
    let lot = xxhash_rust::xxh3::xxh3_64_with_seed(&at.offset.to_le_bytes(), at.partition as u64);
    (lot as f64) < share * u64::MAX as f64
}
