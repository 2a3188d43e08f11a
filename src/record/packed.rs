//! One value, serialised and compressed.

use std::{cell::RefCell, fmt, io::Read};

use serde::{Serialize, de::DeserializeOwned};

use super::{Key, damaged};
use crate::error::{Error, Result};

const MAX_DECODED_BYTES: u64 = 1 << 30;
const COMPRESSION_LEVEL: i32 = 3;
/// Making a zstd context takes longer than compressing a small value, and one that has done a large one stays large.
const SMALL_BYTES: usize = 64 << 10;

thread_local!(static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());

#[derive(Debug, Clone)]
pub struct Packed(pub(super) Box<[u8]>);

impl Packed {
    /// `key` only names the value in an error.
    pub fn new<T: Serialize>(key: Key<'_>, value: &T) -> Result<Self> {
        let failed = |why: &dyn fmt::Display| Error::new(format!("cannot encode {key}: {why}"), "report this as a bug");
        let serialised = rmp_serde::to_vec_named(value).map_err(|why| failed(&why))?;
        // A copy, since shrinking in place can leave the allocation at the size of the input.
        Ok(Self(compress(&serialised).map_err(|why| failed(&why))?.as_slice().into()))
    }

    pub fn unpack<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let mut serialised = Vec::new();
        zstd::Decoder::with_buffer(&*self.0)
            .and_then(|decoder| decoder.take(MAX_DECODED_BYTES).read_to_end(&mut serialised))
            .map_err(|why| damaged(key, &why))?;
        rmp_serde::from_slice(&serialised).map_err(|why| damaged(key, &why))
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

fn compress(bytes: &[u8]) -> std::io::Result<Vec<u8>> {
    if bytes.len() > SMALL_BYTES {
        return zstd::bulk::compress(bytes, COMPRESSION_LEVEL);
    }
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(COMPRESSION_LEVEL)?;
        compressor.compress(bytes)
    })
}
