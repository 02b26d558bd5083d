//! Compiles a rule set once for all of a worker's tasks.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::compiled_rules::CompiledRules;
use super::{RuleSet, TaskError, placement};
use crate::compile::Edition;
use crate::compile::rule::Rule;
use crate::engine::Changes;
use crate::optimisations::Optimisations;

#[derive(Default)]
pub struct RuleCache {
    optimisations: Optimisations,
    /// Each is kept for as long as some task uses it.
    entries: Mutex<Vec<Weak<CompiledRules>>>,
}

impl RuleCache {
    pub fn new(optimisations: Optimisations) -> RuleCache {
        RuleCache { optimisations, entries: Mutex::default() }
    }

    pub(super) fn get(&self, rule_set: &RuleSet) -> Result<Arc<CompiledRules>, TaskError> {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|entry| entry.strong_count() > 0);
        if let Some(rules) = entries.iter().filter_map(Weak::upgrade).find(|rules| rules.rule_set == *rule_set) {
            return Ok(rules);
        }
        let rules = Arc::new(CompiledRules::new(rule_set, self.optimisations)?);
        entries.push(Arc::downgrade(&rules));
        Ok(rules)
    }

    /// Whether a cluster can run these rules.
    pub fn check(&self, rule_set: &RuleSet) -> Result<(), TaskError> {
        self.get(rule_set)?;
        Ok(())
    }

    /// `new`, with the versions that finish the attempts of `old`. `may_wait` is given a rule's name and, if it is
    /// earlier, its edition.
    pub fn with_versions(
        &self,
        old: &RuleSet,
        new: RuleSet,
        may_wait: impl Fn(&str, Option<Edition>) -> bool,
    ) -> Result<RuleSet, TaskError> {
        let old = self.get(old)?;
        let were_pinned = old.pinned_names();
        let new = RuleSet { pinned: were_pinned.iter().copied().map(String::from).collect(), ..new };
        let earlier =
            old.new_engine().save().versions_if(&self.get(&new)?.engine_program, may_wait).map_err(TaskError::Edit)?;
        let new = new.with_earlier(&earlier);
        let compiled = self.get(&new)?;
        let are_pinned = compiled.pinned_names();
        let moves = |rule: &&Rule| are_pinned.contains(&*rule.name) && !were_pinned.contains(&*rule.name);
        match old.engine_program.rules.iter().filter(moves).find(|rule| placement::has_state(rule)) {
            Some(rule) => Err(TaskError::RuleWouldMove(rule.name.clone())),
            None => Ok(new),
        }
    }

    /// What going from `old` to `new` does to each rule's state.
    pub fn changes(&self, old: &RuleSet, new: &RuleSet) -> Result<Changes, TaskError> {
        let snapshot = self.get(old)?.new_engine().save();
        Ok(self.get(new)?.restore_engine(&snapshot)?.1)
    }
}
