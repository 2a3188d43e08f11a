//! Counts incidents by the highest severity that they reached, for a closing line and the exit code.

use std::{collections::BTreeMap, process::ExitCode};

use super::{DRIFT_FOUND, text};
use topicdrift_model::{DriftEvent, EventState, Severity};

#[derive(Default)]
pub struct IncidentCounts {
    /// Each open incident's severity.
    open: BTreeMap<String, Severity>,
    /// Indexed by severity.
    counts: [u64; 3],
}

impl IncidentCounts {
    pub fn add(&mut self, event: &DriftEvent) {
        if !matches!(event.state, EventState::Opened | EventState::Escalated) {
            self.open.remove(&event.incident);
            return;
        }
        if let Some(before) = self.open.insert(event.incident.clone(), event.severity) {
            self.counts[before as usize] -= 1;
        }
        self.counts[event.severity as usize] += 1;
    }

    pub fn has_alerts(&self) -> bool {
        self.counts[Severity::Ticket as usize] + self.counts[Severity::Page as usize] > 0
    }

    pub fn exit_code(&self) -> ExitCode {
        if self.has_alerts() { DRIFT_FOUND } else { 0 }.into()
    }

    /// Such as `1 page, 2 tickets`, or `None` if there was no incident.
    pub fn findings(&self) -> Option<String> {
        let counts = self.counts.iter().zip(["log event", "ticket", "page"]).rev().filter(|(count, _)| **count > 0);
        let parts: Vec<String> = counts.map(|(count, noun)| text::counted(*count, noun)).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }
}
