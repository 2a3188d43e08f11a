//! Tells a saved profile from a message.

use super::FileRecord;
use topicdrift_model::error::{Error, Result};
use topicdrift_profile::{Profile, ProfileReport};

/// The profile that `record` holds, if it is one.
pub fn saved_profile(record: &FileRecord<'_>) -> Result<Option<Profile>> {
    let Some(bytes) =
        record.message.value.filter(|bytes| record.is_leading && !record.is_from_dump && is_profile(bytes))
    else {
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

/// A user's own message may have a `profile_version` too, so the other keys count.
fn is_profile(bytes: &[u8]) -> bool {
    let keys = super::top_level_keys(bytes);
    let has = |name: &str| keys.iter().any(|key| key == name);
    let has_only_ours =
        keys.iter().all(|key| ["profile_version", "messages", "tombstones", "fields"].contains(&&**key));
    has("profile_version") && (has("undecodable") || has("sketches") || has_only_ours)
}
