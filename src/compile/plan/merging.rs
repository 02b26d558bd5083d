//! Which rules can merge attempts that have the same future, and what that future depends on.

use super::atoms::AtomPlan;
use super::shared_loops::is_long;
use crate::compile::automaton::{Automaton, BranchSet, Clock, Edge, Guard, Node, PatternLayout, StateId};
use crate::compile::expr::{Dependency, Expr, Subject};
use crate::compile::ids::LabelId;
use crate::compile::rule::{Rule, Select};

#[derive(Debug)]
pub struct MergingPlan {
    /// The `within` around the whole pattern. Merged attempts may differ in when it ends, and in nothing else.
    pub window: Option<Clock>,
    /// By state. Empty if nothing reads taken events.
    reads: Vec<LaterReads>,
    /// Whether attempts are merged. They count towards the limit in the same way in any case.
    pub is_on: bool,
}

/// What the conditions that a run has yet to meet read of the events that it has taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaterReads {
    /// A bit for each label whose latest event an atom reads.
    labels: u32,
    /// An atom reads all the events of a label, so no two runs are alike.
    pub all_events: bool,
    pub has_where: bool,
    pub prev: bool,
}

impl LaterReads {
    pub fn labels(self) -> impl Iterator<Item = LabelId> {
        crate::compile::automaton::set_bits(self.labels).map(LabelId::from_index)
    }

    fn and(self, other: LaterReads) -> LaterReads {
        LaterReads {
            labels: self.labels | other.labels,
            all_events: self.all_events || other.all_events,
            has_where: self.has_where || other.has_where,
            prev: self.prev || other.prev,
        }
    }

    fn of_atom(atom: &AtomPlan) -> LaterReads {
        let mut reads = LaterReads::default();
        let tests = atom.split.iter().flat_map(|split| &split.per_run);
        for dependency in tests.flat_map(Expr::descendants).filter_map(Expr::dependency) {
            match dependency {
                Dependency::Event(Subject::This, _) | Dependency::Table => {}
                Dependency::Event(Subject::Prev, _) => reads.prev = true,
                Dependency::Event(Subject::Label(label), _) if Some(label) == atom.label => {}
                Dependency::Event(Subject::Label(label), _) if label.0 < u32::BITS => reads.labels |= 1 << label.0,
                Dependency::Event(Subject::Label(_), _) | Dependency::AllEventsOf(_) => reads.all_events = true,
            }
        }
        reads
    }
}

impl MergingPlan {
    /// `None` unless the rule has a long repetition, since without one an attempt moves only a few times.
    pub fn of(
        rule: &Rule,
        layout: &PatternLayout,
        automaton: &Automaton,
        atoms: &[AtomPlan],
        is_on: bool,
    ) -> Option<MergingPlan> {
        let long_repetitions = layout.nodes.iter().filter(|node| matches!(node, Node::Repeat(it) if is_long(it)));
        // `every` is a repetition that takes no events.
        let has_loop = long_repetitions.count() > usize::from(rule.reminds);
        // Each attempt works out its own limits.
        if !has_loop || rule.select == Select::Any || !rule.limits.is_empty() || rule.is_table() {
            return None;
        }
        let reads_taken_events = !rule.conditions.is_empty() || atoms.iter().any(AtomPlan::reads_earlier_events);
        let reads = if reads_taken_events { later_reads(automaton, atoms) } else { Vec::new() };
        Some(MergingPlan { window: layout.outer_window(), reads, is_on })
    }

    #[inline]
    pub fn later_reads(&self, state: StateId) -> LaterReads {
        self.reads.get(state.index()).copied().unwrap_or_default()
    }
}

/// Whether following the edge can complete a match or test a `where`, which each attempt has to do with its own events.
/// A branch or a win counts only if `allows` passes each of its guards.
#[inline]
pub fn needs_own_events(edge: &Edge, automaton: &Automaton, allows: impl Fn(&Guard) -> bool) -> bool {
    let has_where = |guards: &[Guard]| guards.iter().any(|guard| matches!(guard, Guard::Where(_)));
    let mut branches = edge.arrival.targets.iter().flat_map(|target| &automaton.state(target.state).branches);
    edge.wins.iter().any(|(guards, _)| has_where(guards) && guards.iter().all(&allows))
        || branches
            .any(|branch| (branch.position.is_none() || has_where(&branch.guards)) && branch.guards.iter().all(&allows))
}

/// For each state, what it and the states after it read.
fn later_reads(automaton: &Automaton, atoms: &[AtomPlan]) -> Vec<LaterReads> {
    let of_atoms: Vec<LaterReads> = atoms.iter().map(LaterReads::of_atom).collect();
    let is_where = |guard: &Guard| matches!(guard, Guard::Where(_));
    let mut reads = Vec::with_capacity(automaton.states.len());
    let mut sources = vec![Vec::new(); automaton.states.len()];
    for (index, state) in automaton.states.iter().enumerate() {
        let mut own = state.watches.iter().fold(LaterReads::default(), |all, watch| all.and(of_atoms[watch.atom]));
        let positions = automaton.waiting(StateId::from_index(index), BranchSet::MAX);
        for edge in positions.flat_map(|(_, _, position)| &position.edges) {
            own.has_where |= edge.wins.iter().flat_map(|(guards, _)| guards).any(is_where);
            for target in &edge.arrival.targets {
                let branches = &automaton.state(target.state).branches;
                own.has_where |= branches.iter().flat_map(|branch| &branch.guards).any(is_where);
                sources[target.state].push(index);
            }
        }
        reads.push(own);
    }
    let mut changed: Vec<usize> = (0..reads.len()).collect();
    while let Some(state) = changed.pop() {
        for &source in &sources[state] {
            let joined = reads[source].and(reads[state]);
            if std::mem::replace(&mut reads[source], joined) != joined {
                changed.push(source);
            }
        }
    }
    reads
}
