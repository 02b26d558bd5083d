//! How far back in the input a rule's state goes, which is how much a replay needs to arrive at that state.

use foldhash::HashMap;

use super::check::longest_attempt;
use super::program::Program;
use super::rule::{LookBehind, Rule};
use super::table::Table;
use crate::event::{Nanos, TypeId};

/// A history that still grows after this many passes over the rules is in a cycle of lookups.
const PASSES_BEFORE_CYCLE: usize = 64;

/// Spans before the clock. [`History::ALL`] has no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct History {
    pub needed: Nanos,
    /// Where a replay starts. It is longer, since a detection from just before the needed span may have used up some of
    /// the events in it.
    pub replayed: Nanos,
}

impl History {
    pub const ALL: History = History::of(Nanos::MAX);

    const fn of(span: Nanos) -> History {
        History { needed: span, replayed: span }
    }

    /// What the rule itself remembers.
    pub fn of_rule(rule: &Rule) -> History {
        match rule.table.as_deref() {
            Some(Table::File(_)) => return History::default(),
            Some(Table::Events(plan)) => return plan.within.map_or(History::ALL, History::of),
            None => {}
        }
        let attempt = longest_attempt(rule).unwrap_or(Nanos::MAX);
        let looking_back = rule.look_behinds.iter().map(History::of_look_behind).fold(History::default(), History::max);
        let suppressing = rule.suppress.map_or(History::default(), |it| it.nanos.map_or(History::ALL, History::of));
        History { needed: attempt, replayed: attempt.saturating_mul(2) }.plus(looking_back).plus(suppressing)
    }

    pub fn of_look_behind(behind: &LookBehind) -> History {
        behind.reach.map_or(History::ALL, History::of)
    }

    pub fn plus(self, other: History) -> History {
        History {
            needed: self.needed.saturating_add(other.needed),
            replayed: self.replayed.saturating_add(other.replayed),
        }
    }

    pub fn max(self, other: History) -> History {
        History { needed: self.needed.max(other.needed), replayed: self.replayed.max(other.replayed) }
    }
}

/// The history behind each rule's detections or rows: its own, and that of the rules and tables which it reads.
pub struct Histories(HashMap<TypeId, History>);

impl Histories {
    pub fn new(program: &Program) -> Histories {
        let mut histories = Histories(HashMap::default());
        // A rule comes after those whose detections it takes, but it may look up any table.
        for pass in 0.. {
            let mut has_changed = false;
            for rule in program.current_rules() {
                let known = histories.of([rule.kind]);
                let found = History::of_rule(rule).plus(histories.of(rule.kinds_read())).max(known);
                if found != known {
                    histories.0.insert(rule.kind, if pass < PASSES_BEFORE_CYCLE { found } else { History::ALL });
                    has_changed = true;
                }
            }
            if !has_changed {
                break;
            }
        }
        histories
    }

    /// The longest behind any of these types. An input's type has none.
    pub fn of(&self, kinds: impl IntoIterator<Item = TypeId>) -> History {
        kinds.into_iter().filter_map(|kind| self.0.get(&kind).copied()).fold(History::default(), History::max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::CompileOptions;
    use crate::event::time::format_span;
    use crate::syntax::Sources;

    #[test]
    fn a_rule_needs_its_own_windows_and_those_behind_it() {
        let text = "
            rule One { match A }
            rule Pair by k { match A{2} within 1m }
            rule First by k { match not A for 1d -> A  suppress 1h }
            rule Later by k { match Pair(Usual[k].n > 1) -> B within 2m }
            table Usual by k { from a: A within 7d  emit n: count(a) }
            rule Endless { match A -> B }";
        let program = Program::new(Sources::one("r", text), &CompileOptions::default()).unwrap();
        let histories = Histories::new(&program);
        let needed = |name| histories.of([program.schema.type_id(name)]).needed;
        assert_eq!(
            ["One", "Pair", "First", "Later"].map(|name| format_span(needed(name))),
            ["0s", "1m", "1d1h", "7d2m"]
        );
        assert_eq!(needed("Endless"), Nanos::MAX);
    }
}
