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
    let mut stage = MatchStage::new(Engine::new(Arc::clone(program), ENGINE), Results::new(program, &samples.names));
    let (records, _) = samples.play(&plan, &mut stage);
    let mut results = stage.output;
    for warning in stage.engine.take_warnings().into_iter().take(MAX_PROBLEMS) {
        results.add(Severity::Warning, None, &warning.cause, &warning.help.into());
    }
    let shown = program.rules.iter().position(|rule| Some(&rule.name) == trial.rule.as_ref());
    let shown = shown.or_else(|| program.rules.iter().position(|rule| !rule.is_table()));
    let shown = shown.or((!program.rules.is_empty()).then_some(0)).map(RuleId::from_index);
    Ok(TrialReport {
        detections: results.detections,
        more_detections: results.more_detections,
        problems: results.problems,
        left_out: results.account.left_out,
        records,
        diagnostics: RuleDiagnostic::warnings_of(program),
        rules: RuleCounts::list(program, &stage.engine.tallies()),
        rule: shown.map(|rule| program.rules[rule].name.clone()),
        automaton: shown.map(|rule| graph::automaton(program, rule).to_bare_svg()),
        explanation: shown.map(|rule| explain_rule(&plan, rule, focus, &samples)).transpose()?,
    })
}

/// As `explain --rule` does, it runs only that rule and those that feed it, so the warnings are about those.
fn explain_rule(plan: &Arc<DecodePlan>, rule: RuleId, focus: Focus, samples: &Samples) -> Result<String, InvalidRules> {
    let name = &plan.program.rules[rule].name;
    let plan = match plan.program.subprogram_for(&[rule]) {
        Some(narrowed) => Arc::new(DecodePlan::of_samples(narrowed).map_err(InvalidRules::with_no_place)?),
        None => Arc::clone(plan),
    };
    let program = &plan.program;
    let rule = program.rules.iter().position(|rule| rule.name == *name).map(RuleId::from_index);
    let explainer = Explainer::new(Arc::clone(program), Focus { rule, ..focus });
    let engine = Engine::new(Arc::clone(program), ENGINE);
    let mut stage = MatchStage::observed(engine, explainer, Results::new(program, &samples.names));
    let (_, warnings) = samples.play(&plan, &mut stage);
    Ok(Explanation { warnings, ..explain(stage.observer, &mut stage.engine, &samples.names) }.to_bare_html())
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

    /// Gives how many records there were, and a line for each thing that was amiss with them.
    fn play<B: MaybeObserver>(
        &self,
        plan: &Arc<DecodePlan>,
        stage: &mut MatchStage<Results<'_>, B>,
    ) -> (u64, Vec<String>) {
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
        (summary.read, warnings)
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
