//! topicdrift watches Kafka topics and tells people when their data changes.
//!
//! The library promises nothing. `docs/architecture.md` names the supported interface.

mod access;
mod cli;
mod config;
mod decode;
mod detect;
mod engine;
mod error;
#[cfg(any(test, feature = "faults"))]
mod faults;
mod files;
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
mod heap;
mod http;
mod incident;
mod kafka;
mod lock;
mod metrics;
mod model;
mod notify;
mod profile;
mod record;
mod registry;
#[cfg(test)]
mod schemas;
mod service;
mod sketch;
#[cfg(test)]
mod stand_in;
mod state;
mod store;
mod tls;
mod trail;
mod view;
mod window;

pub use cli::main;
#[doc(hidden)]
pub use heap::Metered;
#[cfg(feature = "faults")]
#[doc(hidden)]
pub use service::simulation::simulate;

#[cfg(feature = "bench")]
pub use {engine::bench::TopicForBenchmark, view::bench::TrailForBenchmark};
