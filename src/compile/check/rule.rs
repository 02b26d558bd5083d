//! Checks an `event` declaration, and a rule's name, key and clauses.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::checker::Checker;
use super::expression::Place;
use super::labels::Labels;
use super::pattern::PatternChecker;
use crate::compile::expr::Expr;
use crate::compile::rule::{Declaration, Pattern, Report, Rule, Select, Suppress};
use crate::event::{FieldId, TypeId};
use crate::syntax::tree::{self, ClauseKind, ExprKind, Output, Word};
use crate::syntax::{Diagnostic, Span, did_you_mean, quote};

const SELECTS: [(&str, Select); 3] = [("next", Select::Next), ("strict", Select::Strict), ("any", Select::Any)];
const REPORTS: [(&str, Report); 4] =
    [("disjoint", Report::Disjoint), ("serial", Report::Serial), ("each", Report::Each), ("all", Report::All)];

/// Every detection has these fields.
const RESERVED: [&str; 3] = ["type", "time", "began"];

const MAX_KEY_FIELDS: usize = 64;

impl<'s> Checker<'s> {
    pub(super) fn declaration(&mut self, name: &tree::Path<'s>, condition: &tree::Expr<'s>) -> Declaration {
        let (name, kind) = self.new_type(name);
        Declaration { name, kind, condition: self.expression(condition, Place::Event) }
    }

    /// After an error, only its name and atoms can be trusted.
    pub(super) fn rule(&mut self, tree: &tree::Rule<'s>, span: Span) -> Rule {
        let (name, kind) = self.new_type(&tree.name);
        let key = self.key(&tree.key);
        let mut patterns = PatternChecker::new(self);
        let pattern = patterns.top_level(&tree.pattern).unwrap_or(Pattern::Chain(Vec::new()));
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
            edition: None,
            other_versions: Vec::new(),
        };
        let mut seen: SmallVec<[Word<'s>; 4]> = SmallVec::new();
        for tree::Clause { keyword, kind } in &tree.clauses {
            if let Some(first) = seen.iter().find(|first| first.text == keyword.text) {
                let help = if keyword.text == "emit" { "join them with a comma" } else { "keep one" };
                let message = format!("this rule has two `{}` clauses", keyword.text);
                self.duplicate_error(message, first.span, keyword.span, help);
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
        // `suppress until quiet` makes `each` the default. Under `disjoint` a detection uses up its events, and the
        // time taken to collect new ones would be mistaken for quiet.
        let is_report_written = seen.iter().any(|keyword| keyword.text == "report");
        if !is_report_written && rule.suppress.is_some_and(|suppress| suppress.until_quiet) {
            rule.report = Report::Each;
        }
        rule
    }

    /// Adds the type that a rule or a declaration gives its events.
    fn new_type(&mut self, name: &tree::Path<'s>) -> (String, TypeId) {
        let dotted = name.dotted().into_owned();
        if dotted.starts_with("sys.") {
            self.error(name.span, "names that start with `sys.` are the engine's own", "choose another name");
        }
        let kind = self.schema.add_type(&dotted);
        (dotted, kind)
    }

    /// The choice that `word` names after `select` or `report`.
    fn choice<T: Copy>(&mut self, keyword: &str, word: Word<'s>, choices: &[(&str, T)]) -> Option<T> {
        if let Some(&(_, choice)) = choices.iter().find(|(name, _)| *name == word.text) {
            return Some(choice);
        }
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        let help = did_you_mean(word.text, names.iter().copied())
            .unwrap_or_else(|| format!("the choices are {}; fields are named by `emit`", names.join(", ")));
        self.error(word.span, format!("there is no {}", quote(&format!("{keyword} {}", word.text))), help);
        None
    }

    fn key(&mut self, paths: &[tree::Path<'s>]) -> Vec<FieldId> {
        if let Some(extra) = paths.get(MAX_KEY_FIELDS) {
            self.error(extra.span, "this key has more than the limit of 64 fields", "use fewer");
            return Vec::new();
        }
        let mut key: Vec<(FieldId, Span)> = Vec::new();
        for path in paths {
            if RESERVED.contains(&path.head) {
                let message = format!("`{}` cannot be a key, because a detection has its own", path.head);
                let help = format!("emit it as `k: {}` from a `private rule`, and read that rule `by k`", path.head);
                self.error(path.span, message, help);
            }
            let Some(field) = self.field_path(path, 0) else { continue };
            let paths = self.schema.paths();
            if let Some(&(_, first)) = key.iter().find(|(earlier, _)| paths[earlier.index()].overlaps(&field)) {
                self.duplicate_error("the key has this field twice", first, path.span, "keep one");
            }
            key.push((self.schema.add_field(&field), path.span));
        }
        key.into_iter().map(|(field, _)| field).collect()
    }

    fn outputs(&mut self, outputs: &[Output<'s>], key: &[tree::Path<'s>], labels: &Labels<'s>) -> Vec<(String, Expr)> {
        let mut emitted = Vec::with_capacity(outputs.len());
        let mut spans = HashMap::default();
        for Output { name, value } in outputs {
            let checked = self.expression(value, Place::Rule(labels));
            let written = self.sources.snippet(value.span);
            let renaming = |name: &str| format!("write {}", quote(&format!("{name}: {written}")));
            let (name, span) = match (name, &value.kind) {
                (Some(name), _) => (name.name(), name.span),
                (None, ExprKind::Path(path)) => (path.names().next_back().unwrap_or(path.head), path.span),
                (None, _) => {
                    self.error(value.span, "this output has no name", renaming("name"));
                    continue;
                }
            };
            let is_named_so =
                |path: &&tree::Path<'s>| path.head == name || (name.contains('.') && path.dotted() == name);
            if RESERVED.contains(&name) {
                let help = format!("give it another name: {}", renaming(&format!("event_{name}")));
                self.error(span, format!("a detection has its own `{name}`"), help);
            } else if let Some(key) = key.iter().take(MAX_KEY_FIELDS).find(is_named_so) {
                let error = Diagnostic::error(format!("{} is already emitted, as part of the key", quote(name)), span);
                self.diagnostics.push(error.also(key.span, "the key").help("remove it, or give it another name"));
            } else if let Some(first) = spans.insert(name, span) {
                let help = "give each its own name, as in `emit from: a.city, to: b.city`";
                self.duplicate_error(format!("{} is emitted twice", quote(name)), first, span, help);
            }
            emitted.push((name.to_owned(), checked));
        }
        emitted
    }
}
