//! Recognises personal and secret values, by a field's name or by their look.

use std::collections::BTreeSet;

use super::{
    FieldStats,
    naming::{ends_with_one_of, words},
    position, text,
};
use topicdrift_config::TopicRules;
use topicdrift_decode::Number;
use topicdrift_model::{FieldId, personal};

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
/// Tax and identity numbers, by their names in various countries.
const TAX_WORDS: &[&str] = &[
    "aadhaar",
    "bsn",
    "cnpj",
    "cpf",
    "cuil",
    "cuit",
    "curp",
    "fein",
    "gstin",
    "itin",
    "nif",
    "nino",
    "personnummer",
    "pesel",
    "steuerid",
    "steuernummer",
    "taxid",
    "taxno",
    "taxnumber",
    "taxpayer",
    "tfn",
    "vatid",
    "vatin",
    "vatnumber",
];
/// After `tax` or `vat`, one of these means the payer's number, and no amount.
const NUMBER_WORDS: &[&str] = &[
    "file",
    "id",
    "identification",
    "identifier",
    "no",
    "nr",
    "num",
    "number",
    "ref",
    "reference",
    "reg",
    "registration",
];
/// These have other meanings too, so they mark only a field of text or of long whole numbers.
const SHORT_TAX_WORDS: &[&str] = &["dni", "ein", "inn", "nie", "nip", "nit", "pan", "ruc", "rut", "sin", "tin", "utr"];
/// Text under a name that ends in one of these is somebody's account. A number is only an id.
const ACCOUNT_WORDS: &[&str] = &[
    "account",
    "acct",
    "actor",
    "assignee",
    "author",
    "cardholder",
    "committer",
    "employee",
    "logname",
    "nick",
    "nickname",
    "patient",
    "person",
    "principal",
    "recipient",
    "reviewer",
    "ruser",
    "screenname",
    "user",
    "users",
];
/// A hash under a name that ends in one of these lets somebody in.
const CREDENTIAL_WORDS: &[&str] = &["hmac", "key", "nonce", "session", "sid"];
/// A `name` is personal after one of these.
const PEOPLE: &[&str] = &[
    "account",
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
    "screen",
    "sender",
    "user",
];
const SENSITIVE_PAIRS: &[(&str, &str)] = &[
    ("access", "key"),
    ("account", "number"),
    ("api", "key"),
    ("card", "no"),
    ("card", "number"),
    ("codice", "fiscale"),
    ("credit", "card"),
    ("fiscal", "code"),
    ("insurance", "number"),
    ("national", "id"),
    ("national", "insurance"),
    ("postal", "code"),
    ("private", "key"),
    ("session", "id"),
    ("social", "security"),
    ("steuer", "id"),
];
/// A name that ends in one of these describes the sensitive thing and does not hold it: `token_type`.
const DESCRIPTIONS: &[&str] =
    &["count", "country", "enabled", "kind", "method", "provider", "status", "type", "verified"];
const WITHHELD_SEGMENT: &str = "withheld-";
const HASHED_SEGMENT: &str = "withheld-hash-";
const NUMBERED_SEGMENT: &str = "withheld-type-";
/// Leaves of a hash what `partial_hash` gives.
pub const PARTIAL_HASH_SHIFT: u32 = 48;
/// A field is sensitive once one text in this many is an address or a phone number.
const ONE_CONTACT_IN: u64 = 20;
/// Numbers from here on are long enough to identify a person.
const LONG_NUMBER: i128 = 10_000_000;
/// So many numbers, nearly all with the right check digit, are no accident.
const TELLING_NUMBERS: usize = 10;

/// What a field's name says. Reading its words is slow, so that is done once, when the path is first seen.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct NameHints {
    pub is_sensitive: bool,
    is_account: bool,
    is_short_tax_word: bool,
    pub is_position: bool,
}

impl NameHints {
    pub fn of(field: &FieldId) -> Self {
        Self {
            is_sensitive: is_named_sensitive(field),
            is_account: names_an_account(field),
            is_short_tax_word: ends_with_one_of(&field.path, SHORT_TAX_WORDS),
            is_position: position::is_named_position(&field.path),
        }
    }
}

