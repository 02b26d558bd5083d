//! Decides what a number means that may not be the count from 1970 that it seems, by the time before it.

use crate::codec::{Problem, ProblemKind, Reason};
use crate::event::Nanos;
use crate::event::time::{DAY, Lookalike};
use crate::help::{Setting, help};

/// Whether it is the count, whose instant is `count`. Otherwise it is a date. `before` is the time of the record before.
pub fn is_count(lookalike: Lookalike, count: Nanos, before: Option<Nanos>, line: u64) -> Result<bool, Problem> {
    // An input that has counted up to here goes on counting.
    let is_near = |before: Nanos| before.abs_diff(count) <= 366 * DAY as u64;
    let (what, format, unit) = match lookalike {
        _ if before.is_some_and(is_near) => return Ok(true),
        Lookalike::Date(_) => return Ok(false),
        Lookalike::SpreadsheetDay => ("a spreadsheet's count of days, or seconds from 1970", "spreadsheet", "s"),
        Lookalike::WindowsFileTime => {
            ("a Windows FILETIME, which counts from 1601, or nanoseconds from 1970", "filetime", "ns")
        }
    };
    let help = help!(
        format!("say which with `input {{ time_format: {format} }}` or `input {{ time_format: {unit} }}`, or "),
        Setting::TimeFormat
    );
    let problem = Problem::new(line, ProblemKind::Rejected, format!("its time is ambiguous: it may be {what}"), help);
    Err(Problem { reason: Reason::Ambiguous, ..problem })
}
