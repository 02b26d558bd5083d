//! Rebuilds the runs of one rule's attempts. Each method gives `None` if the saved state is inconsistent.

use foldhash::HashMap;

use super::format::{SavedRule, SavedRun, SavedSegment, SavedTake};
use super::solver::StateSolver;
use crate::compile::automaton::Automaton;
use crate::compile::rule::AtomId;
use crate::engine::matchers::RunWriter;
use crate::engine::state::events::Take;
use crate::engine::state::history::{History, Segment, TakenEvents};
use crate::engine::state::ids::{AttemptRef, EventId, KeyId, RunId, SequenceId};
use crate::engine::state::loops::LoopRange;
use crate::engine::state::progress::Progress;
use crate::engine::state::sequences::Slice;
use crate::engine::turn::Turn;

pub struct RunRestorer<'a> {
    saved: &'a SavedRule,
    /// The id of each saved event.
    events: &'a [EventId],
    /// The saved sequences that have been met so far, by number.
    sequences: HashMap<u32, Sequence>,
    /// The same for those that slices are of. It holds a reference to each.
    sliced: HashMap<u32, SequenceId>,
    solver: StateSolver<'a>,
}

#[derive(Clone, Copy)]
struct Sequence {
    key: KeyId,
    /// Where its first take is in a shared loop. `None` if the rule does not share that loop now.
    first: Option<LoopRange>,
}

impl<'a> RunRestorer<'a> {
    pub fn new(automaton: &'a Automaton, saved: &'a SavedRule, events: &'a [EventId]) -> RunRestorer<'a> {
        let solver = StateSolver::new(automaton, &saved.stored_names);
        RunRestorer { saved, events, sequences: HashMap::default(), sliced: HashMap::default(), solver }
    }

    pub fn finish(self, history: &mut History) {
        let mut sliced: Vec<SequenceId> = self.sliced.into_values().collect();
        sliced.sort_unstable();
        sliced.into_iter().for_each(|sequence| history.sequences.release(sequence, &mut history.events));
    }

    pub fn add_runs(&mut self, writer: &mut RunWriter<'_>, attempt: AttemptRef, saved_runs: &[SavedRun]) -> Option<()> {
        for saved_run in saved_runs {
            let mut taken = TakenEvents::default();
            for &segment in &saved_run.taken {
                taken = self.append(writer, attempt, taken, segment)?;
            }
            let runs = self.solver.solve(&saved_run.paths)?;
            if runs.iter().any(|run| has_overdue_timer(writer.turn, run)) {
                return None;
            }
            let is_only_run = saved_runs.len() == 1 && runs.len() == 1;
            for mut run in runs {
                for &choice in &run.registers[writer.turn.rule.automaton.registers..] {
                    writer.runs.last_choice = writer.runs.last_choice.max(choice);
                }
                run.taken = writer.store.history.copy(&taken);
                if is_only_run {
                    run.waiting.tag = writer.loop_tag(run.waiting.state, &run.taken);
                }
                writer.put(run, RunId::NONE, attempt);
            }
            writer.store.history.release(taken);
        }
        Some(())
    }

    /// In the order taken.
    pub fn events_of(&self, run: &SavedRun) -> Option<Vec<EventId>> {
        let mut takes = Vec::new();
        for segment in &run.taken {
            match *segment {
                SavedSegment::One(take) => takes.push(take),
                SavedSegment::Range { sequence, start, length } | SavedSegment::Slice { sequence, start, length } => {
                    takes.extend(
                        self.saved.sequences.get(sequence as usize)?.get(start as usize..)?.get(..length as usize)?,
                    );
                }
            }
        }
        takes.iter().map(|&(event, _)| self.events.get(event as usize).copied()).collect()
    }

    fn take(&self, turn: &Turn<'_>, (event, atom): SavedTake) -> Option<Take> {
        if atom as usize >= turn.rule.definition.atoms.len() {
            return None;
        }
        Some(Take { event: *self.events.get(event as usize)?, atom: AtomId(atom) })
    }

    fn append(
        &mut self,
        writer: &mut RunWriter<'_>,
        attempt: AttemptRef,
        mut taken: TakenEvents,
        segment: SavedSegment,
    ) -> Option<TakenEvents> {
        match segment {
            SavedSegment::One(take) => Some(writer.take_unshared(taken, self.take(writer.turn, take)?, attempt)),
            SavedSegment::Slice { sequence: number, start, length } => {
                let all_takes = self.saved.sequences.get(number as usize)?;
                all_takes.get(start as usize..start as usize + length as usize)?.first()?;
                let history = &mut writer.store.history;
                if !self.sliced.contains_key(&number) {
                    let takes = all_takes.iter().map(|&take| self.take(writer.turn, take)).collect::<Option<_>>()?;
                    self.sliced.insert(number, history.sequences.insert(takes, &mut history.events));
                }
                Some(history.append(taken, Segment::Slice(Slice { sequence: self.sliced[&number], start, length })))
            }
            SavedSegment::Range { sequence: number, start, length } => {
                let all_takes = self.saved.sequences.get(number as usize)?;
                let takes = all_takes.get(start as usize..start as usize + length as usize)?;
                if takes.is_empty() {
                    return None;
                }
                if !self.sequences.contains_key(&number) {
                    let sequence = self.add_sequence(writer, attempt.key, all_takes)?;
                    self.sequences.insert(number, sequence);
                }
                let sequence = self.sequences[&number];
                if sequence.key != attempt.key {
                    return None;
                }
                if let Some(first) = sequence.first {
                    let range = LoopRange { start: first.start.plus(start), length, ..first };
                    return Some(writer.store.history.append_range(taken, range, writer.turn.rule.plan()));
                }
                for &take in takes {
                    taken = writer.take_unshared(taken, self.take(writer.turn, take)?, attempt);
                }
                Some(taken)
            }
        }
    }

    /// Puts a sequence's takes in their shared loop, if they have one. There must be at least one take.
    fn add_sequence(&self, writer: &mut RunWriter<'_>, key: KeyId, saved: &[SavedTake]) -> Option<Sequence> {
        let takes: Vec<Take> = saved.iter().map(|&take| self.take(writer.turn, take)).collect::<Option<_>>()?;
        let mut ranges = Vec::with_capacity(takes.len());
        for take in takes {
            match writer.record_in_loop(take, key) {
                Some(range) => ranges.push(range),
                None => return Some(Sequence { key, first: None }),
            }
        }
        let is_consecutive = ranges.array_windows().all(|[earlier, later]| earlier.is_followed_by(*later));
        if is_consecutive { Some(Sequence { key, first: Some(ranges[0]) }) } else { None }
    }
}

/// A timer fires only at its own instant, so a run with one from before the clock would be woken for ever.
fn has_overdue_timer(turn: &Turn<'_>, run: &Progress) -> bool {
    let mut branches = run.open_branches(turn.rule.automaton);
    branches.any(|(_, branch, position)| position.timers().any(|timer| run.due(branch, &timer) < turn.now))
}
