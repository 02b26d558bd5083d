//! Nothing is lost or doubled, and what Kafka has lost is reported.

use serde_json::json;

use crate::node::{SEEN, begin, column, numbered, sorted};
use crate::sandbox::{eventually, free_port, http_get, sleep_seconds};
use crate::time::{spread, write_a_day};

#[test]
fn serve_gives_each_detection_once_through_kills_of_itself_and_of_kafka() {
    let (sandbox, mut kafka) = begin();
    let events = write_a_day(&sandbox, 100_000);
    let expected = sandbox.run("cantab run rules.cep events.jsonl");
    kafka.create("killed-in", 12);
    kafka.create("killed-out", 3);
    kafka.produce("killed-in", spread(&events));
    let (from, to) = (kafka.address("killed-in?group=killed"), kafka.address("killed-out?key={user}"));
    let start = || {
        let server = sandbox
            .start(&format!("cantab serve rules.cep --data data --http 0 --max-held 16M --from {from} --to {to}"));
        server.await_stderr("listening on kafka");
        server
    };
    let written = || -> u64 {
        let segment = |number| crate::node::folder().join(format!("log/killed-out-{number}/{:020}.log", 0));
        (0..3).map(|number| std::fs::metadata(segment(number)).unwrap().len()).sum()
    };
    // Each fault comes just as more is being written.
    let await_more = || {
        let before = written();
        eventually("more output", || (written() > before).then_some(()));
    };
    for _ in 0..4 {
        let _server = start();
        await_more();
    }
    let mut stopped = start();
    await_more();
    assert_eq!(stopped.stop(), Some(0));
    let server = start();
    await_more();
    kafka.kill();
    assert!(written() < expected.len() as u64, "it was done before the last fault");
    kafka.start_again();

    let count = expected.lines().count();
    eventually("the detections", || {
        assert!(!server.stderr().contains("error:"));
        (kafka.consume("killed-out").len() >= count).then_some(())
    });
    kafka.await_no_lag("killed");
    assert!(sorted(&kafka.values("killed-out")) == sorted(&expected));
    assert!(!server.stderr().contains("late"));
}

#[test]
fn a_cursor_that_is_behind_what_kafka_has_repeats_nothing_and_a_restored_folder_loses_nothing() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("cursor", 1);
    let (listen, to) = (format!("127.0.0.1:{}", free_port()), kafka.address("cursor"));
    let start = |data: &str, to: &str| {
        let server =
            sandbox.start(&format!("cantab serve rules.cep --data {data} --http {listen} --lateness 0s --to {to}"));
        server.await_stderr("listening on");
        server
    };
    let publish = |n: u32| {
        sandbox.write("event.jsonl", numbered(n)["value"].as_str().unwrap());
        sandbox.run(&format!("cantab pub --server http://{listen} event.jsonl"));
    };
    // While Kafka hangs, the detection is stored and its delivery is not.
    assert_eq!(start("data", &to).stop(), Some(0));
    sandbox.run("cp -r data before");
    let server = start("data", &to);
    kafka.signal("STOP");
    publish(1);
    eventually("the detection", || http_get(&listen, "/v1/status").contains(r#""backlog":1"#).then_some(()));
    drop(server);
    kafka.signal("CONT");
    sandbox.run("cp -r data unacknowledged");

    for (data, n, expected) in [("data", None, "1"), ("unacknowledged", Some(2), "1 2"), ("before", Some(3), "1 2 3")] {
        let mut server = start(data, &to);
        n.into_iter().for_each(publish);
        let last = format!(r#""n":{}"#, n.unwrap_or(1));
        let found = eventually("the detection", || Some(kafka.values("cursor")).filter(|found| found.contains(&last)));
        assert_eq!((&*column(&found, "n"), server.stop()), (expected, Some(0)));
    }
}

#[test]
fn a_marker_of_version_1_is_read() {
    let (sandbox, mut kafka) = begin();
    kafka.create("marked", 1);
    sandbox.write("rules.cep", SEEN);
    sandbox.write("none.jsonl", "");
    let address = kafka.address("marked?id=marked");
    let run = sandbox.start(&format!("cantab run rules.cep --follow none.jsonl --to {address}"));
    assert_eq!(eventually("its marker", || kafka.lag("marked")), 0);
    let note = "cantab 1 cantab0123456789abcdef 0123456789abcdef-7-a1b2c3d4e5f60718";
    kafka.ask(json!({"do": "note", "group": "marked", "topic": "marked", "note": note}));
    run.await_stderr("another Cantab has taken over the id `marked`");
}

#[test]
fn a_second_instance_fences_the_first_and_gets_every_key() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("fenced-in", 4);
    kafka.create("fenced-out", 1);
    let (from, to) = (kafka.address("fenced-in?group=fenced"), kafka.address("fenced-out"));
    let start = |data| {
        sandbox.start(&format!("cantab serve rules.cep --data {data} --http 127.0.0.1:0 --from {from} --to {to}"))
    };
    let mut first = start("first");
    kafka.produce("fenced-in", [numbered(9)]);
    eventually("the detection", || (!kafka.values("fenced-out").is_empty()).then_some(()));
    kafka.await_no_lag("fenced");

    let _second = start("second");
    assert_eq!(first.wait(), Some(1));
    assert!(first.stderr().contains("another Cantab has taken over the group `fenced`"));
    kafka.produce("fenced-in", (0..4).map(|n| json!({"partition": n, "value": numbered(n)["value"]})));
    let found =
        eventually("the detections", || Some(kafka.values("fenced-out")).filter(|found| found.lines().count() >= 5));
    assert_eq!(sorted(&column(&found, "n").replace(' ', "\n")), ["0", "1", "2", "3", "9"]);
}

/// The first sleeps until its session has ended, and so joins again as if it were new.
#[test]
fn an_instance_that_was_cut_off_does_not_fence_its_successor() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    sandbox.write("client.properties", "session.timeout.ms=2000");
    kafka.create("cut-off", 1);
    let start = || {
        let address = kafka.address("cut-off?group=cut-off&properties=client.properties");
        let run = sandbox.start(&format!("cantab run rules.cep {address}"));
        run.await_stderr("listening on");
        run
    };
    let mut first = start();
    first.signal("STOP");
    let mut second = start();
    sleep_seconds(3.0);
    first.signal("CONT");
    assert_eq!(first.wait(), Some(1));
    kafka.produce("cut-off", [numbered(1)]);
    kafka.await_no_lag("cut-off");
    assert_eq!((second.stop(), &*column(&second.output(), "n")), (Some(0), "1"));
}

