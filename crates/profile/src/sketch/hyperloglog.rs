//! HyperLogLog: an estimate of how many distinct hashes have been noted.

/// 512 registers give a standard error of 4.6%.
pub const REGISTER_BITS: u32 = 9;

#[derive(Debug, Clone, PartialEq)]
pub struct HyperLogLog(pub Box<[u8]>);

impl Default for HyperLogLog {
    fn default() -> Self {
        Self(vec![0; 1 << REGISTER_BITS].into())
    }
}

impl HyperLogLog {
    /// Takes any power of two of registers that is at least ours. The result is as if their hashes had been noted here.
    pub fn from_registers(registers: &[u8]) -> Self {
        let mut folded = Self::default();
        registers.chunks(folded.0.len()).for_each(|part| folded.merge(&Self(part.into())));
        folded
    }

    #[inline]
    pub fn note(&mut self, hash: u64) {
        let register = &mut self.0[(hash % (1 << REGISTER_BITS)) as usize];
        *register = (*register).max(hash.leading_zeros() as u8 + 1);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(ours, theirs)| *ours = (*ours).max(*theirs));
    }

    pub fn distinct(&self) -> u64 {
        let size = self.0.len() as f64;
        let harmonic: f64 = self.0.iter().map(|rank| half_to_the(*rank)).sum();
        let raw = 0.7213 / (1.0 + 1.079 / size) * size * size / harmonic;
        let unused = self.0.iter().filter(|rank| **rank == 0).count() as f64;
        (if raw <= 2.5 * size && unused > 0.0 { size * (size / unused).ln() } else { raw }).round() as u64
    }
}

/// Far quicker than `powi`.
fn half_to_the(power: u8) -> f64 {
    f64::from_bits((1023 - u64::from(power)) << 52)
}
