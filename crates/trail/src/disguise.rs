//! Keys the hashes that a day's summary counts distinct values by, so that they confirm no guess at a value.
//!
//! A busy window brings only its HyperLogLog registers, whose hashes can no longer be keyed one by one. So the registers
//! are shuffled instead, and a single hash is replaced by one that falls into its shuffled register with the same rank.

use topicdrift_config::Salt;
use topicdrift_model::FieldId;
use topicdrift_profile::sketch::{HyperLogLog, REGISTER_BITS};

/// A register's number is split into a low part of this many bits, and a high part of no more.
const LOW_BITS: u32 = REGISTER_BITS.div_ceil(2);
const ROUNDS: usize = 4;

pub struct Disguise {
    salt: Salt,
    /// The round functions of a Feistel network, which makes a permutation out of any.
    rounds: [[u8; 1 << LOW_BITS]; ROUNDS],
}

impl Disguise {
    /// `None` if there is no hash key.
    pub fn of(field: &FieldId, salt: Salt) -> Option<Self> {
        let salt = salt.key.map(|_| salt.of(field))?;
        let mut rounds = [[0; 1 << LOW_BITS]; ROUNDS];
        for (bytes, counter) in rounds.as_flattened_mut().chunks_mut(8).zip(0..) {
            bytes.copy_from_slice(&salt.keyed(counter).to_le_bytes());
        }
        Some(Self { salt, rounds })
    }

    fn register(&self, index: usize) -> usize {
        let (mut high, mut low) = (index >> LOW_BITS, index % (1 << LOW_BITS));
        for pair in self.rounds.chunks(2) {
            high ^= usize::from(pair[0][low]) % (1 << (REGISTER_BITS - LOW_BITS));
            low ^= usize::from(pair[1][high]) % (1 << LOW_BITS);
        }
        high << LOW_BITS | low
    }

    pub fn hash(&self, hash: u64) -> u64 {
        let same_rank = (self.salt.keyed(hash) | 1 << 63) >> hash.leading_zeros().min(63);
        same_rank >> REGISTER_BITS << REGISTER_BITS | self.register(hash as usize % (1 << REGISTER_BITS)) as u64
    }

    pub fn registers(&self, plain: &HyperLogLog) -> HyperLogLog {
        let mut shuffled = HyperLogLog::default();
        plain.0.iter().enumerate().for_each(|(index, rank)| shuffled.0[self.register(index)] = *rank);
        shuffled
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use topicdrift_config::HashKey;
    use topicdrift_model::Path;
    use topicdrift_profile::sketch::scramble;

    #[test]
    fn disguised_hashes_fill_the_registers_that_shuffling_gives() {
        let mut salt = Salt::default();
        salt.key = Some(HashKey::from_secret("a"));
        let disguise = Disguise::of(&FieldId::value(Path::root()), salt).unwrap();
        let (mut plain, mut disguised) = (HyperLogLog::default(), HyperLogLog::default());
        for hash in (0..5000).map(scramble) {
            plain.note(hash);
            disguised.note(disguise.hash(hash));
        }
        assert!(disguise.registers(&plain) == disguised && disguised != plain);
        assert_eq!(disguised.distinct(), plain.distinct());
    }
}
