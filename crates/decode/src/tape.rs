//! A decoded document as a flat list in document order, which costs no allocation once it is warm.

use std::{
    fmt::{self, Write},
    ops::Range,
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Number,
    refusal::{Limit, MAX_BYTES, MAX_VALUES, Refusal},
    text::{HEAD_BYTES, Key, Text},
};
use topicdrift_model::Step;

/// A stretch of the tape's text.
#[derive(Debug, Clone, Copy)]
pub struct Stored(u32, u32);

impl Stored {
    pub const EMPTY: Self = Self(0, 0);

    /// For a stretch of the text with which the tape was started.
    #[inline]
    pub fn at(range: Range<usize>) -> Self {
        Self(range.start as u32, range.end as u32)
    }

    pub fn through(self, last: Self) -> Self {
        Self(self.0, last.1)
    }
}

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

/// A token as the tape holds it, in half the space. The commonest numbers have variants of their own.
#[derive(Debug, Clone, Copy)]
pub enum Packed {
    Null,
    Boolean(bool),
    Integer(i64),
    Real(f64),
    /// The place of a larger whole number in the tape's list of them.
    Wide(u32),
    Text(Stored),
    Bytes(u64),
    Object {
        entries: u32,
        is_map: bool,
    },
    Array(u32),
    Filler,
}

#[derive(Debug, Clone, Copy)]
struct Item {
    name: Stored,
    token: Packed,
    index: u32,
    /// The index after this value and everything inside it.
    end: u32,
}

#[derive(Debug, Default)]
pub struct Tape {
    items: Vec<Item>,
    text: String,
    wide_numbers: Vec<i128>,
    /// Inside an envelope, the row.
    root: u32,
    /// The schema's names with which `text` starts, if it does.
    names: Option<Arc<str>>,
}

impl Tape {
    #[inline]
    pub fn clear(&mut self) {
        self.items.clear();
        self.wide_numbers.clear();
        self.text.clear();
        (self.root, self.names) = (0, None);
    }

    /// Clears it, and starts its text with a schema's names. The next record of that schema finds them there.
    #[inline]
    pub fn start_with(&mut self, names: &Arc<str>) {
        if self.names.as_ref().is_some_and(|held| Arc::ptr_eq(held, names)) {
            self.items.clear();
            self.wide_numbers.clear();
            self.text.truncate(names.len());
            self.root = 0;
        } else {
            self.clear();
            self.store(names);
            self.names = Some(names.clone());
        }
    }

    /// Lets the last text be loaded in whole vectors, as the others can.
    #[inline]
    pub fn pad(&mut self) {
        const PADDING: &str = match str::from_utf8(&[0; HEAD_BYTES]) {
            Ok(zeros) => zeros,
            Err(_) => unreachable!(),
        };
        self.text.push_str(PADDING);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.items.len() >= MAX_VALUES
    }

    /// A few bytes of Avro or Protobuf can stand for any number of values, so readers ask before each one.
    #[inline]
    pub fn check_room(&self) -> Result<(), Refusal> {
        if !self.is_full() && self.text.len() <= 2 * MAX_BYTES {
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
        if bytes.is_ascii() {
            // SAFETY: ASCII is UTF-8. Most texts are short, and a full check of those costs more than their decoding.
            return self.store(unsafe { str::from_utf8_unchecked(bytes) });
        }
        match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => self.store(text),
            Err(_) => self.store(&String::from_utf8_lossy(bytes)),
        }
    }

    #[inline(always)]
    fn pack(&mut self, token: Token) -> Packed {
        match token {
            Token::Null => Packed::Null,
            Token::Boolean(truth) => Packed::Boolean(truth),
            Token::Number(Number::Whole(whole)) => i64::try_from(whole).map(Packed::Integer).unwrap_or_else(|_| {
                self.wide_numbers.push(whole);
                Packed::Wide(self.wide_numbers.len() as u32 - 1)
            }),
            Token::Number(Number::Real(real)) => Packed::Real(real),
            Token::Text(text) => Packed::Text(text),
            Token::Bytes(hash) => Packed::Bytes(hash),
            Token::Object(entries) => Packed::Object { entries, is_map: false },
            Token::Array(length) => Packed::Array(length),
            Token::Filler => Packed::Filler,
        }
    }

    #[inline(always)]
    pub fn push(&mut self, name: Stored, token: Token) -> usize {
        let (index, token) = (self.items.len(), self.pack(token));
        self.items.push(Item { name, token, index: index as u32, end: index as u32 + 1 });
        index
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
    #[inline(always)]
    pub fn close(&mut self, index: usize, token: Token) {
        let (end, token) = (self.items.len() as u32, self.pack(token));
        let item = &mut self.items[index];
        (item.token, item.end) = (token, end);
    }

    /// Marks the object at `index` as one whose keys are data.
    pub fn mark_map(&mut self, index: usize) {
        if let Packed::Object { is_map, .. } = &mut self.items[index].token {
            *is_map = true;
        }
    }

    /// Puts a scalar in the place of the value at `index` and of all inside it.
    pub fn replace(&mut self, index: usize, token: Token) {
        self.items[index].token = self.pack(token);
    }

    /// Lets the latest object, at `index`, be the one value inside it, or null if it has none.
    pub fn unwrap(&mut self, index: usize) {
        if index + 1 == self.items.len() {
            return self.replace(index, Token::Null);
        }
        let name = self.items.remove(index).name;
        self.items[index].name = name;
        self.items[index..].iter_mut().for_each(|item| (item.index, item.end) = (item.index - 1, item.end - 1));
    }

    /// Turns every text equal to `marker` into filler.
    pub fn mark_filler(&mut self, marker: &str, as_bytes: Token) {
        for item in &mut self.items {
            let is_filler = match (item.token, as_bytes) {
                (Packed::Text(Stored(start, end)), _) => self.text[start as usize..end as usize] == *marker,
                (Packed::Bytes(ours), Token::Bytes(theirs)) => ours == theirs,
                _ => false,
            };
            item.token = if is_filler { Packed::Filler } else { item.token };
        }
    }

    #[inline]
    pub fn last_name(&self) -> &str {
        self.at(self.items.len() - 1).name()
    }

    pub fn set_root(&mut self, index: usize) {
        self.root = index as u32;
    }

    #[inline]
    pub fn root(&self) -> Value<'_> {
        self.at(self.root as usize)
    }

