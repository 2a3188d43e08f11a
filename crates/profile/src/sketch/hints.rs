//! Speeds up the search of a sorted list by remembering where each key was last found.

/// A shorter list is searched as quickly without.
const WORTHWHILE: usize = 8;
const SLOTS: usize = 512;

#[derive(Debug, Clone, Default)]
pub struct Hints(Option<Box<[u16; SLOTS]>>);

impl Hints {
    /// Like a binary search for `key`. `slot` is any number that depends only on the key.
    #[inline(always)]
    pub fn find<T, K: Ord>(
        &mut self,
        sorted: &[T],
        key: K,
        slot: usize,
        key_of: impl Fn(&T) -> K,
    ) -> Result<usize, usize> {
        if let Some(hints) = &self.0 {
            let hinted = usize::from(hints[slot % SLOTS]);
            if sorted.get(hinted).is_some_and(|item| key_of(item) == key) {
                return Ok(hinted);
            }
        }
        let index = sorted.binary_search_by_key(&key, key_of)?;
        if sorted.len() >= WORTHWHILE {
            self.note(slot, index);
        }
        Ok(index)
    }

    #[cold]
    fn note(&mut self, slot: usize, index: usize) {
        self.0.get_or_insert_with(|| Box::new([0; SLOTS]))[slot % SLOTS] = index as u16;
    }
}

/// Hints are no part of a sketch's value.
impl PartialEq for Hints {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
