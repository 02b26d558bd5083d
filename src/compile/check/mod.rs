//! Checks a syntax tree and resolves its names. Every error and warning about a rule's meaning is made here.

mod calls;
mod checker;
mod comparisons;
mod constants;
mod dependency_order;
mod expression;
mod input;
mod key;
mod labels;
mod limits;
mod literals;
mod lookups;
mod paths;
mod pattern;
mod pattern_properties;
mod rule;
mod running_order;
mod state_bounds;
mod suffix_aggregates;
mod table;
#[cfg(test)]
mod tests;
mod unemitted_fields;
mod warnings;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use calls::known_functions;
use foldhash::HashSet;
pub use input::SETTINGS;
pub use rule::{REPORTS, RESERVED, SELECTS};
pub use running_order::with_versions as order_with_versions;
pub use state_bounds::{describe_bound, longest_attempt, unbounded_state};
pub use warnings::SYSTEM_TYPES;

use self::checker::Checker;
use self::expression::Place;
use super::CompileOptions;
use super::expr::{Expr, RegexMemory, TimeSettings};
use super::rule::{Rule, RuleSet};
use super::settings::InputSettings;
use super::table::OtherTables;
use crate::event::{Path, Schema};
use crate::syntax::tree::{self, Item, ItemKind};
use crate::syntax::{self, Diagnostic, Diagnostics, Sources, Span};

/// Why a subscription cannot use `input_name()`. Events are stored without it unless a rule reads it.
pub const NO_INPUT_NAME: &str = "only a rule file can read `input_name()`; have a rule emit it, and subscribe to that";

/// What an expression means depends on these settings of the `input` block, and on which names are tables.
const WORDS_THAT_RULES_NEED: [&str; 4] = ["timezone", "time_format", "year", "table"];

/// The rules, unless there is an error, and every error and warning. `overrides` win over the `input` block.
pub fn check(sources: &Sources, overrides: &InputSettings) -> (Option<RuleSet>, Vec<Diagnostic>) {
    check_onto(Schema::default(), sources, &with_input(overrides), &mut |_, _| true, &mut RegexMemory::default())
}

/// As [`check`], for only the rules whose spans are selected, and with the caller's limit on the memory of regular
/// expressions.
pub fn check_selected(
    sources: &Sources,
    options: &CompileOptions,
    is_selected: &dyn Fn(Span) -> bool,
    regex_memory: &mut RegexMemory,
) -> (Option<RuleSet>, Vec<Diagnostic>) {
    check_onto(Schema::default(), sources, options, &mut |_, span| is_selected(span), regex_memory)
}

/// Checks the named rules of a text that was sound before, and adds what they read to `schema`. Also gives the names of
/// all the text's rules and declarations.
pub(super) fn check_earlier(
    sources: &Sources,
    overrides: &InputSettings,
    names: &[String],
    schema: &mut Schema,
) -> Option<(Vec<Rule>, HashSet<String>)> {
    let names: HashSet<&str> = names.iter().map(String::as_str).collect();
    let mut defined = HashSet::default();
    let mut is_selected = |name: &tree::Path<'_>, _| {
        let name = name.dotted();
        defined.insert(name.to_string());
        names.contains(&*name)
    };
    let set =
        check_onto(schema.clone(), sources, &with_input(overrides), &mut is_selected, &mut RegexMemory::default()).0?;
    defined.extend(set.defined_names().map(String::from));
    *schema = set.schema;
    Some((set.rules, defined))
}

fn with_input(overrides: &InputSettings) -> CompileOptions {
    CompileOptions { input: overrides.clone(), ..CompileOptions::default() }
}