/// What the config or the name says of a field. `None` leaves it to the look of the values.
pub fn verdict(rules: &TopicRules, field: &FieldId) -> Option<bool> {
    rules.sensitivity(field).or_else(|| is_named_sensitive(field).then_some(true))
}

/// Whether an event type's name is a sensitive value. One that the config selects is the user's own word.
pub fn withholds_segment(rules: &TopicRules, discriminators: &[FieldId], name: &str) -> bool {
    let has_such_part =
        || discriminators.len() > 1 && name.split(crate::layout::SEGMENT_SEPARATOR).any(looks_sensitive);
    let withholds = |field: &FieldId| {
        verdict(rules, field).unwrap_or_else(|| names_an_account(field) || looks_sensitive(name) || has_such_part())
    };
    (is_withheld_segment(name) || discriminators.iter().any(withholds))
        && rules.selected_segments().all(|selected| selected != name)
}

/// An event type's name within a block: itself, or its hash if it is withheld.
///
/// The hash has no key, so it must be replaced by a `numbered_segment` before anything is shown or stored.
pub fn segment_name(rules: &TopicRules, discriminators: &[FieldId], name: String) -> String {
    if withholds_segment(rules, discriminators, &name) {
        return format!("{HASHED_SEGMENT}{:016x}", super::hash_of_text(&name));
    }
    name
}

pub fn segment_hash(name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_prefix(HASHED_SEGMENT)?, 16).ok()
}

pub fn numbered_segment(number: u64) -> String {
    format!("{NUMBERED_SEGMENT}{number}")
}

pub fn is_numbered_segment(name: &str) -> bool {
    name.starts_with(NUMBERED_SEGMENT)
}

pub fn is_withheld_segment(name: &str) -> bool {
    name.starts_with(WITHHELD_SEGMENT)
}

/// The leading bits of the hash, in a name that version 1 stored, such as `withheld-342c`.
pub fn partial_hash(name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_prefix(WITHHELD_SEGMENT).filter(|digits| digits.len() == 4)?, 16).ok()
}

fn is_named_sensitive(field: &FieldId) -> bool {
    let words: Vec<String> = field.path.names().iter().flat_map(|key| words(key)).collect();
    let listed = |list: &[&str], word: &str| {
        list.contains(&word) || word.strip_suffix('s').is_some_and(|one| list.contains(&one))
    };
    let pair = |pair: &[String]| {
        SENSITIVE_PAIRS.contains(&(pair[0].as_str(), pair[1].as_str()))
            || (["tax", "vat"].contains(&pair[0].as_str()) && listed(NUMBER_WORDS, &pair[1]))
            || (pair[1] == "name" && listed(PEOPLE, &pair[0]))
    };
    !words.last().is_some_and(|last| DESCRIPTIONS.contains(&last.as_str()))
        && (words.iter().any(|word| listed(SENSITIVE_WORDS, word) || listed(TAX_WORDS, word))
            || words.windows(2).any(pair))
}

/// `user`, and also `created_by`, but not `sorted_by`.
fn names_an_account(field: &FieldId) -> bool {
    const ARRANGED: &[&str] =
        &["blocked", "caused", "filtered", "grouped", "ordered", "powered", "sorted", "triggered"];
    match &words(&field.path.name().unwrap_or_default())[..] {
        [.., verb, by] if by == "by" => verb.ends_with("ed") && !ARRANGED.contains(&verb.as_str()),
        [.., last] => ACCOUNT_WORDS.contains(&last.as_str()),
        [] => false,
    }
}

/// Whether a field that neither the config nor its name alone marks is sensitive by its values.
pub(super) fn has_sensitive_values(field: &FieldId, stats: &FieldStats) -> bool {
    has_sensitive_text(field, stats) || has_sensitive_numbers(stats)
}

