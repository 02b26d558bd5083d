//! A seeded simulation of senders with delays, batches, outages and wrong clocks, on a virtual clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::codec::{Batch, Chunk, DecodeOptions, DecodePlan, Decoder, FormatHint, JsonEvent};
use crate::compile::{CompileOptions, Program};
use crate::engine::{Detection, Engine, EngineOptions};
use crate::event::Nanos;
use crate::event::time::{DAY, SECOND, format_time};
use crate::optimisations::Optimisations;
use crate::pipeline::{Consumer, InputSummary, Lateness, MatchStage, OrderOptions, Sample, StreamDecoder, grace_after};
use crate::syntax::Sources;
use crate::testing::ShuffledWorkers;

const RULES: &str = "
    rule Pair by k { match a: A -> b: B within 5s  emit first: a.n, last: b.n }
    rule Unanswered by k { match a: A -> not B for 3s  emit a.n }
    rule Burst by k { match c: C{3} within 8s  emit ns: list(c.n) }
    rule Again { match (Unanswered{2} within 10s) -> not Pair for 1s }";
const START: Nanos = 1_700_000_000 * SECOND;
const LENGTH: Nanos = 240 * SECOND;
const MILLI: Nanos = SECOND / 1_000;

struct Sent {
    /// Unique.
    number: u64,
    time: Nanos,
    json: String,
}

/// What a sender sends, by the wall time at which it arrives.
type Deliveries = BTreeMap<(Nanos, usize), Vec<Sent>>;

struct Sender {
    /// It sends at multiples of this after `phase`.
    period: Nanos,
    phase: Nanos,
    longest_delay: Nanos,
    clock_error: Nanos,
    /// It keeps its events meanwhile.
    outage: std::ops::Range<Nanos>,
    /// One event in so many has a stamp that is years ahead, or days behind.
    wild_one_in: u32,
}

impl Sender {
    fn shipper(phase: Nanos) -> Sender {
        Sender {
            period: 10 * SECOND,
            phase,
            longest_delay: 50 * MILLI,
            clock_error: 0,
            outage: 0..0,
            wild_one_in: u32::MAX,
        }
    }

    fn random(random: &mut Rng) -> Sender {
        let outage_start = START + random.i64(0..LENGTH);
        Sender {
            period: random.choice([1, 1, SECOND, 10 * SECOND, 25 * SECOND]).unwrap(),
            phase: random.i64(0..10 * SECOND),
            longest_delay: random.choice([5, 300, 4_000]).unwrap() * MILLI,
            clock_error: random.choice([0, 0, 0, -4, 20, -200]).unwrap() * SECOND,
            outage: outage_start..outage_start + random.choice([0, 8, 90]).unwrap() * SECOND,
            wild_one_in: random.choice([u32::MAX, 100]).unwrap(),
        }
    }

    fn send(&self, index: usize, random: &mut Rng, deliveries: &mut Deliveries) {
        let mut wall = START;
        let mut delays = BTreeMap::new();
        while wall < START + LENGTH {
            wall += random.i64(0..15) * 100 * MILLI;
            let mut time = wall + self.clock_error;
            if random.u32(..self.wild_one_in) == 0 {
                time += random.choice([14_000 * DAY, -2 * DAY]).unwrap();
            }
            let due = wall + (self.phase - wall).rem_euclid(self.period);
            let due = if self.outage.contains(&due) { self.outage.end } else { due };
            let arrival = due + *delays.entry(due).or_insert_with(|| random.i64(0..=self.longest_delay));
            let number = random.u64(..1 << 50);
            let (kind, key) = (random.choice(["A", "B", "C"]).unwrap(), random.u8(..4));
            let json = format!(r#"{{"type":"{kind}","time":"{}","k":{key},"n":{number}}}"#, format_time(time));
            deliveries.entry((arrival, index)).or_default().push(Sent { number, time, json });
        }
    }
}

/// Is given the wall time.
type Interference = Box<dyn FnMut(&mut Broker, Nanos)>;

/// A broker, and what its store would have.
struct Simulation {
    plan: Arc<DecodePlan>,
    options: BrokerOptions,
    broker: Broker,
    now: Nanos,
    log: Vec<Segment>,
    checkpoint: Checkpoint,
    /// Every hold that there has been, by wall time.
    holds: Vec<(Nanos, Nanos)>,
    /// In order of arrival.
    accepted: Vec<Sent>,
    /// The wall time at which an event was last late.
    last_late: Nanos,
    before_publishing: Interference,
}

impl Simulation {
    fn new(order: OrderOptions) -> Simulation {
        Simulation::of(RULES, order, EngineOptions::default())
    }

