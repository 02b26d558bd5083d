//! Facts about a rule that let the engine skip work. None of them changes what it detects.

mod deferral;
mod forks;
mod loops;

pub use deferral::{Atoms, Deferral};
pub use forks::never_forks;
pub use loops::{Amount, GaugeKind, Loop, LoopId, Screen};

use super::automaton::{Automaton, Layout, Leaf, State};
use super::expr::{Attribute, Expr, ExprKind, Subject};
use super::rule::{Atom, LabelId, Rule, Select};
use crate::event::{Comparison, FieldId, TypeId};
use crate::optimisations::{Optimisation, Optimisations};
use crate::syntax::Span;

#[derive(Debug)]
pub struct Plan {
    pub atoms: Vec<AtomPlan>,
    /// For each state, the earlier value by which its runs are indexed. Empty if none has one.
    pub probes: Vec<Option<Probe>>,
    /// For events of some types, the value with which they will probably use that index.
    pub probed: Vec<(Option<TypeId>, Expr)>,
    /// The fields to keep of an event that is taken.
    pub kept: Vec<FieldId>,
    pub loops: Vec<Loop>,
    pub deferral: Option<Deferral>,
    /// Two runs of one attempt can take the same events and come to the same state.
    pub ambiguous: bool,
    /// Some guard reads labels, so it matters which atom took an event.
    pub guards_read_labels: bool,
    /// A run with one way on can take its step where it lies. Under `select any` it also stays behind.
    pub steps_in_place: bool,
}

/// All that the engine needs of most atoms at most events, close together.
#[derive(Debug)]
pub struct AtomPlan {
    pub kind: Option<TypeId>,
    pub label: Option<LabelId>,
    pub has_condition: bool,
    /// `None` if the condition reads only the event under test.
    pub split: Option<Box<SplitCondition>>,
    pub in_loop: Option<LoopId>,
}

/// The `and`ed parts of a condition that reads earlier events.
#[derive(Debug, Default)]
pub struct SplitCondition {
    /// Evaluated once for all runs.
    pub shared: Vec<Expr>,
    pub personal: Vec<Expr>,
    /// Each personal part of the form `label.field == something about this event`.
    pub equalities: Vec<(Probe, Expr)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub label: LabelId,
    pub attribute: Attribute,
}

impl Plan {
    /// `whole` is the field that holds the entire event, if detections are to show their events.
    pub fn new(
        rule: &Rule,
        layout: &Layout,
        automaton: &Automaton,
        whole: Option<FieldId>,
        optimisations: Optimisations,
    ) -> Plan {
        let plan = |atom: &Atom| {
            let Atom { kind, label, .. } = *atom;
            AtomPlan { kind, label, has_condition: atom.condition.is_some(), split: split(atom), in_loop: None }
        };
        let mut atoms: Vec<_> = rule.atoms.iter().map(plan).collect();
        let personal = atoms.iter().any(|atom| atom.split.is_some());
        let mut probes = Vec::new();
        if personal && rule.select != Select::Strict && optimisations.has(Optimisation::AttemptIndex) {
            probes = automaton.states.iter().map(|state| probe(state, &atoms)).collect();
        }
        let mut loops = Vec::new();
        if rule.select != Select::Any && optimisations.has(Optimisation::SharedLoops) {
            loops = loops::find(rule, layout, &mut atoms);
        }
        let deferral = (rule.select == Select::Any && !personal && optimisations.has(Optimisation::DeferredSearch))
            .then(|| Deferral::of(rule, layout, automaton));
        Plan {
            probed: probes.iter().flatten().take(1).flat_map(|&probe| probed(probe, &atoms)).collect(),
            kept: kept_fields(rule, &atoms, whole),
            ambiguous: automaton.states.iter().any(|state| ambiguous(state, rule, automaton)),
            guards_read_labels: personal || !rule.conditions.is_empty(),
            steps_in_place: rule.select != Select::Any && optimisations.has(Optimisation::StepsInPlace),
            deferral: deferral.flatten(),
            atoms,
            probes,
            loops,
        }
    }

    #[inline]
    pub fn probe(&self, state: u32) -> Option<Probe> {
        *self.probes.get(state as usize)?
    }
}

