//! What a text looks like, without keeping it.

use serde::{Deserialize, Serialize};

use crate::{
    model::Timestamp,
    sketch::{Lengths, Table, Tally},
};

pub const NUMERIC: u16 = 1;
pub const DATE: u16 = 2;
pub const UUID: u16 = 4;
pub const HAS_UPPER: u16 = 8;
pub const HAS_LOWER: u16 = 16;
pub const PADDED: u16 = 32;
pub const GARBLED: u16 = 64;
pub const NOT_ASCII: u16 = 128;
/// A date that states its offset from UTC.
pub const ZONED: u16 = 256;

/// Text with more shapes than this is prose, and its shapes are dropped.
const MAX_SHAPES: usize = 512;
/// Case and shape are read from this many leading bytes.
const INSPECTED_BYTES: usize = 48;

/// Figures of the texts that are not empty.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TextStats {
    /// By combination of the flags above.
    pub traits: Table<u16>,
    pub shapes: Table<u64>,
    pub is_prose: bool,
    pub lengths: Lengths,
}

impl TextStats {
    pub fn is_empty(&self) -> bool {
        self.traits.is_empty()
    }

    #[inline]
    pub fn add(&mut self, text: &str, is_date: bool, times: Tally) {
        let bytes = text.as_bytes();
        let head = &bytes[..bytes.len().min(INSPECTED_BYTES)];
        let mut traits = case(head);
        let mut length = bytes.len();
        if !text.is_ascii() {
            length = text.chars().count();
            traits |= if is_garbled(text) { GARBLED | NOT_ASCII } else { NOT_ASCII };
        }
        traits |= match () {
            () if is_date && bytes[10..].iter().any(|byte| b"Zz+-".contains(byte)) => DATE | ZONED,
            () if is_date => DATE,
            () if is_uuid(text) => UUID,
            () if is_numeric(text) => NUMERIC,
            () if text.starts_with(' ') || text.ends_with(' ') => PADDED,
            () => 0,
        };
        self.traits.entry(traits).merge(times);
        self.lengths.add(length as u32, times);
        if !self.is_prose {
            self.shapes.entry(shape(head)).merge(times);
            self.bound_shapes();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.traits.merge(&other.traits);
        self.lengths.merge(&other.lengths);
        self.shapes.merge(&other.shapes);
        self.is_prose |= other.is_prose;
        self.bound_shapes();
    }

    fn bound_shapes(&mut self) {
        if self.is_prose || self.shapes.len() > MAX_SHAPES {
            (self.is_prose, self.shapes) = (true, Table::default());
        }
    }
}

/// The time that `text` spells, if it spells one.
#[inline]
pub fn time(text: &str) -> Option<Timestamp> {
    let bytes = text.as_bytes();
    if bytes.len() >= 10 && bytes[4] == b'-' && bytes[7] == b'-' { Timestamp::parse(text) } else { None }
}

#[inline]
fn case(bytes: &[u8]) -> u16 {
    let flag = |byte: &u8| {
        (u16::from(byte.is_ascii_uppercase()) * HAS_UPPER) | (u16::from(byte.is_ascii_lowercase()) * HAS_LOWER)
    };
    bytes.iter().fold(0, |flags, byte| flags | flag(byte))
}

pub fn is_uuid(text: &str) -> bool {
    let fits = |(index, byte): (usize, u8)| {
        if matches!(index, 8 | 13 | 18 | 23) { byte == b'-' } else { byte.is_ascii_hexdigit() }
    };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

fn is_numeric(text: &str) -> bool {
    text.ends_with(|last: char| last.is_ascii_digit()) && text.len() <= 39 && text.parse::<f64>().is_ok()
}

/// Whether the text holds a replacement character, or UTF-8 that was read as Latin-1 or Windows-1252.
fn is_garbled(text: &str) -> bool {
    const WINDOWS_CONTINUATIONS: &str = "€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ";
    let mut awaited = 0;
    text.chars().any(|letter| {
        if awaited > 0 && !letter.is_ascii() && (letter <= '\u{bf}' || WINDOWS_CONTINUATIONS.contains(letter)) {
            awaited -= 1;
            return awaited == 0;
        }
        awaited = match letter {
            '\u{c2}'..='\u{c6}' | '\u{ce}'..='\u{d1}' | '\u{d7}'..='\u{d9}' => 1,
            '\u{e0}'..='\u{ef}' => 2,
            '\u{f0}' => 3,
            _ => 0,
        };
        letter == char::REPLACEMENT_CHARACTER
    })
}

/// The first eight symbols of a pattern: `a` for letters, `9` for digits, `x` for a jumble of both such as a
/// hash, and punctuation as itself. `AB-1234` is `a-9`.
#[inline]
fn shape(bytes: &[u8]) -> u64 {
    const SYMBOLS: [u8; 256] = {
        let (mut symbols, mut byte) = ([b'a'; 256], 0u8);
        while byte < 128 {
            symbols[byte as usize] = match byte {
                b'0'..=b'9' => b'9',
                _ if byte.is_ascii_alphabetic() => b'a',
                _ if byte.is_ascii_punctuation() => byte,
                _ => b' ',
            };
            byte += 1;
        }
        symbols
    };
    let (mut packed, mut previous, mut runs) = (0u64, 0, 0);
    for byte in bytes {
        let symbol = SYMBOLS[usize::from(*byte)];
        if symbol == previous {
            continue;
        }
        previous = symbol;
        runs = if matches!(symbol, b'a' | b'9') { runs + 1 } else { 0 };
        match runs {
            4 => packed = packed >> 24 << 8 | u64::from(b'x'),
            5.. => {}
            _ if packed >> 56 != 0 => break,
            _ => packed = packed << 8 | u64::from(symbol),
        }
    }
    packed
}

pub fn spell_shape(shape: u64) -> String {
    shape.to_be_bytes().into_iter().filter(|symbol| *symbol != 0).map(char::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_ignore_length_and_tell_patterns_apart() {
        for (text, spelled) in
            [("AB-1234", "a-9"), ("x-7", "a-9"), ("12ab", "9a"), ("eu:3fa9c01b", "a:x"), ("Zoë Ng", "a a")]
        {
            assert_eq!(spell_shape(shape(text.as_bytes())), spelled, "{text}");
        }
    }

    #[test]
    fn misread_text_is_garbled_and_real_text_is_not() {
        for text in ["café", "«été»", "CAFÉ…", "Größe", "Привет", "東京", "São João", "Ålesund – Øst", "🙂"]
        {
            assert!(!is_garbled(text), "{text}");
            assert!(is_garbled(&text.bytes().map(char::from).collect::<String>()), "{text}");
        }
        assert!(is_garbled("itâ€™s") && is_garbled("caf\u{fffd}"));
    }
}
