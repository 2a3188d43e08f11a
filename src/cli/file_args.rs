//! The arguments that `replay`, `profile` and `diff` share.

use std::{path::PathBuf, time::Duration};

use crate::{
    config::{Config, TopicRules},
    error::{Error, Result},
    model::TopicName,
};

#[derive(clap::Args)]
pub struct RuleArgs {
    /// The topic, which selects config entries [default: the first file's name, without its extension]
    #[arg(short, long)]
    pub topic: Option<String>,
    /// A YAML file of rules, or a folder of them
    #[arg(long, value_name = "PATH")]
    pub config: Option<PathBuf>,
}

impl RuleArgs {
    /// The topic and its rules. `stem` names the topic where `-t` does not.
    pub fn resolve(&self, stem: &str, window: Option<Duration>) -> Result<(TopicName, TopicRules)> {
        let topic = self.topic.as_deref().unwrap_or(stem);
        let config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        if let Some(path) = self.config.as_ref().filter(|_| !config.matches(topic)) {
            let origin = if self.topic.is_some() { "" } else { ", which is the first file's name" };
            return Err(Error::new(
                format!("no entry in {} matches the topic {topic:?}{origin}", path.display()),
                "name the topic with -t, or add an entry under `topics` whose `match` covers it",
            ));
        }
        Ok((TopicName { cluster: None, topic: topic.to_owned() }, config.rules_for(topic, window)))
    }
}
