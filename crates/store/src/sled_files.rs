//! Reads the records out of sled 0.34.7's files without sled, which gives up or panics once a single page is lost.
//!
//! The log is a row of segments, which are reused, and so are ordered by the sequence number in their headers. A
//! segment holds messages. Each replaces a page of the tree, frees one, or changes one key in it. A large message lies
//! in a blob file of its own. Only leaves matter here, and each names the next.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

const SEGMENT_BYTES: usize = 512 << 10;
const SEGMENT_HEADER_BYTES: usize = 20;
/// sled starts no message this close to the end of a segment.
const MAX_MESSAGE_HEADER_BYTES: usize = 32;

const END_OF_SEGMENT: u8 = 2;
const BATCH: u8 = 3;
const FREE: u8 = 4;
const PAGE: u8 = 8;
const PAGE_IN_BLOB: u8 = 9;
const CHANGE: u8 = 10;
const CHANGE_IN_BLOB: u8 = 11;

#[derive(Clone, Copy)]
struct LogMessage {
    kind: u8,
    page: u64,
    /// Where its body lies in the file.
    offset: u64,
    length: usize,
}

struct Leaf {
    next: Option<u64>,
    low: Vec<u8>,
    /// Empty in the last leaf.
    high: Vec<u8>,
    records: BTreeMap<Vec<u8>, Vec<u8>>,
    lacks_changes: bool,
}

/// Gives each record that can be read, and says whether those are all the records of one moment. If they are not, a
/// key may come more than once, with its newest value last.
pub fn read_records(database: &Path, mut each: impl FnMut(&[u8], &[u8]) -> io::Result<()>) -> io::Result<bool> {
    let file = match File::open(database.join("db")) {
        Err(why) if why.kind() == ErrorKind::NotFound => return Ok(true),
        file => file?,
    };
    let log = SledLog { file, blobs: database.join("blobs") };
    let (messages, has_holes) = log.messages()?;
    let mut pages: BTreeMap<u64, (usize, Vec<LogMessage>)> = BTreeMap::new();
    for (age, message) in messages.into_iter().enumerate() {
        match message.kind {
            FREE => drop(pages.remove(&message.page)),
            PAGE | PAGE_IN_BLOB => drop(pages.insert(message.page, (age, vec![message]))),
            _ => pages.get_mut(&message.page).into_iter().for_each(|(_, page)| page.push(message)),
        }
    }
    // The records are read again below, so that only one leaf's are held at a time.
    let mut leaves = BTreeMap::new();
    for (id, (_, page)) in &pages {
        leaves.extend(log.leaf(page)?.map(|leaf| (*id, Leaf { records: BTreeMap::new(), ..leaf })));
    }
    let chain = unbroken_chain(&leaves);
    let is_complete = !has_holes && (pages.is_empty() || chain.is_some());
    let oldest_first = || BTreeMap::from_iter(leaves.keys().map(|id| (pages[id].0, *id))).into_values().collect();
    for id in chain.unwrap_or_else(oldest_first) {
        log.leaf(&pages[&id].1)?.iter().flat_map(|leaf| &leaf.records).try_for_each(|(key, value)| each(key, value))?;
    }
    Ok(is_complete)
}

/// The leaves in order of key, if they cover every key between them.
fn unbroken_chain(leaves: &BTreeMap<u64, Leaf>) -> Option<Vec<u64>> {
    let mut chain = vec![*leaves.iter().find(|(_, leaf)| leaf.low.is_empty())?.0];
    while chain.len() <= leaves.len() {
        let leaf = leaves.get(chain.last()?).filter(|leaf| !leaf.lacks_changes)?;
        if leaf.high.is_empty() {
            return Some(chain);
        }
        chain.push(leaf.next.filter(|next| leaves.get(next).is_some_and(|next| next.low == leaf.high))?);
    }
    None
}

struct SledLog {
    file: File,
    blobs: PathBuf,
}

