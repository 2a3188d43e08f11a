//! Which of a text's leading bytes are letters, digits and punctuation, and the shape that they make.

use wide::u8x16;

use topicdrift_decode::{HEAD_BYTES, Text};

/// Case and shape are read from this many leading bytes.
const INSPECTED_BYTES: usize = 48;

/// One bit for each byte inspected.
#[derive(Default)]
pub struct Classes {
    upper: u64,
    lower: u64,
    digits: u64,
    not_ascii: u64,
    /// Neither a space nor a control character, among ASCII.
    visible: u64,
    /// The same as the byte before.
    repeats: u64,
    all: u64,
}

#[inline(always)]
fn between(bytes: u8x16, first: u8, last: u8) -> u64 {
    let raised = bytes - u8x16::splat(first);
    raised.simd_eq(raised.min(u8x16::splat(last - first))).to_bitmask().into()
}

#[inline(always)]
fn load(bytes: &[u8], start: usize) -> u8x16 {
    u8x16::from_array(*bytes[start..].first_chunk().expect("callers stay 16 bytes short of the end"))
}

impl Classes {
    #[inline(always)]
    pub fn of(text: Text<'_>) -> Self {
        let mut spare = None;
        let (head, length) = (text.head_in::<HEAD_BYTES>(&mut spare), text.bytes().len().min(INSPECTED_BYTES));
        let mut classes = Self { all: (1 << length) - 1, ..Self::default() };
        let mut classify = |start: usize| {
            let bytes = load(head, start);
            classes.upper |= between(bytes, b'A', b'Z') << start;
            classes.lower |= between(bytes, b'a', b'z') << start;
            classes.digits |= between(bytes, b'0', b'9') << start;
            classes.visible |= between(bytes, b'!', b'~') << start;
            classes.not_ascii |= u64::from(bytes.simd_eq(bytes.max(u8x16::splat(0x80))).to_bitmask()) << start;
            classes.repeats |= u64::from(bytes.simd_eq(load(head, start + 1)).to_bitmask()) << (start + 1);
        };
        classify(0);
        if length > 16 {
            classify(16);
            classify(32);
        }
        classes
    }

    #[inline]
    pub fn has_upper(&self) -> bool {
        self.upper & self.all != 0
    }

    #[inline]
    pub fn has_lower(&self) -> bool {
        self.lower & self.all != 0
    }

    #[inline]
    pub fn has_one_letter_at_most(&self) -> bool {
        let letters = (self.upper | self.lower) & self.all;
        letters & letters.wrapping_sub(1) == 0
    }

    /// How many digits it starts with.
    #[inline]
    pub fn digits(&self) -> usize {
        (self.digits & self.all).trailing_ones() as usize
    }

    /// Of the `whole` text, and not only its start.
    #[inline]
    pub fn is_ascii(&self, whole: &[u8]) -> bool {
        self.not_ascii & self.all == 0 && whole.get(INSPECTED_BYTES..).is_none_or(<[u8]>::is_ascii)
    }

    /// The first eight symbols of a pattern: `a` for letters, `9` for digits, `x` for a jumble of both such as a
    /// hash, and punctuation as itself. `AB-1234` is `a-9`.
    #[inline(always)]
    pub fn shape(&self, bytes: &[u8]) -> u64 {
        let letters = self.upper | self.lower | self.not_ascii;
        let (words, blanks) = (letters | self.digits, !(self.visible | self.not_ascii));
        let continued = |class: u64| class & class << 1;
        let mut starts = self.all & !(continued(letters) | continued(self.digits) | continued(blanks) | self.repeats);
        let (mut packed, mut runs) = (0u64, 0);
        while starts != 0 {
            let index = starts.trailing_zeros();
            runs = (runs + 1) * (words >> index & 1);
            if runs == 4 {
                packed = packed >> 24 << 8 | u64::from(b'x');
                // The carry runs to the end of the word.
                starts &= !words | words.wrapping_add(1 << index);
            } else if packed >> 56 == 0 {
                packed = packed << 8 | u64::from(SYMBOLS[usize::from(bytes[index as usize])]);
                starts &= starts - 1;
            } else {
                break;
            }
        }
        packed
    }
}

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

pub fn spell_shape(shape: u64) -> String {
    shape.to_be_bytes().into_iter().filter(|symbol| *symbol != 0).map(char::from).collect()
}

#[inline]
pub fn is_uuid(text: &(impl AsRef<[u8]> + ?Sized)) -> bool {
    const DASHES: [usize; 4] = [8, 13, 18, 23];
    let text = text.as_ref();
    let hexadecimal = |start: usize| {
        let bytes = load(text, start);
        (between(bytes, b'0', b'9') | between(bytes | u8x16::splat(0x20), b'a', b'f')) << start
    };
    text.len() == 36
        && DASHES.iter().all(|index| text[*index] == b'-')
        && (hexadecimal(0) | hexadecimal(16) | hexadecimal(20)).count_ones() == 32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(text: &str) -> String {
        spell_shape(Classes::of(text.into()).shape(text.as_bytes()))
    }

    #[test]
    fn shapes_ignore_length_and_tell_patterns_apart() {
        for (text, spelled) in
            [("AB-1234", "a-9"), ("x-7", "a-9"), ("12ab", "9a"), ("eu:3fa9c01b", "a:x"), ("Zoë Ng", "a a")]
        {
            assert_eq!(shape(text), spelled, "{text}");
        }
    }

    #[test]
    fn vectors_give_the_shape_that_a_byte_at_a_time_gives() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let pieces = ["a", "Z", "é", "7", "0", "-", "/", " ", "\t", "\x7f", "longerword", "0123456789"];
            let text: String = (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let mut symbols: Vec<u8> =
                text.bytes().take(INSPECTED_BYTES).map(|byte| SYMBOLS[usize::from(byte)]).collect();
            symbols.dedup();
            let mut expected: Vec<u8> = Vec::new();
            for word in symbols.chunk_by(|left, right| b"a9".contains(left) && b"a9".contains(right)) {
                expected.extend(if word.len() > 3 && expected.len() <= 5 { b"x" } else { word });
            }
            expected.truncate(8);
            assert_eq!(shape(&text).as_bytes(), expected, "{text:?}");
        }
    }

    #[test]
    fn a_uuid_has_hexadecimal_digits_in_every_place() {
        let uuid = b"0123abcd-ABCD-4ef9-89EF-0123456789ab";
        assert!(is_uuid(uuid) && !is_uuid(&uuid[1..]));
        for (index, wrong) in (0..36).flat_map(|index| [b'g', b'/', b'G', 0x11].map(|wrong| (index, wrong))) {
            let mut text = *uuid;
            text[index] = wrong;
            assert!(!is_uuid(&text), "{}", text.escape_ascii());
        }
    }
}
