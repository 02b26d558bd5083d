//! One alternative of an interest: tests that an event has to pass, all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::choice::Choice;
use crate::broker::access::globs::Globs;

pub(super) const TYPE: &str = "type";

/// Fields are named as a condition spells them. Leaving out any test only widens it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Term {
    pub(super) fields: BTreeMap<String, Choice>,
    pub(super) others: BTreeSet<OtherTest>,
}

/// A test that no [`Choice`] can stand for, such as `message matches /x/`. It covers only one that is spelt the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OtherTest {
    pub text: String,
    pub fields: BTreeSet<String>,
}

impl Term {
    pub(super) fn of_field(field: &str, choice: Choice) -> Term {
        Term { fields: [(field.into(), choice)].into(), others: BTreeSet::new() }
    }

    pub(super) fn types(&self) -> Option<&Choice> {
        self.fields.get(TYPE).filter(|types| types.is_said_by_globs())
    }

    pub(super) fn accepts_all(&self) -> bool {
        self.fields.is_empty() && self.others.is_empty()
    }

    pub(super) fn tests_only_type(&self) -> bool {
        self.others.is_empty() && self.fields.keys().all(|field| field == TYPE)
    }

    /// `None` if no event can pass both.
    pub(super) fn and(&self, other: &Term) -> Option<Term> {
        let mut both = self.clone();
        both.others.extend(other.others.iter().cloned());
        for (field, choice) in &other.fields {
            let choice = self.fields.get(field).map_or_else(|| choice.clone(), |own| own.and(choice));
            if choice.is_empty() {
                return None;
            }
            both.fields.insert(field.clone(), choice);
        }
        Some(both)
    }

    /// True only if it accepts every event that `other` does.
    pub(super) fn covers(&self, other: &Term) -> bool {
        self.fields.iter().all(|(field, choice)| other.fields.get(field).is_some_and(|theirs| choice.covers(theirs)))
            && self.others.is_subset(&other.others)
    }

    /// Those of the types that `permitted` may allow, without any other test unless it `keeps_tests`.
    pub fn limited_to(&self, permitted: &Globs, keeps_tests: bool) -> Option<Term> {
        let mut limited = if keeps_tests { self.clone() } else { Term::default() };
        limited.fields.remove(TYPE);
        let Some(types) = self.types() else { return Some(limited) };
        let mut allowed = Choice::default();
        for glob in types.globs().filter(|glob| permitted.may_overlap(glob)) {
            allowed.add(choice_of_glob(&glob));
        }
        allowed.tidy();
        Term::of_field(TYPE, allowed.clone()).and(&limited).filter(|_| !allowed.is_empty())
    }
}

pub(super) fn choice_of_glob(glob: &str) -> Choice {
    if glob.contains(['*', '?']) { Choice::of_pattern(glob) } else { Choice::of_text(glob) }
}

impl fmt::Display for Term {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (types, fields): (Vec<_>, Vec<_>) = self.fields.iter().partition(|(field, _)| *field == TYPE);
        let choices = types.into_iter().chain(fields).map(|(field, choice)| choice.to_condition(field));
        let tests: Vec<String> = choices.chain(self.others.iter().map(|other| format!("({})", other.text))).collect();
        out.write_str(&tests.join(" and "))
    }
}
