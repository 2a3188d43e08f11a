//! What the spelling of a value says about it: a date, a version, a generated name or a placeholder.

use jiff::{ToSpan, civil::Date, tz::TimeZone};
use topicdrift_model::{Span, Timestamp};

/// No time zone is further than this from UTC.
const ZONE_MILLIS: i64 = 14 * 3_600_000;
/// The parts of a date that a field may hold by themselves, in `strftime`'s terms.
const CALENDAR_PARTS: [&str; 11] = ["%Y", "%G", "%-m", "%B", "%b", "%-d", "%-j", "%-V", "%A", "%a", "Q%q"];
/// A long weekend may lie between two days with traffic.
const MAX_DAYS_SKIPPED: i32 = 4;

/// Whether it stands for a value that is not known.
pub fn is_placeholder(label: &str) -> bool {
    const WORDS: [&str; 12] =
        ["default", "n/a", "na", "nan", "nil", "none", "null", "tbd", "test", "todo", "undefined", "unknown"];
    WORDS.contains(&label.trim().trim_start_matches('#').to_lowercase().as_str())
        || label == "-1"
        || ["1970-01-01", "1900-01-01", "0001-01-01", "9999-12-31"].iter().any(|date| label.starts_with(date))
        || label.bytes().all(|byte| b"09-.? ".contains(&byte))
}

/// Whether text holds a year of this century and a month, as in `2026-03`, `dt=2026/3/4` or `20260304`.
pub fn holds_date(text: &str) -> bool {
    if !text.contains("20") {
        return false;
    }
    let numbers = Vec::from_iter(text.split(|letter: char| !letter.is_ascii_digit()).filter(|run| !run.is_empty()));
    let is_year = |run: &str| run.len() == 4 && run.starts_with("20");
    let is_month = |run: &str| run.len() <= 2 && run.parse().is_ok_and(|month: u8| (1..=12).contains(&month));
    let is_dated =
        numbers.iter().any(|run| matches!(run.len(), 6 | 8 | 10) && is_year(&run[..4]) && is_month(&run[4..6]))
            || numbers.windows(2).any(|pair| is_year(pair[0]) && is_month(pair[1]))
            || numbers.windows(3).any(|three| is_year(three[2]) && (is_month(three[0]) || is_month(three[1])));
    // 2024.5 is a number.
    is_dated && !(text.contains('.') && text.parse::<f64>().is_ok())
}

/// Whether `new` spells a part of the date during `span`, such as the month or the weekday, and one of the `known`
/// values spells that part as it was just before.
pub fn follows_calendar(new: &str, known: &[&str], span: Span) -> bool {
    let date = |time: i64| Some(TimeZone::UTC.to_datetime(jiff::Timestamp::from_millisecond(time).ok()?).date());
    let spells = |label: &str, date: Date, part: &str| {
        label.trim_start_matches('0').eq_ignore_ascii_case(&date.strftime(part).to_string())
    };
    let (Timestamp(start), Timestamp(end)) = (span.start, span.end);
    let (Some(first), Some(last)) = (date(start - ZONE_MILLIS), date(end + ZONE_MILLIS)) else { return false };
    first.series(1.day()).take_while(|day| *day <= last).take(400).any(|day| {
        CALENDAR_PARTS.into_iter().filter(|part| spells(new, day, part)).any(|part| {
            let mut earlier = day.series((-1).day()).skip(1).take(MAX_DAYS_SKIPPED as usize);
            earlier.any(|before| known.iter().any(|label| spells(label, before, part)))
        })
    })
}

/// The text before a version's first number, and its numbers, as in `ios-` and 7, 2. A plain number is no version.
fn version(label: &str) -> Option<(&str, Vec<u64>)> {
    let (stem, rest) = label.split_at(label.find(|letter: char| letter.is_ascii_digit())?);
    let dotted = rest.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?;
    let numbers: Vec<u64> = dotted.split('.').map_while(|number| number.parse().ok()).collect();
    let least = if stem.ends_with(['v', 'V']) && stem.len() == 1 { 1 } else { 2 };
    let has_name = stem.chars().any(char::is_alphabetic);
    (numbers.len() >= 3 || (has_name && numbers.len() >= least)).then_some((stem, numbers))
}

/// Whether it is a version by its look alone, as `5.8.0` is and `HTTP/1.1` is not.
pub fn is_version(label: &str) -> bool {
    version(label).is_some_and(|(_, numbers)| numbers.len() >= 3) && !is_placeholder(label)
}

