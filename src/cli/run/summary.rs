//! What a run says at its end.

use std::collections::HashMap;
use std::fmt::Write;

use crate::cli::inputs::describe_mismatch;
use crate::cli::problems::Problems;
use crate::cli::terminal::{self, Level, counted, safe};
use crate::compile::Program;
use crate::compile::rule::Rule;
use crate::engine::{Engine, EngineOptions, RuleWarning, Tally};
use crate::runner::{Finished, dropped_warning};

const MAX_RULES_NAMED: usize = 20;

/// The counts that the engine starts with, by the rules' names.
pub fn tallies_by_name(engine: &Engine) -> HashMap<String, Tally> {
    let sums = engine.program().sum_versions(&engine.tallies());
    sums.into_iter().map(|(rule, tally)| (rule.name.clone(), tally)).collect()
}

/// A restored engine goes on counting, and a summary is of one run. It restores a rule's counts to its current version.
pub fn since(earlier: &HashMap<String, Tally>, now: Vec<Tally>, program: &Program) -> Vec<Tally> {
    let difference = |(earlier, now): (Tally, Tally)| Tally {
        detections: now.detections - earlier.detections,
        suppressed: now.suppressed - earlier.suppressed,
        keyless: now.keyless - earlier.keyless,
        ended_by_detection: now.ended_by_detection - earlier.ended_by_detection,
        dropped: now.dropped - earlier.dropped,
        bad_limits: now.bad_limits - earlier.bad_limits,
        waiting: now.waiting,
        rows: now.rows,
    };
    let earlier_of = |rule: &Rule| earlier.get(&rule.name).filter(|_| rule.is_current()).copied().unwrap_or_default();
    program.rules.iter().map(earlier_of).zip(now).map(difference).collect()
}

pub fn text(program: &Program, finished: &Finished, problems: &Problems, tallies: &[Tally]) -> String {
    let read = counted(finished.read, "record");
    let Problems { unparsed, late, .. } = problems;
    let mut text = format!("{read} read: {unparsed} unparsed, {late} late, {} untyped\n", finished.untyped);
    let width = program.rules.iter().map(|rule| rule.name.chars().count()).max().unwrap_or(0).min(40);
    for (rule, tally) in program.sum_versions(tallies) {
        let (total, held) = if rule.is_table() {
            (counted(tally.rows, "row"), "row")
        } else {
            (counted(tally.detections, "detection"), "attempt")
        };
        _ = write!(text, "  {:width$}  {total}", safe(&rule.name));
        let details = [
            (tally.suppressed, "detection", "suppressed"),
            (tally.keyless, "event", "without its key"),
            (tally.ended_by_detection, "attempt", "ended by another's detection"),
            (tally.dropped, held, "dropped"),
            (tally.bad_limits, "limit", "not worked out"),
            (tally.waiting, "attempt", "still waiting"),
        ];
        for (count, noun, what) in details.into_iter().filter(|(count, ..)| *count > 0) {
            _ = write!(text, ", {} {what}", counted(count, noun));
        }
        text.push('\n');
    }
    text
}

/// `names` are those of the inputs.
pub fn warn_of_mismatches(finished: &Finished, names: &[String]) {
    for mismatch in &finished.mismatches {
        terminal::say(Level::Warning, &describe_mismatch(mismatch, names), &mismatch.help);
    }
}

pub fn warn_of_rules(warnings: Vec<RuleWarning>) {
    for warning in warnings.iter().take(MAX_RULES_NAMED) {
        terminal::say(Level::Warning, &warning.cause, &warning.help);
    }
    if let more @ 1.. = warnings.len().saturating_sub(MAX_RULES_NAMED) {
        terminal::say(Level::Note, &format!("and {} like those", counted(more as u64, "more warning")), "");
    }
}

pub fn warn_of_held(finished: &Finished) {
    if let Some(hold_up) = &finished.hold_up {
        let outcome = if finished.held == 0 { "; the end of the input let it go on" } else { "" };
        terminal::say(Level::Warning, &format!("{hold_up}{outcome}"), "");
    }
    if finished.held > 0 && finished.loses_held {
        let held = counted(finished.held as u64, "event");
        terminal::say(Level::Warning, &format!("the clock had not reached {held}"), "");
    }
}

/// Says whether any rule dropped attempts, or any table rows.
pub fn warn_of_dropped(program: &Program, tallies: &[Tally], limits: EngineOptions) -> bool {
    let tallies = program.sum_versions(tallies);
    let warnings: Vec<_> = tallies.iter().filter_map(|(rule, tally)| dropped_warning(rule, tally, limits)).collect();
    for (cause, help) in warnings.iter().take(MAX_RULES_NAMED) {
        terminal::say(Level::Warning, cause, help);
    }
    !warnings.is_empty()
}
