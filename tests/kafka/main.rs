//! Runs the real binary against Kafka. All but `no_broker` need Apache Kafka:
//!
//! ```sh
//! export TOPICDRIFT_TEST_BROKER=$(scripts/kafka.sh start)
//! cargo test --test kafka -- --include-ignored
//! ```

mod broker;
mod drift;
mod no_broker;
mod orders;
mod process;
mod profile;
mod restart;
mod service;
#[path = "../../src/cli/demo/shop.rs"]
mod shop;
