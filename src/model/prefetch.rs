//! Asks the processor for memory before it is read.
//!
//! A record waits behind thousands of others between two stages, so each stage finds it gone from the cache.

use branches::{prefetch_read_data, prefetch_write_data};

const CACHE_LINE: usize = 64;

#[inline(always)]
fn prefetch_lines(start: *const u8, count: usize) {
    for line in 0..count {
        prefetch_read_data::<u8, 0>(start.wrapping_add(line * CACHE_LINE));
    }
}

#[inline(always)]
pub(crate) fn prefetch<T>(value: &T) {
    prefetch_lines(std::ptr::from_ref(value).cast(), size_of::<T>() / CACHE_LINE + 1);
}

/// Prefetches `len` bytes, however short `bytes` is. Asking for too much costs less than a loop whose end is hard to
/// foresee.
#[inline(always)]
pub(crate) fn prefetch_start(bytes: &[u8], len: usize) {
    prefetch_lines(bytes.as_ptr(), len.div_ceil(CACHE_LINE));
}

/// Prefetches memory that is about to be written. Another core may have had it last, and stores wait for their cache
/// lines one after another.
#[inline(always)]
pub(crate) fn claim<T>(start: *const T, len: usize) {
    for line in 0..len / CACHE_LINE + 1 {
        prefetch_write_data::<u8, 0>(start.cast::<u8>().wrapping_add(line * CACHE_LINE));
    }
}

/// Memory that is asked for this many records ahead has arrived when it is needed.
pub(crate) const PREFETCH_DISTANCE: usize = 8;
