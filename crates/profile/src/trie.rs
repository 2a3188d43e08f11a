//! The tree of paths into which records are counted.

mod withheld_keys;

use rustc_hash::FxHashMap;
use withheld_keys::WithheldKeys;

use super::{FieldStats, Fields, ValueType, layout, memo::Memo};
use crate::sketch::{Tally, ValueSketch};
use topicdrift_config::TopicRules;
use topicdrift_decode::{Key, Token, Value};
use topicdrift_model::{BYTES_PER_PATH, FieldId, MAX_PATH_BYTES, PathLength, Position, Step};

/// The most paths in one window of a topic, over all its event types. Each counts by its weight.
pub const MAX_PATHS: usize = 20_000;
/// An object is checked for being a map each time it gains this many keys, so that a map cannot use up the paths.
const KEYS_BETWEEN_CHECKS: usize = 128;
/// A longer key is no field name.
const MAX_KEY_BYTES: usize = 1024;

/// Why fields go unwatched, worded to follow "as".
pub fn path_limits() -> String {
    format!(
        "there are over {MAX_PATHS} paths (a long one counts once for each {BYTES_PER_PATH} bytes), a path is over \
         {MAX_PATH_BYTES} bytes long or a key is over 1 kB long"
    )
}

/// The record being counted, and what the whole trie shares.
#[derive(Debug, Default)]
pub struct Visit {
    pub at: Position,
    /// This record alone.
    pub once: Tally,
    /// It lies after every record before it.
    pub is_latest: bool,
    pub lot: u64,
    pub paths: usize,
    pub refused: Tally,
    /// The trie has counted only a share of the records, which is too few to tell a map by.
    pub is_share: bool,
    latest: Option<Position>,
    record: u64,
    objects: u64,
}

impl Visit {
    #[inline]
    pub fn start(&mut self, at: Position, lot: u64) {
        (self.at, self.once, self.lot, self.record) = (at, Tally::one(at), lot, self.record + 1);
        self.is_latest = self.latest.is_none_or(|latest| latest.precedes(&at));
        if self.is_latest {
            self.latest = Some(at);
        }
    }

    /// Takes room for one more path, or notes that the record has a value for which there is none.
    fn admit(&mut self, length: PathLength) -> bool {
        let fits = length.is_watchable() && self.paths + length.weight() <= MAX_PATHS;
        match fits {
            true => self.paths += length.weight(),
            false => self.refused.add(self.at),
        }
        fits
    }

    /// Takes in the counts of another's visits, whose tries have been merged into ours.
    pub fn merge(&mut self, other: &Self) {
        self.refused.merge(other.refused);
        self.latest = self.latest.max(other.latest);
    }
}

#[derive(Debug, Clone, Default)]
pub struct Node {
    stats: FieldStats,
    values: ValueSketch,
    memo: Memo,
    /// In order of first sight, which is the order that the next record most likely has.
    keys: Vec<(Key, Node)>,
    index: FxHashMap<Box<str>, usize>,
    elements: Option<Box<Node>>,
    /// The values under a map's keys, or under the withheld keys of any other object.
    entries: Option<Box<Node>>,
    is_map: bool,
    withheld_keys: WithheldKeys,
    /// The config names this key, so it stays itself even in a map.
    is_named: bool,
    length: PathLength,
    last_record: u64,
    last_object: u64,
}

impl Node {
    fn new(length: PathLength) -> Self {
        Self { length, ..Self::default() }
    }

    #[inline(never)]
    pub fn add(&mut self, value: Value<'_>, visit: &mut Visit) {
        self.add_in_line(value, visit);
    }

    #[inline(always)]
    fn add_in_line(&mut self, value: Value<'_>, visit: &mut Visit) {
        self.stats.records += u64::from(self.last_record != visit.record);
        self.last_record = visit.record;
        match value.token() {
            // Before the object itself is counted, so that a new key knows how many earlier ones lacked it.
            Token::Object(_) => self.add_object(value, visit),
            Token::Array(1..) => self.add_elements(value, visit),
            _ => {}
        }
        self.stats.add(value, &mut self.values, &mut self.memo, visit);
    }

    fn add_elements(&mut self, array: Value<'_>, visit: &mut Visit) {
        if self.elements.is_some() || visit.admit(self.length.element()) {
            let elements = self.elements();
            array.children().for_each(|element| elements.add(element, visit));
        }
    }

    #[inline]
    fn elements(&mut self) -> &mut Self {
        self.elements.get_or_insert_with(|| Box::new(Self::new(self.length.element())))
    }

    fn entries(&mut self) -> &mut Self {
        self.entries.get_or_insert_with(|| Box::new(Self::new(self.length.entry())))
    }

