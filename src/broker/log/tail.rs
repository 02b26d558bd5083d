//! The end of the log, where events are added and segments are sealed.

use std::sync::Arc;

use foldhash::HashMap;

use super::segment::{Class, Entry, Kind, Segment, Seq};
use super::turns::{Place, Release, Timing};
use crate::codec::{Crossing, JsonEvent};
use crate::engine::Detection;
use crate::event::{Nanos, TypeId};

/// Large enough that handing one on costs nothing, and small enough to stay in the cache meanwhile.
const FULL: usize = 256 << 10;
/// A segment ends between two input events, unless one of them takes it past this.
const OVERFULL: usize = 4 * FULL;
/// The most bytes of sealed segments that wait to be taken.
const MAX_SEALED: usize = 16 << 20;
/// Up to this many, comparing each costs less than hashing.
const FEW_KINDS: usize = 8;

/// Is given the sealed segments, in order, when too many have built up since they were last taken.
pub type Overflow = Box<dyn FnMut(Segment) + Send>;

/// What has been added to the log.
#[derive(Default)]
pub struct Appended {
    pub segments: Vec<Segment>,
    /// Releases that no entry has followed yet.
    pub trailing: Vec<Release>,
}

pub struct Tail {
    /// The releases after its last entry, which are *trailing*, move on to the next segment when it is sealed.
    pub open: Segment,
    /// The wall time.
    pub now: Nanos,
    pub overflow: Option<Overflow>,
    sealed: Vec<Segment>,
    sealed_bytes: usize,
    /// Where the open segment has each kind.
    kinds: HashMap<Kind, u32>,
    /// The same for the input types that rules name, by [`TypeId`].
    known_inputs: Vec<Option<u32>>,
    /// Where the log ended when it was last taken.
    taken_to: Place,
}

impl Tail {
    pub fn new(first: Seq) -> Tail {
        let open = Segment { first, ..Segment::default() };
        Tail {
            open,
            now: 0,
            overflow: None,
            sealed: Vec::new(),
            sealed_bytes: 0,
            kinds: HashMap::default(),
            known_inputs: Vec::new(),
            taken_to: Place::before(first),
        }
    }

    pub fn next_seq(&self) -> Seq {
        self.open.seqs().end
    }

    /// Where the next release will be.
    #[inline]
    pub fn end_place(&self) -> Place {
        let before_next = Place::before(self.next_seq());
        self.open.releases.last().map_or(before_next, |last| last.end().max(before_next))
    }

    pub fn trailing(&self) -> &[Release] {
        &self.open.releases[self.open.releases.partition_point(|release| release.place.seq < self.next_seq())..]
    }

    /// Notes that a held event leaves the queue.
    #[inline]
    pub fn release(&mut self, seq: Seq, is_withdrawn: bool) {
        let place = self.end_place();
        match self.open.releases.last_mut() {
            Some(last) if last.end() == place && last.seqs.end == seq && last.is_withdrawn == is_withdrawn => {
                last.seqs.end += 1;
            }
            _ => self.open.releases.push(Release { place, seqs: seq..seq + 1, is_withdrawn }),
        }
    }

    /// For a published event that is on time.
    #[inline]
    pub fn add_input(&mut self, record: &JsonEvent<'_>, id: TypeId, timing: Timing) {
        let known = self.known_inputs.get(id.index()).copied().flatten();
        let kind = known.filter(|kind| self.open.kinds[*kind as usize].timing == timing).unwrap_or_else(|| {
            let kind = self.kind(record.name, Class::Input, timing, None);
            if id != TypeId::OTHER {
                self.known_inputs.resize(self.known_inputs.len().max(id.index() + 1), None);
                self.known_inputs[id.index()] = Some(kind);
            }
            kind
        });
        self.add_text(record, kind);
    }

