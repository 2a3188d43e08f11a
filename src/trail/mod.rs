//! The paper trail: which signatures each field had on each day, and the topic's daily profiles.

mod daily;
mod day;
mod record;

pub use daily::{DailyProfile, Period};
pub use day::Day;
pub use record::{Entry, HISTORY_SCHEMA_VERSION, HistoryRecord};

/// What is to be written together with a topic's state.
#[derive(Debug, Clone, Default)]
pub struct TrailOutput {
    /// To be appended in this order.
    pub records: Vec<HistoryRecord>,
    /// Each replaces the one with its key.
    pub profiles: Vec<DailyProfile>,
    /// Keys of profiles to delete.
    pub expired: Vec<String>,
}

impl TrailOutput {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.profiles.is_empty() && self.expired.is_empty()
    }
}
