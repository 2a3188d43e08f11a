//! Answers about what the service has written, for commands and the web page alike.
//!
//! [`access`] reads our own records from Kafka or a data directory, and [`view`] folds them into answers.

pub mod access;
pub mod view;
