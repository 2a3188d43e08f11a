//! A Slack incoming webhook. All that waits goes as one message.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde_json::{Value, json};

use super::{
    Notification, Pacing, SendResult, Sink, clipped,
    endpoint::{Blame, HttpEndpoint, reveal},
    explain_command,
};
use topicdrift_config::{Secret, is_web_address};
use topicdrift_model::{EventState, Timestamp, error::Result};
use topicdrift_query::view::words::counted;

const DEFAULT_LULL: Duration = Duration::from_secs(10);
/// Slack takes about one message a second.
const GAP: Duration = Duration::from_secs(1);
const MAX_BATCH: usize = 2_000;
/// Up to this many incidents are told in full, and more get a line each.
const MAX_IN_FULL: usize = 5;
const MAX_SECTION_CHARS: usize = 3_000;
/// Slack has been seen to refuse blocks of about 13,000 characters in all.
const MAX_LIST_CHARS: usize = 10_000;
const MAX_SUMMARY_CHARS: usize = 900;
const MIN_LINE_CHARS: usize = 80;
const MAX_LINE_CHARS: usize = 300;
const MAX_LINK_BYTES: usize = 400;

pub struct Slack {
    endpoint: HttpEndpoint,
    group_wait: Duration,
}

impl Slack {
    pub fn new(url: &Secret, group_wait: Option<Duration>) -> Result<Self> {
        Ok(Self {
            endpoint: HttpEndpoint::new(&reveal(url, "url")?, &BTreeMap::new())?.with_blame(blame),
            group_wait: group_wait.unwrap_or(DEFAULT_LULL),
        })
    }
}

impl Sink for Slack {
    fn pacing(&self) -> Pacing {
        Pacing { batch: MAX_BATCH, group_wait: self.group_wait, gap: GAP, repeat: None, is_chat: true }
    }

    fn send(&mut self, notifications: &[Notification], _: Timestamp) -> SendResult {
        self.endpoint.post(&message(notifications), &[])
    }
}

fn blame(answer: &str) -> Option<Blame> {
    match answer.trim() {
        "invalid_token" | "no_service" | "no_team" | "user_not_found" => Some(Blame::Setting("url")),
        "invalid_blocks" | "invalid_blocks_format" => Some(Blame::Message),
        _ => None,
    }
}

fn message(notifications: &[Notification]) -> Value {
    let mut notifications: Vec<&Notification> = notifications.iter().collect();
    // The worst first, but one incident's events in their order.
    let mut rank = BTreeMap::new();
    for notification in &notifications {
        let worst = rank.entry(&notification.event.incident).or_default();
        *worst = Some(notification.event.severity).filter(|_| notification.is_firing).max(*worst);
    }
    notifications.sort_by_key(|notification| {
        (Reverse(rank[&notification.event.incident]), &notification.event.topic, &notification.event.incident)
    });
    let headline = match notifications[..] {
        [only] => format!("{} on {}: {}", news(only), only.event.topic, only.event.summary),
        _ => tally(&notifications),
    };
    let headline = escaped(&headline, MAX_SUMMARY_CHARS);
    let mut blocks = Vec::new();
    if notifications.len() > 1 {
        blocks.push(json!({"type": "section", "text": markup(&format!("*{headline}*"))}));
    }
    if notifications.len() <= MAX_IN_FULL {
        blocks.extend(notifications.iter().flat_map(|notification| in_full(notification)));
    } else {
        blocks.extend(listed(&notifications));
    }
    json!({"text": headline, "mrkdwn": false, "unfurl_links": false, "blocks": blocks})
}

/// Such as `Ticket opened`.
fn news(Notification { event, is_firing, .. }: &Notification) -> String {
    let what = match event.state {
        EventState::Opened | EventState::Escalated if !is_firing => "passed to another owner".to_owned(),
        EventState::Opened if event.decision.is_some() => "no longer muted".to_owned(),
        state => state.to_string(),
    };
    let severity = event.severity.to_string();
    format!("{}{} {what}", severity[..1].to_uppercase(), &severity[1..])
}

