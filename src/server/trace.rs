//! Reads the log for a [`Tracer`], further back each time that it fails, until the time is up.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;

use super::error::{Error, Result};
use super::handle::{Handle, off_thread};
use super::lock;
use super::subscription::fetch;
use crate::broker::{Class, Globs, Page, Seq, Tracer};
use crate::event::Nanos;
use crate::input::Record;
use crate::syntax::quote;

pub const TRACES_AT_ONCE: usize = 2;
const PATIENCE: Duration = Duration::from_secs(5);
/// How many events the first replay has, and by what each further one multiplies that.
const FIRST_REACH: Seq = 50_000;
const GROWTH: Seq = 8;
/// Of more events than this, the middle is left out.
const MOST_EVENTS: usize = 200;
const MOST_BYTES: usize = 4 << 20;

/// A copy of one of the log's events.
pub struct Logged {
    pub seq: Seq,
    pub is_detection: bool,
    name: String,
    began: Nanos,
    time: Nanos,
    pub json: String,
}

impl Logged {
    pub fn record(&self) -> Record<'_> {
        Record { name: &self.name, began: self.began, time: self.time, json: &self.json }
    }
}

pub struct Trace {
    pub detection: Logged,
    pub events: Vec<Logged>,
    /// No event was left out, for the limits or for the token.
    pub is_complete: bool,
}

struct Search {
    handle: Handle,
    permitted: Globs,
    deadline: Instant,
}

impl Handle {
    /// The detection with this number, and the events behind it.
    pub async fn trace(&self, seq: Seq, permitted: Globs) -> Result<Trace> {
        let busy = |_| Error::unavailable("the events of other detections are being looked for; try again");
        let room = Arc::clone(&self.trace_room).try_acquire_owned().map_err(busy)?;
        let search = Search { handle: self.clone(), permitted, deadline: Instant::now() + PATIENCE };
        off_thread(move || {
            let _room = room;
            search.trace(seq)
        })
        .await?
    }
}

fn untraceable(cause: impl Into<String>) -> Error {
    Error::new(StatusCode::GONE, format!("{}; with --events, each detection carries its events", cause.into()))
}

impl Search {
    fn trace(&self, seq: Seq) -> Result<Trace> {
        let Some(detection) = self.event(seq)?.filter(|event| event.is_detection) else {
            let cause = format!("the log has no detection {seq} that the token may read; see --retain");
            return Err(Error::new(StatusCode::NOT_FOUND, cause));
        };
        let mut seqs = self.seqs_behind(seq, detection.record())?;
        let (count, mut bytes, mut events) = (seqs.len(), 0, Vec::new());
        if count > MOST_EVENTS {
            seqs.drain(MOST_EVENTS / 2..count - MOST_EVENTS / 2);
        }
        for seq in seqs {
            let Some(event) = self.event(seq)? else { continue };
            bytes += event.json.len();
            events.extend((bytes <= MOST_BYTES).then_some(event));
        }
        Ok(Trace { detection, is_complete: events.len() == count, events })
    }

    fn seqs_behind(&self, seq: Seq, detection: Record<'_>) -> Result<Vec<Seq>> {
        let program = Tracer::program(&self.handle.plan().program, detection.name)
            .ok_or_else(|| untraceable(format!("the rule {} is no longer running", quote(detection.name))))?;
        let mut reach = FIRST_REACH;
        loop {
            let oldest = lock(&self.handle.hub).log.seqs().start;
            let from = seq.saturating_sub(reach).max(oldest);
            let (mut tracer, mut starts_in_time) = (Tracer::new(&program, detection), false);
            self.scan(from..seq, &mut |seq, record, class| {
                // A notice has the wall's time, which says nothing of the clock's.
                starts_in_time |= *class != Class::Notice && record.time < detection.began;
                let is_worth_it = starts_in_time || from == oldest || *class == Class::Notice;
                if is_worth_it {
                    tracer.push(seq, &record, class);
                }
                is_worth_it
            })?;
            match tracer.finish() {
                Some(seqs) => return Ok(seqs),
                None if from == oldest => {
                    return Err(untraceable("its events have left the log, or its rule has changed since"));
                }
                None => reach = reach.saturating_mul(GROWTH),
            }
        }
    }

    /// `None` if it is not kept, or not permitted.
    fn event(&self, seq: Seq) -> Result<Option<Logged>> {
        let mut found = None;
        self.scan(seq..seq + 1, &mut |_, Record { name, began, time, json }, class| {
            let is_detection = *class == Class::Derived;
            let copy = || Logged { seq, is_detection, name: name.into(), began, time, json: json.into() };
            found = self.permitted.permit(name).then(copy);
            false
        })?;
        Ok(found)
    }

    /// Gives `take` those of the events that are kept, until it says that it has had enough. This blocks.
    fn scan(&self, mut seqs: Range<Seq>, take: &mut dyn FnMut(Seq, Record<'_>, &Class) -> bool) -> Result<()> {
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
                Page::Hits { .. } | Page::End(_) => return Ok(()),
            }
        }
    }

    fn check_time(&self) -> Result<()> {
        let cause = || format!("its events were not found within the limit of {} seconds", PATIENCE.as_secs());
        if Instant::now() < self.deadline { Ok(()) } else { Err(untraceable(cause())) }
    }
}
