//! The events of a data directory, under `--local`.

use std::{thread, time::Duration};

use tracing::warn;

use super::{Feed, Fetched};
use topicdrift_kafka::Turn;
use topicdrift_model::{Offsets, error::Result};
use topicdrift_state::record::{Bookmark, Counters, Key, Place};
use topicdrift_store::Store;

/// A store's log has no partitions.
const ONLY: i32 = 0;

pub struct FolderFeed<'a> {
    store: &'a Store,
    receiver: String,
    next: i64,
}

impl<'a> FolderFeed<'a> {
    pub fn open(store: &'a Store, receiver: &str) -> Result<Self> {
        let feed = Self { store, receiver: receiver.to_owned(), next: 0 };
        if store.get::<Bookmark>(Key::Receiver(receiver))?.is_none() {
            feed.save(&[(ONLY, Place::at(feed.end()?))].into())?;
        }
        Ok(feed)
    }

    fn end(&self) -> Result<i64> {
        Ok(self.store.get::<Counters>(Key::Counters)?.unwrap_or_default().events)
    }
}

impl Feed for FolderFeed<'_> {
    fn turn(&self) -> Result<Turn> {
        Ok(Turn::Ours(0))
    }

    fn resume(&mut self) -> Result<(Bookmark, Offsets)> {
        let bookmark: Bookmark = self.store.get(Key::Receiver(&self.receiver))?.unwrap_or_default();
        self.next = bookmark.get(&ONLY).map_or(0, Place::first_needed);
        Ok((bookmark, [(ONLY, self.next)].into()))
    }

    fn fetch(&mut self, wait: Duration) -> Result<Fetched> {
        let (first, end) = (self.next, self.end()?);
        while self.next < end {
            let number = self.next;
            self.next += 1;
            let fetched = match self.store.get(Key::Event(number)) {
                Ok(Some(logged)) => Fetched::Event((ONLY, number), Box::new(logged)),
                Ok(None) => continue,
                Err(why) => Fetched::Unreadable((ONLY, number), why.cause),
            };
            if number > first {
                warn!(receiver = %self.receiver, "{} events expired before they could be sent", number - first);
            }
            return Ok(fetched);
        }
        thread::sleep(wait);
        Ok(Fetched::Nothing([(ONLY, self.next)].into()))
    }

    fn save(&self, bookmark: &Bookmark) -> Result<()> {
        self.store.write(self.store.changes(Key::Receiver(&self.receiver), bookmark)?)
    }

    fn ends(&self) -> Result<Offsets> {
        Ok([(ONLY, self.end()?)].into())
    }
}
