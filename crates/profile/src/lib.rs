//! Summarises a batch of records, field by field.
//!
//! A [`Profiler`] takes records one at a time, and gives a [`Profile`]: the [`FieldStats`] of every path, for the whole
//! topic and for each event type. It works in two tiers, so that a record costs the same however much is asked of it.
//!
//! - Every value is counted in a trie of [`Node`]s: presence, nulls, types, extremes, and the values of a small set.
//!   The paper trail reads the same trie.
//! - A bounded [`Sample`] keeps some whole records. When a profile is made, they supply the distributions of the fields
//!   that have many values. Whoever explains an incident reads the same records.
//!
//! Both tiers give the same result whatever the order of the records. A [`Layout`] carries what has been learned about
//! maps and event types from one window to the next, and a [`ProfileReport`] is a profile as a file.

mod breaches;
mod classes;
mod column;
mod field;
mod group;
mod layout;
mod lists;
mod meaning;
pub mod naming;
mod number;
pub mod position;
pub mod privacy;
mod profiler;
mod report;
mod rows;
mod sample;
mod segmenting;
pub mod sketch;
#[cfg(test)]
mod tests;
pub mod text;
mod trie;
mod wire;
mod withheld_segments;

use std::{borrow::Cow, collections::BTreeMap};

pub use breaches::Breaches;
pub use column::{Column, Dates};
pub use field::{FieldStats, ValueType, hash_of_boolean, hash_of_number, hash_of_text};
pub use group::Group;
pub use layout::{Layout, Split};
pub use lists::{List, find_lists};
pub use meaning::{Mark, Meanings};
pub use number::{NumberStats, widened};
pub use profiler::{Inspector, Outcome, Precision, Profiler};
pub use report::{FieldReport, ProfileReport};
pub use rows::{Cell, Cells, Content, Rows};
pub use sample::{Copies, Sample, Specimen};
pub use segmenting::find_discriminator;
pub use trie::{MAX_PATHS, Node, path_limits};
pub use wire::{SchemaSighting, Sighting, Wire};

use crate::sketch::{LeastHashes, Tally};
use topicdrift_decode::Operation;
use topicdrift_model::{FieldId, Part};

/// A field that no record has had for this long is let go. One that comes monthly stays.
pub const DAYS_UNTIL_GONE: i32 = 35;

/// Every field of a set of records. A parent sorts before its children.
pub type Fields = BTreeMap<FieldId, FieldStats>;

/// A finished summary of a batch of records.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Profile {
    /// All records, tombstones and undecodable ones included.
    pub messages: u64,
    pub tombstones: u64,
    /// Deletes in change capture.
    pub rowless: u64,
    pub undecodable: u64,
    pub first_undecodable: Option<topicdrift_model::Position>,
    /// Why that one was, worded to follow "it is undecodable:".
    pub refusal: Option<String>,
    pub wire: Wire,
    /// Of whole payloads. They show when records are sent again.
    pub digests: LeastHashes,
    pub copies: Copies,
    /// Values left out because the batch had too many paths.
    pub refused: Tally,
    pub layout: Layout,
    pub fields: Fields,
    /// The same records again, split by event type.
    pub segments: BTreeMap<String, Fields>,
    /// `fields` without the rows of a snapshot, if there were any.
    pub streamed: Option<Fields>,
    /// It is from a file that a version wrote which did not look into texts or lists.
    pub is_shallow: bool,
    /// By the id of each rule that was checked on every record. Whoever checked them fills it in, and a file has none.
    pub breaches: BTreeMap<u64, Breaches>,
}

impl Profile {
    /// The fields of one event type, or of all records.
    pub fn scope(&self, segment: Option<&str>) -> Option<&Fields> {
        segment.map_or(Some(&self.fields), |name| self.segments.get(name))
    }

    /// This profile without what `other` splits differently: event types by another field, keys of its maps, and picks from lists.
    pub fn comparable_with(&self, other: &Self) -> Self {
        let mut profile = self.clone();
        if other.layout.segment_by.is_some() && self.layout.type_fields() != other.layout.type_fields() {
            profile.segments.clear();
        }
        let unfolded: Vec<&FieldId> = other.layout.maps.difference(&self.layout.maps).collect();
        for fields in std::iter::once(&mut profile.fields).chain(profile.segments.values_mut()) {
            fields.retain(|id, _| other.counts(id) && !unfolded.iter().any(|map| id != *map && id.is_within(map)));
        }
        profile.layout.maps.extend(other.layout.maps.iter().cloned());
        profile
    }

    /// Forgets the keys or the headers if either profile has none, since a plain file cannot hold them.
    pub fn keep_parts_shared_with(&mut self, other: &Self) {
        for part in [Part::Key, Part::Headers] {
            let is_used = |(id, stats): (&FieldId, &FieldStats)| {
                id.part == part && (!id.path.is_root() || stats.filled().count > stats.of_type(ValueType::Object).count)
            };
            if !(self.fields.iter().any(is_used) && other.fields.iter().any(is_used)) {
                let scopes =
                    std::iter::once(&mut self.fields).chain(self.segments.values_mut()).chain(&mut self.streamed);
                scopes.for_each(|fields| fields.retain(|id, _| id.part != part));
            }
        }
    }

    /// A snapshot is the table as it stands, and not what happens to it, so it must teach no distribution.
    pub fn without_snapshot(&self) -> Cow<'_, Self> {
        let Some(streamed) = &self.streamed else { return Cow::Borrowed(self) };
        let mut profile = Self { fields: streamed.clone(), streamed: None, ..self.clone() };
        profile.messages -= self.wire.snapshot.tally.count;
        if self.layout.segment_by.is_none() {
            profile.segments.remove(Operation::Read.code());
        }
        Cow::Owned(profile)
    }

    pub fn undecodable_tally(&self) -> Tally {
        Tally::one(self.first_undecodable.unwrap_or_default()).with_count(self.undecodable)
    }

    /// The records that have fields.
    pub fn profiled(&self) -> u64 {
        self.messages.saturating_sub(self.tombstones + self.rowless + self.undecodable)
    }
}
