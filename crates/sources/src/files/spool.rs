//! Puts the partitions of a dump back in time order, by way of a temporary file.
//!
//! kcat writes a long run of one partition and then of the next. Replayed like that, all but the first would be late.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, VecDeque},
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
};

use super::Entry;
use topicdrift_model::{
    Header, Message, OwnedMessage, Position, Timestamp,
    error::{Error, Result},
};

const MAX_PARTITIONS: usize = 10_000;
const CHUNK_BYTES: usize = 16 << 10;
/// A partition's turn goes by the earliest of this many records, so that a stray timestamp cannot hold it back.
const LOOKAHEAD: usize = 4;

pub struct Spool {
    file: File,
    length: u64,
    partitions: BTreeMap<i32, Partition>,
    /// Records whose offset was not above the one before, and which were given the next free one.
    pub renumbered: u64,
}

#[derive(Default)]
struct Partition {
    first_offset: i64,
    next_offset: i64,
    unwritten: Vec<u8>,
    /// Where in the file its records lie, as start and length.
    chunks: VecDeque<(u64, usize)>,
    ahead: VecDeque<OwnedMessage>,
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
        let fresh = || Partition { first_offset: offset, next_offset: offset, ..Partition::default() };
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
    pub fn drain(mut self, each: &mut dyn FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
        for partition in self.partitions.values_mut() {
            partition.write(&mut self.file, &mut self.length).map_err(failed)?;
        }
        let mut turns = BinaryHeap::new();
        let mut partitions: Vec<(i32, Partition)> = self.partitions.into_iter().collect();
        for (index, (number, partition)) in partitions.iter_mut().enumerate() {
            each(Entry::Partition { partition: *number, first_offset: partition.first_offset })?;
            turns.extend(partition.turn(*number, &mut self.file).map_err(failed)?.map(|time| Reverse((time, index))));
        }
        while let Some(Reverse((_, index))) = turns.pop() {
            let (number, partition) = &mut partitions[index];
            if let Some(message) = partition.ahead.pop_front() {
                each(Entry::Message(&message.view()))?;
            }
            match partition.turn(*number, &mut self.file).map_err(failed)? {
                Some(time) => turns.push(Reverse((time, index))),
                None => each(Entry::End { partition: *number, end_offset: partition.next_offset })?,
            }
        }
        Ok(())
    }
}

impl Partition {
    fn write(&mut self, file: &mut File, length: &mut u64) -> io::Result<()> {
        let chunk = std::mem::take(&mut self.unwritten);
        file.write_all(&chunk)?;
        self.chunks.push_back((*length, chunk.len()));
        *length += chunk.len() as u64;
        Ok(())
    }

    /// When its next record is due, or `None` at its end.
    fn turn(&mut self, number: i32, file: &mut File) -> io::Result<Option<Timestamp>> {
        while self.ahead.len() < LOOKAHEAD
            && let Some((start, length)) = self.chunks.pop_front()
        {
            let mut chunk = vec![0; length];
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut chunk)?;
            let mut rest = chunk.as_slice();
            while !rest.is_empty() {
                self.ahead.push_back(decode(number, &mut rest).ok_or(io::ErrorKind::InvalidData)?);
            }
        }
        Ok(self.ahead.iter().take(LOOKAHEAD).map(|message| message.position.timestamp).min())
    }
}

fn failed(why: io::Error) -> Error {
    Error::new(
        format!("cannot sort the dump in a temporary file under {}: {why}", std::env::temp_dir().display()),
        "set TMPDIR to a folder with room for the dump",
    )
}

/// Three numbers, then the key, the value and each header's name and value, all behind a length that is -1 for null.
fn encode(message: &Message<'_>, offset: i64, out: &mut Vec<u8>) {
    for number in [message.position.timestamp.0, offset, message.headers.len() as i64] {
        out.extend(number.to_le_bytes());
    }
    let headers = message.headers.iter().flat_map(|(name, value)| [Some(name.as_bytes()), value.as_deref()]);
    for bytes in [message.key, message.value].into_iter().chain(headers) {
        out.extend(bytes.map_or(-1, |bytes| bytes.len() as i64).to_le_bytes());
        out.extend_from_slice(bytes.unwrap_or_default());
    }
}

fn decode(partition: i32, rest: &mut &[u8]) -> Option<OwnedMessage> {
    fn number(rest: &mut &[u8]) -> Option<i64> {
        Some(i64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?))
    }
    fn bytes(rest: &mut &[u8]) -> Option<Option<Vec<u8>>> {
        match usize::try_from(number(rest)?) {
            Ok(length) => Some(Some(rest.split_off(..length)?.to_vec())),
            Err(_) => Some(None),
        }
    }
    let (timestamp, offset, count) = (Timestamp(number(rest)?), number(rest)?, number(rest)?);
    let (key, value) = (bytes(rest)?, bytes(rest)?);
    let header = |_| Some((String::from_utf8(bytes(rest)??).ok()?, bytes(rest)?));
    let headers = (0..count).map(header).collect::<Option<Vec<Header>>>()?;
    Some(OwnedMessage { position: Position { timestamp, partition, offset }, key, value, headers })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partitions_come_back_whole_and_interleaved_despite_a_stray_time() {
        let headers = [("trace".to_owned(), None), ("client".to_owned(), Some(b"ios".to_vec()))];
        let mut spool = Spool::new().unwrap();
        for partition in 0..3 {
            for offset in 0..1000 {
                let timestamp = if (partition, offset) == (1, 10) { Timestamp::LATEST } else { Timestamp(offset) };
                let position = Position { timestamp, partition, offset };
                spool.add(&Message { position, key: Some(b""), value: None, headers: &headers }).unwrap();
            }
        }
        let mut offsets = Vec::new();
        let mut collect = |entry: Entry<'_>| {
            if let Entry::Message(message) = entry {
                assert_eq!((message.key, message.value, message.headers), (Some(&b""[..]), None, &headers[..]));
                offsets.push(message.position.offset);
            }
            Ok(())
        };
        spool.drain(&mut collect).unwrap();
        assert_eq!(offsets.len(), 3000);
        assert!(offsets.iter().enumerate().all(|(index, offset)| (index as i64 / 3 - offset).abs() <= 1));
    }
}
