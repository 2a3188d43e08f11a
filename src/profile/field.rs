//! Everything that a batch says about one field.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{NumberStats, privacy, text::TextStats};
use crate::{
    decode::{Number, Token, Value},
    model::{Position, Timestamp},
    sketch::{Census, Histogram, Lengths, Tally, ValueSketch},
};

/// A longer text is never spelled out, even in a small set.
const MAX_LABEL_BYTES: usize = 100;
/// A time further than this from its record's is only "far".
const MAX_LAG_SECONDS: f64 = 30.0 * 86_400.0;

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
    /// Scalars other than null and empty text.
    pub values: Census,
    pub sensitive: bool,
}

pub fn hash_of_text(text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), 0)
}

pub fn hash_of_boolean(truth: bool) -> u64 {
    xxh3_64_with_seed(&[truth.into()], 1)
}

pub fn hash_of_number(number: Number) -> u64 {
    match number {
        Number::Whole(whole) => xxh3_64_with_seed(&whole.to_le_bytes(), 2),
        Number::Real(real) => xxh3_64_with_seed(&real.to_le_bytes(), 3),
    }
}

impl FieldStats {
    /// A field that none of `parent`'s objects holds.
    pub fn absent_from(parent: &Self) -> Self {
        Self { missing: parent.of_type(ValueType::Object), parent_records: parent.records, ..Self::default() }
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

    #[inline]
    pub(super) fn add(&mut self, value: Value<'_>, values: &mut ValueSketch, lot: u64, at: Position) {
        self.last_present = self.last_present.max(Some(at));
        let (value_type, hash) = match value.token() {
            Token::Null => return self.nulls.add(at),
            Token::Boolean(truth) => (ValueType::Boolean, Some(hash_of_boolean(truth))),
            Token::Number(number) => (ValueType::Number, Some(self.add_number(number, at))),
            Token::Text(text) => (ValueType::String, self.add_text(value.text(text), at)),
            Token::Bytes(hash) => (ValueType::Bytes, Some(hash)),
            Token::Object(_) => (ValueType::Object, None),
            Token::Array(length) => {
                if length == 0 {
                    self.empty.add(at)
                } else {
                    self.arrays.add(length, at)
                }
                (ValueType::Array, None)
            }
        };
        self.types[value_type as usize].add(at);
        if let Some(hash) = hash {
            values
                .add(hash, lot, at, || value.spelled().filter(|label| label.len() <= MAX_LABEL_BYTES).map(Into::into));
        }
    }

    fn add_number(&mut self, number: Number, at: Position) -> u64 {
        self.numbers.add(number, at);
        if number.as_float() > 1e8 {
            let lag = lag(Timestamp::from_epoch(number.as_float()), at);
            if lag.abs() < MAX_LAG_SECONDS {
                self.lags.add(lag, at);
            }
        }
        hash_of_number(number)
    }

    fn add_text(&mut self, text: &str, at: Position) -> Option<u64> {
        if text.is_empty() {
            self.empty.add(at);
            return None;
        }
        if let Some(time) = self.text.add(text, at) {
            self.lags.add(lag(time, at), at);
        }
        Some(hash_of_text(text))
    }

    /// Merges all but `values`, which is filled in last from its sketch.
    pub(super) fn merge(&mut self, other: &Self) {
        self.missing.merge(other.missing);
        self.nulls.merge(other.nulls);
        self.types.iter_mut().zip(other.types).for_each(|(ours, theirs)| ours.merge(theirs));
        self.empty.merge(other.empty);
        self.records += other.records;
        self.last_present = self.last_present.max(other.last_present);
        self.text.merge(&other.text);
        self.numbers.merge(&other.numbers);
        self.arrays.merge(&other.arrays);
        self.lags.merge(&other.lags);
    }

    /// Erases the values if they are sensitive. `verdict` is `None` when only their look can tell.
    pub(super) fn protect(&mut self, verdict: Option<bool>) {
        let mut labels = self.values.common.iter().filter_map(|value| value.label.as_deref());
        let is_text = !self.text.is_empty();
        self.sensitive = verdict.unwrap_or_else(|| is_text && labels.any(privacy::looks_sensitive));
        if self.sensitive {
            self.values.withhold_labels();
            self.numbers.range = None;
            self.numbers.histogram.coarsen();
        }
    }
}

fn lag(time: Timestamp, at: Position) -> f64 {
    (time.0.saturating_sub(at.timestamp.0) as f64 / 1000.0).clamp(-MAX_LAG_SECONDS, MAX_LAG_SECONDS)
}
