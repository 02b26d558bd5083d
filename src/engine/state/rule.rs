//! The state that belongs to one rule alone.

use std::ops::AddAssign;

use super::ids::{EventId, EventNumber, GroupId, KeyId, TableId};
use super::key_times::KeyTimes;
use super::periods::Periods;
use crate::compile::RuleId;
use crate::compile::rule::Rule;

/// A few attempts in a loop can hold any number of events, so events are limited too: to this many for each attempt
/// allowed.
pub const EVENTS_PER_ATTEMPT: usize = 4;
/// The limit on events is never lower than the longest count that a rule can ask for.
const MIN_EVENT_LIMIT: usize = 2_000_000;

/// The fields that every turn reads come first, in one cache line.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub struct RuleState {
    pub group: GroupId,
    /// See [`crate::compile::Candidate::representative`].
    pub representative: RuleId,
    /// Its share of its group's runs and events.
    pub size: Size,
    /// The number of its latest event.
    pub event_number: EventNumber,
    /// Spares a rule with no `by` the search for its one key. The key may have been freed since.
    pub last_key: KeyId,
    /// `NONE` unless it is a table.
    pub table: TableId,
    /// Some event has begun before its `time`.
    pub seen_intervals: bool,
    /// It is an earlier version, or has one with the same key.
    pub has_versions: bool,
    /// It has no versions, look-behinds, `per` or `suppress until`, so an event goes straight to its matcher.
    pub is_plain: bool,
    pub tally: Tally,
    pub slowness: Slowness,
    pub look_behinds: Vec<KeyTimes>,
    pub suppressions: Option<Box<KeyTimes>>,
    pub periods: Option<Box<Periods>>,
    /// The first events of the attempts to drop next if the limit is reached, the oldest last.
    pub next_to_drop: Vec<(EventNumber, EventId)>,
}

impl RuleState {
    pub fn new(rule: &Rule, group: GroupId, representative: RuleId) -> RuleState {
        let has_versions = !rule.is_current() || !rule.other_versions.is_empty();
        let rearms = rule.suppress.is_some_and(|suppress| suppress.rearm.count > 0);
        RuleState {
            group,
            representative,
            has_versions,
            is_plain: !has_versions && !rearms && rule.look_behinds.is_empty() && rule.period.is_none(),
            periods: rule.period.map(|_| Box::default()),
            look_behinds: rule.look_behinds.iter().map(|behind| KeyTimes::new(behind.reach)).collect(),
            suppressions: rule.suppress.map(|suppress| Box::new(KeyTimes::new(suppress.nanos))),
            ..RuleState::default()
        }
    }

    /// About how many bytes its look-behinds, suppressions and periods take.
    pub fn memory(&self) -> usize {
        let of_times: usize = self.look_behinds.iter().chain(self.suppressions.as_deref()).map(KeyTimes::memory).sum();
        of_times + self.periods.as_deref().map_or(0, Periods::memory)
    }
}

/// A leaky bucket of the runs that a rule has stepped in its costly turns.
#[derive(Debug, Default)]
pub struct Slowness {
    visits: u64,
    last_turn: u64,
}

impl Slowness {
    pub const MANY_VISITS: usize = 100;
    /// One turn may end any number of attempts, each of which was paid for by its first event.
    const MOST_IN_A_TURN: usize = 5_000;
    const LEAK_PER_TURN: u64 = 10;
    const TOO_MANY: u64 = 500_000;

    /// Says whether the rule is slow. `turn` counts those of all rules.
    pub fn add(&mut self, visits: usize, turn: u64) -> bool {
        let leaked = (turn - std::mem::replace(&mut self.last_turn, turn)) * Slowness::LEAK_PER_TURN;
        self.visits = self.visits.saturating_sub(leaked) + visits.min(Slowness::MOST_IN_A_TURN) as u64;
        self.visits > Slowness::TOO_MANY
    }
}

/// An amount of live state.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub runs: usize,
    pub events: usize,
}

impl Size {
    /// The most that one rule may have.
    #[inline]
    pub fn limit(max_attempts: usize) -> Size {
        Size { runs: max_attempts, events: MIN_EVENT_LIMIT.max(max_attempts.saturating_mul(EVENTS_PER_ATTEMPT)) }
    }

    #[inline]
    pub fn minus(self, other: Size) -> Size {
        Size { runs: self.runs - other.runs, events: self.events - other.events }
    }
}

/// What has become of one rule's events and attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// For a table, its changes.
    pub detections: u64,
    pub suppressed: u64,
    /// Events that fit one of its atoms but lacked a key field.
    pub keyless: u64,
    /// Attempts that another attempt's detection ended.
    pub ended_by_detection: u64,
    pub waiting: u64,
    /// Attempts, remembered keys and rows given up to stay within the limit.
    pub dropped: u64,
    /// Times that an attempt could not work out a limit.
    pub bad_limits: u64,
    /// Those that a table has now.
    pub rows: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Tally) {
        self.detections += other.detections;
        self.suppressed += other.suppressed;
        self.keyless += other.keyless;
        self.ended_by_detection += other.ended_by_detection;
        self.waiting += other.waiting;
        self.dropped += other.dropped;
        self.bad_limits += other.bad_limits;
        self.rows += other.rows;
    }
}
