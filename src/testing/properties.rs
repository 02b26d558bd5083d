//! The engine against the naive matcher, and against itself when it is restored or observed.

use std::cell::Cell;
use std::sync::Arc;

use super::workers::ShuffledWorkers;
use super::{Case, expect_same, for_cascades, for_crowded_cases, for_random_cases, generate, naive};
use crate::compile::plan::has_single_run;
use crate::compile::rule::Report;
use crate::compile::{Program, RuleId};
use crate::engine::{Detection, Engine, EngineOptions, Snapshot};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::explain::{Explainer, Focus, explain};
use crate::optimisations::{Optimisation, Optimisations};
use crate::pipeline::{Consumer, MatchStage, Output, Render, Rendered, Threads};

#[test]
fn the_engine_detects_what_the_naive_matcher_does() {
    for_random_cases(130, |case| {
        let rules = case.checked().expect("the case is valid");
        let wanted = naive::detect(&rules, case).expect("the case is tractable");
        let names = Optimisation::NAMED.iter().map(|(name, _)| *name).chain(["all"]);
        let one = names.cycle().nth((case.seed % 1024) as usize).expect("a cycle has no end");
        for off in ["", one] {
            let optimisations = Optimisations::all_but(off).expect("the name is known");
            let Some(program) = case.program(optimisations) else { continue };
            expect_same(&wanted, &case.detections(program)).map_err(|why| format!("CANTAB_WITHOUT={off}\n{why}"))?;
        }
        Ok(())
    });
}

/// Each stream ends where plain stepping has too many runs. The optimised engine is restored now and then.
#[test]
fn many_attempts_at_once_detect_what_plain_stepping_does() {
    for_crowded_cases(100, |case| {
        let programs = (case.program(Optimisations::NONE), case.program(Optimisations::ALL));
        let (Some(plain), Some(optimised)) = programs else { return Ok(()) };
        let options = EngineOptions::default();
        let mut engines = [plain, Arc::clone(&optimised)].map(|program| (Engine::new(program, options), Vec::new()));
        let mut random = fastrand::Rng::with_seed(case.seed);
        for sample in &case.events {
            let event = sample.event(&optimised.schema);
            for (engine, lines) in &mut engines {
                engine.push(&event.view(), &mut |detection| lines.push(detection.to_json()));
                lines.push(format!("{:?}", engine.tallies()));
            }
            if engines[0].0.runs_of(RuleId::FIRST) > 400 {
                break;
            }
            if random.u8(..25) == 0 {
                let snapshot = Snapshot::from_bytes(&engines[usize::from(random.u8(..4) > 0)].0.save().to_bytes())
                    .expect("it was just written");
                // Either engine can go on from the other's state.
                let engine = &mut engines[random.usize(..2)].0;
                (*engine, _) = Engine::restore(Arc::clone(engine.program()), options, &snapshot).expect("it is sound");
            }
        }
        for (engine, lines) in &mut engines {
            engine.advance_to(case.end(), &mut |detection| lines.push(detection.to_json()));
            lines.dedup();
        }
        expect_same(&engines[0].1, &engines[1].1)
    });
}

/// The first property would hold, and mean nothing, if the rules seldom fired or were never optimised.
#[test]
fn random_cases_fire_under_every_optimisation() {
    type Uses = fn(&Program) -> bool;
    let uses: [(&str, Uses); 10] = [
        ("split states", |program| {
            program.rule_programs.iter().any(|rule_program| rule_program.automaton.has_split_states)
        }),
        ("running totals", |program| {
            program.rule_programs.iter().any(|rule_program| rule_program.plan.totals.is_some())
        }),
        ("limits", |program| {
            program.rules.iter().flat_map(|rule| &rule.limits).any(|limit| limit.expression().is_some())
        }),
        ("lookups", |program| program.rules.iter().any(|rule| !rule.looked_up.is_empty())),
        ("reminders", |program| program.rules.iter().any(|rule| rule.reminds)),
        ("several rules", |program| program.rules.len() > 3),
        ("join keys", |program| {
            program.rule_programs.iter().any(|rule_program| rule_program.plan.join_keys.iter().any(Option::is_some))
        }),
        ("running aggregates", |program| {
            program.rule_programs.iter().flat_map(|m| &m.plan.loops).any(|it| !it.aggregates.is_empty())
        }),
        ("a sliding window", |program| {
            program.rule_programs.iter().any(|rule_program| rule_program.plan.sliding_window.is_some())
        }),
        ("deferred search", |program| {
            program.rule_programs.iter().any(|rule_program| rule_program.plan.deferred_search.is_some())
        }),
    ];
    let mut firing = Vec::new();
    for case in (0..75).map(generate) {
        if let Some(program) = case.program(Optimisations::ALL)
            && !case.detections(Arc::clone(&program)).is_empty()
        {
            firing.push(program);
        }
    }
    assert!(firing.len() > 45, "only {} cases fire", firing.len());
    for (name, is_used) in uses {
        assert!(firing.iter().any(|program| is_used(program)), "no case fires with {name}");
    }
}

