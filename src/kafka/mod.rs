//! Everything that speaks to a broker. All calls block, and none may run on a tokio worker.

mod cluster;
mod connection;
mod reader;
mod scan;

use std::time::SystemTime;

pub use cluster::{Cluster, Edge, Listing};
pub use connection::Connection;
pub use reader::{PartitionClock, Polled, Reader, Record, denied};
pub use scan::read_topic;

use crate::model::Timestamp;

pub fn wall_clock() -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64))
}
