//! How far time is known to have got, going by what each input and each source has sent.

use super::hold::{Delays, Hold, LONGEST_HOLD, SHORTEST_HOLD};
use super::leaps::Leaps;
use super::options::{InputKind, Judgement, OrderOptions};
use super::pipe_pauses::PipePauses;
use crate::codec::Row;
use crate::event::Nanos;

/// The latest time of an input or a source that has sent nothing.
pub const NEVER: Nanos = Nanos::MIN;

pub struct InputProgress {
    pub kind: InputKind,
    pub is_open: bool,
    /// A live input has more to give at once, so the others wait for it as they do for a pipe.
    pub has_backlog: bool,
    /// Events from this time on are still to be read, from the files or partitions that feed it.
    pub backlog_from: Option<Nanos>,
    /// The latest time that it has sent.
    pub latest: Nanos,
    /// The time of its last event that was on time. A report of a rejected record is given this time.
    pub last_time: Option<Nanos>,
    /// Its events go only as they pass out of its look-ahead. That is always so of a file, and of a pipe while its
    /// look-ahead is full.
    pub looks_ahead: bool,
    pub pauses: PipePauses,
    pub leaps: Leaps,
    /// What it has from before this wall time was waiting to be read, and was not delayed.
    pub read_since: Nanos,
}

impl InputProgress {
    fn is_waited_for(&self) -> bool {
        self.is_open && (self.kind == InputKind::Pipe || self.has_backlog)
    }

    /// No later event of any input may go until this pipe has filled its look-ahead, or paused.
    fn look_ahead_bound(&self) -> Nanos {
        if self.kind == InputKind::Pipe && !self.looks_ahead { self.pauses.bound() } else { Nanos::MAX }
    }
}

pub struct Watermark {
    pub inputs: Vec<InputProgress>,
    /// The latest time of each source that is waited for.
    sources: Vec<Nanos>,
    /// The lowest of those.
    slowest_source: Nanos,
    pub hold: Hold,
    judgement: Judgement,
    follows_wall: bool,
    /// No later event may go until linked brokers have got further.
    pub link_bound: Option<Nanos>,
    /// The latest time of any input.
    pub newest: Nanos,
    /// The wall time at which the last event came on time.
    pub last_arrival: Nanos,
    /// The wall clock is taken to have got no further than this.
    pub paused_at: Nanos,
    /// The consumer has acted on this instant, or on the one just before. Nothing earlier can be released any more.
    pub released: Nanos,
    /// How far events could last be released. Through silence it runs ahead of `released`.
    pub passed: Nanos,
}

impl Watermark {
    pub fn new(options: &OrderOptions, source_count: usize) -> Watermark {
        Watermark {
            inputs: Vec::new(),
            sources: vec![NEVER; source_count],
            slowest_source: NEVER,
            hold: Hold::new(options.lateness),
            judgement: options.judgement,
            follows_wall: options.follows_wall,
            link_bound: None,
            newest: NEVER,
            last_arrival: 0,
            paused_at: Nanos::MAX,
            released: NEVER,
            passed: NEVER,
        }
    }

    pub fn add_input(&mut self, kind: InputKind) {
        self.inputs.push(InputProgress {
            kind,
            is_open: true,
            has_backlog: false,
            backlog_from: None,
            latest: NEVER,
            last_time: None,
            looks_ahead: kind == InputKind::File,
            pauses: PipePauses::default(),
            leaps: Leaps::default(),
            read_since: NEVER,
        });
    }

    pub fn open_inputs(&self) -> impl Iterator<Item = &InputProgress> {
        self.inputs.iter().filter(|input| input.is_open)
    }

    pub fn has_open_live_input(&self) -> bool {
        self.open_inputs().any(|input| input.kind == InputKind::Live)
    }

    /// The lowest of the inputs'.
    pub fn backlog_from(&self) -> Option<Nanos> {
        self.open_inputs().filter_map(|input| input.backlog_from).min()
    }

    pub fn waits_for_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn sources(&self) -> &[Nanos] {
        &self.sources
    }

