//! Finds the events behind a detection: those that it carries, or else those that a replay of its rule takes.

mod carried;
mod log_search;
mod replay;

use std::ops::ControlFlow;
use std::sync::Arc;

use tokio::sync::Semaphore;

use self::log_search::LogSearch;
use super::error::{Error, Result};
use super::rules::RuleUpdater;
use super::state::Shared;
use super::tasks::run_blocking;
use crate::broker::{Class, Seq, Viewer};
use crate::codec::{JsonEvent, has_crossed};
use crate::compile::Program;
use crate::event::Nanos;

const TRACES_AT_ONCE: usize = 2;
/// Of more events than this, the middle is left out.
const MAX_EVENTS: usize = 200;
const MAX_BYTES: usize = 4 << 20;

/// A copy of one of the log's events.
pub struct LoggedEvent {
    pub seq: Seq,
    pub is_detection: bool,
    name: String,
    began: Nanos,
    time: Nanos,
    pub json: String,
}

impl LoggedEvent {
    pub fn record(&self) -> JsonEvent<'_> {
        JsonEvent { name: &self.name, began: self.began, time: self.time, json: &self.json }
    }
}

pub struct Trace {
    pub detection: LoggedEvent,
    pub events: Vec<LoggedEvent>,
    /// No event was left out, for the limits or for the token.
    pub is_complete: bool,
}

pub struct Traces {
    shared: Arc<Shared>,
    rules: Arc<RuleUpdater>,
    permits: Arc<Semaphore>,
}

impl Traces {
    pub fn new(shared: Arc<Shared>, rules: Arc<RuleUpdater>) -> Traces {
        Traces { shared, rules, permits: Arc::new(Semaphore::new(TRACES_AT_ONCE)) }
    }

    /// The detection with this number and the events behind it, as `viewer` sees them.
    pub async fn find(&self, seq: Seq, viewer: Viewer) -> Result<Trace> {
        let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() else {
            return Err(Error::unavailable("the events of other detections are being looked for; try again"));
        };
        let search = LogSearch::new(Arc::clone(&self.shared.log));
        let plan = self.shared.plan.get();
        let rules = Arc::clone(&self.rules);
        run_blocking(move || {
            let _permit = permit;
            trace(&search, &plan.program, &rules, seq, &viewer)
        })
        .await?
    }
}

fn trace(search: &LogSearch, program: &Program, rules: &RuleUpdater, seq: Seq, viewer: &Viewer) -> Result<Trace> {
    let as_shown = read(search, program, seq, viewer)?;
    if as_shown.as_ref().is_some_and(|event| !event.is_detection && has_crossed(&event.json)) {
        let cause = format!("event {seq} came over a link; ask the broker in its `sys.origin` for its `sys.seq`");
        return Err(Error::not_found(cause));
    }
    let as_shown = as_shown.filter(|event| event.is_detection);
    let whole = read(search, program, seq, &Viewer::unlimited())?;
    let (Some(detection), Some(whole)) = (as_shown, whole) else {
        return Err(Error::not_found(format!("the log has no detection {seq} that the token may read; see --retain")));
    };
    let (mut seqs, are_all_kept) = match carried::find(search, seq, whole.record())? {
        Some(found) => (found.seqs, found.are_all_kept),
        None => (replay::find(search, program, rules, seq, whole.record())?, true),
    };

    let count = seqs.len();
    if count > MAX_EVENTS {
        seqs.drain(MAX_EVENTS / 2..count - MAX_EVENTS / 2);
    }
    let mut events = Vec::new();
    let mut bytes = 0;
    for seq in seqs {
        let Some(event) = read(search, program, seq, viewer)? else { continue };
        bytes += event.json.len();
        if bytes <= MAX_BYTES {
            events.push(event);
        }
    }
    events.sort_by_key(|event| event.time);
    Ok(Trace { detection, is_complete: are_all_kept && events.len() == count, events })
}

/// `None` if the event is not kept, or is not for this viewer.
fn read(search: &LogSearch, program: &Program, seq: Seq, viewer: &Viewer) -> Result<Option<LoggedEvent>> {
    let mut found = None;
    search.scan(seq..seq + 1, |_, JsonEvent { name, began, time, json }, class| {
        // A pattern's matches are only for its own subscribers.
        if !matches!(class, Class::Match(_))
            && let Some(json) = viewer.view(name, class, json, program.input.type_field.as_ref())
        {
            let is_detection = *class == Class::Derived;
            found = Some(LoggedEvent { seq, is_detection, name: name.into(), began, time, json: json.into() });
        }
        ControlFlow::Break(())
    })?;
    Ok(found)
}
