//! Which events each run has taken. A run has a linked list, newest first, and runs that fork share its older part.

use smallvec::SmallVec;

use super::events::{EventStore, Take};
use super::ids::{EventId, LinkId, LoopSetId};
use super::loops::{LoopEvents, LoopRange};
use super::sequences::{Sequences, Slice};
use super::slab::Slab;
use crate::compile::expr::StepBudget;
use crate::compile::plan::Plan;
use crate::compile::rule::LabelId;

/// One element of a list of taken events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Segment {
    #[default]
    Empty,
    One {
        take: Take,
        label: LabelId,
    },
    /// Consecutive events of a shared loop.
    Range(LoopRange),
    /// What it took as a follower of another attempt.
    Slice(Slice),
}

impl Segment {
    #[inline]
    pub fn one(take: Take, plan: &Plan) -> Segment {
        Segment::One { take, label: plan.atoms[take.atom].label.unwrap_or(LabelId::NONE) }
    }
}

/// The events that one run has taken. It holds references, so it must be given to [`History::release`].
#[derive(Debug, Default)]
pub struct TakenEvents {
    pub last: Segment,
    earlier: LinkId,
}

impl TakenEvents {
    /// The range that the list ends in, if it ends in a shared loop.
    #[inline]
    pub fn last_range(&self) -> Option<LoopRange> {
        if let Segment::Range(range) = self.last { Some(range) } else { None }
    }

    /// A list of just this range. It holds no reference, and must not be released.
    #[inline]
    pub fn uncounted(range: LoopRange) -> TakenEvents {
        TakenEvents { last: Segment::Range(range), earlier: LinkId::NONE }
    }

    /// It holds no references, so it is good only while this list is, and must not be released.
    pub fn uncounted_copy(&self) -> TakenEvents {
        TakenEvents { last: self.last, earlier: self.earlier }
    }
}

/// A place in a list of taken events. Two that are equal have the same takes before them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor {
    last: Segment,
    earlier: LinkId,
}

impl Cursor {
    #[inline]
    pub fn at_end_of(list: &TakenEvents) -> Cursor {
        Cursor { last: list.last, earlier: list.earlier }
    }
}

#[derive(Debug, Default)]
struct Link {
    list: TakenEvents,
    /// The nearest earlier link that does not have this one's label. A search for a label skips to it.
    other_label: LinkId,
    references: u32,
}

/// The stored events, and all the lists that refer to them.
#[derive(Debug, Default)]
pub struct History {
    pub events: EventStore,
    links: Slab<LinkId, Link>,
    /// For each key that has been in a shared loop, the events of each of the rule's loops.
    pub loops: Slab<LoopSetId, SmallVec<[LoopEvents; 1]>>,
    pub sequences: Sequences,
    /// Counts the work done for rules that are not trusted. It is here because most work is walking these lists.
    pub step_budget: Option<StepBudget>,
}

