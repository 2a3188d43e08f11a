//! Payloads that stand for a message which its file does not hold, so that it counts as undecodable.
//!
//! Each starts with a number too long for Avro or Protobuf, which is not text either.

pub use topicdrift_decode::OVERSIZED;
use topicdrift_decode::Refusal;

pub const UNREADABLE: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffthe dump holds no readable payload there";
pub const REWRITTEN: &[u8] =
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffa tool such as jq or PowerShell replaced some of \
                               its bytes; use the dump as kcat wrote it";
pub const NOT_JSON: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffit is not JSON";
pub const LOST: &[u8] = b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xffit follows a bad record in its block";

/// Why `value` is undecodable, in more detail than the decoder has time for.
pub fn explain(value: &[u8], refusal: &Refusal) -> String {
    if [OVERSIZED, UNREADABLE, REWRITTEN, NOT_JSON, LOST].contains(&value) {
        return value.utf8_chunks().map(|chunk| chunk.valid()).collect();
    }
    let mut parser = jiter::Jiter::new(value);
    match parser.next_skip().and_then(|()| parser.finish()) {
        Err(error) if *refusal == Refusal::Malformed("JSON") && value.starts_with(b"{") => {
            format!("{refusal}: {} at byte {} of the message", error.error_type, (error.index + 1).min(value.len()))
        }
        _ => refusal.to_string(),
    }
}
