//! The events that one loop has taken for one key. Each attempt in the loop holds a stretch of it.

use std::collections::VecDeque;

use super::gauge::Running;
use super::held::{Held, Place};
use super::scope::HeldAlone;
use super::trails::{Stretch, Take, tape_order};
use crate::compile::expr::Meter;
use crate::compile::plan::{Loop, Plan};
use crate::compile::rule::Rule;
use crate::event::Value;

/// Counts a tape's entries from its very first, and wraps around.
pub type TapeIndex = u32;

#[derive(Debug)]
struct Entry {
    take: Take,
    /// How many stretches start here.
    pins: u32,
}

#[derive(Debug)]
pub struct Tape {
    first: TapeIndex,
    entries: VecDeque<Entry>,
    /// The entries that `disjoint` detections have just used, in order.
    spent: Vec<TapeIndex>,
    gauges: Vec<Running>,
}

impl Tape {
    pub fn new(plan: &Loop) -> Tape {
        let gauges = plan.gauges.iter().map(|gauge| Running::new(gauge.kind)).collect();
        // Starting just short of the wrap makes every test cross it.
        Tape { first: TapeIndex::MAX - 2, entries: VecDeque::new(), spent: Vec::new(), gauges }
    }

    #[inline]
    pub fn end(&self) -> TapeIndex {
        self.first.wrapping_add(self.entries.len() as u32)
    }

    #[inline]
    pub fn offset(&self, index: TapeIndex) -> usize {
        index.wrapping_sub(self.first) as usize
    }

    #[inline]
    pub fn get(&self, index: TapeIndex) -> Take {
        self.entries[self.offset(index)].take
    }

    pub fn memory(&self) -> usize {
        let gauges: usize = self.gauges.iter().map(Running::memory).sum();
        size_of::<Tape>() + self.entries.len() * size_of::<Entry>() + gauges
    }

    pub fn gauge(&self, index: usize) -> &Running {
        &self.gauges[index]
    }

    pub fn takes(&self, stretch: Stretch) -> impl DoubleEndedIterator<Item = Take> {
        let start = self.offset(stretch.start);
        self.entries.range(start..start + stretch.length as usize).map(|entry| entry.take)
    }

    pub fn all_takes(&self) -> impl Iterator<Item = Take> {
        self.entries.iter().map(|entry| entry.take)
    }

    /// Where the tape has `take`, once it is put there. `None` if another atom has its event there.
    #[inline]
    pub fn record(
        &mut self,
        take: Take,
        rule: &Rule,
        plan: &Plan,
        held: &mut Held,
        meter: Option<&Meter>,
    ) -> Option<TapeIndex> {
        match self.entries.back() {
            Some(last) if last.take == take => {}
            Some(last) if last.take.event == take.event => return None,
            _ => {
                held.retain(take.event);
                held.events[take.event].taped = true;
                self.entries.push_back(Entry { take, pins: 0 });
                let gauges = &plan.loops[plan.atoms[take.atom as usize].in_loop? as usize].gauges;
                let scope = HeldAlone { held, event: take.event, kept: &plan.kept, meter };
                for (running, gauge) in self.gauges.iter_mut().zip(gauges) {
                    running.push(&match &gauge.operand {
                        _ if rule.atoms[take.atom as usize].label != Some(gauge.label) => Value::Missing,
                        Some(operand) => operand.value(&scope),
                        None => Value::Bool(true),
                    });
                }
            }
        }
        Some(self.end().wrapping_sub(1))
    }

    #[inline]
    pub fn pin(&mut self, index: TapeIndex) {
        let offset = self.offset(index);
        self.entries[offset].pins += 1;
    }

    #[inline]
    pub fn unpin(&mut self, index: TapeIndex) {
        let offset = self.offset(index);
        self.entries[offset].pins -= 1;
    }

    /// Lets go of the entries before the oldest stretch.
    #[inline]
    pub fn trim(&mut self, held: &mut Held) {
        self.spent.clear();
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.pins == 0) {
            held.release(entry.take.event);
            self.first = self.first.wrapping_add(1);
            self.gauges.iter_mut().for_each(Running::pop);
        }
    }

    pub fn spend(&mut self, place: Place, held: &Held) {
        if let Ok(offset) = self.entries.binary_search_by_key(&place, |entry| held.events[entry.take.event].place) {
            let index = self.first.wrapping_add(offset as u32);
            self.spent.insert(self.spent.partition_point(|&other| tape_order(other, index).is_lt()), index);
        }
    }

    pub fn has_spent(&self, stretch: Stretch) -> bool {
        let from = self.spent.partition_point(|&index| tape_order(index, stretch.start).is_lt());
        self.spent.get(from).is_some_and(|&index| tape_order(index, stretch.end()).is_lt())
    }
}
