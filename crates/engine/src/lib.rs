//! One topic's step function: records go in, and events and state come out. It does no I/O and reads no clock.

mod batch;
#[cfg(feature = "bench")]
pub mod bench;
mod block;
mod helpers;
pub mod pseudonyms;
pub mod silence;
mod survey;
pub mod topic;
pub mod window;

pub use helpers::Cores;
pub use survey::{Survey, Surveyed, diff};
pub use topic::{Memo, Outlook, Progress, TopicEngine, TopicState};

pub use topicdrift_detect::{LEARNING_MESSAGES, LEARNING_WINDOWS};
