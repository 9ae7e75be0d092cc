//! Asks the processor for memory before it is read.
//!
//! Only the link index and the rendering of records do this. Each gains about 5% by it, and no other stage 2%.

use branches::prefetch_read_data;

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

/// Memory that is asked for this many records ahead has arrived when it is needed.
pub(crate) const PREFETCH_DISTANCE: usize = 8;
