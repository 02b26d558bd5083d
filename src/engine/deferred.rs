//! `select any` without its combinations: each key keeps just the events that fit, in one queue for
//! each atom. All the runs in a state have the same future, so the queues stand for them all, and
//! they are spelled out only when an event can complete a match.

use std::collections::VecDeque;

use super::agenda::Wake;
use super::detector::{Store, Turn};
use super::held::{EventId, Held, Place};
use super::keys::KeyId;
use super::observe::{Cause, Note};
use super::slab::{NONE, beside};
use super::step::Owner;
use crate::compile::plan::{Atoms, Deferral};
use crate::compile::rule::AtomId;
use crate::event::Nanos;
use crate::optimisations::Optimisation;

#[derive(Clone, Copy, Debug)]
pub struct Buffered {
    pub place: Place,
    pub event: EventId,
    pub fits: Atoms,
}

pub type Queue = VecDeque<Buffered>;

#[derive(Debug, Default)]
pub struct Buffer {
    /// The first events of the attempts. For each, [`super::held::HeldEvent::runs`] is the key.
    pub starts: Queue,
    pub by_atom: Vec<Queue>,
    /// No queue has an event at or before this place.
    trimmed_to: Place,
}

#[derive(Debug, Default)]
pub struct Buffers {
    pub by_key: Vec<Buffer>,
    pub attempts: usize,
}

pub fn atoms(mut set: Atoms) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let atom = (set != 0).then_some(set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(atom)
    })
}

#[inline]
pub fn remove(queue: &mut Queue, place: Place) -> Option<Buffered> {
    let oldest = queue.pop_front_if(|entry| entry.place == place);
    oldest.or_else(|| queue.remove(queue.binary_search_by_key(&place, |entry| entry.place).ok()?))
}

impl Buffers {
    #[inline]
    pub fn open(&mut self, key: KeyId, entry: Buffered, held: &mut Held) {
        held.retain(entry.event);
        held.events[entry.event].runs = key;
        self.by_key[key as usize].starts.push_back(entry);
        self.attempts += 1;
    }

    #[inline]
    pub fn push(&mut self, key: KeyId, entry: Buffered, atoms: impl Iterator<Item = usize>, held: &mut Held) {
        for atom in atoms {
            held.retain(entry.event);
            beside(&mut self.by_key[key as usize].by_atom, atom as u32).push_back(entry);
        }
    }
}

impl<'a> Turn<'a> {
    pub fn buffer_and_search(&mut self, deferral: &'a Deferral, key: KeyId, opens: bool) {
        let Some(event) = self.event else { return };
        beside(&mut self.live.buffers.by_key, key);
        self.expire_buffered(deferral, key, self.now.saturating_sub(1));
        let typed = deferral.of_type(&event.header);
        let unfit = atoms(typed & deferral.tested).filter(|&atom| !self.may_fit(atom as AtomId));
        let fits = unfit.fold(typed, |fits, atom| fits & !(1 << atom));
        let entry = Buffered { event: self.hold(event), place: self.own.place, fits };
        let Store { buffers, trails, .. } = &mut *self.live;
        if !buffers.by_key[key as usize].starts.is_empty() {
            buffers.push(key, entry, atoms(fits & (deferral.continuing | deferral.vetoes)), &mut trails.held);
        }
        if opens && fits & deferral.opening != 0 {
            buffers.open(key, entry, &mut trails.held);
            let first = [(fits & deferral.opening).trailing_zeros()];
            self.note_about(Owner { key, attempt: entry.event }, |attempt| Note::Took { attempt, atoms: &first });
        }
        if fits & deferral.completing != 0 {
            self.search(deferral, key, entry);
        }
        if fits & deferral.opening != 0 && fits & deferral.lasting == 0 {
            self.end_buffered_attempt(key, entry.place, Cause::ConditionFalse(0));
        }
        self.tidy_buffer(key, deferral.window);
    }

    /// Ends the key's attempts whose windows end at or before `time`.
    #[inline]
    pub fn expire_buffered(&mut self, deferral: &Deferral, key: KeyId, time: Nanos) {
        while let (Some(window), Some(&start)) =
            (deferral.window, self.live.buffers.by_key[key as usize].starts.front())
            && self.live.trails.held.events[start.event].time.saturating_add(window) <= time
        {
            self.end_buffered_attempt(key, start.place, Cause::WindowOver(0));
        }
    }

    /// Ends the attempt that began at `place`, and says whether there was one.
    #[inline]
    pub fn end_buffered_attempt(&mut self, key: KeyId, place: Place, cause: Cause) -> bool {
        let Some(start) = remove(&mut self.live.buffers.by_key[key as usize].starts, place) else { return false };
        if self.observer.is_some() {
            let owner = Owner { key, attempt: start.event };
            let cancelled = self.note_furthest(key, start).filter(|_| cause == Cause::WindowOver(0));
            self.note_closed(owner, cancelled.unwrap_or(cause));
            self.note_about(owner, |attempt| Note::Over { attempt });
        }
        self.live.buffers.attempts -= 1;
        self.live.trails.held.events[start.event].runs = NONE;
        self.live.trails.held.release(start.event);
        true
    }

    /// Frees the events that no attempt began before, and the key if it has no attempt. Events do
    /// most of the expiring, so the alarm is only for when the last attempt's window ends.
    #[inline]
    pub fn tidy_buffer(&mut self, key: KeyId, window: Option<Nanos>) {
        let Store { buffers, trails, keys, runs, .. } = &mut *self.live;
        let buffer = &mut buffers.by_key[key as usize];
        let oldest = buffer.starts.front().map_or(Place::MAX, |start| start.place);
        let is_trimmed = std::mem::replace(&mut buffer.trimmed_to, oldest) == oldest;
        if !is_trimmed || !self.program.optimisations.has(Optimisation::Memos) {
            for queue in &mut buffer.by_atom {
                while let Some(entry) = queue.pop_front_if(|entry| entry.place <= oldest) {
                    trails.held.release(entry.event);
                }
            }
        }
        match (buffer.starts.back(), window) {
            (None, _) => {
                *buffer = Buffer::default();
                runs.alarms.clear(key);
                keys.remove(key);
            }
            (Some(newest), Some(window)) => {
                let due = trails.held.events[newest.event].time.saturating_add(window);
                runs.alarms.set(Wake { due, rule: self.concern.rule, sleeper: key }, self.agenda);
            }
            (Some(_), None) => {}
        }
    }
}
