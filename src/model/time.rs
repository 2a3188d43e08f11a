//! Record time. Nothing here reads a clock.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Milliseconds since 1970, UTC. RFC 3339 text in JSON.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "String"))]
#[cfg_attr(test, schemars(description = "An RFC 3339 time, in UTC.", extend("format" = "date-time")))]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The last day of year 9999, past which RFC 3339 has no spelling.
    pub const LATEST: Self = Self(253_402_128_000_000);

    /// Reads a count of seconds, milliseconds, microseconds or nanoseconds, told apart by size.
    pub fn from_epoch(count: f64) -> Self {
        let millis = match count.abs() {
            size if size < 1e11 => count * 1e3,
            size if size < 1e14 => count,
            size if size < 1e17 => count / 1e3,
            _ => count / 1e6,
        };
        Self(millis as i64)
    }

    /// Reads an ISO 8601 date, with or without a time. A time with no offset counts as UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let offset = pieces.to_numeric_offset().unwrap_or(jiff::tz::Offset::UTC);
        Some(Self(offset.to_timestamp(civil).ok()?.as_millisecond()))
    }

    /// The start of the window of `width` milliseconds that holds this time.
    pub fn floor(self, width: i64) -> Self {
        Self(self.0 - self.0.rem_euclid(width))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.clamp(-62_135_596_800_000, Self::LATEST.0);
        jiff::Timestamp::from_millisecond(millis).map_err(|_| fmt::Error)?.fmt(out)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "an RFC 3339 time")]
        enum Spelling {
            Millis(i64),
            Text(String),
        }
        match Spelling::deserialize(deserializer)? {
            Spelling::Millis(millis) => Ok(Self(millis)),
            Spelling::Text(text) => Self::parse(&text).ok_or_else(|| serde::de::Error::custom("not an RFC 3339 time")),
        }
    }
}

/// A stretch of record time that includes `start` and excludes `end`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Span {
    pub start: Timestamp,
    pub end: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_one_instant_agrees() {
        let instant = Timestamp(1_772_618_400_000);
        for text in ["2026-03-04T10:00:00Z", "2026-03-04T05:00:00.000-05:00", "2026-03-04 10:00:00"] {
            assert_eq!(Timestamp::parse(text), Some(instant), "{text}");
        }
        for count in [1_772_618_400.0, 1_772_618_400e3, 1_772_618_400e6, 1_772_618_400e9] {
            assert_eq!(Timestamp::from_epoch(count), instant, "{count}");
        }
        assert_eq!(instant.to_string(), "2026-03-04T10:00:00Z");
        assert_eq!(Timestamp::parse("03/04/2026"), None);
    }
}
