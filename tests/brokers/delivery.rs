//! What durable NATS inputs and JetStream outputs promise: nothing lost, and nothing out of order.

use std::ops::Range;

use serde_json::{Value, json};

use crate::nats::{NatsClient, Servers};
use crate::support::{Process, Sandbox, eventually};

const SEEN: &str = "rule Seen { match A emit n }";

fn make_stream(user: &NatsClient, name: &str, mut config: Value) {
    config["name"] = name.into();
    config["subjects"] = json!([format!("{name}.>")]);
    eventually("a stream", || user.api(&format!("STREAM.CREATE.{name}"), config.clone()));
}

/// It is called `d`.
fn make_consumer(user: &NatsClient, stream: &str, mut config: Value) {
    config["durable_name"] = "d".into();
    user.api(&format!("CONSUMER.CREATE.{stream}.d"), json!({"stream_name": stream, "config": config})).unwrap();
}

fn consumer(user: &NatsClient, stream: &str) -> Value {
    eventually("the consumer", || user.api(&format!("CONSUMER.INFO.{stream}.d"), Value::Null))
}

fn await_acknowledgements(user: &NatsClient, stream: &str) {
    eventually("acknowledgements", || {
        let info = consumer(user, stream);
        (info["num_pending"] == 0 && info["num_ack_pending"] == 0).then_some(())
    });
}

fn store(user: &NatsClient, subject: &str, numbers: Range<u64>) {
    for n in numbers {
        user.store(subject, &json!({"type": "A", "n": n}).to_string());
    }
}

fn start_run(sandbox: &Sandbox, servers: &Servers<'_>, subject: &str) -> Process {
    let run =
        sandbox.start(&format!("cantab run rules.cep nats://{}/{subject}?durable=d --lateness 0s", servers.hosts()));
    run.await_stderr("listening on");
    run
}

#[track_caller]
fn assert_sees(run: &Process, numbers: Range<u64>) {
    run.await_output(&format!("\"n\":{}}}\n", numbers.end - 1));
    let number = |line: &str| serde_json::from_str::<Value>(line).unwrap()["n"].as_u64().unwrap();
    assert_eq!(run.output().lines().map(number).collect::<Vec<_>>(), numbers.collect::<Vec<_>>());
}

fn a_crash_loses_nothing_under_any_retention(replicas: usize) {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, replicas, "");
    let user = servers.client();
    for stream in ["interest", "workqueue", "limits"] {
        make_stream(&user, stream, json!({"retention": stream, "num_replicas": replicas}));
        let subject = format!("{stream}.a");
        let mut first = start_run(&sandbox, &servers, &subject);
        store(&user, &subject, 0..10);
        assert_sees(&first, 0..10);
        await_acknowledgements(&user, stream);
        assert_eq!(first.stop(), Some(0));
        let created = consumer(&user, stream)["created"].clone();

        store(&user, &subject, 10..100);
        store(&user, &format!("{stream}.other"), 0..5);
        store(&user, &subject, 100..400);
        user.take_unacknowledged(stream, "d", 300);
        let second = start_run(&sandbox, &servers, &subject);
        assert_sees(&second, 10..400);
        await_acknowledgements(&user, stream);
        assert_eq!(consumer(&user, stream)["created"], created, "{stream}");
    }
}

#[test]
fn a_crash_loses_nothing_on_one_server() {
    a_crash_loses_nothing_under_any_retention(1);
}

#[test]
fn a_crash_loses_nothing_on_three_servers() {
    a_crash_loses_nothing_under_any_retention(3);
}

#[test]
fn deliveries_that_are_lost_are_read_in_their_turn() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    make_stream(&user, "in", json!({"retention": "interest"}));
    let run = start_run(&sandbox, &servers, "in.a");
    store(&user, "in.a", 0..5);
    assert_sees(&run, 0..5);

    run.signal("STOP");
    eventually("its request to run out", || (consumer(&user, "in")["num_waiting"] == 0).then_some(()));
    store(&user, "in.a", 5..20);
    user.take_unacknowledged("in", "d", 10);
    run.signal("CONT");
    assert_sees(&run, 0..20);
    await_acknowledgements(&user, "in");
}

