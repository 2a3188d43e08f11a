//! What a directory keeps beside Kafka: a copy of each shard, which is used only if it proves whole and recent.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    panic::{self, AssertUnwindSafe},
    path::Path,
};

use tracing::warn;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Role, Store, in_use, open_sled, stamp, take_lock, unusable};
use topicdrift_model::{Timestamp, error::Result};
use topicdrift_state::record::{Change, Records};

/// The cache's folder. It differs from a primary database's, so that the two can be told apart when the stamp is lost.
/// It gets deleted on damage, so it must not be a name that a user's own folder might have.
pub(super) const CACHE: &str = "topicdrift-cache";
/// While this file is there, the cache is not to be trusted. Some damage ends the process that meets it.
pub(super) const SUSPECT: &str = "topicdrift-cache.suspect";
/// The key of the seal in a shard's tree. No record has such a key.
const SEAL: &str = "#seal";
/// Half of Kafka's default `delete.retention.ms`. An older copy might miss a deletion that compaction has dropped.
const MAX_AGE_MILLIS: i64 = 12 * 3_600_000;
/// sled holds a batch in memory several times over.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// Written in the same batch as the records, so a lost tail only means reading more from Kafka.
#[derive(Debug, Clone, Copy, Default)]
struct Seal {
    /// The state-topic offset to read on from.
    next_offset: i64,
    written_at: i64,
    /// A checksum over all records. sled skips what it cannot read, which can leave an old value beside a new offset.
    sum: i64,
}

impl Store {
    /// `None` if the disk has no room for one, since the service can do without.
    pub fn open_cache(directory: &Path) -> Result<Option<Self>> {
        let without = |why: &dyn std::fmt::Display| {
            warn!("going on without a cache in {}: {why}", directory.display());
            Ok(None)
        };
        let failed = |why: std::io::Error| match why.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => without(&why),
            _ => Err(unusable(directory, &why)),
        };
        let lock = match take_lock(directory) {
            Ok(lock) => lock.ok_or_else(|| in_use(directory))?,
            Err(why) => return failed(why),
        };
        if stamp::is_needed_for_cache(directory)?
            && let Err(why) = stamp::write(directory, &Role::Cache)
        {
            return failed(why);
        }
        let (path, suspect) = (directory.join(CACHE), directory.join(SUSPECT));
        let was_suspect = suspect.exists();
        if let Err(why) = fs::write(&suspect, "") {
            return failed(why);
        }
        let first_try = if was_suspect { Err("it failed when it was last used".into()) } else { open_sled(&path) };
        let opened = first_try.or_else(|why| {
            warn!("rebuilding the cache in {} from Kafka: {why}", directory.display());
            // A failure to delete it is ignored, since opening it then fails with the cause.
            let _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
            open_sled(&path)
        });
        match opened {
            Ok(database) => {
                fs::remove_file(suspect).map_err(|why| unusable(directory, &why))?;
                Ok(Some(Self::new(database, None, directory, lock)))
            }
            Err(why) => without(&why),
        }
    }

    /// A shard's cached records, and the offset of the first one that they lack.
    pub fn load_shard(&self, shard: i32, now: Timestamp) -> Result<Option<(Records, i64)>> {
        self.with_tree(shard, |tree| {
            let Some(seal) = self.seal_of(tree)? else { return Ok(None) };
            if now.0.abs_diff(seal.written_at) > MAX_AGE_MILLIS as u64 {
                return Ok(None);
            }
            let mut records = self.collect(tree.iter())?;
            records.apply((SEAL.into(), None));
            if records.chunks().map(|(key, bytes)| hash(key, bytes)).fold(0, i64::wrapping_add) != seal.sum {
                return Err(unusable(&self.directory, &format_args!("the copy of shard {shard} is damaged")));
            }
            Ok(Some((records, seal.next_offset)))
        })
    }

    pub fn update_shard(&self, shard: i32, changes: Vec<Change>, next_offset: i64, now: Timestamp) -> Result<()> {
        self.with_tree(shard, |tree| {
            let mut sum = self.seal_of(tree)?.unwrap_or_default().sum;
            // Only the last change to a key counts.
            let changes: BTreeMap<_, _> = changes.into_iter().collect();
            for (key, bytes) in &changes {
                let old = tree.get(key).map_err(|why| unusable(&self.directory, &why))?;
                sum = sum.wrapping_sub(old.map_or(0, |old| hash(key, &old)));
                sum = sum.wrapping_add(bytes.as_ref().map_or(0, |bytes| hash(key, bytes)));
            }
            let seal = Seal { next_offset, written_at: now.0, sum };
            self.apply(tree, changes.into_iter().chain([seal.as_change()]).collect())
        })
    }

    /// Writes only what differs, in small batches. The copy has no seal meanwhile, and so counts as missing.
    pub fn replace_shard(&self, shard: i32, records: &Records, next_offset: i64, now: Timestamp) -> Result<()> {
        self.with_tree(shard, |tree| {
            let mut lacking: BTreeMap<&str, &[u8]> = records.chunks().collect();
            let (mut batch, mut batch_bytes) = (vec![(SEAL.to_owned(), None)], 0);
            for found in tree.iter() {
                let (key, old) = found.map_err(|why| unusable(&self.directory, &why))?;
                let key = String::from_utf8_lossy(&key).into_owned();
                match lacking.get(key.as_str()) {
                    Some(new) if **new == *old => drop(lacking.remove(key.as_str())),
                    Some(_) => {}
                    None => batch.push((key, None)),
                }
            }
            for (key, bytes) in lacking {
                if batch_bytes > MAX_BATCH_BYTES {
                    self.apply(tree, std::mem::take(&mut batch))?;
                    batch_bytes = 0;
                }
                batch_bytes += bytes.len();
                batch.push((key.to_owned(), Some(bytes.to_vec())));
            }
            let sum = records.chunks().map(|(key, bytes)| hash(key, bytes)).fold(0, i64::wrapping_add);
            let seal = Seal { next_offset, written_at: now.0, sum };
            self.apply(tree, batch.into_iter().chain([seal.as_change()]).collect())
        })
    }

    /// Any failure, or a panic in sled, has the whole cache rebuilt at the next start.
    fn with_tree<T>(&self, shard: i32, work: impl FnOnce(&sled::Tree) -> Result<T>) -> Result<T> {
        let attempt = AssertUnwindSafe(|| {
            work(&self.database.open_tree(format!("shard/{shard}")).map_err(|why| unusable(&self.directory, &why))?)
        });
        let outcome = panic::catch_unwind(attempt).unwrap_or_else(|_| Err(unusable(&self.directory, &"it is corrupt")));
        outcome.inspect_err(|_| drop(fs::write(self.directory.join(SUSPECT), "")))
    }

    fn seal_of(&self, tree: &sled::Tree) -> Result<Option<Seal>> {
        let bytes = tree.get(SEAL).map_err(|why| unusable(&self.directory, &why))?;
        Ok(bytes.and_then(|bytes| match bytes.as_chunks() {
            (&[next, at, sum], []) => {
                let [next_offset, written_at, sum] = [next, at, sum].map(i64::from_be_bytes);
                Some(Seal { next_offset, written_at, sum })
            }
            _ => None,
        }))
    }
}

impl Seal {
    fn as_change(self) -> Change {
        (SEAL.into(), Some([self.next_offset, self.written_at, self.sum].map(i64::to_be_bytes).concat()))
    }
}

fn hash(key: &str, bytes: &[u8]) -> i64 {
    xxh3_64_with_seed(bytes, xxh3_64(key.as_bytes())) as i64
}