/// Whether it is a later version of the same thing as `other`.
pub fn supersedes(label: &str, other: &str) -> bool {
    version(label).zip(version(other)).is_some_and(|(new, old)| new.0 == old.0 && new.1 > old.1)
}

/// Whether a machine made it up, as it does the name of a pod, a host or a commit.
pub fn is_generated(label: &str) -> bool {
    let is_random = |token: &str| {
        let bytes = token.as_bytes();
        let switches = bytes.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
        let is_hexadecimal = bytes.iter().all(u8::is_ascii_hexdigit) && bytes.iter().any(u8::is_ascii_digit);
        // Digits alone are a code, unless they are part of a longer name.
        bytes.len() >= 7 && (switches >= 2 || (is_hexadecimal && (switches > 0 || token != label)))
    };
    let mut tokens = label.split(|letter: char| !letter.is_ascii_alphanumeric());
    let numbers = tokens.clone().filter(|token| token.parse::<u8>().is_ok()).count();
    // A host may be named after its address.
    (numbers >= 4 || tokens.any(is_random)) && !is_placeholder(label)
}

/// Whether it has a kind of character that none of the `known` values has, or lacks one that all of them have.
pub fn is_unlike(label: &str, known: &[&str]) -> bool {
    let class = |letter: char| match letter {
        '0'..='9' => b'0',
        'A'..='Z' => b'A',
        _ if letter.is_ascii_punctuation() || letter == ' ' => letter as u8,
        _ => b'a',
    };
    let classes = |label: &str| label.chars().fold(0u128, |classes, letter| classes | 1 << class(letter));
    let (own, all) = (classes(label), known.iter().map(|label| classes(label)));
    let (in_any, in_every) = all.fold((0, u128::MAX), |(any, every), each| (any | each, every & each));
    is_placeholder(label) || (!known.is_empty() && (own & !in_any != 0 || in_every & !own != 0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_look_is_told_from_the_others() {
        type Look = fn(&str) -> bool;
        let cases: [(Look, &[&str], &[&str]); _] = [
            (holds_date, &["2026-03", "raw/2026/3/4/part.json", "20260304", "3/4/2026"], &["2024.5", "2026-13", "A1"]),
            (is_version, &["5.8.0", "v1.2.3-rc1", "Chrome/120.0.6099"], &["24.50", "HTTP/1.1", "0.0.0", "paid"]),
            (
                is_generated,
                &["api-7d9f8b6c5-x2k4p", "api-12345678-0", "9fceb02", "ip-10-0-1-23", "i-0abc12de3"],
                &["partially_refunded", "STORE001", "us-east-1", "1234567", "effaced", "0-0-0-0"],
            ),
            (is_placeholder, &["#N/A", "Unknown", "-1", "9999"], &["paid", "1"]),
        ];
        for (look, yes, no) in cases {
            yes.iter().for_each(|label| assert!(look(label), "{label}"));
            no.iter().for_each(|label| assert!(!look(label), "{label}"));
        }
    }

    #[test]
    fn a_version_supersedes_earlier_ones_of_the_same_thing() {
        let pairs =
            [("ios-7.10", "ios-7.9"), ("v3", "v2"), ("HTTP/0.2", "HTTP/1.1"), ("ios-8.0", "web-7.0"), ("2.5", "1.5")];
        assert_eq!(pairs.map(|(new, old)| supersedes(new, old)), [true, true, false, false, false]);
    }

    #[test]
    fn a_part_of_the_calendar_changes_on_its_own_day_only() {
        let hour = |time: &str| Timestamp::parse(time).map(|start| Span { start, end: Timestamp(start.0 + 3_600_000) });
        // Wednesday, 1 April 2026, begins in Tokyo.
        let (april, other) = (hour("2026-03-31T15:00:00Z").unwrap(), hour("2026-06-13T15:00:00Z").unwrap());
        for (old, new) in
            [("3", "4"), ("03", "04"), ("MAR", "APR"), ("31", "1"), ("Tuesday", "Wednesday"), ("Q1", "Q2")]
        {
            assert_eq!([april, other].map(|span| follows_calendar(new, &[old], span)), [true, false], "{new}");
        }
        assert!(!follows_calendar("4", &["7"], april));
    }
}
