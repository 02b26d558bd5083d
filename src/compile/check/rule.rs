//! A rule's key and clauses.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::Checker;
use super::expression::Place;
use super::labels::Labels;
use super::pattern::PatternChecker;
use crate::compile::expr::Expr;
use crate::compile::rule::{Pattern, Report, Rule, Select, Suppress};
use crate::event::FieldId;
use crate::syntax::tree::{self, ClauseKind, ExprKind, Output, Word};
use crate::syntax::{Diagnostic, Span, quote};

const SELECTS: [(&str, Select); 3] = [("next", Select::Next), ("strict", Select::Strict), ("any", Select::Any)];
const REPORTS: [(&str, Report); 4] =
    [("disjoint", Report::Disjoint), ("serial", Report::Serial), ("each", Report::Each), ("all", Report::All)];

/// Every detection has these fields.
const RESERVED: [&str; 3] = ["type", "time", "began"];

const MAX_KEY_FIELDS: usize = 64;

impl<'s> Checker<'s> {
    /// After an error, only its name and atoms can be trusted.
    pub(super) fn rule(&mut self, tree: &tree::Rule<'s>, span: Span) -> Rule {
        let (name, kind) = self.new_type(&tree.name);
        let key = self.key(&tree.key);
        let mut patterns = PatternChecker::new(self);
        let pattern = patterns.whole(&tree.pattern).unwrap_or(Pattern::Chain(Vec::new()));
        let PatternChecker { labels, atoms, conditions, look_behinds, .. } = patterns;
        let mut rule = Rule {
            name,
            name_span: tree.name.span,
            span,
            kind,
            private: tree.private,
            key,
            look_behinds,
            pattern,
            atoms,
            conditions,
            labels: labels.names.iter().map(|&name| name.to_owned()).collect(),
            select: Select::default(),
            report: Report::default(),
            suppress: None,
            emit: Vec::new(),
        };
        let mut seen: SmallVec<[Word<'s>; 4]> = SmallVec::new();
        for tree::Clause { keyword, kind } in &tree.clauses {
            if let Some(first) = seen.iter().find(|first| first.text == keyword.text) {
                let help = if keyword.text == "emit" { "join them with a comma" } else { "keep one" };
                let message = format!("this rule has two `{}` clauses", keyword.text);
                self.refuse_repeat(message, [first.span, keyword.span], help);
                continue;
            }
            seen.push(*keyword);
            match *kind {
                ClauseKind::Select(word) => rule.select = self.choice("select", word, &SELECTS).unwrap_or_default(),
                ClauseKind::Report(word) => rule.report = self.choice("report", word, &REPORTS).unwrap_or_default(),
                ClauseKind::Suppress { until_quiet, length } => {
                    rule.suppress = Some(Suppress { nanos: self.duration(length), until_quiet });
                }
                ClauseKind::Emit(ref outputs) => rule.emit = self.outputs(outputs, &tree.key, &labels),
            }
        }
        // Under `disjoint` a detection uses up its events, and the wait for the next match would pass for quiet.
        let is_report_written = seen.iter().any(|keyword| keyword.text == "report");
        if !is_report_written && rule.suppress.is_some_and(|suppress| suppress.until_quiet) {
            rule.report = Report::Each;
        }
        rule
    }

    fn key(&mut self, paths: &[tree::Path<'s>]) -> Vec<FieldId> {
        if let Some(extra) = paths.get(MAX_KEY_FIELDS) {
            self.refuse(extra.span, "this key has more than the limit of 64 fields", "use fewer");
            return Vec::new();
        }
        let mut key: Vec<(FieldId, Span)> = Vec::new();
        for path in paths {
            if RESERVED.contains(&path.head) {
                let message = format!("`{}` cannot be a key, because a detection has its own", path.head);
                let help = format!("emit it as `k: {}` from a `private rule`, and read that rule `by k`", path.head);
                self.refuse(path.span, message, help);
            }
            let Some(field) = self.field_path(path, 0) else { continue };
            let overlaps = |(earlier, _): &&(FieldId, Span)| {
                self.schema.paths()[earlier.index()].0.iter().zip(&field.0).all(|(a, b)| a == b)
            };
            if let Some(&(_, first)) = key.iter().find(overlaps) {
                self.refuse_repeat("the key has this field twice", [first, path.span], "keep one");
            }
            key.push((self.schema.add_field(&field), path.span));
        }
        key.into_iter().map(|(field, _)| field).collect()
    }

    fn outputs(&mut self, outputs: &[Output<'s>], key: &[tree::Path<'s>], labels: &Labels<'s>) -> Vec<(String, Expr)> {
        let (mut emitted, mut places) = (Vec::with_capacity(outputs.len()), HashMap::default());
        for Output { name, value } in outputs {
            let checked = self.expression(value, Place::Rule(labels));
            let renaming = |sources: &crate::syntax::Sources, name: &str| {
                format!("write {}", quote(&format!("{name}: {}", sources.snippet(value.span))))
            };
            let (name, span) = match (name, &value.kind) {
                (Some(name), _) => (name.name(), name.span),
                (None, ExprKind::Path(path)) => (path.names().next_back().unwrap_or(path.head), path.span),
                (None, _) => {
                    self.refuse(value.span, "this output has no name", renaming(self.sources, "name"));
                    continue;
                }
            };
            let is_named_so = |path: &&tree::Path<'s>| path.head == name || name.contains('.') && path.dotted() == name;
            if RESERVED.contains(&name) {
                let help = format!("give it another name: {}", renaming(self.sources, &format!("event_{name}")));
                self.refuse(span, format!("a detection has its own `{name}`"), help);
            } else if let Some(key) = key.iter().take(MAX_KEY_FIELDS).find(is_named_so) {
                let refusal =
                    Diagnostic::error(format!("{} is already emitted, as part of the key", quote(name)), span);
                self.diagnostics.push(refusal.also(key.span, "the key").help("remove it, or give it another name"));
            } else if let Some(first) = places.insert(name, span) {
                let help = "give each its own name, as in `emit from: a.city, to: b.city`";
                self.refuse_repeat(format!("{} is emitted twice", quote(name)), [first, span], help);
            }
            emitted.push((name.to_owned(), checked));
        }
        emitted
    }
}
