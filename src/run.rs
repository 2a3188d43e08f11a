//! `topicdrift run`: the service.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use super::{
    kafka_args::KafkaArgs,
    logging::LogFormat,
    output::{self, Format},
    page_args::PageArgs,
    registry_args::RegistryArgs,
    signals::until_interrupted,
    values::{parse_address, parse_size},
    watch_args::WatchArgs,
};
use topicdrift_config::{Config, HashKey, parse_duration};
use topicdrift_model::error::Result;
use topicdrift_notify::Notifier;
use topicdrift_service::{self as service, Budget, Companion, Intervals, Options, Printer, Start};
use topicdrift_web::Server;

const EXAMPLES: &str = "\
Examples:
  topicdrift run -b localhost:9092
  topicdrift run -b localhost:9092 -r http://localhost:8081
  topicdrift run -F client.properties --config topicdrift.yaml --data-dir /var/lib/topicdrift --listen 0.0.0.0:8080
  topicdrift run -b localhost:9092 -t 'orders*' --local --from beginning -e

Events go to topicdrift.events, and logs to standard error (RUST_LOG=debug for more).";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct RunArgs {
    #[command(flatten)]
    topics: WatchArgs,
    /// A YAML file of rules, or a folder of them
    #[arg(long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// The length of a window, such as 30s, 1h or 1d [default: the config's, else 5m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    window: Option<Duration>,
    /// Judge all that a topic retains, if it has no checkpoint [default: learn from its newest records in silence]
    #[arg(long, value_name = "WHERE", value_parser = ["beginning"])]
    from: Option<String>,
    /// Read the topics to their present end, judge the open windows, and exit
    #[arg(short = 'e', long)]
    exit_at_end: bool,
    /// Write nothing to the cluster: print events, and keep state in --data-dir
    #[arg(long, conflicts_with_all = ["own_brokers", "own_command_config"])]
    local: bool,
    /// A cache that speeds up restarts, or with --local the only copy of the state
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// The memory to stay within, such as 2GiB [default: the container's limit, else half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    /// The most bytes of records that this replica reads in a second
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "50MiB")]
    max_read_rate: u64,
    /// Serve the web page, /metrics and the probes on HOST:PORT, or on a PORT of loopback
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    page: PageArgs,
    /// A file with the secret that keys the stored hashes of values [default: $TOPICDRIFT_HASH_KEY, else none]
    #[arg(long, value_name = "FILE")]
    hash_key_file: Option<PathBuf>,
    /// How the log on standard error is written
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "TOPICDRIFT_LOG_FORMAT")]
    pub log_format: LogFormat,
    #[command(flatten)]
    kafka: KafkaArgs,
    #[command(flatten)]
    registry: RegistryArgs,
}

pub fn run(args: RunArgs, format: Format) -> Result<ExitCode> {
    let mut config = args.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    config.hash_key = HashKey::read(args.hash_key_file.as_deref())?;
    let notifier: Arc<dyn Companion> = Arc::new(Notifier::new(&config, args.exit_at_end)?);
    let bind = |address| Server::bind(address, args.page.audience()?, config.external_url.as_deref());
    let server = args.listen.map(bind).transpose()?;
    let options = Options {
        companions: server.iter().map(Server::companion).chain([notifier]).collect(),
        config,
        window: args.window,
        selection: args.topics.selection()?,
        own_topics: args.topics.own_topics(),
        home: args.topics.own_cluster.connection()?,
        budget: Budget::new(args.max_memory, args.max_read_rate)?,
        start: if args.from.is_some() { Start::Beginning } else { Start::Retained },
        exit_at_end: args.exit_at_end,
        data_dir: args.data_dir,
        local: args.local.then(|| Box::new(move |event: &_| output::print_event(event, format)) as Printer),
        intervals: Intervals::default(),
        registry: args.registry.registry(&args.kafka.properties)?,
    };
    let connection = args.kafka.connection()?;
    until_interrupted(server, move |control| service::run(&connection, options, control))
}
