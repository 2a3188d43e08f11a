//! Layers the entries that match a topic into the rules for it and for each of its fields.

mod asserted;
mod claims;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    HashKey, PurgedKeys,
    file::{FieldEntry, LocalSchema, Origin, Thresholds, TopicEntry, ValuePolicy},
};
use topicdrift_model::{FieldId, Part, Path, matches_glob};
use topicdrift_rules::{Rule, SchemaRules, Test};

/// Everything that the config says about one topic.
#[derive(Debug, Clone)]
pub struct TopicRules {
    pub window: Duration,
    /// Empty if the event type is to be found automatically.
    pub segment_by: Vec<Path>,
    pub max_silence: Option<Duration>,
    /// The share of messages that is judged, if that is not all.
    pub sample: Option<f64>,
    pub assertions: Vec<Rule>,
    /// The names, or globs of them, of the fields that a schema's tags mark as sensitive.
    pub private_names: BTreeSet<String>,
    /// What the topic's contracts and schemas ask for that is not checked.
    pub unenforced: Vec<String>,
    /// Fields that `purge` erased, in any part. They outrank the config.
    pub withheld: Vec<Path>,
    pub purged_keys: Vec<PurgedKeys>,
    pub hash_key: Option<HashKey>,
    pub entries: Vec<TopicEntry>,
}

/// How one field is judged.
#[derive(Debug, Clone, Default)]
pub struct FieldRules {
    pub arithmetic: bool,
    /// It is marked so for this very event type, or for all of them if the topic's totals are meant.
    pub is_arithmetic_here: bool,
    pub page: bool,
    pub ignore: bool,
    pub limits: Limits,
    /// Those who marked the field `arithmetic` or `page`.
    pub owners: Vec<String>,
}

/// `Thresholds` with the defaults filled in.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub rate: f64,
    pub always_filled: f64,
    pub value_share: f64,
    pub factor: f64,
    pub outliers: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { rate: 0.1, always_filled: 0.02, value_share: 0.25, factor: 1.5, outliers: 0.1 }
    }
}

impl Limits {
    fn apply(&mut self, set: &Thresholds) {
        self.rate = set.rate.unwrap_or(self.rate);
        // Someone who loosens `rate` expects it to cover a field that was always filled, too.
        let loosened = set.rate.filter(|rate| *rate > Self::default().rate || *rate < self.always_filled);
        self.always_filled = set.always_filled.or(loosened).unwrap_or(self.always_filled);
        self.value_share = set.value_share.unwrap_or(self.value_share);
        self.factor = set.factor.unwrap_or(self.factor);
        self.outliers = set.outliers.unwrap_or(self.outliers);
    }

    fn tighten(&mut self, other: Self) {
        self.rate = self.rate.min(other.rate);
        self.always_filled = self.always_filled.min(other.always_filled);
        self.value_share = self.value_share.min(other.value_share);
        self.factor = self.factor.min(other.factor);
        self.outliers = self.outliers.min(other.outliers);
    }
}

impl TopicRules {
    /// Whether the rule with this key has been taken out of the config.
    pub fn has_withdrawn(&self, key: &str) -> bool {
        !Rule::is_key_from_schema(key) && self.assertions.iter().all(|rule| rule.key() != key)
    }

    pub fn new(entries: Vec<TopicEntry>, window: Option<Duration>) -> Self {
        Self {
            window: window.unwrap_or_else(|| claims::window(&entries)),
            segment_by: claims::segment_by(&entries),
            max_silence: claims::max_silence(&entries),
            sample: claims::sample(&entries),
            assertions: asserted::rules(&entries),
            private_names: BTreeSet::new(),
            unenforced: entries.iter().flat_map(|entry| entry.unenforced.clone()).collect(),
            withheld: Vec::new(),
            purged_keys: Vec::new(),
            hash_key: None,
            entries,
        }
    }

