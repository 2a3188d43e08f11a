//! The flags that say which topics are watched, and which are ours.

use super::{
    own_cluster_args::OwnClusterArgs,
    values::{parse_prefix, split_globs},
};
use topicdrift_kafka::{DEFAULT_PREFIX, OwnTopics};
use topicdrift_model::error::Result;
use topicdrift_service::Selection;

#[derive(clap::Args)]
pub struct WatchArgs {
    /// Watch only these topics; may be repeated [default: all but internal ones]
    #[arg(short, long = "topic", value_name = "GLOB")]
    topics: Vec<String>,
    /// Skip these topics; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// What the names of our topics, consumer group and transactional ids start with
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PREFIX, value_parser = parse_prefix)]
    #[arg(env = "TOPICDRIFT_PREFIX")]
    prefix: String,
    #[command(flatten)]
    pub own_cluster: OwnClusterArgs,
}

impl WatchArgs {
    pub fn selection(&self) -> Result<Selection> {
        Selection::new(&split_globs(&self.topics), &split_globs(&self.exclude))
    }

    pub fn own_topics(&self) -> OwnTopics {
        OwnTopics::new(&self.prefix)
    }
}
