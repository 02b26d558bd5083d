//! How far time has got in a topic's partitions, going by the events that have been read from them.
//!
//! A watermark trails the last events that were read, so that a backlog may be as far out of order as a file may. It goes
//! by each batch's median, so that a few wrong stamps neither take a partition ahead nor keep it back.

use std::collections::VecDeque;

use super::hold::LONGEST_HOLD;
use super::watermark::NEVER;
use crate::codec::Batch;
use crate::event::Nanos;
use crate::event::time::SECOND;

/// How many events a topic's partitions are read ahead by together, and each of them at least.
const LOOK_AHEAD: usize = 100_000;
const LEAST_LOOK_AHEAD: usize = 500;
/// For how long after they were read old events hold the clock.
const HISTORY_WAIT: Nanos = 2 * SECOND;

/// How far a partition is read ahead: by so many events, or by so many bytes of them if that is less.
#[derive(Clone, Copy)]
pub struct LookAhead {
    events: usize,
    pub bytes: usize,
}

impl LookAhead {
    /// Together they take an eighth of `max_held`. That leaves room for each one's last read, for the hold, and for
    /// what was held before a restart.
    pub fn of_each(partition_count: usize, max_held: usize) -> LookAhead {
        let events = (LOOK_AHEAD / partition_count).max(LEAST_LOOK_AHEAD);
        LookAhead { events, bytes: (max_held / 8 / partition_count).max(1) }
    }

    /// Large events count as several.
    fn count_of(self, batch: &Batch) -> usize {
        batch.len().max(batch.size() * self.events / self.bytes)
    }
}

/// A queue of batches that each have a time, and the earliest of those.
#[derive(Default)]
struct Window {
    /// For each batch, oldest first, how many events it has and the wall time at which it was read.
    batches: VecDeque<(usize, Nanos)>,
    events: usize,
    /// How many batches have left.
    removed: u64,
    /// The batches that are earlier than all those after them, each with its number and its time.
    minima: VecDeque<(u64, Nanos)>,
}

impl Window {
    fn push(&mut self, events: usize, time: Nanos, now: Nanos) {
        while self.minima.pop_back_if(|(_, other)| *other >= time).is_some() {}
        self.minima.push_back((self.removed + self.batches.len() as u64, time));
        self.batches.push_back((events, now));
        self.events += events;
    }

    fn pop(&mut self) {
        let Some((events, _)) = self.batches.pop_front() else { return };
        self.events -= events;
        self.minima.pop_front_if(|(number, _)| *number == self.removed);
        self.removed += 1;
    }

    /// Keeps the fewest batches that have so many events.
    fn shrink_to(&mut self, events: usize) {
        while self.batches.front().is_some_and(|(oldest, _)| self.events - oldest >= events) {
            self.pop();
        }
    }

    fn earliest(&self) -> Option<Nanos> {
        self.minima.front().map(|(_, time)| *time)
    }
}

pub struct PartitionWatermark(Window);

impl Default for PartitionWatermark {
    /// Until its look-ahead has been read, a partition may have events of any time.
    fn default() -> PartitionWatermark {
        let mut window = Window::default();
        window.push(0, NEVER, NEVER);
        PartitionWatermark(window)
    }
}

impl PartitionWatermark {
    /// What it has still to give is taken to be no earlier than this.
    pub fn time(&self) -> Nanos {
        self.0.earliest().unwrap_or(NEVER)
    }

    pub fn observe(&mut self, batch: &Batch, look_ahead: LookAhead, now: Nanos) {
        if batch.is_empty() {
            return;
        }
        let mut times: Vec<Nanos> = batch.rows.iter().map(|row| row.time).collect();
        let (_, median, _) = times.select_nth_unstable((batch.len() - 1) / 2);
        self.0.push(look_ahead.count_of(batch), *median, now);
        self.0.shrink_to(look_ahead.events);
    }

    /// It has been read to its end, so a later backlog starts from its last batch.
    pub fn note_end(&mut self) {
        self.0.shrink_to(1);
    }
}

/// While history is being written to a topic, its partitions keep reaching their ends, though one may be hours of that
/// history behind another. So events that are not of the present hold the clock for a moment after they were read.
#[derive(Default)]
pub struct RecentHistory(Window);

impl RecentHistory {
    /// For a batch that took its partition to its end. `now` is the wall time, here and below.
    pub fn observe(&mut self, batch: &Batch, look_ahead: LookAhead, now: Nanos) {
        let is_old = batch.rows.iter().all(|row| now.saturating_sub(row.time) > LONGEST_HOLD);
        if let Some(earliest) = batch.rows.iter().map(|row| row.time).min().filter(|_| is_old) {
            self.0.push(look_ahead.count_of(batch), earliest, now);
            self.0.shrink_to(look_ahead.events);
        }
    }

    /// More events from this time on may be on their way.
    pub fn time(&mut self, now: Nanos) -> Option<Nanos> {
        while self.0.batches.front().is_some_and(|(_, read_at)| now.saturating_sub(*read_at) > HISTORY_WAIT) {
            self.0.pop();
        }
        self.0.earliest()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::Row;
    use crate::event::TypeId;

    fn batch(times: impl IntoIterator<Item = Nanos>) -> Batch {
        let rows = times.into_iter().map(|time| Row::of_report(TypeId::OTHER, time, 0)).collect();
        Batch { rows, ..Batch::default() }
    }

    #[test]
    fn a_watermark_trails_by_its_look_ahead_whatever_a_few_stamps_say() {
        let mut watermark = PartitionWatermark::default();
        let mut observe = |times: Vec<Nanos>| {
            watermark.observe(&batch(times), LookAhead::of_each(1_000, usize::MAX), 0);
            watermark.time()
        };
        assert_eq!(observe((0..300).collect()), NEVER);
        assert_eq!(observe((300..600).collect()), 149);
        assert_eq!(observe((600..900).chain([Nanos::MAX; 2]).collect()), 449);
        assert_eq!(observe((900..1_200).chain([0; 2]).collect()), 750);
        assert_eq!(observe((1_200..1_500).collect()), 1_048);
        assert_eq!(observe(vec![1_700]), 1_048);
        watermark.note_end();
        assert_eq!(watermark.time(), 1_700);
    }

    #[test]
    fn only_old_events_hold_the_clock_and_only_for_a_moment() {
        let now = 1_000 * SECOND;
        let (mut history, look_ahead) = (RecentHistory::default(), LookAhead::of_each(1, usize::MAX));
        history.observe(&batch([5, now - SECOND]), look_ahead, now);
        assert_eq!(history.time(now), None);
        history.observe(&batch([9, 7]), look_ahead, now);
        history.observe(&batch([8]), look_ahead, now + SECOND);
        let times = [0, 3, 4].map(|seconds| history.time(now + seconds * SECOND));
        assert_eq!(times, [Some(7), Some(8), None]);
    }
}
