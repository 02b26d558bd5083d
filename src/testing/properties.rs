//! The engine against the naive matcher.

use super::{expect_same, for_random_cases, generate, naive};
use crate::compile::Program;
use crate::optimisations::{Optimisation, Optimisations};

#[test]
fn the_engine_detects_what_the_naive_matcher_does() {
    for_random_cases(130, |case| {
        let rules = case.checked().expect("the case is valid");
        let wanted = naive::detect(&rules, case).expect("the case is tractable");
        let names = Optimisation::NAMED.iter().map(|(name, _)| *name).chain(["all"]);
        let one = names.cycle().nth((case.seed % 1024) as usize).expect("a cycle has no end");
        for off in ["", one] {
            let Some(program) = case.program(Optimisations::all_but(off)?) else { continue };
            expect_same(&wanted, &case.detections(program)).map_err(|why| format!("CANTAB_WITHOUT={off}\n{why}"))?;
        }
        Ok(())
    });
}

/// The property above would hold, and mean nothing, if the rules seldom fired or were never optimised.
#[test]
fn random_cases_fire_under_every_optimisation() {
    type Uses = fn(&Program) -> bool;
    let uses: [(&str, Uses); 5] = [
        ("split states", |program| program.machines.iter().any(|machine| machine.automaton.has_split_states)),
        ("several rules", |program| program.rules.len() > 3),
        ("probes", |program| program.machines.iter().any(|machine| machine.plan.probes.iter().any(Option::is_some))),
        ("gauges", |program| program.machines.iter().flat_map(|m| &m.plan.loops).any(|it| !it.gauges.is_empty())),
        ("deferral", |program| program.machines.iter().any(|machine| machine.plan.deferral.is_some())),
    ];
    let firing: Vec<_> = (0..52)
        .map(generate)
        .filter_map(|case| {
            case.program(Optimisations::ALL).filter(|program| !case.detections(program.clone()).is_empty())
        })
        .collect();
    assert!(firing.len() > 30, "only {} cases fire", firing.len());
    for (name, is_used) in uses {
        assert!(firing.iter().any(|program| is_used(program)), "no case fires with {name}");
    }
}
