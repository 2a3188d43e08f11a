//! Names the first few messages that are not JSON, by file and line.

use jiter::Jiter;

use super::{Notice, Notify, Record, frames, kcat};

const MAX_NAMED: u64 = 5;

pub struct BadLines {
    named: u64,
    notify: Notify,
}

impl BadLines {
    pub fn new(notify: Notify) -> Self {
        Self { named: 0, notify }
    }

    /// Whether all of `undecodable` messages that will be named have been.
    pub fn has_named_enough(&self, undecodable: u64) -> bool {
        self.named >= undecodable.min(MAX_NAMED)
    }

    /// Parses the record in full, and names it if that fails. Its content is not shown, as it may be sensitive.
    pub fn check(&mut self, record: &Record<'_>) {
        if self.named < MAX_NAMED
            && let Some(why) = record.message.value.and_then(fault)
        {
            self.named += 1;
            (self.notify)(Notice::Warning(format!("{} is undecodable: {why}", record.origin)));
        }
    }

    /// Gives the total, if some went unnamed.
    pub fn report(&self, undecodable: u64) {
        if undecodable > self.named {
            (self.notify)(Notice::Warning(format!("undecodable messages in all: {undecodable}")));
        }
    }
}

fn fault(value: &[u8]) -> Option<String> {
    match value {
        frames::OVERSIZED => Some(format!("it is longer than {} MiB", frames::MAX_MESSAGE_BYTES >> 20)),
        kcat::UNREADABLE => Some("the dump holds no readable payload there".to_owned()),
        _ => {
            let mut parser = Jiter::new(value);
            let error = parser.next_skip().and_then(|()| parser.finish()).err()?;
            Some(format!("{} at byte {} of the message", error.error_type, (error.index + 1).min(value.len())))
        }
    }
}
