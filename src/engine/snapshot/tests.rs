//! A snapshot with a right checksum may still have been edited. It is refused or it runs, and never panics or hangs.

use std::sync::Arc;

use super::Snapshot;
use crate::compile::{CompileOptions, Program};
use crate::engine::{Engine, EngineOptions};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::optimisations::Optimisations;
use crate::syntax::Sources;
use crate::testing::{Sample, for_random_cases};

fn push_all(engine: &mut Engine, events: &[Sample]) {
    let program = Arc::clone(engine.program());
    for sample in events {
        engine.push(&sample.event(&program.schema).view(), &mut |_| {});
    }
}

#[test]
fn attempts_whose_times_are_out_of_order_still_expire() {
    let sources = Sources::one("rules", "rule R { match A -> B within 1m select any }");
    let program = Arc::new(Program::new(sources, &CompileOptions::default()).unwrap());
    let mut engine = Engine::new(Arc::clone(&program), EngineOptions::default());
    push_all(
        &mut engine,
        &[SECOND, 2 * SECOND].map(|time| Sample { kind: "A", began: time, time, fields: Vec::new() }),
    );
    let mut snapshot = engine.save();
    snapshot.rules[0].events[0].time = 1_000 * SECOND;

    let (mut engine, _) = Engine::restore(program, EngineOptions::default(), &snapshot).unwrap();
    engine.advance_to(2_000 * SECOND, &mut |_| {});
    assert_eq!(engine.tallies()[0].waiting, 0);
}

#[test]
fn a_snapshot_with_changed_bytes_is_refused_or_runs_to_its_end() {
    for_random_cases(60, |case| {
        // Reminders have no end.
        let has_end = |program: &Arc<Program>| program.rules.iter().all(|rule| !rule.reminds);
        let Some(program) = case.program(Optimisations::ALL).filter(has_end) else { return Ok(()) };
        let options = EngineOptions { max_attempts: 200, max_rows: 200 };
        let (before, after) = case.events.split_at(case.events.len() / 2);
        let mut engine = Engine::new(Arc::clone(&program), options);
        push_all(&mut engine, before);
        let sound = engine.save();
        let rules = postcard::to_stdvec(&sound.rules).unwrap();
        let mut random = fastrand::Rng::with_seed(case.seed);
        for _ in 0..40 {
            let mut changed = rules.clone();
            changed[random.usize(..rules.len())] ^= 1 << random.u8(..7);
            let Ok(rules) = postcard::from_bytes(&changed) else { continue };
            let snapshot = Snapshot { rules, ..sound.clone() };
            let Ok((mut engine, _)) = Engine::restore(Arc::clone(&program), options, &snapshot) else { continue };
            push_all(&mut engine, after);
            engine.advance_to(Nanos::MAX - 1, &mut |_| {});
            if let Some(due) = engine.next_deadline().filter(|due| *due < Nanos::MAX) {
                return Err(format!("a timer at {due} never fired"));
            }
        }
        Ok(())
    });
}
