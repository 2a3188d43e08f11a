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
    Cluster,
    connection::{Complaints, describe},
};
use crate::error::{Error, Result};

pub const DEFAULT_PREFIX: &str = "topicdrift";

const SUFFIXES: [&str; 5] = ["events", "status", "state", "history", "commands"];
const DEFAULT_SHARDS: i32 = 16;
const MAX_REPLICAS: usize = 3;
const ADMIN_TIMEOUT: Duration = Duration::from_secs(15);
const NINETY_DAYS: (&str, &str) = ("retention.ms", "7776000000");
/// Only closed segments are compacted, so close one every hour.
const COMPACTED: &[(&str, &str)] = &[("cleanup.policy", "compact"), ("segment.ms", "3600000")];

#[derive(Debug, Clone)]
pub struct OwnTopics {
    /// Also the consumer group's name, and the start of each transactional id.
    pub prefix: String,
    pub events: String,
    pub status: String,
    pub state: String,
}

struct Plan<'a> {
    name: &'a str,
    partitions: i32,
    settings: &'static [(&'static str, &'static str)],
}

impl OwnTopics {
    pub fn new(prefix: &str) -> Self {
        let name = |suffix| format!("{prefix}.{suffix}");
        Self { prefix: prefix.into(), events: name("events"), status: name("status"), state: name("state") }
    }

    /// Those under the default prefix count too, so that a second deployment does not watch the first.
    pub fn includes(&self, topic: &str) -> bool {
        topic.rsplit_once('.').is_some_and(|(prefix, suffix)| {
            (prefix == self.prefix || prefix == DEFAULT_PREFIX) && SUFFIXES.contains(&suffix)
        })
    }

    fn plans(&self) -> [Plan<'_>; 3] {
        [
            Plan { name: &self.events, partitions: 1, settings: &[("cleanup.policy", "delete"), NINETY_DAYS] },
            Plan { name: &self.status, partitions: 1, settings: COMPACTED },
            Plan { name: &self.state, partitions: DEFAULT_SHARDS, settings: COMPACTED },
        ]
    }

    /// Creates those that are missing, and returns the number of shards.
    pub fn ensure(&self, cluster: &Cluster) -> Result<i32> {
        let admin = Admin::new(cluster)?;
        let listing = cluster.topics()?;
        if listing.contains_key(&self.state) && !cluster.is_embedded() {
            admin.check_compacted(&self.state)?;
        }
        let missing: Vec<Plan<'_>> = self.plans().into_iter().filter(|plan| !listing.contains_key(plan.name)).collect();
        let Some(first_missing) = missing.first() else { return Ok(listing[&self.state].len() as i32) };
        let replicas = cluster.broker_count().clamp(1, MAX_REPLICAS) as i32;
        let failed = |why: String| {
            let commands: String = missing.iter().map(|plan| plan.command(cluster, replicas)).collect();
            Error::new(
                format!("cannot create our topics: {why}"),
                format!(
                    "use --local, which writes nothing, or create them and let this user read and write them:{commands}"
                ),
            )
        };
        admin.create(&missing, replicas).map_err(failed)?;
        // Brokers learn of a new topic a moment after the controller does.
        let started = Instant::now();
        while started.elapsed() < ADMIN_TIMEOUT {
            let listing = cluster.topics()?;
            if missing.iter().all(|plan| listing.contains_key(plan.name)) {
                return Ok(listing.get(&self.state).map_or(DEFAULT_SHARDS, |partitions| partitions.len() as i32));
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
    client: AdminClient<Complaints>,
    options: AdminOptions,
    runtime: tokio::runtime::Runtime,
}

impl Admin {
    fn new(cluster: &Cluster) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        Ok(Self {
            client: cluster.connection().client(&[], &[], Complaints::default())?,
            options: AdminOptions::new().request_timeout(Some(ADMIN_TIMEOUT)),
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
    fn check_compacted(&self, topic: &str) -> Result<()> {
        let resources = [ResourceSpecifier::Topic(topic)];
        let request = self.client.describe_configs(&resources, &self.options);
        let described = self.runtime.block_on(request).unwrap_or_default();
        match described.iter().flatten().find_map(|config| config.get("cleanup.policy")?.value.as_ref()) {
            Some(policy) if policy != "compact" => Err(Error::new(
                format!("{topic} has cleanup.policy={policy}, under which what was learned would expire"),
                format!(
                    "run: kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {topic} --add-config cleanup.policy=compact"
                ),
            )),
            _ => Ok(()),
        }
    }
}
