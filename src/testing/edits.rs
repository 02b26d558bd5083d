//! Rules that are edited as they run, against the same rules left alone.

use std::sync::Arc;

use super::{Case, expect_same, for_random_cases};
use crate::engine::{Detection, Engine, EngineOptions, Snapshot};
use crate::optimisations::Optimisations;

/// Without the field that the edits add.
fn line(detection: &Detection<'_>) -> String {
    let fields: Vec<_> = detection.fields.iter().filter(|(path, _)| path.to_string() != "edit").cloned().collect();
    Detection { fields: &fields, ..*detection }.to_json()
}

/// The versions of a rule must behave as that one rule: no attempt is lost, no event is in two `disjoint` detections,
/// and what `suppress` and look-behinds remember is kept.
#[test]
fn edits_of_what_rules_emit_change_no_detection() {
    for_random_cases(150, |case| {
        // Versions tell events apart by their times. Derived events that share one can reach a reader in another order.
        let (rules, others): (Vec<&str>, Vec<&str>) = case.rules.lines().partition(|line| line.contains(" match "));
        let Some(rule) = rules.first().map(|rule| rule.replace("private ", "")) else { return Ok(()) };
        let rules = format!("{rule}\n{}\n", others.join("\n"));
        let mut case = Case { rules, ..case.clone() };
        for (nanos, sample) in (0..).zip(&mut case.events) {
            sample.began += nanos;
            sample.time += nanos;
        }
        let optimisations = if case.seed.is_multiple_of(4) { Optimisations::NONE } else { Optimisations::ALL };
        let Some(program) = case.program(optimisations).filter(|_| case.is_tractable()) else { return Ok(()) };
        let mut wanted = case.detections(Arc::clone(&program));

        let mut random = fastrand::Rng::with_seed(case.seed);
        let mut engine = Engine::new(program, EngineOptions::default());
        let mut got = Vec::new();
        let mut edits = 0;
        for sample in &case.events {
            if random.u8(..4) == 0 {
                // The others only restore it, with the versions that it has.
                edits += u32::from(edits < 8 && random.bool());
                let edited_rule = rule.replace(" emit ", &format!(" emit edit: {edits}, "));
                let edited = Case { rules: case.rules.replace(&rule, &edited_rule), ..case.clone() };
                let program =
                    if edits == 0 { &case } else { &edited }.program(optimisations).ok_or("the edit is invalid")?;
                let snapshot = Snapshot::from_bytes(&engine.save().to_bytes()).expect("it was just written");
                let program =
                    snapshot.program_for(&program).map_err(|error| error.to_string())?.map_or(program, Arc::new);
                let changes;
                (engine, changes) =
                    Engine::restore(program, EngineOptions::default(), &snapshot).expect("it was just saved");
                assert_eq!(changes.ended, []);
            }
            let event = sample.event(&engine.program().schema);
            engine.push(&event.view(), &mut |detection| got.push(line(detection)));
        }
        engine.advance_to(case.end(), &mut |detection| got.push(line(detection)));
        wanted.sort();
        got.sort();
        expect_same(&wanted, &got)
    });
}
