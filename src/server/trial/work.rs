//! What a trial does: `check`, `run`, `graph` and `explain` at once.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::protocol::Trial;
use super::report::{SampleProblem, TrialDetection, TrialReport, WITHOUT_FLAGS};
use crate::codec::{DecodePlan, FormatHint, Problem, ProblemKind, Unreadable};
use crate::compile::settings::InputSettings;
use crate::compile::{CompileOptions, Program, RuleId};
use crate::connectors::file::{decompressed, sort_oldest_first};
use crate::engine::{Detection, Engine, EngineOptions};
use crate::event::{Nanos, Origin};
use crate::explain::{Explainer, Explanation, Focus, InputAccount, explain};
use crate::graph;
use crate::help::Help;
use crate::optimisations::Optimisations;
use crate::pipeline::{InMemory, InputSummary, MatchStage, MaybeObserver, Output, Sample};
use crate::server::rules::{InvalidRules, RuleCounts, RuleDiagnostic, Severity};
use crate::syntax::Sources;

const ENGINE: EngineOptions = EngineOptions { max_attempts: 100_000, max_rows: 100_000 };
const MAX_DETECTIONS: usize = 1_000;
const MAX_PROBLEMS: usize = 20;
const KEYS_TOLD: usize = 3;
const STORY_LENGTH: usize = 100;
/// What rules and a sample with no name are called.
const RULES: &str = "rules";
const SAMPLE: &str = "events";

/// `now` is the wall time.
pub fn run(trial: &Trial, now: Nanos) -> Result<TrialReport, InvalidRules> {
    let key = trial.key.clone();
    let focus = Focus { rule: None, key, sample_keys: KEYS_TOLD, story_length: STORY_LENGTH, around: trial.at };
    let plan = compile(trial, focus.optimisations(Optimisations::ALL))?;
    let (program, samples) = (&plan.program, Samples::of(trial, now));
    let Some(shown) = rule_to_show(program, trial.rule.as_deref()) else { return Ok(samples.detect(&plan)) };
    let name = &program.rules[shown].name;
    // As `explain --rule` does, it explains a run of only that rule and those that feed it.
    let report = match program.subprogram_for(&[shown]) {
        Some(narrowed) => {
            let narrowed = Arc::new(DecodePlan::of_samples(narrowed).map_err(InvalidRules::with_no_place)?);
            TrialReport { explanation: samples.explain(&narrowed, name, focus).explanation, ..samples.detect(&plan) }
        }
        None => samples.explain(&plan, name, focus),
    };
    let automaton = graph::automaton(program, shown).to_bare_svg();
    Ok(TrialReport { rule: Some(name.clone()), automaton: Some(automaton), ..report })
}

/// The one that was asked for, or else the first rule, or else the first table.
fn rule_to_show(program: &Program, asked: Option<&str>) -> Option<RuleId> {
    let first_rule = program.rules.iter().position(|rule| !rule.is_table()).map(RuleId::from_index);
    let first_table = program.tables().next().map(|(id, _)| id);
    asked.and_then(|name| program.rule_named(name)).or(first_rule).or(first_table)
}

/// A trial's samples, in the order in which `run` takes files.
struct Samples {
    names: Vec<String>,
    formats: Vec<FormatHint>,
    contents: Vec<Vec<u8>>,
    now: Nanos,
}

impl Samples {
    fn of(trial: &Trial, now: Nanos) -> Samples {
        let mut files = trial.samples.clone();
        sort_oldest_first(&mut files, |file| file.name.as_deref().map(Path::new));
        let names = || files.iter().map(|file| file.name.as_deref());
        Samples {
            names: names().map(|name| name.unwrap_or(SAMPLE).into()).collect(),
            formats: names().map(|name| name.map_or(FormatHint::Pasted, FormatHint::of_file_name)).collect(),
            contents: files.iter().map(|file| file.bytes().expect("the route has checked it")).collect(),
            now,
        }
    }

    fn detect(&self, plan: &Arc<DecodePlan>) -> TrialReport {
        let engine = Engine::new(Arc::clone(&plan.program), ENGINE);
        self.play(plan, &mut MatchStage::new(engine, Results::new(&plan.program, &self.names))).0
    }

