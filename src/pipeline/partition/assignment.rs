//! Which partition has the state that an event concerns.
//!
//! Its hash never outlives the process. A cluster stores its assignment, and so has a hash of its own.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::splitting::{Splitting, needs_one_engine};
use crate::compile::rule::KeyPart;
use crate::compile::{Candidate, Program, RuleId};
use crate::engine::key_text;
use crate::event::Event;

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
    /// Some rule with a look-behind is split by key.
    pub splits_look_behinds: bool,
    key_buffer: String,
}

impl Assignment {
    /// `None` if the program cannot keep two partitions busy, or has to run in one engine.
    pub fn new(program: &Program, partitions: usize) -> Option<Assignment> {
        if partitions < 2 || needs_one_engine(program) {
            return None;
        }
        let Splitting { cascades, is_split, lookup_keys } = Splitting::of(program);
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
        let mut rules = program.rules.iter().zip(&placements);
        let splits_look_behinds =
            rules.any(|(rule, place)| *place == Placement::ByKey && !rule.look_behinds.is_empty());
        let partitions = partitions as u64;
        Some(Assignment { placements, lookup_keys, partitions, splits_look_behinds, key_buffer: String::new() })
    }

    #[inline]
    pub fn partition_of(&mut self, event: &Event<'_>, candidate: Candidate, program: &Program) -> usize {
        match self.placements[candidate.rule] {
            Placement::Whole(partition) => partition as usize,
            Placement::ByKey => {
                let parts = self.lookup_keys[candidate.rule].as_ref();
                let parts = parts.unwrap_or(&program.rules[candidate.representative].key);
                spread(key_text(event, parts, &mut self.key_buffer).unwrap_or_default(), self.partitions)
            }
        }
    }

    /// For the key with this text.
    pub fn partition_of_key(&self, rule: RuleId, key: &str) -> usize {
        match self.placements[rule] {
            Placement::Whole(partition) => partition as usize,
            Placement::ByKey => spread(key, self.partitions),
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

#[inline]
fn spread(key: &str, partitions: u64) -> usize {
    let hash = FixedState::default().hash_one(key.as_bytes());
    // This scales the hash to the count without a division.
    (((hash >> 32) * partitions) >> 32) as usize
}