    fn of(rules: &str, order: OrderOptions, engine: EngineOptions) -> Simulation {
        let program = Program::new(Sources::one("rules", rules), &CompileOptions::default()).unwrap();
        let plan = plan(program, DecodeOptions::default()).unwrap();
        let options = BrokerOptions {
            links: Vec::new(),
            order,
            engine,
            pattern_engine: engine,
            max_patterns: 1,
            memory: MemoryPool::new(1 << 30),
            table_readers: Default::default(),
        };
        let broker = Broker::new(Arc::clone(&plan), options.clone(), 1);
        let checkpoint = broker.checkpoint();
        let holds = vec![(Nanos::MIN, broker.status(START).hold.0)];
        Simulation {
            plan,
            options,
            broker,
            now: START,
            log: Vec::new(),
            checkpoint,
            holds,
            accepted: Vec::new(),
            last_late: START,
            before_publishing: Box::new(|_, _| {}),
        }
    }

    fn commit(&mut self) {
        self.log.extend(self.broker.take_output(self.now).appended.segments);
        self.holds.push((self.now, self.broker.status(self.now).hold.0));
    }

    fn wait_until(&mut self, wall: Nanos) {
        while let Some(due) = self.broker.next_tick().filter(|due| *due <= wall) {
            self.now = self.now.max(due);
            self.broker.tick(self.now);
            self.commit();
        }
        self.now = self.now.max(wall);
    }

    fn publish(&mut self, events: Vec<Sent>) {
        let (mut chunk, mut batch) = (Chunk::default(), Box::<Batch>::default());
        chunk.set(events.iter().map(|event| format!("{}\n", event.json)).collect::<String>().as_bytes());
        let mut stream = StreamDecoder::new(&self.plan, 0, FormatHint::UNNAMED);
        stream.decode(&mut chunk, true, &mut Decoder::new(Arc::clone(&self.plan)), &mut batch, self.now).unwrap();
        let plan = Arc::clone(&self.plan);
        let publication = Publication {
            input: "sender".into(),
            plan,
            batches: vec![batch],
            unlisted: 0,
            key: None,
            cloudevents_of: None,
        };
        let outcome = self.broker.publish(publication, self.now).unwrap();
        for (line, event) in (1..).zip(events) {
            if outcome.late.iter().any(|late| late.line == line) {
                self.check_is_not_covered(&event);
                self.last_late = self.now;
            } else if outcome.rejected.iter().all(|rejected| rejected.line != line) {
                self.accepted.push(event);
            }
        }
        self.commit();
    }

    fn check_is_not_covered(&self, late: &Sent) {
        let since = self.holds.partition_point(|(wall, _)| *wall <= late.time) - 1;
        let shortest_hold = self.holds[since..].iter().map(|(_, hold)| *hold).min().unwrap();
        assert!(!self.options.order.follows_wall || self.now - late.time > shortest_hold, "{} is late", late.json);
    }

    /// `kill -9`, and a restart after `downtime`.
    fn crash(&mut self, downtime: Nanos) {
        let position = self.broker.position(self.now);
        self.now += downtime;
        let Checkpoint { next, trailing, held, sources, rules, .. } = &self.checkpoint;
        let (trailing, held, sources, rules) = (trailing.clone(), held.clone(), sources.clone(), rules.clone());
        let checkpoint = Checkpoint { next: *next, trailing, held, sources, rules, patterns: Vec::new() };
        let end = self.broker.next_seq();
        let mut recovery = Recovery::new(Arc::clone(&self.plan), self.options.clone(), checkpoint, end).unwrap();
        for segment in self.log.iter().filter(|segment| segment.seqs().end > *next) {
            recovery.replay(segment);
        }
        self.broker = recovery.finish(&position, Vec::new(), self.now + grace_after(downtime));
    }

