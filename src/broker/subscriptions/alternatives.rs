//! An index of the parts of a long `or`, such as a broker's interest, so that an event is tested on only a few.

use super::condition;
use super::filter::Filter;
use crate::compile::expr::{Expr, ExprKind};
use crate::compile::index::{PredicateIndex, Routes};
use crate::event::Event;

/// Fewer are tested one after another as quickly.
const FEWEST_INDEXED: usize = 8;

pub struct Alternatives {
    /// Of their positions.
    index: PredicateIndex<u32>,
    /// Working space.
    candidates: Vec<(u32, bool)>,
}

impl Alternatives {
    pub fn of(filter: &Filter) -> Option<Alternatives> {
        let parts = parts_of(filter);
        if parts.len() < FEWEST_INDEXED {
            return None;
        }
        let mut index = PredicateIndex::default();
        for (position, part) in (0..).zip(parts) {
            index.insert(&Routes::of(part, None).without_literals(), position);
        }
        Some(Alternatives { index, candidates: Vec::new() })
    }

    /// As [`condition::test`], for the filter that it is of.
    pub fn test(&mut self, filter: &Filter, event: &Event<'_>, allowed: u64) -> Option<(bool, u64)> {
        self.candidates.clear();
        self.index.candidates(event, &mut |position, is_certain| self.candidates.push((position, is_certain)));
        let mut steps = 1 + self.candidates.len() as u64;
        if self.candidates.iter().any(|(_, is_certain)| *is_certain) {
            return Some((true, steps));
        }
        for (position, _) in &self.candidates {
            let part = &parts_of(filter)[*position as usize];
            let (holds, taken) = condition::test_part(part, filter, event, None, allowed.checked_sub(steps)?)?;
            steps += taken;
            if holds {
                return Some((true, steps));
            }
        }
        Some((false, steps))
    }
}

fn parts_of(filter: &Filter) -> &[Expr] {
    match filter.condition.as_ref().map(|condition| &condition.unnamed().kind) {
        Some(ExprKind::Or(parts)) => parts,
        _ => &[],
    }
}
