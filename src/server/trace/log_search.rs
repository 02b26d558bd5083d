//! Reads stretches of the log, from memory or from the store, within a limit on time.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::broker::{Class, Page, Place, Seq};
use crate::codec::JsonEvent;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::{EventLog, RulesOrder, Step};

const TIME_LIMIT: Duration = Duration::from_secs(5);
const FIRST_STRETCH: Seq = 1 << 10;
const LONGEST_STRETCH: Seq = 1 << 18;

pub struct LogSearch {
    log: Arc<EventLog>,
    deadline: Instant,
}

impl LogSearch {
    pub fn new(log: Arc<EventLog>) -> LogSearch {
        LogSearch { log, deadline: Instant::now() + TIME_LIMIT }
    }

    pub fn oldest(&self) -> Seq {
        self.log.seqs().start
    }

    /// Gives `visit` those of the events `seqs` that are kept, in order, until it breaks off. This blocks.
    pub fn scan(
        &self,
        mut seqs: Range<Seq>,
        mut visit: impl FnMut(Seq, JsonEvent<'_>, &Class) -> ControlFlow<()>,
    ) -> Result<()> {
        seqs.end = seqs.end.min(self.log.seqs().end);
        loop {
            self.check_time()?;
            match self.page(seqs.clone()) {
                Page::Scan { segments, seqs: paged } => {
                    for segment in segments {
                        for seq in paged.start.max(segment.first)..paged.end.min(segment.seqs().end) {
                            let row = (seq - segment.first) as usize;
                            if visit(seq, segment.record(row), &segment.kind(row).class).is_break() {
                                return Ok(());
                            }
                            self.check_time()?;
                            seqs.start = seq + 1;
                        }
                    }
                }
                Page::Gap(gap) => seqs.start = gap.seqs.end,
                Page::Stored(_) => {}
                Page::Hits { .. } | Page::End(_) | Page::Overrun(_) => return Ok(()),
            }
        }
    }

    /// As `scan`, in the rules' order, from the first entry of `seqs` up to the entry after the last.
    pub fn scan_turns(
        &self,
        seqs: Range<Seq>,
        mut visit: impl FnMut(Seq, JsonEvent<'_>, &Class) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut order = RulesOrder::new(Arc::clone(&self.log), Place::of_entry(seqs.start), Place::of_entry(seqs.end));
        tokio::runtime::Handle::current().block_on(async {
            loop {
                self.check_time()?;
                match order.next().await {
                    Step::Event(turn, segment, row) => {
                        if visit(turn.seq, segment.record(row), &segment.kind(row).class).is_break() {
                            return Ok(());
                        }
                    }
                    Step::NotGiven(_) | Step::Gap(..) => {}
                    Step::End(_) => return Ok(()),
                }
            }
        })
    }

    /// Cuts `seqs` into stretches for a search backwards: the newest first, and each longer than the last.
    pub fn stretches_back(&self, seqs: Range<Seq>) -> impl Iterator<Item = Range<Seq>> {
        let mut end = seqs.end;
        let mut length = FIRST_STRETCH;
        std::iter::from_fn(move || {
            if end <= seqs.start.max(self.oldest()) {
                return None;
            }
            let stretch = end.saturating_sub(length).max(seqs.start)..end;
            end = stretch.start;
            length = LONGEST_STRETCH.min(2 * length);
            Some(stretch)
        })
    }

    fn page(&self, seqs: Range<Seq>) -> Page {
        let page = self.log.dispatcher().log.page(seqs);
        match page {
            Page::Stored(seqs) => tokio::runtime::Handle::current().block_on(self.log.fetch(seqs)),
            page => page,
        }
    }

    fn check_time(&self) -> Result<()> {
        if Instant::now() >= self.deadline {
            let seconds = TIME_LIMIT.as_secs();
            return Err(untraceable(&format!("its events were not found within the limit of {seconds} seconds")));
        }
        Ok(())
    }
}

/// The error for a detection whose events cannot be found.
pub fn untraceable(cause: &str) -> Error {
    Error::new(ErrorKind::Gone, format!("{cause}; with --events, each detection carries its events"))
}
