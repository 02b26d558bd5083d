//! Three servers and three workers under faults, held against a single `run`.
//!
//! A round is one fault of each kind. `CANTAB_ROUNDS` makes the campaign longer, and `CANTAB_SEED` another one.

use fastrand::Rng;

use crate::nats::{NatsClient, Servers};
use crate::support::{Process, Sandbox, eventually, sleep_seconds};
use crate::workloads;

const FLAGS: &str = "--clock event --partitions 4";
/// Longer than a lease.
const PAUSE: f64 = 4.5;
const STREAMS: [&str; 6] = ["events", "detections", "partition-1", "egress", "checkpoints", "leases"];

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

struct FaultInjector<'a> {
    servers: Servers<'a>,
    workers: Vec<Process>,
    user: NatsClient,
    rng: Rng,
    started: usize,
}

impl FaultInjector<'_> {
    /// Its successor has a new name, so its lease has to run out.
    fn kill_worker(&mut self) {
        let at = self.rng.usize(..self.workers.len());
        drop(self.workers.remove(at));
        sleep_seconds(self.rng.f64() * 2.0);
        self.started += 1;
        self.workers.push(self.servers.worker(&format!("w{}", self.started), FLAGS));
        sleep_seconds(self.rng.f64() * 3.0);
    }

    fn pause_worker(&mut self) {
        let worker = &self.workers[self.rng.usize(..self.workers.len())];
        worker.signal("STOP");
        sleep_seconds(PAUSE + self.rng.f64() * 2.0);
        worker.signal("CONT");
    }

    fn kill_leader(&mut self, stream: &str) {
        let leader = self.user.leader(&format!("cantab_{stream}"));
        self.servers.kill(leader);
        self.kill_worker();
        sleep_seconds(self.rng.f64() * 6.0);
        self.servers.restart(leader);
    }
}

#[test]
fn three_workers_give_the_detections_of_one_run_through_every_fault() {
    let sandbox = Sandbox::new();
    let rounds = setting("CANTAB_ROUNDS", 2);
    let (rules, events) = workloads::chosen(15_000 * rounds);
    sandbox.write("rules.cep", rules);
    sandbox.write("events.jsonl", &events);
    let expected = sandbox.run("cantab run rules.cep events.jsonl");
    let expected: Vec<&str> = expected.lines().collect();
    assert!(expected.len() > 1000);

    let servers = Servers::start(&sandbox, 3, "");
    let workers: Vec<Process> = (0..3).map(|number| servers.worker(&format!("w{number}"), FLAGS)).collect();
    for worker in &workers {
        worker.await_stderr("ready");
    }
    let producer = servers.client();
    let user = servers.client();
    let rng = Rng::with_seed(setting("CANTAB_SEED", 0) as u64);
    let mut faults = FaultInjector { servers, workers, user, rng, started: 2 };

    // Each fault has its share of the events, spread over a few seconds so that it meets traffic.
    let messages = workloads::messages(&events, (events.lines().count() / (150 * rounds)).clamp(100, 2000));
    for (fault, share) in messages.chunks(messages.len().div_ceil(3 * rounds)).enumerate() {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for message in share {
                    producer.store("cantab.events", message);
                    sleep_seconds(5.0 / share.len() as f64);
                }
            });
            sleep_seconds(1.5);
            match fault % 3 {
                0 => faults.kill_worker(),
                1 => faults.pause_worker(),
                _ => faults.kill_leader(STREAMS[fault / 3 % STREAMS.len()]),
            }
        });
        eprintln!("fault {fault}: {} of {} detections", faults.user.count("cantab_detections"), expected.len());
    }

    faults.user.read("cantab_detections", expected.len());
    // Anything doubled would come now.
    sleep_seconds(2.0);
    let found = faults.user.read("cantab_detections", expected.len());
    let first_difference = found.iter().zip(&expected).find(|((_, found), expected)| found != *expected);
    assert_eq!((first_difference, found.len()), (None, expected.len()));
    faults.user.edit_stream("cantab_events", serde_json::json!({"duplicate_window": 1_000_000_000}));
    eventually("the events to be trimmed behind checkpoints", || {
        let state = &faults.user.info("cantab_events")["state"];
        (state["first_seq"].as_u64()? > state["last_seq"].as_u64()? / 2).then_some(())
    });
}
