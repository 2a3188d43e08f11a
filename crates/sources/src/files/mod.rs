//! Messages from files, folders and standard input.
//!
//! [`Inputs`] lists the files behind a command's arguments, and streams their [`FileRecord`]s, which borrow the read
//! buffer. A replay passes those through a [`Timeline`], which gives each a time from a [`MessageClock`] and merges the
//! partitions of a dump. [`BadLines`] names the records that do not decode.

mod bad_lines;
mod clock;
mod container;
mod input_file;
mod kcat;
mod reading;
mod saved;
mod splitter;
mod spool;
mod timeline;

use std::path::PathBuf;

pub use bad_lines::BadLines;
pub use clock::{MESSAGES_PER_WINDOW, MessageClock};
pub use input_file::{FORMATS, FileFormat};
pub use reading::ReadOptions;
pub use saved::saved_profile;
pub use timeline::{Timeline, TimelineItem};

use input_file::InputFile;
use topicdrift_model::{Message, Timestamp, error::Result};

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
    pub location: Location,
}

#[derive(Debug, Clone, Copy)]
pub enum Location {
    Line(u64),
    Record(u64),
    Whole,
}

impl std::fmt::Display for Origin<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.location {
            Location::Line(number) => write!(out, "{} line {number}", self.file),
            Location::Record(number) => write!(out, "{} record {number}", self.file),
            Location::Whole => out.write_str(self.file),
        }
    }
}

/// A message as its file gives it. Its timestamp is zero unless the file states one.
pub struct FileRecord<'a> {
    pub message: Message<'a>,
    pub origin: Origin<'a>,
    /// No JSON comes before it in its file.
    pub is_leading: bool,
    pub is_from_dump: bool,
    /// Known not to be JSON. False promises nothing.
    pub is_broken: bool,
}

impl<'a> FileRecord<'a> {
    fn new(message: Message<'a>, origin: Origin<'a>) -> Self {
        Self { message, origin, is_leading: false, is_from_dump: false, is_broken: false }
    }

    fn timestamp(&self) -> Option<Timestamp> {
        Some(self.message.position.timestamp).filter(|time| time.0 != 0)
    }
}

/// The files behind a command's arguments, in reading order.
pub struct Inputs {
    files: Vec<InputFile>,
    stem: String,
    can_be_reread: bool,
}

impl Inputs {
    pub fn find(arguments: &[PathBuf], notify: Notify) -> Result<Self> {
        let files = input_file::list(arguments, notify)?;
        let stem = files.first().map(InputFile::stem).unwrap_or_default();
        Ok(Self { can_be_reread: files.iter().all(InputFile::is_regular_file), files, stem })
    }

    /// The first file's name without its extensions.
    pub fn stem(&self) -> &str {
        &self.stem
    }

    /// How a sentence names these files.
    pub fn name(&self) -> String {
        match self.files.as_slice() {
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
        self.files.iter().map(InputFile::size).sum()
    }

    /// Streams messages in file order, until `is_done` says so.
    pub fn read_until(
        &self,
        options: &ReadOptions<'_>,
        mut is_done: impl FnMut(&FileRecord<'_>) -> Result<bool>,
    ) -> Result<()> {
        let mut pass = reading::Pass::new(options, &mut is_done);
        for file in &self.files {
            if pass.read(file)? {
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
