//! Messages from files, folders and standard input.

mod bad_lines;
mod clock;
mod frames;
mod kcat;
mod saved;
mod source;
mod spool;
mod timeline;

use std::path::PathBuf;

pub use bad_lines::BadLines;
pub use clock::{Clock, MESSAGES_PER_WINDOW};
pub use saved::saved_profile;
pub use timeline::{Entry, Timeline};

use crate::{
    error::{Error, Result},
    model::{Message, Position, Timestamp},
};
use frames::Frames;
use source::Source;

/// The partition of a dump's lines that are too damaged to name their own.
const NO_PARTITION: i32 = -1;

/// Something that the user should hear, and that does not stop the command.
pub enum Notice {
    Note(String),
    Warning(String),
}

pub type Notify = fn(Notice);

/// Where in the input a message starts.
#[derive(Debug, Clone, Copy)]
pub struct Origin<'a> {
    pub file: &'a str,
    pub line: u64,
}

impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} line {}", self.file, self.line)
    }
}

/// A message as its file gives it.
pub struct Record<'a> {
    pub message: Message<'a>,
    pub origin: Origin<'a>,
    /// No JSON comes before it in its file.
    pub is_leading: bool,
    pub is_from_dump: bool,
    /// Whether the file stated the message's timestamp. If not, it is zero.
    pub is_timed: bool,
    /// Known not to be JSON. False promises nothing.
    pub is_broken: bool,
}

/// The files behind a command's arguments, in reading order.
pub struct Inputs {
    sources: Vec<Source>,
    stem: String,
}

impl Inputs {
    pub fn find(arguments: &[PathBuf], notify: Notify) -> Result<Self> {
        let sources = source::list(arguments, notify)?;
        let stem = sources.first().map(Source::stem).unwrap_or_default();
        Ok(Self { sources, stem })
    }

    /// The first file's name without its extensions.
    pub fn stem(&self) -> &str {
        &self.stem
    }

    /// How a sentence names these files.
    pub fn name(&self) -> String {
        match self.sources.as_slice() {
            [only] => only.name.clone(),
            all => format!("the {} files", all.len()),
        }
    }

    /// False for a pipe, whose content is gone once it is read.
    pub fn can_be_reread(&self) -> bool {
        self.sources.iter().all(Source::is_regular_file)
    }

    /// Streams every message to `each`, in file order.
    pub fn read(&self, each: &mut dyn FnMut(&Record<'_>) -> Result<()>) -> Result<()> {
        self.read_until(&mut |record| each(record).map(|()| false))
    }

    /// The same, but only until `is_done` says so.
    pub fn read_until(&self, is_done: &mut dyn FnMut(&Record<'_>) -> Result<bool>) -> Result<()> {
        let (mut plain_offset, mut damaged_offset) = (0, 0);
        for source in &self.sources {
            let mut frames = Frames::new(source.open()?, frames::MAX_MESSAGE_BYTES);
            let mut dump: Option<kcat::Dump> = None;
            let (mut has_json, mut has_lines) = (false, false);
            while let Some(frame) = frames.next().map_err(|why| source.unreadable(&why))? {
                if kcat::is_status_line(frame.bytes) {
                    continue;
                }
                let is_leading = !has_json;
                if is_leading {
                    has_json = !frame.is_broken;
                    dump = kcat::Dump::recognise(frame.bytes);
                }
                let origin = Origin { file: &source.name, line: frame.line };
                let dumped = dump.as_mut().map(|dump| dump.read(frame.bytes, origin)).transpose()?;
                let (message, is_timed) = match &dumped {
                    Some(Some((message, is_timed))) => (message.view(), *is_timed),
                    Some(None) => (bare_message(kcat::UNREADABLE, NO_PARTITION, &mut damaged_offset), false),
                    None => (bare_message(frame.bytes, 0, &mut plain_offset), false),
                };
                let (is_from_dump, is_broken) = (dump.is_some(), frame.is_broken);
                if is_done(&Record { message, origin, is_leading, is_from_dump, is_timed, is_broken })? {
                    return Ok(());
                }
                has_lines = true;
            }
            if has_lines && !has_json {
                return Err(source.refused("no line of it is JSON"));
            }
        }
        Ok(())
    }

    /// A check must not pass because it saw nothing.
    pub fn require_decoded(&self, messages: u64, tombstones: u64, undecodable: u64) -> Result<()> {
        let name = self.name();
        match messages.saturating_sub(tombstones + undecodable) {
            0 if messages == 0 => Err(Error::new(format!("there are no messages in {name}"), source::FORMATS)),
            0 => Err(Error::new(
                format!("nothing decodes in {name}: {undecodable} undecodable, {tombstones} tombstones"),
                source::FORMATS,
            )),
            _ => Ok(()),
        }
    }
}

fn bare_message<'a>(bytes: &'a [u8], partition: i32, next_offset: &mut i64) -> Message<'a> {
    let position = Position { timestamp: Timestamp(0), partition, offset: *next_offset };
    *next_offset += 1;
    Message { position, key: None, value: (bytes != b"null").then_some(bytes), headers: &[] }
}

/// An object's own keys, as far as they can be read.
fn top_level_keys(bytes: &[u8]) -> Vec<String> {
    let mut parser = jiter::Jiter::new(bytes).with_allow_inf_nan();
    let mut keys = Vec::new();
    let mut next = parser.next_object().ok().flatten();
    while let Some(key) = next {
        keys.push(key.to_owned());
        next = parser.next_skip().ok().and_then(|()| parser.next_key().ok()?);
    }
    keys
}