    pub fn set_source(&mut self, source: usize, latest: Nanos) {
        self.sources[source] = latest;
        self.slowest_source = self.sources.iter().copied().min().unwrap_or(NEVER);
    }

    /// Whether the wall clock bounds this input's times.
    pub fn is_live(&self, input: usize) -> bool {
        self.follows_wall && self.inputs[input].kind == InputKind::Live
    }

    /// Whether releasing an event at `time` would take a live clock past the wall clock.
    pub fn is_past_wall(&self, time: Nanos, now: Nanos) -> bool {
        time > now && self.follows_wall && self.has_open_live_input()
    }

    /// How far a stream has got. A file is put in order by looking ahead instead.
    #[inline]
    pub fn stream_time(&self, input: usize, now: Nanos) -> Nanos {
        let progress = &self.inputs[input];
        let time = match progress.kind {
            InputKind::File => NEVER,
            _ if self.waits_for_sources() => self.slowest_source,
            _ => progress.latest,
        };
        if self.is_live(input) { time.min(now).min(self.paused_at) } else { time }
    }

    /// An event of this input is late if it is before this.
    #[inline]
    pub fn late_before(&self, input: usize, now: Nanos) -> Nanos {
        match self.judgement {
            Judgement::LastAction => self.released,
            Judgement::Watermark => self.less_hold(self.stream_time(input, now)).max(self.released),
        }
    }

    #[inline]
    pub fn less_hold(&self, time: Nanos) -> Nanos {
        time.saturating_sub(self.hold.span())
    }

    /// How far the newest event was behind the wall clock, if that is near enough to say that the stream keeps up.
    #[inline]
    pub fn current_lag(&self) -> Option<Nanos> {
        Some(self.last_arrival.saturating_sub(self.newest)).filter(|lag| *lag < LONGEST_HOLD)
    }

    /// Whether the hold counts back from the wall clock, and not from the newest event.
    fn holds_by_wall(&self) -> bool {
        self.follows_wall && !self.waits_for_sources() && self.current_lag().is_some() && self.has_open_live_input()
    }

