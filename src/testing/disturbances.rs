//! Low limits, partitions, checkpoints and edits of the rules, all at once, against an engine that is left alone.

use std::cell::Cell;
use std::sync::Arc;

use fastrand::Rng;

use super::workers::ShuffledWorkers;
use super::{Case, expect_same, for_random_cases, naive};
use crate::compile::{Program, RuleId};
use crate::engine::{Detection, Engine, EngineOptions, Snapshot, Tally};
use crate::optimisations::{Optimisation, Optimisations};
use crate::pipeline::{Consumer, MatchStage, Output, Render, Rendered, Threads};

/// The name of the rule that edits add, change and remove.
const EXTRA: &str = "Extra";

/// The detections and tallies of the case's own rules.
#[derive(Default)]
struct Results(Vec<String>);

impl Output for Results {
    fn detection(&mut self, detection: &Detection<'_>) {
        if detection.rule.is_some() && detection.name != EXTRA {
            self.0.push(detection.to_json());
        }
    }

    fn rendered(&mut self, rendered: Rendered<'_>) {
        if rendered.rank.rule != RuleId::END {
            self.0.push(rendered.printed.into());
        }
    }
}

impl Results {
    fn finish(mut self, program: &Program, tallies: &[Tally]) -> Vec<String> {
        let own = program.rules.iter().zip(tallies).filter(|(rule, _)| rule.name != EXTRA);
        self.0.extend(own.map(|(rule, tally)| format!("{}: {tally:?}", rule.name)));
        self.0
    }
}

fn undisturbed(case: &Case, program: Arc<Program>, options: EngineOptions) -> (Results, Vec<Tally>) {
    let mut engine = Engine::new(Arc::clone(&program), options);
    let mut results = Results::default();
    for sample in &case.events {
        engine.push(&sample.event(&program.schema).view(), &mut |detection| results.detection(detection));
    }
    engine.advance_to(case.end(), &mut |detection| results.detection(detection));
    engine.settle();
    (results, engine.tallies())
}

/// The same rules in another layout, perhaps beside a copy of one of them, which then shares its store.
fn edited(case: &Case, random: &mut Rng) -> Option<Arc<Program>> {
    let lines: Vec<&str> = case.rules.lines().collect();
    let (head, body) = random.choice(&lines)?.split_once('{')?;
    let key = head.find(" by ").map_or("", |at| &head[at..]);
    let extra = if random.bool() { format!("rule {EXTRA}{key} {{{body}\n") } else { String::new() };
    let own = case.rules.replace(" match ", "\n  # edited\n  match ");
    let rules = if random.bool() { extra + &own } else { own + &extra };
    Case { rules, ..case.clone() }.program(Optimisations::ALL)
}

/// Starts on partitions if it can, and goes on with one engine, which is now and then restored or given edited rules.
fn disturbed(case: &Case, program: Arc<Program>, options: EngineOptions, random: &mut Rng) -> Vec<String> {
    let render: Render = Arc::new(|detection, texts| detection.write_json(&mut texts.printed));
    let threads = Threads { workers: Box::new(ShuffledWorkers::new(random.fork())), render };
    let mut stage = MatchStage::new(Engine::new(Arc::clone(&program), options), Results::default());
    stage.give_threads(threads);
    let (on_partitions, samples) = case.events.split_at(random.usize(..=case.events.len()));
    for sample in on_partitions {
        stage.split();
        stage.event(&sample.event(&program.schema).view());
    }
    stage.flush();
    let (mut engine, _) = Engine::restore(program, options, &stage.save()).expect("it was just saved");
    let mut results = stage.output;

    for sample in samples {
        if random.u8(..5) == 0 {
            let edit = if random.bool() { edited(case, random) } else { None };
            let program = edit.unwrap_or_else(|| Arc::clone(engine.program()));
            let snapshot = Snapshot::from_bytes(&engine.save().to_bytes()).expect("it was just written");
            (engine, _) = Engine::restore(program, options, &snapshot).expect("it was just saved");
        }
        let event = sample.event(&engine.program().schema);
        engine.push(&event.view(), &mut |detection| results.detection(detection));
    }
    engine.advance_to(case.end(), &mut |detection| results.detection(detection));
    engine.settle();
    results.finish(engine.program(), &engine.tallies())
}

fn random_limit(random: &mut Rng) -> EngineOptions {
    let mut limit = || random.choice([1, 2, 2, 3, 4, 6, 12, usize::MAX]).expect("there are choices");
    EngineOptions { max_attempts: limit(), max_rows: limit() }
}

/// The undisturbed engine gives each rule a store of its own, so one rule cannot touch another's attempts there.
#[test]
fn no_limit_partition_checkpoint_or_edit_of_another_rule_changes_what_a_rule_does() {
    let overflowed = Cell::new(0);
    for_random_cases(250, |case| {
        let apart = Optimisations::ALL.without(Optimisation::SharedStores);
        let (Some(plain), Some(program)) = (case.program(apart), case.program(Optimisations::ALL)) else {
            return Ok(());
        };
        let mut random = Rng::with_seed(case.seed);
        let options = random_limit(&mut random);
        let (results, tallies) = undisturbed(case, Arc::clone(&plain), options);
        overflowed.set(overflowed.get() + usize::from(tallies.iter().any(|tally| tally.dropped > 0)));
        let wanted = results.finish(&plain, &tallies);

        let (results, tallies) = undisturbed(case, Arc::clone(&program), options);
        let got = [results.finish(&program, &tallies), disturbed(case, program, options, &mut random)];
        for got in &got {
            expect_same(&wanted, got).map_err(|why| format!("{options:?}\n{why}"))?;
        }
        Ok(())
    });
    assert!(overflowed.get() > 40, "only {overflowed:?} cases passed their limit");
}

#[test]
fn a_limit_changes_no_detection_unless_it_says_that_it_dropped_something() {
    for_random_cases(130, |case| {
        let Some(program) = case.program(Optimisations::ALL) else { return Ok(()) };
        let options = random_limit(&mut Rng::with_seed(case.seed));
        let (Results(got), tallies) = undisturbed(case, program, options);
        if tallies.iter().any(|tally| tally.dropped > 0) {
            return Ok(());
        }
        let wanted = naive::detect(&case.checked().expect("the case is valid"), case).expect("the case is tractable");
        expect_same(&wanted, &got).map_err(|why| format!("{options:?}\n{why}"))
    });
}
