//! Puts the partitions of a dump back in time order, by way of a temporary file.
//!
//! kcat writes a long run of one partition and then of the next. Replayed like that, all but the first would be late.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, VecDeque},
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
};

use super::TimelineItem;
use topicdrift_model::{
    Damage, HeaderBuffer, Message, Position, Timestamp,
    error::{Error, Result},
};

const MAX_PARTITIONS: usize = 10_000;
const CHUNK_BYTES: usize = 16 << 10;
/// A partition's turn goes by the earliest of this many records, so that a stray timestamp cannot hold it back.
const LOOKAHEAD: usize = 4;

pub struct Spool {
    file: File,
    length: u64,
    partitions: BTreeMap<i32, PartitionLog>,
    /// Records whose offset was not above the one before, and which were given the next free one.
    pub renumbered: u64,
}

#[derive(Default)]
struct PartitionLog {
    first_offset: i64,
    next_offset: i64,
    unwritten: Vec<u8>,
    /// Where in the file its records lie, as start and length.
    chunks: VecDeque<(u64, usize)>,
    /// Records that have been read back are `loaded[start..]`, and these are their times.
    loaded: Vec<u8>,
    start: usize,
    times: VecDeque<Timestamp>,
}

impl Spool {
    pub fn new() -> Result<Self> {
        Ok(Self { file: tempfile::tempfile().map_err(failed)?, length: 0, partitions: BTreeMap::new(), renumbered: 0 })
    }

    pub fn add(&mut self, message: &Message<'_>) -> Result<()> {
        let Position { partition: number, offset, .. } = message.position;
        if self.partitions.len() == MAX_PARTITIONS && !self.partitions.contains_key(&number) {
            return Err(Error::new(
                format!("the dump has more than {MAX_PARTITIONS} partitions"),
                "dump fewer at a time",
            ));
        }
        let fresh = || PartitionLog { first_offset: offset, next_offset: offset, ..PartitionLog::default() };
        let partition = self.partitions.entry(number).or_insert_with(fresh);
        // The engine would drop such a record as one that it has seen.
        self.renumbered += u64::from(offset < partition.next_offset);
        let offset = offset.max(partition.next_offset);
        partition.next_offset = offset + 1;
        encode(message, offset, &mut partition.unwritten);
        if partition.unwritten.len() >= CHUNK_BYTES {
            partition.write(&mut self.file, &mut self.length).map_err(failed)?;
        }
        Ok(())
    }

    /// Declares every partition, then hands over all records, earliest first.
    pub fn drain(mut self, each: &mut dyn FnMut(TimelineItem<'_>) -> Result<()>) -> Result<()> {
        for partition in self.partitions.values_mut() {
            partition.write(&mut self.file, &mut self.length).map_err(failed)?;
        }
        let (mut turns, mut headers) = (BinaryHeap::new(), HeaderBuffer::default());
        let mut partitions: Vec<(i32, PartitionLog)> = self.partitions.into_iter().collect();
        for (index, (number, partition)) in partitions.iter_mut().enumerate() {
            each(TimelineItem::Partition { partition: *number, first_offset: partition.first_offset })?;
            turns.extend(partition.turn(&mut self.file).map_err(failed)?.map(|time| Reverse((time, index))));
        }
        while let Some(Reverse((_, index))) = turns.pop() {
            let (number, partition) = &mut partitions[index];
            let mut rest = &partition.loaded[partition.start..];
            let message =
                decode(*number, &mut rest, &mut headers).ok_or_else(|| failed(io::ErrorKind::InvalidData.into()))?;
            each(TimelineItem::Message(&message))?;
            partition.start = partition.loaded.len() - rest.len();
            partition.times.pop_front();
            match partition.turn(&mut self.file).map_err(failed)? {
                Some(time) => turns.push(Reverse((time, index))),
                None => each(TimelineItem::End { partition: *number, end_offset: partition.next_offset })?,
            }
        }
        Ok(())
    }
}

impl PartitionLog {
    fn write(&mut self, file: &mut File, length: &mut u64) -> io::Result<()> {
        file.write_all(&self.unwritten)?;
        self.chunks.push_back((*length, self.unwritten.len()));
        *length += self.unwritten.len() as u64;
        self.unwritten.clear();
        self.unwritten.shrink_to(2 * CHUNK_BYTES);
        Ok(())
    }

