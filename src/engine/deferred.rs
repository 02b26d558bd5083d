//! `select any` without its combinations: each key keeps just the events that fit, in one queue for
//! each atom. All the runs in a state have the same future, so the queues stand for them all, and
//! they are spelled out only when an event can complete a match.

use std::collections::VecDeque;

use super::agenda::Wake;
use super::detector::{Detector, Turn};
use super::held::{EventId, Held, Place};
use super::keys::KeyId;
use super::slab::{NONE, beside};
use crate::compile::plan::{Atoms, Deferral};
use crate::compile::rule::AtomId;
use crate::event::Nanos;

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

pub fn remove(queue: &mut Queue, place: Place) -> Option<Buffered> {
    queue.remove(queue.binary_search_by_key(&place, |entry| entry.place).ok()?)
}

impl Buffers {
    #[inline]
    pub fn end_attempt(&mut self, start: Buffered, held: &mut Held) {
        self.attempts -= 1;
        held.events[start.event].runs = NONE;
        held.release(start.event);
    }

    /// Ends the key's oldest attempts, for as long as `over` holds of their first event's time.
    #[inline]
    pub fn end_while(&mut self, key: KeyId, held: &mut Held, over: impl Fn(Nanos) -> bool) {
        while let Some(start) = self.by_key[key as usize].starts.pop_front_if(|s| over(held.events[s.event].time)) {
            self.end_attempt(start, held);
        }
    }

    pub fn push(&mut self, key: KeyId, entry: Buffered, opens: bool, deferral: &Deferral, held: &mut Held) {
        let buffer = &mut self.by_key[key as usize];
        if !buffer.starts.is_empty() {
            for atom in atoms(entry.fits & (deferral.continuing | deferral.vetoes)) {
                held.retain(entry.event);
                beside(&mut buffer.by_atom, atom as u32).push_back(entry);
            }
        }
        if opens {
            held.retain(entry.event);
            held.events[entry.event].runs = key;
            buffer.starts.push_back(entry);
            self.attempts += 1;
        }
    }
}

impl<'a> Turn<'a> {
    pub fn buffer_and_search(&mut self, deferral: &'a Deferral, key: KeyId, opens: bool) {
        let Some(event) = self.event else { return };
        let fits =
            (0..self.rule.atoms.len() as AtomId).fold(0, |fits, atom| fits | Atoms::from(self.may_fit(atom)) << atom);
        let opens = opens && fits & deferral.opening != 0;
        let entry = Buffered { event: self.hold(event), place: self.live.place, fits };
        let Detector { buffers, trails, .. } = &mut *self.live;
        beside(&mut buffers.by_key, key);
        if let Some(window) = deferral.window {
            buffers.end_while(key, &mut trails.held, |time| time.saturating_add(window) < self.now);
        }
        buffers.push(key, entry, opens, deferral, &mut trails.held);
        if fits & deferral.completing != 0 {
            self.search(deferral, key, entry);
        }
        let Detector { buffers, trails, .. } = &mut *self.live;
        let is_over = |start: &mut Buffered| start.place == entry.place && fits & deferral.lasting == 0;
        if let Some(start) = buffers.by_key[key as usize].starts.pop_back_if(is_over) {
            buffers.end_attempt(start, &mut trails.held);
        }
        self.tidy_buffer(key, deferral.window);
    }

    pub fn expire_buffer(&mut self, deferral: &Deferral, key: KeyId) {
        let (Detector { buffers, trails, .. }, window) = (&mut *self.live, deferral.window.unwrap_or(Nanos::MAX));
        buffers.end_while(key, &mut trails.held, |time| time.saturating_add(window) <= self.now);
        self.tidy_buffer(key, deferral.window);
    }

    /// Gives up the key's oldest attempt.
    pub fn drop_buffered_attempt(&mut self, key: KeyId) {
        let Detector { buffers, trails, .. } = &mut *self.live;
        if let Some(start) = buffers.by_key[key as usize].starts.pop_front() {
            buffers.end_attempt(start, &mut trails.held);
        }
        self.tidy_buffer(key, None);
    }

    /// Frees the events that no attempt began before, and the key if it has no attempt. Events do
    /// most of the expiring, so the alarm is only for when the last attempt's window ends.
    #[inline]
    pub fn tidy_buffer(&mut self, key: KeyId, window: Option<Nanos>) {
        let Detector { buffers, trails, keys, runs, .. } = &mut *self.live;
        let buffer = &mut buffers.by_key[key as usize];
        let oldest = buffer.starts.front().map_or(Place::MAX, |start| start.place);
        for queue in &mut buffer.by_atom {
            while let Some(entry) = queue.pop_front_if(|entry| entry.place <= oldest) {
                trails.held.release(entry.event);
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
                runs.alarms.set(Wake { due, rule: self.id, sleeper: key }, self.agenda);
            }
            (Some(_), None) => {}
        }
    }
}
