//! Whole clusters in memory, with seeded crashes and doubled tasks, held against one engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::codec::{Chunk, DecodePlan, Decoder, FormatHint};
use crate::compile::{CompileOptions, Program};
use crate::engine::{Detection, Engine, EngineOptions};
use crate::event::time::SECOND;
use crate::event::{Nanos, Path};
use crate::pipeline::{InputKind, MatchStage, OrderOptions, Output, Sequencer, StreamDecoder};
use crate::syntax::Sources;

/// They share some rules, at different levels, so that a change from one to another moves state between engines.
const RULES: [&str; 6] = [
    "rule Pair by k { match a: A -> B within 4s emit a.n, j }
     rule Quiet by k { match a: A -> not B for 3s report each emit a.n, a.j }",
    "private rule Quiet by k { match a: A -> not B for 3s report each emit a.n, a.j }
     rule Pair by k { match a: A -> B within 4s emit a.n, j }
     rule Both by j { match x: Quiet -> (y: Quiet | y: Pair | y: C) within 2s report all emit x: x.n, y: y.n }
     rule Lull by j { match q: Quiet -> not Pair for 1s emit q.n }
     rule All { match x: Lull+ for 2s unless Both(x == 7) emit n: list(x.n) }",
    "rule Quiet by k { match a: A -> not B for 3s report each emit a.n, a.j }
     rule Pair by k, j { match (a: A | a: Quiet) -> wait 1s report all emit a.n }
     rule Lull by j { match q: Quiet -> not Pair for 1s emit q.n }
     rule Run by j { match a: any -> B select strict emit a.n }",
    "rule C by j { match a: B+ for 2s emit n: sum(a.n), k: first(a.k) }
     rule A by k { match c: C -> not B for 1s emit c.n, c.j }
     rule Quiet by k { match a: A -> not B for 3s report each emit a.n, a.j }
     rule Some { match not C for 1s -> a: Quiet -> b: Quiet within 1s select any report all emit a: a.n, b: b.n }",
    "rule Pair by k { match a: A -> B within 4s emit a.n, j }
     rule Calm by j { match a: A{2} within 3s suppress until quiet 2s }
     rule Tardy { match sys.Late | sys.Rejected emit record.n }",
    "rule Pair by half: n % 2 { match a: A -> wait 1s -> not B for (a.j * 1s) report each emit a.n, a.j }
     rule Quiet by k { match a: A -> not (B | C) every 3s within 7s emit a.n, a.j }
     rule Count by j { match (x: Pair | x: Quiet | x: C)+ per 2s emit n: count(x), sum: sum(x.n) }
     rule Calm by j { match B(texts() != 'A') suppress until Count(n > 2) }",
];

fn rule_set(rules: &str, order: &OrderOptions) -> RuleSet {
    let clock = ClockSettings::new(order, Vec::new(), &Path::name("source"));
    RuleSet::new(&Sources::one("rules", rules), clock, 1_000_000, None)
}

fn by_events() -> OrderOptions {
    OrderOptions { follows_wall: false, ..OrderOptions::default() }
}

struct Running {
    id: TaskId,
    task: Box<dyn Task>,
    position: u64,
}

struct Message {
    stored: Nanos,
    kind: RecordKind,
    payload: Vec<u8>,
}

struct Simulation {
    settings: ClusterSettings,
    cache: Arc<RuleCache>,
    inboxes: BTreeMap<TaskId, Vec<Message>>,
    checkpoints: BTreeMap<TaskId, Checkpoint>,
    running: Vec<Running>,
    detections: Vec<String>,
}

impl Simulation {
    fn new(initial_rules: RuleSet, partitions: u16) -> Simulation {
        let settings =
            ClusterSettings { partitions, max_message: 400, first_event: 1, first_detection: 1, initial_rules };
        let inboxes = settings.tasks().into_iter().map(|id| (id, Vec::new())).collect();
        let mut simulation = Simulation {
            settings,
            cache: Arc::default(),
            inboxes,
            checkpoints: BTreeMap::new(),
            running: Vec::new(),
            detections: Vec::new(),
        };
        simulation.running = simulation.settings.tasks().into_iter().map(|id| simulation.start(id)).collect();
        simulation
    }

    fn start(&self, id: TaskId) -> Running {
        let checkpoint = self.checkpoints.get(&id);
        let task = start(id, &self.settings, &self.cache, checkpoint.map(|saved| &saved.state[..])).unwrap();
        Running { id, task, position: checkpoint.map_or(0, |saved| saved.position) }
    }

    fn publish(&mut self, stored: Nanos, kind: RecordKind, payload: impl Into<Vec<u8>>) {
        self.inboxes.get_mut(&TaskId::Ingress).unwrap().push(Message { stored, kind, payload: payload.into() });
    }

