//! JSON onto a tape.

use jiter::{Jiter, Peek};

use super::{
    refusal::{Limit, MAX_DEPTH, Read, Refusal},
    tape::{Number, Stored, Tape, Token},
};

const MALFORMED: Refusal = Refusal::Malformed("JSON");

/// Reads one JSON document.
pub fn read(bytes: &[u8], tape: &mut Tape) -> Read {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    match document(bytes, tape) {
        // Invalid UTF-8 becomes U+FFFD, so that it shows as one field's encoding and not as a lost message.
        Err(Stop::Malformed) if opens_a_document(bytes) && str::from_utf8(bytes).is_err() => {
            document(String::from_utf8_lossy(bytes).as_bytes(), tape)
        }
        outcome => outcome,
    }
    .map_err(|stop| if let Stop::Limit(limit) = stop { Refusal::Limit(limit) } else { MALFORMED })
}

/// Whether `bytes` were meant as JSON. A log line such as `[INFO] started` was not.
pub fn opens_a_document(bytes: &[u8]) -> bool {
    let mut marks =
        bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes).iter().filter(|byte| !byte.is_ascii_whitespace());
    matches!((marks.next(), marks.next()), (Some(b'{'), _) | (Some(b'['), None | Some(b'{' | b'[' | b'"')))
}

/// Smaller than a `Refusal`, since every value's reader returns one.
enum Stop {
    Malformed,
    Limit(Limit),
}

impl From<jiter::JiterError> for Stop {
    fn from(_: jiter::JiterError) -> Self {
        Self::Malformed
    }
}

fn document(bytes: &[u8], tape: &mut Tape) -> Result<(), Stop> {
    tape.clear();
    let mut parser = Jiter::new(bytes);
    let (peek, unnamed) = (parser.peek()?, tape.store(""));
    value(&mut parser, peek, unnamed, tape, 0)?;
    Ok(parser.finish()?)
}

fn value(parser: &mut Jiter<'_>, peek: Peek, name: Stored, tape: &mut Tape, depth: u32) -> Result<(), Stop> {
    tape.check_room().map_err(|_| Stop::Limit(Limit::Values))?;
    let token = match peek {
        Peek::String => Token::Text(tape.store(parser.known_str()?)),
        Peek::Null => parser.known_null().map(|()| Token::Null)?,
        Peek::True | Peek::False => Token::Boolean(parser.known_bool(peek)?),
        Peek::Object | Peek::Array if depth >= MAX_DEPTH => return Err(Stop::Limit(Limit::Depth)),
        Peek::Object => return object(parser, name, tape, depth),
        Peek::Array => return array(parser, name, tape, depth),
        _ => Token::Number(number(parser.known_number_bytes(peek)?).ok_or(Stop::Malformed)?),
    };
    tape.push(name, token);
    Ok(())
}

fn object(parser: &mut Jiter<'_>, name: Stored, tape: &mut Tape, depth: u32) -> Result<(), Stop> {
    let (index, mut entries) = (tape.push(name, Token::Object(0)), 0);
    let mut next = parser.known_object()?.map(|key| tape.store(key));
    while let Some(key) = next {
        let peek = parser.peek()?;
        value(parser, peek, key, tape, depth + 1)?;
        entries += 1;
        next = parser.next_key()?.map(|key| tape.store(key));
    }
    tape.close(index, Token::Object(entries));
    Ok(())
}

fn array(parser: &mut Jiter<'_>, name: Stored, tape: &mut Tape, depth: u32) -> Result<(), Stop> {
    let (index, mut elements) = (tape.push(name, Token::Array(0)), 0);
    let mut next = parser.known_array()?;
    while let Some(peek) = next {
        value(parser, peek, name, tape, depth + 1)?;
        elements += 1;
        next = parser.array_step()?;
    }
    tape.close(index, Token::Array(elements));
    Ok(())
}

pub fn number(digits: &[u8]) -> Option<Number> {
    if let Some(short) = short_number(digits) {
        return Some(short);
    }
    let text = str::from_utf8(digits).ok()?;
    if let Ok(whole) = text.parse::<i64>() {
        return Some(Number::Whole(whole.into()));
    }
    let real: f64 = text.parse().ok()?;
    let huge = if real.abs() >= 9e18 { text.parse().ok() } else { None };
    Some(huge.map_or_else(|| Number::from_float(real), Number::Whole))
}

/// Up to 15 digits fit a float exactly, as does their power of ten, so one division rounds correctly.
#[inline]
fn short_number(digits: &[u8]) -> Option<Number> {
    let (sign, digits) = digits.strip_prefix(b"-").map_or((1, digits), |rest| (-1, rest));
    let (mut whole, mut scale) = (0i64, 0i64);
    for byte in Some(digits).filter(|digits| digits.len() < 16)? {
        match byte {
            b'0'..=b'9' => (whole, scale) = (whole * 10 + i64::from(byte - b'0'), scale * 10),
            b'.' => scale = 1,
            _ => return None,
        }
    }
    Some(if scale == 0 {
        Number::Whole((sign * whole).into())
    } else {
        Number::from_float((sign * whole) as f64 / scale as f64)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;

    fn generated(random: &mut fastrand::Rng, depth: u32) -> Json {
        let text =
            |random: &mut fastrand::Rng| (0..random.usize(..5)).map(|_| random.char(..'\u{2000}')).collect::<String>();
        match random.u8(..if depth < 4 { 8 } else { 6 }) {
            0 => Json::Null,
            1 => random.bool().into(),
            2 => random.i64(..).into(),
            3 => random.u64(..).into(),
            4 if random.bool() => json!(random.f64() + 0.001),
            4 => json!(f64::from(random.i32(..) | 1) / 10f64.powi(random.i32(1..9))),
            5 => text(random).into(),
            6 => (0..random.usize(..4)).map(|_| generated(random, depth + 1)).collect(),
            _ => (0..random.usize(..4)).map(|_| (text(random), generated(random, depth + 1))).collect(),
        }
    }

    #[test]
    fn agrees_with_serde_json_on_whole_and_cut_documents() {
        let (mut random, mut tape) = (fastrand::Rng::with_seed(4), Tape::default());
        for _ in 0..3000 {
            let document = generated(&mut random, 0);
            let bytes = document.to_string().into_bytes();
            read(&bytes, &mut tape).unwrap();
            assert_eq!(tape.root().to_json(), document);
            let cut = &bytes[..random.usize(..bytes.len())];
            assert_eq!(read(cut, &mut tape).is_ok(), serde_json::from_slice::<Json>(cut).is_ok(), "{cut:?}");
        }
    }

    #[test]
    fn endless_nesting_is_refused() {
        assert_eq!(read(&[b'['; 100_000], &mut Tape::default()), Err(Refusal::Limit(Limit::Depth)));
    }
}
