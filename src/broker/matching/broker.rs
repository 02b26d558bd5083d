//! Takes publications, ticks and changes of rules, and gives the segments that they add to the log.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::checkpoint::{Checkpoint, SavedPattern};
use super::detectors::Detectors;
use super::log_writer::UNLOGGED;
use super::options::{BrokerOptions, NoRoom};
use super::status::{Position, Status, Totals};
use crate::broker::KeyReused;
use crate::broker::access::viewer::RULES_CHANGED;
use crate::broker::history::warming::WarmState;
use crate::broker::links::{LinkClocks, Origins};
use crate::broker::log::segment::Seq;
use crate::broker::log::tail::{Appended, Overflow};
use crate::broker::log::turns::Place;
use crate::broker::patterns::detector::PatternHandle;
use crate::broker::patterns::pattern::Pattern;
use crate::broker::receipts::{IdempotencyKey, Outcome, Receipt, Receipts};
use crate::broker::resent::Resent;
use crate::broker::tables::feed::MirrorUpdate;
use crate::codec::{Batch, DecodeOptions, DecodePlan, Problem, ProblemKind, Projector, SettingsError};
use crate::compile::Program;
use crate::engine::{Changes, EditError, Engine, EngineOptions, FileRows, RuleWarning, Snapshot, Tables};
use crate::event::{Nanos, Path};
use crate::pipeline::{ClockWaits, InputChange, InputKind, Sequencer, Workers, admission};

/// How many rejected and late records the operator is told of in one [`Output`].
const MAX_PROBLEMS_LOGGED: usize = 16;

/// How to read input for a broker, which needs each event's type and whole text besides what the rules read.
pub fn plan(mut program: Program, options: DecodeOptions) -> Result<Arc<DecodePlan>, SettingsError> {
    program.schema.add_field(&Path::name("type"));
    program.schema.add_field(&Path::default());
    DecodePlan::new(Arc::new(program), options).map(Arc::new)
}

/// `base`, with the earlier versions that the snapshot's attempts need.
pub(super) fn with_versions_for(snapshot: &Snapshot, base: Arc<DecodePlan>) -> Result<Arc<DecodePlan>, EditError> {
    Ok(match snapshot.program_for(&base.program)? {
        Some(program) => plan(program, base.options.clone()).expect("it has the same settings"),
        None => base,
    })
}

/// The engine that an edit to `plan` makes of the running rules' state, with the plan that it needs.
pub fn edited_engine(
    state: &Snapshot,
    plan: Arc<DecodePlan>,
    drops_waiting: bool,
    options: EngineOptions,
) -> Result<(Arc<DecodePlan>, Engine, Changes), EditError> {
    let plan = if drops_waiting { plan } else { with_versions_for(state, plan)? };
    let (engine, changes) = Engine::restore(Arc::clone(&plan.program), options, state)?;
    Ok((plan, engine, changes))
}

pub struct RuleChange {
    pub plan: Arc<DecodePlan>,
    pub rows: NamedRows,
    /// Otherwise each attempt finishes under the rule that began it.
    pub drops_waiting: bool,
    /// It was finished at the time that [`Broker::fix_clock`] has just given.
    pub warm_state: Option<WarmState>,
}

/// Events that are taken together, or not at all.
pub struct Publication {
    /// Names the publisher in reports.
    pub input: Arc<str>,
    /// What the batches were decoded with, which a change of rules may have outdated since.
    pub plan: Arc<DecodePlan>,
    #[expect(clippy::vec_box, reason = "the boxes themselves are used again")]
    pub batches: Vec<Box<Batch>>,
    /// Rejected records that the batches no longer list.
    pub unlisted: u64,
    pub key: Option<IdempotencyKey>,
    /// If the events are CloudEvents, the name of the token that sent them.
    pub cloudevents_of: Option<String>,
}

/// For tables from files, by their names.
pub type NamedRows = Vec<(String, Arc<FileRows>)>;

/// What has happened since the last was taken.
#[derive(Default)]
pub struct Output {
    pub appended: Appended,
    /// No event before this one is held.
    pub oldest_held: Option<Seq>,
    pub receipts: Vec<Receipt>,
    /// For the operator, each with its publisher.
    pub problems: Vec<(Arc<str>, Problem)>,
    pub rule_warnings: Vec<RuleWarning>,
    pub mirror_updates: Vec<MirrorUpdate>,
}

pub struct Broker {
    pub(super) options: BrokerOptions,
    pub(super) sequencer: Sequencer,
    pub(super) detectors: Detectors,
    pub(super) receipts: Receipts,
    output: Output,
    pub(super) totals: Totals,
    pub(super) waits: ClockWaits,
    pub(super) links: LinkClocks,
    pub(super) origins: Origins,
}

