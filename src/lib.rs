//! topicdrift watches Kafka topics and tells people when their data changes.
//!
//! The supported interface is the `topicdrift` command and the topics that it writes.

mod config;
mod error;
mod kafka;
mod model;
