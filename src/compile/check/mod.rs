//! A syntax tree to checked rules: every refusal and warning is made here.

mod bounds;
mod calls;
mod constants;
mod doubts;
mod emitted;
mod expression;
mod input;
mod labels;
mod order;
mod pattern;
mod rule;
mod shape;
#[cfg(test)]
mod tests;

pub use bounds::{describe_bound, unbounded_state};
use foldhash::{HashMap, HashSet};
use jiff::tz::TimeZone;

use self::constants::Constants;
use self::expression::Place;
use super::expr::{Expr, RegexMemory};
use super::rule::{Declaration, Rule, RuleSet, Select};
use super::settings::InputSettings;
use crate::event::{Schema, TypeId};
use crate::syntax::tree::{self, Item, ItemKind};
use crate::syntax::{self, Diagnostic, Diagnostics, Sources, Span, quote};

/// The rules, unless there is an error, and every error and warning. `overrides` beat the `input` block.
pub fn check(sources: &Sources, overrides: &InputSettings) -> (Option<RuleSet>, Vec<Diagnostic>) {
    check_some(sources, overrides, &|_| true, &mut RegexMemory::default())
}

/// As [`check`], as if the text had only the rules whose spans are wanted, and with a limit on the memory of
/// regular expressions.
pub fn check_some(
    sources: &Sources,
    overrides: &InputSettings,
    is_wanted: &dyn Fn(Span) -> bool,
    regex_memory: &mut RegexMemory,
) -> (Option<RuleSet>, Vec<Diagnostic>) {
    if let Some(refusal) = too_long(sources) {
        return (None, vec![refusal]);
    }
    let mut checker = Checker::new(sources, Schema::default(), *regex_memory);
    let (mut diagnostics, mut rules, mut items) = (Diagnostics::default(), Rules::default(), Vec::new());
    for (file, (_, text)) in sources.files().enumerate() {
        // Checking a rule while its tree is in the cache, and then dropping it, is much faster than keeping all.
        syntax::parse_file(file as u32, text, &mut diagnostics, &mut |item| match &item.kind {
            ItemKind::Rule(_) if !is_wanted(item.span) => {}
            ItemKind::Rule(rule) if !may_need_other_items(sources.snippet(item.span)) => {
                rules.add(&mut checker, rule, item.span);
            }
            _ => items.push(item),
        });
    }
    let input = overrides.clone().or(checker.input(&items));
    checker.zone = input.timezone.clone().unwrap_or(TimeZone::UTC);
    checker.define_constants(&items);
    let mut declarations = Vec::new();
    for Item { kind, span } in items {
        match kind {
            ItemKind::Event(name, condition) => declarations.push(checker.declaration(&name, &condition)),
            ItemKind::Rule(rule) => rules.add(&mut checker, &rule, span),
            ItemKind::Input(_) | ItemKind::Let(..) | ItemKind::BrokenLet(_) => {}
        }
    }
    let Rules { all: mut rules, faulty } = rules;
    rules.sort_by_key(|rule| (rule.span.file, rule.span.start));
    let makers = checker.makers(&rules);
    let order = checker.running_order(&rules, &makers);

    *regex_memory = checker.regex_memory;
    checker.diagnostics.finish().into_iter().for_each(|diagnostic| diagnostics.push(diagnostic));
    let mut set = RuleSet { rules, declarations, input, schema: checker.schema };
    doubts::warn(&set, &faulty, sources, &mut diagnostics);
    if diagnostics.error_count() > 0 {
        return (None, diagnostics.finish());
    }
    if !order.is_sorted() {
        let mut written: Vec<Option<Rule>> = set.rules.drain(..).map(Some).collect();
        set.rules.extend(order.into_iter().filter_map(|index| written[index].take()));
    }
    (Some(set), diagnostics.finish())
}

/// Constants and the time zone may be given later in the text. A false alarm costs only time.
fn may_need_other_items(rule: &str) -> bool {
    rule.contains('$') || rule.contains("hour") || rule.contains("weekday")
}

#[derive(Default)]
struct Rules {
    all: Vec<Rule>,
    /// The spans of those that have an error.
    faulty: HashSet<Span>,
}

impl Rules {
    fn add<'s>(&mut self, checker: &mut Checker<'s>, rule: &tree::Rule<'s>, span: Span) {
        if checker.diagnostics.is_full() {
            return;
        }
        let errors = checker.diagnostics.error_count();
        self.all.push(checker.rule(rule, span));
        self.faulty.extend((checker.diagnostics.error_count() > errors).then_some(span));
    }
}

