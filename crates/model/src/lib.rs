//! The vocabulary that every other layer shares: paths, time, messages and events.

mod cloud_event;
mod decision;
pub mod error;
mod event;
#[cfg(feature = "faults")]
pub mod faults;
pub mod lock;
mod message;
mod path;
pub mod personal;
#[cfg(feature = "samples")]
pub mod samples;
mod signature;
mod status;
mod time;

pub use cloud_event::url_escaped;
pub use decision::{Action, Decision, DecisionNote, DecisionOutcome, Mute, Purge, Selector};
pub use event::{ALSO_FOUND, Cause, DriftEvent, EVENT_SCHEMA_VERSION, EventState, Figures, Kind, Related, Severity};
pub use message::{Damage, Header, HeaderBuffer, Message, Offsets, OwnedMessage, Position, TopicName};
pub use path::{BYTES_PER_PATH, FieldId, MAX_PATH_BYTES, Part, Path, PathLength, Step};
pub use signature::{Column, Declaration, Signature};
pub use status::{Hold, MISSING_LIMIT_MILLIS, Phase, STATUS_SCHEMA_VERSION, TopicStatus};
pub use time::{Span, Timestamp};