    fn has_room_for_entries(&self, visit: &mut Visit) -> bool {
        self.entries.is_some() || visit.admit(self.length.entry())
    }

    fn add_object(&mut self, object: Value<'_>, visit: &mut Visit) {
        if object.is_map() && !self.is_map {
            if !self.has_room_for_entries(visit) {
                return;
            }
            self.fold();
        }
        visit.objects += 1;
        let (this_object, mut expected, mut found) = (visit.objects, 0, 0);
        for child in object.children() {
            let node = match self.keys.get_mut(expected) {
                Some((key, node)) if child.is_named(key) => node,
                _ => match self.index.get(child.name()) {
                    Some(position) => {
                        expected = *position;
                        &mut self.keys[expected].1
                    }
                    None => {
                        found += usize::from(self.add_under_new_key(child, this_object, visit));
                        continue;
                    }
                },
            };
            expected += 1;
            // A key given twice counts once, or presence could pass 100%.
            if node.last_object != this_object {
                node.last_object = this_object;
                found += 1;
                node.add_in_line(child, visit);
            }
        }
        if found < self.keys.len() {
            let absent = self.keys.iter_mut().filter(|(_, node)| node.last_object != this_object);
            absent.for_each(|(_, node)| node.stats.missing.add(visit.at));
        }
    }

    /// Returns whether the key got a node of its own.
    #[inline(never)]
    fn add_under_new_key(&mut self, child: Value<'_>, object: u64, visit: &mut Visit) -> bool {
        if self.is_map || self.withheld_keys.take(child.name()) {
            if self.has_room_for_entries(visit) {
                self.entries().add(child, visit);
            }
            return false;
        }
        let Some(position) = self.admit(child.name(), visit) else { return false };
        let node = &mut self.keys[position].1;
        node.last_object = object;
        node.add(child, visit);
        if !visit.is_share && self.keys.len().is_multiple_of(KEYS_BETWEEN_CHECKS) && self.looks_like_map() {
            visit.paths = visit.paths.saturating_sub(self.size());
            self.fold();
            visit.paths += self.size();
        }
        true
    }

    fn admit(&mut self, name: &str, visit: &mut Visit) -> Option<usize> {
        if name.len() > MAX_KEY_BYTES {
            visit.refused.add(visit.at);
            return None;
        }
        visit.admit(self.length.key(name)).then(|| self.insert(name, self.stats.of_type(ValueType::Object)))
    }

    fn insert(&mut self, name: &str, missing: Tally) -> usize {
        self.index.insert(name.into(), self.keys.len());
        let stats = FieldStats { missing, ..FieldStats::default() };
        // A node is large, and many objects have fewer keys than the four that a first push makes room for.
        self.keys.reserve_exact(usize::from(self.keys.len() < 4));
        self.keys.push((name.into(), Self { stats, ..Self::new(self.length.key(name)) }));
        self.keys.len() - 1
    }

    fn position(&mut self, name: &str, missing: Tally) -> usize {
        self.index.get(name).copied().unwrap_or_else(|| self.insert(name, missing))
    }

    /// The same keys and maps, with nothing counted.
    pub fn outline(&self) -> Self {
        let boxed = |node: &Option<Box<Self>>| node.as_ref().map(|node| Box::new(node.outline()));
        Self {
            keys: self.keys.iter().map(|(name, node)| (name.clone(), node.outline())).collect(),
            index: self.index.clone(),
            elements: boxed(&self.elements),
            entries: boxed(&self.entries),
            is_named: self.is_named,
            is_map: self.is_map,
            ..Self::new(self.length)
        }
    }

    /// The weight of its path and of all below it.
    pub fn size(&self) -> usize {
        let below =
            self.keys.iter().map(|(_, node)| node).chain(self.elements.as_deref()).chain(self.entries.as_deref());
        self.length.weight() + below.map(Self::size).sum::<usize>()
    }

    /// Marks the object at `steps` as a map.
    pub fn declare_map(&mut self, steps: &[Step]) {
        steps.iter().try_fold(self, |node, step| node.descend(step, false)).into_iter().for_each(Self::fold);
    }

    /// Makes room for a path that the config names.
    pub fn declare_named(&mut self, steps: &[Step]) {
        steps.iter().try_fold(self, |node, step| node.descend(step, true));
    }

    fn descend(&mut self, step: &Step, is_named: bool) -> Option<&mut Self> {
        match step {
            Step::Element => Some(self.elements()),
            Step::Entry => {
                if is_named {
                    self.fold();
                }
                Some(self.entries())
            }
            Step::Key(name) if self.is_map && !is_named && !self.index.contains_key(name.as_str()) => None,
            Step::Key(name) => {
                let position = self.position(name, self.stats.of_type(ValueType::Object));
                let node = &mut self.keys[position].1;
                node.is_named |= is_named;
                Some(node)
            }
        }
    }

