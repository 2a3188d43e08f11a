//! An event's CloudEvents attributes, which Kafka and HTTP both carry as headers.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::DriftEvent;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Text as one step of a URL's path, or one value of its query.
pub fn url_escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

impl DriftEvent {
    /// All come from the event alone, so that a replay gives the same.
    pub fn cloud_attributes(&self) -> [(&'static str, String); 6] {
        [
            ("specversion", "1.0".to_owned()),
            ("id", self.id.clone()),
            ("source", format!("/topicdrift/{}", url_escaped(self.cluster.as_deref().unwrap_or_default()))),
            ("type", format!("topicdrift.incident.{}", self.state)),
            ("subject", self.topic.clone()),
            ("time", self.decision.as_ref().map_or(self.window.end, |decision| decision.at).to_string()),
        ]
    }
}
