//! Decides which records a sample keeps: those of least priority that fit its limits.

use std::collections::BinaryHeap;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub records: usize,
    pub bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub priority: u64,
    pub size: u32,
    pub identity: u32,
}

#[derive(Debug, Clone)]
pub struct Reservoir {
    heap: BinaryHeap<Entry>,
    bytes: usize,
    /// It holds the records whose priority is less than this.
    pub threshold: u64,
}

impl Default for Reservoir {
    fn default() -> Self {
        Self { heap: BinaryHeap::new(), bytes: 0, threshold: u64::MAX }
    }
}

impl Reservoir {
    pub fn has_room_for(&self, size: usize, limits: Limits) -> bool {
        self.heap.len() < limits.records && self.bytes + size <= limits.bytes
    }

    pub fn identities(&self) -> impl ExactSizeIterator<Item = u32> {
        self.heap.iter().map(|entry| entry.identity)
    }

    pub fn offer(&mut self, entry: Entry, limits: Limits) {
        if entry.priority < self.threshold {
            self.heap.push(entry);
            self.bytes += entry.size as usize;
            self.trim(limits);
        }
    }

    pub fn trim(&mut self, limits: Limits) {
        while (self.heap.len() > limits.records || self.bytes > limits.bytes)
            && let Some(Entry { priority, size, .. }) = self.heap.pop()
        {
            (self.threshold, self.bytes) = (priority, self.bytes - size as usize);
        }
    }
}
