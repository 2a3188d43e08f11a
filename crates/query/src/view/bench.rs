//! The trail benchmark's way in. It exists only under the `bench` feature, and is no part of the supported interface.

use std::{path::Path, time::Duration};

use topicdrift_config::Config;
use topicdrift_engine::{Input, TopicEngine, TopicState};
use topicdrift_kafka::{self as kafka, Cluster, Connection, OwnTopics, shard_of};
use topicdrift_model::{Message, Position, Timestamp, TopicName};
use topicdrift_state::record::TopicUpdate;
use topicdrift_store::{Role, Store};
use topicdrift_trail::{HistoryRecord, TrailOutput, stored_size};

const PARTITIONS: i64 = 6;
const NAME_STEM: &str = "shop.public.orders_";

/// The history of one topic, as the service would write it while the messages come.
#[doc(hidden)]
pub struct TrailForBenchmark {
    engine: TopicEngine,
    sent: i64,
    records: Vec<HistoryRecord>,
}

impl TrailForBenchmark {
    pub fn new(window: Duration) -> Self {
        let name = TopicName { cluster: Some("5L6g3nShT-eMCtK--X86sw".to_owned()), topic: format!("{NAME_STEM}0000") };
        let engine = TopicEngine::new(
            name,
            Config::default().rules_for("", Some(window)),
            Default::default(),
            TopicState::new(1),
        );
        Self { engine, sent: 0, records: Vec::new() }
    }

    /// Takes a message at the moment that it is sent, and then a checkpoint.
    pub fn add(&mut self, millis: i64, value: &[u8]) {
        let (partition, offset) = ((self.sent % PARTITIONS) as i32, 1_000_000_000 + self.sent / PARTITIONS);
        let position = Position { timestamp: Timestamp(millis), partition, offset };
        self.engine.handle(Input::Record { message: &Message::new(position, Some(value)), now: None });
        self.engine.handle(Input::Checkpoint { now: position.timestamp, is_final: false });
        self.records.extend(TopicUpdate::with_effects(NAME_STEM, self.engine.drain_effects()).trail.records);
        self.sent += 1;
    }

    /// How many records there are, and their bytes in Kafka without compression.
    pub fn size(&self) -> (usize, usize) {
        (self.records.len(), self.records.iter().map(stored_size).sum())
    }

    /// Stores the history as that of `topics` topics, and returns the name of one.
    pub fn copy_to_directory(&self, topics: usize, directory: &Path) -> String {
        let store = Store::open(directory, &Role::Primary { cluster_id: None }).unwrap();
        for topic in names().take(topics) {
            let records = self.records.iter().map(|record| renamed(record, &topic)).collect();
            let trail = TrailOutput { records, ..TrailOutput::default() };
            store.commit(&mut [TopicUpdate { trail, ..TopicUpdate::new(&topic) }], Vec::new()).unwrap();
        }
        names().next().unwrap()
    }

    /// The same in one partition of the history topic, where their records lie interleaved.
    pub fn copy_to_kafka(&self, topics: usize, broker: &str, prefix: &str) -> String {
        let connection = Connection::new([("bootstrap.servers".to_owned(), broker.to_owned())]).unwrap();
        let own = OwnTopics::new(prefix);
        let shards = own.ensure(&Cluster::connect(&connection).unwrap()).unwrap();
        let topics: Vec<String> = names().filter(|topic| shard_of(topic, shards) == 0).take(topics).collect();
        for some in self.records.chunks(200) {
            let copies = some.iter().flat_map(|record| topics.iter().map(|topic| renamed(record, topic)));
            let encoded = copies.map(|record| (0, (record.topic.clone(), serde_json::to_vec(&record).ok())));
            kafka::send(&connection, &own.history, &encoded.collect::<Vec<_>>()).unwrap();
        }
        topics[0].clone()
    }
}

fn names() -> impl Iterator<Item = String> {
    (0..).map(|number| format!("{NAME_STEM}{number:04}"))
}

fn renamed(record: &HistoryRecord, topic: &str) -> HistoryRecord {
    HistoryRecord { topic: topic.to_owned(), ..record.clone() }
}
