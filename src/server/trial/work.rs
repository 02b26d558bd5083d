//! What a trial does: `check`, `run`, `graph` and `explain` at once.

use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::Trial;
use crate::codec::{DecodeOptions, DecodePlan, FormatHint, Problem, ProblemKind, Unreadable};
use crate::compile::settings::InputSettings;
use crate::compile::{CompileOptions, Program, RuleId};
use crate::engine::{Detection, Engine, EngineOptions};
use crate::event::{Nanos, json};
use crate::explain::{Explainer, Focus, explain};
use crate::graph;
use crate::help::Help;
use crate::optimisations::Optimisations;
use crate::pipeline::{InputSummary, MatchStage, Output, Sample};
use crate::server::rules;
use crate::syntax::{Sources, render};

const ENGINE: EngineOptions = EngineOptions { max_attempts: 100_000 };
const MOST_DETECTIONS: usize = 1_000;
const MOST_PROBLEMS: usize = 20;
const KEYS_TOLD: usize = 3;
const STORY_LENGTH: usize = 100;
/// What the explanation calls the sample.
const SAMPLE: &str = "events";

/// The status, and JSON. `now` is the wall's time.
pub fn answer(trial: &Trial, now: Nanos) -> (StatusCode, String) {
    let mut focus = Focus { rule: None, key: trial.key.clone(), sample_keys: KEYS_TOLD, story_length: STORY_LENGTH };
    let plan = match plan(trial, focus.optimisations(Optimisations::ALL)) {
        Ok(plan) => plan,
        Err(refusal) => return (StatusCode::BAD_REQUEST, refusal.to_string()),
    };
    let program = &plan.program;
    let shown = program.rules.iter().position(|rule| Some(&rule.name) == trial.rule.as_ref()).unwrap_or(0);
    focus.rule = Some(shown as RuleId);
    let results = Results { program, detections: Vec::new(), detection_count: 0, problems: Vec::new() };
    let engine = Engine::new(Arc::clone(program), ENGINE);
    let mut stage = MatchStage::observed(engine, Explainer::new(Arc::clone(program), focus), results);
    let mut summary = InputSummary::new(Arc::clone(&plan));
    let sample = Sample { name: SAMPLE, format: FormatHint::Pasted, bytes: trial.events.as_bytes() };
    if let Err(Unreadable { line, cause, help }) = sample.play(&plan, now, &mut summary, &mut stage) {
        stage.output.problems.push(problem("error", line, &cause, &help));
    }
    let Results { detections, detection_count, mut problems, .. } = stage.output;
    problems.extend(summary.mismatches().iter().map(|mismatch| {
        problem("warning", mismatch.origin.map_or(0, |origin| origin.line), &mismatch.cause, &mismatch.help)
    }));

    let mut answer = json!({
        "diagnostics": rules::describe(&program.warnings, &program.sources),
        "records": summary.read,
        "problems": problems,
        "rules": rules::progress(program, &stage.engine.tallies()),
        "more_detections": detection_count - detections.len(),
    });
    if let Some(rule) = program.rules.get(shown) {
        answer["rule"] = rule.name.as_str().into();
        answer["automaton"] = graph::automaton(program, shown).to_bare_svg().into();
        answer["explanation"] = explain(stage.observer, &mut stage.engine, &[SAMPLE.into()]).to_bare_html().into();
    }
    // Detections go in as text, so that their fields keep their order and their numbers every digit.
    (StatusCode::OK, format!(r#"{{"detections":[{}],{}"#, detections.join(","), &answer.to_string()[1..]))
}

fn plan(trial: &Trial, optimisations: Optimisations) -> Result<Arc<DecodePlan>, Value> {
    let input =
        InputSettings { format: trial.format.as_ref().and_then(|name| name.parse().ok()), ..Default::default() };
    let options = CompileOptions { input, keep_events: false, optimisations };
    let program = Program::new(Sources::one("rules", &trial.rules), &options).map_err(|refusal| {
        let text = render(&refusal.diagnostics, &refusal.sources, false);
        json!({"error": text.trim_end(), "diagnostics": rules::describe(&refusal.diagnostics, &refusal.sources)})
    })?;
    DecodePlan::new(Arc::new(program), DecodeOptions::default()).map(Arc::new).map_err(|cause| json!({"error": cause}))
}

/// Line 0 stands for the whole sample.
fn problem(severity: &str, line: u64, cause: &str, help: &Help) -> Value {
    let help = if help.is_empty() { None } else { Some(help.without_flags("here, with the rules' `input` block")) };
    json!({"severity": severity, "line": (line > 0).then_some(line), "message": cause, "help": help})
}

struct Results<'p> {
    program: &'p Program,
    /// The first ones.
    detections: Vec<String>,
    detection_count: usize,
    problems: Vec<Value>,
}

impl Output for Results<'_> {
    fn detection(&mut self, detection: &Detection<'_>) {
        let Some(rule) = detection.rule else { return };
        self.detection_count += 1;
        if self.detections.len() < MOST_DETECTIONS {
            let key = &detection.fields[..self.program.rules[rule].key.len()];
            let mut text = String::from(r#"{"key":"#);
            json::write_text(&key.iter().map(|(_, part)| part.identity()).collect::<Vec<_>>().join(","), &mut text);
            self.detections.push(format!(r#"{text},"event":{}}}"#, detection.to_json()));
        }
    }

    fn problem(&mut self, Problem { origin, kind, cause, help, .. }: &Problem) {
        if self.problems.len() < MOST_PROBLEMS {
            let severity = if matches!(kind, ProblemKind::Warning(_)) { "warning" } else { "error" };
            self.problems.push(problem(severity, origin.line, cause, help));
        }
    }
}