/// `is_selected` is given the name and the span of each rule and table.
fn check_onto(
    schema: Schema,
    sources: &Sources,
    CompileOptions { input: overrides, other_tables, .. }: &CompileOptions,
    is_selected: &mut dyn FnMut(&tree::Path<'_>, Span) -> bool,
    regex_memory: &mut RegexMemory,
) -> (Option<RuleSet>, Vec<Diagnostic>) {
    if let Some(error) = length_error(sources) {
        return (None, vec![error]);
    }
    let mut checker = Checker::new(sources, schema, overrides, other_tables, *regex_memory);
    let must_wait = sources.files().any(|(_, text)| WORDS_THAT_RULES_NEED.iter().any(|word| text.contains(word)));
    let mut diagnostics = Diagnostics::default();
    let mut checked = CheckedRules::default();
    let mut items = Vec::new();
    for (file, (_, text)) in sources.files().enumerate() {
        // Checking a rule while its tree is in the cache, and then dropping it, is much faster than keeping all.
        // One that may need a constant, a setting or a table has to wait, since those can come later in the text.
        syntax::parse_file(file as u32, text, &mut diagnostics, &mut |item| match &item.kind {
            ItemKind::Rule(rule) if !is_selected(&rule.name, item.span) => {}
            ItemKind::Rule(rule) if !must_wait && !sources.snippet(item.span).contains('$') => {
                checked.add(&mut checker, |checker| checker.rule(rule, item.span));
            }
            _ => items.push(item),
        });
    }
    let (input, named_inputs) = checker.input(&items, overrides);
    checker.times = Arc::new(TimeSettings::of(&input));
    checker.declare_tables(&items);
    checker.define_constants(&items);
    let mut declarations = Vec::new();
    for Item { kind, span } in items {
        match kind {
            ItemKind::Event(name, condition) => declarations.push(checker.declaration(&name, &condition)),
            ItemKind::Rule(rule) => checked.add(&mut checker, |checker| checker.rule(&rule, span)),
            ItemKind::Table(table) if is_selected(&table.name, span) => {
                checked.add(&mut checker, |checker| checker.table(&table, span));
            }
            ItemKind::Table(_) | ItemKind::Input(_) | ItemKind::Let(..) | ItemKind::BrokenLet(_) => {}
        }
    }
    let CheckedRules { mut rules, with_errors } = checked;
    rules.sort_by_key(|rule| (rule.span.file, rule.span.start));
    let order = running_order::find(&rules, &mut checker.diagnostics);

    *regex_memory = checker.regex_memory;
    for diagnostic in checker.diagnostics.finish() {
        diagnostics.push(diagnostic);
    }
    let mut set = RuleSet { rules, declarations, input, named_inputs, schema: checker.schema };
    warnings::warn(&set, &with_errors, sources, &mut diagnostics);
    if diagnostics.error_count() > 0 {
        return (None, diagnostics.finish());
    }
    if !order.is_sorted() {
        let mut as_written: Vec<Option<Rule>> = set.rules.drain(..).map(Some).collect();
        set.rules.extend(order.into_iter().filter_map(|index| as_written[index].take()));
    }
    (Some(set), diagnostics.finish())
}

#[derive(Default)]
struct CheckedRules {
    rules: Vec<Rule>,
    /// The spans of those that have an error.
    with_errors: HashSet<Span>,
}

impl CheckedRules {
    fn add<'s>(&mut self, checker: &mut Checker<'s>, check: impl FnOnce(&mut Checker<'s>) -> Rule) {
        if checker.diagnostics.is_full() {
            return;
        }
        let errors_before = checker.diagnostics.error_count();
        let mut rule = check(checker);
        if !checker.tables.is_empty() || checker.tables_may_have_changed {
            let tables: BTreeSet<_> = rule.expressions().flat_map(Expr::lookups).map(|(table, _)| table.kind).collect();
            rule.looked_up.extend(tables);
        }
        if checker.diagnostics.error_count() > errors_before {
            self.with_errors.insert(rule.span);
        }
        self.rules.push(rule);
    }
}

/// Checks one condition on one event, such as a subscription has. A bad one leaves the schema as it was.
pub fn check_filter(
    sources: &Sources,
    schema: &mut Schema,
    tables: &OtherTables,
    regex_memory: &mut RegexMemory,
) -> Result<Expr, Vec<Diagnostic>> {
    if let Some(error) = length_error(sources) {
        return Err(vec![error]);
    }
    let mut checker = Checker::new(sources, schema.clone(), &InputSettings::default(), tables, *regex_memory);
    let tree = syntax::parse_expression(0, sources.text(0), &mut checker.diagnostics);
    let filter = tree.map(|tree| checker.expression(&tree, Place::Event));
    *regex_memory = checker.regex_memory;
    let input_name = checker.schema.field_id(&Path::of_input_name());
    let reads = filter.as_ref().map(Expr::reads).unwrap_or_default();
    if let Some(read) = reads.fields().find(|read| Some(read.field) == input_name) {
        checker.diagnostics.push(Diagnostic::error(NO_INPUT_NAME, read.span));
    }
    match filter {
        Some(filter) if checker.diagnostics.error_count() == 0 => {
            *schema = checker.schema;
            Ok(filter)
        }
        _ => Err(checker.diagnostics.finish()),
    }
}

/// An error at the first file that takes the text past its limit.
fn length_error(sources: &Sources) -> Option<Diagnostic> {
    let mut total = 0;
    for (file, (_, text)) in (0..).zip(sources.files()) {
        total += text.len();
        if total > Sources::MAX_BYTES {
            let error =
                Diagnostic::error("the rules are longer than the limit of 16 MiB", Span { file, start: 0, end: 0 });
            return Some(
                error.help("make sure that this is a rule file, and not an input; or run the rules in several sets"),
            );
        }
    }
    None
}
