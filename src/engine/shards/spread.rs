//! Which shard has the state that an event concerns.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::compile::plan::never_forks;
use crate::compile::rule::{Report, Rule};
use crate::compile::{Concern, Machine, Program, RuleId};
use crate::engine::OVERFLOW;
use crate::engine::keys::key_of;
use crate::event::{Event, TypeId};

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    /// The hash of each key picks its shard.
    ByKey,
    /// The whole rule is here, with the rest of its cascade.
    Shard(u32),
}

pub struct Spread {
    /// By rule.
    pub homes: Vec<Home>,
    shards: u64,
    key_room: String,
}

impl Spread {
    /// `None` if the program cannot keep two shards busy, or has to see all of itself at once.
    pub fn new(program: &Program, shards: usize) -> Option<Spread> {
        let overflow = program.schema.type_id(OVERFLOW);
        let rules = || program.rules.iter().zip(&program.machines);
        // One event can complete any number of these, and a shard would have to hold them all.
        let floods = |(rule, machine): (&Rule, &Machine)| machine.plan.deferral.is_some() && rule.report == Report::All;
        if shards < 2 || rules().any(floods) || (overflow != TypeId::OTHER && program.dispatch.is_read(overflow)) {
            return None;
        }
        let cascades = cascades(&program.rules);
        let mut sizes = vec![0; cascades.len()];
        cascades.iter().for_each(|&cascade| sizes[cascade] += 1);
        let mut whole = HashMap::default();
        let home = |((rule, machine), &cascade): (_, &usize)| {
            if sizes[cascade] == 1 && keys_are_independent(rule, machine) {
                return Home::ByKey;
            }
            let next = (whole.len() % shards) as u32;
            Home::Shard(*whole.entry(cascade).or_insert(next))
        };
        let homes: Vec<Home> = rules().zip(&cascades).map(home).collect();
        let is_spread = homes.iter().any(|home| *home != Home::Shard(0));
        is_spread.then_some(Spread { homes, shards: shards as u64, key_room: String::new() })
    }

    #[inline]
    pub fn shard_of(&mut self, event: &Event<'_>, concern: Concern, program: &Program) -> usize {
        match self.homes[concern.rule as usize] {
            Home::Shard(shard) => shard as usize,
            Home::ByKey => {
                let key = key_of(event, &program.rules[concern.acts_as as usize].key, &mut self.key_room);
                let hash = FixedState::default().hash_one(key.map_or("", |(text, _)| text).as_bytes());
                (((hash >> 32) * self.shards) >> 32) as usize
            }
        }
    }

    pub fn split_rules(&self) -> impl Iterator<Item = RuleId> {
        (0..).zip(&self.homes).filter(|(_, home)| **home == Home::ByKey).map(|(rule, _)| rule)
    }
}

/// A rule's keys meet only in its limit, and in the sweeps of what it remembers. If its state grows by no
/// more than one attempt an event, it can be made whole again before the limit is reached.
fn keys_are_independent(rule: &Rule, machine: &Machine) -> bool {
    !rule.key.is_empty()
        && rule.look_behinds.is_empty()
        && rule.suppress.is_none()
        && (machine.plan.deferral.is_some() || never_forks(rule, &machine.automaton))
}

/// For each rule, the first of those that it is joined to by reading or being read.
fn cascades(rules: &[Rule]) -> Vec<usize> {
    fn root(parents: &mut [usize], mut rule: usize) -> usize {
        while parents[rule] != rule {
            parents[rule] = parents[parents[rule]];
            rule = parents[rule];
        }
        rule
    }
    let makers: HashMap<TypeId, usize> = rules.iter().enumerate().map(|(id, rule)| (rule.kind, id)).collect();
    let mut parents: Vec<usize> = (0..rules.len()).collect();
    for (reader, rule) in rules.iter().enumerate() {
        for kind in rule.atoms.iter().filter_map(|atom| atom.kind).filter(|kind| *kind != TypeId::OTHER) {
            if let Some(&maker) = makers.get(&kind) {
                let (a, b) = (root(&mut parents, maker), root(&mut parents, reader));
                parents[a.max(b)] = a.min(b);
            }
        }
    }
    (0..rules.len()).map(|rule| root(&mut parents, rule)).collect()
}
