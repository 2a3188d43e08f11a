//! Runs the real binary against Kafka. All but `no_broker` need Apache Kafka:
//!
//! ```sh
//! export TOPICDRIFT_TEST_BROKER=$(scripts/services/kafka.sh start)
//! cargo test --test kafka -- --include-ignored
//! ```

#[path = "../cli/agreement.rs"]
mod agreement;
mod backtest;
mod batches;
mod broker;
#[path = "../../examples/consumer.rs"]
#[expect(dead_code, reason = "the example's own `main`")]
mod consumer;
mod decisions;
mod doctor;
mod drift;
mod gate;
mod hostile;
mod no_broker;
mod notify;
mod orders;
mod process;
mod profile;
mod registry;
#[path = "../cli/release.rs"]
mod release;
mod restart;
mod secured;
mod service;
#[path = "../../src/demo/shop.rs"]
mod shop;
#[path = "../../crates/notify/src/stand_ins.rs"]
mod stand_ins;
mod upgrade;
mod wire;
