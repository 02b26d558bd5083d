//! The end of the log, where events are added and segments are sealed.

use foldhash::HashMap;

use super::segment::{Class, Entry, Kind, Segment, Seq};
use crate::codec::JsonEvent;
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

pub struct Tail {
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
        }
    }

    #[inline]
    pub fn add_input(&mut self, record: &JsonEvent<'_>, id: TypeId) {
        let kind = self.known_inputs.get(id.index()).copied().flatten().unwrap_or_else(|| {
            let kind = self.kind(record.name, Class::Input);
            if id != TypeId::OTHER {
                self.known_inputs.resize(self.known_inputs.len().max(id.index() + 1), None);
                self.known_inputs[id.index()] = Some(kind);
            }
            kind
        });
        self.add_text(record, kind);
    }

    pub fn add(&mut self, record: &JsonEvent<'_>, class: Class) {
        let kind = self.kind(record.name, class);
        self.add_text(record, kind);
    }

    pub fn add_detection(&mut self, detection: &Detection<'_>, class: Class) {
        let kind = self.kind(detection.name, class);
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

    fn kind(&mut self, name: &str, class: Class) -> u32 {
        let is_it = |kind: &Kind| kind.name == name && kind.class == class;
        if let Some(found) = self.open.kinds.iter().take(FEW_KINDS).position(is_it) {
            return found as u32;
        }
        *self.kinds.entry(Kind { name: name.into(), class }).or_insert_with_key(|kind| {
            self.open.kinds.push(kind.clone());
            self.open.kinds.len() as u32 - 1
        })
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
        self.open.kinds.clear();
        self.open.entries.clear();
        self.open.text.clear();
        self.open.text.shrink_to(2 * FULL);
        self.kinds.clear();
        self.known_inputs.clear();
    }

    pub fn take(&mut self) -> Vec<Segment> {
        if !self.open.entries.is_empty() {
            self.seal();
        }
        self.sealed_bytes = 0;
        std::mem::take(&mut self.sealed)
    }
}
