//! A text that is equal for rules that behave alike. It decides whether saved state still fits an edited rule.

use std::fmt::{self, Write};

use super::expr::{Attribute, Expr, ExprKind};
use super::rule::{Atom, KeyPart, LimitKind, LookBehind, Pattern, Rule};
use super::table::Table;
use crate::event::Schema;

/// Equal for two rules that differ only in comments, layout, label names, the spelling of durations
/// and constants, and `private`. It is never stored: only one build's answers are compared.
pub fn fingerprint(rule: &Rule, schema: &Schema) -> String {
    written(schema, |writer| writer.rule(rule))
}

/// As [`fingerprint`], for just the rule's key.
pub fn key_fingerprint(rule: &Rule, schema: &Schema) -> String {
    written(schema, |writer| writer.key(rule))
}

/// As [`fingerprint`], for just the rule's `where`, limits and `emit`.
pub fn results_fingerprint(rule: &Rule, schema: &Schema) -> String {
    written(schema, |writer| writer.results(rule))
}

/// As [`fingerprint`], for just the rule's key and one of its look-behinds.
pub fn look_behind_fingerprint(rule: &Rule, behind: &LookBehind, schema: &Schema) -> String {
    written(schema, |writer| {
        writer.key(rule)?;
        write!(writer.text, "{:?}", behind.reach)?;
        writer.atom(&rule.atoms[behind.atom])
    })
}

/// As [`fingerprint`], for just the rule's key and its `suppress`.
pub fn suppress_fingerprint(rule: &Rule, schema: &Schema) -> String {
    written(schema, |writer| {
        writer.key(rule)?;
        let Some(suppress) = rule.suppress else { return Ok(()) };
        write!(writer.text, "{:?}", (suppress.nanos, suppress.until_quiet))?;
        suppress.rearm.iter().try_for_each(|atom| writer.atom(&rule.atoms[atom]))
    })
}

/// As [`fingerprint`], for an `event` declaration.
#[cfg(feature = "server")]
pub fn declaration_fingerprint(declaration: &super::rule::Declaration, schema: &Schema) -> String {
    written(schema, |writer| {
        write!(writer.text, "{:?}", declaration.name)?;
        writer.expr(&declaration.condition)
    })
}

fn written(schema: &Schema, write: impl FnOnce(&mut Writer<'_>) -> fmt::Result) -> String {
    let mut writer = Writer { schema, text: String::new() };
    write(&mut writer).expect("writing to a String cannot fail");
    writer.text
}

struct Writer<'a> {
    schema: &'a Schema,
    text: String,
}