/// The parts of a condition that must all hold.
pub fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match &condition.kind {
        ExprKind::And(parts) => parts.iter().flat_map(conjuncts).collect(),
        _ => vec![condition],
    }
}

/// Whether `expr` reads nothing but the event under test, which `own` labels.
fn reads_only_this(expr: &Expr, own: Option<LabelId>) -> bool {
    expr.descendants().all(|part| match part.kind {
        ExprKind::Read(Subject::Label(label), _) => Some(label) == own,
        ExprKind::Read(Subject::Prev, _) | ExprKind::Count(_) | ExprKind::Aggregate(..) => false,
        _ => true,
    })
}

fn split(atom: &Atom) -> Option<Box<SplitCondition>> {
    let condition = atom.condition.as_ref().filter(|condition| !reads_only_this(condition, atom.label))?;
    let mut split = SplitCondition::default();
    for part in conjuncts(condition) {
        if reads_only_this(part, atom.label) {
            split.shared.push(part.clone());
            continue;
        }
        split.personal.push(part.clone());
        let ExprKind::Compare(Comparison::Equal, left, right) = &part.kind else { continue };
        for (earlier, this) in [(left, right), (right, left)] {
            if let ExprKind::Read(Subject::Label(label), attribute) = earlier.kind
                && Some(label) != atom.label
                && reads_only_this(this, atom.label)
            {
                split.equalities.push((Probe { label, attribute }, Expr::clone(this)));
            }
        }
    }
    Some(Box::new(split))
}

/// The earlier value that most of a state's atoms test for equality. On a tie, the first written.
fn probe(state: &State, atoms: &[AtomPlan]) -> Option<Probe> {
    let splits = state.watches.iter().filter_map(|watch| atoms[watch.atom as usize].split.as_ref());
    let probes: Vec<Probe> = splits.flat_map(|split| &split.equalities).map(|(probe, _)| *probe).take(64).collect();
    probes.iter().rev().max_by_key(|probe| probes.iter().filter(|other| other == probe).count()).copied()
}

fn probed(probe: Probe, atoms: &[AtomPlan]) -> impl Iterator<Item = (Option<TypeId>, Expr)> {
    atoms.iter().filter_map(move |atom| {
        let tested = atom.split.iter().flat_map(|split| &split.equalities).find(|(tested, _)| *tested == probe);
        let filed = Expr { kind: ExprKind::Read(Subject::This, probe.attribute), span: Span::default() };
        Some((
            atom.kind,
            tested.map(|(_, value)| value.clone()).or((atom.label == Some(probe.label)).then_some(filed))?,
        ))
    })
}

fn kept_fields(rule: &Rule, atoms: &[AtomPlan], whole: Option<FieldId>) -> Vec<FieldId> {
    let read = |part: &Expr, this_is_kept: bool| match part.kind {
        ExprKind::Read(subject, Attribute::Field(field)) if this_is_kept || subject != Subject::This => Some(field),
        _ => None,
    };
    let personal = atoms.iter().filter_map(|atom| atom.split.as_ref()).flat_map(|split| &split.personal);
    let afterwards = rule.conditions.iter().chain(rule.emit.iter().map(|(_, expr)| expr));
    let mut kept: Vec<FieldId> = (personal.flat_map(Expr::descendants).filter_map(|part| read(part, false)))
        .chain(afterwards.flat_map(Expr::descendants).filter_map(|part| read(part, true)))
        .chain(whole)
        .collect();
    kept.sort_unstable();
    kept.dedup();
    kept
}

/// Whether one event can move a run of this state along two edges.
fn ambiguous(state: &State, rule: &Rule, automaton: &Automaton) -> bool {
    let positions = state.ways.iter().filter_map(|way| Some(&automaton.positions[way.position? as usize]));
    let awaited = positions.flat_map(|position| &position.leaves).filter_map(|leaf| match *leaf {
        Leaf::Atom { atom, .. } => Some(rule.atoms[atom as usize].kind),
        Leaf::Timer(_) => None,
    });
    let mut kinds: Vec<_> = awaited.collect();
    kinds.sort_unstable();
    kinds.windows(2).any(|pair| pair[0].is_none() || pair[0] == pair[1])
}
