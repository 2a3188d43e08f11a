//! The topics that we write: their names, their settings, and their creation.

use std::{
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication},
    error::RDKafkaErrorCode,
};

use super::{
    Cluster, Listing,
    client::Client,
    complaints::{Complaints, describe},
};
use crate::error::{Error, Result};

pub const DEFAULT_PREFIX: &str = "topicdrift";

const SUFFIXES: [&str; 5] = ["events", "status", "state", "history", "commands"];
const DEFAULT_SHARDS: i32 = 16;
const MAX_REPLICAS: usize = 3;
const ADMIN_TIMEOUT: Duration = Duration::from_secs(15);
const NINETY_DAYS: (&str, &str) = ("retention.ms", "7776000000");
/// Each segment is closed after a day, so that a decision is gone a day after its month is up.
const COMMANDS: &[(&str, &str)] =
    &[("cleanup.policy", "delete"), ("retention.ms", "2592000000"), ("segment.ms", "86400000")];
/// Every client can read gzip.
const FOR_EVER: &[(&str, &str)] =
    &[("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "-1"), ("compression.type", "gzip")];
/// Only closed segments are compacted, so close one every hour. The lag bounds how long a purged value lingers.
const COMPACTED: &[(&str, &str)] =
    &[("cleanup.policy", "compact"), ("segment.ms", "3600000"), ("max.compaction.lag.ms", "86400000")];

#[derive(Debug, Clone)]
pub struct OwnTopics {
    /// Also the consumer group's name, and the start of each transactional id.
    pub prefix: String,
    pub events: String,
    pub status: String,
    pub state: String,
    pub history: String,
    pub commands: String,
}

struct Plan<'a> {
    name: &'a str,
    partitions: i32,
    settings: &'static [(&'static str, &'static str)],
}

impl OwnTopics {
    pub fn new(prefix: &str) -> Self {
        let name = |suffix| format!("{prefix}.{suffix}");
        Self {
            prefix: prefix.into(),
            events: name("events"),
            status: name("status"),
            state: name("state"),
            history: name("history"),
            commands: name("commands"),
        }
    }

    /// The consumer group that holds a receiver's place in the events.
    pub fn receiver_group(&self, receiver: &str) -> String {
        format!("{}-notify-{receiver}", self.prefix)
    }

    /// Those under the default prefix count too, so that a second deployment does not watch the first.
    pub fn includes(&self, topic: &str) -> bool {
        topic.rsplit_once('.').is_some_and(|(prefix, suffix)| {
            (prefix == self.prefix || prefix == DEFAULT_PREFIX) && SUFFIXES.contains(&suffix)
        })
    }

    fn plans(&self, shards: i32) -> [Plan<'_>; 5] {
        [
            Plan { name: &self.events, partitions: 1, settings: &[("cleanup.policy", "delete"), NINETY_DAYS] },
            Plan { name: &self.status, partitions: 1, settings: COMPACTED },
            Plan { name: &self.state, partitions: shards, settings: COMPACTED },
            Plan { name: &self.history, partitions: shards, settings: FOR_EVER },
            Plan { name: &self.commands, partitions: shards, settings: COMMANDS },
        ]
    }

    /// A shard is the same partition of three topics. Any of them that exists says how many there are.
    fn shards(&self, listing: &Listing) -> Result<i32> {
        let sharded = [&self.state, &self.history, &self.commands];
        let mut counts = sharded.into_iter().filter_map(|topic| Some((topic, listing.get(topic)?.len() as i32)));
        let Some((first, shards)) = counts.next() else { return Ok(DEFAULT_SHARDS) };
        match counts.find(|(_, count)| *count != shards) {
            None => Ok(shards),
            Some((other, count)) => Err(Error::new(
                format!("{first} has {shards} partitions, but {other} has {count}"),
                "they must have the same number, which can never change; create them alike, or use another --prefix",
            )),
        }
    }

    /// Creates those that are missing, and returns the number of shards.
    pub fn ensure(&self, cluster: &Cluster) -> Result<i32> {
        self.prepare(cluster, false)
    }

    /// Fails as `ensure` would, and creates nothing.
    pub fn rehearse(&self, cluster: &Cluster) -> Result<i32> {
        self.prepare(cluster, true)
    }

    fn prepare(&self, cluster: &Cluster, is_rehearsal: bool) -> Result<i32> {
        let admin = Admin::new(cluster, is_rehearsal)?;
        let listing = cluster.topics()?;
        let lasting = [
            (&self.state, "cleanup.policy", "compact", "what was learned"),
            (&self.history, "cleanup.policy", "delete", "the paper trail"),
            (&self.history, "retention.ms", "-1", "the paper trail"),
            (&self.history, "retention.bytes", "-1", "the paper trail"),
        ];
        for (topic, setting, wanted, content) in lasting {
            if listing.contains_key(topic) && !cluster.is_embedded() {
                admin.check_setting(topic, (setting, wanted), content)?;
            }
        }
        let shards = self.shards(&listing)?;
        let missing: Vec<Plan<'_>> =
            self.plans(shards).into_iter().filter(|plan| !listing.contains_key(plan.name)).collect();
        let Some(first_missing) = missing.first() else { return Ok(shards) };
        let replicas = cluster.broker_count().clamp(1, MAX_REPLICAS) as i32;
        let failed = |why: String| {
            let commands: String = missing.iter().map(|plan| plan.command(cluster, replicas)).collect();
            Error::new(
                format!("cannot create our topics: {why}"),
                format!(
                    "use --local, which writes nothing, or --own-brokers, or create them and let this user read and write them:{commands}"
                ),
            )
        };
        admin.create(&missing, replicas).map_err(failed)?;
        if is_rehearsal {
            return Ok(shards);
        }
        // Brokers learn of a new topic a moment after the controller does, and serve it a moment after that.
        let started = Instant::now();
        while started.elapsed() < ADMIN_TIMEOUT {
            let listing = cluster.topics()?;
            let is_served = |plan: &Plan<'_>| listing.contains_key(plan.name) && cluster.holdings(plan.name).is_ok();
            if missing.iter().all(is_served) {
                return self.shards(&listing);
            }
            thread::sleep(Duration::from_millis(100));
        }
        Err(failed(format!("{} was accepted, but this user cannot see it", first_missing.name)))
    }
}

impl Plan<'_> {
    fn command(&self, cluster: &Cluster, replicas: i32) -> String {
        let settings: String = self.settings.iter().map(|(key, value)| format!(" --config {key}={value}")).collect();
        format!(
            "\n  kafka-topics.sh --bootstrap-server {} --create --topic {} --partitions {} --replication-factor {replicas}{settings}",
            cluster.connection().brokers(),
            self.name,
            self.partitions,
        )
    }
}

