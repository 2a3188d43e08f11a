//! Gives each message of a replay its time.

use std::{borrow::Cow, time::Duration};

use jiter::{Jiter, Peek};

use super::{FileRecord, Notice, Notify};
use topicdrift_decode::{Catalog, Decoded, Token, Value};
use topicdrift_model::{
    Message, Part, Path, Step, Timestamp,
    error::{Error, Result},
};

pub const MESSAGES_PER_WINDOW: i64 = 500;

const SOURCE_TIME: &str = "source.ts_ms";
const SPELLINGS: &str = "write times as RFC 3339, such as 2026-03-04T10:00:00Z, or as seconds to nanoseconds since \
                         1970; or name another field with --time-field";
/// A number is taken for a time only in a field whose name ends like this, and only in this century.
const TIME_NAME_ENDINGS: [&str; 12] =
    ["time", "timestamp", "_at", "At", "_ts", "Ts", "_ms", "date", "Date", "Time", "Timestamp", "epoch"];
const TIME_NAMES: [&str; 6] = ["t", "ts", "at", "created", "updated", "when"];
const THIS_CENTURY: std::ops::Range<i64> = 946_684_800_000..4_102_444_800_000;

enum Basis {
    Undecided,
    Field {
        path: Path,
        keys: Vec<String>,
    },
    /// When the database changed, as change capture states it.
    Source,
    Dump,
    Count,
}

pub struct MessageClock {
    basis: Basis,
    decoded: Decoded,
    window_millis: i64,
    notify: Notify,
    messages: i64,
    has_read_a_time: bool,
    /// Messages with no time to read, tombstones aside, and where the first one lies.
    untimed: u64,
    first_untimed: String,
    /// The first value that is present and yet no time, as a sentence.
    misspelled: Option<String>,
    /// A field of the first message that would serve, for an error's remedy.
    candidate: Option<Path>,
    /// Until a time is read: why the first undecodable message failed, and whether any message has decoded.
    refusal: Option<String>,
    has_decoded: bool,
}

impl MessageClock {
    pub fn new(field: Option<Path>, window: Duration, catalog: &Catalog, notify: Notify) -> Result<Self> {
        Ok(Self {
            basis: field.map_or(Ok(Basis::Undecided), Basis::field)?,
            decoded: Decoded::new(catalog.clone()),
            window_millis: window.as_millis() as i64,
            notify,
            messages: 0,
            has_read_a_time: false,
            untimed: 0,
            first_untimed: String::new(),
            misspelled: None,
            candidate: None,
            refusal: None,
            has_decoded: false,
        })
    }

    /// Whether times are made up, so that windows hold a fixed number of messages.
    pub fn is_counting(&self) -> bool {
        matches!(self.basis, Basis::Count)
    }

    /// The record's own time, if it has one.
    pub(super) fn read(&mut self, record: &FileRecord<'_>) -> Option<Timestamp> {
        let index = self.messages;
        self.messages += 1;
        if !self.has_read_a_time && !self.has_decoded {
            self.has_decoded = self.decodes(&record.message);
        }
        if matches!(self.basis, Basis::Undecided) {
            self.decide(record);
        }
        let time = match &self.basis {
            Basis::Undecided => return None,
            Basis::Count => Some(Timestamp(index.saturating_mul(self.window_millis) / MESSAGES_PER_WINDOW)),
            Basis::Dump => record.timestamp(),
            Basis::Source => {
                let is_decoded = self.decoded.read(record.message.value?, &record.message).is_ok();
                self.decoded.source_time().filter(|_| is_decoded)
            }
            Basis::Field { path, keys } => {
                let value = record.message.value?;
                // Plain JSON gives its time with no decoding.
                if let Some(Ok(time)) = find(value, keys, |text| parse_time(text, self.has_read_a_time)) {
                    self.has_read_a_time = true;
                    return Some(time);
                }
                let mut text = find(value, keys, str::to_owned);
                if text.is_none() && self.decoded.read(value, &record.message).is_ok() {
                    if !self.has_read_a_time && self.candidate.is_none() {
                        self.candidate = first_time_field(self.decoded.part(Part::Value).root());
                    }
                    text = match self.decoded.source_time() {
                        Some(time) if path.as_str().ends_with(SOURCE_TIME) => Some(time.0.to_string()),
                        _ if !self.decoded.has_row() => return None,
                        _ => self.decoded.part(Part::Value).root().find(&path.steps()).and_then(decoded_text),
                    };
                }
                match text.map(|text| (parse_time(&text, self.has_read_a_time), text)) {
                    Some((Ok(time), _)) => Some(time),
                    Some((Err(why), text)) => {
                        let sentence = || format!("{}: {path} is {}, which {why}", record.origin, quoted(&text));
                        self.misspelled.get_or_insert_with(sentence);
                        None
                    }
                    None => None,
                }
            }
        };
        self.has_read_a_time |= time.is_some();
        if time.is_none() {
            if self.untimed == 0 {
                self.first_untimed = record.origin.to_string();
            }
            self.untimed += 1;
        }
        time
    }

