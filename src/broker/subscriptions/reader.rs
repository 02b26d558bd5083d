//! One subscriber's place in the log.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::alternatives::Alternatives;
use super::condition;
use super::filter::Filter;
use crate::broker::budget::{Overrun, steps_for_one_event};
use crate::broker::log::segment::{Segment, Seq};
use crate::broker::patterns::ended::{is_end_of_pattern, overrun_in};
use crate::codec::{JsonEvent, Projector};
use crate::event::{Path, TypeId};

/// A scan stops after this much work, so that its caller can let others run.
const STEPS_IN_A_SCAN: u64 = 200_000;

/// Takes an event with its number, and says whether it wants another.
type Take<'a> = &'a mut dyn FnMut(Seq, &JsonEvent<'_>) -> bool;

pub struct Reader {
    filter: Arc<Filter>,
    /// The first event that it has not passed.
    pub next: Seq,
    /// The rules' setting, which a limited viewer needs.
    pub type_field: Option<Path>,
    /// It counts the events before this that it tests. The dispatcher counts the later ones.
    pub counts_until: Seq,
    pub offered: u64,
    pub fitted: u64,
    /// For a long `or`. Set it before the first event.
    pub uses_index: bool,
    /// Made when it first has to test events for itself.
    tester: Option<Box<Tester>>,
}

struct Tester {
    projector: Projector,
    alternatives: Option<Alternatives>,
}

impl Reader {
    pub fn new(filter: Arc<Filter>, next: Seq) -> Reader {
        Reader {
            filter,
            next,
            type_field: None,
            counts_until: 0,
            offered: 0,
            fitted: 0,
            uses_index: true,
            tester: None,
        }
    }

    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// Gives `take` each event in the runs, until that has had enough.
    pub fn read(&mut self, mut segments: &[Arc<Segment>], runs: &[Range<Seq>], take: Take<'_>) {
        let is_unlimited = self.filter.viewer().is_unlimited();
        for seq in runs.iter().cloned().flatten() {
            while segments[0].seqs().end <= seq {
                segments = &segments[1..];
            }
            self.next = seq + 1;
            let segment = &segments[0];
            let row = (seq - segment.first) as usize;
            let json = if is_unlimited { Some(segment.json(row).into()) } else { self.view(segment, row) };
            if json.is_some_and(|json| !take(seq, &JsonEvent { json: &json, ..segment.record(row) })) {
                return;
            }
        }
    }

    /// The same for those of `seqs` that the segments have and that fit the filter. It may stop before the last.
    pub fn scan(&mut self, segments: &[Arc<Segment>], seqs: Range<Seq>, take: Take<'_>) -> Result<(), Overrun> {
        let mut steps = 0;
        for segment in segments {
            let admitted: Vec<bool> = segment.kinds.iter().map(|kind| self.filter.selector.admits(kind)).collect();
            for seq in seqs.start.max(segment.first)..seqs.end.min(segment.seqs().end) {
                let row = (seq - segment.first) as usize;
                let fitting = if admitted[segment.entries[row].kind as usize] {
                    self.test(segment, row, &mut steps)?
                } else {
                    None
                };
                self.next = seq + 1;
                if fitting.is_some_and(|json| !take(seq, &JsonEvent { json: &json, ..segment.record(row) }))
                    || steps > STEPS_IN_A_SCAN
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The event as the subscriber sees it, if it fits the filter. The work is added to `steps`.
    pub fn fitting<'s>(
        &mut self,
        segment: &'s Segment,
        row: usize,
        steps: &mut u64,
    ) -> Result<Option<Cow<'s, str>>, Overrun> {
        if self.filter.selector.admits(segment.kind(row)) { self.test(segment, row, steps) } else { Ok(None) }
    }

    /// The event as the subscriber sees it, if that satisfies the condition. The work is added to `steps`.
    pub(in crate::broker) fn test<'s>(
        &mut self,
        segment: &'s Segment,
        row: usize,
        steps: &mut u64,
    ) -> Result<Option<Cow<'s, str>>, Overrun> {
        if is_end_of_pattern(segment.kind(row)) {
            return Err(overrun_in(segment.json(row)));
        }
        let Some(json) = self.view(segment, row) else { return Ok(None) };
        let fits = self.satisfies(&JsonEvent { json: &json, ..segment.record(row) }, steps)?;
        if segment.first + (row as Seq) < self.counts_until {
            self.offered += 1;
            self.fitted += u64::from(fits);
        }
        Ok(fits.then_some(json))
    }

    /// Whether the condition holds, if there is one. The work is added to `steps`.
    #[inline]
    pub fn satisfies(&mut self, record: &JsonEvent<'_>, steps: &mut u64) -> Result<bool, Overrun> {
        if self.filter.condition.is_none() {
            return Ok(true);
        }
        let filter = &*self.filter;
        let tester = self.tester.get_or_insert_with(|| {
            let alternatives = if self.uses_index { Alternatives::of(filter) } else { None };
            Box::new(Tester { projector: Projector::new(&filter.paths, None), alternatives })
        });
        let event = tester.projector.event(record, TypeId::OTHER, false);
        let allowed = steps_for_one_event(record.json.len());
        let tested = match &mut tester.alternatives {
            Some(alternatives) => alternatives.test(filter, &event, allowed),
            None => condition::test(filter, &event, None, allowed),
        };
        let (holds, taken) = tested.ok_or(Overrun::Work)?;
        *steps += taken;
        Ok(holds)
    }

    pub(in crate::broker) fn view<'s>(&self, segment: &'s Segment, row: usize) -> Option<Cow<'s, str>> {
        let kind = segment.kind(row);
        self.filter.viewer().view(&kind.name, &kind.class, segment.json(row), self.type_field.as_ref())
    }
}
