//! Replays of the log, against brokers that ran the same rules from the start.

use std::sync::Arc;

use super::backtest::{Backtest, Difference};
use super::warming::{Warming, cold_rules};
use crate::broker::{Broker, BrokerOptions, Class, MemoryPool, Place, Publication, RuleChange, Segment, plan};
use crate::codec::{Batch, Chunk, DecodeOptions, DecodePlan, Decoder, FormatHint, JsonEvent};
use crate::compile::{CompileOptions, Program};
use crate::engine::EngineOptions;
use crate::event::Nanos;
use crate::event::time::{DAY, SECOND};
use crate::pipeline::{Lateness, OrderOptions, StreamDecoder};
use crate::syntax::Sources;
use crate::testing::{Case, Sample, for_random_cases, generate};

const NOW: Nanos = 20_000 * DAY;

/// A broker whose clock only events move, with its log.
struct Logged {
    broker: Broker,
    log: Vec<Segment>,
}

/// `None` if an automaton is past the size limit.
fn plan_of(rules: &str) -> Option<Arc<DecodePlan>> {
    let program = Program::new(Sources::one("rules", rules), &CompileOptions::default()).ok()?;
    Some(plan(program, DecodeOptions::default()).unwrap())
}

fn lines_of(events: &[Sample]) -> String {
    events.iter().map(|event| event.to_json() + "\n").collect()
}

impl Logged {
    fn new(plan: &Arc<DecodePlan>) -> Logged {
        let options = BrokerOptions {
            links: Vec::new(),
            order: OrderOptions { lateness: Lateness::Fixed(0), follows_wall: false, ..OrderOptions::default() },
            engine: EngineOptions::default(),
            pattern_engine: EngineOptions::default(),
            max_patterns: 0,
            memory: MemoryPool::new(1 << 30),
            table_readers: Default::default(),
        };
        Logged { broker: Broker::new(Arc::clone(plan), options, 1), log: Vec::new() }
    }

    fn of_whole_case(plan: &Arc<DecodePlan>, case: &Case) -> Logged {
        let mut logged = Logged::new(plan);
        logged.publish(&lines_of(&case.events));
        logged.finish(case);
        logged
    }

    fn publish(&mut self, lines: &str) {
        let plan = Arc::clone(self.broker.plan());
        let (mut chunk, mut batch) = (Chunk::default(), Box::<Batch>::default());
        chunk.set(lines.as_bytes());
        let mut stream = StreamDecoder::new(&plan, 0, FormatHint::UNNAMED);
        stream.decode(&mut chunk, true, &mut Decoder::new(Arc::clone(&plan)), &mut batch, NOW).unwrap();
        let batches = vec![batch];
        let publication =
            Publication { input: "a".into(), plan, batches, unlisted: 0, key: None, cloudevents_of: None };
        self.broker.publish(publication, NOW).unwrap();
        self.commit();
    }

    fn commit(&mut self) {
        self.log.extend(self.broker.take_output(NOW).appended.segments);
    }

    fn finish(&mut self, case: &Case) {
        self.publish(&format!("{{\"type\":\"sys.Heartbeat\",\"time\":{}}}\n", case.end() / SECOND + 1));
        self.broker.report("sys.Gap", &r#"{"reason":"it follows the last releases"}"#, NOW);
        self.commit();
    }

    /// In the rules' order.
    fn replay(&self, mut take: impl FnMut(&JsonEvent<'_>, &Class)) {
        for turn in self.log.iter().flat_map(|segment| segment.turns(Place::before(0))).filter(|turn| turn.is_given) {
            let segment = self.log.iter().find(|segment| segment.seqs().contains(&turn.seq)).unwrap();
            let row = (turn.seq - segment.first) as usize;
            take(&segment.record(row), &segment.kind(row).class);
        }
    }

    fn detections(&self) -> Vec<String> {
        let mut detections = Vec::new();
        self.replay(|record, class| detections.extend((*class == Class::Derived).then(|| record.json.to_owned())));
        detections
    }

    fn deploy_warmed(&mut self, new: &Arc<DecodePlan>) {
        let running = Arc::clone(&self.broker.plan().program);
        let cold = cold_rules(&new.program, &running);
        let mut warming = Warming::new(cold, &new.program, &running, EngineOptions::default(), Vec::new());
        self.broker.report("sys.Gap", &r#"{"reason":"it follows the last releases"}"#, NOW);
        self.commit();
        self.replay(|record, class| warming.replayer.push(record, class));
        let warm_state = Some(warming.finish(self.broker.fix_clock(NOW)));
        let change = RuleChange { plan: Arc::clone(new), rows: Vec::new(), drops_waiting: false, warm_state };
        self.broker.change_rules(change, NOW).unwrap();
        self.commit();
    }

    fn backtest(&self, candidate: &Arc<DecodePlan>) -> Vec<Difference> {
        let (running, options) = (&self.broker.plan().program, EngineOptions::default());
        let mut backtest = Backtest::new(&candidate.program, running, options, Vec::new(), Nanos::MIN, false);
        self.replay(|record, class| backtest.push(record, class));
        backtest.finish(self.broker.clock());
        backtest.take_differences().into_iter().map(|(_, difference)| difference).collect()
    }
}

fn compare(found: &[String], wanted: &[String]) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(format!("found  {found:#?}\nwanted {wanted:#?}")) }
}

#[test]
fn warmed_rules_detect_what_they_would_if_they_had_always_run() {
    for_random_cases(300, |case| {
        let Some(rules) = plan_of(&case.rules) else { return Ok(()) };
        let (before, after) = case.events.split_at(case.events.len() / 2);
        let mut always = Logged::new(&rules);
        always.publish(&lines_of(before));
        always.deploy_warmed(&rules);
        let past = always.detections().len();
        let mut warmed = Logged::new(&plan_of("").unwrap());
        warmed.publish(&lines_of(before));
        warmed.deploy_warmed(&rules);
        for logged in [&mut always, &mut warmed] {
            logged.publish(&lines_of(after));
            logged.finish(case);
        }
        compare(&warmed.detections(), &always.detections()[past..])
    });
}

#[test]
fn a_backtest_of_the_running_rules_finds_no_difference() {
    for_random_cases(300, |case| {
        let Some(rules) = plan_of(&case.rules) else { return Ok(()) };
        let differences = Logged::of_whole_case(&rules, case).backtest(&rules);
        if differences.is_empty() { Ok(()) } else { Err(format!("{differences:#?}")) }
    });
}

#[test]
fn a_backtest_s_differences_turn_the_stored_detections_into_the_candidate_s() {
    for_random_cases(150, |case| {
        let other = Case { rules: generate(case.seed + 1).rules, ..case.clone() };
        let plans = other.is_tractable().then(|| plan_of(&other.rules).zip(plan_of(&case.rules)));
        let Some((running, candidate)) = plans.flatten() else { return Ok(()) };
        let logged = Logged::of_whole_case(&running, case);
        let mut patched = logged.detections();
        for difference in logged.backtest(&candidate) {
            let (gone, new) = match difference {
                Difference::New(new) => (None, Some(new)),
                Difference::Gone(gone) => (Some(gone), None),
                Difference::Different { stored, candidate } => (Some(stored), Some(candidate)),
            };
            if let Some(gone) = gone {
                patched.remove(patched.iter().position(|stored| *stored == gone).ok_or("it was never stored")?);
            }
            patched.extend(new);
        }
        let mut wanted = Logged::of_whole_case(&candidate, case).detections();
        patched.sort();
        wanted.sort();
        compare(&patched, &wanted)
    });
}
