//! PagerDuty's Events API v2.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Notification, SendResult, Sink, clipped,
    endpoint::{Blame, HttpEndpoint, reveal},
    explain_command,
};
use topicdrift_config::{Secret, is_web_address};
use topicdrift_model::{DriftEvent, EventState, Severity, Timestamp, error::Result};

const DEFAULT_URL: &str = "https://events.pagerduty.com/v2/enqueue";
const MAX_SUMMARY_CHARS: usize = 1_024;
/// Keeps a whole `dedup_key` within PagerDuty's 255 characters.
const MAX_TOPIC_CHARS: usize = 200;
/// PagerDuty takes events of up to 512 kB.
const MAX_DETAILS_BYTES: usize = 400_000;

pub struct PagerDuty {
    endpoint: HttpEndpoint,
    routing_key: String,
}

impl PagerDuty {
    pub fn new(routing_key: &Secret, url: Option<&Secret>) -> Result<Self> {
        let url = url.map_or(Ok(DEFAULT_URL.to_owned()), |url| reveal(url, "url"))?;
        Ok(Self {
            endpoint: HttpEndpoint::new(&url, &BTreeMap::new())?.with_blame(blame),
            routing_key: reveal(routing_key, "routing_key")?,
        })
    }

    fn enqueue(&self, action: &str, event: &DriftEvent, mut body: Value) -> SendResult {
        let topic: String = event.topic.chars().take(MAX_TOPIC_CHARS).collect();
        body["routing_key"] = self.routing_key.as_str().into();
        body["event_action"] = action.into();
        body["dedup_key"] = format!("topicdrift/{topic}/{}", event.incident).into();
        self.endpoint.post(&body, &[])
    }
}

impl Sink for PagerDuty {
    fn send(&mut self, notifications: &[Notification], _: Timestamp) -> SendResult {
        notifications.iter().try_for_each(|notification| {
            // A second trigger only adds to the log of an open alert, so a ticket that became a page would wake nobody.
            // After a restart, all that is known of what went before may be this very event.
            let is_milder = |before: &DriftEvent| {
                before.severity < notification.event.severity || before.id == notification.event.id
            };
            let has_worsened = notification.event.state == EventState::Escalated
                && notification.replaces.as_ref().is_some_and(is_milder);
            if has_worsened || !notification.is_firing {
                self.enqueue("resolve", &notification.event, json!({}))?;
            }
            if notification.is_firing {
                self.enqueue("trigger", &notification.event, trigger(notification))
            } else {
                Ok(())
            }
        })
    }
}

/// A wrong key gets a 400 as a bad event does: as `Invalid routing key`, or with `routing_key` among its `errors`.
fn blame(answer: &str) -> Option<Blame> {
    if answer.to_lowercase().replace('_', " ").contains("routing key") {
        return Some(Blame::Setting("routing_key"));
    }
    let answer: Value = serde_json::from_str(answer).ok()?;
    // The older Events API, at a wrong `url`, says the same of an event with no service key.
    let names_key = answer["errors"].to_string().to_lowercase().replace('_', " ").contains("service key");
    (answer["status"] == "invalid event").then_some(if names_key { Blame::Setting("url") } else { Blame::Message })
}

fn trigger(Notification { event, link, .. }: &Notification) -> Value {
    let severity = match event.severity {
        Severity::Page => "critical",
        Severity::Ticket => "warning",
        Severity::Log => "info",
    };
    let mut details = Some(json!(event)).filter(|all| all.to_string().len() <= MAX_DETAILS_BYTES).unwrap_or_default();
    details["explain"] = explain_command(event).into();
    let links = [(link, "The incident"), (&event.runbook, "Runbook")].into_iter().filter_map(|(href, text)| {
        Some(json!({"href": href.as_ref().filter(|href| is_web_address(href))?, "text": text}))
    });
    let mut payload = json!({
        "summary": clipped(&format!("{}: {}", event.topic, event.summary), MAX_SUMMARY_CHARS),
        "source": event.topic,
        "severity": severity,
        "class": event.kind,
        "custom_details": details,
    });
    let optional = [("component", event.path.as_ref().map(|path| path.as_str())), ("group", event.cluster.as_deref())];
    for (key, text) in optional.into_iter().filter_map(|(key, text)| Some((key, text?))) {
        payload[key] = clipped(text, MAX_TOPIC_CHARS).into();
    }
    json!({"client": "topicdrift", "payload": payload, "links": links.collect::<Vec<_>>()})
}
