//! The state that a series has only now and then, which takes no memory while it is empty.

use std::ops::{Deref, DerefMut};

use super::{Alarm, Episode, Onset, Point, Settling};

#[derive(Debug, Clone)]
pub struct RareState {
    /// Readings that are too light to be a point yet.
    pub carried: Option<Point>,
    pub onset: Option<Onset>,
    pub alarm: Option<Box<Alarm>>,
    pub episodes: Vec<Episode>,
    pub settling: Option<Settling>,
}

static EMPTY: RareState = RareState { carried: None, onset: None, alarm: None, episodes: Vec::new(), settling: None };

/// Dereferences to a [`RareState`], which is allocated on the first mutable access. So on paths that every block
/// takes, test before writing.
#[derive(Debug, Clone, Default)]
pub struct Rare(Option<Box<RareState>>);

impl Rare {
    pub fn new(state: RareState) -> Self {
        let mut rare = Self(Some(Box::new(state)));
        rare.free_if_empty();
        rare
    }

    pub fn free_if_empty(&mut self) {
        self.0.take_if(|state| {
            matches!(
                &**state,
                RareState { carried: None, onset: None, alarm: None, episodes, settling: None }
                    if episodes.is_empty()
            )
        });
    }

    /// The state, if it has been allocated.
    pub fn existing(&mut self) -> Option<&mut RareState> {
        self.0.as_deref_mut()
    }
}

impl Deref for Rare {
    type Target = RareState;

    fn deref(&self) -> &RareState {
        self.0.as_deref().unwrap_or(&EMPTY)
    }
}

impl DerefMut for Rare {
    fn deref_mut(&mut self) -> &mut RareState {
        self.0.get_or_insert_with(|| Box::new(EMPTY.clone()))
    }
}
