//! A program and events in, derived events out. No clock and no I/O.
//!
//! `cascade` gives each event and instant to the rules that it concerns, in running order. For each rule that is one
//! `Turn`, which `runner` carries out: it finds the key and calls the rule's matcher (`matchers`). The matcher gives
//! its matches to `reporter`, which makes detections of them. What lasts between turns is in `state` and `timers`, and
//! `snapshot` saves and restores it. A table takes its turn among the rules (`table_turns`), and its rows are in `tables`.

mod cascade;
mod derived;
mod detection;
mod group;
mod look_behind;
mod matchers;
mod notes;
mod observer;
mod partial;
mod prefetcher;
mod reporter;
mod runner;
mod scope;
mod snapshot;
mod state;
mod table_turns;
mod tables;
mod timers;
mod turn;
mod versions;
mod warnings;

use std::collections::BTreeMap;
use std::sync::Arc;

use cascade::Cascade;
pub use cascade::Outputs;
pub use detection::{Detection, OVERFLOW, Origin, Sink};
use matchers::{AnyMatcher, MatcherKind};
pub use observer::{Attempt, Cause, Context, Note, Observer};
pub use partial::room_left;
use prefetcher::Prefetcher;
#[cfg(feature = "server")]
pub use snapshot::Adopted;
pub use snapshot::{Changes, EditError, Finishing, Snapshot, SnapshotError};
pub use state::ids::EventNumber;
use state::ids::TableId;
pub use state::key_text::{key_parts, key_text};
pub use state::rule::Tally;
use tables::Contents;
pub use tables::{
    BadRow, FileRows, FileRowsBuilder, NetworkSet, RowView, TableState, Tables, rows_by_key, with_key_text,
};
use timers::NEVER;
pub use warnings::{RuleWarning, RuleWarnings};

use crate::compile::check::longest_attempt;
use crate::compile::expr::StepBudget;
use crate::compile::{Candidate, Program, RuleId};
use crate::event::{Event, Header, Nanos};

#[derive(Clone, Copy, Debug)]
pub struct EngineOptions {
    /// The most live state that one rule may have.
    pub max_attempts: usize,
    /// The most rows, and the most held events, that one table may have.
    pub max_rows: usize,
}

impl Default for EngineOptions {
    fn default() -> Self {
        EngineOptions { max_attempts: 5_000_000, max_rows: 10_000_000 }
    }
}

#[derive(Debug)]
pub struct Engine {
    program: Arc<Program>,
    cascade: Cascade,
    /// Working space for the rules that an input event concerns.
    concerned: Vec<Candidate>,
    prefetcher: Prefetcher,
}

