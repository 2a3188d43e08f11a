//! Groups findings by cause into incidents, and follows each from `opened` to `resolved`.

mod book;
mod cause;
mod declared;
mod evidence;
mod kinship;
mod open;

pub use book::{Book, Setting};
pub use evidence::Evidence;
