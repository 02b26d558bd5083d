//! Which keys have had their one attempt of a period, for a rule with `per`.

use std::ops::Range;

use compact_str::CompactString;
use foldhash::HashSet;

use crate::event::Nanos;
use crate::event::time::{Period, Zone};

/// About how many bytes an entry takes, without its key's text.
const ENTRY_BYTES: usize = 48;

/// Where an event falls among the periods.
#[derive(Clone, Copy, Debug)]
pub struct PeriodPlace {
    /// Its time, or just after that if it began then. Its period is the first that ends from here on.
    pub position: Nanos,
    pub end: Nanos,
    /// It begins as the period before ends, and so is nothing to that period's attempts.
    pub is_on_boundary: bool,
}

#[derive(Debug)]
pub struct OpenPeriod {
    /// The position of the first event that began an attempt in it.
    pub since: Nanos,
    pub end: Nanos,
    pub keys: HashSet<CompactString>,
}

#[derive(Debug, Default)]
pub struct Periods {
    /// Two are open on a boundary, and after an edit those of the earlier rule may be too.
    pub open: Vec<OpenPeriod>,
    /// From each time in this range, the next boundary is the range's end.
    known: Range<Nanos>,
}

impl Periods {
    #[inline]
    pub fn place(&mut self, period: Period, zone: &Zone, began: Nanos, now: Nanos) -> PeriodPlace {
        if !self.known.contains(&now) {
            self.known = now..period.boundary_from(now, zone);
            self.open.retain(|open| open.end >= now);
        }
        let is_on_boundary = self.known.end == now && began == now;
        let end = if is_on_boundary { period.end_for(began, now, zone) } else { self.known.end };
        PeriodPlace { position: now.max(began.saturating_add(1)), end, is_on_boundary }
    }

    #[inline]
    pub fn has_had_attempt(&self, key: &str, place: PeriodPlace) -> bool {
        let has_event = |open: &OpenPeriod| open.end == place.end || (open.since..=open.end).contains(&place.position);
        self.open.iter().any(|open| has_event(open) && open.keys.contains(key))
    }

    pub fn add(&mut self, key: &str, since: Nanos, end: Nanos) {
        match self.open.iter_mut().find(|open| open.end == end) {
            Some(open) => _ = open.keys.insert(key.into()),
            None => self.open.push(OpenPeriod { since, end, keys: HashSet::from_iter([key.into()]) }),
        }
    }

    pub fn key_count(&self) -> usize {
        self.open.iter().map(|open| open.keys.len()).max().unwrap_or(0)
    }

    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        self.open.iter().flat_map(|open| &open.keys).map(|key| ENTRY_BYTES + key.len()).sum()
    }
}