    /// One round, of which only what `is_sent` allows gets out. Says whether there was anything to do.
    fn round(&mut self, at: usize, most: usize, mut is_sent: impl FnMut() -> bool) -> bool {
        let Running { id, task, position } = &mut self.running[at];
        let before = *position;
        let had_work_left = task.has_work_left();
        for Message { stored, kind, payload } in self.inboxes[id].iter().skip(*position as usize).take(most) {
            if task.has_work_left() {
                break;
            }
            *position += 1;
            task.take(Record { sequence: *position, stored: *stored, kind: *kind, payload }).unwrap();
        }
        let output = task.end_round(&Default::default()).unwrap();
        for Packets { to, payloads } in output.packets {
            assert!(payloads.iter().all(|packet| packet.len() <= self.settings.max_message));
            let sent = payloads.into_iter().take_while(|_| is_sent()).map(|payload| Message {
                stored: 0,
                kind: RecordKind::Data,
                payload,
            });
            self.inboxes.get_mut(&to).unwrap().extend(sent);
        }
        for NumberedDetection { sequence, json, .. } in output.detections.into_iter().take_while(|_| is_sent()) {
            match self.detections.get(sequence as usize - 1) {
                Some(earlier) => assert_eq!(*earlier, json),
                None => self.detections.push(json),
            }
        }
        *position > before || had_work_left || task.has_work_left()
    }

    fn random_step(&mut self, rng: &mut Rng) {
        let at = rng.usize(..self.running.len());
        let id = self.running[at].id;
        match rng.u8(..20) {
            0 => {
                self.round(at, 5, || rng.bool());
                self.running[at] = self.start(id);
            }
            1 if self.running.len() < self.settings.tasks().len() + 3 => self.running.push(self.start(id)),
            2..5 => {
                let checkpoint = self.running[at].task.checkpoint(self.running[at].position);
                if self.checkpoints.get(&id).is_none_or(|old| old.position < checkpoint.position) {
                    self.checkpoints.insert(id, checkpoint);
                }
            }
            _ => _ = self.round(at, rng.usize(1..30), || true),
        }
    }

    fn finish(&mut self) -> &[String] {
        let mut is_working = true;
        while is_working {
            is_working = false;
            for at in 0..self.running.len() {
                is_working |= self.round(at, usize::MAX, || true);
            }
        }
        &self.detections
    }
}

#[derive(Default)]
struct JsonDetections(Vec<String>);

impl Output for JsonDetections {
    fn detection(&mut self, detection: &Detection<'_>) {
        self.0.push(detection.to_json());
    }
}

