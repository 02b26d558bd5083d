//! One subscription's budget of work, in the steps that a [`StepBudget`](crate::compile::expr::Meter) counts.
//!
//! Each event that it is given brings an allowance, which is enough for ordinary conditions and patterns. Work beyond
//! that is a debt, which time pays off. All that are in debt share one limit and one rate, so many costly subscriptions
//! hold up the broker little more than one does.

use super::Overrun;
use crate::event::Nanos;
use crate::event::time::SECOND;

/// The allowance is this, and a step for each byte of the event.
const STEPS_PER_EVENT: u64 = 500;
const DEBT_LIMIT: u64 = 20_000_000;
const REPAID_PER_SECOND: u64 = 10_000_000;
/// A pattern does at the end of a window the work that its events paid for, so it may save this much.
const PATTERN_SAVINGS: i64 = 10_000_000;

/// The most that any budget gives for one event. It is the limit where old events are read again.
pub fn steps_for_one_event(bytes: usize) -> u64 {
    STEPS_PER_EVENT + bytes as u64 + DEBT_LIMIT + PATTERN_SAVINGS as u64
}

#[derive(Debug, Default)]
pub struct WorkBudget {
    /// Below zero it is a debt.
    balance: i64,
    max_balance: i64,
    last_used: Nanos,
}

impl WorkBudget {
    pub fn for_condition() -> WorkBudget {
        WorkBudget::default()
    }

    pub fn for_pattern() -> WorkBudget {
        WorkBudget { max_balance: PATTERN_SAVINGS, ..WorkBudget::default() }
    }

    pub fn is_in_debt(&self) -> bool {
        self.balance < 0
    }

    /// Pays for the work on an event of so many bytes, while `debtors` subscriptions are in debt. `work` is told how
    /// many steps it may take, and says how many it took, or `None` if they were too few.
    #[inline]
    pub fn spend(
        &mut self,
        bytes: usize,
        now: Nanos,
        debtors: usize,
        work: impl FnOnce(u64) -> Option<u64>,
    ) -> Result<u64, Overrun> {
        let shares = debtors.max(1) as u64;
        if self.is_in_debt() {
            let elapsed = now.saturating_sub(self.last_used).max(0) as u64;
            let repaid = elapsed / (SECOND as u64 / REPAID_PER_SECOND) / shares;
            self.balance = self.balance.saturating_add_unsigned(repaid).min(0);
        }
        self.last_used = now;
        let allowance = STEPS_PER_EVENT + bytes as u64;
        let credit = (DEBT_LIMIT / shares).saturating_add_signed(self.balance);
        let steps = work(allowance + credit).ok_or(Overrun::Work)?;
        self.balance = (self.balance + allowance as i64 - steps as i64).min(self.max_balance);
        Ok(steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many events of so many steps it lasts for, up to a million.
    fn events_until_overrun(steps: u64, gap: Nanos, debtors: usize) -> usize {
        let mut budget = WorkBudget::for_condition();
        let work = |allowed| (steps <= allowed).then_some(steps);
        (0..1_000_000).take_while(|event| budget.spend(100, event * gap, debtors, work).is_ok()).count()
    }

    #[test]
    fn ordinary_work_is_free_and_costly_work_lasts_only_at_a_low_rate() {
        assert_eq!(events_until_overrun(600, 0, 1000), 1_000_000);
        assert_eq!(events_until_overrun(100_600, 0, 1), 200);
        assert_eq!(events_until_overrun(100_600, 0, 10), 20);
        assert_eq!(events_until_overrun(100_600, SECOND / 100, 1), 1_000_000);
        assert!(events_until_overrun(100_600, SECOND / 100, 2) < 1_000);
    }
}
