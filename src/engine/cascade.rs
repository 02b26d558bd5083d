//! Gives each event and instant to the rules in running order, with what earlier rules derive from it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use super::EngineOptions;
use super::derived::DerivedQueue;
use super::detection::{Detection, OVERFLOW, Origin, Sink};
use super::group::{Group, Groups};
use super::matchers::{Matcher, Resources, Scratch};
use super::observer::Observer;
use super::reporter::{Destinations, Reporter};
use super::runner::RuleRunner;
use super::state::ids::{EventNumber, Handle, TableId};
use super::state::key_text::key_of;
use super::state::rule::RuleState;
use super::tables::{Contents, Tables};
use super::timers::{Timer, TimerQueue};
use super::turn::{AtomCache, CompiledRule, Turn};
use super::versions::{UsedEvents, fetch_suppressions, suppressing_alike};
use super::warnings::RuleWarnings;
use crate::compile::{Candidate, Program, RuleId};
use crate::event::time::SECOND;
use crate::event::{Event, Nanos, Path, Value};

/// Where an engine's results go.
pub struct Outputs<'a> {
    pub sink: Sink<'a>,
    pub observer: Option<&'a dyn Observer>,
    /// Those of another engine, for lookups to read in place of its own.
    pub tables: Option<&'a Tables>,
}

impl<'a> Outputs<'a> {
    #[inline]
    pub fn to(sink: Sink<'a>) -> Outputs<'a> {
        Outputs { sink, observer: None, tables: None }
    }
}

#[derive(Debug)]
pub struct Cascade {
    pub options: EngineOptions,
    /// In running order.
    pub rules: Vec<RuleState>,
    pub groups: Groups,
    pub tables: Tables,
    pub timers: TimerQueue,
    /// Everything up to here has been applied.
    pub clock: Nanos,
    /// The latest time that the clock was moved to with no event, whose own timers have fired too.
    pub advanced_to: Nanos,
    /// Engines that share a rule raise this at each input event, so that they agree on the order of its events.
    pub least_event_number: EventNumber,
    pub derived: DerivedQueue,
    /// The rules that have dropped state since the last input event or instant.
    pub overflowed: Vec<RuleId>,
    /// When each rule's overflow was last reported.
    pub last_overflow: BTreeMap<RuleId, Nanos>,
    pub warnings: RuleWarnings,
    /// What the detections of this input event or instant have used up, for the other versions of their rules.
    used: Vec<UsedEvents>,
    /// How many of those have ended their attempts.
    used_applied: usize,
    pub buffers: Buffers,
}

/// Working space, which is kept so that turns need not allocate.
#[derive(Debug, Default)]
pub struct Buffers {
    atoms: AtomCache,
    matchers: Scratch,
    pub key_text: String,
    /// The timers of the current instant, in running order.
    due: BinaryHeap<Reverse<(RuleId, Handle)>>,
    due_for_rule: Vec<Handle>,
}

impl Cascade {
    pub fn new(program: &Program, options: EngineOptions) -> Cascade {
        let (groups, group_of_rule) = Groups::new(program);
        let new_state =
            |(id, rule): (RuleId, _)| RuleState::new(rule, group_of_rule[id], program.dispatch.representative[id]);
        let mut rules: Vec<RuleState> = RuleId::all().zip(&program.rules).map(new_state).collect();
        for (id, state) in RuleId::all().zip(&mut rules) {
            if suppressing_alike(id, program).any(|other| other > id) {
                state.suppressions = None;
            }
        }
        let tables = Tables::new(program);
        for id in tables.ids() {
            rules[tables[id].rule].table = id;
        }
        Cascade {
            options,
            rules,
            tables,
            used: Vec::new(),
            used_applied: 0,
            groups,
            timers: TimerQueue::default(),
            clock: Nanos::MIN,
            advanced_to: Nanos::MIN,
            least_event_number: EventNumber::START,
            derived: DerivedQueue::new(options.max_attempts),
            overflowed: Vec::new(),
            last_overflow: BTreeMap::new(),
            warnings: RuleWarnings::default(),
            buffers: Buffers { atoms: AtomCache::new(program), ..Buffers::default() },
        }
    }

    #[inline]
    pub fn timers_fired_through(&self) -> Nanos {
        self.advanced_to.max(self.clock.saturating_sub(1))
    }

    /// Whether an attempt is past its window, and kept only because its matcher expires attempts lazily.
    pub fn is_stale(&self, rule: RuleId, first_time: Nanos, program: &Program) -> bool {
        program.rule_programs[rule].plan.has_left_window(first_time, self.timers_fired_through())
    }

    #[inline]
    pub fn group_of(&self, rule: RuleId) -> &Group {
        &self.groups[self.rules[rule].group]
    }

    /// Applies an input event at the clock. `concerned` is in running order.
    #[inline]
    pub fn apply(&mut self, event: &Event<'_>, concerned: &[Candidate], program: &Program, outputs: &mut Outputs<'_>) {
        self.begin_input_event();
        for &candidate in concerned {
            self.apply_to(event, candidate, program, outputs);
        }
        self.finish(program, outputs);
    }

