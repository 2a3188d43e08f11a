//! Version 1, exactly as it was released. Nothing in this folder may change: a later version declares its own types.

mod baseline;
mod bookkeeping;
mod profile;
mod rules;
mod topic;
mod trail;

pub use baseline::*;
pub use bookkeeping::*;
pub use profile::*;
pub use rules::*;
pub use topic::*;
pub use trail::*;
