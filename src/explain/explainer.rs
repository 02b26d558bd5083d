//! The engine's observer. It passes the notes about the rules and keys in focus to each rule's record.

use std::cell::RefCell;
use std::sync::Arc;

use super::describe::describe;
use super::focus::Focus;
use super::record::RuleRecord;
use super::report::Explanation;
use super::steps::{Step, steps_of};
use super::wording::Wording;
use crate::compile::{Program, RuleId};
use crate::engine::{Context, Note, Observer, key_parts};
use crate::event::Path;

pub struct Explainer {
    program: Arc<Program>,
    focus: Focus,
    /// By rule. `None` for a rule that is not in focus.
    rules: RefCell<Vec<Option<ObservedRule>>>,
}

struct ObservedRule {
    steps: Vec<Step>,
    record: RuleRecord,
}

impl Explainer {
    pub fn new(program: Arc<Program>, focus: Focus) -> Explainer {
        let mut rules = Vec::new();
        for (id, rule) in RuleId::all().zip(&program.rules) {
            if focus.rule.is_none_or(|only| only == id) && !rule.is_table() {
                rules.push(Some(ObservedRule { steps: steps_of(rule), record: RuleRecord::default() }));
            } else {
                rules.push(None);
            }
        }
        Explainer { program, focus, rules: RefCell::new(rules) }
    }

    pub(super) fn finish(self, inputs: &[String]) -> Explanation {
        let mut rules = Vec::new();
        for (id, observed) in RuleId::all().zip(self.rules.into_inner()) {
            let Some(ObservedRule { steps, mut record }) = observed else { continue };
            let words = Wording::new(&self.program, id, &steps);
            record.close_all(words);
            rules.push(describe(&record, words, &self.program.schema, &self.focus, inputs));
        }
        Explanation { rules, for_key: self.focus.key.is_some(), warnings: Vec::new() }
    }
}

impl Observer for Explainer {
    fn note(&self, context: &Context<'_>, note: Note<'_>) {
        let mut rules = self.rules.borrow_mut();
        let Some(ObservedRule { steps, record }) = &mut rules[context.rule] else { return };
        let words = Wording::new(&self.program, context.rule, steps);
        record.move_to(context, words);

        let is_new_event = matches!(note, Note::Seen);
        // An event with no key may have been meant for the key in focus.
        if let Some(asked) = &self.focus.key
            && !matches!(note, Note::Keyless)
            && !is_same_key(context.key, asked, words.key_names())
        {
            if is_new_event {
                record.add_other_key(context.key, words);
            }
            return;
        }
        let most_stories = if self.focus.key.is_some() { 1 } else { self.focus.sample_keys };
        if is_new_event && record.stories.len() < most_stories {
            record.begin_story(context.key, &self.focus);
        }
        record.add_note(context, note, words);
    }
}

/// Whether a key's text is the one that the user typed. That may have `name=` before each value.
fn is_same_key(key: &str, typed: &str, names: &[Path]) -> bool {
    let mut rest = typed;
    for (index, (name, part)) in names.iter().zip(key_parts(key, names.len())).enumerate() {
        if index > 0 {
            let Some(after_comma) = rest.strip_prefix(',') else { return false };
            rest = after_comma;
        }
        let part = part.identity();
        let after_named = match rest.split_once('=') {
            Some((before, value)) if before == name.to_string() => value.strip_prefix(&*part),
            _ => None,
        };
        let Some(after_part) = after_named.or_else(|| rest.strip_prefix(&*part)) else { return false };
        rest = after_part;
    }
    rest.is_empty()
}
