//! Reads the log in the order in which the rules got its events.

use std::collections::VecDeque;
use std::sync::Arc;

use super::log::EventLog;
use crate::broker::{Gap, Page, Place, Segment, Seq, Turn};

const TURNS_AT_ONCE: usize = 1024;
/// Events that are released together may have come far apart.
const PAGES_KEPT: usize = 4;

pub enum Step<'r> {
    /// The rules got the event in this row of the segment.
    Event(Turn, &'r Segment, usize),
    /// The event was late or wild.
    NotGiven(Turn),
    /// These events cannot be read. Reading goes on from the place.
    Gap(Gap, Place),
    /// There is no turn before this place that it has not given.
    End(Place),
}

/// It keeps parts of the log in memory, so it is for one spell of reading.
pub struct RulesOrder {
    log: Arc<EventLog>,
    /// Where the turns after `upcoming` start.
    next: Place,
    end: Place,
    upcoming: VecDeque<Turn>,
    /// The newest first.
    pages: VecDeque<Vec<Arc<Segment>>>,
}

impl RulesOrder {
    /// It reads the turns from `first` up to `end`, or to the end of the log if that is sooner.
    pub fn new(log: Arc<EventLog>, first: Place, end: Place) -> RulesOrder {
        let end = end.min(log.dispatcher().log.end_place());
        RulesOrder { log, next: first, end, upcoming: VecDeque::new(), pages: VecDeque::new() }
    }

    pub async fn next(&mut self) -> Step<'_> {
        let turn = loop {
            if let Some(turn) = self.upcoming.pop_front() {
                break turn;
            }
            if self.next >= self.end {
                return Step::End(self.next);
            }
            if let Err(gap) = self.list_turns().await {
                self.next = Place::before(gap.seqs.end);
                return Step::Gap(gap, self.next);
            }
        };
        if !turn.is_given {
            return Step::NotGiven(turn);
        }
        if let Err(gap) = self.load(turn.seq).await {
            return self.pass_lost(turn, gap);
        }
        let segment = self.segment(turn.seq).expect("it has been loaded");
        Step::Event(turn, segment, (turn.seq - segment.first) as usize)
    }

    async fn list_turns(&mut self) -> Result<(), Gap> {
        let from = self.next;
        let mut turns = self.log.dispatcher().log.trailing_turns(from, TURNS_AT_ONCE);
        let mut after = self.end;
        if turns.is_none() {
            self.load(from.seq).await?;
            let segment = self.segment(from.seq).expect("it has been loaded");
            turns = Some(segment.turns(from).take(TURNS_AT_ONCE).collect());
            after = after.min(Place::before(segment.seqs().end));
        }
        let turns = turns.unwrap_or_default();
        self.next = if turns.len() == TURNS_AT_ONCE { after.min(turns[TURNS_AT_ONCE - 1].place.next()) } else { after };
        self.upcoming.extend(turns.into_iter().filter(|turn| turn.place < self.end));
        Ok(())
    }

    /// One gap stands for `first`, and for the turns straight after it whose events are in `lost` too.
    fn pass_lost(&mut self, first: Turn, lost: Gap) -> Step<'_> {
        let mut last = first;
        while let Some(turn) = self.upcoming.pop_front_if(|turn| turn.seq > last.seq && turn.seq < lost.seqs.end) {
            last = turn;
        }
        Step::Gap(Gap { seqs: first.seq..last.seq + 1, ..lost }, last.place.next())
    }

    fn segment(&self, seq: Seq) -> Option<&Segment> {
        self.pages.iter().find_map(|page| {
            let segment = page.get(page.partition_point(|segment| segment.seqs().end <= seq))?;
            (segment.first <= seq).then_some(&**segment)
        })
    }

    /// `seq` is before the end of the log.
    async fn load(&mut self, seq: Seq) -> Result<(), Gap> {
        while self.segment(seq).is_none() {
            let page = {
                let log = &self.log.dispatcher().log;
                log.page(seq..log.seqs().end)
            };
            let page = match page {
                Page::Stored(seqs) => self.log.fetch(seqs).await,
                page => page,
            };
            match page {
                Page::Scan { segments, .. } => {
                    self.pages.truncate(PAGES_KEPT - 1);
                    self.pages.push_front(segments);
                }
                Page::Gap(gap) => return Err(gap),
                Page::Stored(_) => {}
                Page::Hits { .. } | Page::End(_) | Page::Overrun(_) => unreachable!("the log has got past {seq}"),
            }
        }
        Ok(())
    }
}
