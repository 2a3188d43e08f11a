//! What is stored for the sake of notifications.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Entry;
use crate::model::{DriftEvent, EventState, Phase};

/// On the event topic, it marks an event that `Entry::is_catching_up`.
pub const CATCH_UP_HEADER: &str = "topicdrift_catching_up";

/// How far a receiver has got in each partition of the events. A data directory has one.
pub type Bookmark = BTreeMap<i32, Place>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Every event before this is dealt with, but for those listed.
    pub next: i64,
    /// They wait for their topic to catch up, and have not been sent.
    pub held: Vec<i64>,
    /// They were held, and are now to be sent whatever follows them.
    pub released: Vec<i64>,
}

impl Place {
    pub fn at(next: i64) -> Self {
        Self { next, ..Self::default() }
    }

    pub fn first_needed(&self) -> i64 {
        self.held.iter().chain(&self.released).copied().fold(self.next, i64::min)
    }
}

/// An event in a primary store's log. It can also be read as a plain `DriftEvent`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LoggedEvent {
    #[serde(flatten)]
    pub event: DriftEvent,
    pub is_catching_up: bool,
}

impl Entry<'_> {
    /// Whether one of its events comes from a backlog, further on in which the incident may well be over.
    pub fn is_catching_up(&self, event: &DriftEvent) -> bool {
        let is_same = |other: &DriftEvent| other.incident == event.incident;
        self.status.as_ref().is_some_and(|status| status.state == Phase::Lagging && status.open.iter().any(is_same))
            || self.events.iter().any(|other| is_same(other) && other.state == EventState::Resolved)
    }
}
