//! Which rules can have their keys in different partitions, and still give the output of one engine.

use foldhash::HashMap;

use crate::compile::expr::{Attribute, Expr, ExprKind};
use crate::compile::plan::has_single_run;
use crate::compile::rule::{KeyPart, Pattern, Report, Rule};
use crate::compile::{Program, RuleProgram};
use crate::engine::OVERFLOW;
use crate::event::TypeId;

/// Each list has an entry for each rule.
pub struct Splitting {
    /// The first rule of its *cascade*: those that it is joined to by reading or being read.
    pub cascades: Vec<usize>,
    /// For the first rule of a cascade, whether that can be split.
    pub is_split: Vec<bool>,
    /// What stands for its key if it is split by what it looks up.
    pub lookup_keys: Vec<Option<Vec<KeyPart>>>,
}

impl Splitting {
    pub fn of(program: &Program) -> Splitting {
        let makers: HashMap<TypeId, usize> = program.rules.iter().map(|rule| rule.kind).zip(0..).collect();
        let cascades = cascades(&program.rules, &makers);
        let is_from_events =
            |kind: TypeId| makers.get(&kind).is_some_and(|&id| program.rules[id].table_plan().is_some());
        let mut is_split = vec![true; cascades.len()];
        let mut lookup_keys: Vec<Option<Vec<KeyPart>>> = Vec::new();
        let mut detects_at_timers = Vec::new();
        for ((rule, rule_program), &cascade) in program.rules.iter().zip(&program.rule_programs).zip(&cascades) {
            let lookups = || rule.lookups().filter(|(table, _)| is_from_events(table.kind)).map(|(_, lookup)| lookup);
            let lookup_key = lookups().next().filter(|_| never_waits(&rule.pattern) && rule.suppress.is_none());
            let lookup_key = lookup_key.filter(|_| !rule.is_table() && rule.look_behinds.is_empty()).and_then(key_of);
            let key = lookup_key.as_ref().unwrap_or(&rule.key);

            let mut read: Vec<usize> = rule.atoms.iter().filter_map(|atom| makers.get(&atom.kind?)).copied().collect();
            read.sort_unstable();
            read.dedup();
            let stays_in_partition =
                |&maker: &usize| lookup_keys[maker].is_none() && passes_key_on(program, maker, key) && !rule.is_table();
            // Partitions agree on the order of one instant's detections only if each goes back to one timer, by one path.
            let sources_at_timers = read.iter().filter(|&&maker| detects_at_timers[maker]).count();
            let sources_at_timers = sources_at_timers + usize::from(has_timer(rule));

            is_split[cascade] &= !key.is_empty()
                && keys_are_independent(rule, rule_program)
                && read.iter().all(stays_in_partition)
                && (read.is_empty() || rule.look_behinds.is_empty())
                && sources_at_timers <= 1
                && lookups().all(|lookup| is_by_key(lookup, key));
            lookup_keys.push(lookup_key);
            detects_at_timers.push(sources_at_timers > 0);
        }
        Splitting { cascades, is_split, lookup_keys }
    }
}

pub fn needs_one_engine(program: &Program) -> bool {
    let overflow = program.schema.type_id(OVERFLOW);
    let reads_overflow = overflow != TypeId::OTHER && program.dispatch.is_read(overflow);
    // One event can complete any number of such a rule's matches, and a partition would have to hold them all.
    let can_flood = |(rule, rule_program): (&Rule, &RuleProgram)| {
        rule_program.plan.deferred_search.is_some() && rule.report == Report::All
    };
    reads_overflow || !program.earlier.is_empty() || program.rules.iter().zip(&program.rule_programs).any(can_flood)
}

/// A rule's keys affect each other only through its limit. If an event adds at most one run, the partitions can be joined
/// before that is reached.
fn keys_are_independent(rule: &Rule, rule_program: &RuleProgram) -> bool {
    rule.table_file().is_none()
        && (rule.is_table()
            || rule_program.plan.deferred_search.is_some()
            || has_single_run(rule, &rule_program.automaton))
}

/// Whether a reader with this key finds the maker's own key in its detections, of which an attempt makes at most one.
fn passes_key_on(program: &Program, maker: usize, key: &[KeyPart]) -> bool {
    let rule = &program.rules[maker];
    let is_same = |(own, read): (&KeyPart, &KeyPart)| {
        matches!(read, KeyPart::Field(_)) && own.path(&program.schema) == read.path(&program.schema)
    };
    let detects_once = !rule.is_table() && !rule.reminds && rule.report != Report::All;
    detects_once && rule.key.len() == key.len() && rule.key.iter().zip(key).all(is_same)
}

fn has_timer(rule: &Rule) -> bool {
    let mut found = false;
    rule.pattern.walk(&mut |part| found |= matches!(part, Pattern::Wait(_)));
    found
}

/// A rule with such a pattern has no attempts, so any partition can have any of its events.
fn never_waits(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Atom(_) => true,
        Pattern::Where(inner, _) => never_waits(inner),
        _ => false,
    }
}

/// `None` unless it finds one row, by plain fields.
fn key_of(lookup: &Expr) -> Option<Vec<KeyPart>> {
    let part = |given: &Expr| match given.kind {
        ExprKind::Read(_, Attribute::Field(field)) => Some(KeyPart::Field(field)),
        _ => None,
    };
    if matches!(lookup.kind, ExprKind::InTableNetworks(..)) { None } else { lookup.children().map(part).collect() }
}

/// Whether the lookup finds only the row that has this key, which is then in the same partition.
fn is_by_key(lookup: &Expr, key: &[KeyPart]) -> bool {
    let is_same =
        |parts: (&KeyPart, &KeyPart)| matches!(parts, (KeyPart::Field(one), KeyPart::Field(other)) if one == other);
    key_of(lookup).is_some_and(|given| given.len() == key.len() && given.iter().zip(key).all(is_same))
}

/// [`Splitting::cascades`], by a union-find. Every partition can look up a table from a file.
fn cascades(rules: &[Rule], makers: &HashMap<TypeId, usize>) -> Vec<usize> {
    fn root(parents: &mut [usize], mut rule: usize) -> usize {
        while parents[rule] != rule {
            parents[rule] = parents[parents[rule]];
            rule = parents[rule];
        }
        rule
    }
    let mut parents: Vec<usize> = (0..rules.len()).collect();
    for (reader, rule) in rules.iter().enumerate() {
        let taken = rule.atoms.iter().filter_map(|atom| makers.get(&atom.kind?));
        let looked_up = rule.looked_up.iter().filter_map(|kind| makers.get(kind));
        for &maker in taken.chain(looked_up.filter(|maker| rules[**maker].table_file().is_none())) {
            let (a, b) = (root(&mut parents, maker), root(&mut parents, reader));
            parents[a.max(b)] = a.min(b);
        }
    }
    (0..rules.len()).map(|rule| root(&mut parents, rule)).collect()
}