    fn run(&mut self, senders: &[Sender], crash_one_in: u32, random: &mut Rng) {
        let mut deliveries = Deliveries::new();
        for (index, sender) in senders.iter().enumerate() {
            sender.send(index, random, &mut deliveries);
        }
        for ((arrival, _), events) in deliveries {
            self.wait_until(arrival);
            if random.u8(..20) == 0 {
                self.checkpoint = self.broker.checkpoint();
            }
            if random.u32(..crash_one_in) == 0 {
                self.crash(random.i64(0..20 * SECOND));
            }
            (self.before_publishing)(&mut self.broker, self.now);
            self.publish(events);
        }
        // Two, so that the clock of events alone also passes every timer.
        let end = self.now + 1_000 * SECOND;
        self.wait_until(end);
        let heartbeat = |time| format!(r#"{{"type":"sys.Heartbeat","time":"{}"}}"#, format_time(time));
        self.publish([end - 1, end].map(|time| Sent { number: 0, time, json: heartbeat(time) }).into());
        self.broker.report("sys.Gap", &serde_json::json!({"reason": "it follows the last releases"}), self.now);
        self.commit();
    }

    fn record(&self, seq: Seq) -> (&Kind, &str) {
        let segment = &self.log[self.log.partition_point(|segment| segment.seqs().end <= seq)];
        let row = (seq - segment.first) as usize;
        (segment.kind(row), segment.json(row))
    }

    fn check_against_a_run(&mut self) {
        let mut set_aside = BTreeSet::new();
        let (mut given, mut detections) = (Vec::new(), Vec::new());
        for turn in self.log.iter().flat_map(|segment| segment.turns(Place::before(0))) {
            match self.record(turn.seq) {
                (Kind { class: Class::Input, .. }, json) if turn.is_given => given.push(json.to_owned()),
                (Kind { class: Class::Derived, .. }, json) => detections.push(json.to_owned()),
                (Kind { name, .. }, json) if name == "sys.Rejected" => {
                    set_aside.extend(serde_json::from_str::<serde_json::Value>(json).unwrap()["record"]["n"].as_u64());
                }
                _ => {}
            }
        }
        self.accepted.retain(|event| event.number != 0 && !set_aside.contains(&event.number));
        self.accepted.sort_by_key(|event| event.time);
        // Two wild stamps in a row are taken for a leap, and the second of them is still held.
        self.accepted.truncate(self.accepted.len() - self.broker.status(self.now).held.min(self.wild_accepted()));
        let sorted: Vec<&str> = self.accepted.iter().map(|event| &*event.json).collect();
        assert_eq!(given, sorted);
        assert_eq!(detections, detections_of_a_run(&self.plan, &sorted.join("\n"), self.now));
    }

    fn wild_accepted(&self) -> usize {
        self.accepted.iter().filter(|event| event.time > self.now).count()
    }
}

#[derive(Default)]
struct Detections(Vec<String>);

impl crate::pipeline::Output for Detections {
    fn detection(&mut self, detection: &Detection<'_>) {
        self.0.push(detection.to_json());
    }
}

fn detections_of_a_run(plan: &Arc<DecodePlan>, events: &str, end: Nanos) -> Vec<String> {
    let engine = Engine::new(Arc::clone(&plan.program), EngineOptions::default());
    let mut stage = MatchStage::new(engine, Detections::default());
    let sample = Sample { name: "events", format: FormatHint::UNNAMED, bytes: events.as_bytes() };
    sample.play(plan, end, Nanos::MAX, &mut InputSummary::new(Arc::clone(plan)), &mut stage).unwrap();
    stage.advance(end);
    stage.output.0
}

fn seeds() -> std::ops::Range<u64> {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("CANTAB_SEED", 0);
    first..first + number("CANTAB_CASES", 40)
}

#[test]
fn live_detections_are_those_of_a_run_on_the_events_that_were_not_reported() {
    for seed in seeds() {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        let mut senders: Vec<Sender> = (0..random.usize(1..5)).map(|_| Sender::random(random)).collect();
        let order = match seed % 8 {
            0 => OrderOptions { lateness: Lateness::Fixed(random.i64(0..3) * SECOND), ..OrderOptions::default() },
            1 => OrderOptions { follows_wall: false, ..OrderOptions::default() },
            _ => OrderOptions::default(),
        };
        if !order.follows_wall {
            // The event clock cannot tell two wild stamps in a row from a leap.
            senders.iter_mut().skip(1).for_each(|sender| sender.wild_one_in = u32::MAX);
        }
        let mut simulation = Simulation::new(order);
        simulation.run(&senders, 60, random);
        simulation.check_against_a_run();
    }
}

#[test]
fn shippers_out_of_step_lose_nothing_once_each_has_been_heard() {
    for seed in seeds() {
        let random = &mut Rng::with_seed(seed);
        let senders = [Sender::shipper(START + 10 * SECOND), Sender::shipper(START + random.i64(6..10) * SECOND)];
        let mut simulation = Simulation::new(OrderOptions::default());
        simulation.run(&senders, u32::MAX, random);
        let longest_hold = simulation.holds.iter().map(|(_, hold)| *hold).max().unwrap();
        assert!((10 * SECOND..13 * SECOND).contains(&longest_hold), "seed {seed}: {longest_hold}");
        assert!(simulation.last_late < START + 11 * SECOND, "seed {seed}: {}", format_time(simulation.last_late));
        assert_eq!(simulation.broker.status(simulation.now).hold, (SECOND, None), "seed {seed}");
        simulation.check_against_a_run();
    }
}

/// All that a reader of the log and of the status could tell, after a subscriber's pattern has come and gone.
fn seen_of_a_simulation(seed: u64, splits: bool) -> Vec<String> {
    const RULES: &str = "
        rule Pair by k { match a: A -> b: B within 5s  emit first: a.n, last: b.n }
        rule Unanswered by k { match a: A -> not B for 3s  emit a.n }
        rule Again by k { match Unanswered{2} within 10s  suppress 20s }
        rule Crowd { match c: C -> B(k == c.k) within 30s  report each }
        rule OtherCrowd { match c: C -> A(k > c.k) within 30s  report each }
        rule Tardy { match `sys.Late` }";
    let random = &mut Rng::with_seed(seed);
    let senders: Vec<Sender> = (0..random.usize(1..5)).map(|_| Sender::random(random)).collect();
    let lateness = if random.bool() { Lateness::Fixed(0) } else { OrderOptions::default().lateness };
    let (rules, max_attempts) = match seed % 4 {
        0 => (&RULES[RULES.find("rule Crowd").unwrap()..], 3),
        1 => (RULES, 12),
        _ => (RULES, usize::MAX),
    };
    let engine = EngineOptions { max_attempts, ..EngineOptions::default() };
    let mut simulation = Simulation::of(rules, OrderOptions { lateness, ..OrderOptions::default() }, engine);

    let text = PatternText { pattern: "(Unanswered | Crowd) -> not C for 1s", by: None, with_events: false };
    let pattern = Pattern::compile(text, Optimisations::ALL, Default::default(), &mut Default::default()).unwrap();
    let (mut chance, mut handles) = (random.fork(), Vec::new());
    simulation.before_publishing = Box::new(move |broker, now| {
        // Timers that were cancelled can bring a tick forward, and splitting drops those.
        broker.tick(now);
        let workers = ShuffledWorkers::new(chance.fork());
        match chance.u8(..20) {
            0 => handles.clear(),
            1 | 2 => handles.push(broker.watch(&pattern).unwrap()),
            3..10 if splits => assert!(broker.split(Box::new(workers))),
            _ => {}
        }
    });
    simulation.run(&senders, 60, random);

    let log = &simulation.log;
    let entries = log.iter().flat_map(|segment| (0..segment.entries.len()).map(move |row| (segment, row)));
    let entries = entries.map(|(segment, row)| {
        let JsonEvent { began, time, json, .. } = segment.record(row);
        format!("{:?} {began} {time} {json}", segment.kind(row))
    });
    let turns = log.iter().flat_map(|segment| segment.turns(Place::before(0))).map(|turn| format!("{turn:?}"));
    entries.chain(turns).chain([format!("{:?}", simulation.broker.status(simulation.now).rules)]).collect()
}

#[test]
fn the_log_is_the_same_with_partitions() {
    for seed in seeds() {
        let [alone, split] = [false, true].map(|splits| seen_of_a_simulation(seed, splits));
        assert_eq!(alone.iter().zip(&split).find(|(alone, split)| alone != split), None, "seed {seed}");
        assert_eq!(alone.len(), split.len(), "seed {seed}");
    }
}