#[test]
fn a_consumer_that_the_user_made_keeps_its_settings_and_its_messages() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    let line = |subject: &str| format!("cantab run rules.cep nats://{}/{subject}?durable=d", servers.hosts());

    make_stream(&user, "in", json!({"retention": "interest"}));
    make_consumer(&user, "in", json!({"ack_policy": "all", "description": "mine"}));
    store(&user, "in.a", 0..10);
    store(&user, "in.b", 10..20);
    user.take_unacknowledged("in", "d", 15);
    sandbox.refuses(&line("in.a"), 1, "has messages waiting under in.>");
    let mut run = start_run(&sandbox, &servers, "in.>");
    assert_sees(&run, 0..20);
    await_acknowledgements(&user, "in");
    assert_eq!(run.stop(), Some(0));

    // With nothing waiting, a narrower filter loses nothing.
    let run = start_run(&sandbox, &servers, "in.a");
    store(&user, "in.b", 20..25);
    store(&user, "in.a", 25..30);
    assert_sees(&run, 25..30);
    assert_eq!(consumer(&user, "in")["config"]["description"], "mine");

    make_stream(&user, "lossy", json!({}));
    make_consumer(&user, "lossy", json!({"ack_policy": "none"}));
    sandbox.refuses(&line("lossy.a"), 1, "takes no acknowledgements");
}

#[test]
fn a_stream_that_is_made_again_is_read_from_its_start() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    make_stream(&user, "in", json!({}));
    let run = start_run(&sandbox, &servers, "in.a");
    store(&user, "in.a", 0..5);
    assert_sees(&run, 0..5);
    user.api("STREAM.DELETE.in", Value::Null).unwrap();
    make_stream(&user, "in", json!({}));
    store(&user, "in.a", 5..8);
    assert_sees(&run, 0..8);
}

#[test]
fn outputs_and_runs_that_share_a_stream_do_not_share_ids() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    let url = format!("nats://{}", servers.hosts());
    make_stream(&user, "out", json!({}));
    let to = format!("--to {url}/out.a?jetstream=true --to {url}/out.b?jetstream=true");
    let assert_both_have = |count: u64| {
        let mut found: Vec<(String, u64)> = Vec::new();
        for (subject, json) in user.read("out", 2 * count as usize) {
            found.push((subject, serde_json::from_str::<Value>(&json).unwrap()["n"].as_u64().unwrap()));
        }
        found.sort();
        let expected = ["out.a", "out.b"].into_iter().flat_map(|subject| (0..count).map(|n| (subject.into(), n)));
        assert_eq!(found, expected.collect::<Vec<_>>());
    };

    // The second run has a copy of the first one's state, and the third has none.
    sandbox.write("empty.jsonl", "");
    sandbox.run("cantab run rules.cep empty.jsonl --state state");
    sandbox.run("cp -r state copy");
    for (n, state) in ["--state state", "--state copy", ""].into_iter().enumerate() {
        sandbox.write("events.jsonl", format!("{}\n", json!({"type": "A", "time": 1, "n": n})));
        sandbox.run(&format!("cantab run rules.cep events.jsonl {state} {to} --lateness 0s"));
    }
    assert_both_have(3);

    let serve = sandbox.start(&format!("cantab serve rules.cep --http 0 --lateness 0s --from {url}/in {to}"));
    serve.await_stderr("listening on nats://");
    for n in 3..6 {
        user.publish("in", &json!({"type": "A", "n": n}).to_string());
    }
    assert_both_have(6);
}

#[test]
fn a_run_with_no_state_acknowledges_only_what_it_has_matched() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    make_stream(&user, "in", json!({"retention": "workqueue"}));
    let start =
        |flags| sandbox.start(&format!("cantab run rules.cep nats://{}/in.a?durable=d {flags}", servers.hosts()));
    let crashed = start("--lateness 1h");
    store(&user, "in.a", 0..300);
    eventually("the deliveries", || (consumer(&user, "in")["num_ack_pending"] == 300).then_some(()));
    drop(crashed);
    let run = start("");
    assert_sees(&run, 0..300);
    await_acknowledgements(&user, "in");
}
