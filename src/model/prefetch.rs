//! Asks the processor for memory before it is read.
//!
//! Only linking and rendering do this. Each makes a run 2 to 7% shorter by it, and no other stage would gain 2%.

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

/// Prefetches a value that is about to be written, and that another core may have had last.
#[inline(always)]
pub(crate) fn claim<T>(value: &T) {
    for line in 0..size_of::<T>() / CACHE_LINE + 1 {
        prefetch_write_data::<u8, 0>(std::ptr::from_ref(value).cast::<u8>().wrapping_add(line * CACHE_LINE));
    }
}

/// Memory that is asked for this many records ahead has arrived when it is needed.
pub(crate) const PREFETCH_DISTANCE: usize = 8;
