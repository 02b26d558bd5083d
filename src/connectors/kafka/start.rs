//! Where an input starts and stops reading each partition.

use rdkafka::Offset;
use rdkafka::consumer::BaseConsumer;

use super::client::{ConnectionLog, OffsetsByPartition, Partition, START_TIMEOUT, look_up};
use super::error::Fault;
use super::member::Member;
use super::options::Place;
use crate::codec::Offsets;
use crate::event::time::SECOND;

/// Finds places among what is committed.
pub struct Places<'c> {
    consumer: &'c BaseConsumer<ConnectionLog>,
    ends: OffsetsByPartition,
}

impl<'c> Places<'c> {
    pub fn new<'p>(
        consumer: &'c BaseConsumer<ConnectionLog>,
        partitions: impl Iterator<Item = &'p Partition>,
    ) -> Result<Places<'c>, Fault> {
        Ok(Places { consumer, ends: look_up(consumer, partitions, Offset::End, START_TIMEOUT)? })
    }

    /// Cantab's own offsets count first, then the address's `from`, then the group's, and last a partition's start.
    pub fn first_offsets(
        &self,
        cluster: &str,
        stored: &Offsets,
        from: Option<Place>,
        group: Option<&Member>,
    ) -> Result<OffsetsByPartition, Fault> {
        let of_cluster = stored.iter().filter(|(partition, _)| partition.cluster == cluster);
        let stored: OffsetsByPartition =
            of_cluster.map(|(it, next)| ((it.topic.clone(), it.number as i32), *next)).collect();
        let asked = match (from, group) {
            (Some(place), _) => self.offsets_at(place)?,
            (None, Some(group)) => group.committed(self.ends.keys())?,
            (None, None) => OffsetsByPartition::new(),
        };
        // A topic that has been read before has only gained a partition, all of whose records are new.
        let has_been_read = |(topic, _): &Partition| stored.contains_key(&(topic.clone(), 0));
        let mut first = self.offsets_at(Place::Start)?;
        for (partition, offset) in &mut first {
            let chosen = if has_been_read(partition) { stored.get(partition) } else { asked.get(partition) };
            *offset = chosen.copied().unwrap_or(*offset);
        }
        Ok(first)
    }

    /// One for each partition.
    pub fn offsets_at(&self, place: Place) -> Result<OffsetsByPartition, Fault> {
        let wanted = match place {
            Place::End => return Ok(self.ends.clone()),
            Place::Start => Offset::Beginning,
            Place::Time(time) => Offset::Offset(time.max(0) / (SECOND / 1_000)),
        };
        let found = look_up(self.consumer, self.ends.keys(), wanted, START_TIMEOUT)?;
        // A partition that has no record as late as the time gives no offset.
        let within =
            |(partition, end): (&Partition, &u64)| (partition.clone(), *found.get(partition).unwrap_or(end).min(end));
        Ok(self.ends.iter().map(within).collect())
    }
}
