//! Records packed end to end, for another thread to read. Once warm, it costs no allocation.

use std::ops::Range;

use topicdrift_model::{Damage, Header, Message, Position};

#[derive(Debug, Default)]
pub struct Batch {
    records: Vec<Packed>,
    bytes: Vec<u8>,
    /// Those past the last record's are kept for their buffers.
    headers: Vec<Header>,
    size: usize,
}

#[derive(Debug)]
struct Packed {
    position: Position,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Range<usize>,
    damage: Option<Damage>,
}

impl Batch {
    /// As `Message::size` counts it.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn clear(&mut self) {
        // Headers keep their largest buffers, which odd records could make add up without end.
        let kept = |(name, value): &Header| name.capacity() + value.as_ref().map_or(0, Vec::capacity);
        if self.headers.iter().map(kept).sum::<usize>() > 2 * self.size {
            self.headers.clear();
        }
        self.records.clear();
        self.bytes.clear();
        self.size = 0;
    }

    pub fn push(&mut self, message: &Message<'_>) {
        let mut pack = |bytes: &[u8]| {
            self.bytes.extend_from_slice(bytes);
            self.bytes.len() - bytes.len()..self.bytes.len()
        };
        let (key, value) = (message.key.map(&mut pack), message.value.map(pack));
        let first = self.records.last().map_or(0, |last| last.headers.end);
        let headers = first..first + message.headers.len();
        if self.headers.len() < headers.end {
            self.headers.resize_with(headers.end, Header::default);
        }
        for (ours, (name, value)) in self.headers[first..].iter_mut().zip(message.headers) {
            ours.0.clone_from(name);
            ours.1.clone_from(value);
        }
        self.records.push(Packed { position: message.position, key, value, headers, damage: message.damage });
        self.size += message.size();
    }

    pub fn iter(&self) -> impl Iterator<Item = Message<'_>> {
        self.records.iter().map(|record| Message {
            position: record.position,
            key: record.key.clone().map(|range| &self.bytes[range]),
            value: record.value.clone().map(|range| &self.bytes[range]),
            headers: &self.headers[record.headers.clone()],
            damage: record.damage,
        })
    }
}
