//! Opens the only copy after any kind of stop: finds what was lost, if anything, and rebuilds sled from the journal.
//!
//! sled is opened only if its files are exactly as a clean close left them. It may hang or panic on anything else.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use tracing::{info, warn};
use xxhash_rust::xxh3::Xxh3;

use super::{
    DATABASE, as_batch,
    journal::{self, Journal, Snapshot},
    open_sled,
    salvage::salvage,
    unusable,
    write_count::{self, Acknowledged},
};
use topicdrift_model::error::{Error, Result};
use topicdrift_state::record::Change;

const CHECKSUM: &str = "sled.checksum";
const NEW_JOURNAL: &str = "journal.new";

/// What keeps a sled database durable. Drop it after the database, since it then takes the checksum of sled's files.
pub struct Durability {
    directory: PathBuf,
    journal: Journal,
    /// After a failure, the journal and sled may disagree until the next start.
    has_failed: bool,
    /// sled keeps the bytes of old values until it reuses their space.
    holds_purged_values: bool,
}

/// A journal, and what is known of its completeness.
struct Candidate {
    journal: Journal,
    has_gaps: bool,
    /// Whether its last write is known to be the last that was made, even without the write count.
    is_end_known: bool,
}

impl Durability {
    /// Refuses a directory that has lost writes, until a person accepts the loss by deleting the write count's file.
    pub fn open(directory: &Path) -> Result<(sled::Db, Self)> {
        let journal = recover(directory);
        // A journal that was not chosen only takes up room.
        let _ = fs::remove_file(directory.join(NEW_JOURNAL));
        let journal = journal?;
        let database = open_or_rebuild(directory, &journal).map_err(|why| unusable(directory, &why))?;
        Ok((database, Self { directory: directory.into(), journal, has_failed: false, holds_purged_values: false }))
    }

    /// Returns once the changes are on disk, and readable in `database`.
    pub fn write(&mut self, database: &sled::Db, changes: Vec<Change>) -> io::Result<()> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(io::Error::other("it has failed since it was opened"));
        }
        self.journal.append(&changes)?;
        let writes = self.journal.extent.writes;
        let mut batch = as_batch(changes);
        batch.insert(write_count::KEY, write_count::spell(writes));
        database.apply_batch(batch)?;
        write_count::update(&self.directory, writes)?;
        if self.journal.is_due_for_snapshot() {
            self.compact(database)?;
        }
        self.has_failed = false;
        Ok(())
    }

    /// Erases replaced values from the journal at once, and from sled's files at the next start.
    pub fn erase_old_values(&mut self, database: &sled::Db) -> io::Result<()> {
        self.holds_purged_values = true;
        self.compact(database).inspect_err(|_| self.has_failed = true)
    }

    /// Makes the next start rebuild sled from the journal.
    pub fn note_failure(&mut self) {
        self.has_failed = true;
    }

    fn compact(&mut self, database: &sled::Db) -> io::Result<()> {
        let path = self.directory.join(NEW_JOURNAL);
        let copy = || {
            let mut snapshot = Snapshot::create(&path)?;
            for record in database.iter() {
                let (key, value) = record?;
                snapshot.add(&key, &value)?;
            }
            snapshot.finish(self.journal.extent.writes)
        };
        let mut compacted = copy().inspect_err(|_| drop(fs::remove_file(&path)))?;
        compacted.move_to(&self.directory.join(journal::FILE))?;
        self.journal = compacted;
        Ok(())
    }
}

impl Drop for Durability {
    /// Nothing here is synced. If a power cut changes any of it, the checksum fails and sled is rebuilt.
    fn drop(&mut self) {
        let path = self.directory.join(CHECKSUM);
        let _ = if self.has_failed || self.holds_purged_values {
            fs::remove_file(path)
        } else {
            checksum(&self.directory, self.journal.extent.writes).and_then(|sum| fs::write(path, sum))
        };
    }
}

