//! Packs the parts of a topic's state that grow with its fields, and that are used only about once a window.
//!
//! They are packed in their stored form, so a topic that was packed goes on exactly as one that was restored, and saving it
//! only copies bytes. That form is postcard, since field names would make it several times as large and as slow.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, de::DeserializeOwned};

use crate::convert::Convert;
use topicdrift_engine::TopicState;
use topicdrift_model::Packable;

const COMPRESSION_LEVEL: i32 = 1;

/// What has not been used since the last call costs nothing.
pub fn pack(state: &mut TopicState) {
    let (baseline, trail) = (&mut state.baseline, &mut state.trail);
    baseline.segments.values_mut().chain([&mut baseline.whole]).for_each(|scope| pack_part(&mut scope.fields));
    pack_part(&mut baseline.records);
    trail.calendar.summaries().for_each(|summary| pack_part(&mut summary.fields));
    pack_part(&mut trail.ledger.fields);
    pack_part(&mut trail.ledger.days);
}

fn pack_part<T: Convert<Stored: Serialize + DeserializeOwned>>(part: &mut Packable<T>) {
    let write = |value: &T| {
        zstd::bulk::compress(&encode(&value.store()), COMPRESSION_LEVEL).expect("any bytes can be compressed")
    };
    part.pack(write, |packed| T::load(decode(&inflate(packed))));
}

fn encode(stored: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(stored, Vec::new()).expect("stored types can be encoded")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    postcard::from_bytes(bytes).expect("a stored type writes every field, and reads it back by its order alone")
}

fn inflate(packed: &[u8]) -> Vec<u8> {
    let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().unwrap_or_default();
    zstd::bulk::decompress(packed, size as usize).expect("we compressed it")
}

/// A part that is stored as one string of postcard bytes. A format for people to read gets its fields by name.
pub enum Compact<T> {
    Value(T),
    /// Only on its way out: whatever is read is decoded at once, so that damage is found then.
    Encoded(Vec<u8>),
}

impl<T> From<T> for Compact<T> {
    fn from(value: T) -> Self {
        Self::Value(value)
    }
}

impl<T: Serialize + DeserializeOwned> Serialize for Compact<T> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match (self, out.is_human_readable()) {
            (Self::Value(value), false) => out.serialize_bytes(&encode(value)),
            (Self::Encoded(bytes), false) => out.serialize_bytes(bytes),
            (Self::Value(value), true) => value.serialize(out),
            (Self::Encoded(bytes), true) => decode::<T>(bytes).serialize(out),
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Compact<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match postcard::take_from_bytes(<&[u8]>::deserialize(input)?).map_err(de::Error::custom)? {
            (value, []) => Ok(Self::Value(value)),
            (_, rest) => Err(de::Error::custom(format_args!("a part has {} bytes too many", rest.len()))),
        }
    }
}

impl<T: Convert<Stored: DeserializeOwned>> Convert for Packable<T> {
    type Stored = Compact<T::Stored>;

    /// Leaves it packed, if it is.
    fn store(&self) -> Self::Stored {
        self.packed().map_or_else(|| Compact::Value(T::store(self)), |packed| Compact::Encoded(inflate(packed)))
    }

    fn load(stored: Self::Stored) -> Self {
        match stored {
            Compact::Value(value) => T::load(value).into(),
            Compact::Encoded(bytes) => T::load(decode(&bytes)).into(),
        }
    }
}
