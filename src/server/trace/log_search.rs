//! Reads stretches of the log, from memory or from the store, until the time is up.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::untraceable;
use crate::broker::{Class, Page, Seq};
use crate::codec::JsonEvent;
use crate::server::error::Result;
use crate::server::handle::Handle;
use crate::server::lock;
use crate::server::subscription::fetch;

const PATIENCE: Duration = Duration::from_secs(5);
const FIRST_STRIDE: Seq = 1 << 10;
const LONGEST_STRIDE: Seq = 1 << 18;

pub struct LogSearch {
    pub handle: Handle,
    deadline: Instant,
}

impl LogSearch {
    pub fn new(handle: Handle) -> LogSearch {
        LogSearch { handle, deadline: Instant::now() + PATIENCE }
    }

    /// Gives `take` those of the events that are kept, until it says that it has had enough. This blocks.
    pub fn scan(&self, mut seqs: Range<Seq>, take: &mut dyn FnMut(Seq, JsonEvent<'_>, &Class) -> bool) -> Result<()> {
        seqs.end = seqs.end.min(lock(&self.handle.hub).log.seqs().end);
        loop {
            self.check_time()?;
            let page = lock(&self.handle.hub).log.page(seqs.clone());
            let page = match page {
                Page::Stored(seqs) => tokio::runtime::Handle::current().block_on(fetch(&self.handle, seqs)),
                page => page,
            };
            match page {
                Page::Scan { segments, seqs: paged } => {
                    for segment in segments {
                        for seq in paged.start.max(segment.first)..paged.end.min(segment.seqs().end) {
                            let row = (seq - segment.first) as usize;
                            if !take(seq, segment.record(row), &segment.kind(row).class) {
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

    /// The same, in strides that go back from the end of `seqs`. `take` gets each stride's events in order, and
    /// `is_done` is asked after each, with the first number that it had.
    pub fn scan_back<S>(
        &self,
        seqs: Range<Seq>,
        state: &mut S,
        take: impl Fn(&mut S, Seq, JsonEvent<'_>, &Class),
        is_done: impl Fn(&mut S, Seq) -> bool,
    ) -> Result<()> {
        let (mut end, mut stride) = (seqs.end, FIRST_STRIDE);
        while end > seqs.start.max(self.oldest()) {
            let start = end.saturating_sub(stride).max(seqs.start);
            self.scan(start..end, &mut |seq, record, class| {
                take(state, seq, record, class);
                true
            })?;
            if is_done(state, start) {
                break;
            }
            (end, stride) = (start, LONGEST_STRIDE.min(2 * stride));
        }
        Ok(())
    }

    pub fn oldest(&self) -> Seq {
        lock(&self.handle.hub).log.seqs().start
    }

    fn check_time(&self) -> Result<()> {
        let cause = || format!("its events were not found within the limit of {} seconds", PATIENCE.as_secs());
        if Instant::now() < self.deadline { Ok(()) } else { Err(untraceable(cause())) }
    }
}
