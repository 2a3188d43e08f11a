//! Everything that a batch says about one field.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    NumberStats,
    memo::Memo,
    position, privacy,
    text::{self, TextStats},
    trie::Visit,
};
use crate::sketch::{Census, Histogram, Lengths, Tally, ValueSketch};
use topicdrift_decode::{Number, Text, Token, Value};
use topicdrift_model::{FieldId, Position, Timestamp};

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
    /// It is the `*` of an object that is no map, and stands for those of its keys that are withheld.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_withheld_key: bool,
}

/// A value that is neither null, empty nor a container.
#[derive(Debug, Clone, Copy)]
pub(super) enum Scalar<Words> {
    Boolean(bool),
    Number(Number),
    Text(Words),
    Bytes,
}

impl<Words> Scalar<Words> {
    pub fn map_text<'a, Other>(&'a self, convert: impl FnOnce(&'a Words) -> Other) -> Scalar<Other> {
        match self {
            Self::Boolean(truth) => Scalar::Boolean(*truth),
            Self::Number(number) => Scalar::Number(*number),
            Self::Text(text) => Scalar::Text(convert(text)),
            Self::Bytes => Scalar::Bytes,
        }
    }
}

impl Scalar<Text<'_>> {
    fn label(self) -> Option<Box<str>> {
        match self {
            Self::Boolean(truth) => Some(truth.to_string().into()),
            Self::Number(number) => Some(number.to_string().into()),
            Self::Text(text) => (text.bytes().len() <= MAX_LABEL_BYTES).then(|| text.as_str().into()),
            Self::Bytes => None,
        }
    }
}

pub fn hash_of_text(text: &str) -> u64 {
    hash_of_utf8(text.as_bytes())
}

#[inline(always)]
fn hash_of_utf8(text: &[u8]) -> u64 {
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

    /// Counts a value, but not what lies inside it.
    #[inline(always)]
    pub(super) fn add(&mut self, value: Value<'_>, values: &mut ValueSketch, memo: &mut Memo, visit: &Visit) {
        let at = visit.at;
        if visit.is_latest || self.last_present.is_none_or(|last| last.precedes(&at)) {
            self.last_present = Some(at);
        }
        let mut count = |stats: &mut Self, value_type: ValueType, hash: u64| {
            stats.types[value_type as usize].add(at);
            values.draw((visit.lot ^ u64::from(value.place())).wrapping_mul(0x9e37_79b9_7f4a_7c15), hash);
        };
        match value.token() {
            Token::Number(number) => {
                let (hash, time) = (hash_of_number(number), epoch_time(number, at));
                count(self, ValueType::Number, hash);
                if self.note_time(time, at) || !memo.count(hash, Scalar::Number(number), at) {
                    self.examine_number(number, hash, &visit.once, values);
                }
            }
            Token::Text(stored) => {
                let text = value.inspect(stored);
                if text.bytes().is_empty() {
                    self.empty.add(at);
                    return self.types[ValueType::String as usize].add(at);
                }
                let hash = hash_of_utf8(text.bytes());
                count(self, ValueType::String, hash);
                let is_time = self.note_time(text::time(text.bytes()), at);
                if is_time || !memo.count(hash, Scalar::Text(text), at) {
                    self.examine_text(text, hash, is_time, &visit.once, values);
                }
            }
            Token::Boolean(truth) => {
                let hash = hash_of_boolean(truth);
                count(self, ValueType::Boolean, hash);
                if !memo.count(hash, Scalar::Boolean(truth), at) {
                    self.examine(Scalar::Boolean(truth), hash, &visit.once, values);
                }
            }
            Token::Bytes(hash) => {
                count(self, ValueType::Bytes, hash);
                self.examine(Scalar::Bytes, hash, &visit.once, values);
            }
            Token::Null => self.nulls.add(at),
            Token::Object(_) => self.types[ValueType::Object as usize].add(at),
            Token::Array(length) => self.add_array(length, at),
            Token::Filler => {}
        }
    }

    #[inline(never)]
    fn add_array(&mut self, length: u32, at: Position) {
        self.types[ValueType::Array as usize].add(at);
        if length == 0 { self.empty.add(at) } else { self.arrays.add(length, Tally::one(at)) }
    }

    /// Returns whether the value is a time.
    #[inline(always)]
    fn note_time(&mut self, time: Option<Timestamp>, at: Position) -> bool {
        // A plain file's records have no time of their own.
        if let Some(time) = time.filter(|_| at.timestamp.0 != 0) {
            self.add_lag(time, at);
        }
        time.is_some()
    }

    #[inline(never)]
    fn add_lag(&mut self, time: Timestamp, at: Position) {
        self.lags.add(lag(time, at), Tally::one(at));
    }

    #[inline(never)]
    fn examine(&mut self, scalar: Scalar<Text<'_>>, hash: u64, times: &Tally, values: &mut ValueSketch) {
        match scalar {
            Scalar::Number(number) => self.examine_number(number, hash, times, values),
            Scalar::Text(text) => self.examine_text(text, hash, false, times, values),
            Scalar::Boolean(_) | Scalar::Bytes => values.add(hash, *times, || scalar.label()),
        }
    }

    #[inline(never)]
    fn examine_number(&mut self, number: Number, hash: u64, times: &Tally, values: &mut ValueSketch) {
        self.numbers.add(number, *times);
        values.add(hash, *times, || Scalar::Number(number).label());
    }

    #[inline(never)]
    fn examine_text(&mut self, text: Text<'_>, hash: u64, is_time: bool, times: &Tally, values: &mut ValueSketch) {
        self.text.add(text, is_time, *times);
        values.add(hash, *times, || Scalar::Text(text).label());
    }

    /// Examines the values that a memo has only counted.
    pub(super) fn settle(&mut self, memo: &Memo, values: &mut ValueSketch) {
        memo.iter().for_each(|(hash, times, scalar)| self.examine(scalar, hash, &times, values));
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
    pub(super) fn protect(&mut self, id: &FieldId, verdict: Option<bool>) {
        self.sensitive = verdict.unwrap_or_else(|| privacy::has_sensitive_values(id, self));
        if self.sensitive {
            self.values.withhold_labels();
            self.numbers.range = None;
            self.numbers.histogram.coarsen();
        } else if verdict.is_none() && position::is_exact(&id.path, self) {
            position::blur(self);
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
