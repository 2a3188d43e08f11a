//! The deployment's secret, and the keyed hashes by which stored state knows values without holding them.

use std::{collections::BTreeSet, fmt, path};

use siphasher::{sip::SipHasher24, sip128};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::read_text;
use topicdrift_model::{
    FieldId, Path,
    error::{Error, Result},
};

const VARIABLE: &str = "TOPICDRIFT_HASH_KEY";
const MAX_FILE_BYTES: u64 = 4096;
/// A shorter secret could be guessed, and then checked against the state.
const MIN_CHARACTERS: usize = 16;

/// A SipHash key. It is never stored or printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HashKey([u8; 16]);

impl fmt::Debug for HashKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("(secret)")
    }
}

impl HashKey {
    /// From `file`, else from the environment.
    pub fn read(file: Option<&path::Path>) -> Result<Option<Self>> {
        let (text, origin) = match (file, std::env::var_os(VARIABLE)) {
            (Some(file), _) => {
                let unreadable =
                    |why| Error::new(format!("cannot read {}: {why}", file.display()), "check --hash-key-file");
                (read_text(file, MAX_FILE_BYTES).map_err(unreadable)?, file.display().to_string())
            }
            (None, Some(text)) => (text.to_string_lossy().into_owned(), VARIABLE.to_owned()),
            (None, None) => return Ok(None),
        };
        if text.trim().chars().count() < MIN_CHARACTERS {
            let cause = format!("the hash key in {origin} has fewer than {MIN_CHARACTERS} characters");
            return Err(Error::new(cause, "make one with `openssl rand -hex 32`, and keep it"));
        }
        Ok(Some(Self::from_secret(text.trim())))
    }

    pub fn from_secret(secret: &str) -> Self {
        Self(sip128::SipHasher24::new().hash(secret.as_bytes()).as_bytes())
    }

    /// Digests of one `word` under two `context`s cannot be linked.
    pub fn digest(self, context: u64, word: u64) -> u64 {
        SipHasher24::new_with_key(&self.0).hash(&(u128::from(context) << 64 | u128::from(word)).to_le_bytes())
    }

    /// Tells this key from another, and reveals nothing of it.
    pub fn id(self) -> u64 {
        SipHasher24::new_with_key(&self.0).hash(b"id")
    }
}

/// Turns a value's hash into the fingerprint that is stored for it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Salt {
    /// Random for each topic, and stored with it.
    pub seed: u64,
    pub key: Option<HashKey>,
    context: u64,
}

impl Salt {
    pub fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    /// Each field is keyed apart, or a value that one field shows could be recognised in another that withholds it.
    pub fn of(self, field: &FieldId) -> Self {
        let context = |_| xxh3_64(field.path.as_str().as_bytes()) ^ field.part as u64;
        Self { context: self.key.map_or(0, context), ..self }
    }

    #[inline]
    pub fn fingerprint(self, hash: u64) -> u64 {
        self.keyed(xxh3_64_with_seed(&hash.to_le_bytes(), self.seed))
    }

    /// The key goes on last, so that it can be added to fingerprints that were stored without one.
    #[inline]
    pub fn keyed(self, unkeyed: u64) -> u64 {
        self.key.map_or(unkeyed, |key| key.digest(self.context, unkeyed))
    }

    pub fn key_id(self) -> Option<u64> {
        self.key.map(HashKey::id)
    }
}

/// The keys that `purge` has removed from one object.
#[derive(Debug, Clone, PartialEq)]
pub struct PurgedKeys {
    pub object: Path,
    pub salt: Salt,
    pub fingerprints: BTreeSet<u64>,
    /// If some were fingerprinted under a hash key that is lost, every key is withheld but these.
    pub all_but: Option<BTreeSet<String>>,
}

impl PurgedKeys {
    pub fn recognises(&self, key: &str) -> bool {
        self.fingerprints.contains(&self.salt.fingerprint(xxh3_64(key.as_bytes())))
    }

    pub fn withholds(&self, key: &str) -> bool {
        self.recognises(key) || self.all_but.as_ref().is_some_and(|kept| !kept.contains(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_file_is_trimmed_and_a_short_one_is_refused_without_being_shown() {
        let folder = tempfile::tempdir().unwrap();
        let read = |text: &str| {
            std::fs::write(folder.path().join("key"), text).unwrap();
            HashKey::read(Some(&folder.path().join("key")))
        };
        assert_eq!(read("0123456789abcdef\n").unwrap(), Some(HashKey::from_secret("0123456789abcdef")));
        let cause = read("hunter2\n").unwrap_err().cause;
        assert!(cause.contains("fewer than 16") && !cause.contains("hunter2"), "{cause}");
    }
}
