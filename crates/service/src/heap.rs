//! Counts the bytes that are allocated, in all and for each topic. The memory budget goes by this count and not by the
//! resident size, which does not fall when something is dropped and cannot be split by topic.

use std::{
    alloc::{GlobalAlloc, Layout},
    cell::Cell,
    rc::Rc,
    sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::Relaxed},
};

/// The total is spread over this many counters, since threads that shared one would contend for its cache line.
const STRIPES: usize = 32;

#[repr(align(64))]
struct Stripe(AtomicIsize);

static IS_ON: AtomicBool = AtomicBool::new(false);
static TOTAL: [Stripe; STRIPES] = [const { Stripe(AtomicIsize::new(0)) }; STRIPES];
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static STRIPE: usize = THREADS.fetch_add(1, Relaxed) % STRIPES;
    /// What this thread has allocated, less what it has freed.
    static ON_THREAD: Cell<isize> = const { Cell::new(0) };
}

/// An allocator that keeps count, once asked to.
pub struct Metered<A>(pub A);

/// Only the service pays for counting.
pub(crate) fn start_counting() {
    IS_ON.store(true, Relaxed);
}

/// With transparent huge pages, each of librdkafka's many threads would hold 2 MiB, however little it allocates.
pub(crate) fn avoid_huge_pages() {
    #[cfg(target_os = "linux")]
    {
        let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
        // SAFETY: this option takes only integers, and failing changes nothing.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) };
    }
}

/// Has freed memory given back to the system at once, which costs page faults when it is needed again.
pub(crate) fn purge_eagerly() {
    // SAFETY: it sets an integer that the allocator reads whenever it frees a page.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_purge_delay, 0) };
}

/// The growth of the whole process since counting started.
pub(crate) fn bytes() -> u64 {
    TOTAL.iter().map(|stripe| stripe.0.load(Relaxed)).sum::<isize>().max(0) as u64
}

/// One topic's part of the count. Clones share it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Account(Rc<Cell<isize>>);

impl Account {
    /// Adds what `work` allocates, less what it frees. Whatever `work` returns must be dropped under this account too.
    #[inline]
    pub fn charge<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = ON_THREAD.get();
        let outcome = work();
        self.0.set(self.0.get() + (ON_THREAD.get() - before));
        outcome
    }

    pub fn bytes(&self) -> usize {
        self.0.get().max(0) as usize
    }
}

#[inline]
fn count(change: isize) {
    if IS_ON.load(Relaxed) {
        ON_THREAD.set(ON_THREAD.get() + change);
        STRIPE.with(|stripe| TOTAL[*stripe].0.fetch_add(change, Relaxed));
    }
}

// SAFETY: every call is passed on unchanged, and counting allocates nothing.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Metered<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        unsafe { self.0.dealloc(pointer, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        unsafe { self.0.realloc(pointer, layout, size) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[global_allocator]
    static ALLOCATOR: Metered<std::alloc::System> = Metered(std::alloc::System);

    #[test]
    fn an_account_holds_what_was_allocated_under_it_and_not_yet_freed() {
        start_counting();
        let (one, other) = (Account::default(), Account::default());
        let mut kept = one.charge(|| Vec::<u8>::with_capacity(1_000));
        other.charge(|| drop(vec![1_u8; 5_000]));
        one.charge(|| kept.reserve_exact(3_000));
        assert_eq!((one.bytes(), other.bytes()), (3_000, 0));
        one.charge(|| drop(kept));
        assert_eq!(one.bytes(), 0);
    }
}