    fn decide(&mut self, record: &FileRecord<'_>) {
        if record.timestamp().is_some() {
            self.basis = Basis::Dump;
        } else if self.has_decoded {
            let field = first_time_field(self.decoded.part(Part::Value).root()).and_then(|it| Basis::field(it).ok());
            self.basis = self.decoded.source_time().map(|_| Basis::Source).or(field).unwrap_or(Basis::Count);
            (self.notify)(Notice::Note(match &self.basis {
                Basis::Source => format!("taking times from {SOURCE_TIME}; --time-field names a field of the row"),
                Basis::Field { path, .. } => format!("taking times from the field {path}; --time-field names another"),
                _ => format!(
                    "the first message has no top-level timestamp, so a window is {MESSAGES_PER_WINDOW} messages; \
                     --time-field names a field to use"
                ),
            }));
        }
    }

    fn decodes(&mut self, message: &Message<'_>) -> bool {
        let Some(value) = message.value else { return false };
        let Err(refusal) = self.decoded.read(value, message) else { return true };
        self.refusal.get_or_insert_with(|| super::bad_lines::explain(value, &refusal));
        false
    }

    /// Why none of the messages so far gave a time.
    pub(super) fn failure(&self, is_at_end: bool) -> Error {
        let scope = if is_at_end { "" } else { "first " };
        match (&self.basis, &self.misspelled, &self.candidate) {
            (_, Some(sentence), _) => Error::new(sentence, SPELLINGS),
            (Basis::Field { path, .. }, _, candidate) if self.has_decoded => Error::new(
                format!("the time field {path} is in none of the {scope}{} messages", self.messages),
                match candidate {
                    Some(other) => format!("try --time-field {other}; `topicdrift profile` lists every path"),
                    None => "paths are case-sensitive, and `topicdrift profile` lists them".to_owned(),
                },
            ),
            _ => {
                let why =
                    self.refusal.as_ref().map(|why| format!("; the first failed because {why}")).unwrap_or_default();
                Error::new(format!("nothing decodes in the {scope}{} messages{why}", self.messages), super::FORMATS)
            }
        }
    }

    /// Says how many messages borrowed a neighbour's time.
    pub(super) fn report(&self) {
        let what = match &self.basis {
            Basis::Field { path, .. } => path.as_str(),
            Basis::Source => SOURCE_TIME,
            _ => "timestamp",
        };
        if self.untimed > 0 {
            let example = self.misspelled.as_ref().unwrap_or(&self.first_untimed);
            (self.notify)(Notice::Warning(format!(
                "{} of {} messages had no readable {what} and took a neighbour's time (see {example})",
                self.untimed, self.messages
            )));
        }
    }
}

impl Basis {
    fn field(path: Path) -> Result<Self> {
        let key = |step| match step {
            Step::Key(key) => Ok(key),
            _ => Err(Error::new(
                format!("--time-field {path} can match several values in one message"),
                "name a field outside arrays and maps, such as order.created_at",
            )),
        };
        Ok(Self::Field { keys: path.steps().into_iter().map(key).collect::<Result<_>>()?, path })
    }
}

