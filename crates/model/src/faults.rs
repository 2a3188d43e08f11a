//! Deliberate faults, to show that the checks of reliability can fail. A normal build has none of this.

use std::{cell::Cell, str::FromStr};

/// A record with this value makes the decoder panic.
pub const DECODER_POISON: &[u8] = b"topicdrift: panic in the decoder";
/// One with this value makes the rest of its topic's code panic.
pub const ENGINE_POISON: &[u8] = b"topicdrift: panic in the engine";

/// A safeguard that is taken out of the checkpoint protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sabotage {
    /// Each owner takes a transactional id of its own.
    Fencing,
    /// Each record is committed alone.
    Transaction,
    /// A record that the producer refuses is passed over.
    Refusal,
    /// A commit that fails is aborted, and sent again.
    Abort,
}

thread_local!(static CHOSEN: Cell<Option<Sabotage>> = Cell::new(Sabotage::from_environment()));

impl Sabotage {
    pub fn is_on(self) -> bool {
        CHOSEN.get() == Some(self)
    }

    pub fn choose_for_this_thread(self) {
        CHOSEN.set(Some(self));
    }

    fn from_environment() -> Option<Self> {
        let name = std::env::var("TOPICDRIFT_SABOTAGE").ok()?;
        Some(name.parse().expect("TOPICDRIFT_SABOTAGE names a safeguard"))
    }
}

impl FromStr for Sabotage {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "fencing" => Ok(Self::Fencing),
            "transaction" => Ok(Self::Transaction),
            "refusal" => Ok(Self::Refusal),
            "abort" => Ok(Self::Abort),
            _ => Err("use fencing, transaction, refusal or abort"),
        }
    }
}

/// Unwinds as a panic does, without the message.
pub fn panic_on(poison: &[u8], value: Option<&[u8]>) {
    if value == Some(poison) {
        std::panic::resume_unwind(Box::new("a poisoned record"));
    }
}
