//! Asks the processor to bring memory into its cache, and does not wait for it.

const CACHE_LINE: usize = 64;
/// How far ahead of a walk through a list its memory is asked for.
const BYTES_AHEAD: usize = 768;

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

#[inline]
pub fn fetch<T>(record: &T) {
    for offset in [0, size_of::<T>() / 2, size_of::<T>() - 1].into_iter().take(size_of::<T>().div_ceil(24)) {
        fetch_at(std::ptr::from_ref(record).cast::<i8>().wrapping_add(offset));
    }
}

/// For a walk that has got to `index` in a list that is not in the cache.
#[inline]
pub fn fetch_beyond<T>(list: &[T], index: usize) {
    fetch_at(list.as_ptr().wrapping_add(index).cast::<i8>().wrapping_add(BYTES_AHEAD));
}

/// Guesses where an event's text lies among that of many, from their mean length.
#[derive(Clone, Copy)]
pub struct TextPace {
    bytes_to_256_events: usize,
}

impl TextPace {
    pub fn new(text: &str, events: usize) -> TextPace {
        TextPace { bytes_to_256_events: 256 * text.len() / events.max(1) }
    }

    #[inline]
    pub fn fetch_beyond(self, text: &str, event: usize) {
        for line in 0..=(self.bytes_to_256_events / 256 / CACHE_LINE).min(3) {
            fetch_beyond(text.as_bytes(), event * self.bytes_to_256_events / 256 + line * CACHE_LINE);
        }
    }
}
