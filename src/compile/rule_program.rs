//! Compiles each checked rule to an automaton and a plan.

use std::sync::Arc;

use foldhash::HashMap;

use super::automaton::{self, Automaton, BranchSet, Budget, PatternLayout, TooLarge};
use super::plan::Plan;
use super::rule::{Duration, Rule};
use crate::event::{FieldId, Path, Schema};
use crate::optimisations::{Optimisation, Optimisations};
use crate::syntax::Diagnostic;

/// The work that building one rule's automaton may take, counted in parts of its states.
const RULE_BUDGET: usize = 2_000_000;
/// What each byte of text adds to the budget that all the rules share.
const BUDGET_PER_BYTE: usize = 20;

/// The compiled form of one rule.
#[derive(Debug)]
pub struct RuleProgram {
    pub automaton: Arc<Automaton>,
    pub plan: Plan,
    /// Indexed by [`automaton::Clock::duration`].
    pub durations: Vec<Duration>,
    /// The fields of a detection: the keys, then those emitted.
    pub outputs: Vec<Path>,
}

/// Fails with an error for each rule whose automaton is too large.
pub fn compile_rules(
    rules: &[Rule],
    schema: &Schema,
    whole_event_field: Option<FieldId>,
    optimisations: Optimisations,
) -> Result<Vec<RuleProgram>, Vec<Diagnostic>> {
    let mut automata = AutomatonCache::new(rules, optimisations);
    let mut compiled = Vec::with_capacity(rules.len());
    let mut errors = Vec::new();
    for rule in rules {
        let (layout, durations) = PatternLayout::of(rule);
        let Ok(automaton) = automata.get_or_build(&layout) else {
            errors.push(too_large(rule));
            if automata.shared_budget < RULE_BUDGET {
                // Later rules could now fail through no fault of their own.
                break;
            }
            continue;
        };
        let keys = rule.key.iter().map(|part| part.path(schema));
        let outputs = keys.chain(rule.emit.iter().map(|(name, _)| Path::name(name))).collect();
        let plan = Plan::new(rule, &layout, &automaton, whole_event_field, optimisations);
        compiled.push(RuleProgram { automaton, plan, durations, outputs });
    }
    if errors.is_empty() { Ok(compiled) } else { Err(errors) }
}

/// Builds each distinct automaton once, within a budget that grows only as the text does.
struct AutomatonCache {
    built: HashMap<PatternLayout, Arc<Automaton>>,
    shared_budget: usize,
    max_branches: usize,
}

impl AutomatonCache {
    fn new(rules: &[Rule], optimisations: Optimisations) -> AutomatonCache {
        let bytes: usize = rules.iter().map(|rule| rule.span.range().len()).sum();
        AutomatonCache {
            built: HashMap::default(),
            shared_budget: 3 * RULE_BUDGET + bytes * BUDGET_PER_BYTE,
            max_branches: if optimisations.has(Optimisation::MergedStates) { BranchSet::BITS as usize } else { 1 },
        }
    }

    fn get_or_build(&mut self, layout: &PatternLayout) -> Result<Arc<Automaton>, TooLarge> {
        if let Some(automaton) = self.built.get(layout) {
            return Ok(Arc::clone(automaton));
        }
        let allowed = self.shared_budget.min(RULE_BUDGET);
        let mut budget = Budget { left: allowed };
        let built = automaton::build(layout, self.max_branches, &mut budget);
        self.shared_budget -= allowed - budget.left;
        let automaton = Arc::new(built?);
        self.built.insert(layout.clone(), Arc::clone(&automaton));
        Ok(automaton)
    }
}

fn too_large(rule: &Rule) -> Diagnostic {
    Diagnostic::error(format!("the automaton of `{}` is past the size limit", rule.name), rule.name_span).help(
        "each side of an `&` multiplies the states, and optional steps and alternatives multiply the transitions; \
         move a part of the pattern into a `private rule`, and match that rule's name here",
    )
}
