//! The data directory: a sled database, a lock, and a stamp that says whether it may be thrown away.

mod stamp;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    fs::{self, File, TryLockError},
    panic,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use tracing::warn;

pub use stamp::Role;

use crate::{
    engine::TopicState,
    error::{Error, Result},
    record::{Change, Key, Records},
};

const DATABASE: &str = "sled";
const CACHE_BYTES: u64 = 64 << 20;
/// In a shard's tree, the state-topic offset to read on from. No record's key looks like it.
const NEXT_OFFSET: &str = "#next";

pub struct Store {
    database: sled::Db,
    directory: PathBuf,
    /// Ours rather than sled's, whose refusal looks like any other failure to open, and must never cause a wipe.
    _lock: File,
}

impl Store {
    /// Opens or creates a data directory. Only a cache is ever wiped, and only when sled cannot open it.
    pub fn open(directory: &Path, role: &Role) -> Result<Self> {
        let failed = |why: &dyn fmt::Display| unusable(directory, why);
        fs::create_dir_all(directory).map_err(|why| failed(&why))?;
        let lock =
            File::options().create(true).append(true).open(directory.join("lock")).map_err(|why| failed(&why))?;
        lock.try_lock().map_err(|why| match why {
            TryLockError::WouldBlock => Error::new(
                format!("the data directory {} is in use by another topicdrift", directory.display()),
                "stop that one, or give each its own --data-dir",
            ),
            TryLockError::Error(why) => failed(&why),
        })?;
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
        Ok(Self { database, directory: directory.to_owned(), _lock: lock })
    }

    pub fn load(&self, topic: &str) -> Result<Option<TopicState>> {
        self.get(Key::State(topic))
    }

    pub fn save(&self, topic: &str, state: &TopicState) -> Result<()> {
        self.write(self.changes(Key::State(topic), state)?)
    }

    pub fn get<T: DeserializeOwned>(&self, key: Key<'_>) -> Result<Option<T>> {
        self.records(key)?.get(key)
    }

    /// What `write` needs in order to store `value`.
    pub fn changes<T: Serialize>(&self, key: Key<'_>, value: &T) -> Result<Vec<Change>> {
        self.records(key)?.put(key, value)
    }

    fn records(&self, key: Key<'_>) -> Result<Records> {
        self.collect(self.database.scan_prefix(key.prefix()))
    }

    /// Writes all of the changes or none, and waits for the disk.
    pub fn write(&self, changes: Vec<Change>) -> Result<()> {
        self.apply(&self.database, changes)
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
    panic::catch_unwind(open).unwrap_or_else(|_| Err("it is corrupt".into()))
}

fn unusable(directory: &Path, why: &dyn fmt::Display) -> Error {
    Error::new(
        format!("cannot use the data directory {}: {why}", directory.display()),
        "give --data-dir a folder that this user may write, on a disk with room",
    )
}
