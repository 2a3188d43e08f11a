//! A topic between visits. It has no engine and fetches nothing, but follows where its partitions end, and keeps its
//! status fresh.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    Occasion,
    agenda::Growth,
    cursor::End,
    report::{ROTATING_SAVE_INTERVAL, is_news},
    timeliness::LAG_LIMIT,
    visit::Past,
};
use crate::{
    clock::{self, wall_clock},
    metrics::TopicMeter,
};
use topicdrift_model::{Offsets, Phase, Timestamp, TopicStatus};

/// A topic lags once it has waited this long for a visit that was due.
const MAX_WAIT: Duration = Duration::from_secs(300);
/// Between attempts to open a topic that cannot be.
const RETRY_AFTER: Duration = Duration::from_secs(5);
const WAITING: &str = "it waits for its turn, as this replica reads its topics in rotation";

pub struct Parked {
    /// As the last visit left it.
    status: TopicStatus,
    pub(super) published: Option<TopicStatus>,
    pub(super) meter: TopicMeter,
    pub(super) saved_at: Instant,
    /// `None` until its first visit by this owner, which is due at once.
    pub(super) past: Option<Past>,
    pub(super) ends: BTreeMap<i32, End>,
    pub(super) grew_at: Option<Timestamp>,
    ends_known_at: Option<Instant>,
    due_since: Option<Instant>,
    tried_at: Option<Instant>,
}

impl Parked {
    /// Takes the status that was saved with its state, and the offsets last published.
    pub fn unvisited(mut status: TopicStatus, judged_through: Offsets) -> Self {
        status.judged_through.extend(judged_through);
        if matches!(status.state, Phase::Stalled | Phase::Denied) {
            (status.state, status.reason) = (Phase::Lagging, Some(WAITING.to_owned()));
        }
        let mut parked = Self::new(status);
        parked.call();
        parked
    }

    pub(super) fn new(status: TopicStatus) -> Self {
        Self {
            status,
            published: None,
            meter: TopicMeter::default(),
            saved_at: clock::now(),
            past: None,
            ends: BTreeMap::new(),
            grew_at: None,
            ends_known_at: None,
            due_since: None,
            tried_at: None,
        }
    }

    pub fn field_count(&self) -> Option<usize> {
        self.past.as_ref()?.fields
    }

    /// Makes a visit due.
    pub(super) fn call(&mut self) {
        self.due_since.get_or_insert_with(clock::now);
    }

    /// Takes the topic's number of partitions if it is listed, and its id if that is known.
    pub fn note_listing(&mut self, partitions: Option<usize>, id: Option<&String>) {
        let Some(past) = &self.past else { return };
        let is_another = past.log_id.as_ref().zip(id).is_some_and(|(ours, theirs)| ours != theirs);
        if partitions.is_none_or(|count| count > past.read.len() || is_another) {
            self.call();
        }
    }

    /// Takes `ends` that were just looked up.
    pub fn tick(&mut self, ends: Option<&Offsets>, grace: Duration, now: Instant) {
        for (partition, offset) in ends.into_iter().flatten() {
            if self.ends.get(partition).is_none_or(|known| known.offset != *offset) {
                self.ends.insert(*partition, End { offset: *offset, since: now });
                self.grew_at = Some(wall_clock());
            }
        }
        if ends.is_some_and(|ends| ends.len() >= self.status.judged_through.len()) {
            self.ends_known_at = Some(now);
        }
        let Some(past) = &self.past else { return };
        let growth = Growth {
            unread: self.beyond(&past.read),
            has_unjudged: self.beyond(&past.judged) > 0,
            grew_at: self.grew_at,
            is_quiet: self.ends.values().all(|end| now.saturating_duration_since(end.since) >= grace),
        };
        let has_shrunk = past.read.iter().any(|(id, next)| self.ends.get(id).is_some_and(|end| end.offset < *next));
        if has_shrunk || past.agenda.is_due(&growth, wall_clock()) {
            self.call();
        }
    }

    /// How many offsets the topic has past these.
    fn beyond(&self, offsets: &Offsets) -> i64 {
        self.ends.iter().map(|(id, end)| (end.offset - offsets.get(id).copied().unwrap_or(0)).max(0)).sum()
    }

    /// Its place in the queue, lowest first, if a visit is due. After a restart, those with nothing new come last.
    pub fn rank(&self) -> Option<(bool, Instant)> {
        let since = self.due_since.filter(|_| self.tried_at.is_none_or(|then| clock::since(then) > RETRY_AFTER))?;
        let can_wait = self.past.is_none() && self.beyond(&self.status.judged_through) == 0;
        Some((can_wait && clock::since(since) < MAX_WAIT / 2, since))
    }

    pub fn note_attempt(&mut self) {
        self.tried_at = Some(clock::now());
    }

    pub(super) fn phase(&self) -> (Phase, Option<String>) {
        let is_unseen = match self.ends_known_at {
            Some(then) => clock::since(then) > LAG_LIMIT,
            None => self.past.as_ref().is_none_or(|past| clock::since(past.parked_at) > LAG_LIMIT),
        };
        let is_behind = self.due_since.is_some_and(|since| clock::since(since) > MAX_WAIT)
            || (self.past.is_none() && self.beyond(&self.status.judged_through) > 0);
        match self.status.state {
            Phase::Learning | Phase::Watching | Phase::Opaque if is_unseen || is_behind => {
                (Phase::Lagging, Some(WAITING.to_owned()))
            }
            state => (state, self.status.reason.clone()),
        }
    }

    /// Its status, if that is to be published.
    pub fn contribute(&mut self, occasion: Occasion) -> Option<TopicStatus> {
        let (state, reason) = self.phase();
        let stopped = occasion == Occasion::Parting;
        let status = TopicStatus { state, reason, stopped, updated_at: wall_clock(), ..self.status.clone() };
        let read = self.past.as_ref().map_or(&status.judged_through, |past| &past.read);
        self.meter.observe(&status, self.beyond(read), Default::default());
        let is_due = occasion != Occasion::Routine || is_news(self.published.as_ref(), &status);
        is_due.then(|| self.published.insert(status).clone())
    }

    pub fn is_save_overdue(&self) -> bool {
        clock::since(self.saved_at) > ROTATING_SAVE_INTERVAL
    }

    /// Gives the status that goes with its state.
    pub fn note_saved(&mut self) -> Option<TopicStatus> {
        self.saved_at = clock::now();
        self.contribute(Occasion::Heartbeat)
    }
}
