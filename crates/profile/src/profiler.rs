//! Counts records: finds each one's group, walks its values into that group's trie, and offers it to the sample.

mod finishing;
mod grouping;
mod listing;

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use topicdrift_decode::{CLOUD_EVENT_TYPE, Catalog, Decoded, Operation, Refusal, Value};
use topicdrift_model::{FieldId, Message, Part, Path, Position, Step, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    Group, Layout, MAX_PATHS, Node, Sample, Split,
    column::Capacity,
    group::{Class, Counts, Tries},
    layout::SEGMENT_SEPARATOR,
    sample::Limits,
    sketch::{LeastHashes, SMALL_SET, Tally},
    trie::Visit,
};

const MAX_SEGMENT_NAME_BYTES: usize = 200;
/// A topic of more paths than this has smaller samples of distinct values, since they are most of what a field holds.
const NARROW_PATHS: usize = 64;

/// Is lent a record, and its event type.
pub type Inspector<'a> = &'a mut dyn FnMut(&Decoded, &str);

/// How much memory a profiler trades for exactness.
#[derive(Debug, Clone, Copy)]
pub struct Precision {
    /// The most distinct values of one type that a field lists with exact counts.
    exact_values: usize,
    /// The size of a field's sample of distinct values, in a narrow topic and in a wide one.
    hash_slots: (usize, usize),
    /// The sample of all records.
    pub(crate) overall: Limits,
    /// The records of each event type, and the bytes of them all, that are sampled in any case.
    pub(crate) strata: Limits,
    /// A window counts the records of different days apart, and lists no values while its sample holds every record.
    is_window: bool,
}

impl Precision {
    /// For a window, of which a thousand topics each have one open.
    pub const WINDOW: Self = Self {
        exact_values: SMALL_SET,
        hash_slots: (512, 128),
        overall: Limits { records: 2048, bytes: 768 << 10 },
        strata: Limits { records: 256, bytes: 8 << 20 },
        is_window: true,
    };
    /// For one profile of a whole data set.
    pub const REPORT: Self = Self {
        exact_values: 512,
        hash_slots: (4096, 2048),
        overall: Limits { records: 16_384, bytes: 6 << 20 },
        strata: Limits { records: 256, bytes: 32 << 20 },
        is_window: false,
    };
}

impl Default for Precision {
    fn default() -> Self {
        Self::WINDOW
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Profiled,
    Tombstone,
    /// A delete in change capture: it has a schema, and no fields.
    Rowless,
    Undecodable,
}

/// The records of one class and event type.
#[derive(Debug)]
struct Stratum {
    class: Class,
    segment: Option<String>,
    /// Those of its largest group. A path does not count again for another day or schema.
    paths: usize,
}

#[derive(Debug, Default)]
pub struct Profiler {
    layout: Layout,
    precision: Precision,
    /// The steps to each field that names the event type.
    type_fields: Vec<Vec<Step>>,
    groups: Vec<Group>,
    /// The place in `groups` of each kind and day.
    group_index: FxHashMap<(u64, Option<Timestamp>), usize>,
    /// The last window's tries by kind, empty and ready for use.
    spare_tries: FxHashMap<u64, Tries>,
    strata: Vec<Stratum>,
    /// The sum over `strata`, and the sum over `groups`.
    paths: usize,
    group_paths: usize,
    /// Records other than tombstones, and those of them that are plain text or could be, as `17` could.
    payloads: u64,
    texts: u64,
    scalars: u64,
    /// The latest time that change capture stated, which also dates the tombstone that follows a delete.
    source_time: Option<Timestamp>,
    sample: Sample,
    digests: LeastHashes,
    /// The sample alone can no longer say which values the fields have had.
    needs_lists: bool,
    visit: Visit,
    decoded: Decoded,
    /// The event type of the record being counted, or nothing.
    segment: String,
}

impl Profiler {
    pub fn new(layout: Layout, catalog: Catalog, precision: Precision) -> Self {
        let (sample, decoded) = (Sample::new(catalog.clone(), precision), Decoded::new(catalog));
        let mut profiler = Self { precision, sample, decoded, ..Self::default() };
        profiler.clear(&layout);
        profiler
    }

    /// Starts a new window. The tries are emptied and used again, unless `layout` would build them differently.
    pub fn clear(&mut self, layout: &Layout) {
        self.spare_tries.clear();
        let is_reusable = !self.visit.has_folded
            && (&layout.maps, &layout.lists, &layout.named)
                == (&self.layout.maps, &self.layout.lists, &self.layout.named);
        for mut group in self.groups.drain(..).filter(|group| is_reusable && group.day.is_some()) {
            group.tries.0.iter_mut().for_each(Node::clear);
            self.spare_tries.insert(group.kind, group.tries);
        }
        if *layout != self.layout {
            (self.layout, self.type_fields) = (layout.clone(), layout.type_fields().iter().map(Path::steps).collect());
        }
        self.decoded.catalog().expect_numbers(layout.is_numeric);
        self.group_index.clear();
        self.strata.clear();
        self.sample.clear();
        (self.payloads, self.texts, self.scalars, self.source_time, self.digests) = Default::default();
        // A window is likely to be as busy as the last.
        let lists_values = std::mem::take(&mut self.needs_lists) || !self.precision.is_window;
        self.start_counting(lists_values);
    }

