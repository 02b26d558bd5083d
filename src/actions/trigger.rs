//! Which events an action is for, and whether the rules can give it those.

use std::collections::BTreeSet;

use crate::broker::{Classes, ConditionError, Filter, Globs, Viewer};
use crate::compile::Program;
use crate::compile::expr::{RegexMemory, wildcard};
use crate::compile::rule::Rule;
use crate::compile::table::OtherTables;
use crate::event::{Path, TypeId};
use crate::syntax::{did_you_mean, quote};

#[derive(Clone)]
pub struct Trigger {
    pub name: String,
    pub on: Globs,
    pub condition: Option<String>,
    /// Those that its templates name.
    pub fields: BTreeSet<String>,
}

impl Trigger {
    pub fn filter(&self, program: &Program) -> Result<Filter, ConditionError> {
        let filter = Filter::of_types(self.on.clone(), Viewer::unlimited(), Classes::DetectionsAndNamed);
        let tables = OtherTables { shapes: program.table_shapes(), may_have_changed: false };
        match &self.condition {
            Some(condition) => filter.with_condition(condition, &tables, &mut RegexMemory::default()),
            None => Ok(filter),
        }
    }

    pub fn is_for(&self, rule: &Rule) -> bool {
        !rule.private && self.on.select(&rule.name)
    }

    /// What it names that these rules will never give it, each with any remedy. Links can bring any type.
    pub fn mismatches(&self, program: &Program, has_links: bool) -> Vec<String> {
        let unknown_types = self.on.iter().filter(|_| !has_links).filter_map(|glob| check_glob(glob, program));
        let mut mismatches: Vec<String> = unknown_types.collect();
        // Only the fields of detections are known.
        if self.on.iter().all(|glob| fits_a_rule(glob, program)) {
            mismatches.extend(self.unknown_fields(program));
        }
        mismatches.iter().map(|cause| format!("the action {} {cause}", quote(&self.name))).collect()
    }

    fn unknown_fields(&self, program: &Program) -> Vec<String> {
        let fields = program.detection_fields(program.current_rules().filter(|rule| self.is_for(rule)));
        let mut named = self.fields.clone();
        named
            .extend(self.filter(program).iter().flat_map(Filter::paths).filter_map(Path::first_name).map(String::from));
        let describe = |name: &String| {
            let help = did_you_mean(name, fields.names());
            let help = help.unwrap_or_else(|| "add it to the rule's `emit`".into());
            format!("reads {}, which its detections do not have; {help}", quote(name))
        };
        named.iter().filter(|name| !fields.has(name)).map(describe).collect()
    }
}

fn public_rules(program: &Program) -> impl Iterator<Item = &str> {
    program.current_rules().filter(|rule| !rule.private).map(|rule| rule.name.as_str())
}

fn fits_a_rule(glob: &str, program: &Program) -> bool {
    public_rules(program).any(|name| wildcard::fits(name, glob))
}

fn check_glob(glob: &str, program: &Program) -> Option<String> {
    let is_private = program.current_rules().any(|rule| rule.name == glob && rule.private && !rule.is_table());
    if is_private {
        return Some(format!("is on {}, whose detections are private", quote(glob)));
    }
    if glob.starts_with("sys.") || fits_a_rule(glob, program) || program.schema.type_id(glob) != TypeId::OTHER {
        return None;
    }
    let help = did_you_mean(glob, public_rules(program));
    let help = help.unwrap_or_else(|| "to act on an input's events, write a rule that matches them".into());
    Some(format!("is on {}, which fits no rule; {help}", quote(glob)))
}
