//! A topic's time open, in rotation. It begins as after a restart, and ends once the topic has been caught up with.

use std::time::{Duration, Instant};

use super::{
    Watch,
    agenda::{Agenda, CHEAP_REREAD, window_over_at},
    cursor::End,
    parked::Parked,
};
use crate::clock::{self, wall_clock};
use topicdrift_engine::{Memo, TopicState};
use topicdrift_model::{Offsets, Phase, Timestamp};

/// A topic with a backlog gives way to others after this long, if it has closed a window.
const SLICE: Duration = Duration::from_secs(30);
/// Grace periods for which a topic that is caught up may wait for its window to close.
const LINGER: u32 = 3;
/// One that has had nothing for this long holds up no other.
const BLOCKED_AFTER: Duration = Duration::from_secs(3);
/// Between visits for a silence that an open transaction keeps from being reported.
const SILENCE_RETRY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Visit {
    pub is_rotating: bool,
    /// Its turn had come. Otherwise it was opened for a decision, on first sight, or before the rotation began.
    is_granted: bool,
    began_at: Instant,
    began_on: Timestamp,
    /// As they were then.
    resume_from: Offsets,
    judged: Offsets,
    /// When all that the topic held at the beginning had been read.
    pub caught_up_at: Option<Instant>,
    grew_at: Option<Timestamp>,
    is_for_window: bool,
    fruitless: u32,
    /// Part of its open block expired while it was parked, as it would again.
    must_stay_open: bool,
    /// What was wrong at the last visit, and is taken to be so until this one gets somewhere.
    trouble: Option<(Phase, Option<String>)>,
}

/// What one visit leaves for the next.
pub struct Past {
    pub agenda: Agenda,
    pub parked_at: Instant,
    pub fields: Option<usize>,
    pub read: Offsets,
    pub judged: Offsets,
    pub log_id: Option<String>,
    memo: Memo,
    fruitless: u32,
}

impl Visit {
    pub fn new(state: &TopicState) -> Self {
        Self {
            is_rotating: false,
            is_granted: false,
            began_at: clock::now(),
            began_on: wall_clock(),
            resume_from: state.resume_from().clone(),
            judged: state.reach().clone(),
            caught_up_at: None,
            grew_at: None,
            is_for_window: false,
            fruitless: 0,
            must_stay_open: false,
            trouble: None,
        }
    }
}

