//! The memory that all subscriptions share: for conditions, patterns and their attempts, and events that wait to be acknowledged.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// So much of each reservation is not counted. The limits on subscriptions and on connections bound that part.
const FREE: usize = 4 << 10;
/// The last quarter of the pool is kept for reservations up to this size, so that large ones cannot starve them.
const SMALL: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct MemoryPool {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// A part of the pool, which goes back to it when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    pool: MemoryPool,
    bytes: usize,
}

impl MemoryPool {
    pub fn new(limit: usize) -> MemoryPool {
        MemoryPool { used: Arc::default(), limit }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    /// It is counted even if that takes the pool past its limit.
    pub fn reserve(&self, bytes: usize) -> Reservation {
        let mut reservation = Reservation { pool: self.clone(), bytes: 0 };
        reservation.resize(bytes);
        reservation
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.reserve(0);
        reservation.try_resize(bytes).then_some(reservation)
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn pool(&self) -> &MemoryPool {
        &self.pool
    }

    /// As with [`MemoryPool::reserve`], it cannot fail.
    pub fn resize(&mut self, bytes: usize) {
        let before = self.bytes.saturating_sub(FREE);
        let after = bytes.saturating_sub(FREE);
        if after > before {
            self.pool.used.fetch_add(after - before, Ordering::Relaxed);
        } else if after < before {
            self.pool.used.fetch_sub(before - after, Ordering::Relaxed);
        }
        self.bytes = bytes;
    }

    /// Says whether there was room. If not, it stays as it was.
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let before = self.bytes;
        self.resize(bytes);
        let limit = if bytes <= SMALL { self.pool.limit } else { self.pool.limit / 4 * 3 };
        let fits = bytes <= before.max(FREE) || self.pool.used() <= limit;
        if !fits {
            self.resize(before);
        }
        fits
    }

    pub fn try_grow(&mut self, bytes: usize) -> bool {
        self.try_resize(self.bytes + bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_reservations_leave_room_for_small_ones_and_the_smallest_always_fit() {
        let pool = MemoryPool::new(4 << 20);
        let large: Vec<_> = std::iter::from_fn(|| pool.try_reserve(1 << 20)).collect();
        let small: Vec<_> = std::iter::from_fn(|| pool.try_reserve(SMALL)).collect();
        assert_eq!((large.len(), small.len()), (3, 17));
        assert!(pool.try_reserve(FREE).is_some());
        drop((large, small));
        assert_eq!(pool.used(), 0);
    }
}
