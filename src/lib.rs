//! topicdrift watches Kafka topics and tells people when their data changes.
//!
//! The supported interface is the `topicdrift` command and the topics that it writes.

mod config;
mod decode;
mod detect;
mod engine;
mod error;
mod incident;
mod kafka;
mod model;
mod profile;
mod sketch;
mod window;
