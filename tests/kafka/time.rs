//! Time across partitions, with no flags about it.

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::node::{Kafka, SEEN, begin, column, numbered, sorted};
use crate::sandbox::{Sandbox, eventually, free_port, http_get, sleep_seconds};
use crate::workloads::{self, CASCADE, LOGIN, ORDERS};

const DAY: u64 = 86_400_000;
const START: u64 = 1_700_000_000_000;

/// A day of events, no two at one time, that ends with a heartbeat which rings every timer. Its rules' windows are
/// stretched to suit, and it is in `rules.cep` and `events.jsonl`.
pub fn write_a_day(sandbox: &Sandbox, count: usize) -> Vec<Value> {
    let mut events: Vec<Value> = workloads::events(count).lines().map(|line| line.parse().unwrap()).collect();
    for (index, event) in events.iter_mut().enumerate() {
        event["time"] = (START + index as u64 * DAY / count as u64).into();
    }
    events.push(json!({"type": "sys.Heartbeat", "time": START + 2 * DAY}));
    let rules = [LOGIN, ORDERS, CASCADE].concat().replace("0s", "0m").replace("200ms", "20s");
    sandbox.write("rules.cep", rules);
    sandbox.write("events.jsonl", events.iter().map(|event| format!("{event}\n")).collect::<String>());
    events
}

/// Of twelve partitions one has half of the events, two have a handful, one is empty, one has only the morning's and
/// one only the evening's. Each is out of order by up to a few minutes.
pub fn spread(events: &[Value]) -> Vec<Value> {
    let mut rng = Rng::with_seed(3);
    let mut records = Vec::new();
    for (index, event) in events.iter().enumerate() {
        let partition = match rng.u32(..10_000) {
            0..5_000 => 0,
            5_000..5_002 => 1 + rng.usize(..2),
            5_002..6_000 if index < events.len() / 3 => 3,
            5_002..6_000 if index > events.len() * 2 / 3 => 4,
            _ => 5 + rng.usize(..6),
        };
        records.push(json!({"partition": partition, "value": event.to_string()}));
    }
    let shuffled = records.len() - 1;
    records[..shuffled].chunks_mut(200).for_each(|some| rng.shuffle(some));
    records
}

fn await_count(kafka: &mut Kafka, topic: &str, count: usize) -> String {
    eventually("the detections", || Some(kafka.values(topic)).filter(|found| found.lines().count() >= count))
}

#[test]
fn a_day_in_twelve_uneven_partitions_gives_the_detections_of_one_sorted_file() {
    let (sandbox, mut kafka) = begin();
    let events = write_a_day(&sandbox, 100_000);
    kafka.create("day", 12);
    kafka.produce("day", spread(&events));
    let expected = sandbox.run("cantab run rules.cep events.jsonl");
    assert!(expected.lines().count() > 10_000);

    // Far less than all of the events fits in what may be held.
    let mut backtest =
        sandbox.start(&format!("cantab run rules.cep {} --max-held 12M", kafka.address("day?until=end")));
    assert_eq!(backtest.wait(), Some(0));
    assert!(backtest.output() == expected && !backtest.stderr().contains("warning"));

    let live = sandbox.start(&format!("cantab run rules.cep {}", kafka.address("day")));
    eventually("the detections", || (live.output().len() >= expected.len()).then_some(()));
    assert!(live.output() == expected);
}

#[test]
fn a_topic_and_a_file_or_another_topic_keep_pace_with_each_other() {
    let (sandbox, mut kafka) = begin();
    let events = write_a_day(&sandbox, 30_000);
    let third = |remainder| Vec::from_iter(events.iter().skip(remainder).step_by(3).cloned());
    sandbox.write("third.jsonl", third(1).iter().map(|event| format!("{event}\n")).collect::<String>());
    for (topic, remainder) in [("left", 0), ("right", 2)] {
        kafka.create(topic, 12);
        kafka.produce(topic, spread(&third(remainder)));
    }
    let expected = sandbox.run("cantab run rules.cep events.jsonl");
    assert!(
        sandbox.run(&format!("cantab run rules.cep third.jsonl {}", kafka.address("left,right?until=end"))) == expected
    );

    kafka.create("paced", 1);
    let [left, right, paced] = ["left", "right", "paced"].map(|topic| kafka.address(topic));
    let flags = format!("--from {left} --from third.jsonl --from {right} --to {paced} --http 127.0.0.1:0");
    let _server = sandbox.start(&format!("cantab serve rules.cep --data data {flags}"));
    assert!(sorted(&await_count(&mut kafka, "paced", expected.lines().count())) == sorted(&expected));
}

#[test]
fn large_events_are_read_no_further_ahead_than_can_be_held() {
    let (sandbox, mut kafka) = begin();
    let mut events = write_a_day(&sandbox, 12_000);
    let expected = sandbox.run("cantab run rules.cep events.jsonl");
    events.iter_mut().for_each(|event| event["padding"] = "x".repeat(2_000).into());
    kafka.create("large", 4);
    kafka.create("large-out", 1);
    kafka.produce(
        "large",
        (0..).zip(events).map(|(n, event)| json!({"partition": n % 7 % 4, "value": event.to_string()})),
    );
    let (from, to) = (kafka.address("large"), kafka.address("large-out"));
    let server =
        sandbox.start(&format!("cantab serve rules.cep --data data --http 0 --max-held 4M --from {from} --to {to}"));
    assert!(await_count(&mut kafka, "large-out", expected.lines().count()) == expected);
    assert!(!server.stderr().contains("passed the limit"));
}

