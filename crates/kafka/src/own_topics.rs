//! The topics that we write: their names, their settings, and their creation.

use std::{
    thread,
    time::{Duration, Instant},
};

use rdkafka::{
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use tracing::warn;

use super::{
    Cluster, Listing,
    client::Client,
    complaints::{Complaints, code_of},
    connection::Settings,
    replication::{FULL_REPLICATION, Placement, safeguards},
    retry::with_retries,
};
use topicdrift_model::error::{Error, Result};

pub const DEFAULT_PREFIX: &str = "topicdrift";

const SUFFIXES: [&str; 5] = ["events", "status", "state", "history", "commands"];
const DEFAULT_SHARDS: i32 = 16;
/// Long enough for a leader that has just died to be replaced.
const SERVING_TIMEOUT: Duration = Duration::from_secs(25);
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

    pub fn names(&self) -> [&str; 5] {
        self.plans(DEFAULT_SHARDS).map(|plan| plan.name)
    }

    /// Creates those that are missing, warns of any that are unsafe, and returns the number of shards.
    pub fn ensure(&self, cluster: &Cluster) -> Result<i32> {
        let shards = self.prepare(cluster, false)?;
        for risk in cluster.replication_risks(&self.names()).unwrap_or_else(|why| vec![why]) {
            warn!("{risk}; {}", risk.help);
        }
        Ok(shards)
    }

    /// Fails as `ensure` would, and creates nothing.
    pub fn rehearse(&self, cluster: &Cluster) -> Result<i32> {
        self.prepare(cluster, true)
    }

    fn prepare(&self, cluster: &Cluster, is_rehearsal: bool) -> Result<i32> {
        let listing = cluster.topics()?;
        self.check_retention(cluster)?;
        let shards = self.shards(&listing)?;
        let missing: Vec<Plan<'_>> =
            self.plans(shards).into_iter().filter(|plan| !listing.contains_key(plan.name)).collect();
        let Some(first_missing) = missing.first() else { return Ok(shards) };
        let least = Placement::from(&cluster.metadata()?).least_replicas(cluster);
        let failed = |why: String| {
            let commands: String = missing.iter().map(|plan| plan.command(cluster, least)).collect();
            Error::new(
                format!("cannot create our topics: {why}"),
                format!(
                    "use --local, which writes nothing, or --own-brokers, or create them and let this user read and write them:{commands}"
                ),
            )
        };
        let admin = Admin::new(cluster, is_rehearsal)?;
        match create_safely(least, |replicas, safeguards| admin.create(&missing, replicas, safeguards)) {
            Ok(()) => {}
            Err(Code::InvalidReplicationFactor) => {
                let why = format!("this cluster is meant to keep {least} replicas, and too few of its brokers are up");
                let Error { cause, help } = failed(why);
                return Err(Error::new(cause, format!("start the other brokers, or {help}")));
            }
            Err(code) => return Err(failed(code.to_string())),
        }
        if is_rehearsal {
            return Ok(shards);
        }
        // Brokers learn of a new topic a moment after the controller does, and serve it a moment after that.
        let started = Instant::now();
        while started.elapsed() < SERVING_TIMEOUT {
            let listing = cluster.topics()?;
            let is_served = |plan: &Plan<'_>| listing.contains_key(plan.name) && cluster.holdings(plan.name).is_ok();
            if missing.iter().all(is_served) {
                return self.shards(&listing);
            }
            thread::sleep(Duration::from_millis(100));
        }
        Err(failed(format!("{} was accepted, but this user cannot see it", first_missing.name)))
    }

    /// Checks the settings that keep our records. It passes if the broker withholds them, as without DescribeConfigs.
    fn check_retention(&self, cluster: &Cluster) -> Result<()> {
        let configs = cluster.topic_configs(&[&self.state, &self.history]).unwrap_or_default();
        let required = [
            (&self.state, "cleanup.policy", "compact", "what was learned"),
            (&self.history, "cleanup.policy", "delete", "the paper trail"),
            (&self.history, "retention.ms", "-1", "the paper trail"),
            (&self.history, "retention.bytes", "-1", "the paper trail"),
        ];
        for (topic, setting, wanted, content) in required {
            if let Some(value) = configs.get(topic).and_then(|config| config.get(setting)).filter(|it| *it != wanted) {
                return Err(Error::new(
                    format!("{topic} has {setting}={value}, under which {content} would expire"),
                    format!(
                        "run: kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic {topic} --add-config {setting}={wanted}"
                    ),
                ));
            }
        }
        Ok(())
    }
}

