//! One time for each key, remembered for a while: when a look-behind last saw its event, or when
//! a suppression last began.

use compact_str::CompactString;
use foldhash::HashMap;

use crate::event::Nanos;

/// Times that have lapsed are kept until there are this many keys.
const FIRST_SWEEP: usize = 50_000;

#[derive(Debug)]
pub struct Memory {
    pub times: HashMap<CompactString, Nanos>,
    /// How long a time matters.
    pub reach: Nanos,
    /// The latest instant that a swept-out time reached to.
    pub forgotten_until: Nanos,
    pub after_sweep: usize,
    /// How much longer than `reach` a time is kept, for interval events, which look back from when they began.
    pub margin: Nanos,
}

impl Memory {
    pub fn new(reach: Option<Nanos>) -> Memory {
        let reach = reach.unwrap_or(Nanos::MAX);
        Memory { times: HashMap::default(), reach, forgotten_until: Nanos::MIN, after_sweep: 0, margin: 0 }
    }

    /// The last instant that the key's time reaches to.
    #[inline]
    pub fn reaches_to(&self, key: &str) -> Option<Nanos> {
        Some(self.end_of(*self.times.get(key)?))
    }

    fn end_of(&self, time: Nanos) -> Nanos {
        if self.reach == Nanos::MAX { Nanos::MAX } else { time.saturating_add(self.reach) }
    }

    /// Keeps times long enough for an interval of twice this length.
    #[inline]
    pub fn allow_for_interval(&mut self, length: Nanos) {
        self.margin = self.margin.max(length.saturating_mul(2));
    }

    /// Now and then this sweeps out what has lapsed, and then the oldest beyond `limit`. Gives how many of the latter
    /// there were.
    #[inline]
    pub fn remember(&mut self, key: &str, now: Nanos, limit: usize) -> u64 {
        match self.times.get_mut(key) {
            Some(time) => *time = now,
            None => drop(self.times.insert(key.into(), now)),
        }
        let sweep_past = FIRST_SWEEP.max(2 * self.after_sweep).min(limit.saturating_add(limit / 8));
        if self.times.len() > sweep_past { self.sweep(now, limit) } else { 0 }
    }

    #[cold]
    fn sweep(&mut self, now: Nanos, limit: usize) -> u64 {
        let mut times: Vec<_> = self.times.drain().map(|(key, time)| (time, key)).collect();
        // Otherwise one event that began in 1970 would keep every time for ever.
        let oldest = times.iter().map(|(time, _)| *time).min().unwrap_or(now);
        self.margin = self.margin.min(now.saturating_sub(oldest));
        let needed_from = now.saturating_sub(self.margin);
        let lapsed = times.extract_if(.., |(time, _)| self.end_of(*time) < needed_from).map(|(time, _)| time).max();
        self.forgotten_until = lapsed.map_or(Nanos::MIN, |time| self.end_of(time)).max(self.forgotten_until);
        let excess = times.len().saturating_sub(limit);
        if excess > 0 {
            times.select_nth_unstable(excess - 1);
        }
        self.times = times.into_iter().skip(excess).map(|(time, key)| (key, time)).collect();
        self.after_sweep = self.times.len();
        excess as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_very_long_interval_does_not_keep_every_time() {
        let mut memory = Memory::new(Some(10));
        memory.allow_for_interval(Nanos::MAX);
        for time in 0..6 * FIRST_SWEEP {
            assert_eq!(memory.remember(&time.to_string(), time as Nanos, usize::MAX), 0);
        }
        assert!(memory.times.len() < 3 * FIRST_SWEEP, "it has {} times", memory.times.len());
    }
}