#[test]
fn an_output_with_the_same_id_is_fenced_and_does_not_take_it_back() {
    let (sandbox, mut kafka) = begin();
    kafka.create("id-in", 1);
    kafka.create("id-out", 1);
    let (from, to) = (kafka.address("id-in"), kafka.address("id-out?id=only-one"));
    let start = |rule: &str| {
        sandbox.write(&format!("{rule}.cep"), SEEN.replace("Seen", rule));
        let run = sandbox.start(&format!("cantab run {rule}.cep {from} --to {to}"));
        run.await_stderr("listening on");
        run
    };
    let (mut first, mut second) = (start("First"), start("Second"));
    kafka.produce("id-in", [numbered(1)]);
    first.await_stderr("another Cantab has taken over the id `only-one`");
    kafka.produce("id-in", [numbered(2)]);
    second.await_output(r#""n":2"#);
    assert_eq!((first.stop(), second.stop()), (Some(1), Some(0)));
    assert_eq!(column(&kafka.values("id-out"), "type"), "Second Second");
}

#[test]
fn a_run_goes_on_from_its_state_or_else_from_its_group() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", "rule Pair { match a: A -> b: A emit n: a.n * 10 + b.n }");
    sandbox.write("seen.cep", SEEN);
    kafka.create("resumed", 2);
    let (kept, grouped) =
        (kafka.address("resumed?until=end&from=start&group=kept"), kafka.address("resumed?until=end&group=alone"));
    let runs = || {
        let lines = [format!("cantab run rules.cep {kept} --state state"), format!("cantab run seen.cep {grouped}")];
        lines.map(|line| column(&sandbox.run(&line), "n"))
    };
    let record = |n: u32| json!({"partition": n % 2, "time": 1_000 * n, "value": numbered(n)["value"]});
    kafka.produce("resumed", (1..=3).map(record));
    assert_eq!(runs(), ["12", "1 2 3"]);
    kafka.ask(json!({"do": "grow", "topic": "resumed", "partitions": 3}));
    kafka.consume("resumed");
    let fresh_producer = json!({"client.id": "knows-the-new-partition"});
    kafka.produce_with(
        "resumed",
        [json!({"partition": 2, "time": 4_000, "value": numbered(4)["value"]})],
        fresh_producer,
        "",
    );
    assert_eq!(runs(), ["34", "4"]);
    assert_eq!(runs(), ["", ""]);
    assert_eq!([kafka.lag("kept"), kafka.lag("alone")], [Some(0); 2]);
}

