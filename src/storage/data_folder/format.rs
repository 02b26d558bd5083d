//! The stored types of format 1, apart from the broker's own. Changing any of them makes a new format.
//!
//! Each value is a CRC-32, and then an LZ4 block behind its length, in which is the postcard of one of these.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::StoreError;
use crate::broker::{
    Checkpoint, Class, Entry, IdempotencyKey, Kind, Outcome, Progress, Receipt, Rejection, SavedPattern, Segment, Seq,
};
use crate::engine::Snapshot;
use crate::event::Nanos;
use crate::pipeline::{HeldEvent, OrderState};
use crate::syntax::Sources;

/// Held events are stored this many to a row, so that rows can go as they are released.
const HELD_IN_A_ROW: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedState {
    pub log_id: u64,
    pub commits: u64,
    /// The log has the events from `first` up to `next`, and the checkpoint covers those before `replay_from`.
    pub first: u64,
    pub next: u64,
    pub replay_from: u64,
    pub log_bytes: u64,
    pub rule_files: Option<u32>,
    clock: i64,
    newest: i64,
    last_arrival: i64,
    wall: i64,
    sources: Vec<(String, i64)>,
    held: u64,
}

#[derive(Serialize, Deserialize)]
struct SavedSegment<'a> {
    first: u64,
    sealed: i64,
    kinds: Vec<(Cow<'a, str>, SavedClass<'a>)>,
    /// Length, kind, time less the time before, and time less began.
    events: Vec<(u32, u32, i64, i64)>,
    text: Cow<'a, str>,
}

#[derive(Serialize, Deserialize)]
enum SavedClass<'a> {
    Input,
    Report,
    Notice,
    Derived,
    Match(Cow<'a, str>),
}

#[derive(Serialize, Deserialize)]
struct SavedHeld<'a> {
    name: Cow<'a, str>,
    began: i64,
    time: i64,
    copies: u32,
    json: Cow<'a, str>,
}

#[derive(Serialize, Deserialize)]
struct SavedReceipt {
    key: String,
    checksum: u32,
    made: i64,
    accepted: u64,
    rejected: Vec<(u64, String)>,
    unlisted: u64,
    late: u64,
}

#[derive(Serialize, Deserialize)]
struct SavedCheckpoint {
    next: u64,
    /// Each rule file's name and text.
    files: Vec<(String, String)>,
    rules: Vec<u8>,
    /// Key, first event and state.
    patterns: Vec<(String, u64, Vec<u8>)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSubscription {
    pub types: Option<String>,
    pub condition: Option<String>,
    pub pattern: Option<String>,
    pub by: Option<String>,
    pub with_events: bool,
    pub best_effort: bool,
    /// The first event that its pattern's detector saw.
    pub pattern_first: u64,
    pub lease: Option<i64>,
    pub ack_within: i64,
    /// URL and secret.
    pub webhook: Option<(String, String)>,
    /// The name of the token that made it, and the types which that could subscribe to.
    pub owner: String,
    pub permitted: String,
}

pub struct Packed {
    pub seqs: Range<Seq>,
    pub sealed: Nanos,
    pub body: Vec<u8>,
}

pub fn pack(value: &impl Serialize) -> Vec<u8> {
    pack_sized(value, 0)
}

fn pack_sized(value: &impl Serialize, about: usize) -> Vec<u8> {
    let plain = postcard::to_io(value, Vec::with_capacity(about)).expect("a vector takes any bytes");
    let block = lz4_flex::block::compress_prepend_size(&plain);
    [&crc32fast::hash(&block).to_le_bytes()[..], &block].concat()
}

pub fn checked<'b>(body: &'b [u8], what: &str) -> Result<&'b [u8], StoreError> {
    let sound = body.split_first_chunk().filter(|(sum, block)| u32::from_le_bytes(**sum) == crc32fast::hash(block));
    Ok(sound.ok_or_else(|| StoreError::Damaged(format!("the checksum of {what} is wrong")))?.1)
}