impl SledLog {
    /// The log's messages about pages, oldest first, and whether the log has a hole before the last of them.
    fn messages(&self) -> io::Result<(Vec<LogMessage>, bool)> {
        let (size, mut segments, mut stable) = (self.file.metadata()?.len(), BTreeMap::new(), 0);
        for offset in (0..size.saturating_sub(SEGMENT_HEADER_BYTES as u64)).step_by(SEGMENT_BYTES) {
            if let Some((start, was_stable)) = segment_header(&self.read(offset, SEGMENT_HEADER_BYTES)?) {
                segments.insert(start, offset);
                stable = stable.max(was_stable);
            }
        }
        let (mut messages, mut batches, mut has_holes, mut end) = (Vec::new(), Vec::new(), false, 0);
        for (start, offset) in segments {
            // Past what sled knew to be on disk, a break is the end of the log, and otherwise a hole in it.
            if end > stable && end < start {
                break;
            }
            has_holes |= end % SEGMENT_BYTES as u64 != 0;
            let bytes = self.read(offset, SEGMENT_BYTES.min((size - offset) as usize))?;
            let mut at = SEGMENT_HEADER_BYTES;
            while let Some((kind, page, body, rest)) = bytes.get(at..).and_then(|rest| message(rest, start)) {
                at = bytes.len() - rest.len();
                if kind == BATCH {
                    batches.push((messages.len(), body.first_chunk().map_or(0, |last| u64::from_le_bytes(*last))));
                } else if matches!(kind, FREE | PAGE | PAGE_IN_BLOB | CHANGE | CHANGE_IN_BLOB) {
                    messages.push(LogMessage {
                        kind,
                        page,
                        offset: offset + (at - body.len()) as u64,
                        length: body.len(),
                    });
                }
                if kind == END_OF_SEGMENT || at + MAX_MESSAGE_HEADER_BYTES > SEGMENT_BYTES {
                    at = SEGMENT_BYTES;
                }
            }
            end = start + at as u64;
        }
        if let Some((before_torn_batch, _)) = batches.into_iter().find(|(_, last)| *last >= end) {
            messages.truncate(before_torn_batch);
        }
        Ok((messages, has_holes))
    }

    /// `None` for a page that is no leaf, or cannot be read.
    fn leaf(&self, messages: &[LogMessage]) -> io::Result<Option<Leaf>> {
        let Some((mut leaf, prefix)) = self.body(messages[0])?.and_then(|page| parse_leaf(&page)) else {
            return Ok(None);
        };
        for change in &messages[1..] {
            leaf.lacks_changes |= self.body(*change)?.and_then(|change| apply(&mut leaf, &prefix, &change)).is_none();
        }
        Ok(Some(leaf))
    }

    fn body(&self, message: LogMessage) -> io::Result<Option<Vec<u8>>> {
        let body = self.read(message.offset, message.length)?;
        let (PAGE_IN_BLOB | CHANGE_IN_BLOB, Some(name)) = (message.kind, body.first_chunk()) else {
            return Ok(Some(body));
        };
        let blob = match fs::read(self.blobs.join(u64::from_le_bytes(*name).to_string())) {
            Err(why) if why.kind() == ErrorKind::NotFound => return Ok(None),
            blob => blob?,
        };
        let intact = blob.split_first_chunk().filter(|(sum, rest)| u32::from_le_bytes(**sum) == crc(&[rest]));
        // It repeats the kind.
        Ok(intact.and_then(|(_, rest)| Some(rest.get(1..)?.to_vec())))
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }
}

/// The segment's sequence number, and the number up to which the log was on disk when it began.
fn segment_header(bytes: &[u8]) -> Option<(u64, u64)> {
    let (sum, numbers) = bytes.split_first_chunk()?;
    let &[start, stable] = numbers.as_chunks().0 else { return None };
    let [start, stable] = [start, stable].map(|number| (i64::from_le_bytes(number) ^ i64::MAX).max(0) as u64);
    (!u32::from_le_bytes(*sum) == crc(&[numbers])).then_some((start, stable))
}

/// Its kind, its page, its body and what follows it. One that is left from the segment's earlier use is refused.
fn message(bytes: &[u8], segment_start: u64) -> Option<(u8, u64, &[u8], &[u8])> {
    let (sum, header) = bytes.split_first_chunk()?;
    let mut rest = header;
    let (kind, length) = (*rest.split_off_first()?, number(&mut rest)?);
    let (segment, page) = (number(&mut rest)?, number(&mut rest)?);
    let header = &header[..header.len() - rest.len()];
    let body = rest.split_off(..usize::try_from(length).ok()?)?;
    let is_intact = !u32::from_le_bytes(*sum) == crc(&[body, header]);
    (is_intact && segment == segment_start / SEGMENT_BYTES as u64).then_some((kind, page, body, rest))
}

