//! Counts a field's repeating values without examining them, so that each is examined once in a window.

use rustc_hash::FxHashMap;

use super::field::Scalar;
use crate::sketch::Tally;
use topicdrift_decode::Text;
use topicdrift_model::Position;

/// Further values are examined as they come. The result is the same either way.
const MAX_VALUES: usize = 256;
const MAX_TEXT_BYTES: usize = 200;

#[derive(Debug, Clone, Default)]
pub struct Memo {
    values: FxHashMap<u64, (Tally, Scalar<Box<str>>)>,
    /// Misses count up and hits down. A field that mostly misses stops looking.
    futility: u32,
}

impl Memo {
    /// Returns whether the value was counted here.
    #[inline(always)]
    pub fn count(&mut self, hash: u64, scalar: Scalar<Text<'_>>, at: Position) -> bool {
        if self.futility > MAX_VALUES as u32 {
            return false;
        }
        if let Some((tally, _)) = self.values.get_mut(&hash) {
            tally.add(at);
            self.futility = self.futility.saturating_sub(1);
            return true;
        }
        self.admit(hash, scalar, at)
    }

    #[inline(never)]
    fn admit(&mut self, hash: u64, scalar: Scalar<Text<'_>>, at: Position) -> bool {
        self.futility += 1;
        let fits = self.values.len() < MAX_VALUES
            && !matches!(scalar, Scalar::Text(text) if text.bytes().len() > MAX_TEXT_BYTES);
        if fits {
            self.values.insert(hash, (Tally::one(at), scalar.map_text(|text| text.as_str().into())));
        }
        fits
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, Tally, Scalar<Text<'_>>)> {
        self.values.iter().map(|(hash, (tally, scalar))| (*hash, *tally, scalar.map_text(|text| Text::from(&**text))))
    }
}
