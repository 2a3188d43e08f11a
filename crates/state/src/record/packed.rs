//! One value, serialised and compressed.

use std::{cell::RefCell, fmt, io::Read};

use super::{Key, Stored, damaged};
use topicdrift_model::error::{Error, Result};

const MAX_DECODED_BYTES: u64 = 1 << 30;
const COMPRESSION_LEVEL: i32 = 3;
/// Making a zstd context takes longer than compressing a small value, and one that has done a large one stays large.
const SMALL_BYTES: usize = 64 << 10;

thread_local!(static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());

#[derive(Debug, Clone)]
pub struct Packed {
    pub(super) version: u32,
    pub(super) compressed: Box<[u8]>,
}

impl Packed {
    /// `key` only names the value in an error.
    pub fn new<T: Stored>(key: Key<'_>, value: &T) -> Result<Self> {
        let failed = |why: &dyn fmt::Display| Error::new(format!("cannot encode {key}: {why}"), "report this as a bug");
        let serialised = value.encode().map_err(|why| failed(&why))?;
        // A copy, since shrinking in place can leave the allocation at the size of the input.
        let compressed = compress(&serialised).map_err(|why| failed(&why))?.as_slice().into();
        Ok(Self { version: T::VERSION, compressed })
    }

    pub fn unpack<T: Stored>(&self, key: &str) -> Result<T> {
        let mut serialised = Vec::new();
        zstd::Decoder::with_buffer(&*self.compressed)
            .and_then(|decoder| decoder.take(MAX_DECODED_BYTES).read_to_end(&mut serialised))
            .map_err(|why| damaged(key, &why))?;
        T::decode(self.version, &serialised).map_err(|why| damaged(key, &why))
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
