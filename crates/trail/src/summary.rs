//! Adds up the finished profiles of many blocks, keeping only what a report shows.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::disguise::Disguise;
use topicdrift_config::Salt;
use topicdrift_decode::Number;
use topicdrift_model::{FieldId, Part, Path, Signature, Step};
use topicdrift_profile::{
    FieldStats, Layout, MAX_PATHS, Profile, ProfileReport, ValueType,
    sketch::{Census, Counted, Registers, SMALL_SET, Tally},
};

/// As in a window.
const EXACT_VALUES: usize = 512;

#[derive(Debug, Clone, Default)]
pub struct Summary {
    pub messages: u64,
    pub tombstones: u64,
    pub undecodable: u64,
    pub deletes: u64,
    /// The lowest of any block.
    pub sample_rate: Option<f64>,
    pub formats: BTreeMap<String, u64>,
    /// By the latest schema that declares each.
    pub signatures: BTreeMap<Path, Signature>,
    pub segment_by: Option<Path>,
    pub maps: BTreeSet<FieldId>,
    pub fields: BTreeMap<FieldId, Field>,
}

#[derive(Debug, Clone, Default)]
pub struct Field {
    /// Without its values and shapes.
    pub stats: FieldStats,
    /// For a key: the objects that could have held it, in the blocks where one did.
    pub parent_objects: u64,
    pub parent: Option<FieldId>,
    pub range: Option<(Bound, Bound)>,
    pub values: Values,
}

#[derive(Debug, Clone, Copy)]
pub enum Bound {
    Whole(i128),
    Real(f64),
}

#[derive(Debug, Clone, Default)]
pub struct Values {
    pub total: u64,
    /// Each value's count and spelling by its hash, until there are too many or they prove sensitive.
    pub exact: FxHashMap<u64, (u64, Option<Box<str>>)>,
    pub many: Option<Registers>,
}

/// What is left of the limit on paths.
struct Room(usize);

impl Room {
    fn beside<'a>(held: impl Iterator<Item = &'a Path>) -> Self {
        Self(MAX_PATHS.saturating_sub(held.map(Path::weight).sum()))
    }

    fn take(&mut self, path: &Path) -> bool {
        self.0.checked_sub(path.weight()).map(|left| self.0 = left).is_some()
    }
}

impl Summary {
    /// Leaves out the fields that `admits` refuses.
    pub fn add(&mut self, profile: &Profile, admits: impl Fn(&FieldId) -> bool, salt: Salt) {
        self.add_topic([profile.messages, profile.tombstones, profile.undecodable, profile.rowless], &profile.layout);
        for (format, seen) in &profile.wire.formats[Part::Value as usize] {
            *self.formats.entry(format.to_string()).or_default() += seen.tally.count;
        }
        let schemas = profile.wire.schemas_in_order();
        let of_values = schemas.iter().filter(|schema| schema.part == Part::Value && !schema.declaration.is_table);
        let columns = of_values.flat_map(|schema| &schema.declaration.columns);
        self.declare(columns.map(|(path, column)| (path, &column.signature)));
        let mut room = Room::beside(self.fields.keys().map(|id| &id.path));
        for (id, stats) in &profile.fields {
            let field = match self.fields.get_mut(id) {
                Some(field) => field,
                None if admits(id) && room.take(&id.path) => {
                    self.fields.entry(id.clone()).or_insert_with(|| Field::new(id))
                }
                None => continue,
            };
            let parent = field.parent.as_ref().and_then(|parent| profile.fields.get(parent));
            field.parent_objects += parent.map_or(0, |parent| parent.of_type(ValueType::Object).count);
            field.values.add(&stats.values, Disguise::of(id, salt).as_ref());
            field.add(stats, stats.numbers.range);
        }
    }

    pub fn note_sampling(&mut self, share: Option<f64>) {
        self.sample_rate = self.sample_rate.into_iter().chain(share).reduce(f64::min);
    }

