//! Rule text, checked and compiled: immutable, and shared by every engine that runs it.

use std::ops::AddAssign;

use foldhash::{HashMap, HashSet};

use super::check::{check, check_selected};
use super::dispatch::Dispatch;
use super::expr::{Expr, RegexMemory};
use super::ids::RuleId;
use super::rule::{Declaration, Rule, RuleSet};
use super::rule_program::{RuleProgram, compile_rules};
use super::settings::{InputSettings, NamedInput};
use super::table::{OtherTables, TableFile, TableShape};
use super::versions::{EarlierRules, add_earlier};
use crate::event::{FieldId, Path, Schema, TypeId};
use crate::optimisations::{Optimisation, Optimisations};
use crate::syntax::{Diagnostic, Sources, Span};

#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    /// Settings that override those of the `input` block.
    pub input: InputSettings,
    /// Detections show the whole events behind them.
    pub keep_events: bool,
    pub tags: Tags,
    pub optimisations: Optimisations,
    pub other_tables: OtherTables,
}

/// Which of its events a detection shows the tags of, in place of the events. See [`Path::of_tag`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tags {
    #[default]
    None,
    /// It may show others too.
    First,
    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the broker traces detections"))]
    All,
}

#[derive(Debug)]
pub struct Program {
    pub sources: Sources,
    pub warnings: Vec<Diagnostic>,
    /// In running order, with any earlier versions among them.
    pub rules: Vec<Rule>,
    /// The texts of those, the oldest first.
    pub earlier: Vec<EarlierRules>,
    /// One for each rule.
    pub rule_programs: Vec<RuleProgram>,
    pub declarations: Vec<Declaration>,
    pub input: InputSettings,
    pub named_inputs: Vec<NamedInput>,
    /// The part of `input` that did not come from the text.
    pub overrides: InputSettings,
    pub schema: Schema,
    pub dispatch: Dispatch,
    /// The field that holds the entire event or its tag, if detections show those.
    pub whole_event_field: Option<FieldId>,
    pub tags: Tags,
    pub optimisations: Optimisations,
}

/// Rule text with at least one error.
#[derive(Debug)]
pub struct CompileError {
    pub sources: Sources,
    pub diagnostics: Vec<Diagnostic>,
}

impl Program {
    pub fn new(sources: Sources, options: &CompileOptions) -> Result<Program, CompileError> {
        Program::with_regex_memory(sources, options, &mut RegexMemory::default())
    }

    /// As [`Program::new`], with the caller's limit on the memory of regular expressions.
    pub fn with_regex_memory(
        sources: Sources,
        options: &CompileOptions,
        regex_memory: &mut RegexMemory,
    ) -> Result<Program, CompileError> {
        Program::with_selected_rules(sources, options, &|_| true, regex_memory)
    }

    /// Compiles only the rules whose spans are selected, as if the text had no others.
    pub fn with_selected_rules(
        sources: Sources,
        options: &CompileOptions,
        is_selected: &dyn Fn(Span) -> bool,
        regex_memory: &mut RegexMemory,
    ) -> Result<Program, CompileError> {
        let (checked, diagnostics) = check_selected(&sources, options, is_selected, regex_memory);
        match checked {
            Some(set) => Program::of_checked(sources, set, Vec::new(), options, diagnostics),
            None => Err(CompileError { sources, diagnostics }),
        }
    }

    /// The same rules, and those of the `earlier` versions that can run beside them.
    pub fn with_earlier(&self, earlier: &[EarlierRules]) -> Result<Program, CompileError> {
        let sources = self.sources.clone();
        let (checked, diagnostics) = check(&sources, &self.overrides);
        let Some(mut set) = checked else { return Err(CompileError { sources, diagnostics }) };
        let earlier = add_earlier(&mut set, earlier, &self.overrides);
        Program::of_checked(sources, set, earlier, &self.options(), diagnostics)
    }

    fn options(&self) -> CompileOptions {
        let keep_events = self.whole_event_field.is_some() && self.tags == Tags::None;
        CompileOptions {
            input: self.overrides.clone(),
            keep_events,
            tags: self.tags,
            optimisations: self.optimisations,
            other_tables: OtherTables::default(),
        }
    }

    fn of_checked(
        sources: Sources,
        RuleSet { rules, declarations, input, named_inputs, mut schema }: RuleSet,
        earlier: Vec<EarlierRules>,
        options: &CompileOptions,
        mut diagnostics: Vec<Diagnostic>,
    ) -> Result<Program, CompileError> {
        let shown =
            if options.tags == Tags::None { options.keep_events.then(Path::default) } else { Some(Path::of_tag()) };
        let whole_event_field = shown.map(|path| schema.add_field(&path));
        let optimisations = options.optimisations;
        let shows_every_event = whole_event_field.is_some() && options.tags != Tags::First;
        let of_plans =
            if shows_every_event { optimisations.without(Optimisation::RunningTotals) } else { optimisations };
        let rule_programs = match compile_rules(&rules, &schema, whole_event_field, of_plans) {
            Ok(rule_programs) => rule_programs,
            Err(errors) => {
                diagnostics.extend(errors);
                return Err(CompileError { sources, diagnostics });
            }
        };
        let dispatch = Dispatch::new(&rules, &rule_programs, &schema, optimisations, |_| true);
        Ok(Program {
            sources,
            warnings: diagnostics,
            rules,
            earlier,
            rule_programs,
            declarations,
            input,
            named_inputs,
            overrides: options.input.clone(),
            schema,
            dispatch,
            whole_event_field,
            tags: options.tags,
            optimisations,
        })
    }

