//! Whole-engine tests: a made-up topic goes in, and its events are checked.

mod busy;
mod capture;
mod causes;
mod charts;
mod continuity;
mod decisions;
mod driving;
mod duplicates;
mod encodings;
mod expiry;
mod holds;
mod kinds;
mod layouts;
mod limits;
mod meanings;
mod packing;
mod payloads;
mod privacy;
mod pseudonyms;
mod quiet;
mod relations;
mod rules;
mod samples;
mod schemas;
mod sentences;
mod sources;
mod stateful_rules;
mod time;
mod upkeep;
mod user_reports;

use driving::Driving;
use fastrand::Rng;
use serde_json::{Value, json};

use topicdrift_config::{Config, TopicRules};
use topicdrift_decode::Catalog;
use topicdrift_engine::{Input, Survey, TopicEngine, TopicState};
use topicdrift_model::{DriftEvent, EventState, Header, Message, Position, Severity, Timestamp, TopicName};
use topicdrift_profile::{Profile, ProfileReport};
use topicdrift_state::{Stored, v2};

/// A Monday, at midnight.
const START: i64 = 1_772_409_600_000;
const HOUR: i64 = 3_600_000;
/// Windows of steady data with which most scenarios begin.
const STEADY: usize = 24;

/// A record before it is encoded.
struct Draft {
    value: Value,
    /// Sent in place of `value`. An inner `None` is a tombstone.
    raw: Option<Option<Vec<u8>>>,
    key: Option<String>,
    headers: Vec<Header>,
    partition: i32,
    time: i64,
}

impl Draft {
    fn remove(&mut self, key: &str) -> Value {
        self.value.as_object_mut().unwrap().remove(key).unwrap_or_default()
    }
}

/// A topic of orders in windows of an hour.
struct Topic {
    engine: TopicEngine,
    catalog: Catalog,
    config: String,
    random: Rng,
    offsets: [i64; 2],
    window: i64,
    per_window: i64,
    events: Vec<DriftEvent>,
}

fn name() -> TopicName {
    TopicName { cluster: None, topic: "orders".to_owned() }
}

/// `entry` is the rest of a YAML flow mapping, or several entries if it closes and reopens the braces.
fn rules(entry: &str) -> TopicRules {
    let window = Some(std::time::Duration::from_millis(HOUR as u64));
    Config::parse(&format!("topics: [{{match: '*', {entry}}}]"), "test").unwrap().rules_for("orders", window)
}

fn normal(random: &mut Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn words(random: &mut Rng, length: usize) -> String {
    (0..length).map(|_| random.lowercase()).collect()
}

fn order(random: &mut Rng) -> Value {
    json!({
        "id": format!("ord-{}", random.u64(1 << 40..1 << 41)),
        "status": pick(random, &["paid", "paid", "paid", "shipped", "refunded"]),
        "client": pick(random, &["web", "web", "android", "ios-7.1", "ios-7.2"]),
        "price": ((3.0 + 0.5 * normal(random)).exp() * 100.0).round() / 100.0,
        "shop": {"city": pick(random, &["Lyon", "Malmö", "Köln"]), "floor": random.u8(..3)},
    })
}

impl Topic {
    fn new(config: &str) -> Self {
        let catalog = Catalog::default();
        let mut engine = TopicEngine::new(name(), rules(config), catalog.clone(), TopicState::new(7));
        (0..2).for_each(|partition| assert_eq!(engine.open_partition(partition, 0), 0));
        Self {
            engine,
            catalog,
            config: config.to_owned(),
            random: Rng::with_seed(11),
            offsets: [0; 2],
            window: 0,
            per_window: 120,
            events: Vec::new(),
        }
    }

    fn steady(config: &str) -> Self {
        let mut topic = Self::new(config);
        topic.run(STEADY, |_, _| {});
        topic
    }

    fn run(&mut self, windows: usize, mut edit: impl FnMut(&mut Draft, &mut Rng)) -> &mut Self {
        for _ in 0..windows {
            for index in 0..self.per_window {
                let time = START + self.window * HOUR + index * HOUR / self.per_window;
                let value = order(&mut self.random);
                let mut draft =
                    Draft { value, raw: None, key: None, headers: Vec::new(), partition: (index % 2) as i32, time };
                edit(&mut draft, &mut self.random);
                self.send(draft);
            }
            self.window += 1;
        }
        self
    }

    fn send(&mut self, draft: Draft) {
        let offset = &mut self.offsets[draft.partition as usize];
        let position = Position { timestamp: Timestamp(draft.time), partition: draft.partition, offset: *offset };
        *offset += 1;
        let value = draft.raw.unwrap_or_else(|| Some(draft.value.to_string().into_bytes()));
        let key = draft.key.as_deref().map(str::as_bytes);
        self.engine.handle(Input::Record {
            message: &Message { position, key, value: value.as_deref(), headers: &draft.headers, damage: None },
            now: None,
        });
    }

    /// Every event so far, the open window's included.
    fn events(&mut self) -> &[DriftEvent] {
        (0..2).for_each(|partition| {
            self.engine.handle(Input::PartitionEnd { partition, end: self.offsets[partition as usize] })
        });
        self.engine.handle(Input::Idle);
        self.events.extend(self.engine.drain_events());
        &self.events
    }

    /// Each ticket or page, as "state severity kind path".
    fn loud(&mut self) -> Vec<String> {
        self.events().iter().filter(|event| event.severity > Severity::Log).map(brief).collect()
    }

    /// The one ticket or page that was raised.
    fn only_alert(&mut self) -> DriftEvent {
        let loud = self.loud();
        let alerts: Vec<_> = self
            .events
            .iter()
            .filter(|event| event.severity > Severity::Log && event.state != EventState::Resolved)
            .collect();
        assert_eq!(alerts.len(), 1, "{loud:?}");
        alerts[0].clone()
    }

    fn reloaded(&self) -> TopicState {
        Stored::decode(TopicState::VERSION, &self.engine.state().encode().unwrap()).unwrap()
    }

    /// What is stored, as plain MessagePack throughout, in which texts and hashes can be searched for.
    fn stored(&self) -> Vec<u8> {
        let stored: v2::TopicState = rmp_serde::from_slice(&self.engine.state().encode().unwrap()).unwrap();
        let mut out = rmp_serde::Serializer::new(Vec::new()).with_struct_map().with_human_readable();
        serde::Serialize::serialize(&stored, &mut out).unwrap();
        out.into_inner()
    }
}

fn quote_price(draft: &mut Draft, _: &mut Rng) {
    draft.value["price"] = draft.value["price"].to_string().into();
}

fn brief(event: &DriftEvent) -> String {
    format!(
        "{} {} {} {}",
        event.state,
        event.severity,
        event.kind,
        event.path.as_ref().map_or("-", |path| path.as_str())
    )
}

fn survey(config: &str, documents: impl IntoIterator<Item = String>) -> topicdrift_engine::Surveyed {
    let mut survey = Survey::new(rules(config));
    for (offset, document) in documents.into_iter().enumerate() {
        let position = Position { offset: offset as i64, timestamp: Timestamp(START), partition: 0 };
        survey.add(&Message::new(position, Some(document.as_bytes())));
    }
    survey.finish()
}

/// The profile as it comes back from a file.
fn saved(profile: &Profile) -> Profile {
    Profile::from_report(
        serde_json::from_str::<ProfileReport>(&serde_json::to_string(&profile.report()).unwrap()).unwrap(),
    )
    .unwrap()
}

fn report(documents: impl IntoIterator<Item = String>) -> Value {
    serde_json::to_value(survey("", documents).profile.report()).unwrap()
}