impl Engine {
    pub fn new(program: Arc<Program>, options: EngineOptions) -> Engine {
        let cascade = Cascade::new(&program, options);
        Engine { program, cascade, concerned: Vec::new(), prefetcher: Prefetcher::default() }
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    #[cfg(any(test, feature = "_bench", feature = "_fuzz"))]
    #[inline]
    pub fn push(&mut self, event: &Event<'_>, sink: Sink<'_>) {
        self.push_observed(event, &mut Outputs::to(sink));
    }

    /// Fires the timers that are due before the event, then applies it. An event from before the
    /// clock is taken at the clock.
    #[inline(always)]
    pub fn push_observed(&mut self, event: &Event<'_>, outputs: &mut Outputs<'_>) {
        let program = &*self.program;
        let cascade = &mut self.cascade;
        let at_the_clock;
        let event = if event.header.time < cascade.clock {
            at_the_clock = Event { header: Header { time: cascade.clock, ..event.header }, ..*event };
            &at_the_clock
        } else {
            event
        };
        while cascade.timers.first_due() < event.header.time {
            cascade.fire_next_timers(program, outputs);
        }
        cascade.clock = event.header.time;
        if cascade.tables.has_news {
            cascade.announce_rows(&|_| true, program, outputs);
        }
        cascade.tables.end_moment();
        let concerned = program.dispatch.rules(event, &mut self.concerned);
        if !concerned.is_empty() {
            cascade.apply(event, concerned, program, outputs);
        }
    }

    /// Fires the timers that are due at or before `time`.
    pub fn advance_to(&mut self, time: Nanos, sink: Sink<'_>) {
        self.advance_observed(time, &mut Outputs::to(sink));
    }

    pub fn advance_observed(&mut self, time: Nanos, outputs: &mut Outputs<'_>) {
        while self.cascade.timers.has_due(time) {
            self.cascade.fire_next_timers(&self.program, outputs);
        }
        self.cascade.clock = self.cascade.clock.max(time);
        self.set_advanced_to(time);
    }

    /// Changes to matchers that note every step. The engine has had no event yet.
    pub fn prepare_for_observer(&mut self) {
        for (state, rule_program) in self.cascade.rules.iter().zip(&self.program.rule_programs) {
            let matcher = &mut self.cascade.groups[state.group].matcher;
            if matches!(matcher, AnyMatcher::SlidingWindow(_)) {
                *matcher = AnyMatcher::new(MatcherKind::SharedLoop, &rule_program.plan);
            }
        }
    }

    /// Ends the attempts that only seem to be waiting, which makes [`Engine::tallies`] exact. A rule that
    /// defers its search does not notice vetoes until it searches.
    pub fn settle(&mut self) {
        for (rule, rule_program) in RuleId::all().zip(&self.program.rule_programs) {
            if rule_program.plan.deferred_search.as_ref().is_some_and(|deferred_search| deferred_search.vetoes != 0) {
                self.cascade.review_attempts(rule, &self.program, None);
            }
        }
    }

    /// Tells the observer how far each waiting attempt has got.
    pub fn observe_waiting(&mut self, observer: &dyn Observer) {
        for rule in RuleId::all().take(self.program.rules.len()) {
            self.cascade.review_attempts(rule, &self.program, Some(observer));
        }
    }

    /// No timer is due before this. There may turn out to be nothing to do then.
    pub fn next_deadline(&self) -> Option<Nanos> {
        match self.cascade.timers.first_due() {
            NEVER => None,
            due => Some(due),
        }
    }

    /// The first instant up to `through` at which a timer is still wanted. It drops the cancelled ones before that.
    pub fn next_wanted_deadline(&mut self, through: Nanos) -> Option<Nanos> {
        self.cascade.drop_cancelled_timers(through);
        self.next_deadline().filter(|due| *due <= through)
    }

    #[cfg(test)]
    pub fn runs_of(&self, rule: RuleId) -> usize {
        let group = self.cascade.group_of(rule);
        let is_own =
            |run: &matchers::Run| group.store.keys.belongs_to(run.key, rule) && run.progress.waiting.branches != 0;
        let runs = group.matcher.runs().into_iter().flat_map(|runs| runs.records.all());
        runs.filter(|(_, run)| is_own(run)).count()
    }

    /// One for each rule, in running order. Counting the waiting attempts takes a pass over them.
    pub fn tallies(&self) -> Vec<Tally> {
        let mut tallies: Vec<Tally> = self.cascade.rules.iter().map(|rule| rule.tally).collect();
        for table in self.cascade.tables.iter() {
            tallies[table.rule].rows = table.row_count() as u64;
        }
        for (rule, _) in self.waiting_attempts() {
            tallies[rule].waiting += 1;
        }
        tallies
    }

    /// What has gone wrong for the first time since the last call.
    pub fn take_warnings(&mut self) -> Vec<RuleWarning> {
        self.cascade.warnings.take()
    }

    pub fn warnings(&mut self) -> &mut RuleWarnings {
        &mut self.cascade.warnings
    }

    /// One for each earlier version that still has attempts.
    pub fn finishing(&self) -> Vec<Finishing> {
        if self.program.earlier.is_empty() {
            return Vec::new();
        }
        let mut by_version: BTreeMap<RuleId, (u64, Nanos)> = BTreeMap::new();
        for (rule, first_time) in self.waiting_attempts().filter(|(rule, _)| !self.program.rules[*rule].is_current()) {
            let (count, latest) = by_version.entry(rule).or_insert((0, first_time));
            *count += 1;
            *latest = first_time.max(*latest);
        }
        let describe = |(id, (attempts, latest)): (RuleId, (u64, Nanos))| {
            let rule = &self.program.rules[id];
            let until = match rule.period {
                Some(period) if rule.pattern.without_suffixes().as_collection().is_some() => {
                    Some(period.end_for(latest, latest, &rule.zone))
                }
                _ => longest_attempt(rule).and_then(|longest| latest.checked_add(longest)),
            };
            Some(Finishing { rule: rule.name.clone(), edition: rule.edition?, attempts, until })
        };
        by_version.into_iter().filter_map(describe).collect()
    }

    /// Each one's rule, and the time of its first event.
    fn waiting_attempts(&self) -> impl Iterator<Item = (RuleId, Nanos)> {
        let first_events = self.cascade.groups.iter().flat_map(|group| group.store.history.events.first_events());
        first_events.map(|(_, first)| (first.rule, first.time)).filter(|(rule, time)| {
            // A rule that defers its search expires attempts only when it next sees their key.
            let deferred_search = self.program.rule_programs[*rule].plan.deferred_search.as_ref();
            let window = deferred_search.and_then(|deferred_search| deferred_search.window);
            window.is_none_or(|window| time.saturating_add(window) > self.cascade.clock)
                && !self.cascade.is_stale(*rule, *time, &self.program)
        })
    }
}

/// Prefetching, for callers that have a batch of events.
impl Engine {
    /// How many events ahead of [`Engine::push`] to call [`Engine::prefetch`], if it would pay now.
    pub fn prefetch_distance(&self) -> Option<usize> {
        prefetcher::distance(&self.cascade, &self.program)
    }

