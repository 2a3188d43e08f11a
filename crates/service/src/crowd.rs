//! Decides, for all shards of a replica, whether its topics are too many to stay open and must be read in rotation.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tracing::info;

use crate::heap;
use topicdrift_model::lock::lock;

/// Of the topics' share of the memory budget, for each field that stays open. One with many values
/// takes about that much while it is being learned.
const FIELD_BYTES: u64 = 100 << 10;
/// Of that share, for each visit under way.
const VISIT_BYTES: u64 = 64 << 20;
/// No topic counts for more than this share of the limit, so a few wide ones do not delay the rest.
const MAX_SHARE: usize = 16;

/// What one shard has.
#[derive(Debug, Clone, Copy, Default)]
struct Load {
    fields: usize,
    /// Topics whose fields are counted there, and those whose fields have yet to be seen.
    known: usize,
    unknown: usize,
    packed_bytes: usize,
}

#[derive(Debug, Default)]
struct Tally {
    loads: BTreeMap<i32, Load>,
    is_rotating: bool,
}

impl Tally {
    /// Unread topics are taken to be like the rest. Waiting to see would fill the memory before the rotation began.
    fn expected_fields(&self) -> usize {
        let sum = |part: fn(&Load) -> usize| self.loads.values().map(part).sum::<usize>();
        let fields = sum(|load| load.fields);
        fields + fields * sum(|load| load.unknown) / sum(|load| load.known).max(1)
    }
}

pub struct Crowd {
    max_fields: AtomicUsize,
    visits: usize,
    tally: Mutex<Tally>,
    /// Asked for between batches, and so kept outside the lock.
    packed_bytes: AtomicUsize,
}

impl Crowd {
    pub fn within(share: u64) -> Self {
        Self {
            max_fields: ((share / FIELD_BYTES) as usize).into(),
            visits: (share / VISIT_BYTES) as usize,
            tally: Mutex::default(),
            packed_bytes: 0.into(),
        }
    }

    /// With room for one visit at a time.
    #[cfg(any(test, feature = "faults"))]
    pub fn simulated() -> Self {
        let crowd = Self::within(VISIT_BYTES);
        crowd.force_rotation(false);
        crowd
    }

    #[cfg(any(test, feature = "faults"))]
    pub fn force_rotation(&self, is_on: bool) {
        self.max_fields.store(if is_on { 0 } else { usize::MAX / 8 }, Relaxed);
    }

    /// Takes the number of fields in each of a shard's topics where it is known, and the size of their compressed
    /// states. In rotation, gives how many of them it may visit at once.
    pub fn report(
        &self,
        shard: i32,
        topics: impl Iterator<Item = Option<usize>>,
        packed_bytes: usize,
    ) -> Option<usize> {
        let limit = self.max_fields.load(Relaxed);
        let mut load = Load { packed_bytes, ..Load::default() };
        for fields in topics {
            load.fields += fields.unwrap_or(0).min(limit / MAX_SHARE);
            *if fields.is_some() { &mut load.known } else { &mut load.unknown } += 1;
        }
        let mut tally = lock(&self.tally);
        tally.loads.insert(shard, load);
        let total = tally.expected_fields();
        let is_rotating = limit == 0 || total > if tally.is_rotating { limit / 5 * 4 } else { limit };
        match (std::mem::replace(&mut tally.is_rotating, is_rotating), is_rotating) {
            (false, true) => {
                info!(
                    "reading topics in rotation, as they have over {limit} fields; a larger --max-memory keeps more open"
                );
                heap::keep_small();
            }
            (true, false) => info!("keeping every topic open again"),
            _ => {}
        }
        let packed = tally.loads.values().map(|load| load.packed_bytes).sum();
        self.packed_bytes.store(if is_rotating { packed } else { 0 }, Relaxed);
        is_rotating.then(|| (self.visits / tally.loads.len()).max(1))
    }

    pub fn leave(&self, shard: i32) {
        lock(&self.tally).loads.remove(&shard);
    }

    /// In rotation, what the states of all topics take.
    pub fn packed_bytes(&self) -> u64 {
        self.packed_bytes.load(Relaxed) as u64
    }
}

#[cfg(test)]
mod tests {
    use std::iter::repeat_n;

    use super::*;

    #[test]
    fn rotation_begins_past_the_limit_and_ends_well_under_it() {
        let crowd = Crowd::within(1 << 30);
        assert_eq!(crowd.report(0, repeat_n(Some(200), 26), 0), None);
        let visits = [26, 27, 20, 15].map(|topics| crowd.report(1, repeat_n(Some(200), topics), 0));
        assert_eq!(visits, [None, Some(8), Some(8), None]);
    }

    #[test]
    fn unread_topics_count_as_much_as_the_rest_and_empty_ones_as_nothing() {
        let with_others = |fields| Crowd::within(1 << 30).report(0, repeat_n(fields, 99).chain([Some(200)]), 0);
        assert_eq!([None, Some(0)].map(with_others), [Some(16), None]);
    }

    #[test]
    fn a_few_very_wide_topics_start_no_rotation() {
        assert_eq!(Crowd::within(1 << 30).report(0, repeat_n(Some(20_000), MAX_SHARE), 0), None);
    }
}