impl Watch<'_> {
    /// Takes over from the time that it was parked. To be called before the first record.
    pub fn begin_visit(&mut self, parked: Parked, is_granted: bool, has_unsaved_state: bool) {
        let phase = parked.phase();
        self.visit =
            Visit { is_rotating: true, is_granted, grew_at: parked.grew_at, ..Visit::new(self.engine.state()) };
        match phase.0 {
            Phase::Stalled | Phase::Denied => self.visit.trouble = Some(phase),
            Phase::Lagging => {}
            _ => self.time.caught_up_to = Some(clock::now()),
        }
        for (partition, cursor) in &mut self.cursors {
            parked.ends.get(partition).into_iter().for_each(|end| cursor.expect_end(*end));
        }
        if let Some(time) = parked.grew_at.filter(|_| self.is_missing()) {
            self.engine.note_unread_record(time);
        }
        if let Some(past) = parked.past {
            self.visit.must_stay_open = is_short_of(&self.visit.resume_from, &self.read())
                && self.cursors.values().any(|cursor| cursor.next < cursor.end);
            self.engine.recall(past.memo);
            self.visit.is_for_window = wall_clock() >= past.agenda.window_over_at;
            (self.visit.fruitless, self.has_unsaved_rules) = (past.fruitless, false);
        }
        self.has_changed |= has_unsaved_state;
        self.saved_at = self.saved_at.map(|_| parked.saved_at);
        (self.published, self.meter) = (parked.published, parked.meter);
    }

    pub fn set_rotating(&mut self, is_rotating: bool) {
        self.visit.is_rotating = is_rotating;
        self.visit.is_granted &= is_rotating;
    }

    /// `None` while it has records, and none has been read.
    pub fn field_count(&self) -> Option<usize> {
        let is_unread = || self.records_read == 0 && self.cursors.values().any(|cursor| cursor.next < cursor.end);
        Some(self.engine.field_count()).filter(|count| *count > 0 || !is_unread())
    }

    /// An opaque topic that is only looked at holds next to nothing, one that is missing is about to go, and one that
    /// must stay open would never make way.
    pub fn takes_room(&self) -> bool {
        !(self.skim.is_on || self.is_missing() || self.visit.must_stay_open)
    }

    pub fn is_blocked(&self) -> bool {
        let is_stuck = |since: Instant| clock::since(since) > BLOCKED_AFTER;
        self.cursors.values().any(|cursor| cursor.stuck_since.is_some_and(is_stuck))
            || (is_stuck(self.visit.began_at) && self.cursors.values().any(|cursor| cursor.held.is_some()))
    }

    pub fn is_visit_over(&self, others_wait: bool, now: Instant) -> bool {
        let visit = &self.visit;
        if !self.takes_room() {
            return false;
        }
        if !visit.is_granted || self.is_held_up(now) || self.is_judged_to_its_end() {
            return true;
        }
        let Some(caught_up_at) = visit.caught_up_at else {
            return others_wait && now.saturating_duration_since(visit.began_at) > SLICE && self.has_learned_a_block();
        };
        // A long visit first reads what came meanwhile, or the topic would be parked as lagging.
        (self.is_window_current() && !self.is_behind(now))
            || now.saturating_duration_since(caught_up_at) > LINGER * self.options.pace.idle_grace
    }

    fn is_window_current(&self) -> bool {
        self.engine.open_window().is_some_and(|open| open.end > self.visit.began_on)
    }

    fn is_held_up(&self, now: Instant) -> bool {
        !self.stalled_partitions(now).is_empty() || self.registry_outage(now).is_some()
    }

    fn is_judged_to_its_end(&self) -> bool {
        self.is_idle() && !is_short_of(self.engine.state().reach(), &self.read())
    }

    fn read(&self) -> Offsets {
        self.cursors.iter().map(|(partition, cursor)| (*partition, cursor.next)).collect()
    }

    fn has_learned_a_block(&self) -> bool {
        *self.engine.state().resume_from() != self.visit.resume_from
    }

    /// Whether it has yet to get back to where the last visit had judged.
    pub(super) fn is_rereading(&self) -> bool {
        self.visit.is_rotating && is_short_of(&self.read(), &self.visit.judged)
    }

    pub(super) fn earlier_trouble(&self) -> Option<(Phase, Option<String>)> {
        self.visit.trouble.clone().filter(|_| !self.has_learned_a_block())
    }

    /// Silence runs from when the records came, which may be long before they were read.
    pub(super) fn date_newest_record(&mut self) {
        if let Some(time) = self.visit.grew_at.filter(|_| self.cursors.values().all(|cursor| cursor.is_as_expected())) {
            self.engine.date_newest_record(time);
        }
    }

    /// The state, unless the last checkpoint saved it.
    pub fn unsaved_state(&self) -> Option<&TopicState> {
        (!self.was_just_saved).then(|| self.engine.state())
    }

    /// When to come back for the open window.
    fn next_window_end(&self, wall: Timestamp, fruitless: u32, has_unjudged: bool) -> Timestamp {
        let (window, pace) = (self.rules.window, self.options.pace);
        let end_after = |from| window_over_at(from, window, fruitless).plus(pace.idle_grace);
        if self.is_window_current() {
            // A visit that began just before a window's end may not have closed it.
            end_after(self.visit.began_on.max(wall.minus(window)))
        } else if has_unjudged && fruitless <= 1 {
            // Its timestamps may only trail the clock.
            end_after(wall).min(wall.plus(pace.rest))
        } else {
            end_after(wall)
        }
    }

    /// To be called straight after a checkpoint, so that no event is left in it.
    pub fn park(mut self, was_denied: bool) -> Parked {
        let (now, wall, pace) = (clock::now(), wall_clock(), self.options.pace);
        let (state, read) = (self.engine.state(), self.read());
        let reread = read.iter().map(|(id, next)| next - state.resume_from().get(id).unwrap_or(next)).sum();
        let is_fruitless = self.visit.is_for_window && reread > CHEAP_REREAD && is_short_of(&self.visit.judged, &read);
        let fruitless = if self.has_learned_a_block() { 0 } else { self.visit.fruitless + u32::from(is_fruitless) };

        let (mut outlook, is_held_up) = (self.engine.outlook(wall), self.is_held_up(now));
        let comes_back_at = is_held_up.then(|| wall.plus(pace.rest));
        outlook.event_at = outlook.event_at.into_iter().chain(comes_back_at).min();
        outlook.is_silent &= !is_held_up;
        outlook.silence = outlook.silence.filter(|_| !is_held_up);
        if let Some((heard_at, limit)) = outlook.silence.as_mut().filter(|(at, limit)| at.plus(*limit) < wall) {
            *heard_at = wall.plus(SILENCE_RETRY).minus(*limit);
        }
        let has_unjudged = is_short_of(state.reach(), &read);
        let window_over_at = self.next_window_end(wall, fruitless, has_unjudged);
        let past = Past {
            agenda: Agenda { outlook, window_over_at, rested_at: wall.plus(pace.rest), reread },
            parked_at: now,
            fields: self.field_count(),
            judged: state.reach().clone(),
            log_id: state.log_id().map(str::to_owned),
            memo: self.engine.memo(),
            fruitless,
            read,
        };
        let is_unfinished = self.visit.caught_up_at.is_none() && !is_held_up;
        let mut parked = Parked::new(self.status(now, was_denied));
        for (partition, cursor) in &self.cursors {
            let since = cursor.latest_end().filter(|end| end.offset >= cursor.next).map_or(now, |end| end.since);
            parked.ends.insert(*partition, End { offset: cursor.end.max(cursor.next), since });
        }
        (parked.past, parked.published, parked.meter) = (Some(past), self.published, self.meter);
        // The next visit will take them for new.
        parked.grew_at = has_unjudged.then_some(wall);
        parked.saved_at = self.saved_at.unwrap_or(now);
        if is_unfinished {
            parked.call();
        }
        parked
    }
}

fn is_short_of(offsets: &Offsets, goal: &Offsets) -> bool {
    offsets.iter().any(|(partition, next)| goal.get(partition).is_some_and(|goal| next < goal))
}
