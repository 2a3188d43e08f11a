//! The flags that say how to reach a cluster. They mean what they do in kcat.

use std::{path::PathBuf, sync::OnceLock};

use crate::{
    config::{fill_secrets, read_properties},
    error::{Error, Result},
    kafka::Connection,
    registry::is_registry_property,
};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Kafka")]
pub struct KafkaArgs {
    /// Brokers to connect to, separated by commas
    #[arg(short = 'b', long = "bootstrap-server", visible_alias = "brokers", value_name = "HOST:PORT")]
    brokers: Option<String>,

    #[command(flatten)]
    pub properties: PropertyArgs,
}

/// The settings of the Kafka client and of the registry's.
#[derive(Clone, Default, clap::Args)]
pub struct PropertyArgs {
    /// A client property, such as security.protocol=SASL_SSL or basic.auth.user.info=USER:PASSWORD; may be repeated
    #[arg(short = 'X', value_name = "KEY=VALUE")]
    properties: Vec<String>,

    /// A file of client properties, which -X and other flags outrank
    #[arg(short = 'F', long = "command-config", value_name = "FILE")]
    file: Option<PathBuf>,

    /// The file may be a pipe, which can be read only once.
    #[arg(skip)]
    read: OnceLock<Result<Vec<(String, String)>>>,
}

/// Leaves out the properties, which hold passwords.
impl std::fmt::Debug for KafkaArgs {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("KafkaArgs").field("brokers", &self.brokers).finish_non_exhaustive()
    }
}

impl KafkaArgs {
    pub fn is_given(&self) -> bool {
        self.names_brokers() || self.properties.file.is_some() || !self.properties.properties.is_empty()
    }

    /// Whether `-b` is given, as properties alone may be meant for a registry.
    pub fn names_brokers(&self) -> bool {
        self.brokers.is_some()
    }

    pub fn connection(&self) -> Result<Connection> {
        let properties = self.properties.read()?.iter().filter(|(key, _)| !is_registry_property(key)).cloned();
        Connection::new(properties.chain(self.brokers.clone().map(|brokers| ("bootstrap.servers".to_owned(), brokers))))
    }

    /// `-b` and `-F` as they were typed.
    pub fn spelled(&self) -> Vec<String> {
        let brokers = self.brokers.iter().map(|brokers| ["-b".to_owned(), brokers.clone()]);
        brokers
            .chain(self.properties.file.iter().map(|file| ["-F".to_owned(), file.display().to_string()]))
            .flatten()
            .collect()
    }
}

impl PropertyArgs {
    /// Weakest first.
    pub fn read(&self) -> Result<&[(String, String)]> {
        self.read.get_or_init(|| self.collect()).as_deref().map_err(Error::clone)
    }

    fn collect(&self) -> Result<Vec<(String, String)>> {
        let mut properties = self.file.as_deref().map(read_properties).transpose()?.unwrap_or_default();
        for property in &self.properties {
            // The argument is not echoed: it may be a password that lost its key.
            let (key, value) = property.split_once('=').ok_or_else(|| {
                Error::new("an -X argument has no `=`", "write -X KEY=VALUE, such as -X security.protocol=SSL")
            })?;
            properties.push((key.trim().to_owned(), value.to_owned()));
        }
        properties.into_iter().map(|(key, value)| Ok((key, fill_secrets(&value)?))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_broker_flag_outranks_properties_and_kafka_gets_none_of_the_registry_s() {
        let properties = vec!["metadata.broker.list=127.0.0.1:1".into(), "basic.auth.user.info=a:b".into()];
        let properties = PropertyArgs { properties, ..PropertyArgs::default() };
        let args = KafkaArgs { brokers: Some("127.0.0.1:2".into()), properties };
        assert_eq!(args.connection().unwrap().brokers(), "127.0.0.1:2");
    }
}