/// Such as `1 page and 39 tickets opened, 2 incidents closed or muted on 41 topics`.
fn tally(notifications: &[&Notification]) -> String {
    let mut firing = BTreeMap::<_, BTreeSet<_>>::new();
    for Notification { event, .. } in notifications.iter().filter(|notification| notification.is_firing) {
        firing.entry(Reverse(event.severity)).or_default().insert(&event.incident);
    }
    let opened: Vec<String> =
        firing.iter().map(|(severity, all)| counted(all.len() as u64, &severity.0.to_string())).collect();
    let ended = notifications.iter().filter(|notification| !notification.is_firing).count();
    let parts = [
        (!opened.is_empty()).then(|| format!("{} opened", opened.join(" and "))),
        (ended > 0).then(|| format!("{} closed or muted", counted(ended as u64, "incident"))),
    ];
    let topics: BTreeSet<&str> = notifications.iter().map(|notification| notification.event.topic.as_str()).collect();
    format!(
        "{} on {}",
        parts.into_iter().flatten().collect::<Vec<_>>().join(", "),
        counted(topics.len() as u64, "topic")
    )
}

fn in_full(notification: &Notification) -> [Value; 2] {
    let event = &notification.event;
    let mut text = format!("{} on {}\n", news(notification), event.topic) + &escaped(&event.summary, MAX_SUMMARY_CHARS);
    if let Some(decision) = &event.decision {
        let until = decision.until.filter(|_| event.state == EventState::Muted).map(|until| format!(", until {until}"));
        let reason = decision.reason.as_ref().map(|reason| format!(": {reason}"));
        let line = format!(
            "{} by {}{}{}",
            decision.action,
            decision.by,
            until.unwrap_or_default(),
            reason.unwrap_or_default()
        );
        text += &format!("\n{}", escaped(&line, MAX_LINE_CHARS));
    }
    let facts: Vec<&str> = event.cluster.iter().chain(&event.owners).map(String::as_str).collect();
    let facts = escaped(&format!("{} · {}", event.kind, facts.join(" · ")), MAX_LINE_CHARS);
    let links = [link(notification.link.as_deref(), "Open the incident"), link(event.runbook.as_deref(), "Runbook")];
    let command = format!("`{}`", escaped(&explain_command(event), MAX_LINE_CHARS));
    let actions: Vec<String> = links.into_iter().flatten().chain([command]).collect();
    [
        json!({"type": "section", "text": plain(&text)}),
        json!({"type": "context", "elements": [plain(&facts), markup(&actions.join(" · "))]}),
    ]
}

/// A line for each, shorter when there are more, and a count of those for which there is no room.
fn listed(notifications: &[&Notification]) -> Vec<Value> {
    let width = (MAX_LIST_CHARS / notifications.len() - 1).clamp(MIN_LINE_CHARS, MAX_LINE_CHARS);
    let shown = &notifications[..notifications.len().min(MAX_LIST_CHARS / (width + 1))];
    let line = |notification: &&Notification| {
        let event = &notification.event;
        escaped(
            &format!("• {} {} ({}): {}", event.topic, event.incident, news(notification).to_lowercase(), event.summary),
            width,
        )
    };
    let lines: Vec<String> = shown.iter().map(line).collect();
    let sections = lines.chunks(MAX_SECTION_CHARS / (width + 1)).map(|lines| plain(&lines.join("\n")));
    let more = (shown.len() < notifications.len()).then(|| format!("and {} more", notifications.len() - shown.len()));
    let home = notifications[0].link.as_deref().and_then(|link| Some(link.rsplit_once("incidents/")?.0));
    let footer: Vec<String> =
        more.into_iter().chain(link(home, "All open incidents")).chain(["`topicdrift events --open`".into()]).collect();
    let footer = json!({"type": "context", "elements": [markup(&footer.join(" · "))]});
    sections.map(|text| json!({"type": "section", "text": text})).chain([footer]).collect()
}

/// Producers choose field names and values, so those go only where Slack applies no formatting.
fn plain(text: &str) -> Value {
    json!({"type": "plain_text", "text": text, "emoji": false})
}

fn markup(text: &str) -> Value {
    json!({"type": "mrkdwn", "text": text, "verbatim": true})
}

fn link(address: Option<&str>, text: &str) -> Option<String> {
    let address = address.filter(|address| address.len() <= MAX_LINK_BYTES && is_web_address(address))?;
    Some(format!("<{}|{text}>", escaped(&address.replace('|', "%7C"), MAX_SECTION_CHARS)))
}

/// One line, of at most `limit` characters with its escapes.
fn escaped(text: &str, limit: usize) -> String {
    let text = clipped(&text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), limit);
    match text.rsplit_once('&') {
        Some((whole, cut)) if !cut.contains(';') => format!("{whole}…"),
        _ => text,
    }
}
