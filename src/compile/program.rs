//! Rule text, checked and compiled: immutable, and shared by every engine that runs it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::automaton::{self, Automaton, Layout, Ways};
use super::check::check_some;
use super::dispatch::{Dispatch, RuleId};
use super::expr::{Expr, RegexMemory};
use super::plan::Plan;
use super::rule::{Declaration, Duration, Rule, RuleSet};
use super::settings::InputSettings;
use crate::event::{FieldId, Path, Schema, TypeId};
use crate::optimisations::{Optimisation, Optimisations};
use crate::syntax::{Diagnostic, Sources, Span};

/// The work that building one rule's automaton may take, counted in parts of its states.
const RULE_BUDGET: usize = 2_000_000;
/// What each byte of text adds to the budget that all the rules share.
const BUDGET_FOR_A_BYTE: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    /// Settings that beat those of the `input` block.
    pub input: InputSettings,
    /// Detections show the whole events behind them.
    pub keep_events: bool,
    pub optimisations: Optimisations,
}

#[derive(Debug)]
pub struct Program {
    pub sources: Sources,
    pub warnings: Vec<Diagnostic>,
    /// In running order.
    pub rules: Vec<Rule>,
    /// One for each rule.
    pub machines: Vec<Machine>,
    pub declarations: Vec<Declaration>,
    pub input: InputSettings,
    /// The part of `input` that did not come from the text.
    pub overrides: InputSettings,
    pub schema: Schema,
    pub dispatch: Dispatch,
    /// The field that holds the entire event, if detections show their events.
    pub whole: Option<FieldId>,
    pub optimisations: Optimisations,
}

/// The compiled form of one rule.
#[derive(Debug)]
pub struct Machine {
    pub automaton: Arc<Automaton>,
    pub plan: Plan,
    /// What [`automaton::Clock::duration`] counts.
    pub durations: Vec<Duration>,
    /// The fields of a detection: the keys, then those emitted.
    pub outputs: Vec<Path>,
}

/// Rule text with at least one error.
#[derive(Debug)]
pub struct Refusal {
    pub sources: Sources,
    pub diagnostics: Vec<Diagnostic>,
}

impl Program {
    pub fn new(sources: Sources, options: &CompileOptions) -> Result<Program, Refusal> {
        Program::within(sources, options, &mut RegexMemory::default())
    }

    /// The same, with another limit on the memory of regular expressions.
    pub fn within(
        sources: Sources,
        options: &CompileOptions,
        regex_memory: &mut RegexMemory,
    ) -> Result<Program, Refusal> {
        Program::of_some(sources, options, &|_| true, regex_memory)
    }

    /// A program of one rule and those that feed it, which detect there just what they do here. `None` if it needs
    /// all the others.
    pub fn narrowed_to(&self, rule: RuleId) -> Option<Program> {
        let last = &self.rules[rule as usize];
        let mut read: HashSet<TypeId> = [last.kind].into_iter().collect();
        let mut needed = HashSet::default();
        // In running order, a rule comes after all that it reads.
        for rule in self.rules.iter().rev() {
            if read.contains(&rule.kind) {
                needed.insert(rule.span);
                read.extend(rule.atoms.iter().filter_map(|atom| atom.kind));
            }
        }
        // Any rule can overflow.
        if needed.len() == self.rules.len() || read.contains(&self.schema.type_id("sys.Overflow")) {
            return None;
        }
        let options = CompileOptions {
            input: self.overrides.clone(),
            keep_events: self.whole.is_some(),
            optimisations: self.optimisations,
        };
        Program::of_some(self.sources.clone(), &options, &|span| needed.contains(&span), &mut RegexMemory::default())
            .ok()
    }

