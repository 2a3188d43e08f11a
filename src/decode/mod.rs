//! Turns a record's bytes into a flat list of values, the same whatever the wire format.

mod json;
mod tape;

pub use tape::{Number, Tape, Token, Value};

use crate::model::{Header, Message, Part};

/// A record's three parts, in buffers that are reused for the next record.
#[derive(Debug, Default)]
pub struct Decoded {
    parts: [Tape; 3],
}

impl Decoded {
    pub fn part(&self, part: Part) -> &Tape {
        &self.parts[part as usize]
    }

    /// Returns whether `value` could be read. A record is profiled whole or not at all.
    pub fn read(&mut self, value: &[u8], message: &Message<'_>) -> bool {
        let [value_tape, key_tape, header_tape] = &mut self.parts;
        if !json::read(value, value_tape) {
            return false;
        }
        read_key(message.key, key_tape);
        read_headers(message.headers, header_tape);
        true
    }
}

/// A bare key such as `123` stays text, or a mix of `123` and `a1b` would look like two types.
fn read_key(key: Option<&[u8]>, tape: &mut Tape) {
    if !key.is_some_and(|bytes| bytes.starts_with(b"{") && json::read(bytes, tape)) {
        tape.clear();
        let name = tape.store("");
        tape.push_raw(name, key);
    }
}

fn read_headers(headers: &[Header], tape: &mut Tape) {
    tape.clear();
    let unnamed = tape.store("");
    let object = tape.push(unnamed, Token::Object(0));
    for (name, value) in headers {
        let name = tape.store(name);
        tape.push_raw(name, value.as_deref());
    }
    tape.close(object, Token::Object(headers.len() as u32));
}