/// Also gives the prefix that its keys are stored without.
fn parse_leaf(mut page: &[u8]) -> Option<(Leaf, Vec<u8>)> {
    let page = &mut page;
    let (next, _merging_child, _is_merging) = (number(page)?, number(page)?, page.split_off_first()?);
    let (prefix_length, low, high) = (*page.split_off_first()?, bytes(page)?, bytes(page)?);
    let prefix = low.get(..prefix_length.into())?;
    let 0 = *page.split_off_first()? else { return None };
    let keys: Vec<&[u8]> = (0..number(page)?).map(|_| bytes(page)).collect::<Option<_>>()?;
    let records =
        keys.into_iter().map(|key| Some(([prefix, key].concat(), bytes(page)?.to_vec()))).collect::<Option<_>>()?;
    let next = (next != 0).then_some(next);
    Some((Leaf { next, low: low.to_vec(), high: high.to_vec(), records, lacks_changes: false }, prefix.to_vec()))
}

fn apply(leaf: &mut Leaf, prefix: &[u8], mut change: &[u8]) -> Option<()> {
    let change = &mut change;
    match *change.split_off_first()? {
        0 => drop(leaf.records.insert([prefix, bytes(change)?].concat(), bytes(change)?.to_vec())),
        1 => drop(leaf.records.remove(&[prefix, bytes(change)?].concat())),
        // The others are steps in merging two pages.
        _ => {}
    }
    Some(())
}

fn bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(number(input)?).ok()?;
    input.split_off(..length)
}

/// SQLite 4's variable-length integer, but with its long forms little-endian.
fn number(input: &mut &[u8]) -> Option<u64> {
    let mut byte = || input.split_off_first().map(|byte| u64::from(*byte));
    Some(match byte()? {
        small @ ..=240 => small,
        high @ ..=248 => 240 + 256 * (high - 241) + byte()?,
        249 => 2288 + 256 * byte()? + byte()?,
        long => (0..long - 247).map(|place| Some(byte()? << (8 * place))).sum::<Option<u64>>()?,
    })
}

fn crc(parts: &[&[u8]]) -> u32 {
    let mut crc = flate2::Crc::new();
    parts.iter().for_each(|part| crc.update(part));
    crc.sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::open_sled;

    type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

    fn read(database: &Path) -> (Contents, bool) {
        let mut found = Contents::new();
        let is_complete = read_records(database, |key, value| {
            found.insert(key.to_vec(), value.to_vec());
            Ok(())
        });
        (found, is_complete.unwrap())
    }

    /// Enough to split and merge leaves, write blobs and reuse segments.
    fn churn(path: &Path, expected: &mut Contents, random: &mut fastrand::Rng, removals: f64) {
        let database = open_sled(path).unwrap();
        for _ in 0..30 {
            let mut batch = sled::Batch::default();
            for _ in 0..20 {
                let key = format!("family{}/{:03}", random.u8(..3), random.u8(..60)).into_bytes();
                if random.f64() < removals {
                    expected.remove(&key);
                    batch.remove(key);
                } else {
                    let value = vec![random.u8(..); if random.u8(..) == 0 { 150_000 } else { random.usize(..3_000) }];
                    expected.insert(key.clone(), value.clone());
                    batch.insert(key, value);
                }
            }
            database.apply_batch(batch).unwrap();
            database.flush().unwrap();
        }
    }

    #[test]
    fn it_reads_what_sled_wrote_and_most_of_that_after_a_cut() {
        for seed in 0..2 {
            let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
            let mut expected = Contents::new();
            for removals in [0.1, 0.97, 0.3, 0.1] {
                churn(folder.path(), &mut expected, &mut random, removals);
                assert!(read(folder.path()) == (expected.clone(), true), "seed {seed}, with {removals} removed");
            }
            let log = File::options().write(true).open(folder.path().join("db")).unwrap();
            let size = log.metadata().unwrap().len();
            assert!(size > 2 * SEGMENT_BYTES as u64);
            log.set_len(size - size / 50).unwrap();
            assert!(read(folder.path()).0.len() > expected.len() / 2, "seed {seed}");
            for length in (0..size).rev().step_by(size as usize / 20) {
                log.set_len(length).unwrap();
                assert!(read(folder.path()).0.keys().all(|key| key.starts_with(b"family")), "seed {seed}, at {length}");
            }
        }
    }
}
