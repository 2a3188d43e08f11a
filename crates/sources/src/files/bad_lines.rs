//! Names the first few messages that do not decode, by file and line or record.

use super::{FileRecord, Inputs, Notice, Notify};
use topicdrift_decode::{Catalog, Decoded, Refusal};

const MAX_NAMED: u64 = 5;

pub struct BadLines {
    decoded: Decoded,
    named: u64,
    /// Why the first of them does not decode.
    pub first_reason: Option<String>,
    notify: Notify,
}

impl BadLines {
    pub fn new(catalog: &Catalog, notify: Notify) -> Self {
        Self { decoded: Decoded::new(catalog.clone()), named: 0, first_reason: None, notify }
    }

    /// Whether all of `undecodable` messages that will be named have been.
    pub fn has_named_enough(&self, undecodable: u64) -> bool {
        self.named >= undecodable.min(MAX_NAMED)
    }

    /// A pipe cannot be read again to find the bad records, so each is checked as it goes by.
    #[inline]
    pub fn check_if_piped(&mut self, inputs: &Inputs, record: &FileRecord<'_>) {
        if !inputs.can_be_reread() {
            self.check(record);
        }
    }

    /// Decodes the record, and names it if that fails. Its content is not shown, as it may be sensitive.
    pub fn check(&mut self, record: &FileRecord<'_>) {
        if self.named < MAX_NAMED
            && let Some(value) = record.message.value
            && let Err(refusal) = self.decoded.read(value, &record.message)
        {
            let why = explain(value, &refusal);
            self.named += 1;
            (self.notify)(Notice::Warning(format!("{} is undecodable: {why}", record.origin)));
            self.first_reason.get_or_insert(why);
        }
    }

    /// Gives the total, if some went unnamed.
    pub fn report(&self, undecodable: u64) {
        if undecodable > self.named {
            (self.notify)(Notice::Warning(format!("undecodable messages in all: {undecodable}")));
        }
    }
}

/// Why `value` is undecodable, with the place of a JSON syntax error, which the decoder has no time to track.
pub(super) fn explain(value: &[u8], refusal: &Refusal) -> String {
    let mut parser = jiter::Jiter::new(value);
    match parser.next_skip().and_then(|()| parser.finish()) {
        Err(error) if *refusal == Refusal::Malformed("JSON") && value.starts_with(b"{") => {
            format!("{refusal}: {} at byte {} of the message", error.error_type, (error.index + 1).min(value.len()))
        }
        _ => refusal.to_string(),
    }
}
