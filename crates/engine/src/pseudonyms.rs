//! What a topic remembers of text that it may not hold: withheld event types, and purged keys.
//!
//! An event type is shown by a number, which says nothing of its name and is never given twice.

use std::collections::{BTreeMap, BTreeSet};

use topicdrift_config::{PurgedKeys, Salt};
use topicdrift_model::Path;
use topicdrift_profile::{hash_of_text, privacy};

/// Records of further withheld event types count only in the topic's totals.
const MAX_ALIASES: usize = 4096;
const MAX_PURGED_KEYS: usize = 20_000;

#[derive(Debug, Clone, Default)]
pub struct Pseudonyms {
    /// The hash key under which the baseline and the daily summaries are stored.
    pub key_id: Option<u64>,
    pub aliases: Vec<Alias>,
    /// How many event types have been given a number.
    pub issued: u64,
    /// Each with the object that held it.
    pub purged_keys: Vec<(Path, Fingerprint)>,
}

#[derive(Debug, Clone)]
pub struct Alias {
    pub number: u64,
    pub fingerprint: Fingerprint,
    /// The type was stored by version 1, which kept only 16 bits of its hash, and has not been seen since.
    pub is_partial: bool,
}

/// It names its own key, since a command that has none can add one to state that has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint {
    pub key_id: Option<u64>,
    pub value: u64,
}

impl Fingerprint {
    fn of(hash: u64, salt: Salt) -> Self {
        Self { key_id: salt.key_id(), value: salt.fingerprint(hash) }
    }
}

impl Pseudonyms {
    /// Keys what has no key yet. Returns the event types that were known under another, and are now forgotten.
    pub fn follow(&mut self, salt: Salt) -> Vec<String> {
        let key_id = salt.key_id();
        let aliases = self.aliases.iter_mut().map(|alias| &mut alias.fingerprint);
        for unkeyed in aliases.chain(self.purged_keys.iter_mut().map(|(_, it)| it)).filter(|it| it.key_id.is_none()) {
            *unkeyed = Fingerprint { key_id, value: salt.keyed(unkeyed.value) };
        }
        let lost = self.aliases.extract_if(.., |alias| alias.fingerprint.key_id != key_id);
        lost.map(|alias| privacy::numbered_segment(alias.number)).collect()
    }

    fn position(&self, hash: u64, salt: Salt) -> Option<usize> {
        let find = |hash, is_partial| {
            let wanted = Fingerprint::of(hash, salt);
            self.aliases.iter().position(|alias| alias.fingerprint == wanted && alias.is_partial == is_partial)
        };
        find(hash, false).or_else(|| find(hash >> privacy::PARTIAL_HASH_SHIFT, true))
    }

    fn issue(&mut self, fingerprint: Fingerprint, is_partial: bool) -> String {
        self.issued += 1;
        self.aliases.push(Alias { number: self.issued, fingerprint, is_partial });
        privacy::numbered_segment(self.issued)
    }

    /// The name to show for the event type that has this hash. `None` if there is no room for another.
    pub fn alias(&mut self, hash: u64, salt: Salt) -> Option<String> {
        let fingerprint = Fingerprint::of(hash, salt);
        let Some(index) = self.position(hash, salt) else {
            return (self.aliases.len() < MAX_ALIASES).then(|| self.issue(fingerprint, false));
        };
        let alias = &mut self.aliases[index];
        (alias.fingerprint, alias.is_partial) = (fingerprint, false);
        Some(privacy::numbered_segment(alias.number))
    }

    /// The name to show for an event type that is stored under one that gives it away.
    pub fn replace(&mut self, stored: &str, salt: Salt) -> String {
        match privacy::partial_hash(stored) {
            Some(bits) => self.issue(Fingerprint::of(bits, salt), true),
            None => {
                let hash = hash_of_text(stored);
                self.alias(hash, salt).unwrap_or_else(|| self.issue(Fingerprint::of(hash, salt), false))
            }
        }
    }

    /// For an event type that may be shown again: forgets the name that it was shown by, and returns that.
    pub fn release(&mut self, name: &str, salt: Salt) -> Option<String> {
        let index = self.position(hash_of_text(name), salt)?;
        Some(privacy::numbered_segment(self.aliases.remove(index).number))
    }

    pub fn purge_keys(&mut self, object: &Path, keys: &[String], salt: Salt) -> Result<(), String> {
        if self.purged_keys.len() + keys.len() > MAX_PURGED_KEYS {
            return Err(format!(
                "the topic would have over {MAX_PURGED_KEYS} purged keys; name the map in the config instead"
            ));
        }
        self.purged_keys.extend(keys.iter().map(|key| (object.clone(), Fingerprint::of(hash_of_text(key), salt))));
        Ok(())
    }

    /// `known_keys` gives those of an object that may be shown.
    pub fn rules(&self, salt: Salt, known_keys: impl Fn(&Path) -> BTreeSet<String>) -> Vec<PurgedKeys> {
        let (mut objects, key_id) = (BTreeMap::new(), salt.key_id());
        for (object, fingerprint) in &self.purged_keys {
            let empty = || PurgedKeys { object: object.clone(), salt, fingerprints: BTreeSet::new(), all_but: None };
            let keys = objects.entry(object).or_insert_with(empty);
            if fingerprint.key_id == key_id {
                keys.fingerprints.insert(fingerprint.value);
            } else {
                keys.all_but.get_or_insert_with(|| known_keys(object));
            }
        }
        objects.into_values().collect()
    }
}