impl History {
    /// Charges the step budget, if there is one, and says whether the work may go on.
    #[inline]
    pub fn charge(&self, steps: usize) -> bool {
        self.step_budget.as_ref().is_none_or(|step_budget| step_budget.spend(steps))
    }

    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        let of_loops: usize = self.loops.all().flat_map(|(_, set)| set).map(LoopEvents::memory).sum();
        self.events.memory() + self.links.memory() + self.loops.memory() + of_loops + self.sequences.memory()
    }

    #[inline]
    pub fn loop_of(&self, range: LoopRange) -> &LoopEvents {
        &self.loops[range.set][range.loop_id.index()]
    }

    #[inline]
    fn loop_of_mut(&mut self, range: LoopRange) -> &mut LoopEvents {
        &mut self.loops[range.set][range.loop_id.index()]
    }

    #[inline]
    fn retain(&mut self, segment: Segment) {
        match segment {
            Segment::Empty => {}
            Segment::One { take, .. } => self.events.retain(take.event),
            Segment::Range(range) => self.loop_of_mut(range).pin(range.start),
            Segment::Slice(slice) => self.sequences.retain(slice.sequence),
        }
    }

    #[inline]
    pub fn copy(&mut self, list: &TakenEvents) -> TakenEvents {
        self.retain(list.last);
        if list.earlier != LinkId::NONE {
            self.links[list.earlier].references += 1;
        }
        TakenEvents { last: list.last, earlier: list.earlier }
    }

    #[inline]
    pub fn release(&mut self, mut list: TakenEvents) {
        loop {
            match list.last {
                Segment::Empty => {}
                Segment::One { take, .. } => self.events.release(take.event),
                Segment::Range(range) => self.loop_of_mut(range).unpin(range.start),
                Segment::Slice(slice) => self.sequences.release(slice.sequence, &mut self.events),
            }
            if list.earlier == LinkId::NONE {
                return;
            }
            let link = &mut self.links[list.earlier];
            link.references -= 1;
            if link.references > 0 {
                return;
            }
            let older = std::mem::take(&mut link.list);
            self.links.free(list.earlier);
            list = older;
        }
    }

    #[inline]
    pub fn append(&mut self, list: TakenEvents, segment: Segment) -> TakenEvents {
        self.retain(segment);
        let mut other_label = list.earlier;
        match list.last {
            Segment::Empty => return TakenEvents { last: segment, earlier: LinkId::NONE },
            Segment::One { label, .. } if list.earlier != LinkId::NONE => {
                let link = &self.links[list.earlier];
                if matches!(link.list.last, Segment::One { label: earlier, .. } if earlier == label) {
                    other_label = link.other_label;
                }
            }
            Segment::One { .. } | Segment::Range(_) | Segment::Slice(_) => {}
        }
        TakenEvents { last: segment, earlier: self.links.insert(Link { list, other_label, references: 1 }) }
    }

    /// Takes the last segment but one out of the list, unless that is its first.
    pub fn forget_last_but_one(&mut self, list: &mut TakenEvents) {
        let link = list.earlier;
        if link == LinkId::NONE || self.links[link].list.earlier == LinkId::NONE {
            return;
        }
        list.earlier = self.links[link].list.earlier;
        self.links[list.earlier].references += 1;
        self.release(TakenEvents { last: Segment::Empty, earlier: link });
    }

    /// Appends a range of a loop's events. It is merged into the list's last range if it follows on from that.
    #[inline]
    pub fn append_range(&mut self, mut list: TakenEvents, added: LoopRange, plan: &Plan) -> TakenEvents {
        if let Segment::Range(last) = &mut list.last
            && last.is_followed_by(added)
        {
            last.length += added.length;
            return list;
        }
        let was_in_loop = self.segments(&list).any(|segment| match segment {
            Segment::Empty => false,
            Segment::One { take, .. } => plan.atoms[take.atom].in_loop == Some(added.loop_id),
            Segment::Range(other) => other.loop_id == added.loop_id,
            Segment::Slice(slice) => {
                self.sequences.atoms(slice).iter().any(|&atom| plan.atoms[atom].in_loop == Some(added.loop_id))
            }
        });
        self.append(list, Segment::Range(LoopRange { is_whole: !was_in_loop, ..added }))
    }

    /// Newest first. It stops early if the step budget runs out.
    #[inline]
    pub fn segments<'a>(&'a self, list: &'a TakenEvents) -> impl Iterator<Item = Segment> + 'a {
        let older = |list: &&TakenEvents| match list.earlier {
            LinkId::NONE => None,
            link => Some(&self.links[link].list),
        };
        std::iter::successors(Some(list), older).map(|list| list.last).take_while(|_| self.charge(1))
    }

    /// Newest first. It stops early if the step budget runs out.
    pub fn takes<'a>(&'a self, list: &'a TakenEvents) -> impl Iterator<Item = Take> + 'a {
        self.takes_from(Cursor::at_end_of(list))
    }

    /// The same for one segment.
    pub fn takes_in(&self, segment: Segment) -> impl Iterator<Item = Take> {
        self.takes_from(Cursor { last: segment, earlier: LinkId::NONE })
    }

    #[inline]
    fn takes_from(&self, mut cursor: Cursor) -> impl Iterator<Item = Take> {
        std::iter::from_fn(move || {
            let take = self.take_at(cursor).filter(|_| self.charge(1))?;
            cursor = self.before(cursor);
            Some(take)
        })
    }

    /// How many takes the list has.
    pub fn length(&self, list: &TakenEvents) -> usize {
        let length = |segment| match segment {
            Segment::Empty => 0,
            Segment::One { .. } => 1,
            Segment::Range(LoopRange { length, .. }) | Segment::Slice(Slice { length, .. }) => length as usize,
        };
        self.segments(list).map(length).sum()
    }

    pub fn oldest_first(&self, list: &TakenEvents) -> Vec<Take> {
        let mut takes: Vec<Take> = self.takes(list).collect();
        takes.reverse();
        takes
    }

    /// The same, for a caller that may need only the first few. It stops early if the step budget runs out.
    pub fn takes_oldest_first<'a>(&'a self, list: &'a TakenEvents) -> impl Iterator<Item = Take> + 'a {
        let segments: SmallVec<[Segment; 4]> = self.segments(list).collect();
        let takes_of = move |segment| {
            (0..).map_while(move |offset: u32| match segment {
                Segment::Empty => None,
                Segment::One { take, .. } => (offset == 0).then_some(take),
                Segment::Range(range) => {
                    (offset < range.length).then(|| self.loop_of(range).get(range.start.plus(offset)))
                }
                Segment::Slice(slice) => self.sequences.takes(slice).get(offset as usize).copied(),
            })
        };
        segments.into_iter().rev().flat_map(takes_of).take_while(|_| self.charge(1))
    }

    /// The newest event with the label. `find_in_shared` finds it in a range or a slice.
    #[inline]
    pub fn last_labelled(
        &self,
        list: &TakenEvents,
        wanted: LabelId,
        find_in_shared: impl Fn(Segment) -> Option<EventId>,
    ) -> Option<EventId> {
        let mut segment = list.last;
        let mut next = list.earlier;
        loop {
            let found = match segment {
                Segment::One { take, label } if label == wanted => Some(take.event),
                Segment::Range(_) | Segment::Slice(_) => find_in_shared(segment),
                Segment::One { .. } | Segment::Empty => None,
            };
            if found.is_some() || next == LinkId::NONE || !self.charge(1) {
                return found;
            }
            let link = &self.links[next];
            segment = link.list.last;
            next = link.other_label;
        }
    }

    /// Whether a `disjoint` detection has used one of the list's events.
    pub fn has_consumed_event(&self, list: &TakenEvents) -> bool {
        self.segments(list).any(|segment| match segment {
            Segment::Empty => false,
            Segment::One { take, .. } => self.events[take.event].is_consumed,
            Segment::Range(range) => self.loop_of(range).has_consumed_event(range),
            Segment::Slice(_) => self.takes_in(segment).any(|take| self.events[take.event].is_consumed),
        })
    }

    /// `None` at the start of the list.
    #[inline]
    pub fn take_at(&self, cursor: Cursor) -> Option<Take> {
        match cursor.last {
            Segment::Empty => None,
            Segment::One { take, .. } => Some(take),
            Segment::Range(range) => Some(self.loop_of(range).get(range.end().previous())),
            Segment::Slice(slice) => self.sequences.takes(slice).last().copied(),
        }
    }

    /// One take further back.
    #[inline]
    pub fn before(&self, mut cursor: Cursor) -> Cursor {
        match &mut cursor.last {
            Segment::Range(LoopRange { length, .. }) | Segment::Slice(Slice { length, .. }) if *length > 1 => {
                *length -= 1;
                cursor
            }
            _ if cursor.earlier == LinkId::NONE => Cursor::default(),
            _ => Cursor::at_end_of(&self.links[cursor.earlier].list),
        }
    }
}
