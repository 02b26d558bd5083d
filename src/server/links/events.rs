//! The message that carries a stretch of the log: the events that were wanted, and how far the sender has got.

use serde::{Deserialize, Serialize};

use super::error::LinkError;
use crate::broker::{Kind, LinkClock, Segment, Seq, Timing};
use crate::codec::JsonEvent;
use crate::event::Nanos;
use crate::server::link_settings::is_broker_name;

/// About what a message, a kind and an event take in memory besides their text.
const OVERHEAD: usize = 32;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Events {
    /// The sender's events from the first number to the second were lost before these, for this reason.
    pub gap: Option<(Seq, Seq, String)>,
    pub kinds: Vec<EventKind>,
    rows: Vec<EventRow>,
    text: String,
    /// The first event of the sender's log that it has not passed.
    pub next: Seq,
    /// Whether the sender's clock is set, and its time. It holds for what follows these events.
    clock: Option<(bool, Nanos)>,
    /// Since the last message.
    pub spared_events: u64,
    pub spared_bytes: u64,
    /// The latest time of any event that it has passed and not sent, on this connection or an earlier one.
    pub newest_spared: Option<Nanos>,
    /// How many events of its log the sender has yet to pass, and how long ago it stored the last that it has passed.
    pub backlog: u64,
    pub lag: Nanos,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct EventKind {
    name: String,
    /// Its name and its log, unless it is the sender.
    pub origin: Option<(String, u64)>,
    pub is_detection: bool,
    pub was_late: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct EventRow {
    kind: u32,
    length: u32,
    /// Its number at its origin and its time, each less that of the row before.
    number_step: i64,
    time_step: i64,
    /// Its time less its beginning.
    span: i64,
}

/// Fills one [`Events`].
#[derive(Default)]
pub struct EventsBuilder {
    pub events: Events,
    /// The first event of the segment that is being added, and where `events` has each of its kinds.
    segment: Seq,
    kinds: Vec<Option<u32>>,
    last_number: Seq,
    last_time: Nanos,
}

/// One event of an [`Events`].
pub struct SentEvent<'e> {
    pub kind: &'e EventKind,
    pub number: Seq,
    pub record: JsonEvent<'e>,
}

impl EventsBuilder {
    /// `json` stands for the row's own.
    pub fn add(&mut self, segment: &Segment, row: usize, json: &str) {
        if self.segment != segment.first {
            (self.segment, self.kinds) = (segment.first, vec![None; segment.kinds.len()]);
        }
        let (entry, kind) = (segment.entries[row], segment.kind(row));
        let position = *self.kinds[entry.kind as usize].get_or_insert_with(|| {
            self.events.kinds.push(EventKind::of(kind));
            self.events.kinds.len() as u32 - 1
        });
        let origin_seq = kind.crossing.as_ref().and(segment.origin_seqs.get(row).copied());
        let number = origin_seq.unwrap_or(segment.first + row as Seq);
        self.events.text.push_str(json);
        self.events.rows.push(EventRow {
            kind: position,
            length: json.len() as u32,
            number_step: number.wrapping_sub(self.last_number) as i64,
            time_step: entry.time.wrapping_sub(self.last_time),
            span: entry.time.wrapping_sub(entry.began),
        });
        (self.last_number, self.last_time) = (number, entry.time);
    }
}

impl EventKind {
    fn of(kind: &Kind) -> EventKind {
        EventKind {
            name: kind.name.to_string(),
            origin: kind.crossing.as_ref().map(|crossing| (crossing.origin.to_string(), crossing.origin_log)),
            is_detection: kind.is_detection(),
            was_late: kind.timing == Timing::Never,
        }
    }

    /// Whether their events can be in one batch.
    pub fn came_as(&self, other: &EventKind) -> bool {
        (self.is_detection, self.was_late) == (other.is_detection, other.was_late) && self.origin == other.origin
    }
}

impl Events {
    pub fn count(&self) -> u64 {
        self.rows.len() as u64
    }

    /// What it counts for against the sender's window.
    pub fn size(&self) -> u64 {
        let names: usize = self.kinds.iter().map(|kind| kind.name.len()).sum();
        (self.text.len() + names + OVERHEAD * (1 + self.kinds.len() + self.rows.len())) as u64
    }

    pub fn clock(&self) -> Option<LinkClock> {
        self.clock.map(|(is_set, time)| if is_set { LinkClock::At(time) } else { LinkClock::Unset { present: time } })
    }

    pub fn set_clock(&mut self, clock: LinkClock) {
        self.clock = Some(match clock {
            LinkClock::At(time) => (true, time),
            LinkClock::Unset { present } => (false, present),
        });
    }

    /// Their JSON is still to be checked.
    pub fn unpack(&self) -> Result<Vec<SentEvent<'_>>, LinkError> {
        let (mut text, mut number, mut time) = (self.text.as_str(), 0 as Seq, 0 as Nanos);
        let unpack_row = |row: &EventRow| {
            let kind = self.kinds.get(row.kind as usize)?;
            let json;
            (json, text) = text.split_at_checked(row.length as usize)?;
            (number, time) = (number.wrapping_add_signed(row.number_step), time.wrapping_add(row.time_step));
            let record = JsonEvent { name: &kind.name, began: time.wrapping_sub(row.span), time, json };
            Some(SentEvent { kind, number, record })
        };
        let are_origins_sound = self.kinds.iter().flat_map(|kind| &kind.origin).all(|(name, _)| is_broker_name(name));
        let unpacked: Option<Vec<_>> = self.rows.iter().map(unpack_row).collect();
        unpacked.filter(|_| are_origins_sound).ok_or_else(|| LinkError::malformed("a batch of its events"))
    }
}
