//! Adds events to trails.

use super::detector::{Store, Turn};
use super::keys::KeyId;
use super::slab::NONE;
use super::step::Owner;
use super::tape::Tape;
use super::trails::{Piece, Stretch, Take, Trail};
use crate::compile::rule::Report;

impl Turn<'_> {
    /// Adds a take to a trail, through its loop's tape if it has one.
    #[inline]
    pub fn take(&mut self, trail: Trail, take: Take, owner: Owner) -> Trail {
        if let Some(stretch) = self.record_on_tape(take, owner.key) {
            return self.live.trails.append_taped(trail, stretch, &self.machine.plan);
        }
        self.take_alone(trail, take, owner)
    }

    #[inline]
    pub fn take_alone(&mut self, trail: Trail, take: Take, owner: Owner) -> Trail {
        if self.rule.report == Report::Disjoint && take.event != owner.attempt {
            self.live.trails.held.add_holder(take.event, owner.attempt);
        }
        self.live
            .trails
            .append(trail, Piece::One(take, self.machine.plan.atoms[take.atom as usize].label.unwrap_or(NONE)))
    }

    /// The stretch of just this take, if its atom is in a loop.
    #[inline]
    pub fn record_on_tape(&mut self, take: Take, key: KeyId) -> Option<Stretch> {
        let plan = &self.machine.plan;
        let tape = plan.atoms[take.atom as usize].in_loop?;
        let Store { keys, trails, .. } = &mut *self.live;
        let reel = &mut keys.records[key].reel;
        if *reel == NONE {
            *reel = trails.reels.claim();
            trails.reels[*reel].extend(plan.loops.iter().map(Tape::new));
        }
        let (held, meter) = (&mut trails.held, trails.meter.as_ref());
        let start = trails.reels[*reel][tape as usize].record(take, self.rule, plan, held, meter)?;
        Some(Stretch { reel: *reel, tape, start, length: 1, whole: false })
    }
}