    /// How far behind these rows came, which have not been judged yet.
    pub fn delays<'r>(&self, input: usize, rows: impl Iterator<Item = &'r Row> + Clone, now: Nanos) -> Delays {
        let progress = &self.inputs[input];
        let mut delays = Delays::default();
        let rows = rows.filter(|row| !row.stamped && row.time >= progress.read_since);
        let wall = now.min(self.paused_at);
        // A backfill that ends in the present was not delayed.
        let is_of_present = || rows.clone().all(|row| wall.saturating_sub(row.time) <= LONGEST_HOLD);
        if self.is_live(input) && !self.waits_for_sources() && (self.current_lag().is_some() || is_of_present()) {
            for row in rows {
                delays.add(wall.saturating_sub(row.time));
            }
            return delays;
        }
        let follows_own_rows = progress.kind == InputKind::Live && !self.waits_for_sources();
        let mut reached = self.current(now, true).unwrap_or(NEVER);
        for row in rows {
            delays.add(reached.saturating_sub(row.time));
            if follows_own_rows {
                reached = reached.max(row.time);
            }
        }
        delays
    }

    /// Takes note of an event that was on time.
    #[inline]
    pub fn observe(&mut self, input: usize, row: &Row, now: Nanos) {
        let progress = &mut self.inputs[input];
        progress.leaps.observe(row, progress.latest);
        progress.latest = progress.latest.max(row.time);
        progress.pauses.note_event();
        // An event from behind the clock does not take back the silence of a stream that keeps up with the wall.
        let lag = if row.time < self.passed { self.current_lag() } else { None };
        self.newest = self.newest.max(row.time);
        self.last_arrival = lag.map_or(now, |lag| self.newest.saturating_add(lag).min(now));
        let Some(source) = usize::from(row.source).checked_sub(1) else { return };
        let before = self.sources[source];
        if row.time > before && before == self.slowest_source {
            self.set_source(source, row.time);
        } else if row.time > before {
            self.sources[source] = row.time;
        }
    }

    /// Time has passed at the linked brokers even if they have sent no event, so it counts as a heartbeat.
    pub fn set_link_bound(&mut self, bound: Option<Nanos>, now: Nanos) {
        self.link_bound = bound;
        let Some(bound) = bound.filter(|bound| *bound != NEVER) else { return };
        // Their clocks are behind by their own holds, so the usual hold is not added to that.
        let reached = bound.saturating_add(self.hold.shortest().min(SHORTEST_HOLD));
        if reached > self.newest {
            (self.newest, self.last_arrival) = (reached, now);
        }
    }

    pub fn waits_for_link_before(&self, time: Nanos) -> bool {
        self.link_bound.is_some_and(|bound| time > bound)
    }

    /// Every event up to the hold before this has come. `None` if no stream or source sets a bound.
    pub fn current(&self, now: Nanos, counts_silence: bool) -> Option<Nanos> {
        let now = now.min(self.paused_at);
        let has_live_input = self.has_open_live_input();
        let time = if self.waits_for_sources() {
            self.open_inputs().next().map(|_| self.slowest_source)
        } else {
            let mut live_time = self.newest;
            if counts_silence && self.follows_wall && self.newest != NEVER {
                live_time = live_time.saturating_add(now.saturating_sub(self.last_arrival).max(0));
            }
            let waited_for = self.inputs.iter().filter(|input| input.is_waited_for()).map(|input| input.latest);
            waited_for.chain(has_live_input.then_some(live_time)).min()
        };
        let time = time.into_iter().chain(self.backlog_from()).min()?;
        Some(if has_live_input && self.follows_wall { time.min(now) } else { time })
    }

    /// Events up to this may be released. `None` if nothing sets a bound.
    pub fn release_bound(&self, now: Nanos) -> Option<Nanos> {
        Some(self.bound_without_links(now)?.min(self.link_bound.unwrap_or(Nanos::MAX)))
    }

    pub fn bound_without_links(&self, now: Nanos) -> Option<Nanos> {
        let current = self.current(now, true)?;
        let bound = self.open_inputs().map(InputProgress::look_ahead_bound).fold(current, Nanos::min);
        if !self.holds_by_wall() {
            return Some(self.less_hold(bound));
        }
        // A stream that is behind the wall clock has had that much of the hold already.
        Some(bound.saturating_sub(self.hold.shortest()).min(self.less_hold(now.min(self.paused_at))))
    }

    /// The wall time at which silence will let an event at `time` go, if it ever will.
    pub fn wall_time_of_release(&self, time: Nanos) -> Option<Nanos> {
        if !self.follows_wall || self.newest == NEVER {
            return None;
        }
        let needed = time.saturating_add(self.hold.span());
        if self.backlog_from().is_some_and(|from| needed > from) || self.waits_for_link_before(time) {
            return None;
        }
        let wall = if !self.waits_for_sources() {
            let of_stream = if self.holds_by_wall() { time.saturating_add(self.hold.shortest()) } else { needed };
            self.last_arrival.saturating_add(of_stream.saturating_sub(self.newest)).max(needed)
        } else if needed <= self.slowest_source {
            needed
        } else {
            return None;
        };
        (wall <= self.paused_at).then_some(wall)
    }

    /// The input to read in order to move the watermark, unless only waiting can.
    pub fn slowest_input(&self) -> Option<usize> {
        let reads_any = self.waits_for_sources() && !self.has_open_live_input();
        let open = self.inputs.iter().enumerate().filter(|(_, input)| input.is_open);
        let can_help = open.filter(|(_, input)| input.is_waited_for() || input.backlog_from.is_some() || reads_any);
        let reached = |input: &InputProgress| input.backlog_from.unwrap_or(input.latest).min(input.look_ahead_bound());
        can_help.min_by_key(|(_, input)| reached(input)).map(|(number, _)| number)
    }

    /// The sources that keep the clock more than the hold behind the newest event. They all have one time.
    pub fn lagging_sources(&self) -> Vec<usize> {
        if self.slowest_source >= self.less_hold(self.newest) {
            return Vec::new();
        }
        (0..self.sources.len()).filter(|source| self.sources[*source] == self.slowest_source).collect()
    }
}
