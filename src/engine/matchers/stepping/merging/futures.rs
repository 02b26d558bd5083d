//! All that decides which events a run will take from now on, as a list of numbers that is equal for equal futures.

use smallvec::SmallVec;

use crate::compile::automaton::Write;
use crate::compile::plan::{MergingPlan, needs_own_events};
use crate::engine::state::history::History;
use crate::engine::state::progress::{DECIDED, Progress};
use crate::engine::turn::CompiledRule;

/// The ids of choices mean nothing outside their attempt, so they are numbered again in the order met.
#[derive(Default)]
pub struct ChoiceNumbers(SmallVec<[i64; 8]>);

impl ChoiceNumbers {
    pub fn number(&mut self, choice: i64) -> i64 {
        if choice == DECIDED {
            return DECIDED;
        }
        let position = self.0.iter().position(|known| *known == choice).unwrap_or_else(|| {
            self.0.push(choice);
            self.0.len() - 1
        });
        -1 - position as i64
    }
}

/// Appends the run's future, but for the end of the window around its whole pattern.
pub fn describe(
    run: &Progress,
    rule: &CompiledRule<'_>,
    plan: &MergingPlan,
    history: &History,
    mut number_choice: impl FnMut(i64) -> i64,
    future: &mut Vec<i64>,
) {
    let automaton = rule.automaton;
    future.extend([i64::from(run.waiting.state.0), i64::from(run.waiting.branches)]);
    let window = plan.window.map(|window| window.register);
    let registers = automaton.state(run.waiting.state).live_registers.iter().filter(|id| Some(**id) != window);
    future.extend(registers.map(|id| run.registers[id.index()]));
    let mut writes = run.open_branches(automaton).flat_map(|(_, branch, _)| &branch.writes);
    if writes.any(|(_, write)| *write == Write::Arrived) {
        future.push(run.arrived);
    }
    for (_, branch, _) in run.open_branches(automaton) {
        let ids = branch.choices.iter().map(|&choice| run.registers[automaton.registers + choice as usize]);
        future.extend(ids.map(&mut number_choice));
    }
    let reads = plan.later_reads(run.waiting.state);
    if reads.prev {
        future.push(history.latest_number(&run.taken).0.cast_signed());
    }
    let scope = rule.scope(&run.taken, history);
    future.extend(reads.labels().map(|label| scope.last_labelled(label).map_or(-1, |event| i64::from(event.0))));
}

/// Not if its future depends on all its events, or if it is in a loop whose every step would split it off again.
pub fn can_merge(run: &Progress, rule: &CompiledRule<'_>, plan: &MergingPlan) -> bool {
    let automaton = rule.automaton;
    let mut edges = run.open_branches(automaton).flat_map(|(_, _, position)| &position.edges);
    !plan.later_reads(run.waiting.state).all_events
        && !edges.any(|edge| {
            let repeats = edge.arrival.targets.iter().any(|target| target.state == run.waiting.state);
            repeats && needs_own_events(edge, automaton, |_| true)
        })
}
