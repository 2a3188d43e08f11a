//! Short texts and keys, held so that they can be read and compared a vector at a time.

use wide::u8x16;

/// How many leading bytes of a text can be had as whole vectors.
pub const HEAD_BYTES: usize = 64;
const KEY_HEAD_BYTES: usize = size_of::<u128>();

/// UTF-8 with whatever follows it in its buffer, so that a load may run past its end.
#[derive(Debug, Clone, Copy)]
pub struct Text<'a> {
    buffer: &'a [u8],
    length: usize,
}

impl<'a> Text<'a> {
    #[inline]
    pub(super) fn leading(buffer: &'a [u8], length: usize) -> Self {
        Self { buffer, length }
    }

    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        &self.buffer[..self.length]
    }

    /// For what is off the hot path, since it checks the bytes again.
    pub fn as_str(self) -> &'a str {
        simdutf8::basic::from_utf8(self.bytes()).expect("it was cut from a string, between two characters")
    }

    /// Its first bytes. Those past its end mean nothing.
    #[inline]
    fn head<const N: usize>(self) -> [u8; N] {
        self.buffer.first_chunk().copied().unwrap_or_else(|| padded(self.buffer))
    }

    /// The same without a copy, unless the buffer is too short and `spare` must hold one.
    #[inline(always)]
    pub fn head_in<const N: usize>(self, spare: &'a mut Option<[u8; N]>) -> &'a [u8; N] {
        self.buffer.first_chunk().unwrap_or_else(|| spare.insert(padded(self.buffer)))
    }

    /// How many characters it has.
    #[inline]
    pub fn characters(self) -> usize {
        let (mut continuations, mut rest, mut left) = (0, self.buffer, self.length);
        loop {
            let chunk = u8x16::from_array(rest.first_chunk().copied().unwrap_or_else(|| padded(rest)));
            let marks =
                (chunk & u8x16::splat(0xc0)).simd_eq(u8x16::splat(0x80)).to_bitmask() & ((1 << left.min(16)) - 1);
            continuations += if marks == 0 { 0 } else { marks.count_ones() as usize };
            if left <= 16 {
                return self.length - continuations;
            }
            (rest, left) = (&rest[16..], left - 16);
        }
    }

    #[inline]
    fn key_head(self) -> u128 {
        const MASKS: [u128; KEY_HEAD_BYTES + 1] = {
            let (mut masks, mut length) = ([u128::MAX; KEY_HEAD_BYTES + 1], 0);
            while length < KEY_HEAD_BYTES {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        u128::from_le_bytes(self.head()) & MASKS[self.length.min(KEY_HEAD_BYTES)]
    }
}

impl<'a> From<&'a str> for Text<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::leading(text.as_bytes(), text.len())
    }
}

/// `bytes`, which are fewer than `N`, and then zeros.
#[cold]
pub(super) fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut all = [0; N];
    all[..bytes.len()].copy_from_slice(bytes);
    all
}

/// An object's key, kept ready to be compared with the next record's.
#[derive(Debug, Clone, Default)]
pub struct Key {
    head: u128,
    name: Box<str>,
}

impl Key {
    #[inline]
    pub(super) fn is(&self, other: Text<'_>) -> bool {
        let tails_agree = || self.name.as_bytes()[KEY_HEAD_BYTES..] == other.bytes()[KEY_HEAD_BYTES..];
        self.name.len() == other.length
            && self.head == other.key_head()
            && (other.length <= KEY_HEAD_BYTES || tails_agree())
    }
}

impl From<&str> for Key {
    fn from(name: &str) -> Self {
        Self { head: Text::from(name).key_head(), name: name.into() }
    }
}

impl std::ops::Deref for Key {
    type Target = str;

    fn deref(&self) -> &str {
        &self.name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn characters_are_counted_whatever_follows_the_text() {
        let buffer = "aé東🙂bcdefghijklmnoé".repeat(4);
        for (end, _) in buffer.char_indices() {
            assert_eq!(Text::leading(buffer.as_bytes(), end).characters(), buffer[..end].chars().count());
            assert_eq!(Text::from(&buffer[..end]).characters(), buffer[..end].chars().count());
        }
    }

    #[test]
    fn a_key_equals_only_its_own_name_whatever_follows_it() {
        let buffer = "abcdefghijklmnopqrstuvwxyz\0\0";
        for ours in 0..buffer.len() {
            let key = Key::from(&buffer[..ours]);
            for theirs in 0..buffer.len() {
                assert_eq!(key.is(Text::leading(buffer.as_bytes(), theirs)), ours == theirs);
                let mut other = buffer.as_bytes().to_vec();
                other[theirs] = b'_';
                assert_eq!(key.is(Text::leading(&other, ours)), theirs >= ours, "{ours} with {theirs} changed");
            }
        }
    }
}
