//! When each run next needs a look: for a timer, or for the end of a window.
//!
//! Entries are never withdrawn. One that its run no longer wants is passed over when its time
//! comes, or swept out once such entries could be half of all.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use crate::compile::RuleId;
use crate::event::Nanos;
use crate::prefetch::fetch;

pub const NEVER: Nanos = Nanos::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wake {
    pub due: Nanos,
    pub rule: RuleId,
    /// A run, or the key of a rule that defers its search.
    pub sleeper: u32,
}

#[derive(Debug)]
pub struct Agenda {
    /// Windows of one length end in the order that they began, so most entries need only a queue.
    in_order: VecDeque<Wake>,
    others: BinaryHeap<Reverse<Wake>>,
    first: Nanos,
    sweep_at: usize,
}

const FIRST_SWEEP: usize = 1 << 16;

impl Default for Agenda {
    fn default() -> Self {
        Agenda { in_order: VecDeque::new(), others: BinaryHeap::new(), first: NEVER, sweep_at: FIRST_SWEEP }
    }
}

impl Agenda {
    #[inline]
    pub fn first_due(&self) -> Nanos {
        self.first
    }

    /// An entry that will probably be taken after so many others.
    #[inline]
    pub fn upcoming(&self, after: usize) -> Option<Wake> {
        self.in_order.get(after).copied()
    }

    #[inline]
    pub fn add(&mut self, wake: Wake) {
        self.first = self.first.min(wake.due);
        match self.in_order.back() {
            Some(last) if last.due > wake.due => self.others.push(Reverse(wake)),
            _ => self.in_order.push_back(wake),
        }
    }

    #[inline]
    pub fn take_due(&mut self, now: Nanos) -> Option<Wake> {
        if self.first > now {
            return None;
        }
        let wake = match self.in_order.front() {
            Some(front) if front.due == self.first => self.in_order.pop_front(),
            _ => self.others.pop().map(|Reverse(wake)| wake),
        };
        self.find_first();
        wake
    }

    #[inline]
    pub fn sweep_if_grown(&mut self, wanted: impl Fn(&Wake) -> bool) {
        if self.in_order.len() + self.others.len() >= self.sweep_at {
            self.sweep(&wanted);
        }
    }

    #[cold]
    fn sweep(&mut self, wanted: &dyn Fn(&Wake) -> bool) {
        // A reused run can want the same time as its forerunner, which would keep both entries.
        let mut wakes: Vec<Wake> = std::mem::take(&mut self.in_order).into();
        wakes.extend(self.others.drain().map(|Reverse(wake)| wake));
        wakes.retain(wanted);
        wakes.sort();
        wakes.dedup();
        self.sweep_at = FIRST_SWEEP.max(2 * wakes.len());
        self.in_order = wakes.into();
        self.find_first();
    }

    #[inline]
    fn find_first(&mut self) {
        let queued = self.in_order.front().map_or(NEVER, |wake| wake.due);
        self.first = queued.min(self.others.peek().map_or(NEVER, |Reverse(wake)| wake.due));
    }
}

/// For each sleeper of one store, when its entry is due, and whose it is.
#[derive(Debug, Default)]
pub struct Alarms(Vec<(Nanos, RuleId)>);

impl Alarms {
    /// Makes sure of an entry at or before `wake.due`. Waking early costs only another look.
    #[inline]
    pub fn set(&mut self, wake: Wake, agenda: &mut Agenda) {
        let index = wake.sleeper as usize;
        if wake.due < self.0.get(index).map_or(NEVER, |&(due, _)| due) {
            if self.0.len() <= index {
                self.0.resize(index + 1, (NEVER, 0));
            }
            self.0[index] = (wake.due, wake.rule);
            agenda.add(wake);
        }
    }

    #[inline]
    pub fn clear(&mut self, sleeper: u32) {
        if let Some((due, _)) = self.0.get_mut(sleeper as usize) {
            *due = NEVER;
        }
    }

    #[inline]
    pub fn fetch(&self, sleeper: u32) {
        fetch(&self.0[sleeper as usize]);
    }

    #[inline]
    pub fn is_set(&self, wake: Wake) -> bool {
        self.0[wake.sleeper as usize] == (wake.due, wake.rule)
    }
}