#[test]
fn the_clock_waits_for_an_open_transaction_up_to_the_hold() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", "rule Unanswered by n { match A -> not B for 1s }");
    kafka.create("asked", 1);
    kafka.create("answered", 1);
    let start = |options| {
        let run =
            sandbox.start(&format!("cantab run rules.cep {}", kafka.address(&format!("asked,answered{options}"))));
        run.await_stderr("listening on");
        run
    };
    let (patient, impatient) = (start(""), start("?hold=1s"));
    let (settings, now) = (json!({"transactional.id": "answers"}), Timestamp::now().as_millisecond());
    let answer = json!({"value": json!({"type": "B", "n": 1, "time": now + 1}).to_string()});
    kafka.produce_with("answered", [answer], settings.clone(), "begin");
    kafka.produce("asked", [1, 2].map(|n| json!({"time": now, "value": numbered(n)["value"]})));
    impatient.await_output(r#""n":1"#);
    sleep_seconds(1.0);
    kafka.produce_with("answered", [], settings, "commit");
    patient.await_output(r#""n":2"#);
    assert_eq!(column(&patient.output(), "n"), "2");
}

#[test]
fn history_that_is_written_while_it_reads_is_put_in_order() {
    let (sandbox, mut kafka) = begin();
    let events = write_a_day(&sandbox, 20_000);
    let expected = sandbox.run("cantab run rules.cep events.jsonl");
    kafka.create("replayed", 12);
    let live = sandbox.start(&format!("cantab run rules.cep {}", kafka.address("replayed")));
    live.await_stderr("listening on");
    sleep_seconds(1.0);
    kafka.produce("replayed", spread(&events));
    eventually("the detections", || {
        (live.output().len() >= expected.len() || live.stderr().contains("late")).then_some(())
    });
    assert!(live.output() == expected);
}

#[test]
fn equal_times_go_in_the_order_of_their_partitions_and_from_and_until_go_by_the_records_stamps() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("ties", 3);
    let record = |(n, partition, second): (u32, u32, u64)| json!({"partition": partition, "time": START + second * 1_000, "value": numbered(n)["value"]});
    kafka.produce("ties", [(4, 2, 0), (1, 0, 0), (3, 1, 0), (2, 0, 0), (5, 2, 10), (6, 1, 20)].map(record));
    let read =
        |options: &str| sandbox.run(&format!("cantab run rules.cep {}", kafka.address(&format!("ties?{options}"))));
    assert_eq!(column(&read("from=start&until=end"), "n"), "1 2 3 4 5 6");
    let middle = read("from=2023-11-14T22:13:21Z&until=2023-11-14T22:13:40Z");
    assert_eq!((&*column(&middle, "n"), &*column(&middle, "time")), ("5", "2023-11-14T22:13:30Z"));
    assert_eq!(read("from=-1h&until=end") + &read("from=end&until=end"), "");
}

#[test]
fn an_empty_partition_holds_nothing_up_and_one_that_is_added_is_read() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", "rule Unanswered by n { match A -> not B for 1s }");
    kafka.create("growing", 2);
    let live = sandbox.start(&format!("cantab run rules.cep {}", kafka.address("growing?from=end")));
    live.await_stderr("listening on");
    kafka.produce("growing", [json!({"partition": 0, "value": numbered(1)["value"]})]);
    live.await_output(r#""n":1"#);
    kafka.ask(json!({"do": "grow", "topic": "growing", "partitions": 3}));
    live.await_stderr("partition 2 of `growing` is new");
    kafka.produce("growing", [json!({"partition": 2, "value": numbered(2)["value"]})]);
    live.await_output(r#""n":2"#);
}

#[test]
fn no_absence_rings_while_kafka_hangs() {
    let (sandbox, mut kafka) = begin();
    let rules = "rule Silent by id { match Reading -> not Reading for 3s } rule Seen { match Reading }
        rule Down { match sys.InputDown } rule Up { match sys.InputUp }";
    sandbox.write("rules.cep", rules);
    kafka.create("readings", 2);
    kafka.create("silences", 1);
    let listen = format!("127.0.0.1:{}", free_port());
    let (from, to) = (kafka.address("readings"), kafka.address("silences?only=Silent"));
    let server = sandbox.start(&format!("cantab serve rules.cep --data data --http {listen} --from {from} --to {to}"));
    let run = sandbox.start(&format!("cantab run rules.cep {from}"));
    server.await_stderr("listening on kafka");
    run.await_stderr("listening on");
    let reading =
        |id| json!({"value": json!({"type": "Reading", "id": id, "time": Timestamp::now().to_string()}).to_string()});
    kafka.produce("readings", [reading("alive"), reading("stopped")]);
    run.await_output("Seen");

    kafka.signal("STOP");
    let mut unsent = Vec::new();
    let health = loop {
        unsent.push(reading("alive"));
        sleep_seconds(0.5);
        let health = http_get(&listen, "/v1/status");
        if unsent.len() == 60 || (run.stderr().contains("trying again") && health.contains("Kafka does not answer")) {
            break health;
        }
    };
    kafka.signal("CONT");
    assert!(health.contains("Kafka does not answer") && !run.output().contains("Silent"), "{health}");
    kafka.produce("readings", unsent);
    while !run.output().contains("Silent") || kafka.values("silences").is_empty() {
        kafka.produce("readings", [reading("alive")]);
        sleep_seconds(0.3);
    }
    let output = run.output();
    let silent: String = output.lines().filter(|line| line.contains("Silent")).collect::<Vec<_>>().join("\n");
    assert_eq!([column(&silent, "id"), column(&kafka.values("silences"), "id")], ["stopped", "stopped"]);
    assert!(output.contains("Down") && output.contains("Up"), "{output}");
}