struct Admin {
    client: Client<AdminClient<Complaints>>,
    options: AdminOptions,
    runtime: tokio::runtime::Runtime,
}

impl Admin {
    fn new(cluster: &Cluster, is_rehearsal: bool) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        Ok(Self {
            client: cluster.connection().client(&[], &[], Complaints::default())?,
            options: AdminOptions::new().request_timeout(Some(ADMIN_TIMEOUT)).validate_only(is_rehearsal),
            runtime: runtime.map_err(|why| Error::new(format!("cannot start: {why}"), "check the process's limits"))?,
        })
    }

    fn create(&self, plans: &[Plan<'_>], replicas: i32) -> std::result::Result<(), String> {
        let topics = plans.iter().map(|plan| {
            let topic = NewTopic::new(plan.name, plan.partitions, TopicReplication::Fixed(replicas));
            plan.settings.iter().fold(topic, |topic, (key, value)| topic.set(key, value))
        });
        let topics: Vec<NewTopic<'_>> = topics.collect();
        let request = self.client.create_topics(&topics, &self.options);
        let outcomes = self.runtime.block_on(request).map_err(|why| describe(&why))?;
        outcomes.into_iter().try_for_each(|outcome| match outcome {
            // Replicas that start together all try.
            Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => Ok(()),
            Err((topic, code)) => Err(format!("{topic}: {code}")),
        })
    }

    /// Passes when the broker will not say, as it may not without DescribeConfigs.
    fn check_setting(&self, topic: &str, (setting, wanted): (&str, &str), content: &str) -> Result<()> {
        let resources = [ResourceSpecifier::Topic(topic)];
        let request =
            self.client.describe_configs(&resources, &AdminOptions::new().request_timeout(Some(ADMIN_TIMEOUT)));
        let described = self.runtime.block_on(request).unwrap_or_default();
        match described.iter().flatten().find_map(|config| config.get(setting)?.value.as_ref()) {
            Some(value) if value != wanted => Err(Error::new(
                format!("{topic} has {setting}={value}, under which {content} would expire"),
                format!(
                    "run: kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {topic} --add-config {setting}={wanted}"
                ),
            )),
            _ => Ok(()),
        }
    }
}

/// Part of the stored format: under another hash, no topic would find its state.
pub fn shard_of(topic: &str, shards: i32) -> i32 {
    (xxhash_rust::xxh3::xxh3_64(topic.as_bytes()) % shards as u64) as i32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topics_keep_their_shards_from_version_to_version() {
        assert_eq!(["orders", "payments", "clicks"].map(|topic| shard_of(topic, 16)), [11, 13, 7]);
    }
}
