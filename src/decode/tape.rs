//! A decoded document as a flat list in document order, which costs no allocation once it is warm.

use std::{cmp::Ordering, fmt};

use xxhash_rust::xxh3::xxh3_64_with_seed;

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
}

#[derive(Debug, Clone, Copy)]
struct Item {
    name: Stored,
    token: Token,
    /// The index after this value and everything inside it.
    end: u32,
}

#[derive(Debug, Default)]
pub struct Tape {
    items: Vec<Item>,
    text: String,
}

impl Tape {
    pub fn clear(&mut self) {
        self.items.clear();
        self.text.clear();
    }

    #[inline]
    pub fn store(&mut self, text: &str) -> Stored {
        let start = self.text.len() as u32;
        self.text.push_str(text);
        Stored(start, self.text.len() as u32)
    }

    #[inline]
    pub fn push(&mut self, name: Stored, token: Token) -> usize {
        self.items.push(Item { name, token, end: self.items.len() as u32 + 1 });
        self.items.len() - 1
    }

    /// Adds a key or header: text if it reads as text, and otherwise bytes.
    pub fn push_raw(&mut self, name: Stored, raw: Option<&[u8]>) {
        let token = raw.map_or(Token::Null, |bytes| match str::from_utf8(bytes) {
            Ok(text) if !text.bytes().any(|byte| byte < b'\t') => Token::Text(self.store(text)),
            _ => Token::Bytes(xxh3_64_with_seed(bytes, 4)),
        });
        self.push(name, token);
    }

    /// Ends the object or array that was pushed at `index`.
    pub fn close(&mut self, index: usize, token: Token) {
        let end = self.items.len() as u32;
        self.items[index] = Item { token, end, ..self.items[index] };
    }

    pub fn root(&self) -> Value<'_> {
        Value { tape: self, index: 0 }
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
        self.index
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
        let (tape, end) = (self.tape, self.item().end);
        let within = move |index: u32| (index < end).then_some(Value { tape, index });
        std::iter::successors(within(self.index + 1), move |child| within(child.item().end))
    }

    /// The value at a path of plain keys.
    pub fn find(self, steps: &[Step]) -> Option<Self> {
        steps.iter().try_fold(self, |value, step| match (value.token(), step) {
            (Token::Object(_), Step::Key(key)) => value.children().find(|child| child.name() == key),
            _ => None,
        })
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
