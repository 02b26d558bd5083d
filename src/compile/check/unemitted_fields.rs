//! Warns when a rule reads a field that the rule before it does not emit.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use crate::compile::expr::{Expr, Subject};
use crate::compile::rule::{Atom, KeyPart, Pattern, Rule, RuleSet};
use crate::compile::table::REMOVED;
use crate::event::{FieldId, Path, PathStep, Schema, TypeId};
use crate::syntax::{Diagnostic, Diagnostics, Span, quote};

/// A field that could come from more rules than this is not checked.
const MOST_ORIGINS: usize = 8;

pub struct EmittedFields<'a> {
    schema: &'a Schema,
    producers: HashMap<TypeId, Producer<'a>>,
}

/// A rule whose detections are the only events of their type.
struct Producer<'a> {
    rule: &'a Rule,
    fields: OnceCell<HashSet<&'a str>>,
}

/// The rules that an event could come from. `None` if it could be an input event.
type Origins<'m, 'a> = Option<Vec<&'m Producer<'a>>>;

impl<'a> EmittedFields<'a> {
    pub fn new(set: &'a RuleSet, rules: impl Iterator<Item = &'a Rule>) -> EmittedFields<'a> {
        let mut producers: HashMap<_, _> = rules
            .filter(|rule| rule.table_file().is_none())
            .map(|rule| (rule.kind, Producer { rule, fields: OnceCell::new() }))
            .collect();
        for declaration in &set.declarations {
            producers.remove(&declaration.kind);
        }
        EmittedFields { schema: &set.schema, producers }
    }

    pub fn warn_of_absent_fields(&self, rule: &Rule, diagnostics: &mut Diagnostics) {
        if !rule.atoms.iter().any(|atom| self.producer(atom).is_some()) {
            return;
        }
        let mut labelled: Vec<Origins<'_, 'a>> = vec![Some(Vec::new()); rule.labels.len()];
        let mut taken = Some(Vec::new());
        rule.pattern.walk(&mut |pattern| {
            let Pattern::Atom(id) = pattern else { return };
            let atom = &rule.atoms[*id];
            self.add_origin(&mut taken, atom);
            if let Some(label) = atom.label {
                self.add_origin(&mut labelled[label], atom);
            }
        });
        let check = |expr: &Expr, this: &Origins<'_, 'a>, diagnostics: &mut Diagnostics| {
            for read in expr.reads().fields() {
                let origins = match read.subject {
                    Subject::This => this,
                    Subject::Prev => &taken,
                    Subject::Label(label) => &labelled[label],
                };
                self.warn_if_absent(origins.as_deref().unwrap_or_default(), read.field, read.span, "", diagnostics);
            }
        };
        let mut types_checked_for_key = HashSet::default();
        for atom in &rule.atoms {
            let this = self.producer(atom).map(|producer| vec![producer]);
            if let Some(producers) = &this
                && types_checked_for_key.insert(atom.kind)
            {
                let consequence = ", so this rule, which has it as a key, never sees those events";
                for field in rule
                    .key
                    .iter()
                    .filter_map(|part| if let KeyPart::Field(field) = *part { Some(field) } else { None })
                {
                    self.warn_if_absent(producers, field, atom.span, consequence, diagnostics);
                }
            }
            if let Some(condition) = &atom.condition {
                check(condition, &this, diagnostics);
            }
        }
        for expr in rule.result_expressions() {
            check(expr, &taken, diagnostics);
        }
    }

    fn producer(&self, atom: &Atom) -> Option<&Producer<'a>> {
        self.producers.get(&atom.kind?)
    }

    fn add_origin<'m>(&'m self, origins: &mut Origins<'m, 'a>, atom: &Atom) {
        match (origins.as_mut(), self.producer(atom)) {
            (Some(producers), Some(producer))
                if producers.iter().any(|known| known.rule.kind == producer.rule.kind) => {}
            (Some(producers), Some(producer)) if producers.len() < MOST_ORIGINS => producers.push(producer),
            _ => *origins = None,
        }
    }

    fn warn_if_absent(
        &self,
        producers: &[&Producer<'a>],
        field: FieldId,
        at: Span,
        consequence: &str,
        out: &mut Diagnostics,
    ) {
        let path = &self.schema.paths()[field.index()];
        let [Producer { rule, .. }, ..] = producers else { return };
        if !out.wants_warnings() || producers.iter().any(|producer| self.gives(producer, path)) {
            return;
        }
        if *path == Path::of_input_name() {
            let warning = Diagnostic::warning(format!("a detection of {} comes from no input", quote(&rule.name)), at);
            return out.push(warning.help("have that rule emit `input_name()`, and read that field"));
        }
        let name = path.to_string();
        let keys: Vec<String> = rule.key.iter().map(|key| key.path(self.schema).to_string()).collect();
        let given = keys.iter().chain(rule.emit.iter().map(|(name, _)| name)).map(String::as_str);
        let help = format!("add it to the `emit` or the `by` of {}", quote(&rule.name));
        let warning =
            Diagnostic::warning(format!("{} does not emit {}{consequence}", quote(&rule.name), quote(&name)), at);
        let warning = warning.also(rule.name_span, "a detection has only its key and what it emits");
        out.push(warning.help(help).or_respell(&name, given));
    }

    /// Whether the producer's detections can have something at `path`.
    fn gives(&self, producer: &Producer<'a>, path: &Path) -> bool {
        // `texts()` reads the empty path.
        if path.0.is_empty() {
            return true;
        }
        let emitted =
            producer.fields.get_or_init(|| producer.rule.emit.iter().map(|(name, _)| name.as_str()).collect());
        // An emitted name may have dots, so each prefix of the path is tried.
        let mut dotted = String::new();
        for step in &path.0 {
            let PathStep::Name(name) = step else { continue };
            if !dotted.is_empty() {
                dotted.push('.');
            }
            dotted += name;
            if dotted == "type" || (dotted == REMOVED && producer.rule.is_table()) || emitted.contains(dotted.as_str())
            {
                return true;
            }
        }
        let mut keys = producer.rule.key.iter().map(|key| key.path(self.schema));
        keys.any(|key| key.overlaps(path) || key.to_string() == dotted)
    }
}
