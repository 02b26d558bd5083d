//! Finds the events behind a detection by running its rule again on the log before it.

use std::ops::{ControlFlow, Range};

use super::log_search::{LogSearch, untraceable};
use crate::broker::{Class, RULES_CHANGED, Seq, Tracer, edited_rules};
use crate::codec::JsonEvent;
use crate::compile::Program;
use crate::event::json;
use crate::server::error::Result;
use crate::server::rules::RuleUpdater;
use crate::syntax::quote;

/// How many events the first replay has, and by what each further one multiplies that.
const FIRST_LENGTH: Seq = 50_000;
const GROWTH: Seq = 8;

/// Each replay that fails is followed by one from further back.
pub fn find(
    search: &LogSearch,
    running: &Program,
    rules: &RuleUpdater,
    seq: Seq,
    detection: JsonEvent<'_>,
) -> Result<Vec<Seq>> {
    let Some(program) = Tracer::program(running, detection.name) else {
        return Err(untraceable(&format!("the rule {} is no longer running", quote(detection.name))));
    };
    if is_edited_since(search, rules, &program, seq)? {
        return Err(untraceable("its rule has changed since"));
    }
    let program_before = Tracer::program_before(running, &program, detection.name);
    let mut length = FIRST_LENGTH;
    loop {
        let oldest = search.oldest();
        let from = seq.saturating_sub(length).max(oldest);
        let tracer = match &program_before {
            Some(before) if let Some(edit) = last_edit(search, &program, from..seq)? => {
                Tracer::across_edit(before, edit, &program, detection)
            }
            _ => Tracer::new(&program, detection),
        };
        let mut tracer = tracer.with_rows(rules.table_files.rows());
        // A replay is of use only if it starts before the detection began, or as early as it can.
        let mut starts_early_enough = from == oldest;
        search.scan_turns(from..seq, |seq, record, class| {
            // A notice has the wall's time, which says nothing about the clock's.
            if *class != Class::Notice {
                starts_early_enough |= record.time < detection.began;
                if !starts_early_enough {
                    return ControlFlow::Break(());
                }
            }
            let is_namesake = || running.rules.iter().any(|rule| rule.name == record.name);
            // A linked broker's detection with the name of a rule here was no rule's input.
            if *class != Class::Input || !json::starts_as_detection(record.json) || !is_namesake() {
                tracer.push(seq, &record, class);
            }
            ControlFlow::Continue(())
        })?;
        if let Some(seqs) = tracer.finish() {
            return Ok(seqs);
        }
        if from == oldest {
            return Err(untraceable("its events have left the log, or the rules changed while they came"));
        }
        length = length.saturating_mul(GROWTH);
    }
}

/// The last of the events `seqs` that edits any rule of `program`.
fn last_edit(search: &LogSearch, program: &Program, seqs: Range<Seq>) -> Result<Option<Seq>> {
    let mut last = None;
    search.scan(seqs, |seq, record, _| {
        let is_traced = |name: &String| program.rules.iter().any(|rule| rule.name == *name);
        if record.name == RULES_CHANGED && edited_rules(record.json).iter().any(is_traced) {
            last = Some(seq);
        }
        ControlFlow::Continue(())
    })?;
    Ok(last)
}

/// Whether any rule of `program` has been edited since the event `seq`. Edits from before the server started are
/// looked for in the log.
fn is_edited_since(search: &LogSearch, rules: &RuleUpdater, program: &Program, seq: Seq) -> Result<bool> {
    let unknown = seq..rules.edits().known_from();
    for stretch in search.stretches_back(unknown) {
        search.scan(stretch.clone(), |seq, record, _| {
            if record.name == RULES_CHANGED {
                rules.edits().record(seq, edited_rules(record.json));
            }
            ControlFlow::Continue(())
        })?;
        let mut edits = rules.edits();
        edits.mark_known_from(stretch.start);
        if edits.has_edit_after(program, seq) {
            break;
        }
    }
    Ok(rules.edits().has_edit_after(program, seq))
}
