//! What the event or the instant does to one branch of one run: which of its leaves fit, or why it closes.

use crate::compile::automaton::{Branch, Leaf, LeafSet, Position};
use crate::compile::rule::{AtomId, Select};
use crate::engine::observer::{Cause, Note};
use crate::engine::state::history::{History, TakenEvents};
use crate::engine::state::progress::Progress;
use crate::engine::turn::Turn;

/// The position's atoms that the event fits, or its timers that are due now.
#[inline(always)]
pub fn fitting(turn: &Turn<'_>, history: &History, run: &Progress, branch: &Branch, position: &Position) -> LeafSet {
    let mut fitting = 0;
    for (index, leaf) in position.leaves.iter().enumerate() {
        let fits = match (*leaf, turn.event) {
            (Leaf::Atom { atom, floor }, Some(event)) if turn.may_fit(atom, history) => {
                match floor.map(|floor| branch.time(floor, &run.registers, run.arrived)) {
                    Some(floor) if event.header.began <= floor => {
                        turn.note(|| Note::Overlaps { atom, floor });
                        false
                    }
                    _ => turn.passes_run_tests(atom, &run.taken, history),
                }
            }
            (Leaf::Timer(clock), None) => run.due(branch, &clock) == turn.now,
            _ => false,
        };
        fitting |= LeafSet::from(fits) << index;
    }
    fitting
}

/// Why a branch that has not moved cannot go on waiting.
#[inline(always)]
pub fn cause_to_close(
    turn: &Turn<'_>,
    history: &History,
    run: &Progress,
    branch: &Branch,
    position: &Position,
) -> Option<Cause> {
    if turn.event.is_none() {
        let ended = position.deadlines.iter().find(|clock| run.due(branch, clock) <= turn.now);
        ended.map(|clock| Cause::WindowOver(clock.duration))
    } else if let Some(atom) = first_veto(turn, history, &position.idle.vetoes, &run.taken) {
        Some(Cause::Cancelled(atom))
    } else if turn.rule.definition.select == Select::Strict {
        Some(Cause::Interrupted)
    } else {
        None
    }
}

/// The first of the `vetoes` that the event fits.
#[inline]
pub fn first_veto(turn: &Turn<'_>, history: &History, vetoes: &[AtomId], taken: &TakenEvents) -> Option<AtomId> {
    vetoes.iter().copied().find(|&atom| turn.fits(atom, taken, history))
}
