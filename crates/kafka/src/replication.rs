//! How many replicas our topics get, and what could make those that exist lose what the brokers acknowledged.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::metadata::{Metadata, MetadataTopic};
use serde_json::json;

use super::{Cluster, topic_facts::ResourceConfig};
use topicdrift_model::error::{Error, Result};

/// With three, one broker can be down while every write still reaches two.
pub(super) const FULL_REPLICATION: usize = 3;
const MIN_IN_SYNC: (&str, &str) = ("min.insync.replicas", "2");
const CLEAN_ELECTIONS: (&str, &str) = ("unclean.leader.election.enable", "false");
const TRANSACTION_LOG: &str = "__transaction_state";

/// The settings that keep acknowledged writes on a topic with so many replicas, the most important first.
pub(super) fn safeguards(replicas: usize) -> &'static [(&'static str, &'static str)] {
    match replicas {
        0 | 1 => &[],
        // With two replicas, requiring both would stop all writes whenever either broker restarts.
        2 => &[CLEAN_ELECTIONS],
        _ => &[MIN_IN_SYNC, CLEAN_ELECTIONS],
    }
}

/// Where each topic's partitions lie.
pub(super) struct Placement {
    live: Vec<i32>,
    /// Each partition's replicas, by its number.
    topics: BTreeMap<String, BTreeMap<i32, Vec<i32>>>,
}

impl From<&Metadata> for Placement {
    fn from(metadata: &Metadata) -> Self {
        let replicas =
            |topic: &MetadataTopic| topic.partitions().iter().map(|it| (it.id(), it.replicas().to_vec())).collect();
        Self {
            live: metadata.brokers().iter().map(|broker| broker.id()).collect(),
            topics: metadata.topics().iter().map(|topic| (topic.name().to_owned(), replicas(topic))).collect(),
        }
    }
}

impl Placement {
    /// The live ones come first. One that is down is not listed, but is still named as a replica.
    fn brokers(&self) -> Vec<i32> {
        let named: BTreeSet<i32> = self.topics.values().flat_map(BTreeMap::values).flatten().copied().collect();
        self.live.iter().copied().chain(named.into_iter().filter(|id| !self.live.contains(id))).collect()
    }

    /// The fewest replicas that a new topic may get, since it keeps that number when missing brokers come.
    pub(super) fn least_replicas(&self, cluster: &Cluster) -> usize {
        let mut least = self.brokers().len();
        if least < FULL_REPLICATION && !self.topics.contains_key(TRANSACTION_LOG) {
            // On a new cluster, only its settings tell of brokers that have yet to start.
            let config = cluster.broker_config().unwrap_or_default();
            let planned = config.get("transaction.state.log.replication.factor").and_then(|count| count.parse().ok());
            least = least.max(planned.unwrap_or_default());
        }
        least.clamp(1, FULL_REPLICATION)
    }

