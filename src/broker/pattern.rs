//! A pattern that no rule file has, which gets a detector while someone wants it.

use std::sync::{Arc, Weak};

use super::Seq;
use super::detectors::Rereader;
use crate::compile::rule::Select;
use crate::compile::{CompileOptions, Program};
use crate::engine::Engine;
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
}

impl Pattern {
    /// The error is for the subscriber to read.
    pub fn compile(text: PatternText<'_>, optimisations: Optimisations) -> Result<Pattern, String> {
        let PatternText { pattern, by, with_events } = text;
        let by = by.map(|by| format!(" by {by}")).unwrap_or_default();
        if pattern.len() + by.len() > MAX_TEXT {
            return Err("the pattern is longer than the limit of 16 KiB; put it in a rule file".into());
        }
        // A rule may not read its own type.
        let reads_match = words(pattern).any(|word| word.trim_matches('`') == "Match");
        let name = if reads_match { "PatternMatch" } else { "Match" };
        let source = format!("rule {name}{by} {{\nmatch {pattern}\n}}");
        let key = words(&source).chain(with_events.then_some("events")).collect::<Vec<_>>().join(" ");
        let options = CompileOptions { keep_events: with_events, optimisations, ..CompileOptions::default() };
        let closes_early = words(&source).scan(0, |depth, word| {
            *depth += i32::from(word == "{") - i32::from(word == "}");
            Some(word == "}" && *depth == 0)
        });
        let is_one_rule = closes_early.filter(|closes| *closes).count() == 1;
        let program = Program::new(Sources::one("pattern", source), &options)
            .map_err(|refusal| render(&refusal.diagnostics, &refusal.sources, false).trim_end().to_owned())?;
        match &program.rules[..] {
            [rule] if rule.select == Select::Any => {
                Err("`select any` can make too many matches for a subscription; put it in a rule file".into())
            }
            [_] if is_one_rule => Ok(Pattern { key: key.into(), program: Arc::new(program) }),
            _ => Err("a subscription takes one pattern, and no other rule or declaration".into()),
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    lex(text).into_iter().map(|(start, _, end)| &text[start as usize..end as usize])
}

/// Keeps a pattern's detector running until every copy is dropped.
#[derive(Clone, Debug)]
pub struct Watch(Arc<Start>);

#[derive(Debug)]
struct Start {
    first: Seq,
    complete_from: Seq,
}

impl Watch {
    /// The first event that the detector saw.
    pub fn first(&self) -> Seq {
        self.0.first
    }

    /// A subscriber that starts here or later has missed no event that could have matched.
    pub fn complete_from(&self) -> Seq {
        self.0.complete_from
    }
}

pub struct Running {
    pub engine: Engine,
    pub rereader: Rereader,
    pub first: Seq,
    watchers: Weak<Start>,
}

impl Running {
    pub fn new(engine: Engine, first: Seq, complete_from: Seq) -> (Running, Watch) {
        let (start, rereader) = (Arc::new(Start { first, complete_from }), Rereader::new(engine.program()));
        (Running { engine, rereader, first, watchers: Arc::downgrade(&start) }, Watch(start))
    }

    pub fn share(&self) -> Option<Watch> {
        self.watchers.upgrade().map(Watch)
    }

    pub fn is_watched(&self) -> bool {
        self.watchers.strong_count() > 0
    }
}
