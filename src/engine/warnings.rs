//! What the engine has to say about rules that cannot do their work on the events that they get.

use foldhash::HashSet;

use super::scope::EventScope;
use super::state::ids::EventNumber;
use crate::compile::expr::Expr;
use crate::compile::rule::{Atom, LimitId, LimitKind};
use crate::compile::{Program, RuleId};
use crate::event::time::format_time;
use crate::event::{Event, Nanos, TypeId, Value};

const MAX_SHOWN: usize = 60;

/// It is about the first time that this happened to the rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleWarning {
    time: Nanos,
    topic: Topic,
    /// Tells apart attempts that failed at one instant.
    first_event: EventNumber,
    pub cause: String,
    pub help: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Topic {
    Keyless(RuleId, TypeId),
    BadLimit(RuleId),
    Unloaded(RuleId),
    Slow(RuleId),
}

/// An attempt could not work out a limit.
#[derive(Debug)]
pub struct BadLimit {
    pub first_event: EventNumber,
    pub limit: LimitId,
    pub value: Value<'static>,
}

/// Gathers one warning for each topic.
#[derive(Debug, Default)]
pub struct RuleWarnings {
    topics: HashSet<Topic>,
    pending: Vec<RuleWarning>,
}

impl RuleWarnings {
    /// Those since the last call, in order of time.
    pub fn take(&mut self) -> Vec<RuleWarning> {
        self.pending.sort();
        std::mem::take(&mut self.pending)
    }

    /// Those that say that a rule is slow, which cannot wait for the end of the input.
    pub fn take_urgent(&mut self) -> Vec<RuleWarning> {
        self.pending.extract_if(.., |warning| matches!(warning.topic, Topic::Slow(_))).collect()
    }

    /// Adds those of another engine, which had other keys. Of two on one topic the earlier stays, unless the other has
    /// been taken.
    pub fn merge(&mut self, others: Vec<RuleWarning>) {
        for other in others {
            if self.topics.insert(other.topic) {
                self.pending.push(other);
            } else if let Some(own) = self.pending.iter_mut().find(|own| own.topic == other.topic && other < **own) {
                *own = other;
            }
        }
    }

    /// For an event that lacks a part of the rule's key. It matters only if the rule names such events.
    pub fn add_keyless(&mut self, program: &Program, id: RuleId, event: &Event<'_>) {
        let (rule, kind) = (&program.rules[id], event.header.kind);
        let topic = Topic::Keyless(id, kind);
        if self.topics.contains(&topic) {
            return;
        }
        let scope = EventScope::of(event);
        let may_fit = |atom: &Atom| {
            let mut parts = atom.condition.iter().flat_map(Expr::conjuncts);
            let is_unknown = |part: &Expr| !part.reads().only_this_event(atom.label) || part.lookups().next().is_some();
            atom.kind == Some(kind) && parts.all(|part| is_unknown(part) || part.holds(&scope))
        };
        let Some(missing) = rule.key.iter().find(|part| part.value(event).is_missing()) else { return };
        let (Some(name), true) = (program.schema.type_name(kind), rule.atoms.iter().any(may_fit)) else { return };
        let (time, part) = (event.header.time, missing.path(&program.schema));
        let (lack, help) = match missing.expression() {
            Some(_) => ("give no value for", "see what its fields hold, or add a default with `??`"),
            None => (
                "lack",
                "give them the field; an event that is meant for many keys needs a table, or a rule with fewer keys",
            ),
        };
        let cause = format!(
            "`{}` does not see `{name}` events that {lack} its key `{part}`; the first was at {}",
            rule.name,
            format_time(time)
        );
        let help = help.into();
        self.topics.insert(topic);
        self.pending.push(RuleWarning { time, topic, first_event: EventNumber::START, cause, help });
    }

    /// For a table from a file that has not been given its rows by the first event.
    pub(super) fn add_unloaded(&mut self, program: &Program, id: RuleId, time: Nanos) {
        let (topic, table) = (Topic::Unloaded(id), &program.rules[id]);
        if let Some(file) = table.table_file().filter(|_| self.topics.insert(topic)) {
            let cause = format!("the table `{}` is empty, since no file is read here", table.name);
            let help = format!(
                "`cantab run` reads `{}`; a mirror gets its rows from its link, and a program gives them with `Engine::set_rows`",
                file.path
            );
            self.pending.push(RuleWarning { time, topic, first_event: EventNumber::START, cause, help });
        }
    }

    pub(super) fn add_slow(&mut self, program: &Program, id: RuleId, time: Nanos) {
        let topic = Topic::Slow(id);
        if self.topics.insert(topic) {
            let cause =
                format!("`{}` is slow: its events each have to be tried on very many attempts", program.rules[id].name);
            let help =
                "`cantab check` shows the costly part and how to rewrite it; a key or a shorter window helps too"
                    .into();
            self.pending.push(RuleWarning { time, topic, first_event: EventNumber::START, cause, help });
        }
    }

    pub(super) fn add_bad_limit(&mut self, program: &Program, id: RuleId, bad: &BadLimit, time: Nanos) {
        let topic = Topic::BadLimit(id);
        if !self.topics.insert(topic) {
            return;
        }
        let rule = &program.rules[id];
        let limit = &rule.limits[bad.limit];
        let (what, help) = match limit.kind {
            LimitKind::Seconds(_) => {
                ("a number of seconds", "give a number, or a default as in `(o.days * 1d ?? 30d)`")
            }
            _ => (
                "an instant",
                "write it as in 2025-03-30T09:00, or read it with a default, as in `(time(o.due) ?? time + 1d)`",
            ),
        };
        let text = bad.value.identity();
        let found = match &text[..text.floor_char_boundary(MAX_SHOWN)] {
            _ if bad.value.is_missing() => "its value is missing".to_owned(),
            start => format!("`{start}` is not {what}"),
        };
        let cause = format!("`{}` could not work out `{}` at {}: {found}", rule.name, limit.text, format_time(time));
        self.pending.push(RuleWarning { time, topic, first_event: bad.first_event, cause, help: help.into() });
    }
}
