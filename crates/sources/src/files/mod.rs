//! Messages from files, folders and standard input.

mod bad_lines;
mod clock;
mod container;
mod frames;
mod kcat;
mod reading;
mod saved;
mod source;
mod spool;
mod stand_in;
mod timeline;

use std::path::PathBuf;

pub use bad_lines::BadLines;
pub use clock::{Clock, MESSAGES_PER_WINDOW};
pub use reading::Reading;
pub use saved::saved_profile;
pub use source::FORMATS;
pub use timeline::{Entry, Timeline};

use source::Source;
use topicdrift_model::{Message, error::Result};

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
    pub place: Place,
}

#[derive(Debug, Clone, Copy)]
pub enum Place {
    Line(u64),
    Record(u64),
    Whole,
}

impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.place {
            Place::Line(number) => write!(out, "{} line {number}", self.file),
            Place::Record(number) => write!(out, "{} record {number}", self.file),
            Place::Whole => out.write_str(self.file),
        }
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
    can_be_reread: bool,
}

impl Inputs {
    pub fn find(arguments: &[PathBuf], notify: Notify) -> Result<Self> {
        let sources = source::list(arguments, notify)?;
        let stem = sources.first().map(Source::stem).unwrap_or_default();
        Ok(Self { can_be_reread: sources.iter().all(Source::is_regular_file), sources, stem })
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
        self.can_be_reread
    }

    /// Their bytes in all, unless one is a pipe.
    pub fn size(&self) -> Option<u64> {
        self.sources.iter().map(Source::size).sum()
    }

    /// Streams messages in file order, until `is_done` says so.
    pub fn read_until(
        &self,
        reading: &Reading<'_>,
        is_done: &mut dyn FnMut(&Record<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut pass = reading::Pass::new(reading, is_done);
        for source in &self.sources {
            if pass.read(source)? {
                break;
            }
        }
        Ok(())
    }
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
