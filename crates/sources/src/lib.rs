//! Where messages and schemas come from, other than Kafka: [`files`], and a schema [`registry`].

pub mod files;
pub mod registry;
