//! Literals and `let` constants, and what is compiled from them once and then shared.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::expression::Place;
use super::{Checker, order};
use crate::compile::expr::{self, ConstantSet, Networks, Regex};
use crate::event::time::SECOND;
use crate::event::{Nanos, Value};
use crate::syntax::literal::{parse_duration, unquote};
use crate::syntax::tree::{Expr, ExprKind, Item, ItemKind, Word};
use crate::syntax::{MAX_NESTING, Span, did_you_mean, quote, too_deep};

/// The most bytes that copies of constants may take, so that constants that double each other stop.
const MAX_COPIED: usize = 128 << 20;

#[derive(Default)]
pub struct Constants<'s> {
    /// `None` for one whose own error has been reported.
    values: HashMap<&'s str, Option<Value<'static>>>,
    pub sets: HashMap<&'s str, Arc<ConstantSet>>,
    pub networks: HashMap<&'s str, Arc<Networks>>,
    regexes: HashMap<String, Regex>,
    copied: usize,
}

impl<'s> Checker<'s> {
    /// A constant may be used anywhere in any file, also before its `let`.
    pub(super) fn define_constants(&mut self, items: &[Item<'s>]) {
        let (mut lets, mut places) = (Vec::<(Word<'s>, &Expr<'s>)>::new(), HashMap::<&str, usize>::default());
        for item in items {
            let (ItemKind::Let(name, _) | ItemKind::BrokenLet(name)) = &item.kind else { continue };
            self.constants.values.insert(bare(name.text), None);
            let ItemKind::Let(_, value) = &item.kind else { continue };
            if let Some(&first) = places.get(bare(name.text)) {
                let message = format!("{} is defined twice", quote(name.text));
                self.refuse_repeat(message, [lets[first].0.span, name.span], "rename one, or remove it");
            } else {
                places.insert(bare(name.text), lets.len());
                lets.push((*name, value));
            }
        }
        let order = order::sort(lets.len(), |index| {
            let mut uses = Vec::new();
            lets[index].1.walk(&mut |expr| {
                if matches!(expr.kind, ExprKind::Constant) {
                    uses.extend(places.get(bare(self.sources.snippet(expr.span))).map(|&used| (used, expr.span)));
                }
            });
            uses.into_iter()
        });
        for cycle in &order.cycles {
            let refusal = cycle.refusal("constants are defined in a cycle", |index| lets[index].0.text);
            self.diagnostics.push(refusal.help("give one of them a value of its own"));
        }
        for (name, value) in order.sorted.into_iter().map(|index| lets[index]) {
            let expr::ExprKind::Constant(result) = self.expression(value, Place::Constant).kind else { continue };
            if depth(&result) > MAX_NESTING {
                self.diagnostics.push(too_deep("list", value.span));
            } else {
                self.constants.values.insert(bare(name.text), Some(result));
            }
        }
    }

    pub(super) fn constant(&mut self, span: Span) -> Option<Value<'static>> {
        let name = self.sources.snippet(span);
        if self.constants.copied > MAX_COPIED || self.diagnostics.is_full() {
            return None;
        }
        let Some(known) = self.constants.values.get(bare(name)) else {
            let near = crate::syntax::nearest(bare(name), self.constants.values.keys().copied());
            let help = match near {
                Some(near) => format!("did you mean {}?", quote(&format!("${near}"))),
                None => format!("define it: {}", quote(&format!("let {name} = …"))),
            };
            self.refuse(span, format!("there is no constant called {}", quote(name)), help);
            return None;
        };
        let value = known.clone()?;
        self.charge(value, span)
    }

    /// Counts a value that the text does not spell out.
    pub(super) fn charge(&mut self, value: Value<'static>, span: Span) -> Option<Value<'static>> {
        let before = self.constants.copied;
        self.constants.copied += size_of::<Value<'_>>() + value.heap_size();
        if self.constants.copied <= MAX_COPIED {
            return Some(value);
        }
        if before <= MAX_COPIED {
            let help = "make them smaller; a list is not copied where it stands alone after `in`";
            self.refuse(span, "the constants, written out at each use, pass the limit of 128 MiB", help);
        }
        None
    }

    pub(super) fn number(&mut self, span: Span, sign: &str) -> Option<Value<'static>> {
        let digits = self.sources.snippet(span);
        if let [b'0', b'0'..=b'9', ..] = digits.as_bytes() {
            let help = format!("drop the zero, or write the text {}", quote(&format!("\"{digits}\"")));
            self.refuse(span, "a number does not start with a zero", help);
            return None;
        }
        Some(Value::from_digits(&[sign, digits].concat()).into_owned())
    }

