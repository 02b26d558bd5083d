//! The offsets that a run has read to, until their events are safe and the broker can be told.

use std::collections::{BTreeMap, VecDeque};

use crate::codec::{Offsets, TopicPartition};
use crate::event::Nanos;

/// For each partition, oldest first, an offset and the latest time of any event before it.
#[derive(Default)]
pub struct Uncommitted(BTreeMap<TopicPartition, VecDeque<(u64, Option<Nanos>)>>);

impl Uncommitted {
    /// `latest` is that of the events that lead to these offsets.
    pub fn add(&mut self, offsets: &Offsets, latest: Option<Nanos>) {
        for (partition, next) in offsets {
            let waiting = self.0.entry(partition.clone()).or_default();
            match waiting.back_mut() {
                Some((offset, before)) if *before >= latest => *offset = *next,
                _ => waiting.push_back((*next, latest)),
            }
        }
    }

    /// Removes those whose events are no longer held. `next_held` is the time of the next event that is.
    pub fn take_matched(&mut self, next_held: Option<Nanos>) -> Offsets {
        let mut matched = Offsets::new();
        for (partition, waiting) in &mut self.0 {
            let count = waiting.iter().take_while(|(_, latest)| next_held.is_none() || *latest < next_held).count();
            matched.extend(waiting.drain(..count).next_back().map(|(offset, _)| (partition.clone(), offset)));
        }
        matched
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_waits_for_every_event_before_it_in_its_own_partition() {
        let partition = |number| TopicPartition { cluster: "c".into(), topic: "t".into(), number };
        let mut uncommitted = Uncommitted::default();
        for (number, next, latest) in
            [(0, 5, Some(90)), (1, 3, Some(10)), (0, 8, Some(20)), (1, 4, None), (1, 9, Some(60))]
        {
            uncommitted.add(&[(partition(number), next)].into(), latest);
        }
        assert_eq!(uncommitted.take_matched(Some(60)), [(partition(1), 4)].into());
        assert_eq!(uncommitted.take_matched(None), [(partition(0), 8), (partition(1), 9)].into());
    }
}
