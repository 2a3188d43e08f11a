//! The flag that says where the schema registry is. Its login shares `-X` and `-F` with Kafka's.

use super::kafka_args::{KafkaArgs, PropertyArgs};
use crate::{
    error::Result,
    registry::{Registry, Settings},
};

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Schemas")]
pub struct RegistryArgs {
    /// A Confluent or Apicurio registry; log in with USER:PASSWORD@ in the URL, or with -X or -F
    #[arg(short = 'r', long = "schema-registry", visible_alias = "registry", value_name = "URL")]
    registry_url: Option<String>,
}

/// Leaves out the URL, which may hold a password.
impl std::fmt::Debug for RegistryArgs {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("RegistryArgs").finish_non_exhaustive()
    }
}

impl RegistryArgs {
    /// With no URL here or in the properties, a registry that refuses each id and names `-r`.
    pub fn registry(&self, kafka: Option<&KafkaArgs>) -> Result<Registry> {
        self.registry_with(kafka.map_or(&PropertyArgs::default(), |kafka| &kafka.properties))
    }

    pub fn registry_with(&self, properties: &PropertyArgs) -> Result<Registry> {
        Ok(Settings::new(self.registry_url.as_deref(), properties.read()?)?.map(Registry::new).unwrap_or_default())
    }
}
