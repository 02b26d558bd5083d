//! How far each input that is read on demand has got in its backlog. The broker's clock follows the slowest.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use crate::event::Nanos;
use crate::server::tasks::lock;

/// For each input, the time from which it has events still to be read. `None` if it has caught up.
#[derive(Default)]
pub struct Backlogs {
    times: Mutex<Vec<Option<Nanos>>>,
    has_changed: Condvar,
}

/// One input's place among the [`Backlogs`].
#[derive(Clone)]
pub struct InputBacklog {
    all: Arc<Backlogs>,
    index: usize,
}

impl Backlogs {
    /// Until it says otherwise, the new input may have events of any time.
    pub fn add(self: &Arc<Self>) -> InputBacklog {
        let mut times = lock(&self.times);
        times.push(Some(Nanos::MIN));
        InputBacklog { all: Arc::clone(self), index: times.len() - 1 }
    }

    /// For a broker that has just been read from the store: each input has to say again how far it has got. Says whether
    /// there are any.
    pub fn reset(&self) -> bool {
        let mut times = lock(&self.times);
        times.fill(Some(Nanos::MIN));
        !times.is_empty()
    }
}

impl InputBacklog {
    pub fn get(&self) -> Option<Nanos> {
        lock(&self.all.times)[self.index]
    }

    /// Gives the slowest of all. Only a job calls it, so that the time keeps its place among the input's events.
    pub fn set(&self, time: Option<Nanos>) -> Option<Nanos> {
        let mut times = lock(&self.all.times);
        times[self.index] = time;
        self.all.has_changed.notify_all();
        slowest(&times)
    }

    /// Waits up to `max_wait` while another backlog is behind this one, whose events would only be held. Says whether
    /// the input may read on.
    pub fn wait_for_turn(&self, max_wait: Duration) -> bool {
        let is_ahead = |times: &mut Vec<Option<Nanos>>| times[self.index] > slowest(times);
        let waited = self.all.has_changed.wait_timeout_while(lock(&self.all.times), max_wait, is_ahead);
        waited.is_ok_and(|(_, result)| !result.timed_out())
    }
}

fn slowest(times: &[Option<Nanos>]) -> Option<Nanos> {
    times.iter().flatten().copied().min()
}
