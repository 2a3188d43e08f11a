//! Counts the bytes that are allocated. Unlike the resident size, that falls the moment something is dropped.

use std::{
    alloc::{GlobalAlloc, Layout},
    ffi::{c_int, c_long},
    sync::atomic::{AtomicBool, AtomicIsize, Ordering::Relaxed},
};

// For its C functions.
use mimalloc as _;

/// Threads that shared one counter would wait for each other's cache.
const STRIPES: usize = 64;

#[repr(align(64))]
struct Stripe(AtomicIsize);

static IS_ON: AtomicBool = AtomicBool::new(false);
static COUNTS: [Stripe; STRIPES] = [const { Stripe(AtomicIsize::new(0)) }; STRIPES];

/// An allocator that keeps count, once asked to.
pub struct Metered<A>(pub A);

/// Only the service pays for counting.
pub fn start_counting() {
    IS_ON.store(true, Relaxed);
}

/// Has freed memory given back at once, and in small pages. Each thread would otherwise hold about 8 MiB more.
pub fn keep_small() {
    const MI_OPTION_PURGE_DELAY: c_int = 15;
    unsafe extern "C" {
        fn mi_option_set(option: c_int, value: c_long);
    }
    // SAFETY: it sets an integer that the allocator reads whenever it frees a page.
    unsafe { mi_option_set(MI_OPTION_PURGE_DELAY, 0) };
    #[cfg(target_os = "linux")]
    {
        const PR_SET_THP_DISABLE: c_int = 41;
        unsafe extern "C" {
            fn prctl(option: c_int, ...) -> c_int;
        }
        let (on, unused): (c_long, c_long) = (1, 0);
        // SAFETY: this option takes only integers, and failing changes nothing.
        unsafe { prctl(PR_SET_THP_DISABLE, on, unused, unused, unused) };
    }
}

/// The growth since counting started.
pub fn bytes() -> u64 {
    COUNTS.iter().map(|stripe| stripe.0.load(Relaxed)).sum::<isize>().max(0) as u64
}

#[inline]
fn count(change: isize) {
    if IS_ON.load(Relaxed) {
        // Each thread has its own stack, of 2 MiB or more.
        let stack = std::ptr::from_ref(&change).addr() >> 21;
        COUNTS[stack % STRIPES].0.fetch_add(change, Relaxed);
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