    pub fn merge(&mut self, other: &Self) {
        self.note_sampling(other.sample_rate);
        let layout = Layout { segment_by: other.segment_by.clone(), maps: other.maps.clone(), ..Layout::default() };
        self.add_topic([other.messages, other.tombstones, other.undecodable, other.deletes], &layout);
        other.formats.iter().for_each(|(format, count)| *self.formats.entry(format.clone()).or_default() += count);
        self.declare(&other.signatures);
        let mut room = Room::beside(self.fields.keys().map(|id| &id.path));
        for (id, theirs) in &other.fields {
            if self.fields.contains_key(id) || room.take(&id.path) {
                let field = self.fields.entry(id.clone()).or_insert_with(|| Field::new(id));
                field.parent_objects += theirs.parent_objects;
                field.values.merge(&theirs.values);
                field.add(&theirs.stats, theirs.range());
            }
        }
    }

    fn declare<'a>(&mut self, signatures: impl IntoIterator<Item = (&'a Path, &'a Signature)>) {
        let mut room = Room::beside(self.signatures.keys());
        for (path, signature) in signatures {
            if self.signatures.get(path).map_or_else(|| room.take(path), |known| known != signature) {
                self.signatures.insert(path.clone(), signature.clone());
            }
        }
    }

    fn add_topic(&mut self, [messages, tombstones, undecodable, deletes]: [u64; 4], layout: &Layout) {
        self.deletes += deletes;
        self.messages += messages;
        self.tombstones += tombstones;
        self.undecodable += undecodable;
        self.segment_by = layout.segment_by.clone().or(self.segment_by.take());
        for map in &layout.maps {
            if self.maps.insert(map.clone()) {
                let entries = FieldId { part: map.part, path: map.path.child(&Step::Entry) };
                self.fields.retain(|id, _| id == map || !id.is_within(map) || id.is_within(&entries));
            }
        }
    }

    pub fn withhold(&mut self, is_sensitive: &dyn Fn(&FieldId) -> bool) {
        self.fields.iter_mut().filter(|(id, _)| is_sensitive(id)).for_each(|(_, field)| field.withhold());
    }

    pub fn withhold_keys(&mut self, is_withheld: &dyn Fn(&Path) -> bool) {
        self.fields.retain(|id, _| !is_withheld(&id.path));
        self.maps.retain(|id| !is_withheld(&id.path));
        self.segment_by.take_if(|path| is_withheld(path));
    }

    pub fn add_hash_key(&mut self, salt: Salt) {
        for (id, Field { values, .. }) in &mut self.fields {
            let Some(disguise) = Disguise::of(id, salt) else { return };
            values.exact = values.exact.drain().map(|(hash, value)| (disguise.hash(hash), value)).collect();
            values.many = values.many.as_ref().map(|many| disguise.registers(many));
        }
    }

    pub fn report(&self) -> ProfileReport {
        let finish = |field: &Field| {
            let mut stats = field.stats.clone();
            let parent = field.parent.as_ref().and_then(|parent| self.fields.get(parent));
            let objects = parent.map_or(0, |parent| parent.stats.of_type(ValueType::Object).count);
            stats.missing.merge(objects.saturating_sub(field.parent_objects).into());
            (stats.numbers.range, stats.values) = (field.range(), field.values.census());
            stats
        };
        let profile = Profile {
            fields: self.fields.iter().map(|(id, field)| (id.clone(), finish(field))).collect(),
            ..Profile::default()
        };
        // The sketches in a full report are ten times the size of its figures.
        let (full, mut report) = (profile.report(), Profile::default().report());
        (report.fields, report.key, report.headers) = (full.fields, full.key, full.headers);
        (report.messages, report.tombstones, report.undecodable) = (self.messages, self.tombstones, self.undecodable);
        (report.deletes, report.segment_by) = (self.deletes, self.segment_by.clone());
        report.sample_rate = self.sample_rate;
        report.formats.clone_from(&self.formats);
        report.signatures =
            self.signatures.iter().map(|(path, signature)| (path.clone(), signature.to_string())).collect();
        report
    }
}

impl Field {
    fn new(id: &FieldId) -> Self {
        let is_key = matches!(id.path.steps().last(), Some(Step::Key(_)));
        Self { parent: id.parent().filter(|_| is_key), ..Self::default() }
    }