/// The restored engine is saved again a little later, so that what restoring built is put to the test too.
#[test]
fn saving_and_restoring_at_any_event_changes_nothing() {
    for_random_cases(120, |case| {
        let optimisations = if case.seed % 4 == 0 { Optimisations::NONE } else { Optimisations::ALL };
        let Some(program) = case.program(optimisations) else { return Ok(()) };
        let max_attempts = if case.seed % 5 == 0 { 6 } else { usize::MAX };
        let options = EngineOptions { max_attempts, max_rows: max_attempts };
        let mut random = fastrand::Rng::with_seed(case.seed);
        let mut run = |restores_in_ten: u8| {
            let mut engine = Engine::new(Arc::clone(&program), options);
            let mut lines = Vec::new();
            for sample in &case.events {
                engine.push(&sample.event(&program.schema).view(), &mut |detection| lines.push(detection.to_json()));
                if random.u8(..10) < restores_in_ten {
                    let snapshot = Snapshot::from_bytes(&engine.save().to_bytes()).expect("it was just written");
                    (engine, _) =
                        Engine::restore(Arc::clone(&program), options, &snapshot).expect("the rules are the same");
                }
            }
            engine.advance_to(case.end(), &mut |detection| lines.push(detection.to_json()));
            lines.push(format!("{:?}", engine.tallies()));
            lines
        };
        let uninterrupted = run(0);
        expect_same(&uninterrupted, &run(2))?;
        expect_same(&uninterrupted, &run(10))
    });
}

/// Takes the rules' detections, and a mark now and then as a heartbeat would be.
#[derive(Default)]
struct Lines {
    lines: Vec<String>,
    next_mark: Nanos,
    from_partitions: usize,
}

impl Output for Lines {
    fn detection(&mut self, detection: &Detection<'_>) {
        self.lines.push(detection.to_json());
    }

    fn rendered(&mut self, rendered: Rendered<'_>) {
        self.from_partitions += usize::from(rendered.rank.rule != RuleId::END);
        self.lines.push(rendered.printed.into());
    }

    fn clock(&mut self, time: Nanos) -> bool {
        let is_due = time >= self.next_mark;
        self.next_mark = if is_due { time + 3 * SECOND } else { self.next_mark };
        is_due
    }

    fn clock_text(&mut self, text: &mut String) {
        *text += &self.next_mark.to_string();
    }
}

