//! Asks the processor to bring memory into its cache, and does not wait for it.

const CACHE_LINE: usize = 64;
/// How far ahead of a walk through a list its memory is asked for.
const BYTES_AHEAD: usize = 1536;

#[inline]
fn fetch_at(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction. It reads nothing, so any address will do.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Fetches the start of a record. A larger one may span cache lines, so its middle and its end are fetched too.
#[inline]
pub fn fetch<T>(record: &T) {
    let start = std::ptr::from_ref(record).cast::<i8>();
    let size = size_of::<T>();
    fetch_at(start);
    if size > 24 {
        fetch_at(start.wrapping_add(size / 2));
    }
    if size > 48 {
        fetch_at(start.wrapping_add(size - 1));
    }
}

/// Fetches the part of a list that lies a little after `index`, for a caller that reads the list in order.
#[inline]
pub fn fetch_beyond<T>(list: &[T], index: usize) {
    fetch_at(list.as_ptr().wrapping_add(index).cast::<i8>().wrapping_add(BYTES_AHEAD));
}

/// The same for a list that is being appended to, and that another processor was the last to read.
#[inline]
pub fn fetch_to_append<T>(list: &[T]) {
    let address = list.as_ptr_range().end.cast::<i8>().wrapping_add(BYTES_AHEAD);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it reads nothing, and a processor that lacks the instruction takes it as one that does nothing.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
    #[cfg(not(target_arch = "x86_64"))]
    fetch_at(address);
}

/// Fetches one row's worth of a table with `width` items in a row, but at most four cache lines.
#[inline]
pub fn fetch_row_beyond<T>(list: &[T], index: usize, width: usize) {
    let per_line = (CACHE_LINE / size_of::<T>()).max(1);
    for offset in (0..width).step_by(per_line).take(4) {
        fetch_beyond(list, index + offset);
    }
}

/// Estimates where an event's text lies in that of a batch, from the events' mean length.
#[derive(Clone, Copy)]
pub struct TextPrefetcher {
    bytes_per_256_events: usize,
}

impl TextPrefetcher {
    pub fn new(text: &str, events: usize) -> TextPrefetcher {
        TextPrefetcher { bytes_per_256_events: 256 * text.len() / events.max(1) }
    }

    /// Fetches about one event's worth of the text after this event's, but at most four cache lines.
    #[inline]
    pub fn fetch_beyond(self, text: &str, event: usize) {
        for line in 0..=(self.bytes_per_256_events / 256 / CACHE_LINE).min(3) {
            fetch_beyond(text.as_bytes(), event * self.bytes_per_256_events / 256 + line * CACHE_LINE);
        }
    }
}