impl Writer<'_> {
    fn rule(&mut self, rule: &Rule) -> fmt::Result {
        self.key(rule)?;
        write!(self.text, "{:?}", (&rule.look_behinds, rule.select, rule.report, rule.suppress))?;
        match rule.table.as_deref() {
            Some(Table::File(_)) => self.text += "from a file",
            Some(Table::Events(plan)) => write!(self.text, "{:?}", (plan.removing, plan.within, plan.keep))?,
            None => {}
        }
        self.pattern(&rule.pattern)?;
        for atom in &rule.atoms {
            self.atom(atom)?;
        }
        self.results(rule)
    }

    fn key(&mut self, rule: &Rule) -> fmt::Result {
        for part in &rule.key {
            match part {
                KeyPart::Field(field) => write!(self.text, " by {:?}", self.schema.paths()[field.index()])?,
                KeyPart::Computed(computed) => {
                    write!(self.text, " by {:?}:", computed.0)?;
                    self.expr(&computed.1)?;
                }
            }
        }
        Ok(())
    }

    fn atom(&mut self, atom: &Atom) -> fmt::Result {
        write!(self.text, " atom {:?}", (atom.label, atom.kind.map(|kind| self.schema.type_name(kind))))?;
        atom.condition.as_ref().map_or(Ok(()), |condition| self.expr(condition))
    }

    fn results(&mut self, rule: &Rule) -> fmt::Result {
        for condition in &rule.conditions {
            self.text += " where ";
            self.expr(condition)?;
        }
        for limit in &rule.limits {
            write!(self.text, " limit {:?}", std::mem::discriminant(&limit.kind))?;
            match &limit.kind {
                LimitKind::Seconds(expr) | LimitKind::Instant(expr) => self.expr(expr)?,
                LimitKind::Period(period) => write!(self.text, "{:?}", (period, &rule.zone))?,
            }
        }
        for (name, value) in &rule.emit {
            write!(self.text, " emit {name:?}")?;
            self.expr(value)?;
        }
        Ok(())
    }

    fn pattern(&mut self, pattern: &Pattern) -> fmt::Result {
        let out = &mut self.text;
        write!(out, "({:?}", std::mem::discriminant(pattern))?;
        match pattern {
            Pattern::Atom(atom) => write!(out, "{atom:?}")?,
            Pattern::Not(atoms) | Pattern::Unless(_, atoms) => write!(out, "{atoms:?}")?,
            Pattern::Where(_, condition) => write!(out, "{condition:?}")?,
            Pattern::Wait(duration) | Pattern::Within(_, duration) => write!(out, "{:?}", duration.length)?,
            Pattern::Repeat { least, most, .. } => write!(out, "{least} {most:?}")?,
            Pattern::Chain(links) => {
                for link in links {
                    write!(out, "{}", link.strong)?;
                }
            }
            Pattern::Either(_) | Pattern::Both(_) => {}
        }
        for part in pattern.parts() {
            self.pattern(part)?;
        }
        self.text.write_char(')')
    }

    fn expr(&mut self, expr: &Expr) -> fmt::Result {
        use ExprKind::*;
        let expr = expr.unnamed();
        let out = &mut self.text;
        write!(out, "({:?}", std::mem::discriminant(&expr.kind))?;
        match &expr.kind {
            Constant(value) => write!(out, "{value:?}")?,
            Read(subject, Attribute::Field(field)) => {
                write!(out, "{:?}", (subject, &self.schema.paths()[field.index()]))?;
            }
            Read(subject, attribute) => write!(out, "{:?}", (subject, attribute))?,
            Compare(comparison, ..) => write!(out, "{comparison:?}")?,
            InSet(_, set) => write!(out, "{:?}", set.items())?,
            Matches(_, regexes) => regexes.iter().try_for_each(|regex| write!(out, "{:?}", regex.hir().to_string()))?,
            Like(_, _, case) => write!(out, "{case:?}")?,
            LikeAny(_, patterns) => write!(out, "{:?}", patterns.identity())?,
            Lookup(lookup, _) => write!(out, "{:?}", (&lookup.table.name, &lookup.column))?,
            InTable(_, table) | InTableNetworks(_, table) => write!(out, "{:?}", table.name)?,
            Each(_, steps) => write!(out, "{steps:?}")?,
            Item(_, index) => write!(out, "{index:?}")?,
            InNetworks(_, networks) => write!(out, "{networks:?}")?,
            Arithmetic(_, terms, _) => {
                for (operator, _) in terms {
                    write!(out, "{operator:?}")?;
                }
            }
            Call(function, _) => write!(out, "{function:?}")?,
            Count(label) => write!(out, "{label:?}")?,
            Aggregate(aggregate, label, _) => write!(out, "{:?}", (aggregate, label))?,
            List(_) | Not(_) | And(_) | Or(_) | In(..) | NegatedTest(_) | Default(_) => {}
            AnyValue(_) | Texts(_) | Named(_) => {}
        }
        for child in expr.children() {
            self.expr(child)?;
        }
        self.text.write_char(')')
    }
}

#[cfg(test)]
mod tests {
    use super::fingerprint;
    use crate::compile::{CompileOptions, Program};
    use crate::syntax::Sources;

    /// The fingerprint of the only rule, and the names under which its positions are saved.
    fn identity_of(text: &str) -> (String, Vec<String>) {
        let program = Program::new(Sources::one("r.cep", text), &CompileOptions::default()).unwrap();
        let positions = &program.rule_programs[0].automaton.positions;
        (fingerprint(&program.rules[0], &program.schema), positions.iter().map(|at| at.stored_name.clone()).collect())
    }

    #[test]
    fn comments_change_neither_the_fingerprint_nor_the_saved_names() {
        let plain = "rule R by k { match a : A ( v > 1 ) + -> ( B | not C for 5s ) within 1m emit n : count ( a ) }";
        let commented = plain.replace(' ', " # within $1 hour\r\n") + " # the end";
        assert_eq!(identity_of(&commented), identity_of(plain));
        assert_ne!(identity_of(&plain.replace("v > 1", "v > 2")).0, identity_of(plain).0);
    }

    #[test]
    fn the_time_zone_counts_only_for_the_functions_that_use_it() {
        let in_zone = |zone: &str, call: &str| {
            identity_of(&format!("rule R {{ match A({call} > 1) }} input {{ timezone: '{zone}' }}")).0
        };
        assert_ne!(in_zone("+01:00", "hour(t)"), in_zone("+02:00", "hour(t)"));
        assert_ne!(in_zone("+01:00", "abs(t)"), in_zone("+01:00", "floor(t)"));
        assert_eq!(in_zone("+01:00", "abs(t)"), in_zone("+02:00", "abs(t)"));
    }
}