    /// As if the text had only the rules whose spans are wanted.
    pub fn of_some(
        sources: Sources,
        options: &CompileOptions,
        is_wanted: &dyn Fn(Span) -> bool,
        regex_memory: &mut RegexMemory,
    ) -> Result<Program, Refusal> {
        let (checked, mut diagnostics) = check_some(&sources, &options.input, is_wanted, regex_memory);
        let Some(RuleSet { rules, declarations, input, mut schema }) = checked else {
            return Err(Refusal { sources, diagnostics });
        };
        let whole = options.keep_events.then(|| schema.add_field(&Path::default()));
        let optimisations = options.optimisations;
        let mut automata = Automata::new(&rules, optimisations);
        let mut machines = Vec::with_capacity(rules.len());
        for rule in &rules {
            let (layout, durations) = Layout::of(rule);
            let Some(automaton) = automata.get(&layout) else {
                diagnostics.push(too_large(rule));
                if automata.budget < RULE_BUDGET {
                    break;
                }
                continue;
            };
            let keys = rule.key.iter().map(|field| schema.paths()[field.index()].clone());
            let outputs = keys.chain(rule.emit.iter().map(|(name, _)| Path::name(name))).collect();
            let plan = Plan::new(rule, &layout, &automaton, whole, optimisations);
            machines.push(Machine { automaton, plan, durations, outputs });
        }
        if machines.len() < rules.len() {
            return Err(Refusal { sources, diagnostics });
        }
        let dispatch = Dispatch::new(&rules, &machines, &schema, optimisations);
        let (warnings, overrides) = (diagnostics, options.input.clone());
        Ok(Program {
            sources,
            warnings,
            rules,
            machines,
            declarations,
            input,
            overrides,
            schema,
            dispatch,
            whole,
            optimisations,
        })
    }

    /// About how many bytes its automata and expressions take, but for compiled regular expressions.
    pub fn memory(&self) -> usize {
        let of_rule = |rule: &Rule| {
            let tests = rule.atoms.iter().filter_map(|atom| atom.condition.as_ref());
            let emitted = rule.emit.iter().map(|(_, expr)| expr);
            // The plan has copies.
            2 * tests.chain(&rule.conditions).chain(emitted).map(Expr::memory).sum::<usize>()
        };
        let automata: usize = self.machines.iter().map(|machine| machine.automaton.memory()).sum();
        automata + self.rules.iter().map(of_rule).sum::<usize>()
    }

    /// For an engine whose driver carries detections from rule to rule: none is private, and none is passed on.
    pub fn without_cascade(mut self) -> Program {
        self.rules.iter_mut().for_each(|rule| rule.private = false);
        self.dispatch = Dispatch::new(&[], &[], &self.schema, self.optimisations);
        self.dispatch.acts_as = (0..).take(self.rules.len()).collect();
        self
    }
}

/// Builds each distinct automaton once, within a budget that grows only as the text does.
struct Automata {
    built: HashMap<Layout, Arc<Automaton>>,
    budget: usize,
    width: usize,
}

impl Automata {
    fn new(rules: &[Rule], optimisations: Optimisations) -> Automata {
        let bytes: usize = rules.iter().map(|rule| (rule.span.end - rule.span.start) as usize).sum();
        Automata {
            built: HashMap::default(),
            budget: 3 * RULE_BUDGET + bytes * BUDGET_FOR_A_BYTE,
            width: if optimisations.has(Optimisation::MergedStates) { Ways::BITS as usize } else { 1 },
        }
    }

    fn get(&mut self, layout: &Layout) -> Option<Arc<Automaton>> {
        if let Some(automaton) = self.built.get(layout) {
            return Some(Arc::clone(automaton));
        }
        let allowed = self.budget.min(RULE_BUDGET);
        let mut left = allowed;
        let built = automaton::build(layout, self.width, &mut left);
        self.budget -= allowed - left;
        let automaton = Arc::new(built.ok()?);
        self.built.insert(layout.clone(), Arc::clone(&automaton));
        Some(automaton)
    }
}

fn too_large(rule: &Rule) -> Diagnostic {
    Diagnostic::error(format!("the automaton of `{}` is past the size limit", rule.name), rule.name_span).help(
        "each side of an `&` multiplies the states, and optional steps and alternatives multiply the transitions; \
         move a part of the pattern into a `private rule`, and match that rule's name here",
    )
}
