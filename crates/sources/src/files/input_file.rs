//! Finds the files behind the arguments, and tells what each holds.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Cursor, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Notice, Notify, ReadOptions, container};
use topicdrift_model::error::{Error, Result};

pub const FORMATS: &str = "topicdrift reads JSON Lines, one JSON array, concatenated or pretty-printed JSON and \
                           `kcat -J` dumps, as UTF-8 or as UTF-16 with a byte-order mark; Avro containers; and one \
                           Avro or Protobuf message to a .bin file, with --schema or -r. Any may be in gzip or zstd, \
                           and --format says which it is";

const MAX_FILES: usize = 1_000_000;
const COMPRESSED: [&str; 4] = ["gz", "gzip", "zst", "zstd"];
const DATA: [&str; 7] = ["json", "jsonl", "ndjson", "jsonlines", "kcat", "log", "txt"];
const BINARY: [&str; 4] = ["avro", "bin", "binpb", "pb"];
const AVRO_SINGLE_OBJECT: &[u8] = b"\xc3\x01";
/// JSON's brackets, and byte-order marks.
const TEXT_STARTS: [&[u8]; 5] = [b"{", b"[", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];
const GZIP: &[u8] = b"\x1f\x8b";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
/// `pzstd` opens its files with a skippable frame.
const PARALLEL_ZSTD: &[u8] = b"\x50\x2a\x4d\x18";
const UNSUPPORTED: [(&[u8], &str); 5] = [
    (b"PAR1", "a Parquet file"),
    (b"PK\x03\x04", "a zip archive or a spreadsheet"),
    (b"BZh", "compressed with bzip2"),
    (b"\xfd7zX", "compressed with xz"),
    (b"\x04\x22\x4d\x18", "compressed with lz4"),
];

/// What a file holds, once it is decompressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    /// Plain messages, as lines, as one array or as documents.
    Json,
    Kcat,
    /// An Avro container.
    Avro,
    /// The whole file is one binary message.
    Message,
}

impl std::str::FromStr for FileFormat {
    type Err = &'static str;

    fn from_str(name: &str) -> std::result::Result<Self, Self::Err> {
        match name {
            "json" => Ok(Self::Json),
            "kcat" => Ok(Self::Kcat),
            "avro" => Ok(Self::Avro),
            "message" => Ok(Self::Message),
            _ => Err("use json, kcat, avro or message; the format of the output is -o"),
        }
    }
}

pub struct OpenFile {
    /// `None` for text that may be plain messages or a dump.
    pub format: Option<FileFormat>,
    pub was_utf16: bool,
    /// Decompressed, and text as UTF-8.
    pub bytes: Box<dyn Read>,
}

pub struct InputFile {
    pub name: String,
    /// `None` is standard input.
    path: Option<PathBuf>,
}

impl InputFile {
    fn at(path: &Path) -> Self {
        Self { name: path.display().to_string(), path: Some(path.to_owned()) }
    }

    pub fn stem(&self) -> String {
        let Some(path) = self.path.as_deref().map(uncompressed_name) else { return "stdin".to_owned() };
        // The profile of `orders` is usually saved as orders.profile.json.
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        stem.strip_suffix(".profile").unwrap_or(&stem).to_owned()
    }

    pub fn is_regular_file(&self) -> bool {
        // /dev/stdin may name a regular file, and yet share its read position with us.
        self.path.as_ref().is_some_and(|path| path.is_file() && !path.starts_with("/dev"))
    }

    pub fn size(&self) -> Option<u64> {
        Some(self.path.as_ref().filter(|_| self.is_regular_file())?.metadata().ok()?.len())
    }

    pub fn open(&self, options: &ReadOptions<'_>) -> Result<OpenFile> {
        let opened = self.decompressed(options.on_bytes).and_then(peek_magic);
        let (magic, mut bytes) = opened.map_err(|why| self.unreadable(&why))?;
        let format =
            if options.format.is_some() { options.format } else { self.format_of(&magic, options.has_schema)? };
        if !matches!(format, Some(FileFormat::Avro | FileFormat::Message)) {
            bytes = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
        }
        Ok(OpenFile { format, was_utf16: matches!(magic[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]), bytes })
    }

    /// Goes by magic bytes. A bare message and a table have none, so those go by the file's extension.
    fn format_of(&self, magic: &[u8], has_schema: bool) -> Result<Option<FileFormat>> {
        if let Some((_, what)) = UNSUPPORTED.iter().find(|(known, _)| magic.starts_with(known)) {
            return Err(self.refused(format_args!("it is {what}")));
        }
        let is_named = |known| self.path.as_deref().is_some_and(|path| has_extension(uncompressed_name(path), known));
        let is_text =
            || is_named(&DATA) || magic.is_empty() || TEXT_STARTS.iter().any(|start| magic.starts_with(start));
        match magic {
            container::MAGIC => Ok(Some(FileFormat::Avro)),
            _ if is_named(&["csv", "tsv"]) => Err(self.refused("it is a CSV table")),
            _ if is_named(&["tar", "tgz"]) => Err(self.refused("it is a tar archive; unpack it, and give the folder")),
            _ if magic.starts_with(AVRO_SINGLE_OBJECT) || is_named(&BINARY) || (has_schema && !is_text()) => {
                Ok(Some(FileFormat::Message))
            }
            _ => Ok(None),
        }
    }

