//! Counts records into a profile.

use std::collections::BTreeMap;

use super::{
    Fields, Layout, Profile, privacy,
    trie::{Node, Visit},
};
use crate::{
    config::TopicRules,
    decode::Decoded,
    model::{FieldId, Message, Part, Path, Position, Step},
    sketch::{Tally, scramble},
};

/// The most event types in one window. Records of further ones count only in the topic's totals.
const MAX_SEGMENTS: usize = 256;
const MAX_SEGMENT_NAME_BYTES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Profiled,
    Tombstone,
    Undecodable,
}

/// One trie for each part of a record.
type Tries = [Node; 3];

#[derive(Debug)]
pub struct Profiler {
    layout: Layout,
    discriminator: Option<Vec<Step>>,
    /// Records with no event type.
    plain: Tries,
    segments: BTreeMap<String, Tries>,
    messages: u64,
    tombstones: u64,
    undecodable: Tally,
    visit: Visit,
    decoded: Decoded,
}

/// A random number fixed by a record's place, so that a replay draws the same samples.
pub(super) fn lot(at: Position) -> u64 {
    scramble(at.offset as u64 ^ (at.partition as u64) << 48)
}

impl Profiler {
    pub fn new(layout: Layout) -> Self {
        Self {
            discriminator: layout.segment_by.as_ref().map(Path::steps),
            plain: empty_tries(&layout),
            layout,
            segments: BTreeMap::new(),
            messages: 0,
            tombstones: 0,
            undecodable: Tally::default(),
            visit: Visit::default(),
            decoded: Decoded::default(),
        }
    }

    pub fn messages(&self) -> u64 {
        self.messages
    }

    pub fn add(&mut self, message: &Message<'_>) -> Outcome {
        self.messages += 1;
        let Some(value) = message.value else {
            self.tombstones += 1;
            return Outcome::Tombstone;
        };
        if !self.decoded.read(value, message) {
            self.undecodable.add(message.position);
            return Outcome::Undecodable;
        }
        (self.visit.at, self.visit.lot, self.visit.record) = (message.position, lot(message.position), self.messages);
        let root = self.decoded.part(Part::Value).root();
        let name = self.discriminator.as_ref().and_then(|steps| root.find(steps)?.spelled());
        let name = name.filter(|name| (1..=MAX_SEGMENT_NAME_BYTES).contains(&name.len()));
        if let Some(name) = name.as_deref().filter(|name| !self.segments.contains_key(*name))
            && self.segments.len() < MAX_SEGMENTS
        {
            self.segments.insert(name.to_owned(), empty_tries(&self.layout));
        }
        let tries = name.and_then(|name| self.segments.get_mut(&*name)).unwrap_or(&mut self.plain);
        for (trie, part) in tries.iter_mut().zip(Part::ALL) {
            trie.add(self.decoded.part(part).root(), &mut self.visit);
        }
        Outcome::Profiled
    }

    /// The profile so far, with what `rules` or their look mark as sensitive erased.
    pub fn snapshot(&self, rules: &TopicRules) -> Profile {
        self.assemble(self.plain.clone(), self.segments.clone(), Some(rules))
    }

    pub fn finish(mut self, rules: &TopicRules) -> Profile {
        let (plain, segments) = (std::mem::take(&mut self.plain), std::mem::take(&mut self.segments));
        self.assemble(plain, segments, Some(rules))
    }

    /// A profile that must never leave memory, since nothing in it is erased.
    pub(super) fn finish_unprotected(mut self) -> Fields {
        let plain = std::mem::take(&mut self.plain);
        self.assemble(plain, BTreeMap::new(), None).fields
    }

    fn assemble(&self, mut all: Tries, segments: BTreeMap<String, Tries>, rules: Option<&TopicRules>) -> Profile {
        for tries in segments.values() {
            all.iter_mut().zip(tries).for_each(|(ours, theirs)| ours.merge(theirs));
        }
        let mut layout = self.layout.clone();
        for (trie, part) in all.iter_mut().zip(Part::ALL).filter(|_| rules.is_some()) {
            trie.find_maps(&FieldId { part, path: Path::root() }, &mut |map| {
                layout.maps.insert(map.clone());
            });
        }
        let mut fields = flatten(all);
        let mut by_name = BTreeMap::new();
        for (name, mut tries) in segments {
            declare_maps(&mut tries, &layout);
            by_name.insert(name, flatten(tries));
        }
        if let Some(rules) = rules {
            protect(&mut fields, &mut by_name, &layout, rules);
        }
        Profile {
            messages: self.messages,
            tombstones: self.tombstones,
            undecodable: self.undecodable.count,
            first_undecodable: self.undecodable.first(),
            refused: self.visit.refused,
            layout,
            fields,
            segments: by_name,
        }
    }
}

fn protect(fields: &mut Fields, segments: &mut BTreeMap<String, Fields>, layout: &Layout, rules: &TopicRules) {
    for (id, stats) in fields.iter_mut() {
        let verdict = if stats.values.total > 0 { privacy::verdict(rules, id) } else { rules.sensitivity(id) };
        stats.protect(verdict);
        let verdict = if stats.sensitive { Some(true) } else { verdict };
        segments.values_mut().filter_map(|fields| fields.get_mut(id)).for_each(|stats| stats.protect(verdict));
    }
    if let Some(path) = &layout.segment_by {
        let renamed = std::mem::take(segments)
            .into_iter()
            .map(|(name, fields)| (privacy::segment_name(rules, path, name), fields));
        *segments = renamed.collect();
    }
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