pub fn unpack<T: DeserializeOwned>(body: &[u8], what: &str) -> Result<T, StoreError> {
    let value = decompress(checked(body, what)?).and_then(|plain| postcard::from_bytes(&plain).ok());
    value.ok_or_else(|| StoreError::Damaged(format!("{what} does not decode")))
}

/// The length in front says how much to allocate, so it is first held against what the block could expand to.
fn decompress(stored: &[u8]) -> Option<Vec<u8>> {
    const MAX_LZ4_RATIO: usize = 255;
    let (length, block) = lz4_flex::block::uncompressed_size(stored).ok()?;
    if length > block.len().saturating_mul(MAX_LZ4_RATIO) {
        return None;
    }
    lz4_flex::block::decompress(block, length).ok()
}

impl SavedState {
    pub fn new(log_id: u64) -> SavedState {
        let (commits, log_bytes, held, rule_files, sources) = Default::default();
        let ([first, next, replay_from], [clock, newest, last_arrival, wall]) = ([1; 3], [i64::MIN; 4]);
        SavedState {
            log_id,
            commits,
            first,
            next,
            replay_from,
            log_bytes,
            rule_files,
            clock,
            newest,
            last_arrival,
            wall,
            sources,
            held,
        }
    }

    pub fn set_position(&mut self, position: &OrderState) {
        (self.clock, self.newest, self.held) = (position.time, position.newest, position.held);
        (self.last_arrival, self.wall) = (position.last_arrival, position.wall);
        self.sources.clone_from(&position.sources);
    }

    pub fn position(&self) -> OrderState {
        let SavedState { clock, newest, last_arrival, wall, held, .. } = *self;
        OrderState { time: clock, newest, last_arrival, wall, sources: self.sources.clone(), held }
    }
}

pub fn pack_segment(segment: &Segment) -> Packed {
    let kinds = segment.kinds.iter().map(|Kind { name, class }| {
        let class = match class {
            Class::Input => SavedClass::Input,
            Class::Report => SavedClass::Report,
            Class::Notice => SavedClass::Notice,
            Class::Derived => SavedClass::Derived,
            Class::Match(key) => SavedClass::Match(Cow::Borrowed(key)),
        };
        (name.as_str().into(), class)
    });
    let mut before = (0, 0);
    let events = segment.entries.iter().map(|&Entry { end, kind, began, time }| {
        let (start, earlier) = std::mem::replace(&mut before, (end, time));
        (end - start, kind, time.wrapping_sub(earlier), time.wrapping_sub(began))
    });
    let Segment { first, sealed, .. } = *segment;
    let saved = SavedSegment {
        first,
        sealed,
        kinds: kinds.collect(),
        events: events.collect(),
        text: segment.text.as_str().into(),
    };
    Packed { seqs: segment.seqs(), sealed, body: pack_sized(&saved, segment.size()) }
}

pub fn unpack_segment(packed: &Packed) -> Result<Segment, StoreError> {
    let what = format!("the log from event {}", packed.seqs.start);
    let SavedSegment { first, sealed, kinds, events, text } = unpack(&packed.body, &what)?;
    let kinds = kinds.into_iter().map(|(name, class)| {
        let class = match class {
            SavedClass::Input => Class::Input,
            SavedClass::Report => Class::Report,
            SavedClass::Notice => Class::Notice,
            SavedClass::Derived => Class::Derived,
            SavedClass::Match(key) => Class::Match(key.into()),
        };
        Kind { name: name.into(), class }
    });
    let (mut end, mut time) = (0_u32, 0_i64);
    let entries = events.into_iter().map(|(length, kind, step, span)| {
        (end, time) = (end.saturating_add(length), time.wrapping_add(step));
        Entry { end, kind, began: time.wrapping_sub(span), time }
    });
    let segment = Segment { first, sealed, kinds: kinds.collect(), entries: entries.collect(), text: text.into() };
    let fits = |entry: &Entry| {
        (entry.kind as usize) < segment.kinds.len() && segment.text.is_char_boundary(entry.end as usize)
    };
    let next = first.checked_add(segment.entries.len() as Seq);
    if (first, next) != (packed.seqs.start, Some(packed.seqs.end)) || !segment.entries.iter().all(fits) {
        return Err(StoreError::Damaged(format!("{what} does not agree with its row")));
    }
    Ok(segment)
}

