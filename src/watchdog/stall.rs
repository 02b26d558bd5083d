//! Notices work that has stopped moving, for `/healthz`.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::CHECK_EVERY;

/// Work that takes no step for this long has stalled.
const STALL_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct StallDetector(Arc<Mutex<Vec<Watched>>>);

struct Watched {
    steps: Weak<AtomicU64>,
    last_count: u64,
    last_change: Instant,
}

impl StallDetector {
    /// Its thread ends when the last copy is dropped.
    pub fn start() -> StallDetector {
        let detector = StallDetector(Arc::default());
        let shared = Arc::downgrade(&detector.0);
        thread::spawn(move || {
            while let Some(watched) = shared.upgrade() {
                StallDetector(watched).check(Instant::now());
                thread::sleep(CHECK_EVERY);
            }
        });
        detector
    }

    /// A counter, to which the work adds at each step. It is watched until it is dropped.
    pub fn watch(&self) -> Arc<AtomicU64> {
        let steps = Arc::default();
        self.watched().push(Watched { steps: Arc::downgrade(&steps), last_count: 0, last_change: Instant::now() });
        steps
    }

    /// How long some work has stood still, if that is past [`STALL_LIMIT`].
    pub fn stalled_for(&self) -> Option<Duration> {
        self.check(Instant::now())
    }

    fn check(&self, now: Instant) -> Option<Duration> {
        let mut all = self.watched();
        all.retain_mut(|watched| {
            let Some(steps) = watched.steps.upgrade() else { return false };
            let count = steps.load(Ordering::Relaxed);
            if count != watched.last_count {
                watched.last_count = count;
                watched.last_change = now;
            }
            true
        });
        let longest = all.iter().map(|watched| now.saturating_duration_since(watched.last_change)).max()?;
        if longest > STALL_LIMIT { Some(longest) } else { None }
    }

    fn watched(&self) -> MutexGuard<'_, Vec<Watched>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_stalls_until_it_takes_a_step_or_ends() {
        let detector = StallDetector(Arc::default());
        let steps = detector.watch();
        let start = Instant::now();
        assert_eq!(detector.check(start), None);
        assert!(detector.check(start + 2 * STALL_LIMIT).is_some());

        steps.fetch_add(1, Ordering::Relaxed);
        assert_eq!(detector.check(start + 2 * STALL_LIMIT), None);
        assert!(detector.check(start + 4 * STALL_LIMIT).is_some());

        drop(steps);
        assert_eq!(detector.check(start + 4 * STALL_LIMIT), None);
    }
}
