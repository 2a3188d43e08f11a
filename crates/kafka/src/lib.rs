//! Everything that speaks to a broker, on top of librdkafka. All calls block, so none may run on a tokio worker.
//!
//! Start from a [`Connection`], which holds checked client properties, Java's included. Each client is made from one:
//!
//! | Type | Job |
//! | --- | --- |
//! | [`Cluster`] | Lists topics, looks up offsets and rights, and creates our [`OwnTopics`] |
//! | [`Reader`] | Follows the partitions that it is told to. It joins no group and commits nothing. |
//! | [`Scanner`] | Reads a range of offsets once |
//! | [`Writer`] | A shard's transactional producer. Creating one fences the shard's earlier owners. |
//! | [`Group`] | Shares the shards among replicas, and reports each [`Handover`] |
//! | [`Subscription`] | Elects the replica that notifies a receiver, and keeps that receiver's offsets |
//! | [`EmbeddedCluster`], [`Feeder`] | The demo's mock broker and its producer |

mod admin;
mod client;
mod cluster;
mod complaints;
mod connection;
mod creation;
mod deliveries;
mod embedded;
mod feeder;
mod group;
mod group_offsets;
mod java;
mod oauth;
mod own_topics;
mod reader;
mod record;
mod replication;
mod retry;
mod rights;
mod scan;
mod scanners;
mod sender;
mod subscription;
mod topic_facts;
mod uncompressed;
mod unreadable;
mod writer;

use std::time::SystemTime;

pub use cluster::{Cluster, Edge, Listing, Partition, Retained};
pub use connection::{Connection, is_client_property};
pub use embedded::EmbeddedCluster;
pub use feeder::Feeder;
pub use group::{Group, Handover, SESSION_TIMEOUT};
pub use group_offsets::GroupProgress;
pub use java::{read_shared_file, spell_out};
pub use own_topics::{DEFAULT_PREFIX, OwnTopics, shard_of};
pub use reader::{Delivered, Delivery, Fetcher, PARTITION_FETCH_BYTES, PartitionClock, Reader, denied};
pub use rights::Operation;
pub use scan::{Scanner, read_topic};
pub use scanners::Scanners;
pub use sender::send;
pub use subscription::{Commits, Subscription, Turn};
pub use unreadable::Unreadable;
pub use writer::{Destination, Fault, Outgoing, Producer, Writer};

use topicdrift_model::Timestamp;

pub fn wall_clock() -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64))
}