    fn decompressed(&self, on_bytes: fn(u64)) -> io::Result<Box<dyn Read>> {
        let (magic, raw) = peek_magic(match &self.path {
            Some(path) => Box::new(CountingReader(File::open(path)?, on_bytes)),
            None => Box::new(CountingReader(io::stdin(), on_bytes)),
        })?;
        Ok(match magic.as_slice() {
            magic if magic.starts_with(GZIP) => Box::new(flate2::read::MultiGzDecoder::new(raw)),
            ZSTD | PARALLEL_ZSTD => Box::new(zstd::Decoder::new(raw)?),
            _ => raw,
        })
    }

    pub fn unreadable(&self, why: &io::Error) -> Error {
        let help = match why.kind() {
            io::ErrorKind::NotFound => "check the path; a file, a folder or - for standard input will do",
            io::ErrorKind::PermissionDenied => "give this user the right to read it",
            io::ErrorKind::FileTooLarge => "split it into one JSON document per message, as `jq -c '.records[]'` does",
            io::ErrorKind::Unsupported => "write it with null, deflate, snappy, zstandard, bzip2 or xz",
            _ => "the file may be damaged or cut short; export or copy it again",
        };
        Error::new(format!("cannot read {}: {why}", self.name), help)
    }

    pub fn refused(&self, why: impl Display) -> Error {
        Error::new(format!("cannot read {}: {why}", self.name), FORMATS)
    }
}

struct CountingReader<R>(R, fn(u64));

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.read(into).inspect(|count| (self.1)(*count as u64))
    }
}

fn peek_magic(mut reader: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(reader))))
}

fn has_extension(path: &Path, known: &[&str]) -> bool {
    path.extension().is_some_and(|extension| known.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

fn uncompressed_name(path: &Path) -> &Path {
    let name = if has_extension(path, &COMPRESSED) { path.file_stem() } else { path.file_name() };
    Path::new(name.unwrap_or_default())
}

/// Expands folders. Every path is checked now, so that a typo in the last one does not wait for the first to be read.
pub fn list(arguments: &[PathBuf], notify: Notify) -> Result<Vec<InputFile>> {
    let mut files = Vec::new();
    for path in arguments {
        if path.as_os_str() == "-" {
            files.push(InputFile { name: "standard input".to_owned(), path: None });
        } else if path.metadata().map_err(|why| InputFile::at(path).unreadable(&why))?.is_dir() {
            files.extend(list_folder(path, notify)?);
        } else {
            files.push(InputFile::at(path));
        }
    }
    Ok(files)
}

fn list_folder(folder: &Path, notify: Notify) -> Result<Vec<InputFile>> {
    // Spark and Hadoop keep their bookkeeping, such as _SUCCESS, under a leading underscore.
    let is_visible = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        entry.depth() == 0
            || !(name.starts_with('.') || matches!(&*name, "_SUCCESS" | "_temporary" | "_spark_metadata"))
    };
    let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_key(|entry| natural_key(entry.path()));
    let mut files = Vec::new();
    let (mut skipped, mut first_skipped) = (0, None);
    for entry in walk.into_iter().filter_entry(is_visible) {
        let entry = entry.map_err(|why| {
            Error::new(format!("cannot list {}: {why}", folder.display()), "check its links and permissions")
        })?;
        let name = uncompressed_name(entry.path());
        let is_data = name.extension().is_none() || has_extension(name, &DATA) || has_extension(name, &BINARY);
        if entry.file_type().is_dir() {
            continue;
        } else if entry.file_type().is_file() && is_data {
            files.push(InputFile::at(entry.path()));
        } else {
            skipped += 1;
            first_skipped.get_or_insert_with(|| entry.path().display().to_string());
        }
        if files.len() > MAX_FILES {
            let cause = format!("{} holds more than {MAX_FILES} files", folder.display());
            return Err(Error::new(cause, "name the subfolders that you need"));
        }
    }
    if let Some(first) = first_skipped {
        let others = if skipped > 1 { format!(" and {} more", skipped - 1) } else { String::new() };
        notify(Notice::Warning(format!(
            "skipped {first}{others}: not named like JSON or Avro; give a file by name to read it"
        )));
    }
    if files.is_empty() {
        return Err(InputFile::at(folder).refused("the folder holds no JSON or Avro file"));
    }
    Ok(files)
}

/// Orders `part-2` before `part-10`, which is the order in which they were written.
fn natural_key(path: &Path) -> Vec<Vec<u8>> {
    const WIDEST_NUMBER: usize = 24;
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let padded = |run: &[u8]| {
        let zeros = if run[0].is_ascii_digit() { WIDEST_NUMBER.saturating_sub(run.len()) } else { 0 };
        [&[b'0'; WIDEST_NUMBER][..zeros], run].concat()
    };
    name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(padded).chain([name.to_vec()]).collect()
}