    #[inline]
    pub fn at(&self, index: usize) -> Value<'_> {
        Value { tape: self, item: &self.items[index] }
    }
}

/// One value on a tape.
#[derive(Debug, Clone, Copy)]
pub struct Value<'a> {
    tape: &'a Tape,
    item: &'a Item,
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn token(self) -> Token {
        match self.item.token {
            Packed::Null => Token::Null,
            Packed::Boolean(truth) => Token::Boolean(truth),
            Packed::Integer(whole) => Token::whole(whole),
            Packed::Real(real) => Token::Number(Number::Real(real)),
            Packed::Wide(index) => Token::whole(self.tape.wide_numbers[index as usize]),
            Packed::Text(text) => Token::Text(text),
            Packed::Bytes(hash) => Token::Bytes(hash),
            Packed::Object { entries, .. } => Token::Object(entries),
            Packed::Array(length) => Token::Array(length),
            Packed::Filler => Token::Filler,
        }
    }

    /// For the loop that every value passes through.
    #[inline(always)]
    pub fn packed(self) -> Packed {
        self.item.token
    }

    pub(super) fn index(self) -> usize {
        self.item.index as usize
    }

    /// Whether a schema declares that this object's keys are data.
    #[inline]
    pub fn is_map(self) -> bool {
        matches!(self.item.token, Packed::Object { is_map: true, .. })
    }

    /// The key under which it lies.
    #[inline]
    pub fn name(self) -> &'a str {
        self.text(self.item.name)
    }

    #[inline]
    pub fn text(self, Stored(start, end): Stored) -> &'a str {
        &self.tape.text[start as usize..end as usize]
    }

    #[inline]
    pub fn inspect(self, Stored(start, end): Stored) -> Text<'a> {
        Text::leading(&self.tape.text.as_bytes()[start as usize..], (end - start) as usize)
    }

    /// Whether it lies under `key`. Far quicker than comparing with `name`.
    #[inline]
    pub fn is_named(self, key: &Key) -> bool {
        key.is(self.inspect(self.item.name))
    }

    #[inline]
    pub fn children(self) -> impl Iterator<Item = Value<'a>> {
        let is_container = matches!(self.item.token, Packed::Object { .. } | Packed::Array(_));
        let (tape, end) = (self.tape, if is_container { self.item.end } else { 0 });
        let (items, mut next) = (&tape.items[..end as usize], self.item.index + 1);
        std::iter::from_fn(move || {
            let item = items.get(next as usize)?;
            next = item.end;
            Some(Value { tape, item })
        })
    }

    /// The value at a path of plain keys.
    #[inline]
    pub fn find(self, steps: &[Step]) -> Option<Self> {
        steps.iter().try_fold(self, |value, step| if let Step::Key(key) = step { value.get(key) } else { None })
    }

    #[inline]
    pub fn get(self, key: &str) -> Option<Self> {
        let is_wanted = |child: &Self| child.inspect(child.item.name).bytes() == key.as_bytes();
        self.is_object().then(|| self.children().find(is_wanted))?
    }

    #[inline]
    pub fn is_object(self) -> bool {
        matches!(self.token(), Token::Object(_))
    }

    #[inline]
    pub fn as_text(self) -> Option<&'a str> {
        if let Token::Text(text) = self.token() { Some(self.text(text)) } else { None }
    }

    pub fn as_whole(self) -> Option<i128> {
        if let Token::Number(Number::Whole(whole)) = self.token() { Some(whole) } else { None }
    }

    /// A hash of this value and all inside it.
    pub(super) fn digest(self) -> u64 {
        self.tape.items[self.index()..self.item.end as usize].iter().fold(0, |hash, item| {
            let hash = xxh3_64_with_seed(self.text(item.name).as_bytes(), hash);
            match (Self { item, ..self }).token() {
                Token::Text(text) => xxh3_64_with_seed(self.text(text).as_bytes(), hash),
                Token::Number(number) => hash ^ number.as_float().to_bits(),
                Token::Boolean(truth) => hash.wrapping_add(1 + u64::from(truth)),
                _ => hash.wrapping_add(u64::from(item.end - self.item.index) << 2),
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
    #[inline]
    pub fn spelled(self) -> Option<std::borrow::Cow<'a, str>> {
        match self.token() {
            Token::Text(text) => Some(self.text(text).into()),
            Token::Number(number) => Some(number.to_string().into()),
            Token::Boolean(truth) => Some(truth.to_string().into()),
            _ => None,
        }
    }
}