    fn looks_like_map(&self) -> bool {
        let counts: Vec<(&str, u64)> = self
            .keys
            .iter()
            .map(|(name, node)| (&**name, node.stats.present().count))
            .filter(|(_, count)| *count > 0)
            .collect();
        layout::keys_are_data(&counts, self.stats.of_type(ValueType::Object).count.max(1), self.has_alike_values())
    }

    fn has_alike_values(&self) -> bool {
        let holding = |test: &dyn Fn(&FieldStats) -> Tally| {
            self.keys.iter().filter(|(_, node)| test(&node.stats).count > 0).count()
        };
        let present = holding(&FieldStats::present);
        ValueType::ALL.iter().any(|kind| holding(&|stats| stats.of_type(*kind)) * 10 >= present * 9)
    }

    fn fold(&mut self) {
        self.is_map = true;
        self.move_to_entries(|_, node| !node.is_named);
    }

    fn move_to_entries(&mut self, is_chosen: impl Fn(&str, &Self) -> bool) {
        let entries = self.entries.get_or_insert_with(|| Box::new(Self::new(self.length.entry())));
        self.keys.extract_if(.., |(name, node)| is_chosen(name, node)).for_each(|(_, node)| entries.merge(&node));
        self.index = self.keys.iter().enumerate().map(|(position, (name, _))| (Box::from(&**name), position)).collect();
        entries.stats.missing = Tally::default();
    }

    pub fn merge(&mut self, other: &Self) {
        let (our_objects, their_objects) =
            (self.stats.of_type(ValueType::Object), other.stats.of_type(ValueType::Object));
        self.stats.merge(&other.stats);
        self.is_named |= other.is_named;
        self.values.merge(&other.values);
        self.stats.settle(&other.memo, &mut self.values);
        for (name, node) in &mut self.keys {
            if !other.index.contains_key(&**name) {
                node.stats.missing.merge(their_objects);
            }
        }
        for (name, theirs) in &other.keys {
            let position = self.position(name, our_objects);
            self.keys[position].1.merge(theirs);
        }
        other.elements.iter().for_each(|theirs| self.elements().merge(theirs));
        other.entries.iter().for_each(|theirs| self.entries().merge(theirs));
        self.withheld_keys.merge(other.withheld_keys);
        if self.is_map || other.is_map {
            self.fold();
        }
    }

    /// Folds every object that has turned out to be a map, and reports each map's place.
    pub fn find_maps(&mut self, id: &FieldId, rules: &TopicRules, found: &mut dyn FnMut(&FieldId)) {
        if (!self.keys.is_empty() && self.looks_like_map()) || self.has_private_keys(id, rules) {
            self.fold();
        }
        if self.is_map {
            found(id);
        }
        let keys = self
            .keys
            .iter_mut()
            .filter(|(_, node)| node.is_container())
            .map(|(name, node)| (Step::Key(name.to_string()), node));
        let others = [(Step::Element, &mut self.elements), (Step::Entry, &mut self.entries)];
        for (step, node) in keys.chain(others.into_iter().filter_map(|(step, node)| Some((step, node.as_deref_mut()?))))
        {
            node.find_maps(&FieldId { part: id.part, path: id.path.child(&step) }, rules, found);
        }
    }

    fn is_container(&self) -> bool {
        !self.keys.is_empty() || self.elements.is_some() || self.entries.is_some()
    }

    /// Lists this field and all inside it.
    pub fn flatten(self, id: FieldId, parent_records: u64, into: &mut Fields) {
        let Self { mut stats, mut values, memo, keys, elements, mut entries, is_map, .. } = self;
        if stats.records == 0 {
            return;
        }
        entries.iter_mut().for_each(|entries| entries.stats.is_withheld_key = !is_map);
        // Folding adds up the records of keys that may have shared one.
        stats.records = stats.records.min(parent_records);
        stats.parent_records = parent_records;
        stats.settle(&memo, &mut values);
        stats.values = values.finish();
        let others = [(Step::Element, elements), (Step::Entry, entries)]
            .into_iter()
            .filter_map(|(step, node)| Some((step, *node?)));
        for (step, node) in keys.into_iter().map(|(name, node)| (Step::Key(name.to_string()), node)).chain(others) {
            node.flatten(FieldId { part: id.part, path: id.path.child(&step) }, stats.records, into);
        }
        into.insert(id, stats);
    }
}