/// Rows, each with the latest of its times.
pub fn pack_held(held: &[HeldEvent]) -> Vec<(Nanos, Vec<u8>)> {
    let row = |held: &[HeldEvent]| {
        let saved = held.iter().map(|event| SavedHeld {
            name: event.name.as_str().into(),
            began: event.began,
            time: event.time,
            copies: event.copies,
            json: event.text().into(),
        });
        (held.iter().map(|held| held.time).max().unwrap_or_default(), pack(&saved.collect::<Vec<_>>()))
    };
    held.chunks(HELD_IN_A_ROW).map(row).collect()
}

pub fn unpack_held(body: &[u8]) -> Result<impl Iterator<Item = HeldEvent> + use<>, StoreError> {
    let saved: Vec<SavedHeld<'static>> = unpack(body, "a row of waiting events")?;
    Ok(saved
        .into_iter()
        .map(|saved| HeldEvent::of_json(&saved.name, saved.began, saved.time, saved.copies, saved.json.into())))
}

pub fn pack_receipt(Receipt { key, made, outcome }: &Receipt) -> Vec<u8> {
    let Outcome { accepted, unlisted, late, .. } = **outcome;
    let rejected = outcome.rejected.iter().map(|rejection| (rejection.line, rejection.error.clone())).collect();
    pack(&SavedReceipt {
        key: key.text.to_string(),
        checksum: key.checksum,
        made: *made,
        accepted,
        rejected,
        unlisted,
        late,
    })
}

/// A stored rejection has only its text. It starts with these words if the publisher was not permitted to send the
/// record, so they are part of the format.
const NOT_PERMITTED: &str = "the token may not publish";

fn unpack_rejection((line, error): (u64, String)) -> Rejection {
    Rejection { line, is_not_permitted: error.starts_with(NOT_PERMITTED), error }
}

pub fn unpack_receipt(body: &[u8]) -> Result<Receipt, StoreError> {
    let SavedReceipt { key, checksum, made, accepted, rejected, unlisted, late } = unpack(body, "an idempotency key")?;
    let rejected = rejected.into_iter().map(unpack_rejection).collect();
    let outcome = Arc::new(Outcome { accepted, rejected, unlisted, late });
    Ok(Receipt { key: IdempotencyKey { text: key.into(), checksum }, made, outcome })
}

pub fn pack_progress(progress: &Progress) -> Vec<u8> {
    pack(&(progress.cursor, &progress.pending))
}

pub fn unpack_progress(body: &[u8]) -> Result<Progress, StoreError> {
    unpack(body, "a subscription's cursor").map(|(cursor, pending)| Progress { cursor, pending })
}

pub fn pack_checkpoint(checkpoint: &Checkpoint) -> (Seq, Vec<u8>) {
    let patterns = checkpoint.patterns.iter().map(|saved| (saved.key.clone(), saved.first, saved.state.to_bytes()));
    let saved = SavedCheckpoint {
        next: checkpoint.next,
        files: checkpoint.sources.files().map(|(name, text)| (name.into(), text.into())).collect(),
        rules: checkpoint.rules.to_bytes(),
        patterns: patterns.collect(),
    };
    (checkpoint.next, pack(&saved))
}

pub fn unpack_checkpoint(body: &[u8]) -> Result<Checkpoint, StoreError> {
    let SavedCheckpoint { next, files, rules, patterns } = unpack(body, "the checkpoint")?;
    let mut sources = Sources::default();
    for (name, text) in files {
        sources.add(name, text);
    }
    let pattern =
        |(key, first, state): (_, _, Vec<u8>)| Ok(SavedPattern { key, first, state: Snapshot::from_bytes(&state)? });
    let patterns = patterns.into_iter().map(pattern).collect::<Result<_, StoreError>>()?;
    Ok(Checkpoint { next, sources, rules: Snapshot::from_bytes(&rules)?, patterns })
}
