//! Checks what the engine takes for granted about a rule's state, before that is restored. A checksum finds only
//! accidental damage.

use super::format::{SavedAttempt, SavedKeyTimes, SavedRule, SavedRun, SavedSegment, SavedState};

/// Nothing is counted this far, and counting on from here cannot overflow. The counts of a rule's versions are added up.
const MAX_COUNT: u64 = 1 << 62;

impl SavedRule {
    /// `key_parts` is how many fields the rule's key has, if that is known.
    pub(super) fn is_consistent(&self, key_parts: Option<usize>) -> bool {
        let is_sound = |key_times: &SavedKeyTimes| {
            key_times.after_sweep <= MAX_COUNT
                && key_times.times.iter().all(|(key, _)| key_parts.is_none_or(|parts| key.len() == parts))
        };
        self.counts.iter().chain([&self.bad_limits]).all(|count| *count <= MAX_COUNT / 16)
            && self.look_behinds.iter().chain(&self.suppressions).all(is_sound)
            && self
                .periods
                .iter()
                .flat_map(|period| &period.keys)
                .all(|key| key_parts.is_none_or(|parts| key.len() == parts))
            && self.sequences.iter().all(|takes| takes.is_sorted_by(|(earlier, _), (later, _)| earlier <= later))
            && self.attempts.is_sorted_by(|earlier, later| earlier.first_event < later.first_event)
            && self.attempts.iter().all(|attempt| self.is_consistent_attempt(attempt))
    }

    fn is_consistent_attempt(&self, attempt: &SavedAttempt) -> bool {
        match &attempt.state {
            SavedState::Runs(runs) => {
                !runs.is_empty() && runs.iter().all(|run| self.is_consistent_run(run, attempt.first_event))
            }
            SavedState::Combinations { later, .. } => {
                let events = later.iter().map(|(event, _)| *event);
                [attempt.first_event].into_iter().chain(events).is_sorted_by(|earlier, later| earlier < later)
            }
        }
    }

    /// A run has a path to go on by, and has taken its attempt's first event before any other.
    fn is_consistent_run(&self, run: &SavedRun, first_event: u32) -> bool {
        let first_take = run.taken.first().and_then(|segment| match *segment {
            SavedSegment::One(take) => Some(take),
            SavedSegment::Range { sequence, start, .. } | SavedSegment::Slice { sequence, start, .. } => {
                self.sequences.get(sequence as usize)?.get(start as usize).copied()
            }
        });
        let mut choices = run.paths.iter().flat_map(|path| &path.choices);
        // A value is a count or a time. Times go far past `MAX_COUNT`, so a value only needs room to be counted up.
        let mut values = run.paths.iter().flat_map(|path| &path.values);
        first_take.is_some_and(|(event, _)| event == first_event)
            && !run.paths.is_empty()
            && choices.all(|choice| (0..=MAX_COUNT as i64).contains(choice))
            && values.all(|value| value.checked_add(1 << 40).is_some())
    }
}
