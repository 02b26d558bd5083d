//! Warns when a rule reads a field that the rule before it does not emit.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};

use super::shape::walk;
use crate::compile::expr::{Attribute, Expr, ExprKind, Subject};
use crate::compile::rule::{Atom, Pattern, Rule, RuleSet};
use crate::event::{FieldId, Path, PathStep, Schema, TypeId};
use crate::syntax::{Diagnostic, Diagnostics, Span, did_you_mean, quote};

/// A field that could come from more rules than this is not looked into.
const MOST_SOURCES: usize = 8;

pub struct Emitted<'a> {
    schema: &'a Schema,
    makers: HashMap<TypeId, Maker<'a>>,
}

struct Maker<'a> {
    rule: &'a Rule,
    fields: OnceCell<HashSet<&'a str>>,
}

/// The rules that an event could come from. `None` if it could be an input event.
type Origins<'m, 'a> = Option<Vec<&'m Maker<'a>>>;

impl<'a> Emitted<'a> {
    pub fn new(set: &'a RuleSet, rules: impl Iterator<Item = &'a Rule>) -> Emitted<'a> {
        let mut makers: HashMap<_, _> =
            rules.map(|rule| (rule.kind, Maker { rule, fields: OnceCell::new() })).collect();
        for declaration in &set.declarations {
            makers.remove(&declaration.kind);
        }
        Emitted { schema: &set.schema, makers }
    }

    pub fn warn_of_absent_fields(&self, rule: &Rule, diagnostics: &mut Diagnostics) {
        if !rule.atoms.iter().any(|atom| self.maker(atom).is_some()) {
            return;
        }
        let mut labelled: Vec<Origins<'_, 'a>> = vec![Some(Vec::new()); rule.labels.len()];
        let mut taken = Some(Vec::new());
        walk(&rule.pattern, &mut |pattern| {
            let Pattern::Atom(id) = pattern else { return };
            let atom = &rule.atoms[*id as usize];
            self.widen(&mut taken, atom);
            atom.label.inspect(|&label| self.widen(&mut labelled[label as usize], atom));
        });
        let check = |expr: &Expr, this: &Origins<'_, 'a>, diagnostics: &mut Diagnostics| {
            for read in expr.descendants() {
                let ExprKind::Read(subject, Attribute::Field(field)) = read.kind else { continue };
                let origins = match subject {
                    Subject::This => this,
                    Subject::Prev => &taken,
                    Subject::Label(label) => &labelled[label as usize],
                };
                self.warn_if_absent(origins.as_deref().unwrap_or_default(), field, read.span, "", diagnostics);
            }
        };
        let mut keyed = HashSet::default();
        for atom in &rule.atoms {
            let this = self.maker(atom).map(|maker| vec![maker]);
            if let Some(makers) = this.as_ref().filter(|_| keyed.insert(atom.kind)) {
                let result = ", so this rule, which has it as a key, never sees those events";
                rule.key.iter().for_each(|&field| self.warn_if_absent(makers, field, atom.span, result, diagnostics));
            }
            atom.condition.iter().for_each(|condition| check(condition, &this, diagnostics));
        }
        for expr in rule.conditions.iter().chain(rule.emit.iter().map(|(_, value)| value)) {
            check(expr, &taken, diagnostics);
        }
    }

    fn maker(&self, atom: &Atom) -> Option<&Maker<'a>> {
        self.makers.get(&atom.kind?)
    }

    fn widen<'m>(&'m self, origins: &mut Origins<'m, 'a>, atom: &Atom) {
        match (origins.as_mut(), self.maker(atom)) {
            (Some(makers), Some(maker)) if makers.iter().any(|known| known.rule.kind == maker.rule.kind) => {}
            (Some(makers), Some(maker)) if makers.len() < MOST_SOURCES => makers.push(maker),
            _ => *origins = None,
        }
    }

    fn warn_if_absent(&self, makers: &[&Maker<'a>], field: FieldId, at: Span, result: &str, out: &mut Diagnostics) {
        let path = &self.schema.paths()[field.index()];
        let [Maker { rule, .. }, ..] = makers else { return };
        if !out.wants_warnings() || makers.iter().any(|maker| self.gives(maker, path)) {
            return;
        }
        let name = path.to_string();
        let keys: Vec<String> = rule.key.iter().map(|key| self.schema.paths()[key.index()].to_string()).collect();
        let given = keys.iter().chain(rule.emit.iter().map(|(name, _)| name)).map(String::as_str);
        let help = did_you_mean(&name, given);
        let help = help.unwrap_or_else(|| format!("add it to the `emit` or the `by` of {}", quote(&rule.name)));
        let doubt = Diagnostic::warning(format!("{} does not emit {}{result}", quote(&rule.name), quote(&name)), at);
        out.push(doubt.also(rule.name_span, "a detection has only its key and what it emits").help(help));
    }

    fn gives(&self, maker: &Maker<'a>, path: &Path) -> bool {
        let fields = maker.fields.get_or_init(|| maker.rule.emit.iter().map(|(name, _)| name.as_str()).collect());
        let mut dotted = String::new();
        let is_emitted = path.0.iter().any(|step| {
            let PathStep::Name(name) = step else { return false };
            dotted.extend([if dotted.is_empty() { "" } else { "." }, name]);
            dotted == "type" || fields.contains(dotted.as_str())
        });
        is_emitted
            || maker
                .rule
                .key
                .iter()
                .map(|key| &self.schema.paths()[key.index()])
                .any(|key| key.0.iter().zip(&path.0).all(|(a, b)| a == b) || key.to_string() == dotted)
    }
}
