//! Where an input starts and stops reading each partition.

use rdkafka::Offset;

use super::client::{OffsetsByPartition, Partition, START_TIMEOUT, look_up};
use super::error::Fault;
use super::member::Member;
use super::options::Place;
use super::watcher::Watcher;
use crate::codec::Offsets;
use crate::event::time::SECOND;

/// Cantab's own offsets count first, then the address's `from`, then the group's, and last a partition's start.
pub fn first_offsets(
    watcher: &Watcher,
    ends: &OffsetsByPartition,
    stored: &Offsets,
    from: Option<Place>,
    group: Option<&Member>,
) -> Result<OffsetsByPartition, Fault> {
    let of_cluster = stored.iter().filter(|(partition, _)| partition.cluster == watcher.cluster);
    let stored: OffsetsByPartition =
        of_cluster.map(|(it, next)| ((it.topic.clone(), it.number as i32), *next)).collect();
    let asked = match (from, group) {
        (Some(place), _) => offsets_at(watcher, ends, place)?,
        (None, Some(group)) => group.committed(ends.keys())?,
        (None, None) => OffsetsByPartition::new(),
    };
    // A topic that has been read before has only gained a partition, all of whose records are new.
    let has_been_read = |(topic, _): &Partition| stored.contains_key(&(topic.clone(), 0));
    let mut first = offsets_at(watcher, ends, Place::Start)?;
    for (partition, offset) in &mut first {
        let chosen = if has_been_read(partition) { stored.get(partition) } else { asked.get(partition) };
        *offset = chosen.copied().unwrap_or(*offset);
    }
    Ok(first)
}

/// One for each of the partitions of `ends`.
pub fn offsets_at(watcher: &Watcher, ends: &OffsetsByPartition, place: Place) -> Result<OffsetsByPartition, Fault> {
    let wanted = match place {
        Place::End => return Ok(ends.clone()),
        Place::Start => Offset::Beginning,
        Place::Time(time) => Offset::Offset(time.max(0) / (SECOND / 1_000)),
    };
    // A partition that has no record as late as the time gives no offset.
    let mut offsets = ends.clone();
    offsets.extend(look_up(&watcher.consumer, ends.keys(), wanted, START_TIMEOUT)?);
    Ok(offsets)
}