impl Broker {
    /// The first event gets the number `next`.
    pub fn new(plan: Arc<DecodePlan>, options: BrokerOptions, next: Seq) -> Broker {
        let mut sequencer = Sequencer::new(Arc::clone(&plan), options.order.clone());
        // With one input, events of equal time keep their order of arrival.
        sequencer.add_input("", InputKind::Live);
        let engine = Engine::new(Arc::clone(&plan.program), options.engine);
        let links = LinkClocks::new(&options.links);
        sequencer.set_link_bound(links.bound(None, 0), 0);
        Broker {
            detectors: Detectors::new(plan, engine, options.table_readers.clone(), next),
            links,
            origins: Origins::default(),
            options,
            sequencer,
            receipts: Receipts::default(),
            output: Output::default(),
            totals: Totals::default(),
            waits: ClockWaits::default(),
        }
    }

    /// `progress` counts the events and instants that the rules are done with.
    pub fn attach(&mut self, progress: Arc<AtomicU64>, overflow: Overflow) {
        self.detectors.progress = progress;
        self.detectors.tail().overflow = Some(overflow);
    }

    /// Spreads the rules over the workers, until they are changed, and says whether it could. The log is the same either way.
    pub fn split(&mut self, workers: Box<dyn Workers>) -> bool {
        self.detectors.split(workers)
    }

    pub fn plan(&self) -> &Arc<DecodePlan> {
        &self.detectors.plan
    }

    /// `now` is the wall time, here and below. It never goes back.
    pub fn publish(&mut self, publication: Publication, now: Nanos) -> Result<Arc<Outcome>, KeyReused> {
        let Publication { input, plan, mut batches, unlisted, key, cloudevents_of } = publication;
        if let Some(earlier) = key.as_ref().and_then(|key| self.receipts.find(key)) {
            return earlier;
        }
        let mut outcome = Outcome { unlisted, ..Outcome::default() };
        self.totals.rejected += unlisted;
        self.sequencer.rename_input(&input);
        if !Arc::ptr_eq(&plan, self.plan()) {
            for batch in &mut batches {
                Projector::for_plan(self.plan()).rebuild(batch, &plan, self.plan());
                if batch.link.is_none() {
                    admission::refuse_rule_names(batch, self.plan());
                }
            }
        }
        let resent = cloudevents_of.map(|token| Resent::drop_from(&mut batches, &token, self.plan(), &self.receipts));
        self.begin_work(now);
        self.sequencer.push_all(batches, now, &mut self.detectors);
        outcome.accepted = std::mem::take(&mut self.detectors.arrived);
        self.tick(now);
        for (sender, problem) in std::mem::take(&mut self.detectors.withdrawn) {
            self.report_problem(problem, &sender, now);
        }
        for problem in std::mem::take(&mut self.detectors.stage.output.problems) {
            outcome.add(&problem);
            self.report_problem(problem, &input, now);
        }
        self.totals.accepted += outcome.accepted;
        let mut receipts = resent.map(|resent| resent.into_receipts(&mut outcome, now)).unwrap_or_default();
        let outcome = Arc::new(outcome);
        receipts.extend(key.map(|key| Receipt { key, made: now, outcome: Arc::clone(&outcome) }));
        for receipt in receipts {
            self.receipts.add(receipt.clone());
            self.output.receipts.push(receipt);
        }
        Ok(outcome)
    }

    fn begin_work(&mut self, now: Nanos) {
        self.detectors.tail().now = now;
        self.detectors.follow_table_readers();
    }

    fn report_problem(&mut self, problem: Problem, input: &Arc<str>, now: Nanos) {
        let (name, total) = match problem.kind {
            ProblemKind::Rejected => ("sys.Rejected", &mut self.totals.rejected),
            ProblemKind::Late { .. } => ("sys.Late", &mut self.totals.late),
            ProblemKind::Warning(_) => return self.output.problems.push((Arc::clone(input), problem)),
        };
        *total += 1;
        // The sequencer makes the reports that a rule names, in their turn.
        if !self.detectors.is_named_by_rules(name) {
            self.record_report(name, &problem.to_json(input, &problem.record_as_json()), now);
        }
        if self.output.problems.len() < MAX_PROBLEMS_LOGGED {
            self.output.problems.push((Arc::clone(input), problem));
        }
    }

