//! Where each rule runs.
//!
//! A rule's *level* is 0 if it reads no other rule, and else one more than the deepest that it reads. Each level has
//! its own engine, because a derived event may belong to another partition than the one that made it.
//!
//! A lookup has to see a table as it was at one moment. So the tables from events, the rules that read them and the
//! rules that feed those are *pinned*: they all run in the first level of the first partition, as one engine runs
//! them. Every engine has the tables from files.

use foldhash::{HashMap, HashSet};

use crate::compile::Program;
use crate::compile::check::longest_attempt;
use crate::compile::rule::Rule;
use crate::event::TypeId;

pub const PINNED_PARTITION: u16 = 0;

/// By rule. Those in `kept` were pinned before, and so have their state there.
pub fn pinned(program: &Program, kept: &[String]) -> Vec<bool> {
    let tables: HashSet<TypeId> = program.tables().map(|(_, table)| table.kind).collect();
    let from_events: HashSet<TypeId> =
        program.rules.iter().filter(|it| it.table_plan().is_some()).map(|it| it.kind).collect();
    let needs_rows = |rule: &&Rule| {
        from_events.contains(&rule.kind)
            || rule.looked_up.iter().any(|table| from_events.contains(table))
            || rule.atoms.iter().filter_map(|atom| atom.kind).any(|kind| tables.contains(&kind))
            || kept.contains(&rule.name)
    };
    let kinds = program.types_behind(program.rules.iter().filter(needs_rows).map(|rule| rule.kind), |_| true);
    program.rules.iter().map(|rule| kinds.contains(&rule.kind) && rule.table_file().is_none()).collect()
}

/// `rules` is in running order, so each comes after those that it reads. A rule's versions share state, and so a level.
pub fn levels(rules: &[Rule], is_pinned: &[bool]) -> Vec<u32> {
    let mut level_by_type: HashMap<TypeId, u32> = HashMap::default();
    for (rule, is_pinned) in rules.iter().zip(is_pinned) {
        let levels_read = rule.atoms.iter().filter(|_| !is_pinned).filter_map(|atom| level_by_type.get(&atom.kind?));
        let level = levels_read.max().map_or(0, |deepest| deepest + 1);
        let of_versions = level_by_type.entry(rule.kind).or_default();
        *of_versions = level.max(*of_versions);
    }
    rules.iter().map(|rule| level_by_type[&rule.kind]).collect()
}

/// Whether it remembers anything from one event to the next.
pub fn has_state(rule: &Rule) -> bool {
    !rule.is_table() && (longest_attempt(rule) != Some(0) || rule.suppress.is_some() || !rule.look_behinds.is_empty())
}