    #[inline]
    pub fn begin_input_event(&mut self) {
        self.buffers.atoms.next_input_event();
    }

    /// Gives the event to one rule, once the rules before it have had the events derived so far.
    #[inline]
    pub fn apply_to(&mut self, event: &Event<'_>, candidate: Candidate, program: &Program, outputs: &mut Outputs<'_>) {
        self.deliver_all_before(candidate.rule, program, outputs);
        if self.rules[candidate.rule].table != TableId::NONE {
            return self.give_to_table(candidate.rule, event, program, outputs);
        }
        let (turn, mut runner) = self.begin_turn(candidate, Some(event), program, outputs);
        runner.on_event(&turn);
        runner.finish();
        self.end_other_versions_attempts(program);
    }

    /// Ends the attempts that the last turn's detections end in the other versions of its rule.
    #[inline]
    fn end_other_versions_attempts(&mut self, program: &Program) {
        if self.used.len() > self.used_applied {
            self.apply_used_events(program);
        }
    }

    #[cold]
    fn apply_used_events(&mut self, program: &Program) {
        let all_used = std::mem::take(&mut self.used);
        for used in &all_used[self.used_applied..] {
            let sink = &mut |_: &Detection<'_>| {};
            let mut outputs = Outputs::to(sink);
            let (turn, mut runner) = self.begin_turn(used.version.into(), None, program, &mut outputs);
            runner.end_attempts_holding(&turn, &used.key, &|event| used.ends(event));
            runner.finish();
        }
        self.used_applied = all_used.len();
        self.used = all_used;
    }

    /// Gathers what one rule needs at an event, or at the clock if there is none.
    #[inline(always)]
    pub fn begin_turn<'a>(
        &'a mut self,
        candidate: Candidate,
        event: Option<&'a Event<'a>>,
        program: &'a Program,
        outputs: &'a mut Outputs<'_>,
    ) -> (Turn<'a>, RuleRunner<'a>) {
        let timers_fired_through = self.timers_fired_through();
        let rule = CompiledRule::new(candidate, program, outputs.tables.unwrap_or(&self.tables));
        if self.rules[candidate.rule].has_versions {
            fetch_suppressions(candidate.rule, &mut self.rules, program);
        }
        let state = &mut self.rules[candidate.rule];
        let mut key = None;
        if let Some(event) = event {
            state.event_number = state.event_number.next().max(self.least_event_number);
            let step_budget = || self.groups[state.group].store.history.step_budget.as_ref();
            key = key_of(event, &rule.definition.key, &mut self.buffers.key_text, step_budget);
        }
        self.buffers.atoms.next_turn();
        let turn = Turn {
            rule,
            now: self.clock,
            timers_fired_through,
            event_number: state.event_number,
            event,
            key,
            period: None,
            round: 0,
            cause: None,
            observer: outputs.observer,
            atoms: &self.buffers.atoms,
        };

        let Group { store, matcher } = &mut self.groups[state.group];
        let destinations = Destinations {
            sink: &mut *outputs.sink,
            derived: &mut self.derived,
            overflowed: &mut self.overflowed,
            used: &mut self.used,
            warnings: &mut self.warnings,
        };
        let reporter = Reporter { state, max_attempts: self.options.max_attempts, is_muted: false, destinations };
        let resources = Resources { store, timers: &mut self.timers, scratch: &mut self.buffers.matchers, reporter };
        (turn, RuleRunner::new(matcher, resources))
    }

    #[inline]
    pub fn deliver_all_before(&mut self, rule: RuleId, program: &Program, outputs: &mut Outputs<'_>) {
        while !self.derived.is_empty() && self.deliver_next_before(rule, program, outputs) {}
    }

    /// Delivers the next derived event if it is for a rule before `rule`, and says whether it was.
    fn deliver_next_before(&mut self, rule: RuleId, program: &Program, outputs: &mut Outputs<'_>) -> bool {
        let Some(delivery) = self.derived.pop_before(rule) else { return false };
        let event = delivery.event.view();
        if self.rules[delivery.reader].table != TableId::NONE {
            self.count_dropped(delivery.reader, delivery.lost);
            self.give_to_table(delivery.reader, &event, program, outputs);
            return true;
        }
        let (turn, mut runner) = self.begin_turn(delivery.reader.into(), Some(&event), program, outputs);
        runner.resources.reporter.count_dropped(delivery.reader, delivery.lost);
        runner.on_event(&Turn { cause: Some(&delivery.origin), ..turn });
        runner.finish();
        self.end_other_versions_attempts(program);
        true
    }

