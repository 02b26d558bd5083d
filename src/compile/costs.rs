//! Finds the parts of rules whose cost grows with the number of attempts that wait in a key, and says how to rewrite them.

use super::expr::{Dependency, Expr, Subject};
use super::ids::{AtomId, ConditionId, LabelId};
use super::plan::Plan;
use super::rule::{Length, Pattern, Rule, Select};
use super::{Program, RuleProgram};
use crate::syntax::{Diagnostic, Diagnostics, Span, quote};

/// A repetition that can go on for longer than this has many attempts in it.
const LONG: u32 = 100;

/// At most one note for each rule.
pub fn costly_parts(program: &Program) -> Vec<Diagnostic> {
    let rules = program.rules.iter().zip(&program.rule_programs).filter(|(rule, _)| !rule.is_table());
    let notes = rules.filter_map(|(rule, RuleProgram { plan, .. })| {
        let Cost { span, cause, rewrite } = Costs { rule, plan }.first()?;
        let message = format!("{} is slow if many attempts wait in one key", quote(&rule.name));
        Some(Diagnostic::note(message, span).label(cause).help(rewrite))
    });
    notes.take(Diagnostics::MOST - 1).collect()
}

struct Cost {
    span: Span,
    cause: &'static str,
    rewrite: &'static str,
}

struct Costs<'a> {
    rule: &'a Rule,
    plan: &'a Plan,
}

impl Costs<'_> {
    fn first(&self) -> Option<Cost> {
        if self.rule.select == Select::Any {
            return self.of_combinations();
        }
        let mut found = self.of_unindexed_test();
        // Under `per` a key has one attempt at a time.
        if self.rule.period.is_none() {
            self.rule.pattern.walk(&mut |part| found = found.take().or_else(|| self.of_part(part)));
        }
        found
    }

    fn of_part(&self, part: &Pattern) -> Option<Cost> {
        match part {
            Pattern::Repeat { body, least, most } if is_long(part) => {
                self.of_repetition(body, most.unwrap_or(*least) > LONG)
            }
            Pattern::Where(body, condition) => self.of_where(body, *condition),
            Pattern::Chain(links) => {
                links.array_windows().find_map(|[step, next]| self.of_limit(&step.step, &next.step))
            }
            _ => None,
        }
    }

    fn of_combinations(&self) -> Option<Cost> {
        (self.plan.deferred_search.is_none() && self.rule.atoms.len() > 2).then_some(Cost {
            span: self.rule.name_span,
            cause: "under `select any` it keeps every combination of events",
            rewrite: "only the events are kept if it has no timer, no `;`, no test on earlier events but a final `where`, and \
                      one `within` around it all; replace a test for equality with `by`",
        })
    }

    /// A step that every waiting attempt has to try for itself.
    fn of_unindexed_test(&self) -> Option<Cost> {
        let test = (0..self.rule.atoms.len()).map(AtomId::from_index).find_map(|id| {
            let split = self.plan.atoms[id].split.as_ref()?;
            // Under `strict` an event that fails ends the attempt.
            let is_indexed = !split.equalities.is_empty() || self.plan.is_sorted_for(id);
            Some(&split.per_run[0]).filter(|_| !is_indexed && self.rule.select != Select::Strict)
        })?;
        Some(Cost {
            span: test.span,
            cause: "this is tested for each of them",
            rewrite: "add a test for equality with an earlier event, or put that field in `by`; to compare with a key's \
                      latest event, look it up in a table",
        })
    }

    /// Attempts with unequal counts, or unequal earlier events to compare with, cannot move as one.
    fn of_repetition(&self, body: &Pattern, has_long_count: bool) -> Option<Cost> {
        let atoms = atoms_of(body);
        let own_labels: Vec<LabelId> = atoms.iter().filter_map(|&atom| self.rule.atoms[atom].label).collect();
        let differs_by_attempt = |test: &&Expr| {
            test.descendants().filter_map(Expr::dependency).any(|dependency| match dependency {
                Dependency::Event(Subject::Label(label), _) => !own_labels.contains(&label),
                Dependency::AllEventsOf(_) => true,
                Dependency::Event(Subject::This | Subject::Prev, _) | Dependency::Table => false,
            })
        };
        let splits = atoms.iter().filter_map(|&atom| self.plan.atoms[atom].split.as_ref());
        if let Some(test) =
            splits.filter(|it| it.equalities.is_empty()).flat_map(|it| &it.per_run).find(differs_by_attempt)
        {
            return Some(Cost {
                span: test.span,
                cause: "each of them repeats by itself, since this reads its own earlier events",
                rewrite: "compare with `prev`, or make the step before it rarer",
            });
        }
        let first = *atoms.first()?;
        (has_long_count && self.plan.atoms[first].in_loop.is_none()).then(|| Cost {
            span: self.rule.atoms[first].span,
            cause: "each of them counts these repetitions by itself",
            rewrite: "move one repetition into a `private rule`, and repeat that rule's name here",
        })
    }

    /// It is settled for all attempts at once only on a shared loop, by bounds on that loop's aggregates.
    fn of_where(&self, body: &Pattern, id: ConditionId) -> Option<Cost> {
        let condition = &self.rule.conditions[id];
        let mut has_long_repetition = false;
        body.walk(&mut |part| has_long_repetition |= is_long(part));
        if !has_long_repetition || !condition.reads().has_aggregate() {
            return None;
        }
        let last_step = body.last_step();
        let repeated = last_step.as_collection().map_or(last_step, |(repetition, _)| repetition);
        let last_loop = atoms_of(repeated).first().and_then(|&atom| self.plan.atoms[atom].in_loop);
        let (cause, rewrite) = match last_loop.filter(|_| is_long(repeated)) {
            Some(shared) if self.plan.loops[shared].conditions[id].can_show(false) => return None,
            Some(_) => (
                "this is worked out for each of them",
                "add an `and` that seldom holds, of `count`, `distinct`, `sum`, `avg`, `min`, `max`, `first` or `last` \
                 of the last repetition; or use `per`, or a table",
            ),
            // A timer ends each attempt once.
            None if atoms_of(last_step).is_empty() => return None,
            None => (
                "this is tested for each of them, whenever the last step fits",
                "if it fails often, put it on a repetition of single events, as in `(a: A+ where …) -> B`",
            ),
        };
        Some(Cost { span: condition.span, cause, rewrite })
    }

    fn of_limit(&self, step: &Pattern, next: &Pattern) -> Option<Cost> {
        let (Pattern::Wait(duration) | Pattern::Within(_, duration)) = without_vetoes(next) else { return None };
        (is_long(step) && matches!(duration.length, Length::Limit(_))).then_some(Cost {
            span: duration.span,
            cause: "each of them works this out again at every repetition",
            rewrite: "use a constant limit, or a single step before it",
        })
    }
}

