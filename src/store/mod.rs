//! The data directory: a sled database, a lock, and a stamp that says whether it may be thrown away.

mod cache;
mod primary;
mod stamp;
mod tally;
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

pub use primary::Page;
pub use stamp::Role;

use crate::{
    error::{Error, Result},
    record::{Change, Records},
};

const DATABASE: &str = "sled";
/// Values are read once and then held by their owners, so sled need not keep many.
const CACHE_BYTES: u64 = 8 << 20;
/// A command that reads the directory holds it for a moment, and sled lets go of its own lock a moment after ours.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(25);

pub struct Store {
    database: sled::Db,
    directory: PathBuf,
    /// Held to write or scan the primary records, since sled's scans can see half of a batch.
    turn: Mutex<()>,
    /// Ours rather than sled's, whose refusal looks like any other failure to open, and must never cause a wipe.
    _lock: File,
}

impl Store {
    /// Opens or creates a directory that is the only copy, and so is never wiped.
    pub fn open(directory: &Path, role: &Role) -> Result<Self> {
        let started = Instant::now();
        loop {
            match Self::try_open(directory, role)? {
                Some(store) => return Ok(store),
                None if started.elapsed() < LOCK_PATIENCE => thread::sleep(LOCK_POLL),
                None => return Err(in_use(directory)),
            }
        }
    }

    /// `None` while another process holds the directory.
    pub fn try_open(directory: &Path, role: &Role) -> Result<Option<Self>> {
        let Some(lock) = take_lock(directory).map_err(|why| unusable(directory, &why))? else { return Ok(None) };
        let path = directory.join(DATABASE);
        stamp::check_or_write(directory, role, path.exists())?;
        let database = open_sled(&path).map_err(|why| {
            Error::new(
                format!("cannot open the database in {}: {why}", directory.display()),
                "it is the only copy, so it was left alone: restore a backup, or learn afresh in another --data-dir",
            )
        })?;
        let store = Self::new(database, directory, lock);
        store.check_whole().map(|()| Some(store))
    }

    fn new(database: sled::Db, directory: &Path, lock: File) -> Self {
        Self { database, directory: directory.to_owned(), turn: Mutex::default(), _lock: lock }
    }

    fn collect(&self, entries: impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>>) -> Result<Records> {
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

/// `None` while another process holds it.
fn take_lock(directory: &Path) -> std::io::Result<Option<File>> {
    fs::create_dir_all(directory)?;
    let lock = File::options().create(true).append(true).open(directory.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(why)) => Err(why),
    }
}

fn in_use(directory: &Path) -> Error {
    let cause = format!("the data directory {} is in use by another topicdrift", directory.display());
    Error::new(cause, "stop that one, or give each its own --data-dir")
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
