//! The data directory: a sled database, a lock, and a stamp that gives the directory's [`Role`].
//!
//! A [`Store`] holds the lock for as long as it lives, and serves in one of two ways:
//!
//! - Beside Kafka it is a cache of the state topic. Damage is never an error: the cache is wiped and filled again.
//! - Under `run --local` and `replay` it is the only copy. Each write is first synced to a journal, from which sled is rebuilt
//!   after any unclean stop. Writes are also counted in a file of their own, so that a loss is reported and never silent.
//!
//! A directory of format version 1 has no journal. It gets one from sled's files, which are parsed here because sled itself
//! cannot open them once a page is lost.

mod cache;
mod durable;
mod journal;
#[cfg(test)]
mod power_cut_tests;
mod primary;
mod recovery;
mod salvage;
mod sled_files;
mod stamp;
#[cfg(test)]
mod tests;
mod write_count;

use std::{
    fmt,
    fs::{File, TryLockError},
    io::ErrorKind,
    panic,
    path::{Path, PathBuf},
    sync::{Mutex, OnceLock},
    thread,
    time::{Duration, Instant},
};

pub use primary::Page;
use recovery::Durability;
pub use stamp::Role;
pub use write_count::warn_of_losses;

use topicdrift_model::{
    error::{Error, Result},
    lock::lock,
};
use topicdrift_state::record::{Change, Records};

const DATABASE: &str = "sled";
/// Values are read once and then held by their owners, so sled need not keep many.
const CACHE_BYTES: u64 = 8 << 20;
/// A command that reads the directory holds it for a moment, and sled lets go of its own lock a moment after ours.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
const LOCK_POLL: Duration = Duration::from_millis(25);

pub struct Store {
    database: sled::Db,
    /// A cache has none. It must be dropped after `database` and before `_lock`.
    durability: Option<Box<Mutex<Durability>>>,
    directory: PathBuf,
    /// Set once the stamp has this format version.
    stamped: OnceLock<()>,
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
                Some(store) => {
                    warn_of_losses(directory);
                    return Ok(store);
                }
                None if started.elapsed() < LOCK_TIMEOUT => thread::sleep(LOCK_POLL),
                None => return Err(in_use(directory)),
            }
        }
    }

    /// `None` while another process holds the directory.
    pub fn try_open(directory: &Path, role: &Role) -> Result<Option<Self>> {
        let Some(lock) = take_lock(directory).map_err(|why| unusable(directory, &why))? else { return Ok(None) };
        stamp::check_or_write(directory, role)?;
        let (database, durability) = Durability::open(directory)?;
        Ok(Some(Self::new(database, Some(durability), directory, lock)))
    }

    fn new(database: sled::Db, durability: Option<Durability>, directory: &Path, lock: File) -> Self {
        let (durability, directory) = (durability.map(Mutex::new).map(Box::new), directory.to_owned());
        Self { database, durability, directory, stamped: OnceLock::new(), turn: Mutex::default(), _lock: lock }
    }

    /// Does nothing for a cache.
    fn durably(&self, work: impl FnOnce(&mut Durability) -> std::io::Result<()>) -> Result<()> {
        let outcome = self.durability.as_ref().map_or(Ok(()), |durability| work(&mut lock(durability)));
        outcome.map_err(|why| unusable(&self.directory, &why))
    }

    fn unreadable(&self, why: &sled::Error) -> Error {
        self.durability.iter().for_each(|durability| lock(durability).note_failure());
        unusable(&self.directory, why)
    }

    fn collect(&self, entries: impl Iterator<Item = sled::Result<(sled::IVec, sled::IVec)>>) -> Result<Records> {
        let owned =
            |(key, value): (sled::IVec, sled::IVec)| (String::from_utf8_lossy(&key).into_owned(), value.to_vec());
        entries.map(|entry| entry.map(owned).map_err(|why| self.unreadable(&why))).collect()
    }

    fn apply(&self, tree: &sled::Tree, changes: Vec<Change>) -> Result<()> {
        let flushed = tree.apply_batch(as_batch(changes)).and_then(|()| tree.flush());
        flushed.map(drop).map_err(|why| unusable(&self.directory, &why))
    }
}

fn as_batch(changes: Vec<Change>) -> sled::Batch {
    let mut batch = sled::Batch::default();
    for (key, bytes) in changes {
        match bytes {
            Some(bytes) => batch.insert(key.as_bytes(), bytes),
            None => batch.remove(key.as_bytes()),
        }
    }
    batch
}

/// `None` while another process holds it.
fn take_lock(directory: &Path) -> std::io::Result<Option<File>> {
    durable::create_directory(directory)?;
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
    let open = || sled::Config::new().path(path).cache_capacity(CACHE_BYTES).open();
    let started = Instant::now();
    loop {
        match panic::catch_unwind(open).map_err(|_| "it is corrupt")? {
            // That is how sled reports its lock as taken. No error of the system's has this kind.
            Err(sled::Error::Io(why)) if why.kind() == ErrorKind::Other && started.elapsed() < LOCK_TIMEOUT => {
                thread::sleep(LOCK_POLL);
            }
            outcome => return outcome.map_err(|why| why.to_string()),
        }
    }
}

fn unusable(directory: &Path, why: &dyn fmt::Display) -> Error {
    Error::new(
        format!("cannot use the data directory {}: {why}", directory.display()),
        "give --data-dir a folder that this user may write, on a disk with room",
    )
}
