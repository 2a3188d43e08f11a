//! Groups findings by cause into incidents, and follows each from `opened` until it resolves or a person decides.

pub mod accepted;
pub mod book;
mod cause;
mod declared;
mod evidence;
mod holds;
pub mod kinship;
mod membership;
pub mod open;
mod sentence;

pub use book::{Book, Setting};
pub use evidence::Evidence;
pub use holds::Holds;