    /// Adds what a schema brings. A rule that an earlier version had too stays one rule.
    pub fn follow_schema(&mut self, SchemaRules { rules, private_names, unenforced }: SchemaRules) {
        let source = |rule: &Rule| match &rule.test {
            Test::Check { expression, .. } => Some(expression.as_str().to_owned()),
            _ => None,
        };
        for mut new in rules {
            let is_alike = |known: &&mut Rule| {
                !known.schemas.is_empty() && known.field == new.field && known.test.name() == new.test.name()
            };
            let mut alike = Vec::from_iter(self.assertions.iter_mut().filter(is_alike));
            new.ordinal = alike.len();
            match alike.iter_mut().find(|known| source(known) == source(&new)) {
                Some(known) => known.schemas.append(&mut new.schemas),
                None => self.assertions.push(new),
            }
        }
        self.private_names.extend(private_names);
        for sentence in unenforced {
            self.unenforced.extend((!self.unenforced.contains(&sentence)).then_some(sentence));
        }
    }

    /// Equal for rules that come from the same versions of the same files.
    pub fn origins(&self) -> Vec<Option<&Origin>> {
        self.entries.iter().map(|entry| entry.origin.as_ref()).collect()
    }

    fn entries_for(&self, segment: Option<&str>) -> impl DoubleEndedIterator<Item = &TopicEntry> + Clone {
        self.entries.iter().filter(move |entry| entry.segment.is_none() || entry.segment.as_deref() == segment)
    }

    pub fn field(&self, segment: Option<&str>, field: &FieldId) -> FieldRules {
        let (limits, ignore) = claims::leniency(self.entries_for(segment), field);
        let mut rules = FieldRules { limits, ignore, ..FieldRules::default() };
        // A rule on all elements of a list holds for each position or name too.
        let in_part = self.entries_for(segment).filter(|entry| entry.part.unwrap_or_default() == field.part);
        let settings = in_part.flat_map(|entry| entry.fields.iter().map(move |(path, set)| (entry, path, set)));
        for (entry, _, set) in settings.filter(|(_, path, set)| claims::pages(set) && field.path.is_matched_by(path)) {
            let (arithmetic, page) = (set.arithmetic == Some(true), set.page == Some(true));
            rules.arithmetic |= arithmetic;
            rules.is_arithmetic_here |= arithmetic && entry.segment.as_deref() == segment;
            rules.page |= page;
            rules.owners.extend(entry.owner.clone().filter(|_| arithmetic || page));
        }
        rules
    }

    /// Whether the config withholds a field's values. One entry that does outranks any number that do not.
    ///
    /// Segments are disregarded here, since a value shown for one would leak through the topic's totals.
    pub fn sensitivity(&self, field: &FieldId) -> Option<bool> {
        let hides_all = |entry: &TopicEntry| {
            entry.values == Some(ValuePolicy::None) && entry.part.is_none_or(|part| part == field.part)
        };
        let hides_some = |entry: &TopicEntry| {
            entry.part.unwrap_or_default() == field.part
                && entry.fields.iter().any(|(path, set)| set.sensitive == Some(true) && field.path.overlaps(path))
        };
        let is_tagged = |glob: &String| field.path.names().iter().any(|name| matches_glob(name, glob));
        if self.withheld.iter().any(|path| field.path.overlaps(path))
            || self.private_names.iter().any(is_tagged)
            || self.entries.iter().any(|entry| hides_all(entry) || hides_some(entry))
        {
            return Some(true);
        }
        self.entries.iter().flat_map(|entry| covering(entry, field)).filter_map(|(_, set)| set.sensitive).max()
    }

    /// Whether any field can page, and so must be judged at every window however small.
    pub fn can_page(&self) -> bool {
        !self.assertions.is_empty() || self.pages_for_drift()
    }

    /// Whether any field is marked so that findings on it page, with no rule broken.
    pub fn pages_for_drift(&self) -> bool {
        self.entries.iter().any(|entry| entry.fields.values().any(claims::pages))
    }

