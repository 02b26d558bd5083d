//! Runs rules over a sample, and writes down what happened in the form of a `.snap` file.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use crate::codec::{DecodePlan, FormatHint, Problem, ProblemKind, Unreadable, Warning};
use crate::compile::RuleId;
use crate::engine::{
    Context, Detection, Engine, EngineOptions, EventNumber, Note, Observer, RuleWarning, Tally, key_parts, rows_by_key,
};
use crate::event::time::{SECOND, format_time};
use crate::event::{Nanos, json};
use crate::pipeline::{InputSummary, LoadedRows, MatchStage, Output, Sample};

/// The first line of every snapshot, which gives the version of its form.
pub const HEADER: &str = "# cantab snapshot, format 1";
pub const MAX_SAMPLE: usize = 64 << 20;
/// Stands in for the wall clock, so that stamps with no year fall in 2000 whenever the test is run.
const END_OF_2000: Nanos = 978_220_799 * SECOND;
/// For the same reason, only a stamp after this can be wild.
const START_OF_2050: Nanos = 2_524_608_000 * SECOND;

pub struct Replay {
    pub snapshot: String,
    /// Records that were set aside, and warnings about others.
    pub problems: Vec<Problem>,
    pub rule_warnings: Vec<RuleWarning>,
    pub tallies: Vec<Tally>,
}

/// The extension of `name` stands in for a `format` setting. `summary` is shown every record.
pub fn replay(
    plan: &Arc<DecodePlan>,
    options: EngineOptions,
    files: &[LoadedRows],
    name: &str,
    sample: &[u8],
    summary: &mut InputSummary,
) -> Result<Replay, Unreadable> {
    if sample.len() > MAX_SAMPLE {
        let (cause, help) = ("the sample is longer than the limit of 64 MiB", "keep just the events that matter");
        return Err(Unreadable { line: 0, cause: cause.into(), help: help.into() });
    }
    let engine = Engine::new(Arc::clone(&plan.program), options);
    let mut stage = MatchStage::new(engine, Recorder::default());
    files.iter().for_each(|loaded| stage.set_rows(loaded));
    let sample = Sample { name, format: FormatHint::of_file_name(name), bytes: sample };
    let end = sample.play(plan, END_OF_2000, START_OF_2050, summary, &mut stage)?;
    Ok(stage.output.finish(&mut stage.engine, end))
}

#[derive(Default)]
struct Recorder {
    detections: String,
    problems: Vec<Problem>,
}

impl Output for Recorder {
    fn detection(&mut self, detection: &Detection<'_>) {
        detection.write_json(&mut self.detections);
        self.detections.push('\n');
    }

    fn problem(&mut self, problem: &Problem) {
        // These two depend on the wall clock, which is not the real one here.
        if !matches!(problem.kind, ProblemKind::Warning(Warning::YearChosen | Warning::Future)) {
            self.problems.push(problem.clone());
        }
    }
}

impl Recorder {
    fn finish(self, engine: &mut Engine, end: Option<Nanos>) -> Replay {
        let tallies = engine.tallies();
        let set_aside = self.problems.iter().filter(|problem| !matches!(problem.kind, ProblemKind::Warning(_)));
        let set_aside: String = set_aside.map(|problem| format!("line {}\n", problem.origin.line)).collect();
        let clock = end.map_or(String::new(), |end| format!(" at {}", format_time(end)));
        let section =
            |title: &str, lines: &str| format!("\n## {title}\n{}", if lines.is_empty() { "none\n" } else { lines });
        let mut snapshot = format!("{HEADER}\n{}", section("detections", &self.detections));
        snapshot += &section(&format!("still waiting{clock}"), &waiting(engine));
        for table in engine.tables().iter().filter(|table| engine.program().rules[table.rule].table_plan().is_some()) {
            let rows: String = rows_by_key(&[table]).map(|row| row.to_json() + "\n").collect();
            snapshot += &section(&format!("table {}", table.name), &rows);
        }
        if !set_aside.is_empty() {
            snapshot += &section("unreadable", &set_aside);
        }
        Replay { snapshot, problems: self.problems, rule_warnings: engine.take_warnings(), tallies }
    }
}

/// The time of each waiting attempt's first event, by that event's number.
type Attempts = BTreeMap<EventNumber, Nanos>;

struct Waiting {
    key_lengths: Vec<usize>,
    attempts: RefCell<BTreeMap<(RuleId, Vec<String>), Attempts>>,
}

impl Observer for Waiting {
    fn note(&self, context: &Context<'_>, note: Note<'_>) {
        let key = key_parts(context.key, self.key_lengths[context.rule]);
        let mut attempts = self.attempts.borrow_mut();
        let own = attempts.entry((context.rule, key.map(|part| part.identity().into_owned()).collect())).or_default();
        match note {
            Note::Reached { attempt, .. } => own.insert(attempt.event_number, attempt.time),
            // An attempt that the engine expires lazily may turn out to be over when it is looked at.
            Note::Over { attempt } => own.remove(&attempt.event_number),
            _ => None,
        };
    }
}

fn waiting(engine: &mut Engine) -> String {
    let program = Arc::clone(engine.program());
    let key_lengths = program.rules.iter().map(|rule| rule.key.len()).collect();
    let waiting = Waiting { key_lengths, attempts: RefCell::default() };
    engine.observe_waiting(&waiting);
    let mut out = String::new();
    for ((rule, key), attempts) in waiting.attempts.into_inner() {
        let Some(since) = attempts.values().next().map(|&time| format_time(time)) else { continue };
        let rule = &program.rules[rule];
        out += &rule.name;
        for (field, part) in rule.key.iter().zip(key) {
            _ = write!(out, " {}=", field.path(&program.schema));
            let is_plain = !part.is_empty() && part.chars().all(|it| it.is_alphanumeric() || "._-/@".contains(it));
            if is_plain { out += &part } else { json::write_text(&part, &mut out) }
        }
        _ = writeln!(out, ": {} attempt{} since {since}", attempts.len(), if attempts.len() == 1 { "" } else { "s" });
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::DecodeOptions;
    use crate::optimisations::Optimisations;
    use crate::testing::{expect_same, for_random_cases};

    /// Users keep snapshots, so what is said to be waiting must not depend on how the engine keeps it.
    #[test]
    fn no_optimisation_changes_a_snapshot() {
        for_random_cases(26, |case| {
            let sample: String = case.events.iter().map(|event| event.to_json() + "\n").collect();
            let lines = |optimisations| {
                let plan = Arc::new(DecodePlan::new(case.program(optimisations)?, DecodeOptions::default()).unwrap());
                let summary = &mut InputSummary::new(Arc::clone(&plan));
                let replay = replay(&plan, EngineOptions::default(), &[], "", sample.as_bytes(), summary).unwrap();
                Some(replay.snapshot.lines().map(String::from).collect::<Vec<_>>())
            };
            let both = lines(Optimisations::NONE).zip(lines(Optimisations::ALL));
            both.map_or(Ok(()), |(plain, optimised)| expect_same(&plain, &optimised))
        });
    }
}