/// Lends `read` the text of the value at `keys`, reading no further than that. Null counts as missing.
fn find<T>(message: &[u8], keys: &[String], read: impl FnOnce(&str) -> T) -> Option<T> {
    let (json, keys) = match keys.split_first().and_then(|(first, rest)| Some((value_near_end(message, first)?, rest)))
    {
        Some(shortcut) => shortcut,
        None => (message, keys),
    };
    let mut parser = Jiter::new(json).with_allow_inf_nan();
    for key in keys {
        let mut is_found = parser.next_object().ok()?? == key;
        while !is_found {
            parser.next_skip().ok()?;
            is_found = parser.next_key().ok()?? == key;
        }
    }
    value_text(&mut parser).map(|text| read(&text))
}

/// The rest of a long message from the value of its top-level `key`, if that is among its last. Many producers write the
/// time after the payload, which is then not parsed twice.
fn value_near_end<'a>(message: &'a [u8], key: &str) -> Option<&'a [u8]> {
    const TAIL_BYTES: usize = 384;
    let tail = message.last_chunk::<TAIL_BYTES>().filter(|_| message.len() > 2 * TAIL_BYTES)?;
    memchr::memchr_iter(b',', tail).rev().find_map(|comma| {
        let value = tail[comma + 1..]
            .trim_ascii_start()
            .strip_prefix(b"\"")?
            .strip_prefix(key.as_bytes())?
            .strip_prefix(b"\":")?;
        // The key is at the top level if the brace that closes its object is the last byte of the message.
        let mut parser = Jiter::new(value).with_allow_inf_nan();
        parser.next_skip().ok()?;
        while parser.next_key().ok()?.is_some() {
            parser.next_skip().ok()?;
        }
        parser.finish().ok().map(|()| value)
    })
}

fn decoded_text(value: Value<'_>) -> Option<String> {
    match value.token() {
        Token::Null | Token::Filler => None,
        _ => Some(value.spelled().map_or_else(|| "{...}".to_owned(), Into::into)),
    }
}

fn value_text<'a>(parser: &'a mut Jiter<'_>) -> Option<Cow<'a, str>> {
    let peek = parser.peek().ok()?;
    if peek == Peek::String {
        return parser.known_str().ok().map(Cow::from);
    }
    let start = parser.current_index();
    parser.known_skip(peek).ok()?;
    match peek {
        Peek::Null => None,
        Peek::Object => Some("{...}".into()),
        Peek::Array => Some("[...]".into()),
        _ => Some(String::from_utf8_lossy(parser.slice_to_current(start))),
    }
}

/// `is_settled` says that earlier times were read, so a number that resembles a date is one more count.
fn parse_time(text: &str, is_settled: bool) -> std::result::Result<Timestamp, &'static str> {
    const NO_TIME: &str = "is not a time";
    let text = text.trim();
    let time = if let Some(time) = topicdrift_profile::text::time(text.as_bytes()) {
        time
    } else if let Ok(count) = text.parse::<i64>() {
        if !is_settled && matches!(text.len(), 8 | 12 | 14) && (text.starts_with("19") || text.starts_with("20")) {
            return Err("is ambiguous: it could be a date, or a count since 1970");
        }
        // A float cannot hold nanoseconds exactly, and could round into the window before.
        Timestamp::from_epoch(if count >= 10_i64.pow(17) { count / 1_000_000 } else { count } as f64)
    } else if let Some(count) = text.parse::<f64>().ok().filter(|count| count.is_finite()) {
        Timestamp::from_epoch(count)
    } else {
        let day_or_month = text.split(['/', '.', '-']).take(2).filter(|part| part.parse::<u8>().is_ok()).count() == 2;
        let why = if day_or_month { "is ambiguous: the day or the month could come first" } else { NO_TIME };
        Timestamp::parse(text.strip_suffix(" UTC").unwrap_or(text)).ok_or(why)?
    };
    if (-Timestamp::LATEST.0..=Timestamp::LATEST.0).contains(&time.0) { Ok(time) } else { Err(NO_TIME) }
}

