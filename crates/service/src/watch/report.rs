//! What a topic adds to a checkpoint: its status, events, trail and, when it is due, its state.

use std::{
    borrow::Cow,
    time::{Duration, Instant},
};

use tracing::info;

use super::{Presence, Watch};
use crate::clock::wall_clock;
use topicdrift_engine::{LEARNING_MESSAGES, LEARNING_WINDOWS};
use topicdrift_kafka::denied;
use topicdrift_model::{Decision, Phase, TopicStatus};
use topicdrift_state::record::Entry;

/// The most that a crash makes us read again. An event, a decision or a shutdown saves at once.
const SAVE_INTERVAL: Duration = Duration::from_secs(3_600);
/// The same in rotation, where hourly saves of so many topics would be most of what is written.
pub(super) const ROTATING_SAVE_INTERVAL: Duration = Duration::from_secs(4 * 3_600);

const MISSING: &str = "the brokers do not list it: it was deleted, or this user may no longer see it";
/// The reason in the last status of a topic.
pub const GIVEN_UP: &str = "it was deleted, and is no longer followed";

/// Why a checkpoint is taken, from the least that it must hold to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Routine,
    Heartbeat,
    Parting,
}

impl Watch<'_> {
    /// Its effects go into the next checkpoint.
    pub fn decide(&mut self, decision: &Decision) {
        self.draft.decide(&mut self.engine, &self.name, decision, wall_clock());
    }

    pub(super) fn status(&mut self, now: Instant, was_denied: bool) -> TopicStatus {
        let mut status = self.engine.status(wall_clock());
        self.phase = status.state;
        for (partition, offset) in &status.judged_through {
            let highest = self.judged_through.entry(*partition).or_insert(*offset);
            *highest = (*highest).max(*offset);
        }
        status.judged_through.clone_from(&self.judged_through);
        if self.passes_records_over() {
            status.judged_from.clone_from(&self.judged_through);
        }
        let (state, reason) = match (self.stalled_partitions(now).first(), self.registry_outage(now)) {
            _ if self.presence == Presence::GivenUp => (Phase::Stalled, Some(GIVEN_UP.to_owned())),
            _ if self.is_missing() => (Phase::Stalled, Some(MISSING.to_owned())),
            (Some(_), _) if was_denied => (Phase::Denied, Some(denied(&self.name.topic).cause)),
            (Some(partition), _) => {
                (Phase::Stalled, Some(format!("partition {partition} has records, and gives none")))
            }
            (None, Some((why, _))) => (Phase::Stalled, Some(why.cause)),
            (None, None) => match self.lag_reason(now) {
                Some(why) => self.earlier_trouble().unwrap_or((Phase::Lagging, Some(why.to_owned()))),
                None => return status,
            },
        };
        TopicStatus { state, reason, ..status }
    }

    /// While it does, `judged_from` follows `judged_through`, and needs no saving to survive a crash.
    fn passes_records_over(&self) -> bool {
        self.phase == Phase::Opaque || self.rules.sample.is_some_and(|share| share < 1.0)
    }

    /// Gives what is due, if anything is. If the checkpoint then fails, this watch must be dropped.
    pub fn contribute(&mut self, occasion: Occasion, was_denied: bool, now: Instant) -> Option<Entry<'_>> {
        let mut entry = std::mem::replace(&mut self.draft, Entry::new(&self.name.topic));
        self.engine.gather();
        self.engine.end_mutes(wall_clock());
        self.engine.end_gaps(wall_clock());
        entry.events.extend(self.engine.take_events());
        // A profile of half of the open block would use up the hour's turn to write one.
        if !self.is_rereading() || occasion == Occasion::Parting || !entry.trail.is_empty() {
            entry.take_trail(&mut self.engine, wall_clock(), occasion == Occasion::Parting);
        }

        let phase_before = self.phase;
        let status = TopicStatus { stopped: occasion == Occasion::Parting, ..self.status(now, was_denied) };
        let lag = self.cursors.values().map(|cursor| (cursor.end - cursor.next).max(0)).sum();
        // Deleting a topic is routine, and must not look like a stall to whoever watches the service.
        if !self.is_missing() {
            self.meter.observe(&status, lag, self.engine.progress());
        }
        let is_rotating = self.visit.is_rotating;
        let interval = if is_rotating { ROTATING_SAVE_INTERVAL } else { SAVE_INTERVAL };
        let is_overdue = self.saved_at.is_none_or(|then| now.saturating_duration_since(then) > interval);
        // Commands read the saved state, which should have a baseline once the status says that there is one.
        let has_learned = (phase_before, self.phase) == (Phase::Learning, Phase::Watching);
        // The offsets that are published never go back after a crash, so neither may what `gate` reads beside them.
        let previous = self.published.as_ref();
        let moves_gate = (phase_before == Phase::Opaque) != (self.phase == Phase::Opaque)
            || previous.map_or(!status.holds.is_empty(), |previous| {
                previous.holds != status.holds
                    || (previous.judged_from != status.judged_from && !self.passes_records_over())
            });
        // Without the state that gave them, a replay would write the events and the history again. A profile only
        // replaces itself.
        self.has_changed |= !entry.trail.is_empty();
        let must_save = !entry.events.is_empty()
            || moves_gate
            || !entry.trail.records.is_empty()
            || !(is_rotating || entry.trail.is_empty())
            || (self.has_changed && (is_overdue || has_learned || occasion == Occasion::Parting));
        if previous.map(|previous| previous.state) != Some(status.state) {
            let reason = status.reason.as_ref().filter(|_| status.state == Phase::Opaque);
            let reason = reason.map(|why| format!(": {}", why.replace(char::is_control, " "))).unwrap_or_default();
            info!(topic = %self.name.topic, "{}{reason}", status.state);
        }
        self.was_just_saved = must_save;
        let has_more = must_save || self.has_unsaved_rules || !entry.trail.is_empty();
        if !has_more && !is_news(previous, &status) && occasion == Occasion::Routine {
            return None;
        }
        entry.status = Some(self.published.insert(status).clone());
        entry.rules = Some(&self.rules).filter(|_| std::mem::take(&mut self.has_unsaved_rules));
        if must_save {
            (self.has_changed, self.saved_at) = (false, Some(now));
            entry.state = Some(Cow::Borrowed(self.engine.state()));
        }
        Some(entry)
    }

    pub fn log_summary(&self) {
        let progress = self.engine.progress();
        let learning = progress.learning.map_or_else(String::new, |so_far| {
            let (windows, messages) = (so_far.windows, so_far.messages);
            format!("; not enough data yet: {windows} of {LEARNING_WINDOWS} windows, {messages} of {LEARNING_MESSAGES} messages")
        });
        info!(
            topic = %self.name.topic,
            "read {} messages ({} tombstones, {} undecodable, {} late) and closed {} windows{learning}",
            progress.messages, progress.tombstones, progress.undecodable, progress.late, progress.windows,
        );
    }
}

pub(super) fn is_news(published: Option<&TopicStatus>, status: &TopicStatus) -> bool {
    published.is_none_or(|old| *old != TopicStatus { updated_at: old.updated_at, ..status.clone() })
}
