//! The records of a `kcat -J` dump.

use jiter::{Jiter, Peek};
use serde::Deserializer;

use super::{
    Origin,
    stand_in::{REWRITTEN, UNREADABLE},
};
use topicdrift_model::{
    Header, OwnedMessage, Position, Timestamp,
    error::{Error, Result},
};

/// kcat writes milliseconds, but as such these would lie in early 1970, so another tool has converted them.
const SECONDS_SINCE_2001: std::ops::Range<i64> = 1_000_000_000..10_000_000_000;

const KEYS: [&str; 12] = [
    "topic",
    "partition",
    "offset",
    "ts",
    "broker",
    "headers",
    "key",
    "payload",
    "key_error",
    "payload_error",
    "key_schema_id",
    "value_schema_id",
];

/// kcat's own remarks, which `2>&1` mixes into its output.
pub fn is_status_line(line: &[u8]) -> bool {
    line.starts_with(b"% Reached end of topic ")
}

pub struct Dump {
    topic: Option<String>,
    was_utf16: bool,
    /// Settled by the first timestamp.
    is_in_seconds: Option<bool>,
}

impl Dump {
    /// A user's own messages may well have a `topic` and a `payload`, but hardly kcat's `tstype` too.
    pub fn recognise(first: &[u8], was_utf16: bool) -> Option<Self> {
        let keys = super::top_level_keys(first);
        let has = |name: &&str| keys.iter().any(|key| key == name);
        let is_bare_dump = || keys.iter().all(|key| KEYS.contains(&key.as_str())) && Line::parse(first).is_some();
        (["tstype", "payload"].iter().all(has) || is_bare_dump()).then_some(Self {
            topic: None,
            was_utf16,
            is_in_seconds: None,
        })
    }

    /// The record on a line and whether it has a timestamp, or `None` if the line is damaged.
    pub fn read(&mut self, bytes: &[u8], origin: Origin<'_>) -> Result<Option<(OwnedMessage, bool)>> {
        let Some(mut line) = Line::parse(bytes) else { return Ok(None) };
        let topic = self.topic.get_or_insert_with(|| line.topic.clone());
        if line.topic != *topic {
            return Err(Error::new(
                format!("{origin} is from the topic {:?}, but earlier lines are from {topic:?}", line.topic),
                format!("give one topic at a time: jq -c 'select(.topic == {topic:?})'"),
            ));
        }
        let Timestamp(time) = &mut line.message.position.timestamp;
        if line.is_timed && *self.is_in_seconds.get_or_insert(SECONDS_SINCE_2001.contains(time)) {
            *time = (*time * 1000).min(Timestamp::LATEST.0);
        }
        let is_reencoded = || self.was_utf16 || bytes.is_ascii();
        if line.message.value.as_deref().is_some_and(|payload| is_rewritten(payload, is_reencoded)) {
            line.message.value = Some(REWRITTEN.to_vec());
        }
        Ok(Some((line.message, line.is_timed)))
    }
}

struct Line {
    topic: String,
    message: OwnedMessage,
    is_timed: bool,
}

impl Line {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut parser = Jiter::new(bytes).with_allow_inf_nan();
        let (mut topic, mut partition, mut offset, mut millis) = (None, None, None, None);
        let (mut key, mut payload, mut headers) = (None, None, Vec::new());
        let mut has_failed = false;
        let mut next = parser.next_object().ok()?.map(str::to_owned);
        while let Some(name) = next {
            let raw = raw_value(&mut parser)?;
            match name.as_str() {
                "topic" => topic = serde_json::from_slice::<String>(raw).ok(),
                "partition" => partition = whole_number(raw).and_then(|number| i32::try_from(number).ok()),
                "offset" => offset = whole_number(raw),
                "ts" => millis = whole_number(raw),
                "key" => key = content(raw)?,
                "payload" => payload = Some(content(raw)?),
                "headers" => headers = read_headers(raw)?,
                "payload_error" => has_failed = true,
                _ => {}
            }
            next = parser.next_key().ok()?.map(str::to_owned);
        }
        parser.finish().ok()?;
        let time = millis.filter(|millis| (1..=Timestamp::LATEST.0).contains(millis)).map(Timestamp);
        let position = Position { timestamp: time.unwrap_or_default(), partition: partition?, offset: offset? };
        let value = if has_failed { Some(UNREADABLE.to_vec()) } else { payload? };
        let message = OwnedMessage { position, key, value, headers };
        Some(Self { topic: topic?, message, is_timed: time.is_some() })
    }
}

/// kcat writes a binary payload's bytes as they are. A text tool puts U+FFFD or other characters in their place, and Avro
/// would read those as part of a number. `is_reencoded` says that the line cannot have had raw bytes.
fn is_rewritten(payload: &[u8], is_reencoded: impl Fn() -> bool) -> bool {
    let is_altered = |text: &str| text.contains('\u{fffd}') || (!text.is_ascii() && is_reencoded());
    payload.starts_with(b"\0") && str::from_utf8(payload).is_ok_and(is_altered)
}

/// Takes `7.0` and `"7"` too, as a dump has them after a trip through pandas or a database.
fn whole_number(raw: &[u8]) -> Option<i64> {
    let digits = str::from_utf8(raw).ok()?.trim_matches('"');
    digits.strip_suffix(".0").unwrap_or(digits).parse().ok().filter(|number| (0..1 << 62).contains(number))
}