    /// What is unsafe about these topics, with the commands that mend it. A setting that the broker withholds is not judged.
    fn risks(&self, configs: &BTreeMap<String, ResourceConfig>, address: &str) -> Vec<Error> {
        let brokers = self.brokers();
        let wanted = brokers.len().min(FULL_REPLICATION);
        let (mut thin, mut moves, mut lax, mut commands) = (Vec::new(), Vec::new(), Vec::new(), String::new());
        for (topic, config) in configs {
            let Some(partitions) = self.topics.get(topic) else { continue };
            let Some(fewest) = partitions.values().map(Vec::len).min() else { continue };
            if fewest < wanted {
                thin.push(format!("{topic} has {fewest}"));
            }
            for (id, replicas) in partitions.iter().filter(|(_, replicas)| replicas.len() < wanted) {
                // Each partition starts at another broker, which spreads the new replicas.
                let mut others = brokers.clone();
                others[..self.live.len()].rotate_left(*id as usize % self.live.len().max(1));
                others.retain(|broker| !replicas.contains(broker));
                let replicas: Vec<i32> = replicas.iter().copied().chain(others).take(wanted).collect();
                moves.push(json!({"topic": topic, "partition": id, "replicas": replicas}));
            }
            let (mut found, mut mended) = (Vec::new(), Vec::new());
            for safeguard @ (key, safe) in safeguards(fewest.max(wanted)) {
                let unsafe_value = if *safeguard == MIN_IN_SYNC { "1" } else { "true" };
                if config.get(*key).is_some_and(|value| value == unsafe_value) {
                    found.push(format!("{key}={unsafe_value}"));
                    mended.push(format!("{key}={safe}"));
                }
            }
            if !found.is_empty() {
                lax.push(format!("{topic} has {}", found.join(" and ")));
                let mended = mended.join(",");
                commands += &format!(
                    "\nkafka-configs.sh --bootstrap-server {address} --alter --topic {topic} --add-config {mended}"
                );
            }
        }
        let too_few = Error::new(
            format!("our topics should have {wanted} replicas on this cluster, but {}", thin.join(", ")),
            format!(
                "have an administrator run\necho '{}' > replicas.json\nkafka-reassign-partitions.sh \
                 --bootstrap-server {address} --execute --reassignment-json-file replicas.json",
                json!({"version": 1, "partitions": moves})
            ),
        );
        let too_lax = Error::new(
            format!("one broker's failure can lose or repeat events, since {}", lax.join(", ")),
            format!("have an administrator run{commands}"),
        );
        [(thin, too_few), (lax, too_lax)].into_iter().filter(|(topics, _)| !topics.is_empty()).map(|it| it.1).collect()
    }
}

impl Cluster {
    /// What could make those of these topics that exist lose acknowledged writes, in the order to mend it.
    pub fn replication_risks(&self, topics: &[&str]) -> Result<Vec<Error>> {
        if self.is_embedded() {
            return Ok(Vec::new());
        }
        Ok(Placement::from(&self.metadata()?).risks(&self.topic_configs(topics)?, self.connection().brokers()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_topic_is_unsafe_only_if_its_cluster_could_do_better() {
        const LAX: &[(&str, &str)] = &[("min.insync.replicas", "1"), ("unclean.leader.election.enable", "false")];
        const UNCLEAN: &[(&str, &str)] = &[("min.insync.replicas", "3"), ("unclean.leader.election.enable", "true")];
        type Case<'a> = (&'a str, &'a [i32], &'a [i32], &'a [(&'a str, &'a str)], &'a [&'a str]);
        let cases: [Case<'_>; 9] = [
            // name, live brokers, our replicas, our settings, a part of each remedy
            ("one broker", &[1], &[1], UNCLEAN, &[]),
            ("two brokers", &[1, 2], &[2, 1], LAX, &[]),
            ("one replica on two", &[1, 2], &[2], LAX, &["[2,1]"]),
            ("three brokers", &[1, 2, 3], &[1, 2, 3], LAX, &["--topic ours --add-config min.insync.replicas=2"]),
            ("one of them down", &[1, 2], &[1, 2, 3], LAX, &["min.insync.replicas=2"]),
            ("two replicas on four", &[1, 2, 3, 4], &[3, 1], LAX, &["[3,1,2]", "min.insync.replicas=2"]),
            ("unclean", &[1, 2, 3], &[1, 2, 3], UNCLEAN, &["--add-config unclean.leader.election.enable=false"]),
            ("settings denied", &[1, 2, 3], &[1, 2, 3], &[], &[]),
            ("safe", &[1, 2, 3], &[1, 2, 3], &[MIN_IN_SYNC, CLEAN_ELECTIONS], &[]),
        ];
        for (name, live, replicas, settings, remedies) in cases {
            let topics = [("ours".to_owned(), [(0, replicas.to_vec())].into())].into();
            let config = settings.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
            let risks = Placement { live: live.to_vec(), topics }.risks(&[("ours".to_owned(), config)].into(), "b:1");
            let are_given = risks.iter().zip(remedies).all(|(risk, remedy)| risk.help.contains(remedy));
            assert!(risks.len() == remedies.len() && are_given, "{name}: {risks:?}");
        }
    }
}
