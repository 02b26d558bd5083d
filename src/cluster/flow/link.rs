//! What one task sends to another, exactly once however often it is sent.
//!
//! Each level of a sender writes a lane of entries to each receiver. A lane's bytes are the same every time that it
//! is made, so a receiver needs only their count to drop what it has had, and their checksum to be sure.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::TaskId;
use super::place::Mark;
use super::wire::{Broken, append, seal, unseal};

/// The most bytes of lanes in a parcel, if the server allows that many.
const PARCEL: usize = 256 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Entry<'a> {
    /// An event for the rules of a level, or a detection for the egress.
    Item { level: u32, mark: Mark, lineage: &'a str, body: &'a [u8] },
    /// Every level stops at the mark, and goes on with this sealed edition.
    Change { mark: Mark, edition: &'a [u8] },
}

/// How many bytes of a lane there have been, and their CRC-32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Cursor {
    offset: u64,
    checksum: u32,
}

impl Cursor {
    fn after(self, bytes: &[u8]) -> Cursor {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        hasher.update(bytes);
        Cursor { offset: self.offset.saturating_add(bytes.len() as u64), checksum: hasher.finalize() }
    }
}

#[derive(Serialize, Deserialize)]
struct Parcel<'a> {
    from: TaskId,
    /// A lane, where this stretch of it starts, and the stretch.
    #[serde(borrow)]
    pieces: Vec<(u32, Cursor, &'a [u8])>,
    /// For each of the sender's levels, how far it has sent everything. Empty if another parcel follows.
    progress: Vec<Mark>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Lane {
    cursor: Cursor,
    /// For a sender, what is still to send. For a receiver, the start of an entry.
    bytes: Vec<u8>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Outbox {
    lanes: BTreeMap<(TaskId, u32), Lane>,
    #[serde(skip)]
    told: BTreeMap<TaskId, Vec<Mark>>,
}

impl Outbox {
    pub fn write(&mut self, to: TaskId, lane: u32, entry: &Entry<'_>) {
        append(entry, &mut self.lanes.entry((to, lane)).or_default().bytes);
    }

    /// As it will be once everything is sent.
    pub fn emptied(&self) -> Outbox {
        let emptied = |lane: &Lane| Lane { cursor: lane.cursor.after(&lane.bytes), bytes: Vec::new() };
        Outbox { lanes: self.lanes.iter().map(|(key, lane)| (*key, emptied(lane))).collect(), told: BTreeMap::new() }
    }

    /// The parcels for one receiver, unless there is nothing new to tell it.
    pub fn pack(
        &mut self,
        (from, to): (TaskId, TaskId),
        progress: &[Mark],
        max_message: usize,
    ) -> Option<(TaskId, Vec<Vec<u8>>)> {
        // Half is left for what wraps the pieces.
        let size = PARCEL.min(max_message / 2);
        let (mut parcels, mut pieces, mut room) = (Vec::new(), Vec::new(), size);
        for (&(_, number), lane) in self.lanes.range((to, 0)..=(to, u32::MAX)) {
            let (mut cursor, mut rest) = (lane.cursor, &lane.bytes[..]);
            while !rest.is_empty() {
                if room == 0 {
                    parcels.push(seal(&Parcel { from, pieces: std::mem::take(&mut pieces), progress: Vec::new() }));
                    room = size;
                }
                let piece;
                (piece, rest) = rest.split_at(rest.len().min(room));
                pieces.push((number, cursor, piece));
                (cursor, room) = (cursor.after(piece), room - piece.len());
            }
        }
        if pieces.is_empty() && self.told.get(&to).is_some_and(|told| told == progress) {
            return None;
        }
        parcels.push(seal(&Parcel { from, pieces, progress: progress.into() }));
        self.told.insert(to, progress.into());
        for (_, lane) in self.lanes.range_mut((to, 0)..=(to, u32::MAX)) {
            lane.cursor = lane.cursor.after(&std::mem::take(&mut lane.bytes));
        }
        Some((to, parcels))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inbox {
    lanes: BTreeMap<(TaskId, u32), Lane>,
    progress: BTreeMap<TaskId, Vec<Mark>>,
}

/// Past its last level a sender is as far as that one is. Marks from before or after a change of rules may be of
/// other levels than a receiver's, but they lie on the other side of the change, where it cannot matter.
fn at_level(progress: &[Mark], level: usize) -> Mark {
    progress.get(level).or(progress.last()).copied().unwrap_or(Mark::START)
}

impl Inbox {
    /// Everything that the sender's levels up to `level` make has come, up to this mark.
    pub fn progress(&self, from: TaskId, level: usize) -> Mark {
        self.progress.get(&from).map_or(Mark::START, |progress| at_level(progress, level))
    }

    /// Visits the entries that are new.
    pub fn open(&mut self, parcel: &[u8], mut visit: impl FnMut(Entry<'_>)) -> Result<(), Broken> {
        let Parcel { from, pieces, progress } = unseal(parcel)?;
        for (number, start, piece) in pieces {
            let lane = self.lanes.entry((from, number)).or_default();
            let Some(known) = lane.cursor.offset.checked_sub(start.offset) else {
                return Err(Broken(format!("JetStream has lost a message from {from} that it had acknowledged")));
            };
            let Some((old, new)) = piece.split_at_checked(known as usize) else { continue };
            if start.after(old) != lane.cursor {
                let causes = "do all workers run one build, and were no events deleted just after they were read?";
                return Err(Broken(format!("{from} has sent two different things; {causes}")));
            }
            lane.cursor = lane.cursor.after(new);
            lane.bytes.extend_from_slice(new);
            let mut rest = &lane.bytes[..];
            loop {
                match postcard::take_from_bytes(rest) {
                    Ok((entry, after)) => (_, rest) = (visit(entry), after),
                    Err(postcard::Error::DeserializeUnexpectedEnd) => break,
                    Err(error) => return Err(error.into()),
                }
            }
            lane.bytes = rest.into();
        }
        let known = self.progress.entry(from).or_default();
        let levels = 0..known.len().max(progress.len());
        *known = levels.map(|level| at_level(known, level).max(at_level(&progress, level))).collect();
        Ok(())
    }
}
