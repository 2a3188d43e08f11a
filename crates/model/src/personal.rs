//! Recognises personal and secret text by its look alone.

use std::{
    borrow::Cow,
    net::{IpAddr, SocketAddr},
};

use percent_encoding::percent_decode_str;

use super::{Path, Step};

const SECRET_PREFIXES: &[&str] =
    &["AKIA", "Basic ", "Bearer ", "eyJ", "ghp_", "sk-", "sk_", "xoxb-", "xoxp-", "-----BEGIN"];
/// A run of letters and digits this long, with digits among them, was generated.
const GENERATED_LENGTH: usize = 20;
/// The fewest digits of a phone, tax or social security number.
const PERSONAL_DIGITS: usize = 9;

/// Whether text holds an e-mail or IP address, a phone, card, account or social security number, or a secret.
pub fn holds_personal_data(text: &str) -> bool {
    let text = unescaped(text);
    // A hash stands for a category or an id as well as any other code, unless it is a parameter of something.
    let is_hash = |word: &str| word.bytes().all(|byte| byte.is_ascii_hexdigit()) && !text.contains('=');
    holds_identifier(&text) || generated_words(&text).any(|word| digits(word) >= 2 && !is_hash(word))
}

/// Whether an object's key, or a header's name, is such data. `base64EncodedPayloadV2` is still a name.
pub fn is_personal_key(key: &str) -> bool {
    if !key.bytes().any(|byte| byte.is_ascii_digit() || b"@:".contains(&byte)) {
        return false;
    }
    let key = unescaped(key);
    holds_identifier(&key) || generated_words(&key).any(|word| digits(word) * 5 >= word.len())
}

/// `path` with `*` for each key that `is_withheld` in its object, if there is any.
pub fn without_keys(path: &Path, is_withheld: impl Fn(&Path, &str) -> bool) -> Option<Path> {
    let shown = path.steps().iter().fold(Path::root(), |object, step| {
        object.child(if matches!(step, Step::Key(key) if is_withheld(&object, key)) { &Step::Entry } else { step })
    });
    Some(shown).filter(|shown| shown != path)
}

/// `path` as it may be recorded.
pub fn without_personal_keys(path: &Path) -> Path {
    without_keys(path, |_, key| is_personal_key(key)).unwrap_or_else(|| path.clone())
}

/// Whether the whole of a text is an e-mail or IP address, or an international phone number. It is quick to say no.
#[inline]
pub fn is_contact(text: &[u8]) -> bool {
    let may_be = (7..=100).contains(&text.len())
        && (text[0] == b'+'
            || (text[0].is_ascii_hexdigit() && text[1..5].iter().any(|byte| b".:".contains(byte)))
            || memchr::memchr(b'@', text).is_some());
    may_be
        && str::from_utf8(text).is_ok_and(|text| {
            is_ip(text) || (text.starts_with('+') && is_dialled(text)) || (!text.contains(' ') && is_email(text))
        })
}

/// `None` unless the digits have the length and the prefix of a payment card's. Otherwise, whether they pass its check.
pub fn is_valid_card(digits: &str) -> Option<bool> {
    let has_form = match (digits.get(..2)?.parse::<u8>().ok()?, digits.len()) {
        (34 | 37, length) => length == 15,
        (30 | 36 | 38, length) => length == 14,
        (40..=49, length) => matches!(length, 13 | 16 | 19),
        (22..=27 | 35, length) => length == 16,
        (50..=69, length) => (16..=19).contains(&length),
        _ => false,
    };
    has_form.then(|| passes_luhn(digits))
}

/// The check digit of cards, of phones' IMEI, and of several countries' personal numbers.
pub fn passes_luhn(digits: &str) -> bool {
    let weighted = digits.chars().rev().filter_map(|digit| digit.to_digit(10)).zip([1, 2].into_iter().cycle());
    weighted.map(|(digit, weight)| digit * weight / 10 + digit * weight % 10).sum::<u32>() % 10 == 0
}

/// A URL inside another's query is escaped twice.
fn unescaped(text: &str) -> Cow<'_, str> {
    if memchr::memchr3(b'%', b'\\', b'&', text.as_bytes()).is_none() {
        return text.into();
    }
    let once = percent_decode_str(text).decode_utf8_lossy();
    percent_decode_str(&once).decode_utf8_lossy().replace("\\u0040", "@").replace("&#64;", "@").into()
}

