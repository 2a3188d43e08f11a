//! Everything that a batch says about one field.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    Copies, Meanings, NumberStats, position, privacy,
    text::{self, TextStats},
};
use crate::sketch::{Histogram, LeastHashes, Lengths, Tally, ValueSummary};
use topicdrift_decode::Number;
use topicdrift_model::{FieldId, Position, Step};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueType {
    String,
    Number,
    Boolean,
    Object,
    Array,
    Bytes,
}

impl ValueType {
    pub const ALL: [Self; 6] = [Self::String, Self::Number, Self::Boolean, Self::Object, Self::Array, Self::Bytes];

    pub fn name(self) -> &'static str {
        ["string", "number", "boolean", "object", "array", "bytes"][self as usize]
    }
}

/// Counts of presence, nulls and types are exact, and so are extremes and the values of a small set. The rest is estimated
/// from a sample once a field has many values: its counts are then scaled up, and `sample_size` says what they rest on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FieldStats {
    /// Objects that could have held the field and did not.
    pub missing: Tally,
    pub nulls: Tally,
    /// Indexed by `ValueType`.
    pub types: [Tally; 6],
    /// Empty texts and arrays.
    pub empty: Tally,
    /// Texts that were looked into, since they hold a JSON object or array, or a line of cells.
    #[serde(skip_serializing_if = "is_zero")]
    pub documents: Tally,
    /// The first sampled text that is none of those, if there are any.
    #[serde(skip)]
    pub first_non_document: Option<Position>,
    /// Further copies of its key in one object.
    #[serde(skip_serializing_if = "is_zero")]
    pub repeated: Tally,
    /// Records that hold the field. Elements of one array are not independent, so evidence is counted in these.
    pub records: u64,
    /// Records that could have held it.
    pub parent_records: u64,
    #[serde(skip)]
    pub last_present: Option<Position>,
    #[serde(skip_serializing_if = "TextStats::is_empty")]
    pub text: TextStats,
    #[serde(skip_serializing_if = "NumberStats::is_empty")]
    pub numbers: NumberStats,
    #[serde(skip_serializing_if = "Lengths::is_empty")]
    pub arrays: Lengths,
    /// Seconds from the record's time to the time that the field spells.
    #[serde(skip)]
    pub lags: Histogram,
    #[serde(skip)]
    pub meanings: Option<Box<Meanings>>,
    /// Of all its values, if those are nearly unique and too many for `values` to list.
    #[serde(skip)]
    pub least_hashes: LeastHashes,
    /// Scalars other than null and empty text.
    pub values: ValueSummary,
    /// How many equally weighted values would give estimates as good as these. `None` if nothing is estimated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample_size: Option<u64>,
    /// As its profile has it.
    #[serde(skip)]
    pub copies: Copies,
    pub sensitive: bool,
    /// It is the `*` of an object that is no map, and stands for those of its keys that are withheld.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_withheld_key: bool,
    #[serde(skip)]
    pub name_hints: privacy::NameHints,
}

fn is_zero(tally: &Tally) -> bool {
    tally.count == 0
}

pub fn hash_of_text(text: &str) -> u64 {
    hash_of_utf8(text.as_bytes())
}

#[inline(always)]
pub(crate) fn hash_of_utf8(text: &[u8]) -> u64 {
    xxh3_64(text)
}

#[inline(always)]
pub fn hash_of_boolean(truth: bool) -> u64 {
    xxh3_64_with_seed(&[truth.into()], 1)
}

#[inline(always)]
pub fn hash_of_number(number: Number) -> u64 {
    match number {
        Number::Whole(whole) => xxh3_64_with_seed(&whole.to_le_bytes(), 2),
        Number::Real(real) => xxh3_64_with_seed(&real.to_le_bytes(), 3),
    }
}

impl FieldStats {
    /// A field that none of `parent`'s objects or lists holds, if it has any.
    pub fn absent_from(parent: &Self, id: &FieldId) -> Option<Self> {
        // Most paths end in a plain key, and need no parsing.
        let step = if id.path.as_str().ends_with(']') { id.path.steps().pop()? } else { Step::Entry };
        let missing = parent.holders(&step);
        (missing.count > 0).then(|| Self {
            missing,
            parent_records: parent.records,
            copies: parent.copies,
            ..Self::default()
        })
    }

    /// The values in which this step can be taken.
    pub fn holders(&self, step: &Step) -> Tally {
        let kind = if matches!(step, Step::Key(_) | Step::Entry) { ValueType::Object } else { ValueType::Array };
        [self.of_type(kind), self.documents].into_iter().sum()
    }

    /// Texts that are neither empty nor documents.
    pub fn non_documents(&self) -> Tally {
        let (texts, documents) = (self.of_type(ValueType::String), self.documents.count);
        let count = self.text.traits.total().min(texts.count).saturating_sub(documents);
        let first = if documents == 0 { self.text.traits.select(|_| true).first() } else { self.first_non_document };
        first.filter(|_| count > 0).map_or(count.into(), |first| Tally::one(first).with_count(count))
    }

    /// Whether its texts may spell out other fields, any of which may be sensitive.
    pub fn may_hold_fields(&self) -> bool {
        self.documents.count > 0 || self.text.traits.iter().any(|(traits, _)| traits & text::BRACED != 0)
    }

    /// Its numbers, or else those that its texts spell.
    pub fn amounts(&self) -> &NumberStats {
        self.meanings.as_ref().filter(|_| self.numbers.is_empty()).map_or(&self.numbers, |it| &it.numerals)
    }

    pub fn of_type(&self, value_type: ValueType) -> Tally {
        self.types[value_type as usize]
    }

    /// Values that are not null.
    pub fn filled(&self) -> Tally {
        self.types.into_iter().sum()
    }

    pub fn present(&self) -> Tally {
        [self.filled(), self.nulls].into_iter().sum()
    }

    /// The denominator of presence.
    pub fn slots(&self) -> u64 {
        self.present().count.saturating_add(self.missing.count)
    }

    /// How many independent observations its distributions rest on.
    pub fn evidence(&self) -> u64 {
        self.copies.originals(self.records).min(self.sample_size.unwrap_or(u64::MAX))
    }

    /// Erases the values if they are sensitive. `verdict` is `None` when only their look can tell.
    pub(super) fn protect(&mut self, id: &FieldId, verdict: Option<bool>) {
        self.sensitive = verdict.unwrap_or_else(|| privacy::has_sensitive_values(id, self));
        if self.sensitive || self.name_hints.is_position {
            self.meanings.iter_mut().for_each(|meanings| meanings.numerals.histogram.coarsen());
        }
        if self.sensitive {
            self.values.withhold_labels();
            self.numbers.range = None;
            self.numbers.histogram.coarsen();
        } else if verdict.is_none() && self.name_hints.is_position && position::is_exact(&id.path, self) {
            position::blur(self);
        } else if self.may_hold_fields() {
            self.values.withhold_labels();
        }
    }
}
