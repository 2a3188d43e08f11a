//! Tells a saved profile from a message.

use jiter::Jiter;

use super::Record;
use crate::{
    error::{Error, Result},
    profile::{Profile, ProfileReport},
};

/// The profile that `record` holds, if it is one.
pub fn saved_profile(record: &Record<'_>) -> Result<Option<Profile>> {
    let Some(bytes) = record.message.value.filter(|bytes| !record.is_from_dump && is_profile(bytes)) else {
        return Ok(None);
    };
    let file = record.origin.file;
    let report: ProfileReport = serde_json::from_slice(bytes).map_err(|why| {
        Error::new(
            format!("the saved profile {file} is damaged, or from another version: {why}"),
            "write it again with `topicdrift profile -o json`",
        )
    })?;
    let named = |error: Error| Error::new(format!("{file}: {}", error.cause), error.help);
    Profile::from_report(report).map(Some).map_err(named)
}

/// Judges by the top-level keys, as far as they can be read. A user's own message may have a `profile_version` too.
fn is_profile(bytes: &[u8]) -> bool {
    let mut parser = Jiter::new(bytes);
    let (mut has_version, mut has_ours, mut has_others) = (false, false, false);
    let mut next = parser.next_object();
    while let Ok(Some(key)) = next {
        match key {
            "profile_version" => has_version = true,
            "undecodable" | "sketches" => has_ours = true,
            "messages" | "tombstones" | "fields" => {}
            _ => has_others = true,
        }
        next = match parser.next_skip() {
            Ok(()) => parser.next_key(),
            Err(error) => Err(error),
        };
    }
    has_version && (has_ours || !has_others)
}