    /// Hands the rules every event whose turn has come, and moves the clock.
    pub fn tick(&mut self, now: Nanos) {
        self.begin_work(now);
        self.waits.step(&mut self.sequencer, now);
        self.sequencer.release(now, &mut self.detectors);
        self.detectors.catch_up();
    }

    /// Says when the last publisher got its answer. Until then it could not send more, so that was not silence.
    pub fn answered_at(&mut self, wall: Nanos) {
        self.sequencer.count_silence_from(wall);
    }

    /// The wall time at which a `tick` will next have something to do.
    pub fn next_tick(&self) -> Option<Nanos> {
        let due = self.sequencer.wall_time_of_next(self.detectors.next_deadline());
        due.into_iter().chain(self.waits.next_step(&self.sequencer)).min()
    }

    /// For a stop after which nothing is kept: hands on the events that only the lateness still holds.
    pub fn flush(&mut self, now: Nanos) {
        self.begin_work(now);
        self.sequencer.flush(now, &mut self.detectors);
        self.detectors.catch_up();
    }

    /// What comes from before `now` was waiting to be read, and was not delayed.
    pub fn note_catching_up(&mut self, now: Nanos) {
        self.sequencer.note_first_read(0, now);
    }

    /// As [`Sequencer::set_backlog_from`].
    pub fn set_backlog_from(&mut self, time: Option<Nanos>) {
        self.sequencer.set_backlog_from(0, time);
    }

    /// Makes the clock wait for an input that is down, and logs the change.
    pub fn change_input(&mut self, input: &str, change: InputChange, now: Nanos) {
        let (name, fields) = self.waits.change_input(input, change, &mut self.sequencer, now);
        self.report(name, &fields, now);
    }

    /// Logs an event of the broker's own. `fields` is a JSON object.
    pub fn report(&mut self, name: &str, fields: &impl Display, now: Nanos) {
        if self.detectors.is_named_by_any(name) {
            self.tick(now);
        }
        self.record_report(name, &with_type(name, fields), now);
    }

    /// As `report`, for an event that no rule or pattern is given.
    pub fn log_notice(&mut self, name: &str, fields: &serde_json::Value, now: Nanos) {
        self.detectors.report(name, &with_type(name, fields), now, false);
    }

    fn record_report(&mut self, name: &str, object: &str, now: Nanos) {
        self.begin_work(now);
        let is_read = self.detectors.is_named_by_any(name);
        // Rules must get it in time order. Otherwise the time that people would look for is the wall's.
        let time = if is_read { self.sequencer.act_at_clock(now) } else { now };
        self.detectors.report(name, object, time, is_read);
    }

    /// Starts the pattern's detector, or shares the one that runs.
    pub fn watch(&mut self, pattern: &Pattern) -> Result<PatternHandle, NoRoom> {
        self.detectors.watch(pattern, &self.options)
    }

    /// Brings the rules up to the clock, so that no earlier event can follow, and gives its time.
    pub fn fix_clock(&mut self, now: Nanos) -> Option<Nanos> {
        self.sequencer.time()?;
        self.begin_work(now);
        let clock = self.sequencer.act_at_clock(now);
        self.detectors.advance_rules(clock.saturating_sub(1));
        Some(clock)
    }

    /// That of the next event that is waiting for its turn.
    pub fn next_held_time(&self) -> Option<Nanos> {
        self.sequencer.next_held_time()
    }

    pub fn clock(&self) -> Option<Nanos> {
        self.sequencer.time()
    }

    /// Where the rules' order has got to.
    pub fn end_place(&self) -> Place {
        self.detectors.stage.output.tail.end_place()
    }

    pub fn state_of_rules(&self) -> Snapshot {
        self.detectors.stage.save()
    }

    /// Takes effect between two events. Events that are waiting for their turn go to the new rules.
    pub fn change_rules(&mut self, change: RuleChange, now: Nanos) -> Result<Changes, EditError> {
        let RuleChange { plan, rows, drops_waiting, warm_state } = change;
        self.output.rule_warnings.extend(self.detectors.stage.warnings().take());
        let (plan, mut engine, changes) =
            edited_engine(&self.state_of_rules(), plan, drops_waiting, self.options.engine)?;
        if let Some(warm_state) = warm_state {
            warm_state.give_to(&mut engine)?;
        }
        self.sequencer.change_plan(Arc::clone(&plan));
        self.detectors.change_rules(plan, engine);
        self.detectors.stage.output.tables.mark_stale(|table| !changes.kept.iter().any(|kept| kept == table));
        self.give_rows(rows);
        self.report(RULES_CHANGED, &changes.to_json(), now);
        self.announce_rows(now);
        Ok(changes)
    }

