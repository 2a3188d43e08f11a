//! The write-ahead log of a directory that is the only copy. sled can be rebuilt from it at any time.
//!
//! sled 0.34 cannot be made to survive a power cut from outside. It never syncs its large values, and it overwrites
//! old data before the new is certain to be on disk. So each write is appended here and synced first.
//!
//! The file is a snapshot of every record, followed by one frame for each later write. A frame is the length of its
//! changes, the number of writes so far and a checksum, as big-endian 64-bit integers, and then the changes. A change
//! is a key and a value, each after its length.

use std::{
    fs::{self, File},
    io::{self, BufReader, ErrorKind, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::durable;
use topicdrift_state::record::Change;

pub const FILE: &str = "journal";
const HEADER_BYTES: u64 = 24;
/// Written in place of the number of writes, in each frame of a snapshot but the last.
const UNFINISHED: u64 = u64::MAX;
/// Written in place of a value's length, to mark a deletion.
const DELETED: u32 = u32::MAX;
/// sled holds a batch in memory several times over, and damage to a frame costs all that is in it.
const SNAPSHOT_FRAME_BYTES: usize = 64 << 10;
/// Spares a small journal from being rewritten every few writes.
const MIN_GROWTH_BYTES: u64 = if cfg!(test) { 64 << 10 } else { 4 << 20 };

/// How much of a journal is intact.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    pub writes: u64,
    pub bytes: u64,
    /// `None` if the snapshot itself is cut short.
    pub snapshot_bytes: Option<u64>,
    /// Whether anything follows the last intact frame.
    pub is_torn: bool,
}

pub struct Journal {
    file: File,
    path: PathBuf,
    pub extent: Extent,
}

impl Journal {
    /// Checks every frame, and changes nothing. `None` if there is no such file.
    pub fn open(path: &Path) -> io::Result<Option<Self>> {
        let file = match File::options().read(true).write(true).open(path) {
            Err(why) if why.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        Ok(Some(Self { file, path: path.to_owned(), extent: read_frames(path, |_| Ok(()))? }))
    }

    /// Gives the changes of each intact frame, oldest first.
    pub fn replay(&self, mut each: impl FnMut(Vec<Change>) -> io::Result<()>) -> io::Result<()> {
        read_frames(&self.path, |frame| each(decode(frame).ok_or(ErrorKind::InvalidData)?)).map(drop)
    }

    /// Gives up whatever follows the last intact frame.
    pub fn trim(&mut self) -> io::Result<()> {
        if self.extent.is_torn {
            self.file.set_len(self.extent.bytes)?;
            self.extent.is_torn = false;
        }
        if self.extent.snapshot_bytes.is_none() {
            self.write_frame(0, &[])?;
            self.extent.snapshot_bytes = Some(self.extent.bytes);
            self.file.sync_data()?;
        }
        Ok(())
    }

    /// Returns once the write is on disk.
    pub fn append(&mut self, changes: &[Change]) -> io::Result<()> {
        let mut frame = Vec::new();
        changes.iter().for_each(|(key, value)| encode(&mut frame, key.as_bytes(), value.as_deref()));
        self.write_frame(self.extent.writes + 1, &frame)?;
        self.extent.writes += 1;
        self.file.sync_data()
    }

    /// Whether it has doubled since its snapshot.
    pub fn is_due_for_snapshot(&self) -> bool {
        self.extent.bytes > 2 * self.extent.snapshot_bytes.unwrap_or_default() + MIN_GROWTH_BYTES
    }

    /// Puts it in the place of the journal at `path`.
    pub fn move_to(&mut self, path: &Path) -> io::Result<()> {
        if self.path != path {
            durable::rename(&self.path, path)?;
            path.clone_into(&mut self.path);
        }
        Ok(())
    }

    fn write_frame(&mut self, writes: u64, changes: &[u8]) -> io::Result<()> {
        let header = [changes.len() as u64, writes, checksum(changes, writes)].map(u64::to_be_bytes);
        self.file.write_all_at(header.as_flattened(), self.extent.bytes)?;
        self.file.write_all_at(changes, self.extent.bytes + HEADER_BYTES)?;
        self.extent.bytes += HEADER_BYTES + changes.len() as u64;
        Ok(())
    }
}

/// A new journal that is being filled with every record.
pub struct Snapshot {
    journal: Journal,
    frame: Vec<u8>,
}

impl Snapshot {
    pub fn create(path: &Path) -> io::Result<Self> {
        let journal = Journal { file: File::create(path)?, path: path.to_owned(), extent: Extent::default() };
        Ok(Self { journal, frame: Vec::new() })
    }

    pub fn add(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        encode(&mut self.frame, key, Some(value));
        if self.frame.len() >= SNAPSHOT_FRAME_BYTES {
            self.journal.write_frame(UNFINISHED, &std::mem::take(&mut self.frame))?;
        }
        Ok(())
    }

    /// `writes` is the number of writes that gave these records.
    pub fn finish(self, writes: u64) -> io::Result<Journal> {
        let Self { mut journal, frame } = self;
        journal.write_frame(writes, &frame)?;
        (journal.extent.writes, journal.extent.snapshot_bytes) = (writes, Some(journal.extent.bytes));
        journal.file.sync_all().map(|()| journal)
    }
}

fn read_frames(path: &Path, mut each: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<Extent> {
    let (size, mut file) = (fs::metadata(path)?.len(), BufReader::new(File::open(path)?));
    let (mut extent, mut header, mut changes) = (Extent::default(), [[0; 8]; 3], Vec::new());
    while let Some(room) = (size - extent.bytes).checked_sub(HEADER_BYTES) {
        file.read_exact(header.as_flattened_mut())?;
        let [length, writes, sum] = header.map(u64::from_be_bytes);
        if length > room {
            break;
        }
        changes.resize(length as usize, 0);
        file.read_exact(&mut changes)?;
        if sum != checksum(&changes, writes) {
            break;
        }
        each(&changes)?;
        extent.bytes += HEADER_BYTES + length;
        if writes != UNFINISHED {
            extent.writes = writes;
            extent.snapshot_bytes.get_or_insert(extent.bytes);
        }
    }
    Ok(Extent { is_torn: extent.bytes < size, ..extent })
}

/// A header of zeros, as a power cut can leave, never matches it.
fn checksum(changes: &[u8], writes: u64) -> u64 {
    xxh3_64_with_seed(changes, writes)
}

fn encode(frame: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    for part in [Some(key), value] {
        frame.extend(part.map_or(DELETED, |bytes| bytes.len() as u32).to_be_bytes());
        frame.extend_from_slice(part.unwrap_or_default());
    }
}

fn decode(mut frame: &[u8]) -> Option<Vec<Change>> {
    let mut parts = Vec::new();
    while let Some((length, rest)) = frame.split_first_chunk() {
        frame = rest;
        parts.push(match u32::from_be_bytes(*length) {
            DELETED => None,
            length => Some(frame.split_off(..length as usize)?),
        });
    }
    let change = |[key, value]: &[Option<&[u8]>; 2]| {
        Some((String::from_utf8_lossy((*key)?).into_owned(), value.map(<[u8]>::to_vec)))
    };
    parts.as_chunks().0.iter().map(change).collect()
}