fn raw_value<'a>(parser: &mut Jiter<'a>) -> Option<&'a [u8]> {
    let peek = parser.peek().ok()?;
    let start = parser.current_index();
    parser.known_skip(peek).ok()?;
    Some(parser.slice_to_current(start))
}

/// The bytes that a JSON value stands for: a string's own, none for null, and decoded Avro as it is written.
fn content(raw: &[u8]) -> Option<Option<Vec<u8>>> {
    match raw {
        b"null" => Some(None),
        // kcat copies bytes into its strings unchecked, so they need not be UTF-8.
        [b'"', ..] => serde_json::Deserializer::from_slice(raw).deserialize_bytes(AnyBytes).ok().map(Some),
        inline => Some(Some(inline.to_vec())),
    }
}

struct AnyBytes;

impl serde::de::Visitor<'_> for AnyBytes {
    type Value = Vec<u8>;

    fn expecting(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> std::result::Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }
}

/// Headers come as `[name, value, ...]`, as `{name: value}` or as `{name: [value, ...]}`.
fn read_headers(raw: &[u8]) -> Option<Vec<Header>> {
    let mut parser = Jiter::new(raw);
    let mut headers = Vec::new();
    match parser.peek().ok()? {
        Peek::Null => {}
        Peek::Array => {
            for pair in elements(raw)?.chunks(2) {
                headers.push((String::from_utf8_lossy(&content(pair[0])??).into_owned(), content(pair.get(1)?)?));
            }
        }
        _ => {
            let mut next = parser.next_object().ok()?.map(str::to_owned);
            while let Some(name) = next {
                let values = raw_value(&mut parser)?;
                for value in elements(values).unwrap_or_else(|| vec![values]) {
                    headers.push((name.clone(), content(value)?));
                }
                next = parser.next_key().ok()?.map(str::to_owned);
            }
        }
    }
    Some(headers)
}

fn elements(array: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parser = Jiter::new(array);
    let mut all = Vec::new();
    let mut next = parser.next_array().ok()?;
    while next.is_some() {
        all.push(raw_value(&mut parser)?);
        next = parser.array_step().ok()?;
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(rest: &[u8]) -> Vec<u8> {
        [br#"{"topic":"t","partition":2,"offset":7,"tstype":"create","ts":1000,"#, rest, b"}"].concat()
    }

    #[test]
    fn payloads_keep_their_bytes() {
        let cases: [(&[u8], Option<&[u8]>); 5] = [
            (br#""payload":"{\"a\":\"\\n\"}""#, Some(br#"{"a":"\n"}"#)),
            (b"\"payload\":\"\\u0000\xff\"", Some(b"\0\xff")),
            (br#""payload": {"a": 1},"value_schema_id":3"#, Some(br#"{"a": 1}"#)),
            (br#""payload":null"#, None),
            (br#""payload":null,"payload_error":"no schema""#, Some(UNREADABLE)),
        ];
        for (rest, expected) in cases {
            let message = Line::parse(&line(rest)).unwrap().message;
            assert_eq!(message.value.as_deref(), expected);
            assert_eq!(message.position, Position { timestamp: Timestamp(1000), partition: 2, offset: 7 });
        }
    }

    #[test]
    fn what_other_tools_do_to_a_dump_is_undone_or_named() {
        let read = |line: &[u8], was_utf16| {
            let origin = Origin { file: "", place: crate::files::Place::Whole };
            Dump::recognise(line, was_utf16).unwrap().read(line, origin).unwrap().unwrap().0
        };
        let cases = [
            ("\\u0000é", false, false),
            ("\\u0000é", true, true),
            ("\\u0000\\u009a", false, true),
            ("\\u0000\u{fffd}", false, true),
            ("\\u0000a", true, false),
            ("\\u00e9\u{fffd}", true, false),
        ];
        for (payload, was_utf16, is_damaged) in cases {
            let message = read(&line(format!(r#""payload":"{payload}""#).as_bytes()), was_utf16);
            assert_eq!(message.value.unwrap() == REWRITTEN, is_damaged, "{payload}");
        }
        let in_seconds = read(&line(br#""ts":1772618400,"payload":null"#), false);
        assert_eq!(in_seconds.position.timestamp, Timestamp(1_772_618_400_000));
    }

    #[test]
    fn every_spelling_of_headers_agrees() {
        for headers in [r#"["a", "1", "b", null]"#, r#"{"a":"1","b":null}"#, r#"{"a":["1"],"b":[null]}"#] {
            let parsed = Line::parse(&line(format!(r#""headers":{headers},"payload":null"#).as_bytes())).unwrap();
            assert_eq!(parsed.message.headers, [("a".into(), Some(b"1".to_vec())), ("b".into(), None)], "{headers}");
        }
    }

    #[test]
    fn an_edited_dump_is_recognised_and_a_lookalike_is_not() {
        let cases = [
            (r#"{"topic":"t","partition":2.0,"offset":"7","payload":"x"}"#, true),
            (r#"{"partition":null,"tstype":"create","payload":"x","note":"added"}"#, true),
            (r#"{"topic":"t","partition":2,"offset":7,"payload":"x","reason":"dead letter"}"#, false),
            (r#"{"topic":"news","payload":"x"}"#, false),
        ];
        for (first, is_dump) in cases {
            assert_eq!(Dump::recognise(first.as_bytes(), false).is_some(), is_dump, "{first}");
        }
    }
}
