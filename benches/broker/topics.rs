//! Creates, fills and deletes the benchmark's topics.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};

use rdkafka::{
    ClientConfig,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication, TopicResult},
    client::DefaultClientContext,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode},
    producer::{BaseProducer, BaseRecord, Producer},
};

use crate::Result;

const PATIENCE: Duration = Duration::from_secs(120);
/// topicdrift's default.
const WINDOW_MILLIS: i64 = 300_000;

#[derive(clap::Args)]
pub struct Fill {
    file: PathBuf,
    topics: Vec<String>,
    #[arg(long)]
    partitions: i32,
    /// For each topic
    #[arg(long)]
    messages: i64,
    /// Times are evenly spaced, with this many in five minutes, and end now
    #[arg(long)]
    per_window: i64,
    #[arg(long, default_value = "none")]
    compression: String,
}

impl Fill {
    /// Gives the bytes of the values. The readers check that all arrived.
    pub fn run(&self, mut config: ClientConfig) -> Result<usize> {
        self.create(&config)?;
        let text = std::fs::read_to_string(&self.file)?;
        let lines: Vec<&str> = text.lines().collect();
        let producer: BaseProducer = config
            .set("enable.idempotence", "true")
            .set("compression.type", &self.compression)
            .set("linger.ms", "50")
            .set("queue.buffering.max.kbytes", "65536")
            .set("delivery.report.only.error", "true")
            .create()?;
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
        let mut bytes = 0;
        for topic in &self.topics {
            for (index, line) in (0..self.messages).zip(lines.iter().cycle()) {
                let record = BaseRecord::to(topic)
                    .partition((index % i64::from(self.partitions)) as i32)
                    .timestamp(now - (self.messages - index) * WINDOW_MILLIS / self.per_window);
                send(&producer, record.payload(*line))?;
                bytes += line.len();
            }
        }
        producer.flush(PATIENCE)?;
        Ok(bytes)
    }

    fn create(&self, config: &ClientConfig) -> Result<()> {
        let topics = self.topics.iter().map(|name| {
            NewTopic::new(name, self.partitions, TopicReplication::Fixed(1))
                .set("retention.ms", "-1")
                // The disk then holds one stream at a time.
                .set("file.delete.delay.ms", "0")
        });
        let (topics, admin): (Vec<_>, AdminClient<DefaultClientContext>) = (topics.collect(), config.create()?);
        settle(admin.create_topics(&topics, &AdminOptions::new().operation_timeout(Some(PATIENCE))))
    }
}

fn send(producer: &BaseProducer, mut record: BaseRecord<'_, (), str>) -> Result<()> {
    const PAUSE: Duration = Duration::from_millis(5);
    for _ in 0..PATIENCE.as_millis() / PAUSE.as_millis() {
        match producer.send(record) {
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => record = refused,
            outcome => return Ok(outcome.map_err(|(why, _)| why)?),
        }
        producer.poll(PAUSE);
    }
    Err("the broker takes no more messages".into())
}

pub fn delete(config: &ClientConfig, topics: &[String]) -> Result<()> {
    let admin: AdminClient<DefaultClientContext> = config.create()?;
    let names: Vec<&str> = topics.iter().map(String::as_str).collect();
    settle(admin.delete_topics(&names, &AdminOptions::new().operation_timeout(Some(PATIENCE))))
}

fn settle(request: impl Future<Output = KafkaResult<Vec<TopicResult>>>) -> Result<()> {
    for outcome in tokio::runtime::Builder::new_current_thread().build()?.block_on(request)? {
        outcome.map_err(|(topic, why)| format!("{topic}: {why}"))?;
    }
    Ok(())
}
