//! A copy of a receiver's place in the state topic, since Kafka deletes the offsets of a group that stays empty.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use tracing::warn;

use topicdrift_kafka::{self as kafka, Cluster, OwnTopics, Scanner};
use topicdrift_model::error::{Error, Result};
use topicdrift_query::access::stored_in_shard;
use topicdrift_state::record::{Bookmark, Key, Records};

/// The one shard that always exists. Its owner never writes these keys, so they need none of its transactions.
const SHARD: i32 = 0;
/// Each write makes a producer, which the brokers remember for a day. A copy that lags only repeats some deliveries.
const MIN_INTERVAL: Duration = Duration::from_secs(5);

pub fn read(cluster: &Cluster, own: &OwnTopics, receiver: &str) -> Result<Option<Bookmark>> {
    let (key, scanner) = (Key::Receiver(receiver), Scanner::new(cluster.connection())?);
    stored_in_shard((cluster, &scanner), (own, SHARD), &[key.range()], &mut |found| found.has_whole(key))?.get(key)
}

/// Writes on a thread of its own, so that a slow broker delays no page. Dropping it waits for the last write.
pub struct Backup(Option<(Sender<Bookmark>, JoinHandle<()>)>);

impl Backup {
    pub fn start(cluster: &Cluster, own: &OwnTopics, receiver: &str) -> Result<Self> {
        let (connection, topic, receiver) = (cluster.connection().clone(), own.state.clone(), receiver.to_owned());
        let write = move |bookmark: &Bookmark| {
            let written = Records::default().put(Key::Receiver(&receiver), bookmark).and_then(|changes| {
                kafka::send(&connection, &topic, &Vec::from_iter(changes.into_iter().map(|change| (SHARD, change))))
            });
            written.inspect_err(|why| warn!(%receiver, "cannot back up its place: {why}; {}", why.help)).is_ok()
        };
        let (sender, bookmarks) = mpsc::channel();
        let thread = thread::Builder::new().name("notify-backup".into()).spawn(move || write_newest(&bookmarks, write));
        let no_thread = |why| Error::new(format!("cannot start a thread: {why}"), "raise the process's limits");
        Ok(Self(Some((sender, thread.map_err(no_thread)?))))
    }

    pub fn save(&self, bookmark: &Bookmark) {
        if let Some((sender, _)) = &self.0 {
            // It fails only if the thread has panicked, which has then been printed.
            let _ = sender.send(bookmark.clone());
        }
    }
}

impl Drop for Backup {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

/// Writes the newest bookmark, again if `write` fails, until the channel closes.
fn write_newest(bookmarks: &Receiver<Bookmark>, write: impl Fn(&Bookmark) -> bool) {
    let (mut newest, mut written, mut write_at) = (None, None, Instant::now());
    loop {
        let wait = if newest == written { Duration::MAX } else { write_at.saturating_duration_since(Instant::now()) };
        let is_closed = match bookmarks.recv_timeout(wait) {
            Ok(bookmark) => {
                newest = Some(bookmark);
                continue;
            }
            Err(why) => why == RecvTimeoutError::Disconnected,
        };
        if newest != written && newest.as_ref().is_some_and(&write) {
            written.clone_from(&newest);
        }
        if is_closed {
            return;
        }
        write_at = Instant::now() + MIN_INTERVAL;
    }
}