enum Step {
    Events(String),
    Rules(&'static str),
}

/// The detections of one engine behind one sequencer, as in `run`.
fn run_alone(rules: &str, steps: &[Step]) -> Vec<String> {
    let plan_of = |rules: &str| {
        let options = CompileOptions::default();
        let mut program = Program::new(Sources::one("rules", rules), &options).expect("the rules compile");
        program.schema.add_field(&Path::name("type"));
        program.schema.add_field(&Path::default());
        Arc::new(DecodePlan::of_samples(program).unwrap())
    };
    let mut plan = plan_of(rules);
    let mut sequencer = Sequencer::new(Arc::clone(&plan), by_events());
    sequencer.add_input("events", InputKind::Live);
    let engine = Engine::new(Arc::clone(&plan.program), EngineOptions::default());
    let mut single = MatchStage::new(engine, JsonDetections::default());
    for step in steps {
        match step {
            Step::Events(text) => {
                let mut chunk = Chunk::default();
                let mut batch = sequencer.spare();
                chunk.set(text.as_bytes());
                let mut stream = StreamDecoder::new(&plan, 0, FormatHint::UNNAMED);
                stream.decode(&mut chunk, true, &mut Decoder::new(Arc::clone(&plan)), &mut batch, 0).unwrap();
                sequencer.push(batch, 0, &mut single);
                sequencer.release(0, &mut single);
            }
            Step::Rules(rules) => {
                plan = plan_of(rules);
                sequencer.change_plan(Arc::clone(&plan));
                let program = Arc::clone(&plan.program);
                let snapshot = single.engine.save();
                single.engine = Engine::restore(program, EngineOptions::default(), &snapshot).unwrap().0;
            }
        }
    }
    single.output.0
}

/// Few keys and whole seconds, so that events and timers often share an instant.
fn steps(rng: &mut Rng, changes_rules: bool) -> Vec<Step> {
    let mut second = 1_700_000_000;
    let mut steps = Vec::new();
    for message in 0..40 {
        let event = |number: usize| {
            second += i64::from(rng.u8(..5) == 0);
            let kind = rng.choice(["A", "A", "B", "C"]).unwrap();
            let time = second - rng.i64(0..=20) / 10;
            let k = rng.u8(..8);
            let j = rng.u8(..3);
            let n = message * 10 + number;
            let k = rng.choice([k.to_string(), format!("\"{k}\""), k.to_string(), "null".into()]).unwrap();
            format!("{{\"type\":\"{kind}\",\"time\":{time},\"k\":{k},\"j\":{j},\"n\":{n}}}\n")
        };
        steps.push(Step::Events((0..1 + message % 5).map(event).collect()));
        if changes_rules && rng.u8(..8) == 0 {
            steps.push(Step::Rules(rng.choice(RULES).unwrap()));
        }
    }
    steps.push(Step::Events(format!(r#"{{"type":"sys.Heartbeat","time":{}}}"#, second + 60)));
    steps
}

fn cases() -> u64 {
    std::env::var("CANTAB_CASES").map_or(40, |cases| cases.parse().unwrap())
}

#[test]
fn a_cluster_gives_a_single_run_in_its_order_through_crashes_and_changes() {
    let mut total = 0;
    for seed in 0..cases() {
        let mut rng = Rng::with_seed(seed);
        let rules = RULES[seed as usize % RULES.len()];
        let steps = steps(&mut rng, seed % 2 == 1);
        let mut cluster = Simulation::new(rule_set(rules, &by_events()), rng.u16(1..6));
        for (at, step) in (0..).zip(&steps) {
            match step {
                Step::Events(text) => cluster.publish(at * SECOND / 2, RecordKind::Data, text.clone()),
                Step::Rules(rules) => {
                    cluster.publish(0, RecordKind::Rules, envelope::encode(&rule_set(rules, &by_events())))
                }
            }
            for _ in 0..rng.u8(..12) {
                cluster.random_step(&mut rng);
            }
        }
        let expected = run_alone(rules, &steps);
        assert_eq!(cluster.finish(), expected, "seed {seed}");
        total += expected.len() as u64;
    }
    assert!(total > 20 * cases(), "only {total} detections were compared");
}

const NOON: Nanos = 1_700_000_000 * SECOND;

#[test]
fn under_a_live_clock_crashes_change_nothing() {
    for seed in 0..cases() / 2 {
        let mut rng = Rng::with_seed(seed);
        let order = OrderOptions { max_held: rng.choice([2_000, 1 << 20]).unwrap(), ..OrderOptions::default() };
        let first = rule_set(rng.choice(RULES).unwrap(), &order);
        let [mut healthy, mut crashing] = [1, 3].map(|partitions| Simulation::new(first.clone(), partitions));
        let mut now = NOON;
        for step in steps(&mut rng, true) {
            let (kind, payload) = match step {
                Step::Events(text) => (RecordKind::Data, (text + ["", "", "{broken"][rng.usize(..3)]).into_bytes()),
                Step::Rules(rules) => (RecordKind::Rules, envelope::encode(&rule_set(rules, &order))),
            };
            for (kind, payload) in [(kind, payload), (RecordKind::Tick, Vec::new())] {
                now += if rng.u8(..30) == 0 { 2 * SECOND } else { SECOND / 4 };
                healthy.publish(now, kind, payload.clone());
                crashing.publish(now, kind, payload);
            }
            for _ in 0..12 {
                crashing.random_step(&mut rng);
            }
        }
        assert_eq!(crashing.finish(), healthy.finish(), "seed {seed}");
    }
}

fn tick(cluster: &mut Simulation, quarters: std::ops::Range<i64>) {
    for quarter in quarters {
        cluster.publish(NOON + quarter * SECOND / 4, RecordKind::Tick, "");
    }
}

#[test]
fn silence_fires_an_absence_but_an_outage_does_not() {
    let rules = "rule Unpaid by id { match Placed -> not Paid for 3s }";
    let mut cluster = Simulation::new(rule_set(rules, &OrderOptions::default()), 4);
    cluster.publish(NOON, RecordKind::Data, "{\"type\":\"Placed\",\"id\":1}\n{\"type\":\"Placed\",\"id\":2}");
    tick(&mut cluster, 0..6);
    // The stream has no leader for eight seconds, and the payment gets through two seconds after the ticks.
    tick(&mut cluster, 38..46);
    cluster.publish(NOON + 46 * SECOND / 4, RecordKind::Data, r#"{"type":"Paid","id":1,"time":1700000002}"#);
    assert_eq!(cluster.finish(), [""; 0]);
    tick(&mut cluster, 46..85);
    let unpaid = r#"{"type":"Unpaid","began":"2023-11-14T22:13:20Z","time":"2023-11-14T22:13:23Z","id":2}"#;
    assert_eq!(cluster.finish(), [unpaid]);
}

#[test]
fn an_outage_soon_after_another_stops_the_clock_again() {
    let rules = "rule Unpaid by id { match Placed -> not Paid for 6s }";
    let mut cluster = Simulation::new(rule_set(rules, &OrderOptions::default()), 2);
    // This producer is always two seconds behind.
    let send = |cluster: &mut Simulation, quarter: i64, kind: &str, second: i64| {
        let event = format!(r#"{{"type":"{kind}","id":1,"time":{}}}"#, NOON / SECOND + second);
        cluster.publish(NOON + quarter * SECOND / 4, RecordKind::Data, event);
    };
    send(&mut cluster, 8, "Placed", 0);
    for quarter in 12..18 {
        send(&mut cluster, quarter, "Other", quarter / 4 - 2);
    }
    tick(&mut cluster, 60..64);
    send(&mut cluster, 64, "Paid", 3);
    tick(&mut cluster, 64..140);
    assert_eq!(cluster.finish(), [""; 0]);
    assert!(cluster.running[0].task.watermark().time > NOON + 10 * SECOND);
}

#[test]
fn a_detection_too_large_for_a_message_leaves_a_notice_in_its_place() {
    let mut cluster = Simulation::new(rule_set("rule Echo { match A emit text }", &by_events()), 2);
    let event = |text: &str, time| format!("{{\"type\":\"A\",\"time\":{time},\"text\":\"{text}\"}}\n");
    cluster.publish(0, RecordKind::Data, event(&"x".repeat(1000), 1) + &event("short", 2) + &event("", 9));
    let [notice, short] = cluster.finish() else { panic!("there are two") };
    assert!(notice.contains("sys.Rejected") && notice.contains("max_payload") && short.contains("short"));
}

#[test]
fn a_lost_packet_or_a_newer_format_stops_a_task() {
    let mut cluster = Simulation::new(rule_set("rule Echo { match A }", &by_events()), 1);
    cluster.publish(
        0,
        RecordKind::Data,
        (0..50).map(|time| format!("{{\"type\":\"A\",\"time\":{time}}}\n")).collect::<String>(),
    );
    cluster.round(0, 1, || true);
    let mut packet = cluster.inboxes[&TaskId::Partition(0)][1].payload.clone();
    let mut take = |payload: &[u8]| {
        cluster.running[1]
            .task
            .take(Record { sequence: 1, stored: 0, kind: RecordKind::Data, payload })
            .unwrap_err()
            .to_string()
    };
    assert_eq!(take(&packet), "JetStream has lost a message from ingress that it had acknowledged");
    packet[3] += 1;
    assert!(take(&packet).contains("format version 3"));
}

/// Runs a cluster to its end through crashes, and gives the most bytes that any round has sent.
fn largest_round(cluster: &mut Simulation) -> usize {
    let stored =
        |cluster: &Simulation| cluster.inboxes.values().flatten().map(|message| message.payload.len()).sum::<usize>();
    let mut rng = Rng::with_seed(1);
    let mut largest = 0;
    let mut is_working = true;
    for _ in 0..100 {
        cluster.random_step(&mut rng);
    }
    cluster.checkpoints.clear();
    cluster.running = cluster.settings.tasks().into_iter().map(|id| cluster.start(id)).collect();
    while is_working {
        is_working = false;
        for at in 0..cluster.running.len() {
            let before = stored(cluster);
            is_working |= cluster.round(at, usize::MAX, || true);
            largest = largest.max(stored(cluster) - before);
        }
    }
    largest
}

#[test]
fn a_small_message_that_makes_much_output_is_sent_in_rounds_of_bounded_size() {
    let line = |second, text| format!("<13>1 1970-01-01T00:00:{second}Z host app - - - {text}\n");
    let repeats = line(10, "message repeated 2000 times: [ a]") + &line(11, "message repeated 30 times: [ b]");
    let pairs = (0..60).map(|n| format!("{{\"type\":\"A\",\"time\":{n},\"n\":{n}}}\n")).collect::<String>();
    for (rules, events, count) in [
        ("input { format: syslog }\nrule Echo { match a: any emit a.message }", repeats + &line(59, "end"), 2030),
        ("rule Pairs { match a: A -> b: A within 1h select any report all emit a: a.n, b: b.n }", pairs, 58 * 59 / 2),
    ] {
        let mut cluster = Simulation::new(rule_set(rules, &by_events()), 2);
        cluster.publish(0, RecordKind::Data, events.clone());
        let largest = largest_round(&mut cluster);
        assert!(largest < 16_000, "a round sent {largest} bytes");
        assert_eq!(cluster.detections.len(), count);
        assert_eq!(cluster.detections[..], *run_alone(rules, &[Step::Events(events)]));
    }
}
