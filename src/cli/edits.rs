//! Words for what an edit of the rules does to their waiting attempts.

use super::terminal::{counted, safe};
use crate::engine::{Changes, Finishing};
use crate::event::time::format_time;

pub const DROP_WAITING: &str = "wait for those attempts to end, or end them with --drop-waiting";

/// A line for each earlier version that goes on, and for each rule whose attempts were ended.
pub fn describe_attempts(changes: &Changes) -> Vec<String> {
    let finishing = changes.finishing.iter().map(describe_finishing);
    finishing.chain(changes.ended.iter().map(|(rule, count)| describe_ended(rule, *count))).collect()
}

pub fn describe_finishing(Finishing { rule, attempts, until, .. }: &Finishing) -> String {
    let until = until.map_or("with no time limit".into(), |time| format!("until {} at the latest", format_time(time)));
    format!("{}: {} going on under an earlier version, {until}", safe(rule), counted(*attempts, "attempt"))
}

pub fn describe_ended(rule: &str, count: u64) -> String {
    format!("{}: {} ended", safe(rule), counted(count, "waiting attempt"))
}
