//! JSON's strings.

use wide::u8x16;

use crate::{
    tape::{Stored, Tape},
    text::padded,
};

/// Reads the string whose content starts at `start`, and gives the offset after its closing quote.
#[inline(always)]
pub fn read(document: &str, start: usize, tape: &mut Tape) -> Option<(Stored, usize)> {
    let stop = plain_end(document.as_bytes(), start);
    match document.as_bytes().get(stop)? {
        b'"' => Some((Stored::at(start..stop), stop + 1)),
        _ => unescape(document, start, tape),
    }
}

/// The offset of the next quote, backslash or control character, or else the end of `bytes`.
#[inline(always)]
fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    loop {
        let rest = &bytes[at..];
        let chunk = u8x16::from_array(rest.first_chunk().copied().unwrap_or_else(|| padded(rest)));
        let is = |byte| chunk.simd_eq(u8x16::splat(byte));
        let stops = (is(b'"') | is(b'\\') | chunk.simd_eq(chunk.min(u8x16::splat(0x1f)))).to_bitmask();
        if stops != 0 {
            return at + stops.trailing_zeros() as usize;
        }
        at += 16;
    }
}

/// Spells the string out after the document, piece by piece.
#[inline(never)]
fn unescape(document: &str, mut at: usize, tape: &mut Tape) -> Option<(Stored, usize)> {
    let (bytes, first) = (document.as_bytes(), tape.store(""));
    loop {
        let stop = plain_end(bytes, at);
        let last = tape.store(&document[at..stop]);
        let (letter, length) = match &bytes[stop..] {
            [b'"', ..] => return Some((first.through(last), stop + 1)),
            [b'\\', b'u', ..] => code_point(&bytes[stop..])?,
            [b'\\', same @ (b'"' | b'\\' | b'/'), ..] => (char::from(*same), 2),
            [b'\\', b'n', ..] => ('\n', 2),
            [b'\\', b'r', ..] => ('\r', 2),
            [b'\\', b't', ..] => ('\t', 2),
            [b'\\', b'b', ..] => ('\x08', 2),
            [b'\\', b'f', ..] => ('\x0c', 2),
            _ => return None,
        };
        tape.store(letter.encode_utf8(&mut [0; 4]));
        at = stop + length;
    }
}

/// The character that one `\uXXXX` spells, or a pair of them, and how many bytes that takes.
fn code_point(escapes: &[u8]) -> Option<(char, usize)> {
    let unit = |escape: &[u8; 6]| {
        let mut digits = escape.strip_prefix(b"\\u")?.iter().map(|digit| char::from(*digit).to_digit(16));
        digits.try_fold(0, |unit, digit| Some(unit << 4 | digit? as u16))
    };
    let letter = char::decode_utf16(escapes.as_chunks().0.iter().map_while(unit)).next()?.ok()?;
    Some((letter, 6 * letter.len_utf16()))
}
