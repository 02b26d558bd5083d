//! What one task sends to another, received exactly once however often it is sent.
//!
//! Each level of a sender has a *channel* to each receiver: a stream of encoded entries, cut into packets. A channel's
//! bytes are the same every time that they are made. So a receiver needs only their count to drop what it has had, and
//! their checksum to confirm that it was the same.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{LogicalTime, Packets, TaskError, TaskId, envelope};

/// The most bytes of channels in a packet, if the server allows that many.
const MAX_PACKET_DATA: usize = 256 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Entry<'a> {
    /// An event for the rules of a level, or a detection for the egress.
    Item { level: u32, at: LogicalTime, lineage: &'a str, body: &'a [u8] },
    /// Every level stops at this time, and goes on with this encoded rule set.
    RuleChange { at: LogicalTime, rules: &'a [u8] },
}

/// How many bytes a channel has carried, and their CRC-32.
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
struct Packet<'a> {
    from: TaskId,
    #[serde(borrow)]
    segments: Vec<Segment<'a>>,
    /// For each of the sender's levels, how far it has sent everything. Empty if another packet follows.
    watermarks: Vec<LogicalTime>,
}

/// Some of a channel's bytes.
#[derive(Serialize, Deserialize)]
struct Segment<'a> {
    level: u32,
    start: Cursor,
    bytes: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct ChannelId {
    /// The task at the other end.
    peer: TaskId,
    /// The sender's level.
    level: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Channel {
    cursor: Cursor,
    /// For a sender, what is still to be sent. For a receiver, the start of an entry whose end has not come.
    buffer: Vec<u8>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sender {
    channels: BTreeMap<ChannelId, Channel>,
    #[serde(skip)]
    sent_watermarks: BTreeMap<TaskId, Vec<LogicalTime>>,
}

impl Sender {
    pub fn write(&mut self, to: TaskId, own_level: u32, entry: &Entry<'_>) {
        let channel = self.channels.entry(ChannelId { peer: to, level: own_level }).or_default();
        envelope::append_bare(entry, &mut channel.buffer);
    }

    /// A copy, as this will be once everything is sent.
    pub fn as_flushed(&self) -> Sender {
        let mut flushed = Sender::default();
        for (id, channel) in &self.channels {
            flushed.channels.insert(*id, Channel { cursor: channel.cursor.after(&channel.buffer), buffer: Vec::new() });
        }
        flushed
    }

    /// The packets for one receiver, unless there is nothing new to tell it.
    pub fn flush(
        &mut self,
        from: TaskId,
        to: TaskId,
        watermarks: &[LogicalTime],
        max_message: usize,
    ) -> Option<Packets> {
        let channels = ChannelId { peer: to, level: 0 }..=ChannelId { peer: to, level: u32::MAX };
        // Half of a message is left for what wraps the segments.
        let capacity = MAX_PACKET_DATA.min(max_message / 2);
        let mut payloads = Vec::new();
        let mut packet = Packet { from, segments: Vec::new(), watermarks: Vec::new() };
        let mut room = capacity;
        for (id, channel) in self.channels.range(channels.clone()) {
            let mut cursor = channel.cursor;
            let mut rest = channel.buffer.as_slice();
            while !rest.is_empty() {
                if room == 0 {
                    payloads.push(envelope::encode(&packet));
                    packet.segments.clear();
                    room = capacity;
                }
                let (bytes, after) = rest.split_at(rest.len().min(room));
                packet.segments.push(Segment { level: id.level, start: cursor, bytes });
                cursor = cursor.after(bytes);
                room -= bytes.len();
                rest = after;
            }
        }
        if packet.segments.is_empty() && self.sent_watermarks.get(&to).is_some_and(|sent| sent == watermarks) {
            return None;
        }
        packet.watermarks = watermarks.into();
        payloads.push(envelope::encode(&packet));
        self.sent_watermarks.insert(to, watermarks.into());
        for (_, channel) in self.channels.range_mut(channels) {
            let sent = std::mem::take(&mut channel.buffer);
            channel.cursor = channel.cursor.after(&sent);
        }
        Some(Packets { to, payloads })
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Receiver {
    channels: BTreeMap<ChannelId, Channel>,
    /// By sender, and then by its level.
    watermarks: BTreeMap<TaskId, Vec<LogicalTime>>,
}

impl Receiver {
    /// All that the sender's levels up to `level` make has come, up to this time.
    pub fn watermark(&self, from: TaskId, level: usize) -> LogicalTime {
        self.watermarks.get(&from).map_or(LogicalTime::START, |watermarks| watermark_at(watermarks, level))
    }

    /// Visits the entries of a packet that are new.
    pub fn receive(&mut self, payload: &[u8], mut visit: impl FnMut(Entry<'_>)) -> Result<(), TaskError> {
        let Packet { from, segments, watermarks } = envelope::decode(payload)?;
        for segment in segments {
            let channel = self.channels.entry(ChannelId { peer: from, level: segment.level }).or_default();
            channel.append_new_bytes(&segment, from)?;
            channel.take_whole_entries(&mut visit)?;
        }
        let known = self.watermarks.entry(from).or_default();
        let levels = 0..known.len().max(watermarks.len());
        *known = levels.map(|level| watermark_at(known, level).max(watermark_at(&watermarks, level))).collect();
        Ok(())
    }
}

/// A level past the sender's last has the watermark of that one.
///
/// Around a change of rules, the sender may have other levels than the receiver. Its watermarks then lie on the other
/// side of the change, so it does not matter which of them is taken.
fn watermark_at(watermarks: &[LogicalTime], level: usize) -> LogicalTime {
    watermarks.get(level).or(watermarks.last()).copied().unwrap_or(LogicalTime::START)
}

impl Channel {
    fn append_new_bytes(&mut self, segment: &Segment<'_>, from: TaskId) -> Result<(), TaskError> {
        let Some(overlap) = self.cursor.offset.checked_sub(segment.start.offset) else {
            return Err(TaskError::LostPacket { from });
        };
        let Some((repeated, new)) = segment.bytes.split_at_checked(overlap as usize) else { return Ok(()) };
        if segment.start.after(repeated) != self.cursor {
            return Err(TaskError::DivergentReplay { from });
        }
        self.cursor = self.cursor.after(new);
        self.buffer.extend_from_slice(new);
        Ok(())
    }

    fn take_whole_entries(&mut self, visit: &mut impl FnMut(Entry<'_>)) -> Result<(), TaskError> {
        let mut rest = self.buffer.as_slice();
        loop {
            match postcard::take_from_bytes(rest) {
                Ok((entry, after)) => {
                    visit(entry);
                    rest = after;
                }
                Err(postcard::Error::DeserializeUnexpectedEnd) => break,
                Err(error) => return Err(error.into()),
            }
        }
        self.buffer = rest.into();
        Ok(())
    }
}