/// Leaves a whole journal in place, and the count in step with it.
fn recover(directory: &Path) -> Result<Journal> {
    let failed = |why: io::Error| unusable(directory, &why);
    let acknowledged = Acknowledged::read(directory).map_err(failed)?;
    let found = best_candidate(directory, acknowledged).map_err(failed)?;
    if let Some(loss) = found.loss(acknowledged) {
        // With the count gone, less is known of a loss than when it was first noted.
        if acknowledged != Acknowledged::Absent || !write_count::has_losses(directory) {
            write_count::note_loss(directory, &loss).map_err(failed)?;
        }
        if acknowledged != Acknowledged::Absent {
            return Err(Error::new(
                format!("the database in {} is damaged: {loss}", directory.display()),
                format!(
                    "restore a backup; or to go on with what is left, delete {}",
                    directory.join(write_count::FILE).display()
                ),
            ));
        }
    }
    let mut journal = found.journal;
    journal.trim().and_then(|()| journal.move_to(&directory.join(journal::FILE))).map_err(failed)?;
    if acknowledged != Acknowledged::AtLeast(journal.extent.writes) {
        write_count::create(directory, journal.extent.writes).map_err(failed)?;
    }
    Ok(journal)
}

/// The journal if it has lost nothing, and otherwise whichever of it and sled holds more.
fn best_candidate(directory: &Path, acknowledged: Acknowledged) -> io::Result<Candidate> {
    let own = Journal::open(&directory.join(journal::FILE))?.map(|journal| Candidate {
        has_gaps: journal.extent.snapshot_bytes.is_none(),
        is_end_known: !journal.extent.is_torn,
        journal,
    });
    let (database, draft) = (directory.join(DATABASE), directory.join(NEW_JOURNAL));
    match own {
        Some(own) if own.loss(acknowledged).is_none() => return Ok(own),
        Some(_) => warn!("the journal in {} is incomplete, so it is checked against sled", directory.display()),
        None => {}
    }
    let (journal, is_complete) = salvage(&database, &draft)?;
    let is_end_known = is_as_closed(directory, journal.extent.writes);
    let salvaged = Candidate { journal, has_gaps: !is_complete, is_end_known };
    Ok(own.filter(|own| own.worth() > salvaged.worth()).unwrap_or(salvaged))
}

impl Candidate {
    /// Orders candidates: a consistent one is best, and then the latest. Of those with gaps, the largest is.
    fn worth(&self) -> (u64, bool, u64) {
        let extent = self.journal.extent;
        (if self.has_gaps { 0 } else { extent.writes }, self.is_end_known && !self.has_gaps, extent.bytes)
    }

    fn loss(&self, acknowledged: Acknowledged) -> Option<String> {
        let held = self.journal.extent.writes;
        match acknowledged {
            _ if self.has_gaps => Some("some of its records cannot be read".into()),
            Acknowledged::AtLeast(made) => (held < made).then(|| format!("it holds only {held} of its {made} writes")),
            Acknowledged::Absent if held == 0 => None,
            _ if self.is_end_known => None,
            _ => Some(format!("it holds {held} writes, and the count that would show whether there were more is lost")),
        }
    }
}

fn open_or_rebuild(directory: &Path, journal: &Journal) -> io::Result<sled::Db> {
    let (path, count) = (directory.join(DATABASE), write_count::spell(journal.extent.writes));
    if is_as_closed(directory, journal.extent.writes)
        && let Ok(database) = open_sled(&path)
        && database.get(write_count::KEY).is_ok_and(|held| held.is_some_and(|held| held == count))
    {
        return Ok(database);
    }
    if path.exists() {
        info!("rebuilding the database in {} from its journal", directory.display());
        fs::remove_dir_all(&path)?;
    }
    let database = open_sled(&path).map_err(io::Error::other)?;
    journal.replay(|changes| Ok(database.apply_batch(as_batch(changes))?))?;
    database.insert(write_count::KEY, count)?;
    Ok(database)
}

/// Whether sled's files are those of a clean close after this many writes.
fn is_as_closed(directory: &Path, writes: u64) -> bool {
    fs::read_to_string(directory.join(CHECKSUM))
        .is_ok_and(|noted| checksum(directory, writes).is_ok_and(|sum| sum == noted))
}

fn checksum(directory: &Path, writes: u64) -> io::Result<String> {
    let mut hasher = Xxh3::with_seed(writes);
    for entry in walkdir::WalkDir::new(directory.join(DATABASE)).sort_by_file_name() {
        let entry = entry?;
        hasher.update(entry.file_name().as_encoded_bytes());
        if entry.file_type().is_file() {
            let mut file = BufReader::with_capacity(1 << 20, File::open(entry.path())?);
            while let bytes @ [_, ..] = file.fill_buf()? {
                hasher.update(bytes);
                let length = bytes.len();
                file.consume(length);
            }
        }
    }
    Ok(format!("{:016x}\n", hasher.digest()))
}
