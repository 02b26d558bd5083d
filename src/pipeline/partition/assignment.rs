//! Which partition has the state that an event concerns.
//!
//! Its hash never outlives the process. A cluster stores its assignment, and so has a hash of its own.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::compile::expr::{Attribute, Expr, ExprKind};
use crate::compile::plan::has_single_run;
use crate::compile::rule::{KeyPart, Pattern, Report, Rule};
use crate::compile::{Candidate, Program, RuleId, RuleProgram};
use crate::engine::{OVERFLOW, key_text};
use crate::event::{Event, TypeId};

#[derive(Clone, Copy, PartialEq)]
enum Placement {
    /// The hash of each key picks its partition.
    ByKey,
    /// The whole rule is in this partition, with the rest of its cascade.
    Whole(u32),
}

pub struct Assignment {
    /// By rule.
    placements: Vec<Placement>,
    /// By rule, what stands for its key if it is split by what it looks up.
    lookup_keys: Vec<Option<Vec<KeyPart>>>,
    partitions: u64,
    key_buffer: String,
}

impl Assignment {
    /// `None` if the program cannot keep two partitions busy, or has to run in one engine.
    pub fn new(program: &Program, partitions: usize) -> Option<Assignment> {
        if partitions < 2 || needs_one_engine(program) {
            return None;
        }
        let makers: HashMap<TypeId, usize> = program.rules.iter().map(|rule| rule.kind).zip(0..).collect();
        let cascades = cascades(&program.rules, &makers);
        let is_from_events =
            |kind: TypeId| makers.get(&kind).is_some_and(|&id| program.rules[id].table_plan().is_some());
        let mut is_split = vec![true; cascades.len()];
        let mut lookup_keys = Vec::new();
        for ((rule, rule_program), &cascade) in program.rules.iter().zip(&program.rule_programs).zip(&cascades) {
            let lookups = || rule.lookups().filter(|(table, _)| is_from_events(table.kind)).map(|(_, lookup)| lookup);
            let lookup_key =
                lookups().next().filter(|_| never_waits(&rule.pattern) && !rule.is_table()).and_then(key_of);
            let key = lookup_key.as_ref().unwrap_or(&rule.key);
            is_split[cascade] &= !key.is_empty()
                && keys_are_independent(rule, rule_program)
                && !rule.atoms.iter().filter_map(|atom| atom.kind).any(|kind| makers.contains_key(&kind))
                && lookups().all(|lookup| is_by_key(lookup, key));
            lookup_keys.push(lookup_key);
        }
        let mut partition_of_cascade = HashMap::default();
        let mut placements = Vec::new();
        for &cascade in &cascades {
            if is_split[cascade] {
                placements.push(Placement::ByKey);
            } else {
                let next = (partition_of_cascade.len() % partitions) as u32;
                placements.push(Placement::Whole(*partition_of_cascade.entry(cascade).or_insert(next)));
            }
        }
        if placements.iter().all(|placement| *placement == Placement::Whole(0)) {
            return None;
        }
        Some(Assignment { placements, lookup_keys, partitions: partitions as u64, key_buffer: String::new() })
    }

    #[inline]
    pub fn partition_of(&mut self, event: &Event<'_>, candidate: Candidate, program: &Program) -> usize {
        match self.placements[candidate.rule] {
            Placement::Whole(partition) => partition as usize,
            Placement::ByKey => {
                let parts = self.lookup_keys[candidate.rule].as_ref();
                let parts = parts.unwrap_or(&program.rules[candidate.representative].key);
                let key = key_text(event, parts, &mut self.key_buffer);
                let hash = FixedState::default().hash_one(key.unwrap_or_default().as_bytes());
                // This scales the hash to the count without a division.
                (((hash >> 32) * self.partitions) >> 32) as usize
            }
        }
    }

    /// The rules whose keys are spread over the partitions.
    pub fn split_rules(&self) -> impl Iterator<Item = RuleId> {
        RuleId::all()
            .zip(&self.placements)
            .filter(|(_, placement)| **placement == Placement::ByKey)
            .map(|(rule, _)| rule)
    }

    pub fn has_state_in(&self, rule: RuleId, partition: usize) -> bool {
        [Placement::ByKey, Placement::Whole(partition as u32)].contains(&self.placements[rule])
    }
}

fn needs_one_engine(program: &Program) -> bool {
    let overflow = program.schema.type_id(OVERFLOW);
    let reads_overflow = overflow != TypeId::OTHER && program.dispatch.is_read(overflow);
    // One event can complete any number of such a rule's matches, and a partition would have to hold them all.
    let can_flood = |(rule, rule_program): (&Rule, &RuleProgram)| {
        rule_program.plan.deferred_search.is_some() && rule.report == Report::All
    };
    reads_overflow || program.rules.iter().zip(&program.rule_programs).any(can_flood)
}

/// A rule's keys affect each other only through its limit, and through what its look-behinds, suppressions and
/// periods remember. If an event adds at most one run, the partitions can be joined before the limit is reached.
fn keys_are_independent(rule: &Rule, rule_program: &RuleProgram) -> bool {
    rule.table_file().is_none()
        && rule.look_behinds.is_empty()
        && rule.suppress.is_none()
        && rule.period.is_none()
        && (rule.is_table()
            || rule_program.plan.deferred_search.is_some()
            || has_single_run(rule, &rule_program.automaton))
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

/// For each rule, the first of those that it is joined to by reading or being read. It is a union-find. Every
/// partition can look up a table from a file.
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
