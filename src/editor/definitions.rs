//! The rules, tables, events and constants that a set defines, and the fields that each gives.

use std::collections::BTreeMap;

use regex_syntax::ast::{self, Ast, GroupKind};

use crate::syntax::tree::{
    ClauseKind, Expr, ExprKind, Item, ItemKind, KeyPart, Output, TableClause, TableSource, Test,
};
use crate::syntax::{Sources, Span, unquote};

/// By name, which for a constant has its `$`. An event can be declared more than once.
#[derive(Default)]
pub struct Definitions(BTreeMap<String, Vec<Definition>>);

pub struct Definition {
    pub kind: DefinitionKind,
    pub item: Span,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefinitionKind {
    Rule,
    Table,
    Event,
    Constant,
}

pub struct Field {
    pub name: String,
    /// The part of the key, the output or the regular expression that gives it.
    pub span: Span,
}

impl Definitions {
    pub fn of(sources: &Sources, items: &[Item<'_>]) -> Definitions {
        let mut definitions = Definitions::default();
        for item in items {
            let (name, kind, fields) = match &item.kind {
                ItemKind::Input(_) => continue,
                ItemKind::Let(name, _) | ItemKind::BrokenLet(name) => {
                    (name.text.into(), DefinitionKind::Constant, Vec::new())
                }
                ItemKind::Event(name, condition) => {
                    (name.dotted(), DefinitionKind::Event, captured_fields(sources, condition))
                }
                ItemKind::Rule(rule) => {
                    let outputs = rule.clauses.iter().flat_map(|clause| match &clause.kind {
                        ClauseKind::Emit(outputs) => &outputs[..],
                        _ => &[],
                    });
                    (rule.name.dotted(), DefinitionKind::Rule, emitted_fields(&rule.key, outputs))
                }
                ItemKind::Table(table) => {
                    let clauses = match &table.source {
                        TableSource::Events { clauses, .. } => &clauses[..],
                        TableSource::File(_) => &[],
                    };
                    let outputs = clauses.iter().flat_map(|(_, clause)| match clause {
                        TableClause::Emit(outputs) => &outputs[..],
                        _ => &[],
                    });
                    (table.name.dotted(), DefinitionKind::Table, emitted_fields(&table.key, outputs))
                }
            };
            definitions.0.entry(name.into_owned()).or_default().push(Definition { kind, item: item.span, fields });
        }
        definitions
    }

    pub fn named(&self, name: &str) -> &[Definition] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn kind_of(&self, name: &str) -> Option<DefinitionKind> {
        self.named(name).first().map(|definition| definition.kind)
    }

    pub fn names(&self) -> impl Iterator<Item = (&str, DefinitionKind)> {
        self.0.iter().map(|(name, definitions)| (name.as_str(), definitions[0].kind))
    }

    pub fn fields_of(&self, producer: &str) -> impl Iterator<Item = &Field> {
        self.named(producer).iter().flat_map(|definition| &definition.fields)
    }

    pub fn places_of_field(&self, producer: &str, name: &str) -> Vec<Span> {
        self.fields_of(producer).filter(|field| field.name == name).map(|field| field.span).collect()
    }
}

fn emitted_fields<'t, 's: 't>(key: &[KeyPart<'s>], outputs: impl Iterator<Item = &'t Output<'s>>) -> Vec<Field> {
    let key = key.iter().map(|part| match part {
        KeyPart::Field(path) => Field { name: path.head.into(), span: path.span },
        KeyPart::Computed(name, value) => Field { name: name.name().into(), span: name.span.to(value.span) },
    });
    let outputs = outputs.filter_map(|output| {
        let (name, span) = output.name()?;
        Some(Field { name: name.into(), span: span.to(output.value.span) })
    });
    key.chain(outputs).collect()
}

/// The named groups of the regular expressions that are written out in a declaration.
fn captured_fields(sources: &Sources, condition: &Expr<'_>) -> Vec<Field> {
    let mut fields = Vec::new();
    condition.walk(&mut |expr| {
        let ExprKind::Test(Test::Matches { negated: false }, _, patterns) = &expr.kind else { return };
        patterns.walk(&mut |pattern| {
            if let ExprKind::Text = pattern.kind
                && let Some(source) = unquote(sources.snippet(pattern.span))
                && let Ok(regex) = ast::parse::Parser::new().parse(&source)
            {
                add_named_groups(&regex, pattern.span, &mut fields);
            }
        });
    });
    fields
}

/// The parser of regular expressions limits how deep this goes.
fn add_named_groups(regex: &Ast, span: Span, fields: &mut Vec<Field>) {
    match regex {
        Ast::Group(group) => {
            if let GroupKind::CaptureName { name, .. } = &group.kind {
                fields.push(Field { name: name.name.clone(), span });
            }
            add_named_groups(&group.ast, span, fields);
        }
        Ast::Repetition(repetition) => add_named_groups(&repetition.ast, span, fields),
        Ast::Alternation(either) => either.asts.iter().for_each(|part| add_named_groups(part, span, fields)),
        Ast::Concat(sequence) => sequence.asts.iter().for_each(|part| add_named_groups(part, span, fields)),
        _ => {}
    }
}
