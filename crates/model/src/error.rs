//! The one error type that reaches a person: what went wrong, and what to do about it.

/// A failure with its cause and its remedy.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    pub cause: String,
    pub help: String,
}

impl Error {
    pub fn new(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: help.into() }
    }
}

pub type Result<T> = std::result::Result<T, Error>;
