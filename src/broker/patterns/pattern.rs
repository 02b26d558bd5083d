//! A pattern that no rule file has, compiled for a subscriber.

use std::sync::Arc;

use crate::broker::access::viewer::Viewer;
use crate::broker::log::segment::Class;
use crate::broker::tables::readers::NamedTypes;
use crate::compile::check::NO_INPUT_NAME;
use crate::compile::expr::RegexMemory;
use crate::compile::rule::{self, Rule, Select};
use crate::compile::table::OtherTables;
use crate::compile::{CompileOptions, Program};
use crate::event::time::SECOND;
use crate::event::{Path, PathStep};
use crate::optimisations::Optimisations;
use crate::syntax::{Sources, lex, render};

const MAX_TEXT: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub struct PatternText<'a> {
    /// What follows `match` in a rule, clauses too.
    pub pattern: &'a str,
    pub by: Option<&'a str>,
    /// Detections show the events behind them.
    pub with_events: bool,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    /// The same for patterns that differ only in layout and comments.
    pub key: Arc<str>,
    pub program: Arc<Program>,
    /// Its detector is given the log as this sees it.
    pub viewer: Viewer,
    /// About how many bytes the program takes.
    pub memory: usize,
    /// Keeps the changes of the tables that it takes in the log.
    pub _named_types: Option<Arc<NamedTypes>>,
}

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("the pattern is longer than the limit of 16 KiB; put it in a rule file")]
    TooLong,
    /// The compiler's diagnostics, rendered.
    #[error("{0}")]
    Invalid(String),
    #[error("`select any` can make too many matches for a subscription; put it in a rule file")]
    SelectsAny,
    #[error("a subscription takes one pattern, and no other rule or declaration")]
    NotOnePattern,
    #[error("`every` is at least `1s` in a subscription; put a shorter one in a rule file")]
    RemindsTooOften,
    #[error("{}", NO_INPUT_NAME)]
    ReadsInputName,
}

impl Pattern {
    pub fn compile(
        text: PatternText<'_>,
        optimisations: Optimisations,
        other_tables: OtherTables,
        regex_memory: &mut RegexMemory,
    ) -> Result<Pattern, PatternError> {
        let PatternText { pattern, by, with_events } = text;
        let by = by.map(|by| format!(" by {by}")).unwrap_or_default();
        if pattern.len() + by.len() > MAX_TEXT {
            return Err(PatternError::TooLong);
        }
        // A rule may not read its own type.
        let reads_match = words(pattern).any(|word| word.trim_matches('`') == "Match");
        let name = if reads_match { "PatternMatch" } else { "Match" };
        let source = format!("rule {name}{by} {{\nmatch {pattern}\n}}");
        let key = words(&source).chain(with_events.then_some("events")).collect::<Vec<_>>().join(" ");
        let options =
            CompileOptions { keep_events: with_events, optimisations, other_tables, ..CompileOptions::default() };
        let is_one_rule = count_blocks(&source) == 1;
        let program =
            Program::with_regex_memory(Sources::one("pattern", source), &options, regex_memory).map_err(|refusal| {
                PatternError::Invalid(render(&refusal.diagnostics, &refusal.sources, false).trim_end().to_owned())
            })?;
        match &program.rules[..] {
            [rule] if rule.select == Select::Any => Err(PatternError::SelectsAny),
            [rule] if reminds_too_often(rule) => Err(PatternError::RemindsTooOften),
            _ if program.schema.field_id(&Path::of_input_name()).is_some() => Err(PatternError::ReadsInputName),
            [_] if is_one_rule => {
                let memory = program.memory() + regex_memory.in_use();
                Ok(Pattern {
                    key: key.into(),
                    program: Arc::new(program),
                    viewer: Viewer::unlimited(),
                    memory,
                    _named_types: None,
                })
            }
            _ => Err(PatternError::NotOnePattern),
        }
    }

    pub fn types_taken(&self) -> impl Iterator<Item = &str> {
        let atoms = self.program.rules.iter().flat_map(|rule| &rule.atoms);
        atoms.filter_map(|atom| self.program.schema.type_name(atom.kind?))
    }

    /// All subscribers share one detector, unless the pattern reads something that they see differently.
    /// `rules_carry_events` says that the rules' detections have the events behind them.
    pub fn seen_by(self, viewer: &Viewer, rules_carry_events: bool) -> Pattern {
        let schema = &self.program.schema;
        let reads_altered_type = self.types_taken().any(|name| viewer.may_alter(name, &Class::Report));
        let reads_carried =
            rules_carry_events && !viewer.is_unlimited() && schema.paths().iter().any(leads_into_events);
        if !reads_altered_type && !reads_carried {
            return self;
        }
        let key = format!("{} as {:?} {}", self.key, viewer.token, viewer.types.as_str());
        Pattern { key: key.into(), viewer: viewer.clone(), ..self }
    }
}

/// Reminders take no events, so only their period limits how many a subscriber can make.
fn reminds_too_often(rule: &Rule) -> bool {
    let rule::Pattern::Repeat { body, .. } = rule.pattern.last_step() else { return false };
    matches!(body.without_suffixes(), rule::Pattern::Wait(period) if rule.reminds && rule.longest(*period) < Some(SECOND))
}

/// A pattern could close its rule's braces, and go on with something else.
fn count_blocks(source: &str) -> usize {
    let mut depth = 0;
    let mut blocks = 0;
    for word in words(source) {
        match word {
            "{" => depth += 1,
            "}" => depth -= 1,
            _ => continue,
        }
        if word == "}" && depth == 0 {
            blocks += 1;
        }
    }
    blocks
}

fn leads_into_events(path: &Path) -> bool {
    matches!(path.0.first(), Some(PathStep::Name(name)) if name == "events")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    lex(text).into_iter().map(|(start, _, end)| &text[start as usize..end as usize])
}