/// One condition on one event, such as a subscription has. A bad one leaves the schema as it was.
pub fn check_filter(
    sources: &Sources,
    schema: &mut Schema,
    regex_memory: &mut RegexMemory,
) -> Result<Expr, Vec<Diagnostic>> {
    if let Some(refusal) = too_long(sources) {
        return Err(vec![refusal]);
    }
    let mut checker = Checker::new(sources, schema.clone(), *regex_memory);
    let tree = syntax::parse_expression(0, sources.text(0), &mut checker.diagnostics);
    let filter = tree.map(|tree| checker.expression(&tree, Place::Event));
    *regex_memory = checker.regex_memory;
    match filter {
        Some(filter) if checker.diagnostics.error_count() == 0 => {
            *schema = checker.schema;
            Ok(filter)
        }
        _ => Err(checker.diagnostics.finish()),
    }
}

fn too_long(sources: &Sources) -> Option<Diagnostic> {
    let mut total = 0;
    let file = sources.files().position(|(_, text)| {
        total += text.len();
        total > Sources::MAX_BYTES
    })?;
    let span = Span { file: file as u32, start: 0, end: 0 };
    let refusal = Diagnostic::error("the rules are longer than the limit of 16 MiB", span);
    Some(refusal.help("make sure that this is a rule file, and not an input; or run the rules in several sets"))
}

struct Checker<'s> {
    sources: &'s Sources,
    diagnostics: Diagnostics,
    schema: Schema,
    zone: TimeZone,
    constants: Constants<'s>,
    regex_memory: RegexMemory,
}

impl<'s> Checker<'s> {
    fn new(sources: &'s Sources, schema: Schema, regex_memory: RegexMemory) -> Checker<'s> {
        let (diagnostics, constants) = Default::default();
        Checker { sources, diagnostics, schema, zone: TimeZone::UTC, constants, regex_memory }
    }

    fn refuse(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) {
        self.diagnostics.push(Diagnostic::error(message, span).help(help));
    }

    fn refuse_repeat(&mut self, message: impl Into<String>, [first, again]: [Span; 2], help: &str) {
        self.diagnostics
            .push(Diagnostic::error(message, again).label("again here").also(first, "first here").help(help));
    }

    /// The name that a rule or a declaration gives its events.
    fn new_type(&mut self, name: &tree::Path<'s>) -> (String, TypeId) {
        let dotted = name.dotted().into_owned();
        if dotted.starts_with("sys.") {
            self.refuse(name.span, "names that start with `sys.` are the engine's own", "choose another name");
        }
        let kind = self.schema.add_type(&dotted);
        (dotted, kind)
    }

    fn declaration(&mut self, name: &tree::Path<'s>, condition: &tree::Expr<'s>) -> Declaration {
        let (name, kind) = self.new_type(name);
        Declaration { name, kind, condition: self.expression(condition, Place::Event) }
    }

    /// The rule that makes each derived type.
    fn makers(&mut self, rules: &[Rule]) -> HashMap<TypeId, usize> {
        let mut makers = HashMap::default();
        for (index, rule) in rules.iter().enumerate() {
            let first = *makers.entry(rule.kind).or_insert(index);
            if first != index {
                let message = format!("two rules are named {}", quote(&rule.name));
                let help = "rename one, or join their patterns with `|`";
                self.refuse_repeat(message, [rules[first].name_span, rule.name_span], help);
            }
        }
        makers
    }

    fn running_order(&mut self, rules: &[Rule], makers: &HashMap<TypeId, usize>) -> Vec<usize> {
        let reads =
            |index: usize| rules[index].atoms.iter().filter_map(|atom| Some((*makers.get(&atom.kind?)?, atom.span)));
        for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.select == Select::Strict) {
            if let Some((source, span)) = reads(index).next() {
                let message = format!("`select strict` cannot be used in {}, which reads a rule", quote(&rule.name));
                let refusal = Diagnostic::error(message, span).also(rules[source].name_span, "derived by this rule");
                self.diagnostics
                    .push(refusal.help("drop `select strict`, and name what ends an attempt with `unless`"));
            }
        }
        let order = order::sort(rules.len(), reads);
        for cycle in &order.cycles {
            let refusal = cycle.refusal("rules feed each other in a cycle", |index| &rules[index].name);
            let help = "a rule cannot read its own detections; if you mean an input type of that name, rename the rule";
            self.diagnostics.push(refusal.help(help));
        }
        order.sorted
    }
}
