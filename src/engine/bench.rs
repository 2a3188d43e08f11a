//! The benchmark's way in. It exists only under the `bench` feature, and is no part of the supported interface.

use super::TopicEngine;
use crate::{
    config::Config,
    model::{Message, Position, Timestamp, TopicName},
};

/// Windows, profiles and judges `lines`, and returns how many were profiled.
#[doc(hidden)]
pub fn watch_for_benchmark(lines: &[&[u8]], per_window: usize) -> u64 {
    let rules = Config::default().rules_for("bench", None);
    let width = rules.window.as_millis() as i64;
    let mut engine = TopicEngine::new(TopicName { cluster: None, topic: "bench".to_owned() }, rules, 0);
    for (offset, line) in (0..).zip(lines) {
        let position = Position { timestamp: Timestamp(offset * width / per_window as i64), partition: 0, offset };
        engine.push(&Message { position, key: None, value: Some(line), headers: &[] }, None);
    }
    engine.mark_idle(0, lines.len() as i64);
    engine.judge_open_window();
    engine.progress().messages - engine.progress().undecodable
}
