//! `topicdrift run`: the service, with its signals and its probes.

use std::{
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::{info, warn};

use super::{
    kafka_args::KafkaArgs,
    logging::LogFormat,
    output::{self, Format},
    own_cluster_args::OwnClusterArgs,
    registry_args::RegistryArgs,
};
use crate::{
    config::{Config, parse_duration},
    error::{Error, Result},
    http::{Server, read_token},
    kafka::{DEFAULT_PREFIX, OwnTopics},
    notify::Notifier,
    service::{self, Budget, Companion, Control, Options, Pace, Printer, Selection, Start},
};

/// Under the 30 seconds that Kubernetes allows before it kills.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
/// Kafka allows 249 characters in a topic's name, and ours add a suffix.
const MAX_PREFIX_CHARS: usize = 200;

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
    topics: TopicArgs,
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
    #[arg(short = 'e', long = "exit")]
    exit_at_end: bool,
    /// Write nothing to the cluster: print events, and keep state in --data-dir
    #[arg(long, conflicts_with_all = ["own_brokers", "own_config"])]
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
    /// A file with the token that all but the probes then need [default: $TOPICDRIFT_TOKEN, else none]
    #[arg(long, value_name = "FILE", requires = "listen")]
    token_file: Option<PathBuf>,
    /// How the log on standard error is written
    #[arg(long, value_name = "FORMAT", default_value = "text", env = "TOPICDRIFT_LOG_FORMAT")]
    pub log_format: LogFormat,
    #[command(flatten)]
    kafka: KafkaArgs,
    #[command(flatten)]
    registry: RegistryArgs,
}

/// Which topics are watched, and which are ours.
#[derive(clap::Args)]
pub struct TopicArgs {
    /// Watch only these topics; may be repeated [default: all but internal ones]
    #[arg(short, long = "topic", value_name = "GLOB", value_delimiter = ',')]
    topics: Vec<String>,
    /// Skip these topics; may be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    exclude: Vec<String>,
    /// What the names of our topics, consumer group and transactional ids start with
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PREFIX, value_parser = parse_prefix)]
    #[arg(env = "TOPICDRIFT_PREFIX")]
    prefix: String,
    #[command(flatten)]
    pub own_cluster: OwnClusterArgs,
}

impl TopicArgs {
    pub fn selection(&self) -> Result<Selection> {
        Selection::new(&self.topics, &self.exclude)
    }

    pub fn own_topics(&self) -> OwnTopics {
        OwnTopics::new(&self.prefix)
    }
}

pub fn run(args: RunArgs, format: Format) -> Result<ExitCode> {
    let config = args.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
    let notifier: Arc<dyn Companion> = Arc::new(Notifier::new(&config, args.exit_at_end)?);
    let bind = |address| Server::bind(address, read_token(args.token_file.as_deref())?, config.external_url.as_deref());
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
        pace: Pace::default(),
        registry: args.registry.registry(Some(&args.kafka))?,
    };
    let connection = args.kafka.connection()?;
    until_interrupted(server, move |control| service::run(&connection, options, control))
}

/// Runs `job` on its own thread, and asks it to stop on SIGTERM or Ctrl-C. A second signal does not wait for it.
pub fn until_interrupted(
    server: Option<Server>,
    job: impl FnOnce(&Arc<Control>) -> Result<()> + Send + 'static,
) -> Result<ExitCode> {
    let cannot_start = |why: std::io::Error| Error::new(format!("cannot start: {why}"), "check the process's limits");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(cannot_start)?;
    let control = Arc::new(Control::default());
    let outcome = runtime.block_on(async {
        let mut signals = Signals::catch().map_err(cannot_start)?;
        server.map_or(Ok(()), |server| server.serve(control.clone()))?;
        let theirs = control.clone();
        let mut job = tokio::task::spawn_blocking(move || job(&theirs));
        let crashed = |_| Err(Error::new("the service crashed", "report this as a bug, with the lines above"));
        tokio::select! {
            ended = &mut job => return ended.unwrap_or_else(crashed),
            () = signals.next() => control.stop(),
        }
        info!("stopping");
        tokio::select! {
            ended = job => return ended.unwrap_or_else(crashed),
            () = signals.next() => {}
            () = tokio::time::sleep(STOP_TIMEOUT) => {}
        }
        warn!("not waiting any longer; the next start will read from the last checkpoint");
        Ok(())
    });
    runtime.shutdown_background();
    outcome.map(|()| ExitCode::SUCCESS)
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

impl Signals {
    fn catch() -> std::io::Result<Self> {
        Ok(Self { terminate: signal(SignalKind::terminate())?, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

pub fn parse_address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("write a port such as 8080, or an address such as 0.0.0.0:8080")
}

fn parse_size(text: &str) -> std::result::Result<u64, &'static str> {
    const HELP: &str = "write a size with its unit, such as 512MiB, 2GiB or 20MB";
    let text = text.trim().trim_end_matches("/s").to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|each: char| each.is_ascii_alphabetic()).ok_or(HELP)?);
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (unit, base) = unit.strip_suffix('i').map_or((unit, 1000_f64), |unit| (unit, 1024.0));
    let power = ["k", "m", "g", "t"].iter().position(|known| *known == unit).ok_or(HELP)?;
    let bytes = number.trim().parse::<f64>().map_err(|_| HELP)? * base.powi(power as i32 + 1);
    (bytes >= 1000.0).then_some(bytes as u64).ok_or(HELP)
}

pub fn parse_prefix(text: &str) -> std::result::Result<String, String> {
    let is_legal = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    if (1..=MAX_PREFIX_CHARS).contains(&text.len()) && text.chars().all(is_legal) {
        return Ok(text.to_owned());
    }
    Err(format!("use up to {MAX_PREFIX_CHARS} letters, digits, dots, dashes and underscores"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_needs_its_unit() {
        let sizes = ["512MiB", "2Gi", "1.5 kB", "20mb/s", "512", "-1GiB", "0MB", "lots", "5 parsecs"];
        let expected = [Some(512 << 20), Some(2 << 30), Some(1_500), Some(20_000_000), None, None, None, None, None];
        assert_eq!(sizes.map(|text| parse_size(text).ok()), expected);
    }
}
