//! A decoded document as a flat list in document order, which costs no allocation once it is warm.

use std::{
    cmp::Ordering,
    fmt::{self, Write},
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::refusal::{Limit, MAX_BYTES, MAX_VALUES, Refusal};
use crate::model::Step;

/// Whole numbers stay exact past 2^53. `5.0` is the whole number 5.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    pub fn from_float(value: f64) -> Self {
        if value as i64 as f64 == value && value.abs() < 9e18 {
            Self::Whole(i128::from(value as i64))
        } else {
            Self::Real(value.clamp(f64::MIN, f64::MAX))
        }
    }

    #[inline]
    pub fn as_float(self) -> f64 {
        match self {
            Self::Whole(whole) => i64::try_from(whole).map_or_else(|_| huge_as_float(whole), |small| small as f64),
            Self::Real(real) => real,
        }
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => left.cmp(&right),
            _ => self.as_float().total_cmp(&other.as_float()),
        }
    }
}

/// Out of line, or the optimiser would make this library call for small numbers too.
#[cold]
#[inline(never)]
fn huge_as_float(whole: i128) -> f64 {
    whole as f64
}

/// A stretch of the tape's text.
#[derive(Debug, Clone, Copy)]
pub struct Stored(u32, u32);

#[derive(Debug, Clone, Copy)]
pub enum Token {
    Null,
    Boolean(bool),
    Number(Number),
    Text(Stored),
    /// Bytes that are not text, known only by their hash.
    Bytes(u64),
    /// Followed by this many entries.
    Object(u32),
    /// Followed by this many elements.
    Array(u32),
    /// Stands for a value that the source left out, and so says nothing about the field.
    Filler,
}

impl Token {
    pub fn bytes(bytes: &[u8]) -> Self {
        Self::Bytes(xxh3_64_with_seed(bytes, 4))
    }

    /// JSON has no NaN, and its writers mostly put null in its place.
    pub fn float(value: f64) -> Self {
        if value.is_nan() { Self::Null } else { Self::Number(Number::from_float(value)) }
    }

    pub fn whole(value: impl Into<i128>) -> Self {
        Self::Number(Number::Whole(value.into()))
    }
}

#[derive(Debug, Clone, Copy)]
struct Item {
    name: Stored,
    token: Token,
    /// The index after this value and everything inside it.
    end: u32,
    is_map: bool,
}

#[derive(Debug, Default)]
pub struct Tape {
    items: Vec<Item>,
    text: String,
    /// Inside an envelope, the row.
    root: u32,
}

impl Tape {
    pub fn clear(&mut self) {
        self.items.clear();
        self.text.clear();
        self.root = 0;
    }

    /// A few bytes of Avro or Protobuf can stand for any number of values, so readers ask before each one.
    #[inline]
    pub fn check_room(&self) -> Result<(), Refusal> {
        if self.items.len() < MAX_VALUES && self.text.len() <= 2 * MAX_BYTES {
            return Ok(());
        }
        Err(Refusal::Limit(Limit::Values))
    }

    #[inline]
    pub fn store(&mut self, text: &str) -> Stored {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        Stored(start, self.text.len() as u32)
    }

    pub fn store_formatted(&mut self, text: fmt::Arguments<'_>) -> Stored {
        let start = self.text.len() as u32;
        self.text.write_fmt(text).expect("a String takes any text");
        Stored(start, self.text.len() as u32)
    }

    /// Invalid UTF-8 becomes U+FFFD, so that it shows as one field's encoding and not as a lost message.
    #[inline]
    pub fn store_lossy(&mut self, bytes: &[u8]) -> Stored {
        match str::from_utf8(bytes) {
            Ok(text) => self.store(text),
            Err(_) => self.store(&String::from_utf8_lossy(bytes)),
        }
    }

    #[inline]
    pub fn push(&mut self, name: Stored, token: Token) -> usize {
        self.items.push(Item { name, token, end: self.items.len() as u32 + 1, is_map: false });
        self.items.len() - 1
    }

    /// Adds a key or header: text if it reads as text, and otherwise bytes.
    pub fn push_raw(&mut self, name: Stored, raw: Option<&[u8]>) {
        let token = raw.map_or(Token::Null, |bytes| match str::from_utf8(bytes) {
            Ok(text) if !text.bytes().any(|byte| byte < b'\t') => Token::Text(self.store(text)),
            _ => Token::bytes(bytes),
        });
        self.push(name, token);
    }

    /// Ends the object or array that was pushed at `index`.
    pub fn close(&mut self, index: usize, token: Token) {
        let end = self.items.len() as u32;
        self.items[index] = Item { token, end, ..self.items[index] };
    }

    /// Marks the object at `index` as one whose keys are data.
    pub fn mark_map(&mut self, index: usize) {
        self.items[index].is_map = true;
    }

    /// Puts a scalar in the place of the value at `index` and of all inside it.
    pub fn replace(&mut self, index: usize, token: Token) {
        self.items[index].token = token;
    }

