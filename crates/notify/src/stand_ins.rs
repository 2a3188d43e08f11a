//! What PagerDuty and Slack answer to a request's body, going by their documentation.

use serde_json::Value;

/// A status and a body.
pub type Verdict = (u16, String);

fn has_up_to(limit: usize, text: &Value) -> bool {
    text.as_str().is_some_and(|text| (1..=limit).contains(&text.chars().count()))
}

fn is_one_of(allowed: &[&str], text: &Value) -> bool {
    allowed.iter().any(|word| text == word)
}

/// `POST /v2/enqueue` of the Events API v2.
pub fn pagerduty(body: &Value) -> Verdict {
    let payload = &body["payload"];
    let is_trigger = body["event_action"] == "trigger"
        && has_up_to(1_024, &payload["summary"])
        && payload["source"].is_string()
        && is_one_of(&["critical", "error", "warning", "info"], &payload["severity"])
        && body["links"].as_array().into_iter().flatten().all(|link| link["href"].is_string());
    let is_valid = (is_trigger || is_one_of(&["acknowledge", "resolve"], &body["event_action"]))
        && has_up_to(32, &body["routing_key"])
        && has_up_to(255, &body["dedup_key"])
        && body.to_string().len() <= 512_000;
    if is_valid { (202, r#"{"status":"success"}"#.into()) } else { (400, r#"{"status":"invalid event"}"#.into()) }
}

/// An incoming webhook.
pub fn slack(body: &Value) -> Verdict {
    let is_text = |text: &Value| is_one_of(&["plain_text", "mrkdwn"], &text["type"]) && has_up_to(3_000, &text["text"]);
    let is_block = |block: &Value| match (block["type"].as_str(), block["elements"].as_array()) {
        (Some("section"), None) => is_text(&block["text"]),
        (Some("context"), Some(elements)) => (1..=10).contains(&elements.len()) && elements.iter().all(is_text),
        _ => false,
    };
    let blocks = body["blocks"].as_array().map(Vec::as_slice).unwrap_or_default();
    if !has_up_to(4_000, &body["text"]) {
        return (400, "no_text".into());
    }
    if blocks.len() <= 50 && blocks.iter().all(is_block) { (200, "ok".into()) } else { (400, "invalid_blocks".into()) }
}