#[test]
fn a_run_commits_no_offset_of_an_event_that_is_still_held() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("held", 1);
    kafka.produce("held", [numbered(1), numbered(2)]);
    let line = format!("cantab run rules.cep {}", kafka.address("held?group=held"));
    let killed = sandbox.start(&format!("{line} --lateness 1h"));
    eventually("a commit", || kafka.lag("held"));
    sleep_seconds(2.5);
    drop(killed);
    assert_eq!(kafka.lag("held"), Some(2));
    let mut next = sandbox.start(&line);
    next.await_output(r#""n":2"#);
    assert_eq!((next.stop(), &*column(&next.output(), "n"), kafka.lag("held")), (Some(0), "1 2", Some(0)));
}

/// Every order is paid a second later, in another partition.
#[test]
fn a_stop_in_the_middle_of_a_backlog_with_no_state_invents_no_absence() {
    const ORDERS: u64 = 120_000;
    let (sandbox, mut kafka) = begin();
    sandbox
        .write("rules.cep", "rule Unpaid by n { match A -> not B for 1m } rule Seen { match B(n % 1000 == 0) emit n }");
    kafka.create("halted", 3);
    let record = |kind, n: u64, partition: u64| {
        let time = 1_700_000_000 + 2 * n + u64::from(kind == "B");
        json!({"partition": partition, "value": json!({"type": kind, "n": n, "time": time}).to_string()})
    };
    kafka.produce("halted", (1..=ORDERS).flat_map(|n| [record("A", n, 0), record("B", n, 1 + n % 2)]));
    for (group, command) in
        [("halted-run", "run rules.cep"), ("halted-serve", "serve rules.cep --in-memory --http 0 --from")]
    {
        kafka.create(group, 1);
        let line = format!(
            "cantab {command} {} --to {}",
            kafka.address(&format!("halted?group={group}")),
            kafka.address(group)
        );
        let mut first = sandbox.start(&line);
        eventually("a detection", || (!kafka.values(group).is_empty()).then_some(()));
        first.stop();
        assert!(kafka.lag(group) > Some(0), "it was done before the stop");
        let _second = sandbox.start(&line);
        let found =
            eventually("the last", || Some(kafka.values(group)).filter(|it| it.contains(&format!(":{ORDERS}}}"))));
        assert_eq!(std::collections::BTreeSet::from_iter(found.lines()).len() as u64, ORDERS / 1_000, "{group}");
        assert!(!found.contains("Unpaid"), "{group}");
    }
}

#[test]
fn offsets_that_retention_has_removed_are_a_gap() {
    let (sandbox, mut kafka) = begin();
    sandbox.write(
        "rules.cep",
        format!("{SEEN} rule Lost {{ match g: sys.Gap emit n: [g.topic, g.partition, g.from, g.to] }}"),
    );
    kafka.create("trimmed", 1);
    kafka.create("trimmed-out", 1);
    let run = format!("cantab run rules.cep {} --state state", kafka.address("trimmed?until=end"));
    let (from, to) = (kafka.address("trimmed"), kafka.address("trimmed-out"));
    let serve = format!("cantab serve rules.cep --data data --http 127.0.0.1:0 --from {from} --to {to}");
    let serve_until = |kafka: &mut crate::node::Kafka, last: &str| {
        let mut server = sandbox.start(&serve);
        let found = eventually(last, || Some(kafka.values("trimmed-out")).filter(|found| found.contains(last)));
        assert_eq!(server.stop(), Some(0));
        column(&found, "n")
    };
    kafka.produce("trimmed", (0..2).map(numbered));
    assert_eq!(column(&sandbox.run(&run), "n"), "0 1");
    serve_until(&mut kafka, r#""n":1"#);

    kafka.produce("trimmed", (2..7).map(numbered));
    kafka.ask(json!({"do": "trim", "topic": "trimmed", "offset": 5}));
    let mut second = sandbox.start(&run);
    assert_eq!((second.wait(), &*column(&second.output(), "n")), (Some(3), r#"["trimmed",0,2,4] 5 6"#));
    assert!(second.stderr().contains("the offsets 2 to 4 left partition 0 of `trimmed` before they were read"));
    assert_eq!(serve_until(&mut kafka, r#""n":6"#), r#"0 1 ["trimmed",0,2,4] 5 6"#);
}

#[test]
fn a_topic_that_is_made_again_is_read_from_its_start() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("remade", 1);
    kafka.produce("remade", (0..3).map(numbered));
    let live = sandbox.start(&format!("cantab run rules.cep {}", kafka.address("remade?hold=1s")));
    live.await_output(r#""n":2"#);
    kafka.ask(json!({"do": "delete", "topic": "remade"}));
    live.await_stderr("there is no topic `remade`; trying again");
    kafka.create("remade", 1);
    kafka.produce_with("remade", [numbered(7)], json!({"client.id": "knows-the-new-topic"}), "");
    live.await_output(r#""n":7"#);
    assert_eq!(column(&live.output(), "n"), "0 1 2 7");
}
