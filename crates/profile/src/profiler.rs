//! Counts records into a profile.

mod sharing;

use std::collections::BTreeMap;

use super::{
    Fields, Layout, Profile, Wire,
    layout::Split,
    privacy,
    trie::{Node, Visit},
};
use crate::sketch::{Tally, scramble};
use topicdrift_config::TopicRules;
use topicdrift_decode::{CLOUD_EVENT_TYPE, Catalog, Decoded, Encoding, Operation, Refusal, Value};
use topicdrift_model::{FieldId, Message, Part, Path, Position, Step, personal};

/// The most event types in one window. Records of further ones count only in the topic's totals.
const MAX_SEGMENTS: usize = 256;
const MAX_SEGMENT_NAME_BYTES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Profiled,
    Tombstone,
    /// A delete in change capture: it has a schema, and no fields.
    Rowless,
    Undecodable,
}

/// One trie for each part of a record.
type Tries = [Node; 3];

#[derive(Debug, Clone, Default)]
struct Counted {
    /// Records with no event type.
    plain: Tries,
    segments: BTreeMap<String, Tries>,
    snapshot: Option<Box<Tries>>,
    /// Plain text is a payload where it is the rule, and a broken message where it is the exception.
    text: Option<Box<Tries>>,
}

impl Counted {
    fn segment(&mut self, name: &str, empty: impl FnOnce() -> Tries) -> &mut Tries {
        if self.segments.len() >= MAX_SEGMENTS && !self.segments.contains_key(name) {
            return &mut self.plain;
        }
        self.segments.entry(name.to_owned()).or_insert_with(empty)
    }
}

#[derive(Debug)]
pub struct Profiler {
    layout: Layout,
    discriminator: Option<Vec<Step>>,
    counted: Counted,
    messages: u64,
    tombstones: u64,
    rowless: u64,
    texts: Tally,
    /// Payloads such as `17`, which are as much text as JSON.
    scalars: u64,
    undecodable: Tally,
    /// Why the first undecodable record was.
    refusal: Option<Refusal>,
    wire: Wire,
    visit: Visit,
    decoded: Decoded,
    segment: String,
    /// For a share of another profiler's work: it takes no record once it has more paths than this.
    most_paths: usize,
}

/// A random number fixed by a record's place, so that a replay draws the same samples.
pub(super) fn lot(at: Position) -> u64 {
    scramble(at.offset as u64 ^ (at.partition as u64) << 48)
}

impl Profiler {
    pub fn new(layout: Layout, catalog: Catalog) -> Self {
        Self {
            discriminator: layout.segment_by.as_ref().map(Path::steps),
            counted: Counted { plain: empty_tries(&layout), ..Counted::default() },
            layout,
            messages: 0,
            tombstones: 0,
            rowless: 0,
            texts: Tally::default(),
            scalars: 0,
            undecodable: Tally::default(),
            refusal: None,
            wire: Wire::default(),
            visit: Visit::default(),
            decoded: Decoded::new(catalog),
            segment: String::new(),
            most_paths: usize::MAX,
        }
    }

