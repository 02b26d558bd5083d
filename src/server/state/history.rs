//! Finds times in the log, going by the rules' order, in which they never fall.

use std::sync::Arc;

use super::log::EventLog;
use super::rules_order::{RulesOrder, Step};
use crate::broker::{Class, Place, Seq};
use crate::event::Nanos;

/// Past every place of any log.
pub const END_OF_LOG: Place = Place::of_entry(Seq::MAX);

/// The time of the first event that the rules got after the entry before `seq`.
pub async fn first_time_from(log: &Arc<EventLog>, seq: Seq) -> Option<Nanos> {
    let mut order = RulesOrder::new(Arc::clone(log), Place::before(seq), END_OF_LOG);
    loop {
        tokio::task::consume_budget().await;
        match order.next().await {
            Step::Event(_, segment, row) if matches!(segment.kind(row).class, Class::Input | Class::Report) => {
                return Some(segment.entries[row].time);
            }
            Step::End(_) => return None,
            Step::Event(..) | Step::NotGiven(_) | Step::Gap(..) => {}
        }
    }
}

/// Where to start reading for every kept event from `time` on.
pub async fn place_before(log: &Arc<EventLog>, time: Nanos) -> Place {
    let kept = log.seqs();
    let (mut low, mut high) = (kept.start, kept.end);
    while low < high {
        let middle = low.midpoint(high + 1);
        if first_time_from(log, middle).await.is_some_and(|first| first < time) {
            low = middle;
        } else {
            high = middle - 1;
        }
    }
    Place::before(low)
}