    /// When its next record is due, or `None` at its end.
    fn turn(&mut self, file: &mut File) -> io::Result<Option<Timestamp>> {
        while self.times.len() < LOOKAHEAD
            && let Some((start, length)) = self.chunks.pop_front()
        {
            self.loaded.drain(..std::mem::take(&mut self.start));
            let kept = self.loaded.len();
            self.loaded.resize(kept + length, 0);
            file.read_exact_at(&mut self.loaded[kept..], start)?;
            let mut rest = &self.loaded[kept..];
            while let (Some(length), Some(time)) = (number(&mut rest), number(&mut rest)) {
                self.times.push_back(Timestamp(time));
                rest = rest.get(length as usize..).ok_or(io::ErrorKind::InvalidData)?;
            }
        }
        Ok(self.times.iter().take(LOOKAHEAD).min().copied())
    }
}

fn failed(why: io::Error) -> Error {
    Error::new(
        format!("cannot sort the dump in a temporary file under {}: {why}", std::env::temp_dir().display()),
        "set TMPDIR to a folder with room for the dump",
    )
}

/// A record is the length of its body, its timestamp, and the body. That is its offset, its damage and its number of
/// headers, then the key, the value and each header's name and value, each after a length that is -1 for null.
fn encode(message: &Message<'_>, offset: i64, out: &mut Vec<u8>) {
    let start = out.len();
    let damage = message.damage.map_or(-1, |damage| damage as i64);
    for number in [0, message.position.timestamp.0, offset, damage, message.headers.len() as i64] {
        out.extend(number.to_le_bytes());
    }
    let headers = message.headers.iter().flat_map(|(name, value)| [Some(name.as_bytes()), value.as_deref()]);
    for bytes in [message.key, message.value].into_iter().chain(headers) {
        out.extend(bytes.map_or(-1, |bytes| bytes.len() as i64).to_le_bytes());
        out.extend_from_slice(bytes.unwrap_or_default());
    }
    let body = (out.len() - start - 2 * size_of::<i64>()) as i64;
    out[start..][..size_of::<i64>()].copy_from_slice(&body.to_le_bytes());
}

fn decode<'a: 'b, 'b>(partition: i32, rest: &mut &'a [u8], headers: &'b mut HeaderBuffer) -> Option<Message<'b>> {
    fn bytes<'a>(rest: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
        usize::try_from(number(rest)?).map_or(Some(None), |length| rest.split_off(..length).map(Some))
    }
    let [_, millis, offset, damage, count] = [(); 5].map(|()| number(rest));
    let position = Position { timestamp: Timestamp(millis?), partition, offset: offset? };
    let damage = Damage::ALL.into_iter().find(|known| Some(*known as i64) == damage);
    let (key, value) = (bytes(rest)?, bytes(rest)?);
    headers.clear();
    for _ in 0..count? {
        headers.push(bytes(rest)??, bytes(rest)?);
    }
    Some(Message { position, key, value, headers: headers.as_slice(), damage })
}

fn number(rest: &mut &[u8]) -> Option<i64> {
    Some(i64::from_le_bytes(rest.split_off(..size_of::<i64>())?.try_into().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_come_back_whole_and_interleaved_despite_a_stray_time() {
        let headers = [("trace".to_owned(), None), ("client".to_owned(), Some(b"ios".to_vec()))];
        let damage = |offset: i64| Damage::ALL.get(offset as usize % 8).copied();
        let mut spool = Spool::new().unwrap();
        for partition in 0..3 {
            for offset in 0..1000 {
                let timestamp = if (partition, offset) == (1, 10) { Timestamp::LATEST } else { Timestamp(offset) };
                let position = Position { timestamp, partition, offset };
                spool
                    .add(&Message { position, key: Some(b""), value: None, headers: &headers, damage: damage(offset) })
                    .unwrap();
            }
        }
        let mut offsets = Vec::new();
        let mut collect = |entry: TimelineItem<'_>| {
            if let TimelineItem::Message(message) = entry {
                assert_eq!((message.key, message.value, message.headers), (Some(&b""[..]), None, &headers[..]));
                assert_eq!(message.damage, damage(message.position.offset));
                offsets.push(message.position.offset);
            }
            Ok(())
        };
        spool.drain(&mut collect).unwrap();
        assert_eq!(offsets.len(), 3000);
        assert!(offsets.iter().enumerate().all(|(index, offset)| (index as i64 / 3 - offset).abs() <= 1));
    }
}