    /// As it was given, but for how the records so far have stated their event types.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn is_split(&self) -> bool {
        self.layout.is_split() || self.counted.segments.len() > 1
    }

    pub fn messages(&self) -> u64 {
        self.messages
    }

    pub fn paths(&self) -> usize {
        self.visit.paths
    }

    /// The record just added.
    pub fn decoded(&self) -> &Decoded {
        &self.decoded
    }

    /// The event type of the record just added.
    pub fn segment(&self) -> Option<&str> {
        Some(self.segment.as_str()).filter(|name| !name.is_empty())
    }

    /// How many records could be read and how many could not, with the reason for the first of those.
    pub fn legibility(&self) -> (u64, u64, Option<String>) {
        let undecodable = self.undecodable.count + if self.is_mostly_text() { 0 } else { self.texts.count };
        (self.messages - self.tombstones - undecodable, undecodable, self.refusal.as_ref().map(Refusal::to_string))
    }

    fn is_mostly_text(&self) -> bool {
        let is_most = (self.texts.count + self.scalars) * 2 > self.messages - self.tombstones;
        self.texts.count > 0 && (is_most || self.layout.is_text)
    }

    pub fn add(&mut self, message: &Message<'_>) -> Outcome {
        let read = message.value.map(|value| self.decoded.read(value, message));
        self.count(read, message.position)
    }

    /// Counts the record that has just been `read`, or a tombstone.
    fn count(&mut self, read: Option<Result<(), Refusal>>, at: Position) -> Outcome {
        self.messages += 1;
        self.segment.clear();
        let Some(read) = read else {
            self.tombstones += 1;
            return Outcome::Tombstone;
        };
        if let Err(refusal) = read {
            self.undecodable.add(at);
            self.wire.refuse(&self.decoded, &refusal, at);
            if self.undecodable.first() == Some(at) {
                self.refusal = Some(refusal);
            }
            return Outcome::Undecodable;
        }
        self.wire.add(&self.decoded, at);
        if !self.decoded.has_row() {
            self.rowless += 1;
            return Outcome::Rowless;
        }
        self.visit.start(at, lot(at));
        self.name_segment();
        self.scalars += u64::from(self.decoded.formats()[0].is_none());
        let is_text = self.decoded.formats()[0].is_some_and(|format| format.encoding == Encoding::Text);
        let (counted, empty) = (&mut self.counted, || Box::new(empty_tries(&self.layout)));
        let tries = if is_text {
            self.texts.add(at);
            counted.text.get_or_insert_with(empty)
        } else if self.decoded.operation() == Some(Operation::Read) {
            counted.snapshot.get_or_insert_with(empty)
        } else if self.segment.is_empty() {
            &mut counted.plain
        } else if let Some(known) = counted.segments.get_mut(&self.segment) {
            known
        } else {
            counted.segment(&self.segment, || *empty())
        };
        for (trie, part) in tries.iter_mut().zip(Part::ALL) {
            trie.add(self.decoded.part(part).root(), &mut self.visit);
        }
        if is_text && !self.is_mostly_text() { Outcome::Undecodable } else { Outcome::Profiled }
    }

    fn name_segment(&mut self) {
        let name = match &self.discriminator {
            Some(steps) => self.decoded.part(Part::Value).root().find(steps).and_then(Value::spelled),
            None => stated_type(&self.decoded).map(|(split, name)| {
                self.layout.split = self.layout.split.max(Some(split));
                name.into()
            }),
        };
        self.segment.push_str(name.as_deref().filter(|name| name.len() <= MAX_SEGMENT_NAME_BYTES).unwrap_or_default());
    }

    /// The profile so far, with what `rules` or their look mark as sensitive erased.
    pub fn snapshot(&self, rules: &TopicRules) -> Profile {
        self.assemble(self.counted.clone(), rules)
    }

    pub fn finish(mut self, rules: &TopicRules) -> Profile {
        let counted = std::mem::take(&mut self.counted);
        self.assemble(counted, rules)
    }

    /// The fields of a single record, which must never leave memory, since nothing in them is erased.
    pub(super) fn finish_unprotected(mut self) -> Fields {
        if self.texts.count > 0 && !self.layout.is_text {
            return Fields::new();
        }
        let counted = std::mem::take(&mut self.counted);
        let only = counted
            .segments
            .into_values()
            .chain([counted.snapshot, counted.text].into_iter().flatten().map(|tries| *tries));
        flatten(only.chain([counted.plain]).next().unwrap_or_default())
    }

    fn assemble(&self, counted: Counted, rules: &TopicRules) -> Profile {
        let Counted { plain: mut all, mut segments, snapshot, text } = counted;
        let (mut layout, mut wire, mut undecodable) = (self.layout.clone(), self.wire.clone(), self.undecodable);
        layout.is_text = self.is_mostly_text();
        if !layout.is_text {
            undecodable.merge(self.texts);
            wire.formats[0].retain(|format, _| format.encoding != Encoding::Text);
        }
        segments.values().chain(text.as_deref().filter(|_| layout.is_text)).for_each(|tries| merge(&mut all, tries));
        let streamed = snapshot.map(|snapshot| {
            let streamed = all.clone();
            merge(&mut all, &snapshot);
            if layout.segment_by.is_none() {
                segments.insert(Operation::Read.code().to_owned(), *snapshot);
            }
            streamed
        });
        layout.purged_keys.clone_from(&rules.purged_keys);
        for (trie, part) in all.iter_mut().zip(Part::ALL) {
            trie.find_maps(&FieldId { part, path: Path::root() }, rules, &mut |map| {
                layout.maps.insert(map.clone());
            });
        }
        let mut maps = std::mem::take(&mut layout.maps);
        maps.retain(|map| personal::without_keys(&map.path, |object, key| layout.is_purged(object, key)).is_none());
        layout.maps = maps;
        if layout.segment_by.is_none() && layout.split == Some(Split::Schema) {
            let room = MAX_SEGMENTS.saturating_sub(layout.schema_names.len());
            let unknown: Vec<String> =
                segments.keys().filter(|name| !layout.schema_names.contains(*name)).cloned().collect();
            layout.schema_names.extend(unknown.into_iter().take(room));
            // A lone schema's records are the totals over again.
            let is_selected = |name: &String| rules.selected_segments().any(|each| each == name);
            segments.retain(|name, _| layout.schema_names.len() > 1 || is_selected(name));
        }
        let finish = |mut tries: Tries| {
            declare_maps(&mut tries, &layout);
            for keys in &layout.purged_keys {
                tries.iter_mut().for_each(|trie| trie.withhold(&keys.object.steps(), keys));
            }
            flatten(tries)
        };
        let mut profile = Profile {
            messages: self.messages,
            tombstones: self.tombstones,
            rowless: self.rowless,
            undecodable: undecodable.count,
            first_undecodable: undecodable.first(),
            refusal: match &self.refusal {
                Some(refusal) if undecodable.first() == self.undecodable.first() => Some(refusal.to_string()),
                _ => undecodable.first().map(|_| "it is plain text, unlike the others".to_owned()),
            },
            refused: self.visit.refused,
            wire,
            fields: finish(all),
            streamed: streamed.map(finish),
            segments: segments.into_iter().map(|(name, tries)| (name, finish(tries))).collect(),
            layout,
        };
        protect(&mut profile, rules);
        profile
    }
}

