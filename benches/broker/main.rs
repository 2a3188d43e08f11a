//! The Kafka clients of `scripts/benchmark.py`: it fills topics, and reads one as fast as rdkafka can.

mod discard;
mod topics;

use clap::{Parser, Subcommand};
use rdkafka::ClientConfig;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

// The one that the service uses.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value = "127.0.0.1:19092")]
    broker: String,
    #[command(subcommand)]
    command: Option<Command>,
    /// `cargo bench` passes it.
    #[arg(long, hide = true, global = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Create topics, and write a file's lines to each, over and over
    Fill(topics::Fill),
    /// Read a topic from its beginning, and do nothing with the messages
    Discard(discard::Discard),
    /// Delete topics
    Delete { topics: Vec<String> },
}

fn main() -> Result<()> {
    let args = Args::parse();
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", args.broker);
    match args.command {
        Some(Command::Fill(fill)) => println!("{}", fill.run(config)?),
        Some(Command::Discard(discard)) => println!("{}", discard.run(config)?),
        Some(Command::Delete { topics }) => topics::delete(&config, &topics)?,
        None => eprintln!("this needs a broker; run scripts/benchmark.py --only broker"),
    }
    Ok(())
}