    /// For an event from another broker, which has the number `origin_seq` at its origin.
    pub fn add_linked(&mut self, record: &JsonEvent<'_>, timing: Timing, crossing: &Arc<Crossing>, origin_seq: Seq) {
        let kind = self.kind(record.name, Class::Input, timing, Some(crossing));
        self.open.origin_seqs.resize(self.open.entries.len(), 0);
        self.open.origin_seqs.push(origin_seq);
        self.add_text(record, kind);
    }

    pub fn add(&mut self, record: &JsonEvent<'_>, class: Class) {
        self.add_timed(record, class, Timing::AtOnce);
    }

    pub fn add_timed(&mut self, record: &JsonEvent<'_>, class: Class, timing: Timing) {
        let kind = self.kind(record.name, class, timing, None);
        self.add_text(record, kind);
    }

    pub fn add_detection(&mut self, detection: &Detection<'_>, class: Class) {
        let kind = self.kind(detection.name, class, Timing::AtOnce, None);
        detection.write_json(&mut self.open.text);
        self.end_entry(kind, detection.began, detection.time);
    }

    #[inline]
    fn add_text(&mut self, record: &JsonEvent<'_>, kind: u32) {
        self.open.text.push_str(record.json);
        self.end_entry(kind, record.began, record.time);
    }

    #[inline]
    fn end_entry(&mut self, kind: u32, began: Nanos, time: Nanos) {
        let end = self.open.text.len().try_into().expect("one event leads to less than 4 GiB of detections");
        self.open.entries.push(Entry { end, kind, began, time });
    }

    fn kind(&mut self, name: &str, class: Class, timing: Timing, crossing: Option<&Arc<Crossing>>) -> u32 {
        let is_it = |kind: &Kind| {
            kind.name == name && kind.class == class && kind.timing == timing && kind.crossing.as_ref() == crossing
        };
        if let Some(found) = self.open.kinds.iter().take(FEW_KINDS).position(is_it) {
            return found as u32;
        }
        *self.kinds.entry(Kind { name: name.into(), class, timing, crossing: crossing.cloned() }).or_insert_with_key(
            |kind| {
                self.open.kinds.push(kind.clone());
                self.open.kinds.len() as u32 - 1
            },
        )
    }

    /// For when type ids change their meaning.
    pub fn forget_type_ids(&mut self) {
        self.known_inputs.clear();
    }

    #[inline]
    pub fn seal_if_full(&mut self) {
        if self.open.text.len() >= FULL {
            self.seal();
        }
    }

    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.open.text.len() >= OVERFULL
    }

    fn seal(&mut self) {
        self.open.sealed = self.now;
        let trailing = self.open.releases.split_off(self.open.releases.len() - self.trailing().len());
        // A copy has no spare capacity, and the open segment's buffers stay warm.
        let has_line_ends = memchr::memchr2(b'\n', b'\r', self.open.text.as_bytes()).is_some();
        let segment = if has_line_ends { self.open.with_one_line_each() } else { self.open.clone() };
        self.sealed_bytes += segment.size();
        self.sealed.push(segment);
        if self.sealed_bytes > MAX_SEALED
            && let Some(overflow) = &mut self.overflow
        {
            for segment in self.sealed.drain(..) {
                overflow(segment);
            }
            self.sealed_bytes = 0;
        }
        self.open.first = self.open.seqs().end;
        self.open.releases = trailing;
        self.open.kinds.clear();
        self.open.entries.clear();
        self.open.origin_seqs.clear();
        self.open.text.clear();
        self.open.text.shrink_to(2 * FULL);
        self.kinds.clear();
        self.known_inputs.clear();
    }

    /// The new segments, and the trailing releases that are new or have grown.
    pub fn take(&mut self) -> Appended {
        if !self.open.entries.is_empty() {
            self.seal();
        }
        self.sealed_bytes = 0;
        let known = self.open.releases.partition_point(|release| release.end() <= self.taken_to);
        self.taken_to = self.end_place();
        Appended { segments: std::mem::take(&mut self.sealed), trailing: self.open.releases[known..].to_vec() }
    }
}