    /// Those who marked `field`, or anything inside it, with `page`.
    pub fn paged_within(&self, segment: Option<&str>, field: &FieldId) -> Option<Vec<String>> {
        let marks = |entry: &&TopicEntry| {
            entry.part.unwrap_or_default() == field.part
                && entry.fields.iter().any(|(path, set)| set.page == Some(true) && path.is_within(&field.path))
        };
        let entries: Vec<&TopicEntry> = self.entries_for(segment).filter(marks).collect();
        (!entries.is_empty()).then(|| entries.iter().filter_map(|entry| entry.owner.clone()).collect())
    }

    /// The paths under `fields`, without those that have globs.
    pub fn named_fields(&self) -> Vec<FieldId> {
        self.field_patterns().into_iter().filter(|field| !field.path.has_glob()).collect()
    }

    pub fn field_patterns(&self) -> Vec<FieldId> {
        self.patterns_with(|_| true)
    }

    /// The paths and globs at which one odd text may matter, and only a profile would show it.
    pub fn covered_fields(&self) -> Vec<FieldId> {
        self.patterns_with(|set| claims::pages(set) || set.max_length.is_some() || set.thresholds != Default::default())
    }

    fn patterns_with(&self, is_wanted: impl Fn(&FieldEntry) -> bool) -> Vec<FieldId> {
        let wanted = |entry: &TopicEntry| {
            let paths = entry.fields.iter().filter(|(_, set)| is_wanted(set)).map(|(path, _)| path.clone());
            Vec::from_iter(paths.map(|path| FieldId { part: entry.part.unwrap_or_default(), path }))
        };
        self.entries.iter().flat_map(wanted).collect()
    }

    /// The dimensions that the entries name, in their order. `None` if no entry has the key.
    pub fn dimensions(&self) -> Option<Vec<FieldId>> {
        let named = self.entries.iter().filter_map(|entry| {
            let field = |path: &Path| FieldId { part: entry.part.unwrap_or_default(), path: path.clone() };
            Some(Vec::from_iter(entry.dimensions.as_ref()?.iter().map(field)))
        });
        named.reduce(|earlier, later| [earlier, later].concat())
    }

    /// The event types that entries select.
    pub fn selected_segments(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter_map(|entry| entry.segment.as_deref())
    }

    /// In order of precedence, weakest first.
    pub fn local_schemas(&self) -> impl Iterator<Item = (Part, &LocalSchema)> {
        self.entries.iter().flat_map(TopicEntry::local_schemas)
    }

    pub fn owners(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        self.entries.iter().filter_map(|entry| entry.owner.clone()).filter(|owner| seen.insert(owner.clone())).collect()
    }

    pub fn silence_owners(&self) -> Vec<String> {
        self.entries
            .iter()
            .filter(|entry| entry.max_silence.is_some())
            .filter_map(|entry| entry.owner.clone())
            .collect()
    }

    /// The labels and runbook for an event. The entries of its `owners` outrank the others.
    pub fn annotations(&self, segment: Option<&str>, owners: &[String]) -> (BTreeMap<String, String>, Option<String>) {
        let mut entries: Vec<&TopicEntry> = self.entries_for(segment).collect();
        entries.sort_by_key(|entry| entry.owner.as_ref().is_none_or(|owner| owners.contains(owner)));
        let labels = entries.iter().flat_map(|entry| entry.labels.clone()).collect();
        (labels, entries.iter().rev().find_map(|entry| entry.runbook.clone()))
    }
}

/// An entry's settings for `field` and for the objects around it, outermost first.
fn covering<'a>(entry: &'a TopicEntry, field: &'a FieldId) -> impl Iterator<Item = (&'a Path, &'a FieldEntry)> {
    let in_part = entry.part.unwrap_or_default() == field.part;
    entry.fields.iter().filter(move |(path, _)| in_part && field.path.is_covered_by(path))
}