/// A bare date does not count: it is more often a birthday or a due date than the time of the event.
fn first_time_field(message: Value<'_>) -> Option<Path> {
    let holds_time = |field: &Value<'_>| {
        let (key, text) = (field.name(), field.spelled().unwrap_or_default());
        let is_named_so = TIME_NAMES.contains(&key) || TIME_NAME_ENDINGS.iter().any(|end| key.ends_with(end));
        parse_time(&text, false).is_ok_and(|time| text.contains(':') || (is_named_so && is_count(&text, time)))
    };
    let field = message.children().filter(|_| matches!(message.token(), Token::Object(_))).find(holds_time)?;
    Some(Path::root().child(&Step::Key(field.name().to_owned())))
}

fn is_count(text: &str, time: Timestamp) -> bool {
    text.parse::<f64>().is_ok() && THIS_CENTURY.contains(&time.0)
}

fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(40).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_found_in_every_spelling() {
        let spellings = [
            r#""2026-03-04T10:00:00.001Z""#,
            r#""2026-03-04 11:00:00.001+01:00""#,
            r#""2026-03-04 10:00:00.001 UTC""#,
            "1772618400.0015",
            "1772618400001",
            "1.772618400001e12",
            r#""1772618400001000""#,
            "1772618400001000000",
        ];
        for spelling in spellings {
            let message = format!(r#"{{"at":0,"skip":{{"at":[1]}},"a":{{"b":null,"at":{spelling}}}, cut short"#);
            let text = find(message.as_bytes(), &["a".into(), "at".into()], str::to_owned).unwrap();
            assert_eq!(parse_time(&text, false), Ok(Timestamp(1_772_618_400_001)), "{spelling}");
        }
    }

    #[test]
    fn only_the_top_level_key_counts_at_either_end_of_a_long_message() {
        let (long, decoy) =
            (format!(r#""text":"{}""#, "x".repeat(1000)), r#""inner":{"a":0,"at":2},"note":",\"at\":3""#);
        let cases = [
            (format!(r#"{{"at":1,{long},{decoy}}}"#), Some("1")),
            (format!(r#"{{{long},"at":1,{decoy}}}"#), Some("1")),
            (format!(r#"{{{long},{decoy}, "at": 1}}"#), Some("1")),
            (format!(r#"{{{long},"inner":{{"a":0,"at":2}}}}"#), None),
            (format!(r#"[{{{long},"at":2}}]"#), None),
        ];
        for (message, expected) in cases {
            assert_eq!(find(message.as_bytes(), &["at".into()], str::to_owned).as_deref(), expected);
        }
        assert!(value_near_end(format!(r#"{{{long},"at":1,{decoy}}}"#).as_bytes(), "at").is_some());
    }

    #[test]
    fn doubtful_times_are_refused_with_the_reason() {
        for text in ["03/04/2026", "3.4.2026 10:00", "03-04-26", "20260304", "20260304100000"] {
            assert!(parse_time(text, false).unwrap_err().contains("ambiguous"), "{text}");
        }
        for text in ["", "soon", "NaN", "true", "1e300"] {
            assert_eq!(parse_time(text, false), Err("is not a time"), "{text}");
        }
    }

    #[test]
    fn ids_and_birthdays_are_not_taken_for_the_time() {
        let cases = [
            (r#"{"id":1772618400,"born":"1990-01-02","seen":"2026-03-04T10:00:00Z"}"#, Some("seen")),
            (r#"{"wait_time":30,"note":null,"created_at":1772618400}"#, Some("created_at")),
            (r#"{"order":{"at":"2026-03-04T10:00:00Z"},"opens":"10:00"}"#, None),
        ];
        for (message, expected) in cases {
            let (mut decoded, position) = (Decoded::default(), Default::default());
            decoded.read(message.as_bytes(), &Message::new(position, None)).unwrap();
            let found = first_time_field(decoded.part(Part::Value).root());
            assert_eq!(found.as_ref().map(Path::as_str), expected, "{message}");
        }
    }
}
