//! Made-up records go through the engine, and the trail that it writes is folded and checked.

mod profiles;
mod restarts;
mod signatures;

use std::collections::BTreeMap;

use serde_json::Value;

use super::TopicHistory;
use topicdrift_config::{Config, TopicRules};
use topicdrift_engine::{Input, TopicEngine, TopicState};
use topicdrift_model::{Message, Position, Timestamp, TopicName};
use topicdrift_state::{Stored, record::TopicUpdate};
use topicdrift_trail::{DailyProfile, Day, HistoryRecord};

/// Monday, 2 March 2026, at midnight.
const START: i64 = 1_772_409_600_000;
const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

/// One partition, an engine, and all that it has written.
struct Topic {
    engine: TopicEngine,
    config: String,
    log: Vec<(i64, Vec<u8>)>,
    records: Vec<HistoryRecord>,
    profiles: BTreeMap<String, DailyProfile>,
    /// The state, as of the last checkpoint that wrote anything.
    saved: Vec<u8>,
    now: Timestamp,
}

fn name() -> TopicName {
    TopicName { cluster: Some("test".to_owned()), topic: "orders".to_owned() }
}

fn rules(entry: &str) -> TopicRules {
    Config::parse(&format!("topics: [{{match: '*', window: 1h, {entry}}}]"), "test").unwrap().rules_for("orders", None)
}

fn day(number: i64) -> Day {
    Day::of(Timestamp(START + number * DAY))
}

impl Topic {
    fn new(config: &str) -> Self {
        let mut engine = TopicEngine::new(name(), rules(config), Default::default(), TopicState::new(7));
        engine.handle(Input::Partition { partition: 0, first_offset: 0 });
        let saved = engine.state().encode().unwrap();
        let (log, records, profiles) = Default::default();
        Self { engine, config: config.to_owned(), log, records, profiles, saved, now: Timestamp(START + 1000 * DAY) }
    }

    /// `time` counts from `START`.
    fn send(&mut self, time: i64, value: &Value) -> &mut Self {
        self.send_bytes(time, value.to_string().into_bytes())
    }

    fn send_bytes(&mut self, time: i64, value: Vec<u8>) -> &mut Self {
        self.log.push((START + time, value));
        self.push(self.log.len() - 1);
        self
    }

    fn push(&mut self, offset: usize) {
        let (time, value) = &self.log[offset];
        let position = Position { timestamp: Timestamp(*time), partition: 0, offset: offset as i64 };
        self.engine.handle(Input::Record { message: &Message::new(position, Some(value)), now: None });
    }

    /// As the service does when the topic is at its end.
    fn idle(&mut self) -> &mut Self {
        self.engine.handle(Input::PartitionEnd { partition: 0, end: self.log.len() as i64 });
        self.engine.handle(Input::Idle);
        self
    }

    fn checkpoint(&mut self, is_final: bool) -> &mut Self {
        self.engine.handle(Input::Checkpoint { now: self.now, is_final });
        let output = TopicUpdate::with_effects("orders", self.engine.drain_effects()).trail;
        if !output.is_empty() {
            self.saved = self.engine.state().encode().unwrap();
        }
        let as_published =
            |record| serde_json::from_slice::<HistoryRecord>(&serde_json::to_vec(record).unwrap()).unwrap();
        self.records.extend(output.records.iter().map(as_published));
        self.profiles.extend(output.profiles.into_iter().map(|profile| (profile.key(), profile)));
        output.expired.iter().for_each(|key| assert!(self.profiles.remove(key).is_some(), "{key}"));
        self
    }

    fn crash(&mut self) -> &mut Self {
        self.engine = TopicEngine::new(
            name(),
            rules(&self.config),
            Default::default(),
            Stored::decode(topicdrift_engine::TopicState::VERSION, &self.saved).unwrap(),
        );
        self.engine.handle(Input::Partition { partition: 0, first_offset: 0 });
        (self.engine.next_offset(0) as usize..self.log.len()).for_each(|offset| self.push(offset));
        self
    }

    fn history(&self) -> TopicHistory {
        TopicHistory::fold("orders", self.records.clone()).unwrap()
    }

    fn finish(&mut self) -> TopicHistory {
        self.idle().checkpoint(true).history()
    }

    /// All that was written to the history and the profiles.
    fn written(&self) -> String {
        let reports = Vec::from_iter(self.profiles.iter().map(|(key, profile)| (key, &profile.report)));
        serde_json::json!([self.records, reports]).to_string()
    }
}

/// Such as `refund:number 0-2 ended`, with the days counted from `START`.
fn intervals(history: &TopicHistory, path: &str) -> Vec<String> {
    let of_path = history.intervals().into_iter().filter(|interval| interval.series.field.path.as_str() == path);
    let spelled = of_path.map(|interval| {
        let [first, last] = [interval.first_seen(), interval.last_seen()].map(|time| (time.0 - START).div_euclid(DAY));
        let segment = interval.series.segment.as_ref().map(|name| format!("{name}:")).unwrap_or_default();
        let ending = if interval.rows[0].effective_to.is_some() { " ended" } else { "" };
        format!("{segment}{} {first}-{last}{ending}", interval.series.signature)
    });
    spelled.collect()
}
