//! The history's records, sorted by topic and kept as compact as they were written.

use std::collections::BTreeMap;

use super::TopicHistory;
use crate::access::Access;
use topicdrift_model::error::{Error, Result};
use topicdrift_trail::HistoryRecord;

/// Folded, a topic takes a hundred times the room, so it is done for one at a time.
#[derive(Debug, Default)]
pub struct Archive(BTreeMap<String, Vec<u8>>);

impl Archive {
    pub fn load(access: &Access, topic: Option<&str>) -> Result<Self> {
        let mut archive = Self::default();
        access.history(topic, &mut |record| {
            serde_json::to_writer(archive.0.entry(record.topic.clone()).or_default(), &record).map_err(bug)
        })?;
        Ok(archive)
    }

    pub fn topics(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// Empty for a topic that has no records.
    pub fn history(&self, topic: &str) -> Result<TopicHistory> {
        let json = self.0.get(topic).map_or(&[][..], Vec::as_slice);
        let records = serde_json::Deserializer::from_slice(json).into_iter::<HistoryRecord>();
        TopicHistory::fold(topic, records.collect::<serde_json::Result<_>>().map_err(bug)?)
    }
}

fn bug(why: serde_json::Error) -> Error {
    Error::new(format!("cannot hold a history record: {why}"), "please report this as a bug")
}
