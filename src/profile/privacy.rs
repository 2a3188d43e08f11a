//! Recognises personal and secret values, by a field's name or by their look.

use super::naming::words;
use crate::{
    config::TopicRules,
    model::{FieldId, Step},
};

/// Words that mark a field wherever they stand in its name.
const SENSITIVE_WORDS: &[&str] = &[
    "address",
    "apikey",
    "auth",
    "authorization",
    "bearer",
    "birth",
    "birthdate",
    "birthday",
    "cookie",
    "credential",
    "credentials",
    "cvc",
    "cvv",
    "diagnosis",
    "dob",
    "email",
    "ethnicity",
    "fax",
    "firstname",
    "fullname",
    "gender",
    "iban",
    "ip",
    "jwt",
    "lastname",
    "login",
    "mail",
    "mobile",
    "msisdn",
    "otp",
    "passphrase",
    "passport",
    "passwd",
    "password",
    "phone",
    "pin",
    "postcode",
    "pwd",
    "religion",
    "salary",
    "secret",
    "signature",
    "ssn",
    "street",
    "surname",
    "telephone",
    "token",
    "username",
    "zip",
    "zipcode",
];
/// A `name` is personal after one of these.
const PEOPLE: &[&str] = &[
    "author",
    "buyer",
    "contact",
    "customer",
    "display",
    "employee",
    "family",
    "first",
    "full",
    "given",
    "holder",
    "last",
    "maiden",
    "member",
    "middle",
    "owner",
    "patient",
    "person",
    "recipient",
    "sender",
    "user",
];
const SENSITIVE_PAIRS: &[(&str, &str)] = &[
    ("access", "key"),
    ("account", "number"),
    ("api", "key"),
    ("card", "no"),
    ("card", "number"),
    ("credit", "card"),
    ("national", "id"),
    ("postal", "code"),
    ("private", "key"),
    ("session", "id"),
    ("social", "security"),
    ("tax", "id"),
];
/// A name that ends in one of these describes the sensitive thing and does not hold it: `token_type`.
const DESCRIPTIONS: &[&str] =
    &["count", "country", "enabled", "kind", "method", "provider", "status", "type", "verified"];
const SECRET_PREFIXES: &[&str] =
    &["AKIA", "Basic ", "Bearer ", "eyJ", "ghp_", "sk-", "sk_", "xoxb-", "xoxp-", "-----BEGIN"];

/// What the config or the name says of a field. `None` leaves it to the look of the values.
pub fn verdict(rules: &TopicRules, field: &FieldId) -> Option<bool> {
    rules.sensitivity(field).or_else(|| is_named_sensitive(field).then_some(true))
}

/// An event type's name as it may be shown: itself, or a hash of it when the discriminator is sensitive.
/// A name that the config selects is the user's own word, and stays.
pub fn segment_name(rules: &TopicRules, discriminator: &FieldId, mut name: String) -> String {
    let withheld = verdict(rules, discriminator).unwrap_or_else(|| looks_sensitive(&name));
    if withheld && rules.selected_segments().all(|selected| selected != name) {
        withhold_segment(&mut name);
    }
    name
}

/// Puts a hash in place of an event type's name, unless it is one already.
pub fn withhold_segment(name: &mut String) {
    if !name.starts_with("withheld-") {
        *name = format!("withheld-{:04x}", super::hash_of_text(name) >> 48);
    }
}

fn is_named_sensitive(field: &FieldId) -> bool {
    let keys =
        field.path.steps().into_iter().filter_map(|step| if let Step::Key(key) = step { Some(key) } else { None });
    let words: Vec<String> = keys.flat_map(|key| words(&key)).collect();
    let listed = |list: &[&str], word: &str| {
        list.contains(&word) || word.strip_suffix('s').is_some_and(|one| list.contains(&one))
    };
    let pair = |pair: &[String]| {
        SENSITIVE_PAIRS.contains(&(pair[0].as_str(), pair[1].as_str()))
            || (pair[1] == "name" && listed(PEOPLE, &pair[0]))
    };
    !words.last().is_some_and(|last| DESCRIPTIONS.contains(&last.as_str()))
        && (words.iter().any(|word| listed(SENSITIVE_WORDS, word)) || words.windows(2).any(pair))
}

/// Whether text looks like an e-mail or IP address, a phone, card, account or social security number, or a secret.
pub fn looks_sensitive(text: &str) -> bool {
    let pieces = || text.split([' ', '&', '?', ',', ';', '(', ')', '"', '/']);
    let names_a_secret = |piece: &str| {
        piece
            .split_once(['=', ':'])
            .is_some_and(|(name, _)| words(name).last().is_some_and(|word| SENSITIVE_WORDS.contains(&word.as_str())))
    };
    is_sensitive_token(text) || pieces().any(|piece| names_a_secret(piece) || piece.split('=').any(is_sensitive_token))
}

fn is_sensitive_token(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let is_dialled = text.bytes().all(|byte| byte.is_ascii_digit() || b" +-()".contains(&byte));
    let is_iban = digits >= 12 && text.bytes().take(2).all(|byte| byte.is_ascii_uppercase());
    let is_jumble = |word: &str| word.len() >= 20 && word.bytes().filter(u8::is_ascii_digit).count() >= 2;
    text.split_once('@').is_some_and(|(_, host)| host.contains('.') || text.contains("://"))
        || text.parse::<std::net::IpAddr>().is_ok()
        || text.parse::<std::net::SocketAddr>().is_ok()
        || (is_dialled && digits >= 9)
        || is_iban
        || SECRET_PREFIXES.iter().any(|prefix| text.starts_with(prefix) && text.len() >= 16)
        || text.split(|letter: char| !letter.is_ascii_alphanumeric()).any(is_jumble)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names() {
        let named = |path: &str| is_named_sensitive(&FieldId::value(path.parse().unwrap()));
        for path in ["customer.email", "CustomerName", "customer.name", "x-api-key", "phones[]", "home_address.line1"] {
            assert!(named(path), "{path}");
        }
        for path in ["status", "customer.id", "token_type", "shipping", "station.name", "address.country", "client"] {
            assert!(!named(path), "{path}");
        }
    }

    #[test]
    fn looks() {
        let secret = "q8Zr3LmX0vTb7YwKd2NsPe";
        for text in [
            "a@example.com",
            "192.0.2.7",
            "+44 20 7946 0000",
            "4111 1111 1111 1111",
            "ssn 123-45-6789 rejected",
            "from 192.0.2.7",
            "/in?password=x",
            secret,
        ] {
            assert!(looks_sensitive(text), "{text}");
        }
        for text in ["partially_refunded", "ios-7.2", "2026-03-04", "2500", "PullRequestReviewCommentEvent"] {
            assert!(!looks_sensitive(text), "{text}");
        }
    }
}
