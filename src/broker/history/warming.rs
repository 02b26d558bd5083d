//! Builds from the log the state that new rules would have if they had always been running.

use std::sync::Arc;

use foldhash::HashMap;

use super::replayer::Replayer;
use crate::broker::matching::broker::NamedRows;
use crate::compile::history::{Histories, History};
use crate::compile::rule::{LookBehind, Rule};
use crate::compile::{Program, RuleId, fingerprint, look_behind_fingerprint};
use crate::engine::{Adopted, Engine, EngineOptions, Snapshot, SnapshotError};
use crate::event::Nanos;

/// A rule or a table that an edit leaves without some state that it needs.
#[derive(Clone)]
pub struct ColdRule {
    id: RuleId,
    pub name: String,
    part: Adopted,
    pub history: History,
}

/// Those of `new` that `running` leaves cold: new rules, new or changed tables, and new look-behinds.
pub fn cold_rules(new: &Program, running: &Program) -> Vec<ColdRule> {
    let histories = Histories::new(new);
    let by_name: HashMap<&str, &Rule> = running.current_rules().map(|rule| (&*rule.name, rule)).collect();
    let mut cold = Vec::new();
    for (id, rule) in RuleId::all().zip(&new.rules) {
        let (part, history) = match by_name.get(&*rule.name) {
            Some(old) if fingerprint(old, &running.schema) == fingerprint(rule, &new.schema) => continue,
            // Its attempts finish as they began, and only new events begin others.
            Some(old) if !old.is_table() && !rule.is_table() => {
                let is_new = |behind: &&LookBehind| {
                    let wanted = look_behind_fingerprint(rule, behind, &new.schema);
                    old.look_behinds.iter().all(|had| look_behind_fingerprint(old, had, &running.schema) != wanted)
                };
                let of_each = rule.look_behinds.iter().filter(is_new).map(|behind| {
                    let read = rule.atoms[behind.atom].kind.into_iter().chain(rule.looked_up.iter().copied());
                    History::of_look_behind(behind).plus(histories.of(read))
                });
                (Adopted::LookBehinds, of_each.fold(History::default(), History::max))
            }
            _ if History::of_rule(rule) == History::default() => continue,
            _ => (Adopted::Everything, histories.of([rule.kind])),
        };
        if history != History::default() {
            cold.push(ColdRule { id, name: rule.name.clone(), part, history });
        }
    }
    cold
}

/// The cold rules and those that feed them, in an engine of their own whose detections go nowhere.
pub struct Warming {
    cold: Vec<ColdRule>,
    pub replayer: Replayer<()>,
}

/// What a [`Warming`] has built.
pub struct WarmState {
    cold: Vec<ColdRule>,
    snapshot: Snapshot,
}

impl Warming {
    pub fn new(
        cold: Vec<ColdRule>,
        new: &Arc<Program>,
        running: &Program,
        options: EngineOptions,
        rows: NamedRows,
    ) -> Self {
        let ids: Vec<RuleId> = cold.iter().map(|rule| rule.id).collect();
        let program = new.subprogram_for(&ids).map_or_else(|| Arc::clone(new), Arc::new);
        let mut replayer = Replayer::new(&program, running, options, rows, ());
        // A new table's rows become changes as the rules are swapped, and must not do so twice.
        let is_new = |table: &RuleId| running.tables().all(|(_, old)| old.name != program.rules[*table].name);
        replayer.quiet_tables = program.table_files().map(|(table, _)| table).filter(is_new).collect();
        Warming { cold, replayer }
    }

    /// It has had every event that the broker's rules have had, and `clock` is the broker's.
    pub fn finish(mut self, clock: Option<Nanos>) -> WarmState {
        if let Some(clock) = clock {
            self.replayer.finish_at(clock);
        }
        WarmState { cold: self.cold, snapshot: self.replayer.stage.save() }
    }
}

impl WarmState {
    pub(in crate::broker) fn give_to(self, engine: &mut Engine) -> Result<(), SnapshotError> {
        engine.adopt(self.snapshot, &self.cold.iter().map(|rule| (&*rule.name, rule.part)).collect())
    }
}
