//! The flags that say where the service keeps its records.

use std::path::PathBuf;

use super::{kafka_args::KafkaArgs, own_cluster_args::OwnClusterArgs, values::parse_prefix};
use topicdrift_kafka::{DEFAULT_PREFIX, OwnTopics};
use topicdrift_model::error::{Error, Result};
use topicdrift_query::access::Access;
use topicdrift_store::Role;

#[derive(clap::Args)]
pub struct AccessArgs {
    /// The data directory of a `replay` or a `run --local`, instead of -b
    #[arg(long, value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// The service's --prefix
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PREFIX, value_parser = parse_prefix)]
    #[arg(env = "TOPICDRIFT_PREFIX")]
    prefix: String,
    #[command(flatten)]
    own_cluster: OwnClusterArgs,
    #[command(flatten)]
    pub kafka: KafkaArgs,
}

impl AccessArgs {
    pub fn is_given(&self) -> bool {
        self.data_dir.is_some() || self.kafka.is_given() || self.own_cluster.is_given()
    }

    pub fn has_data_dir(&self) -> bool {
        self.data_dir.is_some()
    }

    /// The flags that say where the records are, for a command that we suggest. `-X` may hold secrets, and is left out.
    pub fn spelled(&self) -> Vec<String> {
        let prefix = (self.prefix != DEFAULT_PREFIX).then(|| ["--prefix".to_owned(), self.prefix.clone()]);
        let directory = self.data_dir.iter().map(|path| ["--data-dir".to_owned(), path.display().to_string()]);
        self.kafka
            .spelled()
            .into_iter()
            .chain(self.own_cluster.spelled())
            .chain(prefix.into_iter().chain(directory).flatten())
            .collect()
    }

    /// Like `open`, but makes the data directory if there is none yet.
    pub fn open_to_import(&self) -> Result<Access> {
        if let Some(directory) = &self.data_dir
            && Role::of(directory)?.is_none()
        {
            return Access::through_new_folder(directory, topicdrift_service::apply_queued);
        }
        self.open()
    }

    /// The flags of a `run` work here too: beside -b, a directory that is only a cache is left alone.
    pub fn open(&self) -> Result<Access> {
        let connection = self.kafka.is_given().then(|| self.kafka.connection()).transpose()?;
        if let Some(own) = self.own_cluster.connection()? {
            return Access::through_separate_kafka(&own, OwnTopics::new(&self.prefix), connection);
        }
        match (&self.data_dir, connection) {
            (Some(directory), None) => Access::through_folder(directory, None, topicdrift_service::apply_queued),
            (Some(directory), connection) if Role::of(directory)? != Some(Role::Cache) => {
                Access::through_folder(directory, connection, topicdrift_service::apply_queued)
            }
            (_, Some(connection)) => Access::through_kafka(&connection, OwnTopics::new(&self.prefix)),
            (None, None) => Err(Error::new(
                "neither a broker nor a data directory is given",
                "add -b HOST:PORT, or the --data-dir of a `replay` or a `run --local`",
            )),
        }
    }
}