    /// As [`Samples::detect`], with the explanation of one rule.
    fn explain(&self, plan: &Arc<DecodePlan>, rule: &str, focus: Focus) -> TrialReport {
        let program = &plan.program;
        let explainer = Explainer::new(Arc::clone(program), Focus { rule: program.rule_named(rule), ..focus });
        let engine = Engine::new(Arc::clone(program), ENGINE);
        let mut stage = MatchStage::observed(engine, explainer, Results::new(program, &self.names));
        let (report, warnings) = self.play(plan, &mut stage);
        let explanation = Explanation { warnings, ..explain(stage.observer, &mut stage.engine, &self.names) };
        TrialReport { explanation: Some(explanation.to_bare_html()), ..report }
    }

    /// Also gives the warnings about the input, a line each, for an explanation.
    fn play<B: MaybeObserver>(
        &self,
        plan: &Arc<DecodePlan>,
        stage: &mut MatchStage<Results<'_>, B>,
    ) -> (TrialReport, Vec<String>) {
        let batches = |input: usize| {
            let sample = Sample { name: &self.names[input], format: self.formats[input], bytes: &self.contents[input] };
            (sample.name, sample.batches(plan, input as u32, |bytes| decompressed(Cursor::new(bytes.to_vec()))))
        };
        let (now, mut summary) = (self.now, InputSummary::new(Arc::clone(plan)));
        let inputs = InMemory { sorts: false, may_be_newest_first: true, now, present: now, stop: Arc::default() };
        let played = inputs.play(plan, (0..self.names.len()).map(batches).collect(), &mut summary, stage, |_| {});

        let results = &mut stage.output;
        let mut warnings = results.account.take_lines();
        if let Err((input, Unreadable { line, cause, help })) = played {
            warnings.insert(0, results.add(Severity::Error, Some(Origin { input, line }), &cause, &help));
        }
        for mismatch in summary.mismatches() {
            warnings.push(results.add(Severity::Warning, mismatch.origin, &mismatch.cause, &mismatch.help));
        }
        // An explanation has these among its rule's obstacles.
        for warning in stage.engine.take_warnings().into_iter().take(MAX_PROBLEMS) {
            results.add(Severity::Warning, None, &warning.cause, &warning.help.into());
        }
        let report = TrialReport {
            detections: std::mem::take(&mut results.detections),
            more_detections: results.more_detections,
            problems: std::mem::take(&mut results.problems),
            left_out: results.account.left_out,
            records: summary.read,
            diagnostics: RuleDiagnostic::warnings_of(&plan.program),
            rules: RuleCounts::list(&plan.program, &stage.engine.tallies()),
            rule: None,
            automaton: None,
            explanation: None,
        };
        (report, warnings)
    }
}

fn compile(trial: &Trial, optimisations: Optimisations) -> Result<Arc<DecodePlan>, InvalidRules> {
    let format = trial.format.as_ref().and_then(|name| name.parse().ok());
    let input = InputSettings { format, ..InputSettings::default() };
    let options = CompileOptions { input, optimisations, ..CompileOptions::default() };
    let mut sources = Sources::default();
    for file in &trial.rule_files {
        sources.add(file.name.as_deref().unwrap_or(RULES), file.text.as_deref().unwrap_or_default());
    }
    let program =
        Program::new(sources, &options).map_err(|refusal| InvalidRules::new(&refusal.diagnostics, &refusal.sources))?;
    let plan = DecodePlan::of_samples(program).map_err(InvalidRules::with_no_place)?;
    Ok(Arc::new(plan))
}

struct Results<'p> {
    program: &'p Program,
    detections: Vec<TrialDetection>,
    /// How many came after the list was full.
    more_detections: usize,
    problems: Vec<SampleProblem>,
    account: InputAccount,
}

impl<'p> Results<'p> {
    fn new(program: &'p Program, names: &[String]) -> Results<'p> {
        let account = InputAccount::new(names.to_vec(), Some(WITHOUT_FLAGS));
        Results { program, detections: Vec::new(), more_detections: 0, problems: Vec::new(), account }
    }

    /// Lists a problem, and gives it as one line.
    fn add(&mut self, severity: Severity, origin: Option<Origin>, cause: &str, help: &Help) -> String {
        let place = origin.map(|origin| (self.account.names[origin.input as usize].as_str(), origin.line));
        self.problems.push(SampleProblem::new(severity, place, cause, help));
        self.account.describe(origin, cause, help)
    }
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

    fn problem(&mut self, problem @ Problem { origin, kind, cause, help, .. }: &Problem) {
        self.account.add_problem(problem);
        if self.problems.len() < MAX_PROBLEMS {
            let severity = if matches!(kind, ProblemKind::Warning(_)) { Severity::Warning } else { Severity::Error };
            self.add(severity, Some(*origin), cause, help);
        }
    }
}
