//! What a trial does: `check`, `run`, `graph` and `explain` at once.

use std::sync::Arc;

use serde_json::value::RawValue;

use super::protocol::Trial;
use super::report::{SampleProblem, TrialDetection, TrialReport};
use crate::codec::{DecodePlan, FormatHint, Problem, ProblemKind, Unreadable};
use crate::compile::settings::InputSettings;
use crate::compile::{CompileOptions, Program, RuleId};
use crate::engine::{Detection, Engine, EngineOptions};
use crate::event::Nanos;
use crate::explain::{Explainer, Focus, explain};
use crate::graph;
use crate::optimisations::Optimisations;
use crate::pipeline::{InputSummary, MatchStage, Output, Sample};
use crate::server::rules::{InvalidRules, RuleCounts, RuleDiagnostic, Severity};
use crate::syntax::Sources;

const ENGINE: EngineOptions = EngineOptions { max_attempts: 100_000, max_rows: 100_000 };
const MAX_DETECTIONS: usize = 1_000;
const MAX_PROBLEMS: usize = 20;
const KEYS_TOLD: usize = 3;
const STORY_LENGTH: usize = 100;
/// What a sample with no name is called.
const SAMPLE: &str = "events";

/// `now` is the wall time.
pub fn run(trial: &Trial, now: Nanos) -> Result<TrialReport, InvalidRules> {
    let mut focus = Focus { rule: None, key: trial.key.clone(), sample_keys: KEYS_TOLD, story_length: STORY_LENGTH };
    let plan = compile(trial, focus.optimisations(Optimisations::ALL))?;
    let program = &plan.program;
    let shown = program.rules.iter().position(|rule| Some(&rule.name) == trial.rule.as_ref());
    let shown = shown
        .or_else(|| program.rules.iter().position(|rule| !rule.is_table()))
        .map_or(RuleId::FIRST, RuleId::from_index);
    focus.rule = Some(shown);

    let results = Results { program, detections: Vec::new(), more_detections: 0, problems: Vec::new() };
    let engine = Engine::new(Arc::clone(program), ENGINE);
    let mut stage = MatchStage::observed(engine, Explainer::new(Arc::clone(program), focus), results);
    let mut summary = InputSummary::new(Arc::clone(&plan));
    let name = trial.name.as_deref().unwrap_or(SAMPLE);
    let sample = Sample { name, format: FormatHint::Pasted, bytes: trial.events.as_bytes() };
    let played = sample.play(&plan, now, now, &mut summary, &mut stage);

    let Results { detections, more_detections, mut problems, .. } = stage.output;
    if let Err(Unreadable { line, cause, help }) = played {
        problems.push(SampleProblem::new(Severity::Error, line, &cause, &help));
    }
    for mismatch in summary.mismatches() {
        let line = mismatch.origin.map_or(0, |origin| origin.line);
        problems.push(SampleProblem::new(Severity::Warning, line, &mismatch.cause, &mismatch.help));
    }
    for warning in stage.engine.take_warnings().into_iter().take(MAX_PROBLEMS) {
        problems.push(SampleProblem::new(Severity::Warning, 0, &warning.cause, &warning.help.into()));
    }
    let mut report = TrialReport {
        detections,
        more_detections,
        problems,
        records: summary.read,
        diagnostics: RuleDiagnostic::warnings_of(program),
        rules: RuleCounts::list(program, &stage.engine.tallies()),
        rule: None,
        automaton: None,
        explanation: None,
    };
    if let Some(rule) = program.rules.get(shown.index()) {
        report.rule = Some(rule.name.clone());
        report.automaton = Some(graph::automaton(program, shown).to_bare_svg());
        report.explanation = Some(explain(stage.observer, &mut stage.engine, &[name.into()]).to_bare_html());
    }
    Ok(report)
}

fn compile(trial: &Trial, optimisations: Optimisations) -> Result<Arc<DecodePlan>, InvalidRules> {
    let format = trial.format.as_ref().and_then(|name| name.parse().ok());
    let input = InputSettings { format, ..InputSettings::default() };
    let options = CompileOptions { input, optimisations, ..CompileOptions::default() };
    let program = Program::new(Sources::one("rules", &trial.rules), &options)
        .map_err(|refusal| InvalidRules::new(&refusal.diagnostics, &refusal.sources))?;
    let plan = DecodePlan::of_samples(program).map_err(InvalidRules::with_no_place)?;
    Ok(Arc::new(plan))
}

struct Results<'p> {
    program: &'p Program,
    detections: Vec<TrialDetection>,
    /// How many came after the list was full.
    more_detections: usize,
    problems: Vec<SampleProblem>,
}

impl Output for Results<'_> {
    fn detection(&mut self, detection: &Detection<'_>) {
        let Some(rule) = detection.rule else { return };
        if self.detections.len() == MAX_DETECTIONS {
            self.more_detections += 1;
            return;
        }
        let key_fields = &detection.fields[..self.program.rules[rule].key.len()];
        let key_parts: Vec<_> = key_fields.iter().map(|(_, value)| value.identity()).collect();
        let event = RawValue::from_string(detection.to_json()).expect("a detection is JSON");
        self.detections.push(TrialDetection { key: key_parts.join(","), event });
    }

    fn problem(&mut self, Problem { origin, kind, cause, help, .. }: &Problem) {
        if self.problems.len() < MAX_PROBLEMS {
            let severity = if matches!(kind, ProblemKind::Warning(_)) { Severity::Warning } else { Severity::Error };
            self.problems.push(SampleProblem::new(severity, origin.line, cause, help));
        }
    }
}
