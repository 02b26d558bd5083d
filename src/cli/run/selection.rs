//! Which of a run's detections go to a `--to` or to an action.

use std::sync::Arc;

use crate::actions::Trigger;
use crate::broker::{Overrun, Reader};
use crate::cli::failure::Failure;
use crate::cli::terminal::{self, Level};
use crate::codec::JsonEvent;
use crate::compile::expr::wildcard;
use crate::compile::rule::Rule;
use crate::compile::{Program, RuleId};
use crate::connectors::Address;
use crate::event::Nanos;

pub enum Selection {
    /// The address's `only=`, and the run's `--only`.
    Address {
        name: String,
        own: Vec<String>,
        of_run: Vec<String>,
    },
    Action(Trigger),
}

/// A selection, for one set of rules.
pub struct Chooser {
    /// By rule, its name if it is wanted.
    wanted: Vec<Option<String>>,
    /// It tests the action's `where`, if there is one.
    condition: Option<Reader>,
}

impl Selection {
    pub fn of_address(address: &Address, only: &[String]) -> Selection {
        let own = address.option("only").unwrap_or("*").split(',').map(String::from).collect();
        Selection::Address { name: address.to_string(), own, of_run: only.to_vec() }
    }

    pub fn chooser(&self, program: &Program) -> Result<Chooser, Failure> {
        let names_where = |is_wanted: &dyn Fn(&Rule) -> bool| {
            program.rules.iter().map(|rule| is_wanted(rule).then(|| rule.name.clone())).collect()
        };
        match self {
            Selection::Address { name, own, of_run } => {
                if let Some(glob) =
                    own.iter().find(|glob| !program.rules.iter().any(|it| wildcard::fits(&it.name, glob)))
                {
                    return Err(Failure::usage(format!("{name}: only=`{glob}` fits no rule")));
                }
                let fits = |rule: &Rule, globs: &[String]| globs.iter().any(|glob| wildcard::fits(&rule.name, glob));
                let is_wanted =
                    |rule: &Rule| !rule.private && fits(rule, own) && (of_run.is_empty() || fits(rule, of_run));
                Ok(Chooser { wanted: names_where(&is_wanted), condition: None })
            }
            Selection::Action(trigger) => {
                if let Some(mismatch) = trigger.mismatches(program, false).first() {
                    return Err(Failure::usage(mismatch));
                }
                let filter = trigger.filter(program).map_err(Failure::usage)?;
                if let Some(table) = filter.tables_looked_up().first() {
                    let cause =
                        format!("only `serve` can look up `{table}` in the `where` of the action `{}`", trigger.name);
                    return Err(Failure::usage(cause).help("put that test in the rule"));
                }
                let condition = trigger.condition.is_some().then(|| Reader::new(Arc::new(filter), 0));
                Ok(Chooser { wanted: names_where(&|rule| trigger.is_for(rule)), condition })
            }
        }
    }
}

impl Chooser {
    /// The detection's JSON, if it is wanted.
    pub fn choose(&mut self, rule: RuleId, began: Nanos, time: Nanos, json: impl FnOnce() -> String) -> Option<String> {
        let name = self.wanted[rule].as_ref()?;
        let json = json();
        let Some(condition) = &mut self.condition else { return Some(json) };
        let holds = condition.satisfies(&JsonEvent { name, began, time, json: &json }, &mut 0);
        let warn = |_: &Overrun| {
            let cause = format!("an action's `where` takes too much work for a `{name}`, which is left out");
            terminal::say(Level::Warning, &cause, "put that test in the rule");
        };
        holds.inspect_err(warn).unwrap_or(false).then_some(json)
    }
}