fn is_long(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Repeat { most, .. } if most.is_none_or(|most| most > LONG))
}

fn without_vetoes(pattern: &Pattern) -> &Pattern {
    if let Pattern::Unless(body, _) = pattern { without_vetoes(body) } else { pattern }
}

/// Those that take events.
fn atoms_of(pattern: &Pattern) -> Vec<AtomId> {
    let mut atoms = Vec::new();
    pattern.walk(&mut |part| atoms.extend(if let Pattern::Atom(atom) = part { Some(*atom) } else { None }));
    atoms
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compile::CompileOptions;
    use crate::syntax::Sources;

    #[test]
    fn the_costly_part_is_pointed_at_and_a_flat_shape_is_not() {
        for (pattern, place) in [
            ("A+ -> wait 1s", ""),
            ("(A+ & B) -> (A -> B)+ -> A{5000} -> D", ""),
            ("a: A -> B(v > a.v + 5) -> C(id == a.id)+ -> D", ""),
            ("A -> A(v > prev.v)+ -> D select strict", ""),
            ("a: A+ within 1h where count(a) > distinct(a.id) and stddev(a.v) > 1", ""),
            ("a: A+ for 1h where last(a.v) > first(a.v)", ""),
            ("a: A+ within 1h where lower(first(a.country)) != lower(last(a.country))", ""),
            ("a: A+ within 1h where first(a.place) == last(a.place)", "first(a.place) == last(a.place)"),
            ("a: A+ per 1h where median(a.v) > 1", ""),
            ("a: A+ -> wait 1s where median(a.v) > 1", ""),
            ("A -> B -> C within 1h select any", ""),
            ("a: A -> B(contains(path, a.folder))", "contains(path, a.folder)"),
            ("a: A -> B(v > a.v)+ -> D", "v > a.v"),
            ("(Down -> Up){1000}", "Down"),
            ("a: A+ within 1h where median(a.v) > 1", "median(a.v) > 1"),
            ("a: A+ -> B where count(a) > 9", "count(a) > 9"),
            ("a: A+ -> wait (a.pause)", "wait (a.pause)"),
            ("A ; B -> C within 1h select any", "R"),
        ] {
            let sources = Sources::one("r.cep", format!("rule R {{ match {pattern} }}"));
            let program = Program::new(sources, &CompileOptions::default()).unwrap();
            let notes = costly_parts(&program);
            assert_eq!(notes.first().map_or("", |note| program.sources.snippet(note.span)), place, "{pattern}");
        }
    }
}