/// Asks for full replication whatever brokers are listed, since Kafka also places replicas on one that is down.
/// Then asks for less and less until the cluster agrees, but never for under `least` replicas.
fn create_safely(least: usize, mut create: impl FnMut(usize, Settings<'_>) -> Created) -> Created {
    let (mut replicas, mut kept) = (FULL_REPLICATION, safeguards(FULL_REPLICATION));
    loop {
        match create(replicas, kept) {
            // Hosted clusters forbid some settings.
            Err(Code::PolicyViolation | Code::InvalidConfig) if !kept.is_empty() => kept = &kept[..kept.len() - 1],
            Err(Code::PolicyViolation | Code::InvalidReplicationFactor) if replicas > least => {
                replicas -= 1;
                kept = safeguards(replicas);
            }
            outcome => return outcome,
        }
    }
}

impl Plan<'_> {
    fn command(&self, cluster: &Cluster, replicas: usize) -> String {
        let settings = self.settings.iter().chain(safeguards(replicas));
        let settings: String = settings.map(|(key, value)| format!(" --config {key}={value}")).collect();
        format!(
            "\n  kafka-topics.sh --bootstrap-server {} --create --topic {} --partitions {} --replication-factor {replicas}{settings}",
            cluster.connection().brokers(),
            self.name,
            self.partitions,
        )
    }
}

type Created = std::result::Result<(), Code>;

struct Admin {
    client: Client<AdminClient<Complaints>>,
    is_rehearsal: bool,
    runtime: tokio::runtime::Runtime,
}

impl Admin {
    fn new(cluster: &Cluster, is_rehearsal: bool) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        Ok(Self {
            client: cluster.connection().client(&[], &[], Complaints::default())?,
            is_rehearsal,
            runtime: runtime.map_err(|why| Error::new(format!("cannot start: {why}"), "check the process's limits"))?,
        })
    }

    fn create(&self, plans: &[Plan<'_>], replicas: usize, safeguards: Settings<'_>) -> Created {
        let topics = plans.iter().map(|plan| {
            let topic = NewTopic::new(plan.name, plan.partitions, TopicReplication::Fixed(replicas as i32));
            plan.settings.iter().chain(safeguards).fold(topic, |topic, (key, value)| topic.set(key, value))
        });
        let topics: Vec<NewTopic<'_>> = topics.collect();
        let created = with_retries(|attempt| {
            if attempt.is_retry {
                // The answer names the broker that is to take the request.
                self.client.inner().fetch_metadata(None, attempt.timeout)?;
            }
            let options = AdminOptions::new().request_timeout(Some(attempt.timeout)).validate_only(self.is_rehearsal);
            let outcomes = self.runtime.block_on(self.client.create_topics(&topics, &options))?;
            outcomes.into_iter().try_for_each(|outcome| match outcome {
                // Replicas that start together all try to create it, and one wins.
                Ok(_) | Err((_, Code::TopicAlreadyExists)) => Ok(()),
                Err((_, code)) => Err(KafkaError::AdminOp(code)),
            })
        });
        created.map_err(|why| code_of(&why).unwrap_or(Code::Unknown))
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
    fn topics_are_created_as_safely_as_the_cluster_allows() {
        let (in_sync, unclean) = ("min.insync.replicas", "unclean.leader.election.enable");
        let cases = [
            // name, brokers known of, brokers that can take a replica, settings refused, what is created
            ("three brokers", 3, 3, vec![], Ok((3, vec![in_sync, unclean]))),
            ("one is down, and only the controller knows of it", 2, 3, vec![], Ok((3, vec![in_sync, unclean]))),
            ("one has yet to start", 3, 2, vec![], Err(Code::InvalidReplicationFactor)),
            ("two brokers", 2, 2, vec![], Ok((2, vec![unclean]))),
            ("one broker", 1, 1, vec![], Ok((1, vec![]))),
            ("elections are fixed", 3, 3, vec![unclean], Ok((3, vec![in_sync]))),
            ("both are fixed", 3, 3, vec![in_sync, unclean], Ok((3, vec![]))),
        ];
        for (name, known, able, refused, expected) in cases {
            let mut created = None;
            let outcome = create_safely(known, |replicas, settings| {
                if settings.iter().any(|(key, _)| refused.contains(key)) {
                    return Err(Code::PolicyViolation);
                }
                created = Some((replicas, Vec::from_iter(settings.iter().map(|(key, _)| key.to_string()))));
                if replicas > able { Err(Code::InvalidReplicationFactor) } else { Ok(()) }
            });
            let expected = expected.map(|(count, keys)| Some((count, keys.into_iter().map(String::from).collect())));
            assert_eq!(outcome.map(|()| created), expected, "{name}");
        }
    }

    #[test]
    fn topics_keep_their_shards_from_version_to_version() {
        assert_eq!(["orders", "payments", "clicks"].map(|topic| shard_of(topic, 16)), [11, 13, 7]);
    }
}