    fn add(&mut self, theirs: &FieldStats, range: Option<(Number, Number)>) {
        let ours = &mut self.stats;
        ours.missing.merge(theirs.missing);
        ours.nulls.merge(theirs.nulls);
        ours.types.iter_mut().zip(theirs.types).for_each(|(ours, theirs)| ours.merge(theirs));
        ours.text.traits.merge(&theirs.text.traits);
        ours.text.lengths.merge(&theirs.text.lengths);
        ours.numbers.decimals.merge(&theirs.numbers.decimals);
        ours.numbers.histogram.merge(&theirs.numbers.histogram);
        ours.arrays.merge(&theirs.arrays);
        if let Some((low, high)) = range {
            let (least, greatest) = self.range().unwrap_or((low, high));
            let order = |left: &Number, right: &Number| left.compare(*right);
            self.range =
                Some((std::cmp::min_by(least, low, order).into(), std::cmp::max_by(greatest, high, order).into()));
        }
        // What one block found sensitive stays so for the day.
        if self.stats.sensitive != theirs.sensitive {
            self.withhold();
        }
    }

    fn range(&self) -> Option<(Number, Number)> {
        self.range.map(|(least, greatest)| (least.into(), greatest.into()))
    }

    fn withhold(&mut self) {
        (self.stats.sensitive, self.range) = (true, None);
        self.stats.numbers.histogram.coarsen();
        self.values.estimate_from_now_on();
    }
}

impl Values {
    fn add(&mut self, census: &Census, disguise: Option<&Disguise>) {
        self.total += census.total;
        match (&census.registers, disguise) {
            (Some(theirs), None) => self.estimate_from_now_on().merge(theirs),
            (Some(theirs), Some(disguise)) => self.estimate_from_now_on().merge(&disguise.registers(theirs)),
            (None, _) => {
                for Counted { hash, tally, label } in &census.common {
                    self.count(disguise.map_or(*hash, |disguise| disguise.hash(*hash)), tally.count, label);
                }
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        self.total += other.total;
        other.many.iter().for_each(|theirs| self.estimate_from_now_on().merge(theirs));
        other.exact.iter().for_each(|(hash, (times, label))| self.count(*hash, *times, label));
    }

    fn count(&mut self, hash: u64, times: u64, label: &Option<Box<str>>) {
        if let Some(many) = &mut self.many {
            return many.note(hash);
        }
        let was_small = self.exact.len() <= SMALL_SET;
        let (count, ours) = self.exact.entry(hash).or_default();
        *count += times;
        if ours.is_none() && was_small {
            ours.clone_from(label);
        }
        match self.exact.len() {
            size if size > EXACT_VALUES => drop(self.estimate_from_now_on()),
            size if size > SMALL_SET && was_small => self.exact.values_mut().for_each(|(_, label)| *label = None),
            _ => {}
        }
    }

    fn estimate_from_now_on(&mut self) -> &mut Registers {
        let many = self.many.get_or_insert_default();
        std::mem::take(&mut self.exact).into_keys().for_each(|hash| many.note(hash));
        many
    }

    fn census(&self) -> Census {
        let counted = |(hash, (count, label)): (&u64, &(u64, Option<Box<str>>))| Counted {
            hash: *hash,
            tally: Tally::from(*count),
            label: label.clone(),
        };
        let distinct = self.many.as_ref().map_or(self.exact.len() as u64, Registers::distinct).min(self.total);
        let common = self.exact.iter().map(counted).collect();
        let mut census = Census { total: self.total, distinct, common, ..Census::default() };
        if !census.is_repeating_set() {
            census.withhold_labels();
        }
        census
    }
}

impl From<Number> for Bound {
    fn from(number: Number) -> Self {
        match number {
            Number::Whole(whole) => Self::Whole(whole),
            Number::Real(real) => Self::Real(real),
        }
    }
}

impl From<Bound> for Number {
    fn from(bound: Bound) -> Self {
        match bound {
            Bound::Whole(whole) => Self::Whole(whole),
            Bound::Real(real) => Self::Real(real),
        }
    }
}
