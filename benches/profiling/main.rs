//! Compares profiling with a library's decoding alone, on one thread and the same messages.
//!
//! It prints a JSON line for each file and format. `scripts/benchmarks` runs it, and so does
//! `cargo bench --bench profiling -- FILE...`.

mod avro;
mod protobuf;
mod race;
mod shape;
mod topic;

use std::{
    error::Error,
    fs::File,
    io::{BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use clap::{Parser, ValueEnum};
use serde::Serialize;
use serde_json::{Value as Json, json};

use race::{Outcome, Race};
use topic::Topic;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SCHEMA_ID: u32 = 1;

// The one that the service uses, for both sides alike.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum, Serialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    Avro,
    Protobuf,
}

#[derive(Parser)]
struct Args {
    /// JSON Lines with an object on each line, plain or gzipped
    files: Vec<PathBuf>,
    #[arg(long, value_delimiter = ',', default_value = "json,avro,protobuf")]
    formats: Vec<Format>,
    /// A file is cut or repeated to fill this many windows
    #[arg(long, default_value_t = 4)]
    windows: usize,
    #[arg(long, default_value_t = 60_000)]
    per_window: usize,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

/// At most `count` of the file's lines.
fn read(path: &Path, count: usize) -> Result<Vec<Vec<u8>>> {
    let file = File::open(path).map_err(|why| format!("cannot open {}: {why}", path.display()))?;
    let is_gzip = path.extension().is_some_and(|extension| extension == "gz");
    let text: Box<dyn Read> = if is_gzip { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut lines = Vec::new();
    for line in BufReader::new(text).split(b'\n') {
        let line = line?;
        if !line.trim_ascii().is_empty() {
            lines.push(line);
        }
        if lines.len() >= count {
            break;
        }
    }
    if lines.is_empty() { Err(format!("{} has no messages", path.display()).into()) } else { Ok(lines) }
}

/// What Confluent's serializers put before a message.
fn confluent_prefix() -> Vec<u8> {
    [&[0], &SCHEMA_ID.to_be_bytes()[..]].concat()
}

fn measure(format: Format, lines: &[Vec<u8>], race: &Race) -> Result<Outcome> {
    let parse = |line: &[u8]| serde_json::from_slice::<Json>(line);
    let documents = || lines.iter().map(|line| parse(line)).collect::<serde_json::Result<Vec<_>>>();
    match format {
        Format::Json => race.run(lines, &Topic::default(), parse),
        Format::Avro => avro::measure(&documents()?, race),
        Format::Protobuf => protobuf::measure(&documents()?, race),
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    if args.files.is_empty() {
        eprintln!("no file was given; scripts/benchmarks makes up orders");
    }
    let messages = args.windows * args.per_window;
    for path in &args.files {
        let lines = read(path, messages)?;
        for format in &args.formats {
            let Outcome { bytes, decoding, own_decoding, profiling } =
                measure(*format, &lines, &Race { messages, per_window: args.per_window as i64, rounds: args.rounds })?;
            let figures = json!({
                "file": path, "format": format, "messages": messages, "bytes": bytes,
                "decoding_seconds": decoding.as_secs_f64(), "profiling_seconds": profiling.as_secs_f64(),
                "own_decoding_seconds": own_decoding.as_secs_f64(),
                "ratio": decoding.div_duration_f64(profiling),
            });
            println!("{figures}");
        }
    }
    Ok(())
}