/// The event type that a record's envelope, headers or schema give it.
fn stated_type(decoded: &Decoded) -> Option<(Split, &str)> {
    let by_header = || decoded.part(Part::Headers).root().get(CLOUD_EVENT_TYPE)?.as_text();
    let by_schema =
        || decoded.declarations().find(|(part, schema)| *part == Part::Value && !schema.is_table)?.1.name.as_deref();
    (decoded.operation().map(|operation| (Split::Operation, operation.code())))
        .or_else(|| Some((Split::CloudEvent, by_header()?)))
        .or_else(|| Some((Split::Schema, by_schema()?)))
}

fn protect(profile: &mut Profile, rules: &TopicRules) {
    for (id, stats) in &mut profile.fields {
        let verdict = if stats.values.total > 0 { privacy::verdict(rules, id) } else { rules.sensitivity(id) };
        stats.protect(id, verdict);
        let verdict = if stats.sensitive { Some(true) } else { verdict };
        let others = profile.segments.values_mut().chain(&mut profile.streamed);
        others.filter_map(|fields| fields.get_mut(id)).for_each(|stats| stats.protect(id, verdict));
    }
    if let Some(discriminator) = profile.layout.discriminator() {
        let renamed = std::mem::take(&mut profile.segments)
            .into_iter()
            .map(|(name, fields)| (privacy::segment_name(rules, &discriminator, name), fields));
        profile.segments = renamed.collect();
    }
}

fn merge(ours: &mut Tries, theirs: &Tries) {
    ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| ours.merge(theirs));
}

fn empty_tries(layout: &Layout) -> Tries {
    let mut tries = Tries::default();
    layout.named.iter().for_each(|field| tries[field.part as usize].declare_named(&field.path.steps()));
    declare_maps(&mut tries, layout);
    tries
}

fn declare_maps(tries: &mut Tries, layout: &Layout) {
    layout.maps.iter().for_each(|map| tries[map.part as usize].declare_map(&map.path.steps()));
}

fn flatten(tries: Tries) -> Fields {
    let mut fields = Fields::new();
    for (trie, part) in tries.into_iter().zip(Part::ALL) {
        trie.flatten(FieldId { part, path: Path::root() }, u64::MAX, &mut fields);
    }
    fields
}