    #[inline]
    pub fn prefetch(&mut self, event: &Event<'_>) {
        self.prefetcher.fetch_for_timers(&self.cascade);
        if self.prefetcher.fetch_through_rule_index(event, &self.cascade, &self.program)
            || self.program.dispatch.scans_text(event.header.kind)
        {
            return;
        }
        for &candidate in self.program.dispatch.rules(event, &mut self.concerned) {
            self.prefetcher.fetch_for_rule(event, candidate, &self.cascade, &self.program);
        }
    }

    /// [`Engine::prefetch`] for one rule.
    #[inline]
    pub fn prefetch_for(&mut self, event: &Event<'_>, candidate: Candidate) {
        self.prefetcher.fetch_for_timers(&self.cascade);
        self.prefetcher.fetch_for_rule(event, candidate, &self.cascade, &self.program);
    }
}

/// Tables.
impl Engine {
    pub fn tables(&self) -> &Tables {
        &self.cascade.tables
    }

    /// `table` is one.
    pub fn table(&self, table: RuleId) -> &TableState {
        &self.cascade.tables[self.cascade.rules[table].table]
    }

    /// Whether the table's changes are to go to the sink, as a rule's detections do.
    pub fn watch(&mut self, table: RuleId, is_watched: bool) {
        let id = self.cascade.rules[table].table;
        if id != TableId::NONE {
            self.cascade.tables[id].is_watched = is_watched;
        }
    }

    /// Gives a table from a file these rows in place of those that it had. Lookups see them at once. The differences
    /// are changes just before the next event, or at [`Engine::announce_rows`].
    pub fn set_rows(&mut self, table: RuleId, rows: Arc<FileRows>) {
        let tables = &mut self.cascade.tables;
        if let Contents::File(file) = &mut tables[self.cascade.rules[table].table].contents {
            file.set_rows(rows);
            tables.look_for_news();
        }
    }

    /// Whether some rows that were set have not been announced yet.
    pub fn has_rows_to_announce(&self) -> bool {
        self.cascade.tables.has_news
    }

    /// Fires the timers before `time`, and then makes changes of the rows that were set. Only those of the tables that
    /// `is_passed_on` chooses reach rules and the sink.
    pub fn announce_rows(&mut self, time: Nanos, is_passed_on: &dyn Fn(RuleId) -> bool, outputs: &mut Outputs<'_>) {
        self.advance_observed(time.saturating_sub(1), outputs);
        self.cascade.clock = self.cascade.clock.max(time);
        self.cascade.announce_rows(is_passed_on, &self.program, outputs);
    }

    /// Lookups from outside see the rows as they were before the latest event or instant, until this is called.
    pub fn end_moment(&mut self) {
        self.cascade.tables.end_moment();
    }
}

/// For an engine whose rules are not trusted, such as a subscriber's pattern.
impl Engine {
    /// Runs `work` with so many steps for each rule, and says how many it took in all. If they run out it gives `None`:
    /// the engine has then skipped part of the work, and neither it nor what it has just emitted can be used.
    ///
    /// The search of a rule that has `select any` is not counted.
    pub fn metered(&mut self, steps: u64, work: impl FnOnce(&mut Engine)) -> Option<u64> {
        for group in self.cascade.groups.iter_mut() {
            group.store.history.step_budget = Some(StepBudget::new(steps));
        }
        work(self);
        let mut used = 0;
        for group in self.cascade.groups.iter_mut() {
            let step_budget = group.store.history.step_budget.take()?;
            used += steps - step_budget.left()?;
        }
        Some(used)
    }

    /// About how many bytes its state takes. It walks all of that state.
    pub fn memory(&self) -> usize {
        let of_groups: usize = self.cascade.groups.iter().map(|group| group.memory()).sum();
        let of_rules: usize = self.cascade.rules.iter().map(|rule| rule.memory()).sum();
        of_groups + of_rules
    }
}

/// Saving and restoring.
impl Engine {
    pub fn save(&self) -> Snapshot {
        snapshot::save(&self.cascade, &self.program)
    }

    /// Rules whose meaning is unchanged carry on. The attempts of the others go on only if `program` has their versions,
    /// as [`Snapshot::program_for`] makes sure.
    pub fn restore(
        program: Arc<Program>,
        options: EngineOptions,
        snapshot: &Snapshot,
    ) -> Result<(Engine, Changes), SnapshotError> {
        let mut engine = Engine::new(program, options);
        let changes = snapshot::restore(&mut engine.cascade, &engine.program, snapshot)?;
        let finishing = engine.finishing();
        Ok((engine, Changes { finishing, ..changes }))
    }

    /// Gives the named rules state from another engine, which has the same rule text and has got to the same clock.
    #[cfg(feature = "server")]
    pub fn adopt(&mut self, snapshot: Snapshot, parts: &foldhash::HashMap<&str, Adopted>) -> Result<(), SnapshotError> {
        snapshot::adopt(&mut self.cascade, &self.program, snapshot, parts)
    }
}
