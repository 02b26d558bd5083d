//! The timers of all rules, the earliest first.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::compile::RuleId;
use crate::engine::state::ids::Handle;
use crate::event::Nanos;

pub const NEVER: Nanos = Nanos::MAX;

/// A queue with fewer entries than this is not swept.
const FIRST_SWEEP: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timer {
    pub due: Nanos,
    pub rule: RuleId,
    pub target: Handle,
}

#[derive(Debug)]
pub struct TimerQueue {
    /// Windows of one length end in the order that they began, so most entries need only a plain queue.
    in_order: VecDeque<Timer>,
    out_of_order: BinaryHeap<Reverse<Timer>>,
    first_due: Nanos,
    sweep_at: usize,
}

impl Default for TimerQueue {
    fn default() -> Self {
        TimerQueue {
            in_order: VecDeque::new(),
            out_of_order: BinaryHeap::new(),
            first_due: NEVER,
            sweep_at: FIRST_SWEEP,
        }
    }
}

impl TimerQueue {
    /// [`NEVER`] if the queue is empty.
    #[inline]
    pub fn first_due(&self) -> Nanos {
        self.first_due
    }

    /// Whether an entry is due at or before `time`.
    #[inline]
    pub fn has_due(&self, time: Nanos) -> bool {
        self.first_due <= time.min(NEVER - 1)
    }

    /// The entry that `pop_due` would take.
    pub fn first(&self) -> Option<Timer> {
        match self.in_order.front() {
            Some(front) if front.due == self.first_due => Some(*front),
            _ => self.out_of_order.peek().map(|Reverse(timer)| *timer),
        }
    }

    /// An entry that will probably be taken after so many others.
    #[inline]
    pub fn upcoming(&self, after: usize) -> Option<Timer> {
        self.in_order.get(after).copied()
    }

    #[inline]
    pub fn push(&mut self, timer: Timer) {
        self.first_due = self.first_due.min(timer.due);
        match self.in_order.back() {
            Some(last) if last.due > timer.due => self.out_of_order.push(Reverse(timer)),
            _ => self.in_order.push_back(timer),
        }
    }

    #[inline]
    pub fn pop_due(&mut self, now: Nanos) -> Option<Timer> {
        if self.first_due > now {
            return None;
        }
        let timer = match self.in_order.front() {
            Some(front) if front.due == self.first_due => self.in_order.pop_front(),
            _ => self.out_of_order.pop().map(|Reverse(timer)| timer),
        };
        self.update_first_due();
        timer
    }

    /// Removes the entries that are no longer wanted, if the queue has doubled since that was last done.
    #[inline]
    pub fn sweep_if_grown(&mut self, is_wanted: impl Fn(&Timer) -> bool) {
        if self.in_order.len() + self.out_of_order.len() >= self.sweep_at {
            self.sweep(&is_wanted);
        }
    }

    #[cold]
    fn sweep(&mut self, is_wanted: &dyn Fn(&Timer) -> bool) {
        let mut timers: Vec<Timer> = std::mem::take(&mut self.in_order).into();
        timers.extend(self.out_of_order.drain().map(|Reverse(timer)| timer));
        timers.retain(is_wanted);
        // A reused id can want the same time as its last user did, and then both entries look wanted.
        timers.sort();
        timers.dedup();
        self.sweep_at = FIRST_SWEEP.max(2 * timers.len());
        self.in_order = timers.into();
        self.update_first_due();
    }

    #[inline]
    fn update_first_due(&mut self) {
        let in_order = self.in_order.front().map_or(NEVER, |timer| timer.due);
        let out_of_order = self.out_of_order.peek().map_or(NEVER, |Reverse(timer)| timer.due);
        self.first_due = in_order.min(out_of_order);
    }
}
