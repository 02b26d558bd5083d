//! Orders the rules so that each runs after those whose detections it reads.

use foldhash::HashMap;

use super::dependency_order::{self, Cycle};
use crate::compile::rule::{Rule, Select};
use crate::event::TypeId;
use crate::syntax::{Diagnostic, Diagnostics, quote};

/// Indexes into `rules`. Reports cycles, rules that share a name, and `select strict` on a rule that reads another.
pub fn find(rules: &[Rule], diagnostics: &mut Diagnostics) -> Vec<usize> {
    let producers = producers(rules, diagnostics);
    let rules_read_by =
        |index: usize| rules[index].atoms.iter().filter_map(|atom| Some((*producers.get(&atom.kind?)?, atom.span)));
    for (index, rule) in rules.iter().enumerate() {
        if rule.select == Select::Strict
            && let Some((source, span)) = rules_read_by(index).next()
        {
            let message = format!("`select strict` cannot be used in {}, which reads a rule", quote(&rule.name));
            let error = Diagnostic::error(message, span).also(rules[source].name_span, "derived by this rule");
            diagnostics.push(error.help("drop `select strict`, and name what ends an attempt with `unless`"));
        }
    }
    let order = dependency_order::sort(rules.len(), rules_read_by);
    for cycle in &order.cycles {
        let error = cycle.error("rules feed each other in a cycle", |index| &rules[index].name);
        let help = "a rule cannot read its own detections; if you mean an input type of that name, rename the rule";
        diagnostics.push(error.help(help));
    }
    order.sorted
}

/// Orders rules among which are earlier versions, each listed just before the next version of its rule. The current
/// ones have no cycle. Earlier ones that would make one are left out.
pub fn with_versions(mut rules: Vec<Rule>) -> Vec<Rule> {
    loop {
        // The current version is the last of its type, and comes after all the others.
        let producers: HashMap<TypeId, usize> = rules.iter().map(|rule| rule.kind).zip(0..).collect();
        let rules_read_by =
            |index: usize| rules[index].atoms.iter().filter_map(|atom| Some((*producers.get(&atom.kind?)?, atom.span)));
        let version_before =
            |index: usize| index.checked_sub(1).filter(|before| rules[*before].kind == rules[index].kind);
        let runs_after =
            |index| rules_read_by(index).chain(version_before(index).map(|before| (before, rules[before].span)));
        let order = dependency_order::sort(rules.len(), runs_after);
        let Some(in_cycle) = order.cycles.iter().flat_map(Cycle::members).find(|index| !rules[*index].is_current())
        else {
            let mut as_listed: Vec<Option<Rule>> = rules.into_iter().map(Some).collect();
            return order.sorted.into_iter().filter_map(|index| as_listed[index].take()).collect();
        };
        rules.remove(in_cycle);
    }
}

/// The index of the rule that produces each derived type.
fn producers(rules: &[Rule], diagnostics: &mut Diagnostics) -> HashMap<TypeId, usize> {
    let mut producers = HashMap::default();
    for (index, rule) in rules.iter().enumerate() {
        let first = *producers.entry(rule.kind).or_insert(index);
        if first != index {
            let has_table = rule.is_table() || rules[first].is_table();
            let message =
                format!("two rules{} are named {}", if has_table { " or tables" } else { "" }, quote(&rule.name));
            let error = Diagnostic::duplicate(message, rules[first].name_span, rule.name_span);
            diagnostics.push(error.help(if has_table {
                "rename one"
            } else {
                "rename one, or join their patterns with `|`"
            }));
        }
    }
    producers
}
