//! Keys that may not be shown: those that look personal or were purged, and those that vary where values are withheld.

use super::Node;
use crate::{ValueType, hash_of_text};
use topicdrift_config::{PurgedKeys, TopicRules};
use topicdrift_model::{FieldId, Part, Step, personal};

/// Where values are withheld, keys are data if the average one is in no more than this share of objects.
const VARYING_PRESENCE: f64 = 0.75;

/// The least and the greatest hash of an object's personal keys, which tell one such key from several.
#[derive(Debug, Clone, Copy, Default)]
pub struct WithheldKeys(Option<(u64, u64)>);

impl WithheldKeys {
    /// Returns whether the key looks personal, and then notes it.
    pub fn take(&mut self, key: &str) -> bool {
        let hash = personal::is_personal_key(key).then(|| hash_of_text(key));
        self.merge(Self(hash.map(|hash| (hash, hash))));
        hash.is_some()
    }

    pub fn merge(&mut self, other: Self) {
        self.0 = self.0.into_iter().chain(other.0).reduce(|ours, theirs| (ours.0.min(theirs.0), ours.1.max(theirs.1)));
    }

    fn are_several(self) -> bool {
        self.0.is_some_and(|(least, greatest)| least != greatest)
    }
}

impl Node {
    /// Moves the purged keys of the object at `steps` under `*`.
    pub fn withhold(&mut self, steps: &[Step], purged: &PurgedKeys) {
        let Some((step, rest)) = steps.split_first() else {
            return self.move_to_entries(|key, _| purged.withholds(key));
        };
        let inner = match step {
            Step::Element => self.elements.as_deref_mut(),
            Step::Entry => self.entries.as_deref_mut(),
            Step::Key(key) => self.index.get(key.as_str()).map(|position| &mut self.keys[*position].1),
        };
        inner.into_iter().for_each(|inner| inner.withhold(rest, purged));
    }

    /// Whether the object is a map on less evidence than usual, since its keys would give something away.
    ///
    /// An object with a fixed key is none, and nor is the list of headers, so a new field in either is still reported.
    pub(super) fn has_private_keys(&self, id: &FieldId, rules: &TopicRules) -> bool {
        if self.is_map || (id.part == Part::Headers && id.path.is_root()) {
            return false;
        }
        let objects = self.stats.of_type(ValueType::Object).count;
        let keys = || self.keys.iter().map(|(_, node)| &node.stats).filter(|stats| stats.present().count > 0);
        let held: u64 = keys().map(|stats| stats.present().count).sum();
        let commonest = keys().map(|stats| stats.present().count).max().unwrap_or(0);
        let withheld = self.entries.as_ref().map_or(0, |entries| entries.stats.present().count);
        if self.withheld_keys.are_several() && withheld >= held && commonest * 2 < objects {
            return true;
        }
        // A field that was removed or renamed does not come back after it was first missed.
        let recurring = keys().filter(|stats| stats.missing.first().is_some_and(|at| Some(at) < stats.last_present));
        commonest < objects
            && recurring.count() >= 2
            && held as f64 <= VARYING_PRESENCE * objects as f64 * keys().count() as f64
            && self.has_alike_values()
            && rules.sensitivity(&FieldId { part: id.part, path: id.path.child(&Step::Entry) }) == Some(true)
    }
}
