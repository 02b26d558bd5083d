//! A depth-first search through the sets of one key's events that an attempt could take.
//!
//! It tries earlier events first, which is the order of reporting. If taking an event leads nowhere, taking a later one
//! for the same step cannot either, unless a veto lies between them. So each dead end is tried once, and the time
//! taken is in proportion to the matches found.

use std::ops::Range;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::queues::{KeyQueues, QueuedEvent, atoms_in};
use crate::compile::automaton::{Arrival, Automaton, Branch, BranchSet, Edge, StateId};
use crate::compile::plan::DeferredSearchPlan;
use crate::compile::rule::AtomId;
use crate::engine::state::events::Take;
use crate::engine::state::history::{History, Segment, TakenEvents};
use crate::engine::state::ids::{EventId, EventNumber};
use crate::engine::state::progress::{Progress, Registers};
use crate::engine::state::wait_state::WaitState;
use crate::engine::turn::CompiledRule;

/// The runs that have taken one set of events. Each holds references, so they must be given to [`release_runs`].
pub type LevelRuns = SmallVec<[Progress; 1]>;

pub fn release_runs(runs: LevelRuns, history: &mut History) {
    for run in runs {
        history.release(run.taken);
    }
}

/// All that decides which events a run can take from now on.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Future {
    state: StateId,
    branches: BranchSet,
    live_registers: Registers,
}

impl Future {
    pub fn of(run: &Progress, automaton: &Automaton) -> Future {
        let WaitState { state, branches, .. } = run.waiting;
        let live = automaton.state(state).live_registers.iter();
        Future { state, branches, live_registers: live.map(|&register| run.registers[register.index()]).collect() }
    }
}

/// An edge that one run of a level may follow, with an event whose number is in `from..=to`.
struct OpenEdge<'a> {
    run: usize,
    branch: &'a Branch,
    edge: &'a Edge,
    from: EventNumber,
    /// The number of the next veto, or `EventNumber::END`.
    to: EventNumber,
}

impl OpenEdge<'_> {
    fn accepts(&self, entry: QueuedEvent) -> bool {
        let fits = |atom: &AtomId| entry.fits >> atom.0 & 1 == 1;
        entry.event_number <= self.to && self.edge.takes.iter().all(fits) && !self.edge.idle.vetoes.iter().any(fits)
    }
}

/// One set of events, and where the search can go from it.
struct Level<'a> {
    /// The latest event of the set.
    last_taken: QueuedEvent,
    runs: LevelRuns,
    edges: SmallVec<[OpenEdge<'a>; 2]>,
    /// Some larger set reached the end of the pattern.
    reached_end: bool,
}

pub struct Search<'a> {
    rule: &'a CompiledRule<'a>,
    deferred_search: &'a DeferredSearchPlan,
    /// The number of the event that every match must end with, or `EventNumber::END`.
    last_number: EventNumber,
    /// The current path. The first level is the empty set, and each further one adds an event.
    levels: Vec<Level<'a>>,
    /// For runs with this future, the numbers from which nothing completes.
    dead_ends: HashMap<Future, Range<EventNumber>>,
}

