//! Sets a snapshot's clock back.

use super::format::{SavedAttempt, SavedPath, SavedRule, SavedSegment, SavedState, SavedTake, Snapshot};
use crate::compile::automaton::values_that_are_ends;
use crate::event::Nanos;

impl Snapshot {
    /// Forgets all that the rules have had after `time`. Gives how many attempts of each rule that ends.
    pub fn rewind(&mut self, time: Nanos) -> Vec<(String, u64)> {
        self.clock = self.clock.min(time);
        let ended = self.rules.iter_mut().map(|rule| (rule.rewind(time), rule.name.clone()));
        ended.filter(|(count, _)| *count > 0).map(|(count, name)| (name, count)).collect()
    }

    /// Whether its rules ran with the whole events kept.
    #[cfg(feature = "server")]
    pub fn keeps_events(&self) -> bool {
        self.rules.iter().flat_map(|rule| &rule.fields).any(Vec::is_empty)
    }
}

impl SavedRule {
    fn rewind(&mut self, time: Nanos) -> u64 {
        self.last_overflow.take_if(|last| *last > time);
        for key_times in self.look_behinds.iter_mut().chain(&mut self.suppressions) {
            key_times.times.retain(|(_, remembered)| *remembered <= time);
            key_times.forgotten_until = key_times.forgotten_until.min(time);
        }
        self.periods.retain(|period| period.since <= time.saturating_add(1));
        self.table.iter_mut().for_each(|table| table.rewind(time));
        self.events.retain(|event| event.time <= time);
        let kept_events = self.events.len() as u32;
        for takes in &mut self.sequences {
            takes.retain(|(event, _)| *event < kept_events);
        }
        let count = self.attempts.len();
        self.attempts.retain_mut(|attempt| attempt.rewind(time, kept_events, &self.sequences, &self.stored_names));
        (count - self.attempts.len()) as u64
    }
}

impl SavedAttempt {
    /// Says whether it can go on, with just the first `kept_events` events and these sequences.
    fn rewind(&mut self, time: Nanos, kept_events: u32, sequences: &[Vec<SavedTake>], names: &[String]) -> bool {
        let runs = match &mut self.state {
            SavedState::Runs(runs) => runs,
            SavedState::Combinations { later, .. } => {
                later.retain(|(event, _)| *event < kept_events);
                return self.first_event < kept_events;
            }
        };
        let is_kept = |segment: &SavedSegment| match *segment {
            SavedSegment::One((event, _)) => event < kept_events,
            SavedSegment::Range { sequence, start, length } | SavedSegment::Slice { sequence, start, length } => {
                sequences.get(sequence as usize).is_some_and(|takes| start as usize + length as usize <= takes.len())
            }
        };
        // A value is a count or a time, and no count is as large as a time since 1971.
        let began_in_time = |path: &SavedPath| {
            let mut are_ends = values_that_are_ends(names.get(path.stored_name as usize).map_or("", String::as_str));
            path.values.iter().all(|value| are_ends.next() == Some(true) || *value <= time)
        };
        runs.retain(|run| run.taken.iter().all(is_kept) && run.paths.iter().all(began_in_time));
        !runs.is_empty()
    }
}