    /// Gives tables from files new rows, between two events. Says whether anything may differ.
    pub fn set_rows(&mut self, rows: NamedRows, now: Nanos) -> bool {
        let was_unloaded =
            rows.iter().any(|(name, _)| self.tables().named(name).is_some_and(|table| !table.is_loaded()));
        self.give_rows(rows);
        let has_changed = self.detectors.stage.engine.has_rows_to_announce();
        self.announce_rows(now);
        was_unloaded || has_changed
    }

    fn give_rows(&mut self, rows: NamedRows) {
        let stage = &mut self.detectors.stage;
        for (name, rows) in rows {
            let Some(table) = stage.engine.tables().named(&name) else { continue };
            stage.engine.set_rows(table.rule, rows);
            if self.sequencer.time().is_none() {
                stage.output.tables.mark_stale(|table| table == name);
            }
        }
    }

    /// Before the first event they wait for that.
    fn announce_rows(&mut self, now: Nanos) {
        self.begin_work(now);
        if self.detectors.stage.engine.has_rows_to_announce() && self.sequencer.time().is_some() {
            self.detectors.announce_rows(self.sequencer.act_at_clock(now));
        }
    }

    pub fn tables(&self) -> &Tables {
        self.detectors.stage.engine.tables()
    }

    /// What the mirrors lack.
    pub fn take_mirror_updates(&mut self) -> Vec<MirrorUpdate> {
        self.detectors.follow_table_readers();
        self.detectors.stage.output.tables.take_updates(&self.detectors.stage.engine)
    }

    /// The rules' and the patterns' state, as it is before the next event.
    pub fn checkpoint(&self) -> Checkpoint {
        let stage = &self.detectors.stage;
        let patterns = stage.output.patterns.by_key.iter().map(|(key, detector)| SavedPattern {
            key: key.to_string(),
            first: detector.first,
            state: detector.engine.save(),
        });
        let mut held = self.sequencer.held_as_json();
        held.retain(|event| event.line != UNLOGGED);
        Checkpoint {
            next: self.next_seq(),
            trailing: stage.output.tail.trailing().to_vec(),
            held,
            sources: self.plan().program.sources.clone(),
            rules: stage.save(),
            patterns: patterns.collect(),
        }
    }

    pub fn take_output(&mut self, now: Nanos) -> Output {
        self.detectors.drop_unwatched();
        self.receipts.expire(now);
        self.detectors.tail().now = now;
        self.detectors.tail().open.clock = self.sequencer.time();
        self.output.rule_warnings.extend(self.detectors.stage.warnings().take());
        self.output.mirror_updates = self.take_mirror_updates();
        let writer = &mut self.detectors.stage.output;
        self.output.rule_warnings.append(&mut writer.patterns.warnings);
        let oldest_held = writer.oldest_held.get(self.sequencer.next_held_time());
        Output { appended: writer.tail.take(), oldest_held, ..std::mem::take(&mut self.output) }
    }

    pub fn position(&self, now: Nanos) -> Position {
        let trailing = self.end_place().released;
        Position { order: self.sequencer.state(now), trailing }
    }

    /// How many idempotency keys are remembered. They are the latest.
    pub fn receipt_count(&self) -> usize {
        self.receipts.len()
    }

    pub fn next_seq(&self) -> Seq {
        self.detectors.next_seq()
    }

    /// A batch whose buffers can be used again.
    pub fn spare(&mut self) -> Option<Box<Batch>> {
        self.sequencer.used_batch()
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn status(&self, now: Nanos) -> Status {
        let hold = self.sequencer.hold();
        let engine = &self.detectors.stage.engine;
        let tallies = engine.program().sum_versions(&self.detectors.stage.tallies());
        Status {
            totals: self.totals,
            rules: tallies.into_iter().map(|(rule, tally)| (rule.name.clone(), tally)).collect(),
            finishing: engine.finishing(),
            patterns: self.detectors.stage.output.patterns.by_key.len(),
            held: self.sequencer.held(),
            clock: self.sequencer.time(),
            hold: (hold.span(), hold.sender().map(String::from)),
            hold_up: self
                .sequencer
                .hold_up()
                .or_else(|| self.links.hold_up(self.sequencer.newest(), self.sequencer.bound_without_links(now), now))
                .or_else(|| self.waits.hold_up(now)),
            sources: self.sequencer.sources(),
        }
    }
}

fn with_type(name: &str, fields: &impl Display) -> String {
    format!(r#"{{"type":"{name}",{}"#, &fields.to_string()[1..])
}
