//! What a rule means, apart from how and where it is written.

use std::fmt::{self, Write};

use super::expr::{Attribute, Expr, ExprKind};
use super::rule::{Pattern, Rule};
use crate::event::Schema;

/// Equal for two rules that differ only in comments, layout, label names, the spelling of durations
/// and constants, and `private`. It is never stored: only one build's answers are compared.
pub fn meaning(rule: &Rule, schema: &Schema) -> String {
    let mut writer = Writer { schema, text: String::new() };
    writer.rule(rule).map(|()| writer.text).unwrap_or_default()
}

/// As [`meaning`], for just the rule's `where` and `emit`.
pub fn meaning_of_results(rule: &Rule, schema: &Schema) -> String {
    let mut writer = Writer { schema, text: String::new() };
    writer.results(rule).map(|()| writer.text).unwrap_or_default()
}

struct Writer<'a> {
    schema: &'a Schema,
    text: String,
}

impl Writer<'_> {
    fn rule(&mut self, rule: &Rule) -> fmt::Result {
        let key: Vec<_> = rule.key.iter().map(|field| &self.schema.paths()[field.index()]).collect();
        write!(self.text, "{:?}", (key, &rule.look_behinds, rule.select, rule.report, rule.suppress))?;
        self.pattern(&rule.pattern)?;
        for atom in &rule.atoms {
            write!(self.text, " atom {:?}", (atom.label, atom.kind.map(|kind| self.schema.type_name(kind))))?;
            atom.condition.iter().try_for_each(|condition| self.expr(condition))?;
        }
        self.results(rule)
    }

    fn results(&mut self, rule: &Rule) -> fmt::Result {
        for condition in &rule.conditions {
            self.text += " where ";
            self.expr(condition)?;
        }
        rule.emit.iter().try_for_each(|(name, expr)| write!(self.text, " emit {name:?}").and_then(|()| self.expr(expr)))
    }

    fn pattern(&mut self, pattern: &Pattern) -> fmt::Result {
        write!(self.text, "({:?}", std::mem::discriminant(pattern))?;
        match pattern {
            Pattern::Atom(atom) | Pattern::Not(atom) => write!(self.text, "{atom}"),
            Pattern::Wait(duration) => write!(self.text, "{}", duration.nanos),
            Pattern::Either(parts) | Pattern::Both(parts) => parts.iter().try_for_each(|part| self.pattern(part)),
            Pattern::Chain(links) => {
                links.iter().try_for_each(|link| write!(self.text, "{}", link.strong).and(self.pattern(&link.step)))
            }
            Pattern::Repeat { body, least, most } => write!(self.text, "{least} {most:?}").and(self.pattern(body)),
            Pattern::Within(body, duration) => write!(self.text, "{}", duration.nanos).and(self.pattern(body)),
            Pattern::Unless(body, id) | Pattern::Where(body, id) => write!(self.text, "{id}").and(self.pattern(body)),
        }?;
        self.text.write_char(')')
    }

    fn expr(&mut self, expr: &Expr) -> fmt::Result {
        use ExprKind::*;
        write!(self.text, "({:?}", std::mem::discriminant(&expr.kind))?;
        let out = &mut self.text;
        match &expr.kind {
            Constant(value) => write!(out, "{value:?}"),
            Read(subject, Attribute::Field(field)) => {
                write!(out, "{:?}", (subject, &self.schema.paths()[field.index()]))
            }
            Read(subject, attribute) => write!(out, "{:?}", (subject, attribute)),
            Compare(comparison, ..) => write!(out, "{comparison:?}"),
            InSet(_, set) => write!(out, "{:?}", set.items()),
            Matches(_, regex) => write!(out, "{:?}", regex.hir.to_string()),
            InNetworks(_, networks) => write!(out, "{networks:?}"),
            Arithmetic(_, terms) => terms.iter().try_for_each(|(operator, _)| write!(out, "{operator:?}")),
            Call(function, _) => write!(out, "{function:?}"),
            Count(label) => write!(out, "{label}"),
            Aggregate(aggregate, label, _) => write!(out, "{:?}", (aggregate, label)),
            List(_) | Not(_) | And(_) | Or(_) | In(..) | Like(..) | Fails(_) | Default(_) => Ok(()),
        }?;
        expr.children().try_for_each(|child| self.expr(child))?;
        self.text.write_char(')')
    }
}
