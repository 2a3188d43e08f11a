//! Published records for tests that need no engine.

use serde_json::json;

use super::{DriftEvent, EventState, Phase, Severity, TopicStatus};

/// On the topic `orders`, which `checkout` owns.
pub fn event(incident: &str, state: EventState, severity: Severity) -> DriftEvent {
    let event = json!({
        "schema_version": 1, "id": format!("{incident}-{state}"), "incident": incident, "state": state,
        "severity": severity, "kind": "type_changed", "cluster": "prod-eu", "topic": "orders", "part": "value",
        "path": "price_cents", "window": {"start": "2026-03-04T10:00:00Z", "end": "2026-03-04T10:05:00Z"},
        "summary": "price_cents: 4.1% of values are now strings", "baseline": {}, "observed": {}, "related": [],
        "owners": ["checkout"], "labels": {},
    });
    serde_json::from_value(event).unwrap()
}

pub fn status(topic: &str, state: Phase, open: impl Into<Vec<DriftEvent>>) -> TopicStatus {
    let status = json!({
        "schema_version": 1, "topic": topic, "state": state, "open": open.into(), "judged_through": {},
        "updated_at": "2026-03-04T10:05:00Z",
    });
    serde_json::from_value(status).unwrap()
}