/// Now and then their state is saved, and split again among another number. With a low limit they are made one engine on
/// the way, and it goes on to drop attempts.
#[test]
fn partitions_give_the_output_of_one_engine() {
    let partitioned = Cell::new(0);
    let compare = |case: &Case| {
        let Some(program) = case.program(Optimisations::ALL) else { return Ok(()) };
        let mut random = fastrand::Rng::with_seed(case.seed);
        let limit = if random.u8(..3) == 0 { random.usize(1..12) } else { usize::MAX };
        let options = EngineOptions { max_attempts: limit, max_rows: limit };
        let with_threads = |engine, lines, random| {
            let render: Render = Arc::new(|detection, texts| detection.write_json(&mut texts.printed));
            let mut stage = MatchStage::new(engine, lines);
            stage.give_threads(Threads { workers: Box::new(ShuffledWorkers::new(random)), render });
            stage
        };
        let mut alone = MatchStage::new(Engine::new(Arc::clone(&program), options), Lines::default());
        let mut split = with_threads(alone.engine.like_new(), Lines::default(), random.fork());
        for sample in &case.events {
            split.split();
            let (event, step) = (sample.event(&program.schema), random.u8(..24));
            for stage in [&mut alone, &mut split] {
                stage.event(&event.view());
                match step {
                    0 | 1 => stage.advance(sample.time),
                    2 => _ = stage.pass_silence(sample.time - 1),
                    _ => {}
                }
            }
            if random.u8(..12) == 0 {
                split.flush();
                let snapshot = Snapshot::from_bytes(&split.save().to_bytes()).expect("it was just written");
                let (engine, _) = Engine::restore(Arc::clone(&program), options, &snapshot).expect("it is sound");
                split = with_threads(engine, split.output, random.fork());
            }
        }
        for stage in [&mut alone, &mut split] {
            stage.advance(case.end());
            stage.flush();
            let tallies = stage.final_tallies();
            stage.output.lines.push(format!("{tallies:?}"));
        }
        partitioned.set(partitioned.get() + usize::from(split.output.from_partitions > 0));
        expect_same(&alone.output.lines, &split.output.lines)
    };
    for_random_cases(200, compare);
    for_cascades(100, compare);
    assert!(partitioned.get() > 60, "only {partitioned:?} cases had detections from partitions");
}

/// Partitions count on this to stay within a rule's limit.
#[test]
fn a_rule_that_never_forks_has_one_run_for_each_attempt() {
    for_random_cases(200, |case| {
        let Some(program) = case.program(Optimisations::ALL) else { return Ok(()) };
        let rules = program.rules.iter().zip(&program.rule_programs);
        let plain: Vec<bool> =
            rules.map(|(rule, rule_program)| has_single_run(rule, &rule_program.automaton)).collect();
        let mut engine = Engine::new(Arc::clone(&program), EngineOptions::default());
        for sample in &case.events {
            engine.push(&sample.event(&program.schema).view(), &mut |_| {});
            for (id, tally) in engine.tallies().iter().enumerate() {
                if plain[id] && engine.runs_of(RuleId::from_index(id)) as u64 > tally.waiting {
                    return Err(format!("{} has forked", program.rules[id].name));
                }
            }
        }
        Ok(())
    });
}

/// Observing changes nothing, and every attempt that a funnel counts is one that the engine counts.
#[test]
fn explanations_agree_with_the_engine() {
    for_random_cases(120, |case| {
        let focus = Focus { sample_keys: 2, story_length: 10, ..Focus::default() };
        let Some(plain) = case.program(Optimisations::ALL) else { return Ok(()) };
        let Some(program) = case.program(focus.optimisations(Optimisations::ALL)) else { return Ok(()) };
        let mut engine = Engine::new(Arc::clone(&plain), EngineOptions::default());
        let observed = Engine::new(Arc::clone(&program), EngineOptions::default());
        let mut stage = MatchStage::observed(observed, Explainer::new(Arc::clone(&program), focus), ());
        for sample in &case.events {
            engine.push(&sample.event(&plain.schema).view(), &mut |_| {});
            stage.event(&sample.event(&program.schema).view());
        }
        engine.advance_to(case.end(), &mut |_| {});
        engine.settle();
        stage.advance(case.end());
        let explanation = explain(stage.observer, &mut stage.engine, &[]);
        let rules = plain.rules.iter().zip(engine.tallies()).filter(|(rule, _)| !rule.is_table());
        for (report, (rule, tally)) in explanation.rules.iter().zip(rules) {
            let ended = |text: &str| -> u64 {
                report.outcomes.iter().filter(|row| row.text == text).map(|row| row.attempts).sum()
            };
            // Under `report all` or `every`, an attempt that has matched may wait or end too, and a funnel lists it once.
            let waiting =
                if rule.report == Report::All || rule.reminds { tally.waiting } else { ended("still waiting") };
            let by_another =
                if rule.reminds { tally.ended_by_detection } else { ended("ended by another's detection") };
            let told = (report.detections, waiting, by_another);
            if told != (tally.detections, tally.waiting, tally.ended_by_detection) {
                return Err(format!("{tally:?}\n{}", explanation.to_text(false)));
            }
        }
        if explanation.to_html().ends_with("</html>\n") { Ok(()) } else { Err("the page is cut short".into()) }
    });
}
