//! Names the first few messages that do not decode, by file and line or record.

use super::{Inputs, Notice, Notify, Record, stand_in};
use topicdrift_decode::{Catalog, Decoded};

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

    /// As `check`, for inputs that allow no second look.
    #[inline]
    pub fn check_in_passing(&mut self, inputs: &Inputs, record: &Record<'_>) {
        if !inputs.can_be_reread() {
            self.check(record);
        }
    }

    /// Decodes the record, and names it if that fails. Its content is not shown, as it may be sensitive.
    pub fn check(&mut self, record: &Record<'_>) {
        if self.named < MAX_NAMED
            && let Some(value) = record.message.value
            && let Err(refusal) = self.decoded.read(value, &record.message)
        {
            let why = stand_in::explain(value, &refusal);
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
