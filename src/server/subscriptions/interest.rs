//! Keeps track of the subscriptions that follow the log, to work out the broker's interest when someone asks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::watch;

use super::filter::CompiledFilter;
use crate::broker::{Filter, Globs, Interest, Term, terms_of_declarations, terms_of_filter, terms_of_rules};
use crate::codec::DecodePlan;
use crate::compile::Program;
use crate::server::tasks::lock;

/// How many kinds of token have their answers kept.
const MAX_ANSWERS: usize = 16;

#[derive(Default)]
pub struct Interests {
    subscriptions: Mutex<BTreeMap<u64, Arc<Wanted>>>,
    /// It goes up as a subscription comes or goes.
    changes: watch::Sender<u64>,
    /// It stays locked while one is worked out, so that many askers cost no more than one.
    known: Mutex<Option<Known>>,
}

/// What one subscription wants. Its terms are found when they are first needed.
struct Wanted {
    filter: Arc<Filter>,
    condition: Option<String>,
    pattern: Option<Arc<Program>>,
    terms: OnceLock<Vec<Term>>,
}

/// Its subscription counts for as long as this is kept.
pub struct InterestEntry {
    interests: Arc<Interests>,
    number: u64,
}

/// How much of the interest a token may learn.
#[derive(Clone, PartialEq)]
pub struct InterestView {
    pub types: Globs,
    /// Otherwise it is told only the types.
    pub has_conditions: bool,
}

struct Known {
    plan: Arc<DecodePlan>,
    of_rules: Vec<Term>,
    /// The count of changes that the answers are of.
    changes: u64,
    answers: Vec<(InterestView, Arc<Interest>)>,
}

impl Interests {
    pub(super) fn add(self: &Arc<Self>, compiled: &CompiledFilter) -> InterestEntry {
        let wanted = Wanted {
            filter: Arc::clone(&compiled.filter),
            condition: compiled.spec.condition.clone(),
            pattern: compiled.pattern.as_ref().map(|pattern| Arc::clone(&pattern.program)),
            terms: OnceLock::new(),
        };
        let mut subscriptions = lock(&self.subscriptions);
        self.changes.send_modify(|changes| *changes += 1);
        let number = *self.changes.borrow();
        subscriptions.insert(number, Arc::new(wanted));
        InterestEntry { interests: Arc::clone(self), number }
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    /// That of the rules of `plan`, and of the subscriptions. This blocks.
    pub fn interest(&self, plan: &Arc<DecodePlan>, view: &InterestView) -> Arc<Interest> {
        let mut known = lock(&self.known);
        known.take_if(|known| !Arc::ptr_eq(&known.plan, plan));
        let known = known.get_or_insert_with(|| Known {
            plan: Arc::clone(plan),
            of_rules: terms_of_rules(&plan.program),
            changes: 0,
            answers: Vec::new(),
        });
        // Under this lock, the count is that of just these subscriptions.
        let subscriptions = lock(&self.subscriptions);
        let changes = *self.changes.borrow();
        if known.changes != changes || known.answers.len() > MAX_ANSWERS {
            (known.changes, known.answers) = (changes, Vec::new());
        }
        if let Some((_, interest)) = known.answers.iter().find(|(other, _)| other == view) {
            return Arc::clone(interest);
        }
        let wanted: Vec<Arc<Wanted>> = subscriptions.values().cloned().collect();
        drop(subscriptions);
        let mut terms = known.of_rules.clone();
        terms.extend(wanted.iter().flat_map(|wanted| wanted.terms()).cloned());
        terms.extend(terms_of_declarations(&plan.program, &terms));
        let shown = terms.iter().filter_map(|term| term.limited_to(&view.types, view.has_conditions));
        let interest = Arc::new(Interest::of(shown.collect()));
        known.answers.push((view.clone(), Arc::clone(&interest)));
        interest
    }
}

impl Wanted {
    fn terms(&self) -> &[Term] {
        self.terms.get_or_init(|| match &self.pattern {
            Some(program) => terms_of_rules(program),
            None => terms_of_filter(&self.filter, self.condition.as_deref()),
        })
    }
}

impl Drop for InterestEntry {
    fn drop(&mut self) {
        let mut subscriptions = lock(&self.interests.subscriptions);
        subscriptions.remove(&self.number);
        self.interests.changes.send_modify(|changes| *changes += 1);
    }
}
