//! One pass over the inputs, which turns each kind of file into records.

use std::io::Read;

use super::{
    NO_PARTITION, Origin, Place, Record,
    container::{Container, Datum, KnownSchemas},
    frames::{Frames, MAX_MESSAGE_BYTES},
    kcat,
    source::{Content, Source},
    stand_in,
};
use topicdrift_decode::Catalog;
use topicdrift_model::{Header, Message, Position, Timestamp, error::Result};

/// What a pass needs beside the files.
pub struct Reading<'a> {
    /// Learns the schemas of containers.
    pub catalog: &'a Catalog,
    /// A schema was given for bare values, so a file that is not text is one message.
    pub has_schema: bool,
    /// Hears of the bytes read, before any decompression.
    pub on_bytes: fn(u64),
}

pub struct Pass<'a> {
    reading: &'a Reading<'a>,
    known: KnownSchemas<'a>,
    out: Outlet<'a>,
}

struct Outlet<'a> {
    is_done: &'a mut dyn FnMut(&Record<'_>) -> Result<bool>,
    plain_offset: i64,
    damaged_offset: i64,
}

impl<'a> Pass<'a> {
    pub fn new(reading: &'a Reading<'a>, is_done: &'a mut dyn FnMut(&Record<'_>) -> Result<bool>) -> Self {
        let out = Outlet { is_done, plain_offset: 0, damaged_offset: 0 };
        Self { reading, known: KnownSchemas::new(reading.catalog), out }
    }

    /// Says whether the caller has had enough.
    pub fn read(&mut self, source: &Source) -> Result<bool> {
        match source.open(self.reading)? {
            (Content::Text { was_utf16 }, text) => self.read_text(source, text, was_utf16),
            (Content::Container, bytes) => self.read_container(source, bytes),
            (Content::Message, bytes) => {
                let mut value = Vec::new();
                bytes
                    .take(MAX_MESSAGE_BYTES as u64 + 1)
                    .read_to_end(&mut value)
                    .map_err(|it| source.unreadable(&it))?;
                let value = if value.len() > MAX_MESSAGE_BYTES { stand_in::OVERSIZED } else { &value };
                self.out.offer_binary(value, &[], Origin { file: &source.name, place: Place::Whole })
            }
        }
    }

    fn read_container(&mut self, source: &Source, bytes: impl Read) -> Result<bool> {
        let mut container = Container::open(bytes, &mut self.known).map_err(|why| source.unreadable(&why))?;
        for number in 1.. {
            let (value, headers) = match container.next() {
                Ok(Some(Datum::Bytes(value, headers))) => (value, headers),
                Ok(Some(Datum::Lost)) => (stand_in::LOST, &[][..]),
                Ok(None) => break,
                Err(why) => {
                    let placed = std::io::Error::new(why.kind(), format!("{why}, after record {}", number - 1));
                    return Err(source.unreadable(&placed));
                }
            };
            if self.out.offer_binary(value, headers, Origin { file: &source.name, place: Place::Record(number) })? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_text(&mut self, source: &Source, text: impl Read, was_utf16: bool) -> Result<bool> {
        let mut frames = Frames::new(text, MAX_MESSAGE_BYTES);
        let mut dump: Option<kcat::Dump> = None;
        let (mut has_json, mut has_lines) = (false, false);
        while let Some(frame) = frames.next().map_err(|why| source.unreadable(&why))? {
            if kcat::is_status_line(frame.bytes) {
                continue;
            }
            let is_leading = !has_json;
            if is_leading {
                has_json = !frame.is_broken;
                dump = kcat::Dump::recognise(frame.bytes, was_utf16);
                if has_json && dump.is_none() {
                    self.reading.catalog.refuse_plain_text();
                }
            }
            let origin = Origin { file: &source.name, place: Place::Line(frame.line) };
            let dumped = dump.as_mut().map(|dump| dump.read(frame.bytes, origin)).transpose()?;
            let (message, is_timed) = match &dumped {
                Some(Some((message, is_timed))) => (message.view(), *is_timed),
                Some(None) => (bare_message(stand_in::UNREADABLE, NO_PARTITION, &mut self.out.damaged_offset), false),
                // It may yet be a dump, whose payloads may be plain text, and this line is not one of those.
                None if !has_json && !frame.bytes.starts_with(b"{") && frame.bytes != stand_in::OVERSIZED => {
                    (bare_message(stand_in::NOT_JSON, 0, &mut self.out.plain_offset), false)
                }
                None => (bare_message(frame.bytes, 0, &mut self.out.plain_offset), false),
            };
            let (is_from_dump, is_broken) = (dump.is_some(), frame.is_broken);
            if (self.out.is_done)(&Record { message, origin, is_leading, is_from_dump, is_timed, is_broken })? {
                return Ok(true);
            }
            has_lines = true;
        }
        if has_lines && !has_json {
            return Err(source.refused("no line of it is JSON"));
        }
        Ok(false)
    }
}

impl Outlet<'_> {
    fn offer_binary(&mut self, value: &[u8], headers: &[Header], origin: Origin<'_>) -> Result<bool> {
        let message = Message { value: Some(value), headers, ..bare_message(value, 0, &mut self.plain_offset) };
        let [is_leading, is_from_dump, is_timed, is_broken] = [false; 4];
        (self.is_done)(&Record { message, origin, is_leading, is_from_dump, is_timed, is_broken })
    }
}

fn bare_message<'a>(bytes: &'a [u8], partition: i32, next_offset: &mut i64) -> Message<'a> {
    let position = Position { timestamp: Timestamp(0), partition, offset: *next_offset };
    *next_offset += 1;
    Message { position, key: None, value: (bytes != b"null").then_some(bytes), headers: &[] }
}
