//! The event that a pattern logs last, when it goes past a budget.

use std::sync::Arc;

use crate::broker::budget::Overrun;
use crate::broker::log::segment::{Class, Kind};
use crate::broker::log::tail::Tail;
use crate::codec::JsonEvent;
use crate::event::time::format_time;

const ENDED: &str = "sys.Unsubscribed";

pub fn log_end_of_pattern(key: &Arc<str>, overrun: Overrun, tail: &mut Tail) {
    let time = tail.now;
    let json = format!(r#"{{"type":"{ENDED}","time":"{}","reason":"{}"}}"#, format_time(time), overrun.reason());
    tail.add(&JsonEvent { name: ENDED, began: time, time, json: &json }, Class::Match(Arc::clone(key)));
}

/// Whether events of this kind say that a pattern's detector has ended.
pub fn is_end_of_pattern(kind: &Kind) -> bool {
    matches!(kind.class, Class::Match(_)) && kind.name == ENDED
}

/// Why it ended, from such an event.
pub fn overrun_in(json: &str) -> Overrun {
    let event: serde_json::Value = serde_json::from_str(json).unwrap_or_default();
    event["reason"].as_str().and_then(Overrun::from_reason).unwrap_or(Overrun::Work)
}
