//! Groups findings by cause into incidents, and follows each from `opened` until it resolves or a person decides.

mod accepted;
mod book;
mod cause;
mod declared;
mod evidence;
mod kinship;
mod membership;
mod open;
mod sentence;

pub use book::{Book, Setting};
pub use evidence::Evidence;