    /// For tries that are empty.
    fn start_counting(&mut self, lists_values: bool) {
        (self.paths, self.group_paths) = (0, 0);
        let Precision { exact_values, hash_slots, .. } = self.precision;
        let capacity = Capacity { values: exact_values, hash_slots: hash_slots.0, ..Capacity::default() };
        // Nodes remember the numbers of records and objects, so those go on.
        let Visit { record, objects, .. } = self.visit;
        let covered = self.layout.covered.clone();
        self.visit = Visit { capacity, covered, lists_values, record, objects, ..Visit::default() };
    }

    /// Gives back the memory that it needs only while records keep coming.
    pub fn rest(&mut self) {
        self.drop_needless_lists();
        self.spare_tries.clear();
        self.sample.compress();
        self.decoded.shrink();
    }

    /// As it was given, but for how the records so far have stated their event types.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn is_split(&self) -> bool {
        self.layout.is_split() || self.named_segments() > 1
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn sample(&self) -> &Sample {
        &self.sample
    }

    pub fn into_sample(self) -> Sample {
        self.sample
    }

    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// A group's tries. Given the layout of a finished profile, they have its maps folded and its keys withheld.
    pub fn roots<'a>(&self, group: &'a Group, layout: &Layout) -> Cow<'a, [Node; 3]> {
        if layout.maps == self.layout.maps && layout.purged_keys.is_empty() {
            return Cow::Borrowed(&group.tries.0);
        }
        let mut tries = group.tries.clone();
        tries.conform(layout, self.visit.capacity);
        Cow::Owned(tries.0)
    }

    /// Grows whenever there is a new group, or a path in one shows another type.
    pub fn signatures(&self) -> usize {
        self.groups.iter().map(|group| 1 + group.tries.0.iter().map(Node::signatures).sum::<usize>()).sum()
    }

    /// How many records could be read and how many could not, with the reason for the first of those.
    pub fn legibility(&self) -> (u64, u64, Option<String>) {
        let mut all = Counts::default();
        for Group { counts, .. } in &self.groups {
            all.note_undecodable(counts.undecodable, counts.refusal.as_ref());
        }
        let undecodable = all.undecodable.count + if self.is_mostly_text() { 0 } else { self.texts };
        (self.payloads - undecodable, undecodable, all.refusal.as_ref().map(Refusal::to_string))
    }

    /// Why its first undecodable record was, if that names a schema which is not at hand.
    pub fn missing_schema(&self) -> Option<String> {
        let refusals = self.groups.iter().filter_map(|group| group.counts.refusal.as_ref());
        refusals.filter(|refusal| matches!(refusal, Refusal::NoSchema(_))).map(Refusal::to_string).next()
    }

    /// False only if every record so far, or every one of this event type, has a value for `field`.
    pub fn may_lack(&self, field: &FieldId, segment: Option<&str>) -> bool {
        let (steps, groups) = (field.path.steps(), self.groups.iter());
        groups
            .filter(|group| segment.is_none() || group.segment.as_deref() == segment)
            .any(|group| group.counts.undecodable.count > 0 || group.tries.0[field.part as usize].may_lack(&steps))
    }

    fn is_mostly_text(&self) -> bool {
        self.texts > 0 && ((self.texts + self.scalars) * 2 > self.payloads || self.layout.is_text)
    }

    /// The event type of the latest record as it spells it, or nothing.
    pub fn segment(&self) -> &str {
        &self.segment
    }

    pub fn catalog(&self) -> &Catalog {
        self.decoded.catalog()
    }

    #[inline]
    pub fn add(&mut self, message: &Message<'_>) -> Outcome {
        self.add_and_check(message, None)
    }

    /// Also lends `check` a record that has fields, with its event type, so that it is decoded only once.
    pub fn add_and_check(&mut self, message: &Message<'_>, check: Option<Inspector<'_>>) -> Outcome {
        if !self.needs_lists && !self.sample.has_room_for(message) {
            self.require_lists();
        }
        let (at, read) = (message.position, message.value.map(|value| self.decoded.read(value, message)));
        let is_read = matches!(read, Some(Ok(())));
        if is_read {
            self.source_time = self.decoded.source_time();
        }
        let dated = dated(at, self.source_time);
        let day = if self.precision.is_window { dated.timestamp.start_of_day() } else { Timestamp(0) };
        self.segment.clear();
        let class = if is_read && self.decoded.has_row() { self.classify() } else { Class::Plain };
        if is_read && self.decoded.describes_tables() {
            self.date_tables(day, &dated);
        }
        let index = self.group_of_record(class, is_read, day);
        let group = &mut self.groups[index];
        group.counts.messages += 1;
        let Some(read) = read else {
            group.counts.tombstones += 1;
            return Outcome::Tombstone;
        };
        self.payloads += 1;
        self.sample.offer(message, index, group.stratum, day);
        if let Err(refusal) = read {
            group.counts.wire.refuse(&self.decoded, &refusal, at);
            group.counts.note_undecodable(Tally::one(at), Some(&refusal));
            return Outcome::Undecodable;
        }
        group.dates.add(&dated);
        group.counts.wire.add(&self.decoded, at);
        if !self.decoded.has_row() {
            group.counts.rowless += 1;
            return Outcome::Rowless;
        }
        if self.precision.is_window {
            self.digests.add(xxh3_64(message.value.unwrap_or_default()));
        }
        self.scalars += u64::from(self.decoded.formats()[0].is_none());
        if class == Class::Text {
            group.counts.texts.add(at);
            self.texts += 1;
        }
        check.into_iter().for_each(|check| check(&self.decoded, &self.segment));
        self.count_values(index, at, dated);
        // A value may now have no node, or another than it was counted in, so the sample would not add up.
        if !self.needs_lists && (self.visit.has_folded || self.visit.refused.count > 0) {
            self.require_lists();
        }
        if class == Class::Text && !self.is_mostly_text() { Outcome::Undecodable } else { Outcome::Profiled }
    }

    /// Walks the record just read into the tries of the group at `index`.
    #[inline]
    fn count_values(&mut self, index: usize, at: Position, dated: Position) {
        let group = &mut self.groups[index];
        let room = (MAX_PATHS + self.strata[group.stratum].paths).saturating_sub(self.paths + group.paths);
        let visit = &mut self.visit;
        (visit.at, visit.dated, visit.room, visit.record) = (at, dated, room, visit.record + 1);
        for (trie, part) in group.tries.0.iter_mut().zip(Part::ALL) {
            trie.add_root(self.decoded.part(part).root(), visit);
        }
        if visit.room != room {
            let paths = (group.paths + room).saturating_sub(visit.room);
            self.set_paths(index, paths);
        }
    }

    fn set_paths(&mut self, index: usize, paths: usize) {
        let (stratum, before) = (self.groups[index].stratum, std::mem::replace(&mut self.groups[index].paths, paths));
        self.group_paths = self.group_paths + paths - before;
        let of_stratum = self.groups.iter().filter(|group| group.stratum == stratum);
        let most = of_stratum.map(|group| group.paths).max().unwrap_or(0);
        self.paths = self.paths + most - std::mem::replace(&mut self.strata[stratum].paths, most);
        if self.paths > NARROW_PATHS {
            self.visit.capacity.hash_slots = self.precision.hash_slots.1;
        }
    }

    /// Gives the class of the record just read, and puts its event type in `segment`.
    #[inline]
    fn classify(&mut self) -> Class {
        if !self.type_fields.is_empty() {
            let root = self.decoded.part(Part::Value).root();
            for name in self.type_fields.iter().filter_map(|steps| root.find(steps).and_then(Value::spelled)) {
                self.segment.extend((!self.segment.is_empty()).then_some(SEGMENT_SEPARATOR));
                self.segment.push_str(&name);
            }
        } else if let Some((split, name)) = stated_type(&self.decoded) {
            self.layout.split = self.layout.split.max(Some(split));
            self.segment.push_str(name);
        }
        if self.segment.len() > MAX_SEGMENT_NAME_BYTES {
            self.segment = String::new();
        }
        match self.decoded.formats()[0] {
            Some(format) if format.encoding.is_unstructured() => Class::Text,
            _ if self.decoded.operation() == Some(Operation::Read) => Class::Snapshot,
            _ => Class::Plain,
        }
    }
}

/// Decodes a sampled record, and returns whether it has fields.
pub(crate) fn read_row(decoded: &mut Decoded, message: &Message<'_>) -> bool {
    message.value.is_some_and(|value| decoded.read(value, message).is_ok()) && decoded.has_row()
}

/// A record's position, at the time by which the paper trail dates it.
#[inline]
fn dated(at: Position, source_time: Option<Timestamp>) -> Position {
    Position { timestamp: source_time.unwrap_or(at.timestamp).spellable(), ..at }
}

/// The event type that a record's envelope, headers or schema give it.
#[inline]
fn stated_type(decoded: &Decoded) -> Option<(Split, &str)> {
    let by_header = || decoded.part(Part::Headers).root().get(CLOUD_EVENT_TYPE)?.as_text();
    let by_schema =
        || decoded.declarations().find(|(part, schema)| *part == Part::Value && !schema.is_table)?.1.name.as_deref();
    (decoded.operation().map(|operation| (Split::Operation, operation.code())))
        .or_else(|| Some((Split::CloudEvent, by_header()?)))
        .or_else(|| Some((Split::Schema, by_schema()?)))
}
