//! Which entry of the timer queue each run or key of one matcher is waiting for.

use super::queue::{NEVER, Timer, TimerQueue};
use crate::compile::RuleId;
use crate::engine::state::ids::Handle;
use crate::engine::state::slab::SideTable;
use crate::event::Nanos;
use crate::prefetch::fetch;

#[derive(Debug, PartialEq)]
struct Alarm {
    due: Nanos,
    rule: RuleId,
}

impl Default for Alarm {
    fn default() -> Self {
        // The rule of an alarm that is never due does not matter.
        Alarm { due: NEVER, rule: RuleId::FIRST }
    }
}

#[derive(Debug, Default)]
pub struct Alarms(SideTable<Handle, Alarm>);

impl Alarms {
    /// Makes sure that the target is woken at or before `timer.due`. Waking early costs only another look.
    #[inline(always)]
    pub fn set(&mut self, timer: Timer, queue: &mut TimerQueue) {
        let current = self.0.get(timer.target).map_or(NEVER, |alarm| alarm.due);
        if timer.due < current {
            *self.0.entry(timer.target) = Alarm { due: timer.due, rule: timer.rule };
            queue.push(timer);
        }
    }

    #[inline]
    pub fn is_set(&self, target: Handle) -> bool {
        self.0.get(target).is_some_and(|alarm| alarm.due != NEVER)
    }

    #[inline]
    pub fn clear(&mut self, target: Handle) {
        if let Some(alarm) = self.0.get_mut(target) {
            alarm.due = NEVER;
        }
    }

    /// A timer stays in the queue after its alarm is cleared or brought forward, and is then stale. It got there through
    /// `set`, so its target has an alarm.
    #[inline]
    pub fn is_current(&self, timer: Timer) -> bool {
        self.0[timer.target] == Alarm { due: timer.due, rule: timer.rule }
    }

    /// Clears the alarm if it is set for this timer, and says whether it was.
    #[inline]
    pub fn take(&mut self, timer: Timer) -> bool {
        let is_current = self.is_current(timer);
        if is_current {
            self.clear(timer.target);
        }
        is_current
    }

    #[inline]
    pub fn prefetch(&self, target: Handle) {
        fetch(&self.0[target]);
    }
}
