//! Writes down the runs of one rule's attempts. Merged attempts are written as if they were apart.

use foldhash::HashMap;

use super::format::{SavedPath, SavedRun, SavedSegment, SavedTake};
use crate::compile::plan::{LoopId, SlidingWindowPlan};
use crate::engine::matchers::{Expansion, Piece, Run, Runs, SlidingWindow};
use crate::engine::state::events::Take;
use crate::engine::state::history::{Segment, TakenEvents};
use crate::engine::state::ids::{EventId, LoopSetId, SequenceId};
use crate::engine::state::progress::{DECIDED, Progress};
use crate::engine::state::slab::SideTable;
use crate::engine::state::store::Store;
use crate::engine::turn::CompiledRule;

/// A list of takes that runs have in common.
#[derive(PartialEq, Eq, Hash)]
enum Shared {
    Loop(LoopSetId, LoopId),
    Sequence(SequenceId),
}

pub struct RunSaver<'a> {
    rule: CompiledRule<'a>,
    store: &'a Store,
    /// For each of the rule's events, its index in the order seen.
    numbers: &'a SideTable<EventId, u32>,
    pub sequences: Vec<Vec<SavedTake>>,
    /// The index in `sequences` of each that has been saved.
    sequence_numbers: HashMap<Shared, u32>,
    /// By first event, the runs of those whose leaders have been saved.
    of_followers: HashMap<EventId, Vec<SavedRun>>,
}

impl<'a> RunSaver<'a> {
    pub fn new(rule: CompiledRule<'a>, store: &'a Store, numbers: &'a SideTable<EventId, u32>) -> RunSaver<'a> {
        let (sequence_numbers, of_followers) = Default::default();
        RunSaver { rule, store, numbers, sequences: Vec::new(), sequence_numbers, of_followers }
    }

    /// A leader has to be saved before its followers.
    pub fn runs_of(&mut self, first_event: EventId, runs: &Runs) -> Vec<SavedRun> {
        if runs.merges.is_follower(first_event) {
            return self.of_followers.remove(&first_event).expect("its leader is younger");
        }
        let mut saved = Vec::new();
        for id in runs.of_attempt(first_event, &self.store.history.events) {
            let run = self.caught_up(&runs[id]);
            saved.push(SavedRun { taken: self.taken(&run.taken), paths: self.paths(&run) });
            if runs.merges.is_merged(first_event) {
                self.add_followers(&run, first_event, runs);
            }
        }
        saved
    }

    /// The run that an attempt in a sliding window would have under any other matcher.
    pub fn run_in_window(&mut self, first_event: EventId, plan: &SlidingWindowPlan) -> SavedRun {
        let range = SlidingWindow::range_of(first_event, self.store);
        let (automaton, first_time) = (self.rule.automaton, self.store.history.events[first_event].time);
        let registers = &automaton.positions[plan.position as usize].registers;
        let mut branches = automaton.states.iter().flat_map(|state| &state.branches);
        let choices = branches.find(|branch| branch.position == Some(plan.position)).map_or(0, |it| it.choices.len());
        let path = SavedPath {
            stored_name: plan.position,
            values: registers.iter().map(|&register| plan.register_value(register, first_time, range.length)).collect(),
            choices: vec![DECIDED; choices],
        };
        SavedRun { taken: self.taken(&TakenEvents::uncounted(range)), paths: vec![path] }
    }

    /// A copy that holds no references.
    fn caught_up(&self, run: &Run) -> Progress {
        let Progress { waiting, arrived, ref registers, ref taken, origin } = run.progress;
        let mut run_now =
            Progress { waiting, arrived, registers: registers.clone(), taken: taken.uncounted_copy(), origin };
        if let Some(lag) = run.lag(self.store) {
            lag.apply(&mut run_now, self.rule.plan());
        }
        run_now
    }

    fn add_followers(&mut self, leader: &Progress, first_event: EventId, runs: &Runs) {
        let history = &self.store.history;
        let expansion = Expansion::of(leader, first_event, &runs.merges, history);
        let mut add = |takes: &Vec<Take>| if takes.is_empty() { 0 } else { self.add_sequence(takes.iter().copied()) };
        let numbers: Vec<u32> = expansion.sequences.iter().map(&mut add).collect();
        for run in &expansion.runs {
            let mut taken = self.taken(run.own);
            taken.extend(run.shared.iter().rev().map(|&Piece { sequence, length }| SavedSegment::Slice {
                sequence: numbers[sequence],
                start: (expansion.sequences[sequence].len() - length) as u32,
                length: length as u32,
            }));
            let paths = self.paths(&leader.for_follower(history.events[run.first_event].time, self.rule.plan()));
            self.of_followers.entry(run.first_event).or_default().push(SavedRun { taken, paths });
        }
    }

    fn paths(&self, run: &Progress) -> Vec<SavedPath> {
        let (counts_and_times, choices) = run.registers.split_at(self.rule.automaton.registers);
        let mut paths = Vec::new();
        for (_, branch, position) in run.open_branches(self.rule.automaton) {
            let mut written = counts_and_times.to_vec();
            branch.write(&mut written, run.arrived);
            paths.push(SavedPath {
                stored_name: branch.position.unwrap_or_default(),
                values: position.registers.iter().map(|&register| written[register]).collect(),
                choices: branch.choices.iter().map(|&choice| choices[choice as usize]).collect(),
            });
        }
        paths
    }

    fn taken(&mut self, taken: &TakenEvents) -> Vec<SavedSegment> {
        let mut saved: Vec<_> = self.store.history.segments(taken).filter_map(|it| self.segment(it)).collect();
        saved.reverse();
        saved
    }

    fn segment(&mut self, segment: Segment) -> Option<SavedSegment> {
        let history = &self.store.history;
        Some(match segment {
            Segment::Empty => return None,
            Segment::One { take, .. } => SavedSegment::One(self.take(take)),
            Segment::Range(range) => {
                let loop_events = history.loop_of(range);
                let sequence = self.number_of(Shared::Loop(range.set, range.loop_id), loop_events.all_takes());
                SavedSegment::Range { sequence, start: loop_events.offset(range.start) as u32, length: range.length }
            }
            Segment::Slice(slice) => {
                let takes = history.sequences.all_takes(slice.sequence).iter().copied();
                let sequence = self.number_of(Shared::Sequence(slice.sequence), takes);
                SavedSegment::Slice { sequence, start: slice.start, length: slice.length }
            }
        })
    }

    /// Saves the whole list, the first time that it is met.
    fn number_of(&mut self, shared: Shared, takes: impl Iterator<Item = Take>) -> u32 {
        let known = self.sequence_numbers.get(&shared).copied();
        let number = known.unwrap_or_else(|| self.add_sequence(takes));
        self.sequence_numbers.insert(shared, number);
        number
    }

    fn add_sequence(&mut self, takes: impl Iterator<Item = Take>) -> u32 {
        let takes = takes.map(|take| self.take(take)).collect();
        self.sequences.push(takes);
        self.sequences.len() as u32 - 1
    }

    fn take(&self, take: Take) -> SavedTake {
        (self.numbers[take.event], take.atom.0)
    }
}
