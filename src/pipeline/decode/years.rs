//! Counts the years that a log passes through, when its stamps have none.

use crate::event::time::Stamp;

/// How many of the stamps after a step back in the months are looked at, to see whether the log comes back.
const LOOK_AHEAD: usize = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub struct YearCounter {
    /// That of the last stamp.
    pub month: Option<u8>,
    pub years_passed: i32,
    /// The month from which the last stamp's began a year. If the log goes straight back to it, no year began.
    pub month_before_new_year: Option<u8>,
}

impl YearCounter {
    /// The years that have passed by `stamp`. A step back of six months or more is the next year, and a step on of ten
    /// or more is a straggler from the last. `later` are the stamps after it, as far as they are known.
    #[inline]
    pub fn count(&mut self, stamp: &Stamp, later: impl Iterator<Item = Stamp>) -> i32 {
        let month = stamp.month;
        let Some(before) = self.month.replace(month).filter(|before| *before != month) else {
            return self.years_passed;
        };
        let has_come_back = self.month_before_new_year.take().is_some_and(|left| goes_on(left, month));
        match i32::from(month) - i32::from(before) {
            ..=-6 if is_stray(month, before, later) => self.month = Some(before),
            ..=-6 => {
                self.years_passed += 1;
                self.month_before_new_year = Some(before);
            }
            step if step >= 10 || has_come_back => self.years_passed -= 1,
            _ => {}
        }
        self.years_passed
    }
}

/// Whether `month` is the same as `before`, or the next of its year.
fn goes_on(before: u8, month: u8) -> bool {
    month == before || month == before + 1
}

/// Whether stamps in `month` are from a sender whose clock is not set, since the log goes on in the month that it had.
/// At the very end of December, those that go on are the stragglers.
fn is_stray(month: u8, before: u8, later: impl Iterator<Item = Stamp>) -> bool {
    let next = later.take(LOOK_AHEAD).find(|stamp| stamp.month != month);
    next.is_some_and(|next| goes_on(before, next.month) && (next.month, next.day) < (12, 30))
}
