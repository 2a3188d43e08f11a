//! The data directory: a sled database, a lock, and a stamp that says whether it may be thrown away.

mod primary;
mod stamp;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    fs::{self, File, TryLockError},
    panic,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use tracing::warn;

pub use primary::Page;
pub use stamp::Role;

use crate::{
    error::{Error, Result},
    record::{Change, Records},
};

const DATABASE: &str = "sled";
const CACHE_BYTES: u64 = 64 << 20;
/// A command that reads the directory holds it for a moment, and sled lets go of its own lock a moment after ours.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(25);
/// In a shard's tree, the state-topic offset to read on from. No record's key looks like it.
const NEXT_OFFSET: &str = "#next";

pub struct Store {
    database: sled::Db,
    directory: PathBuf,
    /// Held to write or scan the primary records, since sled's scans can see half of a batch.
    turn: Mutex<()>,
    /// Ours rather than sled's, whose refusal looks like any other failure to open, and must never cause a wipe.
    _lock: File,
}

impl Store {
    /// Opens or creates a data directory. Only a cache is ever wiped, and only when sled cannot open it.
    pub fn open(directory: &Path, role: &Role) -> Result<Self> {
        let started = Instant::now();
        loop {
            match Self::try_open(directory, role)? {
                Some(store) => return Ok(store),
                None if *role != Role::Cache && started.elapsed() < LOCK_PATIENCE => thread::sleep(LOCK_POLL),
                None => {
                    let cause = format!("the data directory {} is in use by another topicdrift", directory.display());
                    return Err(Error::new(cause, "stop that one, or give each its own --data-dir"));
                }
            }
        }
    }

    /// `None` while another process holds the directory.
    pub fn try_open(directory: &Path, role: &Role) -> Result<Option<Self>> {
        let failed = |why: &dyn fmt::Display| unusable(directory, why);
        fs::create_dir_all(directory).map_err(|why| failed(&why))?;
        let lock =
            File::options().create(true).append(true).open(directory.join("lock")).map_err(|why| failed(&why))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(why)) => return Err(failed(&why)),
        }
        let path = directory.join(DATABASE);
        stamp::check_or_write(directory, role, path.exists())?;
        let database = match open_sled(&path) {
            Err(why) if *role == Role::Cache => {
                warn!("rebuilding the cache in {} from Kafka, since it cannot be opened: {why}", directory.display());
                fs::remove_dir_all(&path).map_err(|why| failed(&why))?;
                open_sled(&path).map_err(|why| failed(&why))?
            }
            opened => opened.map_err(|why| {
                Error::new(
                    format!("cannot open the database in {}: {why}", directory.display()),
                    "it is the only copy, so it was left alone: restore a backup, or learn afresh in another --data-dir",
                )
            })?,
        };
        Ok(Some(Self { database, directory: directory.to_owned(), turn: Mutex::default(), _lock: lock }))
    }

    /// A shard's cached records, and the offset of the first one that they lack.
    pub fn load_shard(&self, shard: i32) -> Result<Option<(Records, i64)>> {
        let tree = self.tree(shard)?;
        let next = tree.get(NEXT_OFFSET).map_err(|why| unusable(&self.directory, &why))?;
        let Some(next) = next.and_then(|bytes| bytes.as_ref().try_into().ok()) else { return Ok(None) };
        let mut records = self.collect(tree.iter())?;
        records.apply((NEXT_OFFSET.into(), None));
        Ok(Some((records, i64::from_be_bytes(next))))
    }

    /// The offset goes in the same batch as the records, so a lost tail only means reading more from Kafka.
    pub fn update_shard(&self, shard: i32, mut changes: Vec<Change>, next_offset: i64) -> Result<()> {
        changes.push((NEXT_OFFSET.into(), Some(next_offset.to_be_bytes().into())));
        self.apply(&self.tree(shard)?, changes)
    }

    pub fn replace_shard(&self, shard: i32, records: Records, next_offset: i64) -> Result<()> {
        let keys = self.tree(shard)?.iter().keys().collect::<sled::Result<Vec<_>>>();
        let keys = keys.map_err(|why| unusable(&self.directory, &why))?;
        let deleted = keys.iter().map(|key| (String::from_utf8_lossy(key).into_owned(), None));
        self.update_shard(shard, deleted.chain(records.into_changes()).collect(), next_offset)
    }

    fn tree(&self, shard: i32) -> Result<sled::Tree> {
        self.database.open_tree(format!("shard/{shard}")).map_err(|why| unusable(&self.directory, &why))
    }

    fn collect(&self, entries: sled::Iter) -> Result<Records> {
        let owned =
            |(key, value): (sled::IVec, sled::IVec)| (String::from_utf8_lossy(&key).into_owned(), value.to_vec());
        entries.map(|entry| entry.map(owned).map_err(|why| unusable(&self.directory, &why))).collect()
    }

    fn apply(&self, tree: &sled::Tree, changes: Vec<Change>) -> Result<()> {
        let mut batch = sled::Batch::default();
        for (key, bytes) in changes {
            match bytes {
                Some(bytes) => batch.insert(key.as_bytes(), bytes),
                None => batch.remove(key.as_bytes()),
            }
        }
        tree.apply_batch(batch).and_then(|()| tree.flush()).map(drop).map_err(|why| unusable(&self.directory, &why))
    }
}

/// sled panics on some kinds of corruption.
fn open_sled(path: &Path) -> std::result::Result<sled::Db, String> {
    let open = || sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open().map_err(|why| why.to_string());
    let started = Instant::now();
    loop {
        match panic::catch_unwind(open).unwrap_or_else(|_| Err("it is corrupt".into())) {
            Err(why) if why.contains("could not acquire lock") && started.elapsed() < LOCK_PATIENCE => {
                thread::sleep(LOCK_POLL);
            }
            outcome => return outcome,
        }
    }
}

fn unusable(directory: &Path, why: &dyn fmt::Display) -> Error {
    Error::new(
        format!("cannot use the data directory {}: {why}", directory.display()),
        "give --data-dir a folder that this user may write, on a disk with room",
    )
}
