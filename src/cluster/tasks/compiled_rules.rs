//! A rule set, compiled for a cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::fmt::temporal::DateTimeParser;

use super::wire_numbering::WireNumbering;
use super::{RuleSet, TaskError, placement};
use crate::codec::{DecodeOptions, DecodePlan};
use crate::compile::rule::Pattern;
use crate::compile::{CompileOptions, Program, RuleId, Tags};
use crate::engine::{Changes, Engine, EngineOptions, OVERFLOW, Snapshot};
use crate::event::{Path, Schema, TypeId};
use crate::optimisations::Optimisations;
use crate::pipeline::{LoadedRows, RowLoader};

pub struct CompiledRules {
    pub rule_set: RuleSet,
    pub checksum: u32,
    /// For the ingress. Its program says which rules an event concerns.
    pub plan: Arc<DecodePlan>,
    /// Only its pinned rules have a cascade. A detection shows the order tag of its first event.
    pub engine_program: Arc<Program>,
    /// What the rules themselves read.
    pub schema: Schema,
    pub numbering: WireNumbering,
    /// By rule.
    pub is_pinned: Vec<bool>,
    /// By rule.
    pub levels: Vec<u32>,
    pub level_count: usize,
    /// By rule: whether a timer can complete it.
    pub has_timer: Vec<bool>,
    pub file_rows: Vec<LoadedRows>,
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
        let is_pinned = placement::pinned(&program, &rule_set.pinned);
        let engine_program = compile(Tags::First)?.with_cascade_among(|rule| is_pinned[rule]);
        let file_rows =
            program.table_files().map(|(id, _)| load_rows(&program, id, rule_set)).collect::<Result<_, _>>()?;
        let schema = program.schema.clone();
        if schema.type_id(OVERFLOW) != TypeId::OTHER {
            return Err(TaskError::RulesReadOverflow);
        }
        // The ingress saves each held event as its type and its whole text, and decodes those again for new rules.
        program.schema.add_field(&Path::name("type"));
        program.schema.add_field(&Path::default());

        let levels = placement::levels(&program.rules, &is_pinned);
        let has_timer = program
            .rules
            .iter()
            .map(|rule| has_timer(&rule.pattern) || rule.table_plan().is_some_and(|plan| plan.within.is_some()))
            .collect();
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
            is_pinned,
            file_rows,
        })
    }

    pub fn engine_options(&self) -> EngineOptions {
        EngineOptions { max_attempts: self.rule_set.max_attempts, max_rows: self.rule_set.max_rows }
    }

    pub fn new_engine(&self) -> Engine {
        self.with_rows(Engine::new(Arc::clone(&self.engine_program), self.engine_options()))
    }

    pub fn restore_engine(&self, snapshot: &Snapshot) -> Result<(Engine, Changes), TaskError> {
        let (engine, changes) = Engine::restore(Arc::clone(&self.engine_program), self.engine_options(), snapshot)?;
        Ok((self.with_rows(engine), changes))
    }

    fn with_rows(&self, mut engine: Engine) -> Engine {
        self.file_rows.iter().for_each(|loaded| engine.set_rows(loaded.table, Arc::clone(&loaded.rows)));
        engine
    }

    pub fn pinned_names(&self) -> BTreeSet<&str> {
        let rules = self.engine_program.rules.iter().zip(&self.is_pinned);
        rules.filter(|(_, is_pinned)| **is_pinned).map(|(rule, _)| rule.name.as_str()).collect()
    }

    pub fn levels_by_name(&self) -> HashMap<&str, usize> {
        let rules = self.engine_program.rules.iter();
        rules.zip(&self.levels).map(|(rule, level)| (rule.name.as_str(), *level as usize)).collect()
    }
}

fn load_rows(program: &Program, table: RuleId, rule_set: &RuleSet) -> Result<LoadedRows, TaskError> {
    let name = &program.rules[table].name;
    let (_, bytes) =
        rule_set.table_files.iter().find(|(own, _)| own == name).ok_or(TaskError::InconsistentCheckpoint)?;
    let loaded = RowLoader::new(program, table, rule_set.max_rows).read_file(bytes, &DecodeOptions::default());
    loaded.map_err(|unreadable| TaskError::TableFile(name.clone(), unreadable.cause))
}

fn has_timer(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Wait(_)) || pattern.parts().any(has_timer)
}
