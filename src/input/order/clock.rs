//! How far time is known to have got, going by what each input and each source has sent.

use super::{InputKind, OrderOptions};
use crate::event::Nanos;
use crate::input::batch::Row;

/// The mark of an input or a source that has sent nothing.
pub const NEVER: Nanos = Nanos::MIN;

pub struct Lane {
    pub pace: InputKind,
    pub open: bool,
    /// A live input has more to give at once, so the others wait for it as they do for a pipe.
    pub has_backlog: bool,
    /// The latest time that it has sent.
    pub mark: Nanos,
}

impl Lane {
    fn holds_back(&self) -> bool {
        self.open && (self.pace == InputKind::Pipe || self.has_backlog)
    }
}

pub struct Clock {
    pub lanes: Vec<Lane>,
    /// The mark of each source that is waited for, and the lowest of them.
    pub sources: Vec<Nanos>,
    pub slowest: Nanos,
    lateness: Nanos,
    follows_wall: bool,
    /// The latest mark of any input, and the wall time at which the last event came on time.
    pub newest: Nanos,
    pub last_arrival: Nanos,
    /// The wall clock is taken to have got no further than this.
    pub paused_at: Nanos,
}

impl Clock {
    pub fn new(options: &OrderOptions, sources: usize) -> Clock {
        Clock {
            lanes: Vec::new(),
            sources: vec![NEVER; sources],
            slowest: NEVER,
            lateness: options.lateness,
            follows_wall: options.follows_wall,
            newest: NEVER,
            last_arrival: 0,
            paused_at: Nanos::MAX,
        }
    }

    pub fn add(&mut self, pace: InputKind) {
        self.lanes.push(Lane { pace, open: true, has_backlog: false, mark: NEVER });
    }

    pub fn waits_for_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    /// Whether the wall clock bounds this input's times.
    pub fn is_live(&self, input: usize) -> bool {
        self.follows_wall && self.lanes[input].pace == InputKind::Live
    }

    /// The time by which an event of a stream is judged: it is late if it is more than the lateness before this.
    #[inline]
    pub fn front(&self, input: usize, now: Nanos) -> Nanos {
        let lane = &self.lanes[input];
        let front = match lane.pace {
            InputKind::File => NEVER,
            _ if self.waits_for_sources() => self.slowest,
            _ => lane.mark,
        };
        if self.is_live(input) { front.min(now).min(self.paused_at) } else { front }
    }

    /// Takes note of an event that was on time.
    #[inline]
    pub fn observe(&mut self, input: usize, row: &Row, now: Nanos) {
        let lane = &mut self.lanes[input];
        lane.mark = lane.mark.max(row.time);
        (self.newest, self.last_arrival) = (self.newest.max(row.time), now);
        if let Some(mark) = usize::from(row.source).checked_sub(1).map(|source| &mut self.sources[source])
            && *mark < row.time
            && std::mem::replace(mark, row.time) == self.slowest
        {
            self.slowest = self.sources.iter().copied().min().unwrap_or(NEVER);
        }
    }

    /// Every event up to the lateness before this has come. `None` if no stream or source sets a bound.
    pub fn horizon(&self, now: Nanos, with_silence: bool) -> Option<Nanos> {
        let now = now.min(self.paused_at);
        let open = || self.lanes.iter().filter(|lane| lane.open);
        let any_live = open().any(|lane| lane.pace == InputKind::Live);
        let horizon = if self.waits_for_sources() {
            open().next().map(|_| self.slowest)
        } else {
            let counts = with_silence && self.follows_wall && self.newest != NEVER;
            let silence = if counts { now.saturating_sub(self.last_arrival).max(0) } else { 0 };
            let live = any_live.then(|| self.newest.saturating_add(silence));
            open().filter(|lane| lane.holds_back()).map(|lane| lane.mark).chain(live).min()
        };
        horizon.map(|horizon| if any_live && self.follows_wall { horizon.min(now) } else { horizon })
    }

    #[inline]
    pub fn less_lateness(&self, time: Nanos) -> Nanos {
        time.saturating_sub(self.lateness)
    }

    /// The input to read in order to move the horizon, unless only waiting can.
    pub fn laggard(&self) -> Option<usize> {
        let any_live = self.lanes.iter().any(|lane| lane.open && lane.pace == InputKind::Live);
        let can_help = |lane: &Lane| lane.holds_back() || (lane.open && !any_live && self.waits_for_sources());
        self.lanes
            .iter()
            .enumerate()
            .filter(|(_, lane)| can_help(lane))
            .min_by_key(|(_, lane)| lane.mark)
            .map(|(at, _)| at)
    }

    /// The sources that keep the clock more than the lateness behind the newest event, and their time.
    pub fn slowest_sources(&self) -> Option<(Vec<usize>, Option<Nanos>)> {
        let slowest = (0..self.sources.len()).filter(|source| self.sources[*source] == self.slowest);
        let is_behind = self.waits_for_sources() && self.slowest < self.less_lateness(self.newest);
        is_behind.then(|| (slowest.collect(), Some(self.slowest).filter(|time| *time != NEVER)))
    }
}