    /// A smaller program with the same detections for `rules`: those, and the ones that feed them. `None` if it needs
    /// every rule.
    pub fn subprogram_for(&self, rules: &[RuleId]) -> Option<Program> {
        let needed_types = self.types_behind(rules.iter().map(|rule| self.rules[*rule].kind), |_| true);
        let needed = self.rules.iter().filter(|rule| needed_types.contains(&rule.kind));
        let needed_rules: HashSet<Span> = needed.map(|rule| rule.span).collect();
        // A `sys.Overflow` can come from any rule.
        if needed_rules.len() == self.rules.len() || needed_types.contains(&self.schema.type_id("sys.Overflow")) {
            return None;
        }
        let is_needed = |span| needed_rules.contains(&span);
        Program::with_selected_rules(self.sources.clone(), &self.options(), &is_needed, &mut RegexMemory::default())
            .ok()
    }

    /// These types, and all that their rules take or look up, at any remove. It goes on only through the rules that
    /// `is_followed` chooses.
    pub fn types_behind(
        &self,
        types: impl IntoIterator<Item = TypeId>,
        is_followed: impl Fn(&Rule) -> bool,
    ) -> HashSet<TypeId> {
        let mut makers: HashMap<TypeId, Vec<&Rule>> = HashMap::default();
        for rule in self.rules.iter().filter(|rule| is_followed(rule)) {
            makers.entry(rule.kind).or_default().push(rule);
        }
        let mut found = HashSet::default();
        let mut unvisited = Vec::from_iter(types);
        while let Some(kind) = unvisited.pop() {
            found.insert(kind);
            unvisited.extend(makers.remove(&kind).into_iter().flatten().flat_map(Rule::kinds_read));
        }
        found
    }

    pub fn tables(&self) -> impl Iterator<Item = (RuleId, &Rule)> {
        RuleId::all().zip(&self.rules).filter(|(_, rule)| rule.is_table())
    }

    pub fn table_files(&self) -> impl Iterator<Item = (RuleId, &TableFile)> {
        RuleId::all().zip(&self.rules).filter_map(|(id, rule)| Some((id, rule.table_file()?)))
    }

    pub fn table_shapes(&self) -> Vec<TableShape> {
        let shape = |(_, table): (_, &Rule)| TableShape {
            name: table.name.clone(),
            key: table.key.iter().map(|part| part.path(&self.schema).to_string()).collect(),
            columns: table.table_file().is_none().then(|| table.emit.iter().map(|(name, _)| name.clone()).collect()),
        };
        self.tables().map(shape).collect()
    }

    /// The current version of the rule or table.
    pub fn rule_named(&self, name: &str) -> Option<RuleId> {
        self.rules.iter().position(|rule| rule.name == name && rule.is_current()).map(RuleId::from_index)
    }

    pub fn current_rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(|rule| rule.is_current())
    }

    /// Each current rule, with the sum of its versions' figures. `figures` has one for each of `rules`.
    pub fn sum_versions<T: AddAssign + Default + Copy>(&self, figures: &[T]) -> Vec<(&Rule, T)> {
        let mut sums: HashMap<TypeId, T> = HashMap::default();
        for (rule, figure) in self.rules.iter().zip(figures) {
            *sums.entry(rule.kind).or_default() += *figure;
        }
        self.current_rules().map(|rule| (rule, sums.get(&rule.kind).copied().unwrap_or_default())).collect()
    }

    /// About how many bytes its automata and expressions take, without compiled regular expressions.
    pub fn memory(&self) -> usize {
        let automata: usize = self.rule_programs.iter().map(|rule_program| rule_program.automaton.memory()).sum();
        let expressions: usize = self.rules.iter().flat_map(Rule::expressions).map(Expr::memory).sum();
        // The plans hold copies of the expressions.
        automata + 2 * expressions
    }

    /// For a caller that itself carries detections from rule to rule. The engine outputs every detection, even a
    /// private rule's, and dispatches them only to the rules that `is_reached` chooses.
    pub fn with_cascade_among(mut self, is_reached: impl Fn(RuleId) -> bool) -> Program {
        for rule in &mut self.rules {
            rule.private = rule.is_table();
        }
        self.dispatch = Dispatch::new(&self.rules, &self.rule_programs, &self.schema, self.optimisations, is_reached);
        self.dispatch.representative = RuleId::all().take(self.rules.len()).collect();
        self
    }
}
