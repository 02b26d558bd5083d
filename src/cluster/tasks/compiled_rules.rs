//! A rule set, compiled for a cluster.
//!
//! A rule's *level* is 0 if it reads no other rule, and else one more than the deepest that it reads. Each level has
//! its own engine, because a derived event may belong to another partition than the one that made it.

use std::sync::Arc;

use foldhash::HashMap;
use jiff::fmt::temporal::DateTimeParser;

use super::wire_numbering::WireNumbering;
use super::{RuleSet, TaskError};
use crate::codec::{DecodeOptions, DecodePlan};
use crate::compile::rule::{Pattern, Rule};
use crate::compile::{CompileOptions, Program, Tags};
use crate::engine::{Changes, Engine, EngineOptions, OVERFLOW, Snapshot};
use crate::event::{Path, Schema, TypeId};
use crate::optimisations::Optimisations;

pub struct CompiledRules {
    pub rule_set: RuleSet,
    pub checksum: u32,
    /// For the ingress. Its program says which rules an event concerns.
    pub plan: Arc<DecodePlan>,
    /// It has no cascade. A detection shows the order tag of its first event.
    pub engine_program: Arc<Program>,
    /// What the rules themselves read.
    pub schema: Schema,
    pub numbering: WireNumbering,
    /// By rule.
    pub levels: Vec<u32>,
    pub level_count: usize,
    /// By rule: whether a timer can complete it.
    pub has_timer: Vec<bool>,
}

impl CompiledRules {
    pub fn new(rule_set: &RuleSet, optimisations: Optimisations) -> Result<CompiledRules, TaskError> {
        let compile = |tags| {
            let options = CompileOptions { tags, optimisations, ..CompileOptions::default() };
            let program = Program::new(rule_set.sources(), &options);
            let earlier = rule_set.earlier();
            let program = if earlier.is_empty() { program } else { program.and_then(|it| it.with_earlier(&earlier)) };
            program.map_err(|_| TaskError::RulesDoNotCompile)
        };
        let mut program = compile(Tags::None)?;
        let engine_program = compile(Tags::First)?.without_cascade();
        let schema = program.schema.clone();
        if schema.type_id(OVERFLOW) != TypeId::OTHER {
            return Err(TaskError::RulesReadOverflow);
        }
        // The ingress saves each held event as its type and its whole text, and decodes those again for new rules.
        program.schema.add_field(&Path::name("type"));
        program.schema.add_field(&Path::default());

        let levels = levels(&program.rules);
        let has_timer = program.rules.iter().map(|rule| has_timer(&rule.pattern)).collect();
        let parse_zone = |name: &String| {
            DateTimeParser::new().parse_time_zone(name).map_err(|_| TaskError::UnknownZone(name.clone()))
        };
        let local_zone = rule_set.local_zone.as_ref().map(parse_zone).transpose()?;
        let plan = DecodePlan::new(Arc::new(program), DecodeOptions { local_zone, ..rule_set.clock.decode_options() });
        Ok(CompiledRules {
            rule_set: rule_set.clone(),
            checksum: rule_set.checksum(),
            plan: Arc::new(plan.map_err(TaskError::InputSettings)?),
            engine_program: Arc::new(engine_program),
            numbering: WireNumbering::new(&schema),
            schema,
            level_count: levels.iter().max().map_or(1, |deepest| *deepest as usize + 1),
            levels,
            has_timer,
        })
    }

    pub fn engine_options(&self) -> EngineOptions {
        EngineOptions { max_attempts: self.rule_set.max_attempts }
    }

    pub fn new_engine(&self) -> Engine {
        Engine::new(Arc::clone(&self.engine_program), self.engine_options())
    }

    pub fn restore_engine(&self, snapshot: &Snapshot) -> Result<(Engine, Changes), TaskError> {
        Ok(Engine::restore(Arc::clone(&self.engine_program), self.engine_options(), snapshot)?)
    }

    pub fn levels_by_name(&self) -> HashMap<&str, usize> {
        let rules = self.engine_program.rules.iter();
        rules.zip(&self.levels).map(|(rule, level)| (rule.name.as_str(), *level as usize)).collect()
    }
}

/// `rules` is in running order, so each comes after those that it reads. A rule's versions share state, and so a level.
fn levels(rules: &[Rule]) -> Vec<u32> {
    let mut level_by_type: HashMap<TypeId, u32> = HashMap::default();
    for rule in rules {
        let levels_read = rule.atoms.iter().filter_map(|atom| level_by_type.get(&atom.kind?));
        let level = levels_read.max().map_or(0, |deepest| deepest + 1);
        let of_versions = level_by_type.entry(rule.kind).or_default();
        *of_versions = level.max(*of_versions);
    }
    rules.iter().map(|rule| level_by_type[&rule.kind]).collect()
}

fn has_timer(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Wait(_)) || pattern.parts().any(has_timer)
}
