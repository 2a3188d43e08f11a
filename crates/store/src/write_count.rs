//! Counts a directory's writes apart from its data, so that lost ones are noticed, and keeps a note of each loss.

use std::{
    fs,
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
    path::Path,
};

use tracing::warn;

use super::durable;

pub const FILE: &str = "writes";
/// The count inside sled. It lies past every family of records.
pub const KEY: &str = "~writes";
const LOSSES: &str = "lost.txt";

/// What the file says of the writes that were acknowledged.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Acknowledged {
    /// After a crash there may have been one more.
    AtLeast(u64),
    Unreadable,
    /// The directory is new, or a person has deleted the file to give up what was lost.
    Absent,
}

impl Acknowledged {
    pub fn read(directory: &Path) -> io::Result<Self> {
        match fs::read(directory.join(FILE)) {
            Err(why) if why.kind() == ErrorKind::NotFound => Ok(Self::Absent),
            bytes => Ok(parse(&bytes?).map_or(Self::Unreadable, Self::AtLeast)),
        }
    }
}

pub fn create(directory: &Path, writes: u64) -> io::Result<()> {
    durable::write(&directory.join(FILE), &spell(writes))
}

/// It needs no sync: the journal is synced first, and a count that lags it loses nothing.
pub fn update(directory: &Path, writes: u64) -> io::Result<()> {
    let file = fs::File::options().create(true).write(true).truncate(false).open(directory.join(FILE))?;
    file.write_all_at(&spell(writes), 0)
}

/// The width is fixed, so that one write in place replaces it.
pub fn spell(writes: u64) -> Vec<u8> {
    format!("{writes:020}\n").into_bytes()
}

/// A count that is cut short would read as a smaller one.
pub fn parse(bytes: &[u8]) -> Option<u64> {
    str::from_utf8(bytes).ok()?.trim().parse().ok().filter(|writes| spell(*writes) == bytes)
}

pub fn has_losses(directory: &Path) -> bool {
    directory.join(LOSSES).exists()
}

pub fn note_loss(directory: &Path, loss: &str) -> io::Result<()> {
    let earlier = fs::read_to_string(directory.join(LOSSES)).unwrap_or_default();
    if earlier.lines().any(|line| line == loss) {
        return Ok(());
    }
    durable::write(&directory.join(LOSSES), format!("{earlier}{loss}\n").as_bytes())
}

/// For every command that uses the directory, whether it opens the store or asks the service that holds it.
pub fn warn_of_losses(directory: &Path) {
    let path = directory.join(LOSSES);
    if let Ok(losses) = fs::read(&path) {
        warn!(
            "events, history and decisions may be missing from {}, which was damaged ({}); delete {} to end this warning",
            directory.display(),
            Vec::from_iter(String::from_utf8_lossy(&losses).lines()).join("; "),
            path.display()
        );
    }
}