    /// Runs the earliest instant that has a timer. Each rule gets what earlier rules derived at that
    /// instant, and then its own timers.
    pub fn fire_next_timers(&mut self, program: &Program, outputs: &mut Outputs<'_>) {
        let now = self.timers.first_due();
        self.tables.end_moment();
        self.clock = self.clock.max(now);
        let mut last_fired = (RuleId::END, 0);
        loop {
            // A turn can set a timer for this same instant.
            while let Some(timer) = self.timers.pop_due(now) {
                if is_wanted(timer, &self.rules, &self.groups, &self.tables) {
                    self.buffers.due.push(Reverse((timer.rule, timer.target)));
                }
            }
            let next_rule = self.buffers.due.peek().map(|Reverse((rule, _))| *rule);
            let after_next_rule = next_rule.map_or(RuleId::END, RuleId::next);
            if !self.derived.is_empty() && self.deliver_next_before(after_next_rule, program, outputs) {
                continue;
            }
            let Some(rule) = next_rule else { break };
            let round = if last_fired.0 == rule { last_fired.1 + 1 } else { 0 };
            self.fire_timers_of(rule, round, program, outputs);
            last_fired = (rule, round);
        }
        self.finish(program, outputs);
    }

    /// Drops those that are due by `through`, up to the first that is wanted.
    pub fn drop_cancelled_timers(&mut self, through: Nanos) {
        while let Some(timer) = self.timers.first()
            && timer.due <= through
            && !is_wanted(timer, &self.rules, &self.groups, &self.tables)
        {
            self.timers.pop_due(timer.due);
        }
    }

    #[inline]
    fn fire_timers_of(&mut self, rule: RuleId, round: u32, program: &Program, outputs: &mut Outputs<'_>) {
        let mut targets = std::mem::take(&mut self.buffers.due_for_rule);
        targets.clear();
        while let Some(&Reverse((owner, target))) = self.buffers.due.peek()
            && owner == rule
        {
            targets.push(target);
            self.buffers.due.pop();
        }
        if targets[0] == Handle::NONE {
            self.buffers.due_for_rule = targets;
            return self.fire_table_timer(rule, program, outputs);
        }
        let state = &mut self.rules[rule];
        // Observers tell instants apart by their numbers. Partitions need only events to have numbers, and have no
        // observer.
        if outputs.observer.is_some() {
            state.event_number = state.event_number.next();
        }
        let candidate = Candidate { representative: state.representative, ..rule.into() };
        let (turn, mut runner) = self.begin_turn(candidate, None, program, outputs);
        runner.on_timers(&Turn { round, ..turn }, &targets);
        runner.finish();
        self.end_other_versions_attempts(program);
        self.buffers.due_for_rule = targets;
    }

    /// Ends the rule's attempts that only seem to be waiting, and tells the observer how far the others have got.
    pub fn review_attempts(&mut self, rule: RuleId, program: &Program, observer: Option<&dyn Observer>) {
        let mut outputs = Outputs { sink: &mut |_| {}, observer, tables: None };
        let (turn, mut runner) = self.begin_turn(rule.into(), None, program, &mut outputs);
        runner.review_attempts(&turn);
        runner.finish();
    }

    /// Ends the work for one input event or one instant.
    #[inline(always)]
    pub fn finish(&mut self, program: &Program, outputs: &mut Outputs<'_>) {
        self.deliver_all_before(RuleId::END, program, outputs);
        while let Some(rule) = self.overflowed.pop() {
            self.report_overflow(rule, program, outputs);
        }
        if self.used_applied > 0 {
            self.used.clear();
            self.used_applied = 0;
        }
        self.timers.sweep_if_grown(|timer| is_wanted(*timer, &self.rules, &self.groups, &self.tables));
    }

    /// At most one report a second for each rule, since a full rule drops something at every event.
    #[cold]
    fn report_overflow(&mut self, rule: RuleId, program: &Program, outputs: &mut Outputs<'_>) {
        if self.last_overflow.get(&rule).is_some_and(|&last| self.clock.saturating_sub(last) < SECOND) {
            return;
        }
        self.last_overflow.insert(rule, self.clock);
        let names = ["rule", "dropped", "limit"].map(Path::name);
        let count = |count: u64| Value::Int(count.try_into().unwrap_or(i64::MAX));
        let values = [
            Value::Text(program.rules[rule].name.as_str().into()),
            count(self.rules[rule].tally.dropped),
            count(if program.rules[rule].is_table() { self.options.max_rows } else { self.options.max_attempts } as u64),
        ];
        let fields: Vec<_> = names.iter().zip(values).collect();
        let report = Detection {
            name: OVERFLOW,
            rule: None,
            began: self.clock,
            time: self.clock,
            round: 0,
            // The reports of one moment come last rule first.
            origin: Origin { round: (program.rules.len() - rule.index()) as u32, ..Origin::default() },
            fields: &fields,
            events: None,
            tables: Some(&self.tables),
        };
        (outputs.sink)(&report);
        self.derived.push(&report, program.schema.type_id(OVERFLOW), program);
        self.deliver_all_before(RuleId::END, program, outputs);
    }
}

#[inline]
fn is_wanted(timer: Timer, rules: &[RuleState], groups: &Groups, tables: &Tables) -> bool {
    if timer.target == Handle::NONE {
        return matches!(&tables[rules[timer.rule].table].contents, Contents::Events(table) if table.alarm == timer.due);
    }
    groups[rules[timer.rule].group].matcher.alarms().is_current(timer)
}
