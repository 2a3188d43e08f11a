//! The names under which values are stored.

use std::{fmt, ops::Range};

/// A topic is not yet split among workers, so its only slice is the first.
const SLICE: u32 = 0;

/// What a stored value is about.
#[derive(Debug, Clone, Copy)]
pub enum Key<'a> {
    /// A topic's `TopicState`.
    State(&'a str),
    /// The `TopicRules` that its state was saved under.
    Rules(&'a str),
    /// Its `TopicStatus`: in a primary store the latest, and in a shard the one that was saved with the state.
    Status(&'a str),
    /// The `Offsets` last published as a topic's `judged_through`. Its state is saved less often, and may lag them.
    Judged(&'a str),
    /// Each `ReplayedInput` that has gone into a topic's state.
    Replayed(&'a str),
    /// A topic's `DailyProfile`, by that profile's own key.
    Profile(&'a str, &'a str),
    /// In the commands topic a `Command`, numbered at random. In a primary store, the number and a `Decision`.
    Command(i64),
    /// A shard's `Layout`.
    Layout,
    /// The `Claim` of a shard's latest owner.
    Claim,
    /// The offset of the first command that a shard has not applied.
    NextCommand,
    /// A `LoggedEvent` in a primary store's log.
    Event(i64),
    /// A `HistoryRecord` in a primary store. One topic's lie together, and all topics share the numbering.
    History(&'a str, i64),
    /// A primary store's `Counters`.
    Counters,
    /// A receiver's `Bookmark`: in a primary store the only one, and in the first shard a backup.
    Receiver(&'a str),
    /// A `CachedSchema`, by its own key.
    Schema(&'a str),
}

impl Key<'_> {
    pub fn chunk(self, index: u32) -> String {
        format!("{self}/{index}")
    }

    /// The keys of all its chunks.
    pub fn range(self) -> Range<String> {
        under(&self)
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::State(topic) => write!(out, "{}/{}/{SLICE}", Family::States, escaped(topic)),
            Self::Rules(topic) => write!(out, "rules/{}/{SLICE}", escaped(topic)),
            Self::Status(topic) => write!(out, "{}/{}/{SLICE}", Family::Statuses, escaped(topic)),
            Self::Judged(topic) => write!(out, "judged/{}/{SLICE}", escaped(topic)),
            Self::Replayed(topic) => write!(out, "replayed/{}/{SLICE}", escaped(topic)),
            Self::Profile(topic, key) => write!(out, "{}/{}", Family::ProfilesOf(topic), escaped(key)),
            Self::Command(number) => write!(out, "{}/{number:016x}", Family::Commands),
            Self::Layout => out.write_str("layout"),
            Self::Claim => out.write_str("claim"),
            Self::NextCommand => out.write_str("next-command"),
            Self::Event(number) => write!(out, "{}/{number:016x}", Family::Events),
            Self::History(topic, number) => write!(out, "{}/{number:016x}", Family::HistoryOf(topic)),
            Self::Counters => out.write_str("counters"),
            Self::Receiver(name) => write!(out, "receiver/{}", escaped(name)),
            Self::Schema(key) => write!(out, "{}/{}", Family::Schemas, escaped(key)),
        }
    }
}

/// Values of one type, whose keys sort together.
#[derive(Debug, Clone, Copy)]
pub enum Family<'a> {
    States,
    Statuses,
    Profiles,
    ProfilesOf(&'a str),
    Commands,
    Events,
    History,
    HistoryOf(&'a str),
    Schemas,
}

impl Family<'_> {
    pub fn range(self) -> Range<String> {
        under(&self)
    }
}

impl fmt::Display for Family<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::States => out.write_str("state"),
            Self::Statuses => out.write_str("status"),
            Self::Profiles => out.write_str("profile"),
            Self::ProfilesOf(topic) => write!(out, "{}/{}/{SLICE}", Self::Profiles, escaped(topic)),
            Self::Commands => out.write_str("command"),
            Self::Events => out.write_str("event"),
            Self::History => out.write_str("history"),
            Self::HistoryOf(topic) => write!(out, "{}/{}", Self::History, escaped(topic)),
            Self::Schemas => out.write_str("schema"),
        }
    }
}

pub fn is_first_chunk(key: &str) -> bool {
    key.ends_with("/0")
}

/// `0` is the character after `/`.
fn under(name: &dyn fmt::Display) -> Range<String> {
    format!("{name}/")..format!("{name}0")
}

/// Kafka allows neither character in a topic's name, but `replay -t` does.
fn escaped(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2F")
}
