//! The committed events, and one receiver's place in them.

mod backup;
mod folder;
mod topic;

use std::time::Duration;

use topicdrift_kafka::Turn;
use topicdrift_model::{Offsets, error::Result};
use topicdrift_service::ServiceView;
use topicdrift_state::record::{Bookmark, LoggedEvent};

/// A partition and an offset.
pub type EventOffset = (i32, i64);

pub enum Fetched {
    Event(EventOffset, Box<LoggedEvent>),
    /// Why the record there is no event.
    Unreadable(EventOffset, String),
    /// There is no more for now, and reading has come this far.
    Nothing(Offsets),
}

pub trait Feed {
    /// Whether this replica is the one to deliver.
    fn turn(&self) -> Result<Turn>;

    /// Goes back to the saved place, and gives it with the offsets at which reading starts.
    fn resume(&mut self) -> Result<(Bookmark, Offsets)>;

    fn fetch(&mut self, wait: Duration) -> Result<Fetched>;

    fn save(&self, bookmark: &Bookmark) -> Result<()>;

    /// Where the events end now.
    fn ends(&self) -> Result<Offsets>;
}

/// A receiver that has no place yet gets one after the newest event.
pub fn open<'a>(service: &'a ServiceView, receiver: &str) -> Result<Box<dyn Feed + 'a>> {
    Ok(match service.primary() {
        Some(store) => Box::new(folder::FolderFeed::open(store, receiver)?),
        None => Box::new(topic::TopicFeed::open(service.cluster(), service.own_topics(), receiver)?),
    })
}
