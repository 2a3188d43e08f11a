//! The YAML config, and the rules that it gives one topic.
//!
//! [`Config::load`] reads a file or a folder, each file a [`ConfigFile`], and refuses unknown keys.
//! [`Config::rules_for`] layers the entries that match a topic into its [`TopicRules`], which is all that the engine sees of
//! the config. Those give each field's [`FieldRules`], and the [`Assertion`]s, which need no baseline.
//!
//! [`Routing`] says which [`Receiver`] hears of which events. A [`Secret`] is never printed, and its placeholders are filled in
//! only when it is used. A [`HashKey`] and a [`Salt`] let stored state recognise a value without holding it.

mod address;
pub mod file;
mod hash_key;
mod lenient;
mod properties;
mod remedy;
mod routing;
mod rules;
mod secret;
#[cfg(test)]
mod tests;
mod text;

use std::{path::Path, time::Duration};

pub use address::is_web_address;
pub use file::{ConfigFile, LocalSchema, Scalar, parse_duration};
pub use hash_key::{HashKey, PurgedKeys, Salt};
pub use properties::read_properties;
pub use routing::{Receiver, Route, Routing};
pub use rules::{Assertion, FieldRules, TopicRules};
pub use secret::{Secret, fill_secrets};
pub use text::{decode_text, read_text, visible_entries};

use file::TopicEntry;
use topicdrift_model::{
    Part,
    error::{Error, Result},
};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_FILES: usize = 10_000;

/// Every entry of every config file, in the order in which they apply.
#[derive(Debug, Clone, Default)]
pub struct Config {
    pub cluster: Option<String>,
    /// Without a final slash.
    pub external_url: Option<String>,
    pub routing: Routing,
    /// It comes from a flag or the environment, and never from a file of rules.
    pub hash_key: Option<HashKey>,
    entries: Vec<TopicEntry>,
}

impl Config {
    /// Reads a file, or all YAML and JSON files under a folder in order of name.
    pub fn load(path: &Path) -> Result<Self> {
        let unreadable = |path: &Path, why: &dyn std::fmt::Display| {
            Error::new(
                format!("cannot read config {}: {why}", path.display()),
                "give --config a UTF-8 YAML file, or a folder of them",
            )
        };
        if path.as_os_str() == "-" {
            let text = decode_text(std::io::stdin(), MAX_FILE_BYTES).map_err(|why| unreadable(path, &why))?;
            return Self::parse(&text, "on standard input");
        }
        let mut config = Self::default();
        let mut files = 0;
        for entry in visible_entries(path) {
            let entry = entry.map_err(|error| match error.io_error() {
                Some(why) => unreadable(error.path().unwrap_or(path), why),
                None => unreadable(path, &error),
            })?;
            let extension = entry.path().extension().unwrap_or_default();
            let is_config = ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known));
            if entry.file_type().is_dir() || (entry.depth() > 0 && !is_config) {
                continue;
            }
            files += 1;
            if files > MAX_FILES {
                return Err(unreadable(path, &format_args!("it holds more than {MAX_FILES} files")));
            }
            let text = read_text(entry.path(), MAX_FILE_BYTES).map_err(|why| unreadable(entry.path(), &why))?;
            let known = config.entries.len();
            config.extend(&text, &entry.path().display().to_string())?;
            config.entries[known..].iter_mut().for_each(|new| new.anchor(entry.path().parent().unwrap_or(path)));
        }
        if files == 0 {
            return Err(unreadable(path, &"the folder holds no .yaml, .yml or .json file"));
        }
        config.routing.check().map(|()| config)
    }

    /// Reads YAML text. `origin` names it in errors.
    pub fn parse(text: &str, origin: &str) -> Result<Self> {
        let mut config = Self::default();
        config.extend(text, origin)?;
        config.routing.check().map(|()| config)
    }

    fn extend(&mut self, text: &str, origin: &str) -> Result<()> {
        let invalid = |why: String| Error::new(format!("invalid config {origin}: {why}"), remedy::MANUAL);
        // In `values: [NO, 007]` both are text. A snippet of the file in an error could show a secret.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
        };
        let documents: Vec<ConfigFile> = serde_saphyr::from_multiple_with_options(text, options)
            .map_err(|why| Error { help: remedy::remedy(&why), ..invalid(remedy::cause(&why)) })?;
        for document in documents {
            match (&self.cluster, document.cluster) {
                (Some(ours), Some(theirs)) if *ours != theirs => {
                    return Err(invalid(format!("it names the cluster {theirs:?}, but an earlier file says {ours:?}")));
                }
                (_, Some(name)) => self.cluster = Some(name),
                (_, None) => {}
            }
            if let Some(url) = document.external_url.as_deref().map(|url| url.trim().trim_end_matches('/')) {
                if !is_web_address(url) || url.contains(['?', '#', '@']) {
                    return Err(invalid(
                        "`external_url` must be an http:// or https:// address, with no login or query".into(),
                    ));
                }
                if self.external_url.replace(url.to_owned()).is_some_and(|earlier| earlier != url) {
                    return Err(invalid("an earlier file has another `external_url`".into()));
                }
            }
            let (receivers, routes) = (document.receivers.unwrap_or_default(), document.routes.unwrap_or_default());
            self.routing.extend(receivers, routes).map_err(&invalid)?;
            for entry in document.topics.unwrap_or_default() {
                entry.check().map_err(&invalid)?;
                self.entries.push(entry);
            }
        }
        Ok(())
    }

    /// Whether any entry applies to `topic`.
    pub fn matches(&self, topic: &str) -> bool {
        self.entries.iter().any(|entry| entry.topics.matches(topic))
    }

    /// Receivers and routes that can never notify anybody.
    pub fn routing_warnings(&self) -> Vec<String> {
        self.routing.warnings(&self.entries.iter().filter_map(|entry| entry.owner.as_deref()).collect::<Vec<_>>())
    }

    /// Each entry's `match`, in order.
    pub fn patterns(&self) -> Vec<&str> {
        self.entries.iter().map(|entry| entry.topics.as_str()).collect()
    }

    /// The schema files of every entry.
    pub fn local_schemas(&self) -> impl Iterator<Item = (Part, &LocalSchema)> {
        self.entries.iter().flat_map(TopicEntry::local_schemas)
    }

    /// The rules for `topic`. A `window` from the command line outranks the files.
    pub fn rules_for(&self, topic: &str, window: Option<Duration>) -> TopicRules {
        let entries = self.entries.iter().filter(|entry| entry.topics.matches(topic)).cloned().collect();
        TopicRules { hash_key: self.hash_key, ..TopicRules::new(entries, window) }
    }
}
