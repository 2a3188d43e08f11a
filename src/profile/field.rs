//! Everything that a batch says about one field.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    NumberStats,
    memo::Memo,
    privacy,
    text::{self, TextStats},
};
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

/// A value that is neither null, empty nor a container.
#[derive(Debug, Clone, Copy)]
pub(super) enum Scalar<Text> {
    Boolean(bool),
    Number(Number),
    Text(Text),
    Bytes,
}

impl<Text> Scalar<Text> {
    pub fn map_text<'a, Other>(&'a self, convert: impl FnOnce(&'a Text) -> Other) -> Scalar<Other> {
        match self {
            Self::Boolean(truth) => Scalar::Boolean(*truth),
            Self::Number(number) => Scalar::Number(*number),
            Self::Text(text) => Scalar::Text(convert(text)),
            Self::Bytes => Scalar::Bytes,
        }
    }
}

impl Scalar<&str> {
    fn label(self) -> Option<Box<str>> {
        match self {
            Self::Boolean(truth) => Some(truth.to_string().into()),
            Self::Number(number) => Some(number.to_string().into()),
            Self::Text(text) => (text.len() <= MAX_LABEL_BYTES).then(|| text.into()),
            Self::Bytes => None,
        }
    }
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
    pub(super) fn add(&mut self, value: Value<'_>, values: &mut ValueSketch, memo: &mut Memo, lot: u64, at: Position) {
        if self.last_present.is_none_or(|last| at.timestamp >= last.timestamp && at > last) {
            self.last_present = Some(at);
        }
        let (value_type, scalar, hash, time) = match value.token() {
            Token::Filler => return,
            Token::Null => return self.nulls.add(at),
            Token::Object(_) => return self.types[ValueType::Object as usize].add(at),
            Token::Array(length) => {
                if length == 0 {
                    self.empty.add(at)
                } else {
                    self.arrays.add(length, Tally::one(at))
                }
                return self.types[ValueType::Array as usize].add(at);
            }
            Token::Boolean(truth) => (ValueType::Boolean, Scalar::Boolean(truth), hash_of_boolean(truth), None),
            Token::Bytes(hash) => (ValueType::Bytes, Scalar::Bytes, hash, None),
            Token::Number(number) => {
                (ValueType::Number, Scalar::Number(number), hash_of_number(number), epoch_time(number, at))
            }
            Token::Text(stored) => match value.text(stored) {
                "" => {
                    self.empty.add(at);
                    return self.types[ValueType::String as usize].add(at);
                }
                text => (ValueType::String, Scalar::Text(text), hash_of_text(text), text::time(text)),
            },
        };
        self.types[value_type as usize].add(at);
        values.draw(lot, hash);
        // A plain file's records have no time of their own.
        if let Some(time) = time.filter(|_| at.timestamp.0 != 0) {
            self.lags.add(lag(time, at), Tally::one(at));
        }
        if time.is_some() || !memo.count(hash, scalar, at) {
            self.examine(scalar, hash, time.is_some(), Tally::one(at), values);
        }
    }

    #[inline]
    fn examine(&mut self, scalar: Scalar<&str>, hash: u64, is_time: bool, times: Tally, values: &mut ValueSketch) {
        match scalar {
            Scalar::Number(number) => self.numbers.add(number, times),
            Scalar::Text(text) => self.text.add(text, is_time, times),
            Scalar::Boolean(_) | Scalar::Bytes => {}
        }
        values.add(hash, times, || scalar.label());
    }

    /// Examines the values that a memo has only counted.
    pub(super) fn settle(&mut self, memo: &Memo, values: &mut ValueSketch) {
        memo.iter().for_each(|(hash, times, scalar)| self.examine(scalar, hash, false, times, values));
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

/// A number is taken for a time only if it lies near its record's.
#[inline]
fn epoch_time(number: Number, at: Position) -> Option<Timestamp> {
    let time = Some(number.as_float()).filter(|count| *count > 1e8).map(Timestamp::from_epoch);
    time.filter(|time| lag(*time, at).abs() < MAX_LAG_SECONDS)
}

fn lag(time: Timestamp, at: Position) -> f64 {
    (time.0.saturating_sub(at.timestamp.0) as f64 / 1000.0).clamp(-MAX_LAG_SECONDS, MAX_LAG_SECONDS)
}
