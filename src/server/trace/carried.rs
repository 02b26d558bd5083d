//! Finds in the log the events that a detection carries, by their text.

use std::ops::ControlFlow;

use foldhash::HashMap;

use super::log_search::LogSearch;
use crate::broker::{CarriedEvents, Class, Seq};
use crate::codec::JsonEvent;
use crate::event::json::starts_as_detection;
use crate::event::{Value, json};
use crate::server::error::Result;

/// Private rules' detections that are carried deeper than this are not followed.
const MAX_DEPTH: usize = 32;

pub struct Found {
    /// In order.
    pub seqs: Vec<Seq>,
    /// The log still has every event that is carried.
    pub are_all_kept: bool,
}

/// `None` if the detection at `seq` carries no events, or the log has none of them.
pub fn find(search: &LogSearch, seq: Seq, detection: JsonEvent<'_>) -> Result<Option<Found>> {
    let Some(carried) = CarriedEvents::of(detection.json) else { return Ok(None) };
    let mut wanted = Wanted::default();
    wanted.add(&carried.events, 0);

    let mut has_passed_beginning = false;
    for stretch in search.stretches_back(0..seq) {
        search.scan_turns(stretch, |seq, record, class| {
            match class {
                Class::Notice | Class::Match(_) | Class::Change => {}
                _ if record.time < detection.began => has_passed_beginning = true,
                _ => wanted.offer(seq, record.json),
            }
            ControlFlow::Continue(())
        })?;
        if has_passed_beginning || wanted.is_all_found() {
            break;
        }
    }

    for occurrences in wanted.by_text.values_mut() {
        occurrences.seqs.sort_unstable();
    }
    let mut found = Found { seqs: Vec::new(), are_all_kept: true };
    wanted.assign(&carried.events, 0, &mut found);
    found.seqs.sort_unstable();
    found.seqs.dedup();
    if found.seqs.is_empty() { Ok(None) } else { Ok(Some(found)) }
}

/// The texts that are carried, at any depth.
#[derive(Default)]
struct Wanted<'d> {
    by_text: HashMap<&'d str, Occurrences>,
}

#[derive(Default)]
struct Occurrences {
    times_carried: usize,
    /// Where the log has the text.
    seqs: Vec<Seq>,
}

impl<'d> Wanted<'d> {
    fn add(&mut self, events: &[&'d str], depth: usize) {
        for event in events {
            self.by_text.entry(event).or_default().times_carried += 1;
            self.add(&carried_by(event, depth), depth + 1);
        }
    }

    /// Notes an event of the log, if its text is wanted.
    fn offer(&mut self, seq: Seq, event: &str) {
        // Events are carried without their white space.
        let compact = json::to_string(&Value::Json(event.into()));
        if let Some(occurrences) = self.by_text.get_mut(&*compact) {
            occurrences.seqs.push(seq);
        }
    }

    fn is_all_found(&self) -> bool {
        self.by_text.values().all(|occurrences| occurrences.seqs.len() >= occurrences.times_carried)
    }

    /// Gives each event a place in the log. Of those with the same text, the latest are used. A detection that the log
    /// lacks is replaced by its own events.
    fn assign(&mut self, events: &[&'d str], depth: usize, found: &mut Found) {
        for event in events {
            let seqs = &mut self.by_text.get_mut(event).expect("it was added").seqs;
            // The last place is never used up, since two private detections may share an event.
            let place = if seqs.len() > 1 { seqs.pop() } else { seqs.first().copied() };
            if let Some(seq) = place {
                found.seqs.push(seq);
                continue;
            }
            let own_events = carried_by(event, depth);
            if own_events.is_empty() {
                found.are_all_kept = false;
            }
            self.assign(&own_events, depth + 1, found);
        }
    }
}

fn carried_by(event: &str, depth: usize) -> Vec<&str> {
    if depth >= MAX_DEPTH || !starts_as_detection(event) {
        return Vec::new();
    }
    CarriedEvents::of(event).map_or(Vec::new(), |carried| carried.events)
}