fn holds_identifier(text: &str) -> bool {
    let is_separator = |letter: char| {
        !letter.is_ascii_alphanumeric() && (letter.is_whitespace() || "&?,;()<>[]{}\"'/\\|#=".contains(letter))
    };
    let after_label = |piece: &str| piece.split_once(':').is_some_and(|(_, rest)| is_identifier(rest));
    let is_card = |run: &str| run.len() > PERSONAL_DIGITS && is_valid_card(&run.replace([' ', '-'], "")) == Some(true);
    let has_login =
        text.split_once("://").is_some_and(|(_, rest)| rest.split('/').next().is_some_and(|host| host.contains('@')));
    has_login
        || is_identifier(text)
        || text.split(is_separator).any(|piece| is_identifier(piece.trim_end_matches('.')) || after_label(piece))
        || text.split(|letter: char| !matches!(letter, '0'..='9' | ' ' | '-')).any(is_card)
}

fn is_identifier(text: &str) -> bool {
    let may_be_an_address = text.bytes().any(|byte| byte.is_ascii_digit() || byte == b'@');
    (may_be_an_address && (is_email(text) || is_ip(text) || is_dialled(text) || is_iban(text)))
        || (text.len() >= 16 && SECRET_PREFIXES.iter().any(|prefix| text.starts_with(prefix)))
}

/// `left-pad@1.3.0`, `git@host.example:shop.git` and OData's `items@odata.count` are none.
fn is_email(text: &str) -> bool {
    text.rsplit_once('@').is_some_and(|(user, rest)| {
        let host =
            rest.split(|letter: char| !letter.is_alphanumeric() && !".-".contains(letter)).next().unwrap_or(rest);
        let is_domain = host.split('.').skip(1).any(|label| label.starts_with(char::is_alphabetic));
        user.ends_with(|letter: char| letter.is_alphanumeric() || "_-+".contains(letter))
            && is_domain
            && user != "git"
            && !host.starts_with("odata.")
    })
}

fn is_ip(text: &str) -> bool {
    let address = text.parse::<IpAddr>().or_else(|_| text.parse::<SocketAddr>().map(|socket| socket.ip()));
    // `a::b` is more likely a name in a namespace.
    address.is_ok_and(|address| !address.is_unspecified()) && digits(text) > 0
}

/// One digit over and over, as in an id of zeros, is a placeholder.
fn is_dialled(text: &str) -> bool {
    let mut others = text.bytes().filter(u8::is_ascii_digit);
    let first = others.next();
    text.bytes().all(|byte| byte.is_ascii_digit() || b" +-()".contains(&byte))
        && digits(text) >= PERSONAL_DIGITS
        && others.any(|digit| Some(digit) != first)
}

fn is_iban(text: &str) -> bool {
    matches!(text.as_bytes(), [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..])
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b' ')
        && digits(text) >= 12
}

fn generated_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| word.len() >= GENERATED_LENGTH)
}

fn digits(text: &str) -> usize {
    text.bytes().filter(u8::is_ascii_digit).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn personal_text_is_recognised_wherever_it_stands() {
        for text in [
            "a@example.com",
            "Ann <ann@example.com>",
            "https://shop.example/r?u=ann%40corp.example",
            "/go?to=%2Fr%3Fu%3Dann%2540corp.example",
            "postgres://ann:pw@db/orders",
            "192.0.2.7",
            "from 192.0.2.7.",
            "peer:192.0.2.7",
            "http://[2001:db8::7]:80/",
            "+44 20 7946 0000",
            "tel:%2B442079460000",
            "card 4111 1111 1111 1111 declined",
            "ssn 123-45-6789 rejected",
            "GB82 WEST 1234 5698 7654 32",
            "q8Zr3LmX0vTb7YwKd2NsPe",
        ] {
            assert!(holds_personal_data(text), "{text}");
            assert!(is_personal_key(text), "{text}");
        }
    }

    #[test]
    fn codes_and_names_are_not() {
        for text in [
            "partially_refunded",
            "ios-7.2",
            "2026-03-04",
            "2026-03-04 10:15:00",
            "2500",
            "PullRequestReviewCommentEvent",
            "00000000-0000-0000-0000-000000000000",
            "0000000000000000",
            "left-pad@1.3.0",
            "git@code.example:shop/api.git",
            "@timestamp",
            "@context.name",
            "items@odata.count",
            "dc:title",
            "100%",
        ] {
            assert!(!holds_personal_data(text) && !is_personal_key(text), "{text}");
        }
        assert!(!holds_personal_data("0eb555c61a8ecb4a2a43a799b85c7f3a") && !is_personal_key("base64EncodedPayloadV2"));
    }
}
