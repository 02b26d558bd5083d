//! The events behind a detection: those that it carries, or else those that a replay of its rule finds.

mod carried;
mod edits;
mod log_search;

use std::sync::Arc;

use axum::http::StatusCode;

pub use self::edits::RuleEdits;
use self::log_search::LogSearch;
use super::error::{Error, Result};
use super::handle::{Handle, off_thread};
use crate::broker::{Class, Seq, Tracer, Viewer};
use crate::codec::JsonEvent;
use crate::event::Nanos;
use crate::syntax::quote;

pub const TRACES_AT_ONCE: usize = 2;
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
    pub fn record(&self) -> JsonEvent<'_> {
        JsonEvent { name: &self.name, began: self.began, time: self.time, json: &self.json }
    }
}

pub struct Trace {
    pub detection: Logged,
    pub events: Vec<Logged>,
    /// No event was left out, for the limits or for the token.
    pub is_complete: bool,
}

/// The numbers of a detection's events, in order.
struct Behind {
    seqs: Vec<Seq>,
    /// The log still has them all.
    is_whole: bool,
}

impl Handle {
    /// The detection with this number, and the events behind it, as `viewer` sees them.
    pub async fn trace(&self, seq: Seq, viewer: Viewer) -> Result<Trace> {
        let busy = |_| Error::unavailable("the events of other detections are being looked for; try again");
        let room = Arc::clone(&self.trace_room).try_acquire_owned().map_err(busy)?;
        let search = LogSearch::new(self.clone());
        off_thread(move || {
            let _room = room;
            trace(&search, seq, &viewer)
        })
        .await?
    }
}

fn untraceable(cause: impl Into<String>) -> Error {
    Error::new(StatusCode::GONE, format!("{}; with --events, each detection carries its events", cause.into()))
}

fn trace(search: &LogSearch, seq: Seq, viewer: &Viewer) -> Result<Trace> {
    let shown = read(search, seq, viewer)?.filter(|event| event.is_detection);
    let (Some(detection), Some(whole)) = (shown, read(search, seq, &Viewer::unlimited())?) else {
        let cause = format!("the log has no detection {seq} that the token may read; see --retain");
        return Err(Error::new(StatusCode::NOT_FOUND, cause));
    };
    let Behind { mut seqs, is_whole } = match carried::find(search, seq, whole.record())? {
        Some(behind) => behind,
        None => Behind { seqs: replay(search, seq, whole.record())?, is_whole: true },
    };
    let (count, mut bytes, mut events) = (seqs.len(), 0, Vec::new());
    if count > MOST_EVENTS {
        seqs.drain(MOST_EVENTS / 2..count - MOST_EVENTS / 2);
    }
    for seq in seqs {
        let Some(event) = read(search, seq, viewer)? else { continue };
        bytes += event.json.len();
        if bytes <= MOST_BYTES {
            events.push(event);
        }
    }
    Ok(Trace { detection, is_complete: is_whole && events.len() == count, events })
}

/// Runs the rule on the log before the detection, from further back each time that it fails.
fn replay(search: &LogSearch, seq: Seq, detection: JsonEvent<'_>) -> Result<Vec<Seq>> {
    let program = Tracer::program(&search.handle.plan().program, detection.name)
        .ok_or_else(|| untraceable(format!("the rule {} is no longer running", quote(detection.name))))?;
    if edits::is_edited_since(search, &program, seq)? {
        return Err(untraceable("its rule has changed since"));
    }
    let mut reach = FIRST_REACH;
    loop {
        let oldest = search.oldest();
        let from = seq.saturating_sub(reach).max(oldest);
        let (mut tracer, mut starts_in_time) = (Tracer::new(&program, detection), false);
        search.scan(from..seq, &mut |seq, record, class| {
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
                return Err(untraceable("its events have left the log, or the rules changed while they came"));
            }
            None => reach = reach.saturating_mul(GROWTH),
        }
    }
}

/// `None` if it is not kept, or not for this viewer.
fn read(search: &LogSearch, seq: Seq, viewer: &Viewer) -> Result<Option<Logged>> {
    let (plan, mut found) = (search.handle.plan(), None);
    search.scan(seq..seq + 1, &mut |_, JsonEvent { name, began, time, json }, class| {
        // A pattern's matches are for its own subscribers.
        if !matches!(class, Class::Match(_)) {
            let is_detection = *class == Class::Derived;
            let seen = viewer.view(name, class, json, plan.program.input.type_field.as_ref());
            found = seen.map(|json| Logged { seq, is_detection, name: name.into(), began, time, json: json.into() });
        }
        false
    })?;
    Ok(found)
}
