//! A row of the log.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::value::{Parts, pack_sized};
use crate::broker::{Class, Entry, Kind, Place, Release, Segment, Seq, Timing};
use crate::codec::Crossing;
use crate::event::Nanos;
use crate::storage::data_folder::StoreError;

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
    /// From version 2.
    Change,
}

/// In version 1 the rules got every event as it was logged.
#[derive(Default, Serialize, Deserialize)]
struct SecondPart {
    /// For each kind.
    timings: Vec<SavedTiming>,
    releases: Vec<SavedRelease>,
}

/// From version 6.
#[derive(Default, Serialize, Deserialize)]
struct ThirdPart {
    clock: Option<i64>,
    /// Those of the kinds that came over a link, each with the kind's position.
    crossings: Vec<(u32, SavedCrossing)>,
    /// Each less the one before.
    origin_seqs: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
struct SavedCrossing {
    origin: String,
    origin_log: u64,
    via: String,
    is_detection: bool,
    tie_break: u32,
}

impl ThirdPart {
    fn of(segment: &Segment) -> ThirdPart {
        let crossings = (0..).zip(&segment.kinds).filter_map(|(position, kind)| {
            let Crossing { ref origin, origin_log, ref via, is_detection, tie_break } = **kind.crossing.as_ref()?;
            let (origin, via) = (origin.to_string(), via.to_string());
            Some((position, SavedCrossing { origin, origin_log, via, is_detection, tie_break }))
        });
        let mut before = 0;
        let steps = segment.origin_seqs.iter().map(|seq| seq.wrapping_sub(std::mem::replace(&mut before, *seq)) as i64);
        ThirdPart { clock: segment.clock, crossings: crossings.collect(), origin_seqs: steps.collect() }
    }

    /// `None` if it names a kind that the segment lacks.
    fn add_to(self, mut segment: Segment) -> Option<Segment> {
        for (position, SavedCrossing { origin, origin_log, via, is_detection, tie_break }) in self.crossings {
            let crossing = Crossing { origin: origin.into(), origin_log, via: via.into(), is_detection, tie_break };
            segment.kinds.get_mut(position as usize)?.crossing = Some(Arc::new(crossing));
        }
        let mut seq: Seq = 0;
        for step in self.origin_seqs {
            seq = seq.wrapping_add_signed(step);
            segment.origin_seqs.push(seq);
        }
        Some(Segment { clock: self.clock, ..segment })
    }
}

#[derive(Serialize, Deserialize)]
enum SavedTiming {
    AtOnce,
    Held,
    Never,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SavedRelease {
    /// How many entries were logged since the release before it, or since the start of its list.
    entries_before: u64,
    /// How far its first event is behind the next entry.
    behind: u64,
    count: u64,
    is_withdrawn: bool,
}

pub struct Packed {
    pub seqs: Range<Seq>,
    pub sealed: Nanos,
    pub body: Vec<u8>,
}

pub fn pack_segment(segment: &Segment) -> Packed {
    let kinds = segment.kinds.iter().map(|Kind { name, class, .. }| {
        let class = match class {
            Class::Input => SavedClass::Input,
            Class::Report => SavedClass::Report,
            Class::Notice => SavedClass::Notice,
            Class::Derived => SavedClass::Derived,
            Class::Change => SavedClass::Change,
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
    let timings = segment.kinds.iter().map(|kind| match kind.timing {
        Timing::AtOnce => SavedTiming::AtOnce,
        Timing::Held => SavedTiming::Held,
        Timing::Never => SavedTiming::Never,
    });
    let second_part = SecondPart { timings: timings.collect(), releases: save_releases(&segment.releases, first) };
    Packed {
        seqs: segment.seqs(),
        sealed,
        body: pack_sized(&(saved, second_part, ThirdPart::of(segment)), segment.size()),
    }
}

pub fn unpack_segment(packed: &Packed) -> Result<Segment, StoreError> {
    let what = format!("the log from event {}", packed.seqs.start);
    let disagreement = || StoreError::Damaged(format!("{what} does not agree with its row"));
    let (SavedSegment { first, sealed, kinds, events, text }, mut parts) = Parts::unpack(&packed.body, &what)?;
    let SecondPart { timings, releases } = parts.take()?.unwrap_or_default();
    let third_part: ThirdPart = parts.take()?.unwrap_or_default();
    let releases = restore_releases(releases, packed.seqs.clone()).ok_or_else(disagreement)?;
    let mut timings = timings.into_iter();
    let kinds = kinds.into_iter().map(|(name, class)| {
        let class = match class {
            SavedClass::Input => Class::Input,
            SavedClass::Report => Class::Report,
            SavedClass::Notice => Class::Notice,
            SavedClass::Derived => Class::Derived,
            SavedClass::Change => Class::Change,
            SavedClass::Match(key) => Class::Match(key.into()),
        };
        let timing = match timings.next() {
            Some(SavedTiming::AtOnce) | None => Timing::AtOnce,
            Some(SavedTiming::Held) => Timing::Held,
            Some(SavedTiming::Never) => Timing::Never,
        };
        Kind { name: name.into(), class, timing, crossing: None }
    });
    let (mut end, mut time) = (0_u32, 0_i64);
    let entries = events.into_iter().map(|(length, kind, step, span)| {
        (end, time) = (end.saturating_add(length), time.wrapping_add(step));
        Entry { end, kind, began: time.wrapping_sub(span), time }
    });
    let segment = Segment {
        first,
        sealed,
        kinds: kinds.collect(),
        entries: entries.collect(),
        text: text.into(),
        releases,
        ..Segment::default()
    };
    let segment = third_part.add_to(segment).ok_or_else(disagreement)?;
    let fits = |entry: &Entry| {
        (entry.kind as usize) < segment.kinds.len() && segment.text.is_char_boundary(entry.end as usize)
    };
    let next = first.checked_add(segment.entries.len() as Seq);
    if (first, next) != (packed.seqs.start, Some(packed.seqs.end)) || !segment.entries.iter().all(fits) {
        return Err(disagreement());
    }
    Ok(segment)
}

/// They come from the entry `first` on.
pub(super) fn save_releases(releases: &[Release], first: Seq) -> Vec<SavedRelease> {
    let mut next = first;
    let save = |Release { place, seqs, is_withdrawn }: &Release| SavedRelease {
        entries_before: place.seq - std::mem::replace(&mut next, place.seq),
        behind: place.seq - seqs.start,
        count: seqs.end - seqs.start,
        is_withdrawn: *is_withdrawn,
    };
    releases.iter().map(save).collect()
}

/// `None` unless each comes before one of `entries`, and is of events that were logged before it.
pub(super) fn restore_releases(saved: Vec<SavedRelease>, entries: Range<Seq>) -> Option<Vec<Release>> {
    let mut place = Place::before(entries.start);
    let restore = |SavedRelease { entries_before, behind, count, is_withdrawn }| {
        if entries_before > 0 {
            place = Place::before(place.seq.checked_add(entries_before)?);
        }
        let first = place.seq.checked_sub(behind)?;
        let is_sound = place.seq < entries.end && (1..=behind).contains(&count);
        place.released.checked_add(count).filter(|released| is_sound && *released < place.seq)?;
        let release = Release { place, seqs: first..first + count, is_withdrawn };
        place = release.end();
        Some(release)
    };
    saved.into_iter().map(restore).collect()
}