fn has_sensitive_text(field: &FieldId, stats: &FieldStats) -> bool {
    if stats.text.is_empty() {
        return false;
    }
    let contacts = stats.text.traits.select(|traits| traits & text::CONTACT != 0).count;
    let is_credential = |label: &str| {
        label.len() >= 20
            && label.bytes().all(|byte| byte.is_ascii_hexdigit())
            && ends_with_one_of(&field.path, CREDENTIAL_WORDS)
    };
    let is_sensitive =
        |label: &str| looks_sensitive(label) || is_credential(label) || position::is_spelled_in(&field.path, label);
    contacts * ONE_CONTACT_IN >= stats.text.traits.total()
        || stats.name_hints.is_account
        || stats.name_hints.is_short_tax_word
        || stats.values.common.iter().filter_map(|value| value.label.as_deref()).any(is_sensitive)
}

/// Looks at just those numbers that could be shown or stored: the set's, and the extremes.
fn has_sensitive_numbers(stats: &FieldStats) -> bool {
    let Some((least, greatest)) = stats.numbers.range.filter(|(_, most)| most.as_float() >= LONG_NUMBER as f64) else {
        return false;
    };
    let labels = || stats.values.common.iter().filter_map(|value| value.label.as_deref()?.parse().ok());
    // A float holds whole numbers exactly only up to 2^53.
    let extremes = stats.numbers.histogram.extremes().filter(|number| *number < 9e15).map(Number::from_float);
    let wholes =
        extremes.chain([least, greatest]).filter_map(|it| if let Number::Whole(it) = it { Some(it) } else { None });
    let long: BTreeSet<i128> = wholes.chain(labels()).filter(|whole| *whole >= LONG_NUMBER).collect();
    let spelled: Vec<String> = long.iter().map(i128::to_string).collect();
    // One random id in ten has a valid check digit, so most must, unless the value itself would be spelled out.
    let cards: Vec<bool> = spelled.iter().filter_map(|digits| personal::is_valid_card(digits)).collect();
    let is_nearly_all = |passed: usize, of: usize| passed > 0 && passed * 4 >= of * 3;
    let has_check_digit = |check: &dyn Fn(&str) -> bool| {
        spelled.len() >= TELLING_NUMBERS && is_nearly_all(spelled.iter().filter(|it| check(it)).count(), spelled.len())
    };
    is_nearly_all(cards.iter().filter(|is_valid| **is_valid).count(), cards.len())
        || labels().any(|whole: i128| personal::is_valid_card(&whole.to_string()) == Some(true))
        || has_check_digit(&personal::passes_luhn)
        || [6, 8, 20].into_iter().any(|cycle| has_check_digit(&|digits| passes_modulo_eleven(digits, cycle)))
        || (!long.is_empty() && stats.name_hints.is_short_tax_word)
}

/// The check digit of many tax numbers. The others are weighted 2, 3, 4 from the right, and again after `cycle` of them.
fn passes_modulo_eleven(digits: &str, cycle: u32) -> bool {
    let mut reversed = digits.chars().rev().filter_map(|digit| digit.to_digit(10));
    let check = reversed.next();
    let sum: u32 = reversed.zip(0..).map(|(digit, place)| digit * (2 + place % cycle)).sum();
    check == Some((11 - sum % 11) % 11 % 10)
}

/// Whether text holds personal data or a secret, or gives one by name, as `password=x` does.
pub fn looks_sensitive(text: &str) -> bool {
    let names_a_secret = |piece: &str| {
        let name = piece.split_once(['=', ':']).and_then(|(name, _)| words(name).pop());
        name.is_some_and(|name| {
            SENSITIVE_WORDS.contains(&name.as_str()) || (piece.contains('=') && ACCOUNT_WORDS.contains(&name.as_str()))
        })
    };
    personal::holds_personal_data(text)
        || (text.contains(['=', ':']) && text.split([' ', '&', '?', ',', ';', '(', ')', '"', '/']).any(names_a_secret))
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
    fn a_secret_is_recognised_by_its_name_in_a_text() {
        for (text, is_sensitive) in [("/in?password=x", true), ("su user=ann", true), ("/in?page=2", false)] {
            assert_eq!(looks_sensitive(text), is_sensitive, "{text}");
        }
    }
}
