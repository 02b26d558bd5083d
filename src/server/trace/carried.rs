//! Finds in the log the events that a detection carries, by their text.

use foldhash::HashMap;

use super::Behind;
use super::log_search::LogSearch;
use crate::broker::{CarriedEvents, Class, Seq, starts_as_detection};
use crate::codec::JsonEvent;
use crate::event::{Value, json};
use crate::server::error::Result;

/// Private rules' detections that are carried deeper than this are not followed.
const MAX_DEPTH: usize = 32;

struct Matches<'d> {
    /// For each text that is carried, at any depth: how many times it is, and where the log has it.
    by_text: HashMap<&'d str, (usize, Vec<Seq>)>,
    has_passed_beginning: bool,
}

/// `None` if the detection at `seq` carries no events, or the log has none of them.
pub fn find(search: &LogSearch, seq: Seq, detection: JsonEvent<'_>) -> Result<Option<Behind>> {
    let Some(carried) = CarriedEvents::of(detection.json) else { return Ok(None) };
    let mut matches = Matches { by_text: HashMap::default(), has_passed_beginning: false };
    matches.want(&carried.events, 0);
    search.scan_back(
        0..seq,
        &mut matches,
        |matches, seq, record, class| {
            if matches!(class, Class::Notice | Class::Match(_)) {
                return;
            }
            if record.time < detection.began {
                matches.has_passed_beginning = true;
            } else if let Some((_, seqs)) = matches.by_text.get_mut(&*json::to_string(&Value::Json(record.json.into())))
            {
                seqs.push(seq);
            }
        },
        |matches, _| matches.has_passed_beginning || matches.by_text.values().all(|(count, seqs)| seqs.len() >= *count),
    )?;

    matches.by_text.values_mut().for_each(|(_, seqs)| seqs.sort_unstable());
    let mut behind = Behind { seqs: Vec::new(), is_whole: true };
    matches.take(&carried.events, 0, &mut behind);
    behind.seqs.sort_unstable();
    behind.seqs.dedup();
    Ok((!behind.seqs.is_empty()).then_some(behind))
}

impl<'d> Matches<'d> {
    fn want(&mut self, events: &[&'d str], depth: usize) {
        for event in events {
            self.by_text.entry(event).or_default().0 += 1;
            self.want(&carried_by(event, depth), depth + 1);
        }
    }

    /// Of events with the same text, the latest are taken. A detection that the log lacks is given as its own events.
    fn take(&mut self, events: &[&'d str], depth: usize, behind: &mut Behind) {
        for event in events {
            let (_, seqs) = self.by_text.get_mut(event).expect("it was wanted");
            // Two private detections may share an event.
            let seq = if seqs.len() > 1 { seqs.pop() } else { seqs.first().copied() };
            match (seq, carried_by(event, depth)) {
                (Some(seq), _) => behind.seqs.push(seq),
                (None, own) if own.is_empty() => behind.is_whole = false,
                (None, own) => self.take(&own, depth + 1, behind),
            }
        }
    }
}

fn carried_by(event: &str, depth: usize) -> Vec<&str> {
    let is_followed = depth < MAX_DEPTH && starts_as_detection(event);
    is_followed.then(|| CarriedEvents::of(event)).flatten().map_or(Vec::new(), |carried| carried.events)
}
