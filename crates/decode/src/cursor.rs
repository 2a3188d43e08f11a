//! The varints and runs of bytes of which Avro and Protobuf are both made.

use super::refusal::{Limit, MAX_BYTES, Read, Refusal};

#[derive(Debug, Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
    /// The format to blame.
    format: &'static str,
}

impl<'a> Cursor<'a> {
    pub fn new(rest: &'a [u8], format: &'static str) -> Self {
        Self { rest, format }
    }

    pub fn malformed(&self) -> Refusal {
        Refusal::Malformed(self.format)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Read<u64> {
        if let [small @ ..0x80, rest @ ..] = self.rest {
            self.rest = rest;
            return Ok((*small).into());
        }
        let mut value = 0;
        for (index, byte) in self.rest.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if *byte < if index == 9 { 2 } else { 0x80 } {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        Err(self.malformed())
    }

    #[inline]
    pub fn zigzag(&mut self) -> Read<i64> {
        self.varint().map(unzigzag)
    }

    #[inline]
    pub fn take(&mut self, length: u64) -> Read<&'a [u8]> {
        if length > MAX_BYTES as u64 {
            return Err(Refusal::Limit(Limit::DeclaredLength));
        }
        self.rest.split_off(..length as usize).ok_or_else(|| self.malformed())
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Read<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(|| self.malformed())?;
        self.rest = rest;
        Ok(*taken)
    }
}

#[inline]
pub fn unzigzag(bits: u64) -> i64 {
    (bits >> 1) as i64 ^ -((bits & 1) as i64)
}
