//! The parser and the compiler, and then the rules at work. The parts are the rules and a sample.

use std::sync::Arc;

use super::support::Runner;
use super::{Example, join, split};
use crate::codec::{DecodeOptions, DecodePlan};
use crate::compile::check::unbounded_state;
use crate::compile::{CompileOptions, Program, RuleId};
use crate::graph;
use crate::syntax::{Diagnostics, Sources, parse_duration, parse_expression, parse_path, render};

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    let sample: String = example.sample.split_inclusive('\n').take(12).collect();
    vec![join(&[example.rules.as_bytes(), sample.as_bytes()])]
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [text, sample] = split(input);
    let Ok(text) = str::from_utf8(text) else { return };
    let sources = Sources::one("rules", text);
    _ = (parse_path(text), parse_duration(text));
    let mut diagnostics = Diagnostics::default();
    parse_expression(0, text, &mut diagnostics);
    render(&diagnostics.finish(), &sources, false);
    let program = match Program::new(sources, &CompileOptions::default()) {
        Ok(program) => Arc::new(program),
        Err(refusal) => {
            assert!(!render(&refusal.diagnostics, &refusal.sources, false).is_empty(), "a refusal says why");
            return;
        }
    };
    render(&program.warnings, &program.sources, false);
    render(&crate::compile::costly_parts(&program), &program.sources, false);
    render(&unbounded_state(&program.rules), &program.sources, false);
    for rule in 0..program.rules.len() {
        graph::automaton(&program, RuleId::from_index(rule)).to_dot();
    }
    if let Ok(plan) = DecodePlan::new(program, DecodeOptions::default()).map(Arc::new) {
        let mut runner = Runner::fresh(&plan);
        runner.feed(&plan, sample);
        assert!(runner.restarted().is_some(), "what was just saved is refused");
        runner.finish();
    }
}
