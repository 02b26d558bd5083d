//! One time for each key, remembered for a while: when a look-behind last saw its event, or when
//! a suppression last began.

use compact_str::CompactString;
use foldhash::HashMap;

use crate::event::Nanos;

/// Expired times are kept until there are this many keys.
const FIRST_SWEEP: usize = 50_000;
/// About how many bytes an entry takes, without its key's text.
const ENTRY_BYTES: usize = 64;

#[derive(Debug)]
pub struct KeyTimes {
    pub times: HashMap<CompactString, Nanos>,
    /// How long after it a time expires.
    span: Nanos,
    /// The latest expiry among the times that have been swept out.
    pub forgotten_until: Nanos,
    /// How many keys the last sweep left.
    pub after_sweep: usize,
    /// How long a time is kept after its expiry, for interval events, which look back from when they began.
    pub margin: Nanos,
}

impl KeyTimes {
    /// With no `span`, times never expire.
    pub fn new(span: Option<Nanos>) -> KeyTimes {
        let span = span.unwrap_or(Nanos::MAX);
        KeyTimes { times: HashMap::default(), span, forgotten_until: Nanos::MIN, after_sweep: 0, margin: 0 }
    }

    /// When the key's time expires, if it has one.
    #[inline]
    pub fn expiry_for(&self, key: &str) -> Option<Nanos> {
        self.times.get(key).map(|&time| self.expiry_of(time))
    }

    fn expiry_of(&self, time: Nanos) -> Nanos {
        if self.span == Nanos::MAX { Nanos::MAX } else { time.saturating_add(self.span) }
    }

    /// Keeps times long enough for an interval of twice this length.
    #[inline]
    pub fn allow_for_interval(&mut self, length: Nanos) {
        self.margin = self.margin.max(length.saturating_mul(2));
    }

    /// Sets the key's time, and now and then sweeps. Gives how many unexpired keys were dropped to stay within `limit`.
    #[inline]
    pub fn remember(&mut self, key: &str, now: Nanos, limit: usize) -> u64 {
        if let Some(time) = self.times.get_mut(key) {
            *time = now;
        } else {
            self.times.insert(key.into(), now);
        }
        let sweep_past = FIRST_SWEEP.max(2 * self.after_sweep).min(limit.saturating_add(limit / 8));
        if self.times.len() > sweep_past { self.sweep(now, limit) } else { 0 }
    }

    /// Removes the expired times, and then the oldest beyond `limit`. Gives how many of the latter there were.
    #[cold]
    fn sweep(&mut self, now: Nanos, limit: usize) -> u64 {
        let mut times: Vec<_> = self.times.drain().map(|(key, time)| (time, key)).collect();
        // Without this cap, one event that began in 1970 would keep every time for ever.
        let oldest = times.iter().map(|(time, _)| *time).min().unwrap_or(now);
        self.margin = self.margin.min(now.saturating_sub(oldest));

        let needed_from = now.saturating_sub(self.margin);
        let expired = times.extract_if(.., |(time, _)| self.expiry_of(*time) < needed_from);
        if let Some(latest) = expired.map(|(time, _)| time).max() {
            self.forgotten_until = self.forgotten_until.max(self.expiry_of(latest));
        }

        let excess = times.len().saturating_sub(limit);
        if excess > 0 {
            times.select_nth_unstable(excess - 1);
        }
        self.times = times.into_iter().skip(excess).map(|(time, key)| (key, time)).collect();
        self.after_sweep = self.times.len();
        excess as u64
    }

    /// About how many bytes it takes.
    pub fn memory(&self) -> usize {
        self.times.keys().map(|key| ENTRY_BYTES + key.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_very_long_interval_does_not_keep_every_time() {
        let mut seen = KeyTimes::new(Some(10));
        seen.allow_for_interval(Nanos::MAX);
        for time in 0..6 * FIRST_SWEEP {
            assert_eq!(seen.remember(&time.to_string(), time as Nanos, usize::MAX), 0);
        }
        assert!(seen.times.len() < 3 * FIRST_SWEEP, "it has {} times", seen.times.len());
    }
}
