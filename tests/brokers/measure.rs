//! The figures of `docs/cluster.md`: `cargo test --release --test brokers measure -- --ignored --nocapture`.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::nats::{Servers, owner};
use crate::support::{Process, Sandbox, eventually, sleep_seconds};
use crate::workloads::{self, CASCADE, LOGIN, ORDERS};

const RARE: &str = "rule Login by user { match LoginFailed{3} -> LoginOk within 4s }";
const IDS: [&str; 3] = ["a", "b", "c"];

fn start_workers(servers: &Servers<'_>, flags: &str) -> Vec<Process> {
    let workers = Vec::from(IDS.map(|id| servers.worker(id, flags)));
    for worker in &workers {
        worker.await_stderr("ready");
    }
    servers.await_owners(&IDS);
    workers
}

/// From the first event published to the last detection stored.
#[test]
#[ignore = "a measurement"]
fn throughput() {
    for (name, rules, count, size) in [
        ("a rare pattern", RARE, 1_000_000, 500),
        ("an absence", ORDERS, 1_000_000, 500),
        ("a cascade", CASCADE, 1_000_000, 500),
        ("a common pattern", LOGIN, 1_000_000, 500),
        ("a rare pattern", RARE, 100_000, 1),
    ] {
        let sandbox = Sandbox::new();
        let (_, events) = workloads::chosen(count);
        sandbox.write("rules.cep", rules);
        sandbox.write("events.jsonl", &events);
        let expected = sandbox.run("cantab run rules.cep events.jsonl").lines().count();
        let servers = Servers::start(&sandbox, 3, "");
        let _workers = start_workers(&servers, "--clock event");
        let user = servers.client();
        let messages = workloads::messages(&events, size);
        let started = Instant::now();
        for window in messages.chunks((8000 / size).min(100)) {
            let send = |message: &String| user.client.request("cantab.events", message.clone().into());
            assert!(user.runtime.block_on(join_all(window.iter().map(send))).iter().all(Result::is_ok));
        }
        eventually("the detections", || (user.count("cantab_detections") == expected).then_some(()));
        let taken = started.elapsed().as_secs_f64();
        println!(
            "{name}, {size} a message: {:.0} events/s, {:.0} detections/s",
            count as f64 / taken,
            expected as f64 / taken
        );
    }
}

/// The longest wait between two detections, when every event makes one and 20 are published a second.
#[test]
#[ignore = "a measurement"]
fn failover() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "rule Echo by k { match A }");
    let mut servers = Servers::start(&sandbox, 3, "");
    let mut workers = start_workers(&servers, "--lateness 0s");
    let producer = servers.client();
    let user = servers.client();
    let is_done = AtomicBool::new(false);
    let longest_gap = |fault: &mut dyn FnMut(), span: u64| {
        let mut detections = user.runtime.block_on(user.client.subscribe("cantab.detections.>")).unwrap();
        let started = Instant::now();
        let mut last = Instant::now();
        let mut longest = Duration::ZERO;
        fault();
        while started.elapsed().as_secs() < span {
            user.runtime.block_on(async { timeout(Duration::from_secs(60), detections.next()).await }).unwrap();
            longest = longest.max(std::mem::replace(&mut last, Instant::now()).elapsed());
        }
        longest
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for key in (0..20_000).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                producer.store("cantab.events", &format!(r#"{{"type":"A","k":{key}}}"#));
                sleep_seconds(0.05);
            }
        });
        sleep_seconds(2.0);
        println!("no fault: {:.1?}", longest_gap(&mut || {}, 3));
        for (task, signal) in [("ingress", "KILL"), ("partition-0", "KILL"), ("egress", "KILL"), ("ingress", "TERM")] {
            let status = servers.await_owners(&IDS);
            let at = IDS.iter().position(|id| *id == owner(&status, task)).unwrap();
            println!("{signal} to the worker of {task}: {:.1?}", longest_gap(&mut || workers[at].signal(signal), 6));
            workers[at] = servers.worker(IDS[at], "--lateness 0s");
            sleep_seconds(3.0);
        }
        for _ in 0..3 {
            let leader = user.leader("cantab_events");
            println!("KILL to the leader of the events: {:.1?}", longest_gap(&mut || servers.kill(leader), 22));
            servers.restart(leader);
            sleep_seconds(3.0);
        }
        is_done.store(true, Ordering::Relaxed);
    });
}