    pub(super) fn text(&mut self, span: Span) -> Option<Cow<'s, str>> {
        let text = unquote(self.sources.snippet(span));
        if text.is_none() {
            let help = r"use 'single quotes', which have no escapes, or write each backslash as `\\`";
            self.refuse(span, "this text has an escape that JSON does not have", help);
        }
        text
    }

    fn nanos(&mut self, span: Span) -> Option<Nanos> {
        let parsed = parse_duration(self.sources.snippet(span));
        parsed.map_err(|help| self.refuse(span, "this duration is too long", help)).ok()
    }

    /// A duration in an expression, where it is a number of seconds.
    pub(super) fn seconds(&mut self, span: Span) -> Option<Value<'static>> {
        let nanos = self.nanos(span)?;
        Some(if nanos % SECOND == 0 { Value::Int(nanos / SECOND) } else { Value::Float(nanos as f64 / SECOND as f64) })
    }

    /// The duration of a timer or a limit.
    pub(super) fn duration(&mut self, length: Word<'s>) -> Nanos {
        let nanos = self.nanos(length.span);
        if nanos == Some(0) {
            self.refuse(length.span, "a duration must be above zero", "the shortest is `1ns`");
        }
        nanos.unwrap_or(1)
    }

    /// `span` is where the rule gives the source, which may be a constant's name.
    pub(super) fn regex(&mut self, source: &str, span: Span) -> Option<Regex> {
        if let Some(known) = self.constants.regexes.get(source) {
            return Some(known.clone());
        }
        if self.regex_memory.is_past_limit() || self.diagnostics.is_full() {
            return None;
        }
        let compiled = Regex::new(source);
        self.regex_memory.used += match &compiled {
            Ok(regex) => regex.compiled.memory_usage(),
            Err(error) => usize::from(error.too_large) * Regex::MAX_SIZE,
        };
        match compiled {
            Ok(_) if self.regex_memory.is_past_limit() => {
                let help = "use smaller counts in `{…}`, or run the rules in several sets";
                let limit = self.regex_memory.limit >> 20;
                self.refuse(span, format!("the regular expressions together pass the limit of {limit} MiB"), help);
                None
            }
            Ok(regex) => Some(self.constants.regexes.entry(source.to_owned()).or_insert(regex).clone()),
            Err(error) => {
                let written = self.sources.snippet(span);
                let verbatim = written.get(1..written.len().saturating_sub(1)) == Some(source);
                let inside = |offset: usize| span.start + 1 + offset as u32;
                let fault = Span { start: inside(error.place.start), end: inside(error.place.end), ..span };
                self.refuse(if verbatim { fault } else { span }, error.to_string(), regex_help(source, &error));
                None
            }
        }
    }

    pub(super) fn choice<T: Copy>(&mut self, keyword: &str, word: Word<'s>, choices: &[(&str, T)]) -> Option<T> {
        let found = choices.iter().find(|(name, _)| *name == word.text).map(|&(_, choice)| choice);
        if found.is_none() {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            let help = did_you_mean(word.text, names.iter().copied());
            let help =
                help.unwrap_or_else(|| format!("the choices are {}; fields are named by `emit`", names.join(", ")));
            self.refuse(word.span, format!("there is no {}", quote(&format!("{keyword} {}", word.text))), help);
        }
        found
    }
}

fn regex_help(source: &str, error: &expr::RegexError) -> &'static str {
    if error.too_large {
        "use smaller counts in `{…}`, or split it into several joined by `or`"
    } else if error.cause.contains("look-around") || error.cause.contains("backreference") {
        "test in two parts, as in `x matches 'a' and x not matches 'b'`"
    } else if source.starts_with('*') {
        "for a wildcard use `like`; here, any text is `.*`"
    } else {
        r"put `\` before a character that should stand for itself; a named group is `(?<name>…)`"
    }
}

/// A `let` that lacked its `$` has been reported, and still defines the name.
fn bare(name: &str) -> &str {
    name.trim_start_matches('$')
}

fn depth(value: &Value<'_>) -> usize {
    if let Value::List(items) = value { 1 + items.iter().map(depth).max().unwrap_or(0) } else { 0 }
}
