//! For an owner that drops a topic's engine between visits: what to keep beside the state, and when to come back.

use std::time::Duration;

use super::{Progress, TopicEngine, TopicState};
use topicdrift_model::{EventState, Offsets, Span, Timestamp};

/// What a restart may forget, though forgetting it at every visit would be wrong.
#[derive(Debug, Clone, Copy, Default)]
pub struct Memo {
    /// Without the open block, which will be counted again.
    progress: Progress,
    keys_held_since: Option<Timestamp>,
}

/// What will happen by the wall clock, even if no record comes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Outlook {
    /// A mute or a gap ends.
    pub event_at: Option<Timestamp>,
    /// The trail has something to write, or to expire.
    pub trail_at: Timestamp,
    /// When the topic was last heard, and how long a silence is then worth reporting.
    pub silence: Option<(Timestamp, Duration)>,
    /// A silence has been reported, which the next record ends.
    pub is_silent: bool,
}

impl TopicState {
    /// The first record of the open block, in each partition.
    pub fn resume_from(&self) -> &Offsets {
        &self.resume_from
    }
}

impl TopicEngine {
    /// In all event types.
    pub fn field_count(&self) -> usize {
        self.state.baseline.path_count().max(self.block.profiler.paths())
    }

    pub fn open_window(&self) -> Option<Span> {
        self.windows.open()
    }

    pub fn memo(&self) -> Memo {
        let (all, block) = (self.progress, &self.block);
        let (read, undecodable, _) = block.profiler.legibility();
        let tombstones = block.profiler.messages() - read - undecodable;
        let progress = Progress {
            messages: all.messages.saturating_sub(block.profiler.messages()),
            tombstones: all.tombstones.saturating_sub(tombstones),
            undecodable: all.undecodable.saturating_sub(undecodable),
            late: all.late.saturating_sub(block.late),
            windows: all.windows.saturating_sub(block.windows),
            learning: None,
        };
        Memo { progress, keys_held_since: block.trail.holding_since }
    }

    /// To be called before the first record.
    pub fn recall(&mut self, memo: Memo) {
        (self.progress, self.block.trail.holding_since) = (memo.progress, memo.keys_held_since);
    }

    /// The newest record had come by `time`, though it was read later.
    pub fn date_newest_record(&mut self, time: Timestamp) {
        self.state.silence.backdate(time);
    }

    /// A record came at `time`, and can no longer be read.
    pub fn note_unread_record(&mut self, time: Timestamp) {
        self.state.silence.postdate(time);
    }

    pub fn outlook(&self, now: Timestamp) -> Outlook {
        let state = &self.state;
        let muted = state.incidents.open_events().into_iter().filter(|event| event.state == EventState::Muted);
        let notes = muted.filter_map(|event| event.decision).chain(self.mutes().into_iter().map(|mute| mute.decision));
        Outlook {
            event_at: notes.filter_map(|note| note.until).chain(state.continuity.gaps_end_at()).min(),
            trail_at: state.trail.due_at(&self.block.trail, now),
            silence: state.silence.pending(&self.rules, state.clock.still_learning().is_some()),
            is_silent: state.silence.is_reported(),
        }
    }
}
