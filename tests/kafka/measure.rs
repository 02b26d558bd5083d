//! The figures of `docs/kafka.md`: `cargo test --release --features kafka --test kafka measure -- --ignored --nocapture`.

use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::json;

use crate::node::{Kafka, SEEN, begin};
use crate::sandbox::{eventually, free_port, http_get};
use crate::workloads;

const EVENTS: usize = 3_000_000;
const PARTITIONS: i32 = 12;
const ROUNDS: usize = 5;
const RARE: &str = "rule Login by user { match LoginFailed{3} -> LoginOk within 4s }";

fn seconds_for(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// It only counts the records, from one queue. Its one setting keeps a full queue from pausing it for a second.
fn read_with_bare_client(kafka: &Kafka, topic: &str) {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", &kafka.plain).set("group.id", "bare").set("fetch.queue.backoff.ms", "2");
    let consumer: BaseConsumer = config.set("enable.auto.commit", "false").create().unwrap();
    let mut list = TopicPartitionList::new();
    (0..PARTITIONS).for_each(|number| list.add_partition_offset(topic, number, Offset::Beginning).unwrap());
    consumer.assign(&list).unwrap();
    for _ in 0..EVENTS {
        assert!(consumer.poll(Duration::from_secs(60)).unwrap().unwrap().payload().is_some());
    }
    // Closing it is not reading.
    std::thread::spawn(move || drop(consumer));
}

/// The median of each is taken, and they take turns.
#[test]
#[ignore = "a measurement"]
fn catching_up() {
    let (sandbox, mut kafka) = begin();
    let events = workloads::events(EVENTS);
    sandbox.write("rules.cep", RARE);
    sandbox.write("events.jsonl", &events);
    for compression in ["none", "lz4"] {
        kafka.create(compression, PARTITIONS as usize);
        for (part, lines) in Vec::from_iter(events.lines()).chunks(100_000).enumerate() {
            let records =
                lines.iter().enumerate().map(|(n, line)| json!({"key": (part + n).to_string(), "value": line}));
            kafka.produce_with(compression, records, json!({"compression.type": compression}), "");
        }
        let mut rounds: [Vec<f64>; 4] = Default::default();
        for _ in 0..ROUNDS {
            let backtest = format!("cantab run rules.cep {}", kafka.address(&format!("{compression}?until=end")));
            rounds[0].push(seconds_for(|| _ = sandbox.run("cantab run rules.cep events.jsonl")));
            rounds[1].push(seconds_for(|| read_with_bare_client(&kafka, compression)));
            rounds[2].push(seconds_for(|| _ = sandbox.run(&backtest)));
            rounds[3].push(seconds_for(|| {
                let (listen, from) = (format!("127.0.0.1:{}", free_port()), kafka.address(compression));
                let server =
                    sandbox.start(&format!("cantab serve rules.cep --data data --http {listen} --from {from}"));
                server.await_stderr("listening on kafka");
                eventually("the events", || {
                    http_get(&listen, "/v1/status").contains(&format!(r#""accepted":{EVENTS}"#)).then_some(())
                });
            }));
            std::fs::remove_dir_all(sandbox.path("data")).unwrap();
        }
        let [file, bare, run, serve] = rounds.map(|mut seconds| {
            seconds.sort_by(f64::total_cmp);
            EVENTS as f64 / seconds[ROUNDS / 2] / 1e6
        });
        println!(
            "compression {compression}, in millions of events a second: a file {file:.2}, the bare client {bare:.2}"
        );
        for (name, rate) in [("run", run), ("serve", serve)] {
            println!("  {name} {rate:.2}: {:.2} of the file, {:.2} of the bare client", rate / file, rate / bare);
        }
    }
}

/// When every event makes a detection.
#[test]
#[ignore = "a measurement"]
fn writing() {
    const DETECTIONS: usize = 300_000;
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    sandbox.write(
        "events.jsonl",
        (0..DETECTIONS).map(|n| format!("{}\n", json!({"type": "A", "time": 1, "n": n}))).collect::<String>(),
    );
    for (topic, options) in [("at-least-once", "&transactions=false"), ("exactly-once", "")] {
        kafka.create(topic, PARTITIONS as usize);
        let (listen, to) =
            (format!("127.0.0.1:{}", free_port()), kafka.address(&format!("{topic}?key={{n}}{options}")));
        let server =
            sandbox.start(&format!("cantab serve rules.cep --data {topic} --http {listen} --lateness 0s --to {to}"));
        server.await_stderr("listening on");
        let seconds = seconds_for(|| {
            sandbox.run(&format!("cantab pub --server http://{listen} events.jsonl"));
            eventually("the detections", || {
                http_get(&listen, "/v1/status").contains(&format!(r#""delivered":{DETECTIONS}"#)).then_some(())
            });
        });
        println!("{topic}: {:.0} detections a second", DETECTIONS as f64 / seconds);
    }
}