    /// Lets the latest object, at `index`, be the one value inside it, or null if it has none.
    pub fn unwrap(&mut self, index: usize) {
        if index + 1 == self.items.len() {
            return self.replace(index, Token::Null);
        }
        let name = self.items.remove(index).name;
        self.items[index].name = name;
        self.items[index..].iter_mut().for_each(|item| item.end -= 1);
    }

    /// Turns every text equal to `marker` into filler.
    pub fn mark_filler(&mut self, marker: &str, as_bytes: Token) {
        for item in &mut self.items {
            let is_filler = match (item.token, as_bytes) {
                (Token::Text(Stored(start, end)), _) => self.text[start as usize..end as usize] == *marker,
                (Token::Bytes(ours), Token::Bytes(theirs)) => ours == theirs,
                _ => false,
            };
            item.token = if is_filler { Token::Filler } else { item.token };
        }
    }

    #[inline]
    pub fn last_name(&self) -> &str {
        self.at(self.items.len() - 1).name()
    }

    pub fn set_root(&mut self, index: usize) {
        self.root = index as u32;
    }

    pub fn root(&self) -> Value<'_> {
        Value { tape: self, index: self.root }
    }

    pub fn at(&self, index: usize) -> Value<'_> {
        Value { tape: self, index: index as u32 }
    }
}

/// One value on a tape.
#[derive(Debug, Clone, Copy)]
pub struct Value<'a> {
    tape: &'a Tape,
    index: u32,
}

impl<'a> Value<'a> {
    #[inline]
    fn item(self) -> &'a Item {
        &self.tape.items[self.index as usize]
    }

    #[inline]
    pub fn token(self) -> Token {
        self.item().token
    }

    /// Its place in the document, which no other value there shares.
    pub fn place(self) -> u32 {
        self.index.wrapping_sub(self.tape.root)
    }

    pub(super) fn index(self) -> usize {
        self.index as usize
    }

    /// Whether a schema declares that this object's keys are data.
    #[inline]
    pub fn is_map(self) -> bool {
        self.item().is_map
    }

    /// The key under which it lies.
    #[inline]
    pub fn name(self) -> &'a str {
        self.text(self.item().name)
    }

    #[inline]
    pub fn text(self, Stored(start, end): Stored) -> &'a str {
        &self.tape.text[start as usize..end as usize]
    }

    #[inline]
    pub fn children(self) -> impl Iterator<Item = Value<'a>> {
        let is_container = matches!(self.token(), Token::Object(_) | Token::Array(_));
        let (tape, end) = (self.tape, if is_container { self.item().end } else { 0 });
        let within = move |index: u32| (index < end).then_some(Value { tape, index });
        std::iter::successors(within(self.index + 1), move |child| within(child.item().end))
    }

    /// The value at a path of plain keys.
    pub fn find(self, steps: &[Step]) -> Option<Self> {
        steps.iter().try_fold(self, |value, step| if let Step::Key(key) = step { value.get(key) } else { None })
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.is_object().then(|| self.children().find(|child| child.name() == key))?
    }

    pub fn is_object(self) -> bool {
        matches!(self.token(), Token::Object(_))
    }

    pub fn as_text(self) -> Option<&'a str> {
        if let Token::Text(text) = self.token() { Some(self.text(text)) } else { None }
    }

    pub fn as_whole(self) -> Option<i128> {
        if let Token::Number(Number::Whole(whole)) = self.token() { Some(whole) } else { None }
    }

    /// A hash of this value and all inside it.
    pub(super) fn digest(self) -> u64 {
        self.tape.items[self.index()..self.item().end as usize].iter().fold(0, |hash, item| {
            let hash = xxh3_64_with_seed(self.text(item.name).as_bytes(), hash);
            match item.token {
                Token::Text(text) => xxh3_64_with_seed(self.text(text).as_bytes(), hash),
                Token::Number(number) => hash ^ number.as_float().to_bits(),
                Token::Boolean(truth) => hash.wrapping_add(1 + u64::from(truth)),
                _ => hash.wrapping_add(u64::from(item.end - self.index) << 2),
            }
        })
    }

    /// The same value as a tree, for what is not on the hot path. Bytes and filler become null.
    pub(super) fn to_json(self) -> serde_json::Value {
        match self.token() {
            Token::Null | Token::Bytes(_) | Token::Filler => serde_json::Value::Null,
            Token::Boolean(truth) => truth.into(),
            Token::Number(number) => number.to_string().parse().unwrap_or_default(),
            Token::Text(text) => self.text(text).into(),
            Token::Object(_) => self.children().map(|child| (child.name(), child.to_json())).collect(),
            Token::Array(_) => self.children().map(Self::to_json).collect(),
        }
    }

    /// A scalar as a person would write it.
    pub fn spelled(self) -> Option<std::borrow::Cow<'a, str>> {
        match self.token() {
            Token::Text(text) => Some(self.text(text).into()),
            Token::Number(number) => Some(number.to_string().into()),
            Token::Boolean(truth) => Some(truth.to_string().into()),
            _ => None,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(whole) => whole.fmt(out),
            Self::Real(real) => write!(out, "{real:?}"),
        }
    }
}
