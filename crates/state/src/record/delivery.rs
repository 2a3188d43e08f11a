//! What is stored for the sake of notifications.

use super::{Place, TopicUpdate};
use topicdrift_model::{DriftEvent, EventState, Phase};

/// On the event topic, it marks an event that `TopicUpdate::is_catching_up`.
pub const CATCH_UP_HEADER: &str = "topicdrift_catching_up";

impl Place {
    pub fn at(next: i64) -> Self {
        Self { next, ..Self::default() }
    }

    pub fn first_needed(&self) -> i64 {
        self.held.iter().chain(&self.released).copied().fold(self.next, i64::min)
    }
}

impl TopicUpdate<'_> {
    /// Whether one of its events comes from a backlog, further on in which the incident may well be over.
    pub fn is_catching_up(&self, event: &DriftEvent) -> bool {
        let is_same = |other: &DriftEvent| other.incident == event.incident;
        self.status.as_ref().is_some_and(|status| status.state == Phase::Lagging && status.open.iter().any(is_same))
            || self.events.iter().any(|other| is_same(other) && other.state == EventState::Resolved)
    }
}
