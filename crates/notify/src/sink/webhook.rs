//! Each event as it was published, as a CloudEvent in binary mode.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{
    Notification, SendResult, Sink,
    endpoint::{HttpEndpoint, reveal},
};
use topicdrift_config::Secret;
use topicdrift_model::{Timestamp, error::Result};

/// What the HTTP binding of CloudEvents escapes in a header, beside all that is not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

pub struct Webhook(HttpEndpoint);

impl Webhook {
    pub fn new(url: &Secret, headers: &BTreeMap<String, Secret>) -> Result<Self> {
        HttpEndpoint::new(&reveal(url, "url")?, headers).map(Self)
    }
}

impl Sink for Webhook {
    fn send(&mut self, notifications: &[Notification], _: Timestamp) -> SendResult {
        notifications.iter().try_for_each(|Notification { event, link, .. }| {
            let header =
                |(name, value): (_, String)| (format!("ce-{name}"), utf8_percent_encode(&value, ESCAPED).to_string());
            let mut headers: Vec<(String, String)> = event.cloud_attributes().map(header).into();
            headers.extend(link.iter().map(|link| ("link".to_owned(), format!("<{link}>; rel=\"alternate\""))));
            self.0.post(event, &headers)
        })
    }
}
