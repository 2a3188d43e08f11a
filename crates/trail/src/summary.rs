//! Adds up the finished profiles of many blocks, keeping only what a report shows.

mod field;

use std::collections::{BTreeMap, BTreeSet};

pub use field::{Field, LengthSummary, Values};
use topicdrift_config::Salt;
use topicdrift_model::{FieldId, Packable, Part, Path, Signature, Step};
use topicdrift_profile::{Layout, MAX_PATHS, Profile, ProfileReport};

use super::disguise::Disguise;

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
    pub fields: Packable<BTreeMap<FieldId, Field>>,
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
            field.parent_objects += parent.map_or(0, |parent| parent.holders(&Step::Entry).count);
            field.values.add(&stats.values, Disguise::of(id, salt).as_ref());
            field.add(stats);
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
        for (id, theirs) in &*other.fields {
            if self.fields.contains_key(id) || room.take(&id.path) {
                let field = self.fields.entry(id.clone()).or_insert_with(|| Field::new(id));
                field.parent_objects += theirs.parent_objects;
                field.values.merge(&theirs.values);
                field.add(&theirs.stats());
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
        for (id, field) in &mut *self.fields {
            Disguise::of(id, salt).into_iter().for_each(|disguise| field.values.disguise(&disguise));
        }
    }

    pub fn report(&self) -> ProfileReport {
        let finish = |field: &Field| {
            let mut stats = field.stats();
            let parent = field.parent.as_ref().and_then(|parent| self.fields.get(parent));
            let objects = parent.map_or(0, Field::objects);
            stats.missing.merge(objects.saturating_sub(field.parent_objects).into());
            stats.values = field.values.summary();
            stats
        };
        let profile = Profile {
            fields: self.fields.iter().map(|(id, field)| (id.clone(), finish(field))).collect(),
            ..Profile::default()
        };
        let mut report = profile.figures();
        (report.messages, report.tombstones, report.undecodable) = (self.messages, self.tombstones, self.undecodable);
        (report.deletes, report.segment_by) = (self.deletes, self.segment_by.clone());
        report.sample_rate = self.sample_rate;
        report.formats.clone_from(&self.formats);
        report.signatures =
            self.signatures.iter().map(|(path, signature)| (path.clone(), signature.to_string())).collect();
        report
    }
}
