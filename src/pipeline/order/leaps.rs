//! Notices one input's leaps ahead in time. A *wild* stamp is in the future, and over a year ahead of the events before
//! and after it. It is set aside. A shorter leap, or one within the past, may be a real gap, and is only warned of.

use super::watermark::NEVER;
use crate::codec::{Problem, ProblemKind, Row, Warning};
use crate::event::Nanos;
use crate::event::time::{DAY, format_time};
use crate::help::{Setting, help};

const YEAR: Nanos = 366 * DAY;
/// Monthly records are nearer than this.
const SHORTEST_LEAP: Nanos = 45 * DAY;
/// A wrong zone puts a stamp no further than this ahead of the wall clock.
const NEAR_FUTURE: Nanos = DAY;

/// An event that may be wild. It waits in the queue, and does not move the watermark, until the next one shows.
pub struct Unconfirmed {
    /// Its `line` is as the consumer left it.
    pub row: Row,
    pub sender: String,
    /// What is reported if it is wild.
    pub problem: Problem,
}

pub struct Leaps {
    first: Nanos,
    /// The latest event and the time before it, while no other event is near it.
    lone: Option<(Row, Nanos)>,
    pub unconfirmed: Option<Box<Unconfirmed>>,
}

impl Default for Leaps {
    fn default() -> Leaps {
        Leaps { first: NEVER, lone: None, unconfirmed: None }
    }
}

impl Leaps {
    /// Whether events from `first` to `last`, in order, have no leap. `latest` is the time that came before them.
    #[inline]
    pub fn has_none(&self, first: Nanos, last: Nanos, latest: Nanos) -> bool {
        self.unconfirmed.is_none() && latest != NEVER && last.saturating_sub(latest.min(first)) < SHORTEST_LEAP
    }

    /// Takes note of an accepted event. A leap counts only if it is longer than all the input before it.
    #[inline]
    pub fn observe(&mut self, row: &Row, latest: Nanos) {
        if self.first == NEVER {
            self.first = row.time;
        }
        let gap = row.time.saturating_sub(latest);
        if latest != NEVER && gap >= SHORTEST_LEAP && gap > latest.saturating_sub(self.first) {
            self.lone = Some((*row, latest));
        } else if gap > -SHORTEST_LEAP {
            self.lone = None;
        }
    }

    /// Warns of the latest event if it has leapt, and nothing has followed it there. A leap of `is_reported` is left out.
    pub fn take_warning(&mut self, is_reported: impl Fn(Nanos) -> bool) -> Option<Problem> {
        let (row, before) = self.lone.take()?;
        let gap = row.time.saturating_sub(before);
        if is_reported(gap) {
            return None;
        }
        let cause =
            format!("the time {} leaps {} days ahead of the records before it", format_time(row.time), gap / DAY);
        Some(Problem::warning(row.line, Warning::LoneJump, cause, "check it, since a leap rings every timer before it"))
    }
}

pub fn is_over_a_year(span: Nanos) -> bool {
    span > YEAR
}

pub fn is_future(time: Nanos, now: Nanos) -> bool {
    time > now.saturating_add(NEAR_FUTURE)
}

/// Whether only the next event can show that `time` is not wild. `latest` is the time that came before it.
#[inline]
pub fn may_be_wild(time: Nanos, latest: Nanos, now: Nanos) -> bool {
    let before = if latest == NEVER { now } else { latest };
    is_over_a_year(time.saturating_sub(before)) && is_future(time, now)
}

#[cold]
pub fn wild_stamp(row: &Row) -> Problem {
    let cause = format!(
        "its time {} is in the future, and over a year ahead of the records around it, so it is set aside",
        format_time(row.time)
    );
    let help = help!("check the sender's clock, ", Setting::Year, " and ", Setting::TimeFormat);
    Problem::new(row.line, ProblemKind::Rejected, cause, help)
}
