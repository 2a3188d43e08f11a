//! The types in which each version stores its state, and the migrations between them.
//!
//! - [`v1`] and [`v2`] declare what is stored. A released version's types never change.
//! - [`convert`] maps the engine's types to the newest stored ones and back. It names every field, so a change to an
//!   engine type does not compile until it has been given a stored form.
//! - [`Stored`] is a whole value under one key. It is read with the types of the version that wrote it, and migrated.
//! - [`pack`] shrinks a running topic's state between windows, by way of the same types.
//!
//! Published formats (events, statuses, history, decisions and profile reports) are stored as they are, since they
//! only ever gain fields. `docs/architecture.md` has the steps for changing a stored type.

pub mod convert;
mod packing;
pub mod record;
pub mod v1;
pub mod v2;

pub use packing::pack;
use topicdrift_config::TopicRules;
use topicdrift_decode::{SchemaRef, SchemaSource};
use topicdrift_engine::TopicState;
use topicdrift_model::{Decision, DriftEvent, Offsets, TopicStatus};
use topicdrift_trail::{DailyProfile, HistoryRecord};
use xxhash_rust::xxh3::xxh3_64;

/// The newest version of any stored value.
pub const FORMAT_VERSION: u32 = 2;

/// A value that is stored under a key of its own, as MessagePack with named fields.
pub trait Stored: Sized {
    /// The version in which this kind of value last changed. It is written with that number and not with
    /// `FORMAT_VERSION`, so that during a rolling upgrade the older replicas can still read whatever has not changed.
    const VERSION: u32;

    fn encode(&self) -> Result<Vec<u8>, rmp_serde::encode::Error>;

    /// `version` is the one that the bytes were written with.
    fn decode(version: u32, bytes: &[u8]) -> Result<Self, rmp_serde::decode::Error>;
}

/// Implements `Stored` for engine types. Each lists the versions in which it changed, newest first.
macro_rules! versions {
    ($($engine:ty => $version:literal: $newest:ty $(, $old_version:literal: $old:ty)*;)*) => {$(
        impl $crate::Stored for $engine {
            const VERSION: u32 = $version;

            fn encode(&self) -> std::result::Result<Vec<u8>, rmp_serde::encode::Error> {
                rmp_serde::to_vec_named::<$newest>(&$crate::convert::Convert::store(self))
            }

            fn decode(version: u32, bytes: &[u8]) -> std::result::Result<Self, rmp_serde::decode::Error> {
                let stored: $newest = match version {
                    $version => rmp_serde::from_slice(bytes)?,
                    $($old_version => rmp_serde::from_slice::<$old>(bytes)?.into(),)*
                    _ => return Err(serde::de::Error::custom(format!("no such value has format version {version}"))),
                };
                Ok($crate::convert::Convert::load(stored))
            }
        }
    )*};
}

versions! {
    TopicState => 2: v2::TopicState, 1: v1::TopicState;
    TopicRules => 2: v2::TopicRules, 1: v1::TopicRules;
    DailyProfile => 1: v1::DailyProfile;
    CachedSchema => 2: v2::CachedSchema, 1: v1::CachedSchema;
}

/// A fetched schema, kept for when the registry is down.
#[derive(Debug, Clone)]
pub struct CachedSchema {
    /// Stands for the registry's URL and the subject that was asked under, since each context has its own ids.
    pub registry: u64,
    pub wanted: SchemaRef,
    pub source: SchemaSource,
}

impl CachedSchema {
    pub fn key(&self) -> String {
        format!("{:016x}{:016x}", self.registry, xxh3_64(format!("{:?}", self.wanted).as_bytes()))
    }
}

/// Implements `Stored` for types that are their own stored form, and have not changed since version 1.
macro_rules! unchanged {
    ($($value:ty),* $(,)?) => {$(
        impl Stored for $value {
            const VERSION: u32 = 1;

            fn encode(&self) -> Result<Vec<u8>, rmp_serde::encode::Error> {
                rmp_serde::to_vec_named(self)
            }

            fn decode(_: u32, bytes: &[u8]) -> Result<Self, rmp_serde::decode::Error> {
                rmp_serde::from_slice(bytes)
            }
        }
    )*};
}

unchanged!(v1::ShardLayout, v1::Claim, v1::Command, v1::Counters, v1::Bookmark, v1::LoggedEvent);
unchanged!(Vec<v1::ReplayedInput>, (i64, Decision), i64, Offsets, DriftEvent, TopicStatus, HistoryRecord);
unchanged!(String);

/// Declares stored structs and enums, with public fields. An unknown field is an error, so none is dropped in silence.
/// Every field is always written, with no `skip_serializing_if`, since the packed parts tell fields by their order alone.
macro_rules! stored {
    ($($(#[$meta:meta])* $kind:ident $name:ident { $($body:tt)* })*) => {
        $($crate::stored!(@$kind $(#[$meta])* $name { $($body)* });)*
    };
    (@struct $(#[$meta:meta])* $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty),* $(,)? }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        pub struct $name { $($(#[$field_meta])* pub $field: $type),* }
    };
    (@enum $(#[$meta:meta])* $name:ident { $($variants:tt)* }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        pub enum $name { $($variants)* }
    };
}
use stored;
