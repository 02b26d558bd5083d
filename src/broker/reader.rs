//! One subscriber's place in the log.

use std::ops::Range;
use std::sync::Arc;

use super::Seq;
use super::filter::Filter;
use super::segment::Segment;
use crate::event::TypeId;
use crate::input::Projector;

pub struct Reader {
    filter: Arc<Filter>,
    /// The first event that it has not passed.
    pub next: Seq,
    /// Made when it first has to test events for itself.
    projector: Option<Box<Projector>>,
}

impl Reader {
    pub fn new(filter: Arc<Filter>, next: Seq) -> Reader {
        Reader { filter, next, projector: None }
    }

    /// Gives `take` each event in the runs, as its number and its JSON, until that says that it has had enough.
    pub fn read(&mut self, segments: &[Arc<Segment>], runs: &[Range<Seq>], take: &mut dyn FnMut(Seq, &str) -> bool) {
        let mut segments = segments;
        for seq in runs.iter().cloned().flatten() {
            while segments[0].seqs().end <= seq {
                segments = &segments[1..];
            }
            self.next = seq + 1;
            if !take(seq, segments[0].json((seq - segments[0].first) as usize)) {
                return;
            }
        }
    }

    /// The same for those of `seqs` that the segments have and that fit the filter.
    pub fn scan(&mut self, segments: &[Arc<Segment>], seqs: Range<Seq>, take: &mut dyn FnMut(Seq, &str) -> bool) {
        let Filter { selector, condition, paths } = &*self.filter;
        for segment in segments {
            let admitted: Vec<bool> = segment.kinds.iter().map(|kind| selector.admits(kind)).collect();
            for seq in seqs.start.max(segment.first)..seqs.end.min(segment.seqs().end) {
                let row = (seq - segment.first) as usize;
                self.next = seq + 1;
                let fits = admitted[segment.entries[row].kind as usize]
                    && condition.as_ref().is_none_or(|condition| {
                        let projector = self.projector.get_or_insert_with(|| Projector::new(paths, None).into());
                        condition.holds(&projector.event(&segment.record(row), TypeId::OTHER, false))
                    });
                if fits && !take(seq, segment.json(row)) {
                    return;
                }
            }
        }
    }
}
