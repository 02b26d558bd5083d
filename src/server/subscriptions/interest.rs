//! Keeps track of the subscriptions that follow the log, to work out the broker's interest when someone asks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use super::filter::CompiledFilter;
use super::in_force::InForce;
use crate::broker::{
    Filter, Globs, Interest, Reservation, Term, terms_of_declarations, terms_of_filter, terms_of_rules,
};
use crate::codec::DecodePlan;
use crate::compile::Program;
use crate::server::tasks::lock;

/// How many kinds of asker have their answers kept.
const MAX_ANSWERS: usize = 16;
/// A line may have stalled, and not yet be known to be down.
const LONGEST_WAIT_FOR_LINKS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Interests {
    subscriptions: Mutex<BTreeMap<u64, Arc<Wanted>>>,
    /// It goes up as a subscription comes or goes.
    changes: watch::Sender<u64>,
    /// It stays locked while one is worked out, so that many askers cost no more than one.
    known: Mutex<Option<Known>>,
    pub in_force: InForce,
}

/// What one subscription wants. Its terms are found when they are first needed.
struct Wanted {
    source: Source,
    /// The linked broker that wants it, which is not to be asked for it in turn.
    neighbour: Option<Arc<str>>,
    terms: OnceLock<Vec<Term>>,
}

enum Source {
    Filter {
        filter: Arc<Filter>,
        condition: Option<String>,
        _memory: Arc<Reservation>,
    },
    /// A pattern's, or that of rules which are about to run.
    Program(Arc<Program>),
}

/// Its subscription counts for as long as this is kept.
pub struct InterestEntry {
    interests: Arc<Interests>,
    /// The count of changes with which it came.
    pub change: u64,
}

/// Which part of the interest an asker is told.
#[derive(Clone, PartialEq)]
pub struct InterestView {
    pub types: Globs,
    /// Otherwise it is told only the types.
    pub has_conditions: bool,
    /// What this linked broker wants is left out.
    pub except: Option<Arc<str>>,
    /// That of the subscriptions which want only detections, in place of all the others.
    pub of_detections: bool,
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
        match &compiled.pattern {
            Some(pattern) => self.add_program(&pattern.program),
            None => self.add_filter(&compiled.filter, compiled.spec.condition.clone(), &compiled.memory, None),
        }
    }

    pub fn add_program(self: &Arc<Self>, program: &Arc<Program>) -> InterestEntry {
        self.insert(Source::Program(Arc::clone(program)), None)
    }

    /// `condition` is the text of the filter's.
    pub fn add_filter(
        self: &Arc<Self>,
        filter: &Arc<Filter>,
        condition: Option<String>,
        memory: &Arc<Reservation>,
        neighbour: Option<Arc<str>>,
    ) -> InterestEntry {
        self.insert(Source::Filter { filter: Arc::clone(filter), condition, _memory: Arc::clone(memory) }, neighbour)
    }

    fn insert(self: &Arc<Self>, source: Source, neighbour: Option<Arc<str>>) -> InterestEntry {
        let mut subscriptions = lock(&self.subscriptions);
        self.changes.send_modify(|changes| *changes += 1);
        let change = *self.changes.borrow();
        subscriptions.insert(change, Arc::new(Wanted { source, neighbour, terms: OnceLock::new() }));
        InterestEntry { interests: Arc::clone(self), change }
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
        let wanted: Vec<Arc<Wanted>> = subscriptions.values().filter(|wanted| wanted.is_in(view)).cloned().collect();
        drop(subscriptions);
        let mut terms = Vec::from_iter(wanted.iter().flat_map(|wanted| wanted.terms()).cloned());
        if !view.of_detections {
            terms.extend_from_slice(&known.of_rules);
            terms.extend(terms_of_declarations(&plan.program, &terms));
        }
        if !view.types.is_all() || !view.has_conditions {
            terms = terms.iter().filter_map(|term| term.limited_to(&view.types, view.has_conditions)).collect();
        }
        let interest = Arc::new(Interest::of(terms));
        known.answers.push((view.clone(), Arc::clone(&interest)));
        interest
    }
}

/// Whether `new` rules may take events that the `running` ones do not ask for. This blocks.
pub fn wants_more(new: &Program, running: &Program) -> bool {
    let of_running = terms_of_program(running);
    Interest::of([of_running.clone(), terms_of_program(new)].concat()) != Interest::of(of_running)
}

fn terms_of_program(program: &Program) -> Vec<Term> {
    let mut terms = terms_of_rules(program);
    terms.extend(terms_of_declarations(program, &terms));
    terms
}

impl Wanted {
    fn terms(&self) -> &[Term] {
        self.terms.get_or_init(|| match &self.source {
            Source::Filter { filter, condition, .. } => terms_of_filter(filter, condition.as_deref()),
            Source::Program(program) => terms_of_program(program),
        })
    }

    fn is_in(&self, view: &InterestView) -> bool {
        let is_of_detections = matches!(&self.source, Source::Filter { filter, .. } if filter.takes_only_detections());
        is_of_detections == view.of_detections && (view.except.is_none() || self.neighbour != view.except)
    }
}

impl InterestEntry {
    /// Whether every linked broker that can be reached sends what it wants. `None` if this one takes from no other.
    pub fn is_in_force(&self) -> Option<bool> {
        let in_force = &self.interests.in_force;
        in_force.has_upstream().then(|| in_force.has(self.change))
    }

    /// The same, after waiting a while for it to be so.
    pub async fn await_in_force(&self) -> Option<bool> {
        if self.is_in_force() == Some(false) {
            _ = timeout(LONGEST_WAIT_FOR_LINKS, self.interests.in_force.wait_for(self.change, None)).await;
        }
        self.is_in_force()
    }
}

impl Drop for InterestEntry {
    fn drop(&mut self) {
        let mut subscriptions = lock(&self.interests.subscriptions);
        subscriptions.remove(&self.change);
        self.interests.changes.send_modify(|changes| *changes += 1);
    }
}
