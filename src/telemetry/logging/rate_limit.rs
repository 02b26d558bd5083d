//! Limits how many lines are logged in each second.

use std::sync::{Mutex, PoisonError};

use crate::event::Nanos;
use crate::event::time::SECOND;

pub struct RateLimit {
    per_second: u32,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    /// Since 1970.
    second: i64,
    count: u32,
}

impl RateLimit {
    pub fn new(per_second: u32) -> RateLimit {
        RateLimit { per_second, window: Mutex::default() }
    }

    /// Counts a line, and says whether it is within the limit.
    pub fn allows(&self, now: Nanos) -> bool {
        let second = now / SECOND;
        let mut window = self.window.lock().unwrap_or_else(PoisonError::into_inner);
        if window.second != second {
            *window = Window { second, count: 0 };
        }
        window.count = window.count.saturating_add(1);
        window.count <= self.per_second
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_second_has_its_own_allowance() {
        let limit = RateLimit::new(2);
        let times = [SECOND, SECOND + 1, SECOND + 2, 2 * SECOND];
        assert_eq!(times.map(|now| limit.allows(now)), [true, true, false, true]);
    }
}