impl<'a> Search<'a> {
    /// A search that is at the start of the pattern.
    pub fn new(
        rule: &'a CompiledRule<'a>,
        deferred_search: &'a DeferredSearchPlan,
        last_number: EventNumber,
        queues: &KeyQueues,
        history: &mut History,
    ) -> Search<'a> {
        let automaton = rule.automaton;
        let mut runs = LevelRuns::new();
        let registers = Registers::from_elem(0, automaton.registers);
        arrive(automaton, &automaton.start, registers, TakenEvents::default(), history, &mut runs);
        let mut search =
            Search { rule, deferred_search, last_number, levels: Vec::new(), dead_ends: HashMap::default() };
        search.descend(QueuedEvent { event_number: EventNumber::START, event: EventId::NONE, fits: 0 }, runs, queues);
        // No veto applies before an attempt's first event.
        for edge in &mut search.levels[0].edges {
            edge.to = EventNumber::END;
        }
        search
    }

    /// How many levels the path has. It is 1 at the start of the pattern, and 0 when the search is over.
    #[inline]
    pub fn depth(&self) -> usize {
        self.levels.len()
    }

    /// The first event on the path.
    #[inline]
    pub fn first_taken(&self) -> Option<QueuedEvent> {
        self.levels.get(1).map(|level| level.last_taken)
    }

    /// For each edge from the deepest level, the number of the veto that closes it, or `EventNumber::END`.
    pub fn closing_numbers(&self) -> impl Iterator<Item = EventNumber> {
        self.levels.last().into_iter().flat_map(|level| &level.edges).map(|edge| edge.to)
    }

    /// The earliest event that the deepest level has not tried yet.
    pub fn next_event(&self, queues: &KeyQueues) -> Option<QueuedEvent> {
        let is_at_start = self.depth() == 1;
        let next_for = |open: &OpenEdge<'_>| {
            let next =
                if is_at_start { queues.next_start(open.from) } else { queues.next_for(open.edge.takes[0], open.from) };
            next.filter(|entry| entry.event_number <= open.to)
        };
        self.levels.last()?.edges.iter().filter_map(next_for).min_by_key(|entry| entry.event_number)
    }

    /// Tries `entry` at the deepest level, and gives the runs that come of taking it.
    pub fn take(&mut self, entry: QueuedEvent, history: &mut History) -> LevelRuns {
        let mut runs = LevelRuns::new();
        let Some(level) = self.levels.last_mut() else { return runs };
        for open in level.edges.iter_mut().filter(|open| open.from <= entry.event_number) {
            open.from = entry.event_number.next();
            if !open.accepts(entry) {
                continue;
            }
            let source = &level.runs[open.run];
            let mut registers = source.registers.clone();
            open.branch.write(&mut registers, 0);
            let mut taken = history.copy(&source.taken);
            for &atom in &open.edge.takes {
                taken = history.append(taken, Segment::one(Take { event: entry.event, atom }, self.rule.plan()));
            }
            arrive(self.rule.automaton, &open.edge.arrival, registers, taken, history, &mut runs);
        }
        if entry.event_number < self.last_number {
            self.drop_dead_ends(&mut runs, entry.event_number, history);
        }
        // A `where` could tell runs with the same future apart.
        if runs.len() > 1 && self.rule.definition.conditions.is_empty() {
            self.drop_duplicates(&mut runs, history);
        }
        runs
    }

    #[inline]
    fn drop_dead_ends(&self, runs: &mut LevelRuns, event_number: EventNumber, history: &mut History) {
        for index in (0..runs.len()).rev() {
            let dead_numbers = self.dead_ends.get(&Future::of(&runs[index], self.rule.automaton));
            if dead_numbers.is_some_and(|event_numbers| event_numbers.contains(&event_number)) {
                history.release(runs.swap_remove(index).taken);
            }
        }
    }

    /// Keeps the first in rank of the runs with each future.
    fn drop_duplicates(&self, runs: &mut LevelRuns, history: &mut History) {
        let future = |run: &Progress| Future::of(run, self.rule.automaton);
        runs.sort_by_cached_key(|run| (future(run), history.rank_key(&run.taken)));
        for index in (1..runs.len()).rev() {
            if future(&runs[index]) == future(&runs[index - 1]) {
                history.release(runs.remove(index).taken);
            }
        }
    }

    /// Adds a level for the runs that have just taken `entry`.
    pub fn descend(&mut self, entry: QueuedEvent, runs: LevelRuns, queues: &KeyQueues) {
        let mut edges = SmallVec::new();
        for (index, run) in runs.iter().enumerate() {
            for (_, branch, position) in run.open_branches(self.rule.automaton) {
                let vetoes = position.idle.vetoes.iter().copied();
                let to = queues.next_number_after(vetoes, entry.event_number);
                for edge in &position.edges {
                    edges.push(OpenEdge { run: index, branch, edge, from: entry.event_number.next(), to });
                }
            }
        }
        self.levels.push(Level { last_taken: entry, runs, edges, reached_end: false });
    }

    /// Notes that an event taken from the deepest level reached the end of the pattern.
    #[inline]
    pub fn mark_end_reached(&mut self) {
        if let Some(level) = self.levels.last_mut() {
            level.reached_end = true;
        }
    }

    /// Leaves the deepest level. If it led nowhere, the edges into it skip ahead to the next veto.
    pub fn backtrack(&mut self, queues: &KeyQueues, history: &mut History) {
        let Some(level) = self.levels.pop() else { return };
        if let Some(parent) = self.levels.last_mut() {
            if level.reached_end {
                parent.reached_end = true;
            } else {
                let event_number = level.last_taken.event_number;
                let until =
                    queues.next_number_after(atoms_in(self.deferred_search.vetoes), event_number).min(self.last_number);
                for run in &level.runs {
                    self.dead_ends.insert(Future::of(run, self.rule.automaton), event_number..until);
                }
                for open in &mut parent.edges {
                    if open.from == event_number.next() && open.accepts(level.last_taken) {
                        open.from = until;
                    }
                }
            }
        }
        release_runs(level.runs, history);
    }

    /// Abandons the levels beyond `depth`. A search must be cut to depth 0 before it is dropped.
    pub fn cut_to(&mut self, depth: usize, history: &mut History) {
        for level in self.levels.drain(depth..) {
            release_runs(level.runs, history);
        }
    }
}

/// Adds a run for each target of the arrival. Only counts are checked: a `where` is left for the end of the pattern.
fn arrive(
    automaton: &Automaton,
    arrival: &Arrival,
    registers: Registers,
    taken: TakenEvents,
    history: &mut History,
    runs: &mut LevelRuns,
) {
    for target in &arrival.targets {
        let mut branches = 0;
        for (index, branch) in automaton.state(target.state).branches.iter().enumerate() {
            branches |= BranchSet::from(branch.guards.iter().all(|guard| guard.allows_count(&registers))) << index;
        }
        let waiting = WaitState::new(target.state, branches);
        runs.push(Progress {
            origin: 0,
            waiting,
            arrived: 0,
            registers: registers.clone(),
            taken: history.copy(&taken),
        });
    }
    history.release(taken);
}
