//! The offsets that have been read to, until the rules have had their events and the broker can be told.
//!
//! They are kept for each event, so that what is committed is one instant in all partitions. Otherwise a restart could
//! read an order again without its payment.

use std::collections::{BTreeMap, VecDeque};

use super::Step;
use crate::codec::{Offsets, TopicPartition};
use crate::event::Nanos;

#[derive(Default)]
pub struct Uncommitted(BTreeMap<TopicPartition, Waiting>);

/// Oldest first, each an offset and the latest time of any event before it.
#[derive(Default)]
struct Waiting(VecDeque<(u64, Option<Nanos>)>);

impl Waiting {
    fn add(&mut self, next: u64, time: Option<Nanos>) {
        match self.0.back_mut() {
            Some((offset, latest)) if *latest >= time || *offset == next => {
                (*offset, *latest) = (next, time.max(*latest))
            }
            _ => self.0.push_back((next, time)),
        }
    }
}

impl Uncommitted {
    pub fn add(&mut self, step: &Step) {
        if let Some(batch) = &step.batch
            && let Some(partition) = &batch.partition
        {
            let waiting = self.0.entry((**partition).clone()).or_default();
            batch.rows.iter().for_each(|row| waiting.add(row.line + 1, Some(row.time)));
        }
        for (partition, next) in &step.offsets {
            self.0.entry(partition.clone()).or_default().add(*next, None);
        }
    }

    #[cfg(feature = "server")]
    pub fn has_any(&self) -> bool {
        self.0.values().any(|waiting| !waiting.0.is_empty())
    }

    /// Removes those whose events are no longer held. `next_held` is the time of the next event that is.
    pub fn take_matched(&mut self, next_held: Option<Nanos>) -> Offsets {
        let mut matched = Offsets::new();
        for (partition, Waiting(waiting)) in &mut self.0 {
            let count = waiting.partition_point(|(_, latest)| next_held.is_none() || *latest < next_held);
            matched.extend(waiting.drain(..count).next_back().map(|(offset, _)| (partition.clone(), offset)));
        }
        matched
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{Batch, Row};
    use crate::event::TypeId;

    #[test]
    fn an_offset_waits_for_just_the_events_before_it_in_its_own_partition() {
        let partition = |number| TopicPartition { cluster: "c".into(), topic: "t".into(), number };
        let mut uncommitted = Uncommitted::default();
        for (number, offsets_and_times) in [(0, [(0, 10), (1, 90), (2, 20)]), (1, [(4, 10), (5, 20), (5, 60)])] {
            let rows = offsets_and_times.map(|(offset, time)| Row::of_report(TypeId::OTHER, time, offset)).into();
            let batch = Batch { rows, partition: Some(partition(number).into()), ..Batch::default() };
            let (offsets, changes) = ([(partition(number), 9)].into(), Vec::new());
            let batch = Some(Box::new(batch));
            uncommitted.add(&Step {
                batch,
                offsets,
                changes,
                backlog_from: None,
                is_catching_up: false,
                is_last: false,
            });
        }
        assert_eq!(uncommitted.take_matched(Some(60)), [(partition(0), 1), (partition(1), 5)].into());
        assert_eq!(uncommitted.take_matched(None), [(partition(0), 9), (partition(1), 9)].into());
    }
}
