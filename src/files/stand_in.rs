//! Payloads that stand for a message which its file does not hold, so that it counts as undecodable.
//!
//! Each starts with a number too long for Avro or Protobuf, which is not text either.

use crate::decode::Refusal;

pub const OVERSIZED: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffit is longer than 64 MiB";
pub const UNREADABLE: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffthe dump holds no readable payload there";
pub const REWRITTEN: &[u8] =
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffa tool such as jq or PowerShell replaced some of \
                               its bytes; use the dump as kcat wrote it";
pub const NOT_JSON: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffit is not JSON";
pub const LOST: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffit follows a bad record in its block";

/// Why the message is missing, if `value` stands in for one.
pub fn reason(value: &[u8]) -> Option<&'static str> {
    let known = [OVERSIZED, UNREADABLE, REWRITTEN, NOT_JSON, LOST].into_iter().find(|known| *known == value)?;
    known.utf8_chunks().last().map(|chunk| chunk.valid())
}

/// Why `value` is undecodable.
pub fn explain(value: &[u8], refusal: &Refusal) -> String {
    reason(value).map_or_else(|| refusal.to_string(), str::to_owned)
}
