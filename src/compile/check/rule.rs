//! Checks an `event` declaration, and a rule's name and clauses.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::checker::Checker;
use super::expression::Place;
use super::key::Key;
use super::labels::Labels;
use super::pattern::PatternChecker;
use crate::compile::expr::Expr;
use crate::compile::rule::{Declaration, Pattern, Report, Rule, Select, Suppress};
use crate::event::{Path, PathStep, TypeId};
use crate::syntax::tree::{self, ClauseKind, Output, Word};
use crate::syntax::{Diagnostic, Span, quote};

pub const SELECTS: [(&str, Select); 3] = [("next", Select::Next), ("strict", Select::Strict), ("any", Select::Any)];
pub const REPORTS: [(&str, Report); 4] =
    [("disjoint", Report::Disjoint), ("serial", Report::Serial), ("each", Report::Each), ("all", Report::All)];

/// Every detection has these fields.
pub const RESERVED: [&str; 3] = ["type", "time", "began"];

impl<'s> Checker<'s> {
    pub(super) fn declaration(&mut self, name: &tree::Path<'s>, condition: &tree::Expr<'s>) -> Declaration {
        if self.tables.contains_key(&*name.dotted()) {
            self.error(name.span, format!("{} is also the name of a table", quote(&name.dotted())), "rename one");
        }
        let (name, kind) = self.new_type(name);
        let condition = self.expression(condition, Place::Event);
        self.refuse_lookups(&condition, "an `event` declaration");
        Declaration { name, kind, condition }
    }

    /// After an error, only its name and atoms can be trusted.
    pub(super) fn rule(&mut self, tree: &tree::Rule<'s>, span: Span) -> Rule {
        let empty = self.empty_rule(&tree.name, span);
        let labels = Labels::of(&tree.pattern);
        let Key { parts: key, names: key_names } = self.key(&tree.key, &labels);
        let mut patterns = PatternChecker::new(self, labels);
        let pattern = patterns.top_level(&tree.pattern).unwrap_or(Pattern::Chain(Vec::new()));
        let suppress = tree.clauses.iter().find_map(|clause| match &clause.kind {
            ClauseKind::Suppress(suppress) => Some(suppression(suppress, &mut patterns)),
            _ => None,
        });
        let (period, reminds) = (patterns.period(), !patterns.reminders.is_empty());
        let PatternChecker { labels, atoms, conditions, limits, look_behinds, .. } = patterns;
        let mut rule = Rule {
            private: tree.private,
            key,
            look_behinds,
            pattern,
            atoms,
            conditions,
            limits: limits.into_iter().map(|(limit, _)| limit).collect(),
            period,
            reminds,
            labels: labels.names.iter().map(|&name| name.to_owned()).collect(),
            suppress,
            ..empty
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
                ClauseKind::Suppress(_) => {}
                ClauseKind::Emit(ref outputs) => rule.emit = self.outputs(outputs, &key_names, &labels),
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

    /// One that has a name, and nothing else yet.
    pub(super) fn empty_rule(&mut self, written_name: &tree::Path<'s>, span: Span) -> Rule {
        let (name, kind) = self.new_type(written_name);
        Rule {
            name,
            name_span: written_name.span,
            span,
            kind,
            private: false,
            key: Vec::new(),
            look_behinds: Vec::new(),
            pattern: Pattern::Either(Vec::new()),
            atoms: Vec::new(),
            conditions: Vec::new(),
            limits: Vec::new(),
            period: None,
            reminds: false,
            zone: self.times.zone.clone(),
            labels: Vec::new(),
            select: Select::default(),
            report: Report::default(),
            suppress: None,
            emit: Vec::new(),
            table: None,
            looked_up: Vec::new(),
            edition: None,
            other_versions: Vec::new(),
            suppressing_alike: Vec::new(),
        }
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
        let error = Diagnostic::error(format!("there is no {}", quote(&format!("{keyword} {}", word.text))), word.span)
            .help(format!("the choices are {}; fields are named by `emit`", names.join(", ")));
        self.diagnostics.push(error.or_respell(word.text, names));
        None
    }

    pub(super) fn outputs(
        &mut self,
        outputs: &[Output<'s>],
        key: &[(Path, Span)],
        labels: &Labels<'s>,
    ) -> Vec<(String, Expr)> {
        let mut emitted = Vec::with_capacity(outputs.len());
        let mut spans = HashMap::default();
        for output @ Output { value, .. } in outputs {
            let checked = self.expression(value, Place::Rule(labels));
            let written = self.sources.snippet(value.span);
            let renaming = |name: &str| format!("write {}", quote(&format!("{name}: {written}")));
            let Some((name, span)) = output.name() else {
                self.error(value.span, "this output has no name", renaming("name"));
                continue;
            };
            let is_named_so = |(path, _): &&(Path, Span)| {
                matches!(path.0.first(), Some(PathStep::Name(head)) if head == name) || path.to_string() == name
            };
            if RESERVED.contains(&name) {
                let help = format!("give it another name: {}", renaming(&format!("event_{name}")));
                self.error(span, format!("a detection has its own `{name}`"), help);
            } else if let Some(&(_, key)) = key.iter().find(is_named_so) {
                let error = Diagnostic::error(format!("{} is already emitted, as part of the key", quote(name)), span);
                self.diagnostics.push(error.also(key, "the key").help("remove it, or give it another name"));
            } else if let Some(first) = spans.insert(name, span) {
                let help = "give each its own name, as in `emit from: a.city, to: b.city`";
                self.duplicate_error(format!("{} is emitted twice", quote(name)), first, span, help);
            }
            emitted.push((name.to_owned(), checked));
        }
        emitted
    }
}

/// Its events are atoms of the rule, so the pattern's checker gathers them.
fn suppression<'s>(written: &tree::Suppress<'s>, patterns: &mut PatternChecker<'_, 's>) -> Suppress {
    if let Some(tree::OneOf::Atom(atom)) = &written.until
        && written.length.is_none()
        && patterns.checker.sources.snippet(atom.span) == "quiet"
    {
        let help = "say how long, as in `suppress until quiet 10m`; for a type of that name, use backticks";
        patterns.checker.error(atom.span, "`until quiet` needs a duration", help);
    }
    Suppress {
        nanos: written.length.as_ref().map(|length| patterns.checker.fixed_duration(length)),
        until_quiet: written.until_quiet,
        rearm: written.until.as_ref().map(|events| patterns.one_of(events, "suppress until")).unwrap_or_default(),
    }
}
