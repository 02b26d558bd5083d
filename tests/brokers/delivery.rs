//! What durable NATS inputs and JetStream outputs promise: nothing lost, and nothing out of order.

use std::ops::Range;

use serde_json::{Value, json};

use crate::mosquitto::Mosquitto;
use crate::nats::{NatsClient, Servers};
use crate::support::{Process, Sandbox, eventually, sleep_seconds};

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
    sandbox.refuses(&line("in.a"), 1, "is for in.>, which does not go with in.a");
    let mut run = start_run(&sandbox, &servers, "in.>");
    assert_sees(&run, 0..20);
    await_acknowledgements(&user, "in");
    assert_eq!(run.stop(), Some(0));

    assert_eq!(consumer(&user, "in")["config"]["filter_subject"], Value::Null);

    make_stream(&user, "jobs", json!({"retention": "workqueue"}));
    let limits =
        json!({"ack_policy": "explicit", "filter_subject": "jobs.a", "max_batch": 3, "max_expires": 100_000_000});
    make_consumer(&user, "jobs", limits);
    let before = consumer(&user, "jobs")["config"].take();
    store(&user, "jobs.b", 20..25);
    store(&user, "jobs.a", 25..35);
    assert_sees(&start_run(&sandbox, &servers, "jobs.>"), 25..35);
    assert_eq!(consumer(&user, "jobs")["config"], before);

    make_stream(&user, "lossy", json!({}));
    make_consumer(&user, "lossy", json!({"ack_policy": "none"}));
    sandbox.refuses(&line("lossy.a"), 1, "takes no acknowledgements");
}

#[test]
fn an_input_s_own_consumer_follows_its_subject_unless_that_would_lose_messages() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    make_stream(&user, "in", json!({"retention": "interest"}));
    assert_eq!(start_run(&sandbox, &servers, "in.a").stop(), Some(0));
    store(&user, "in.a", 0..5);
    let line = format!("cantab run rules.cep nats://{}/in.b?durable=d", servers.hosts());
    sandbox.refuses(&line, 1, "has messages waiting under in.a");
    let run = start_run(&sandbox, &servers, "in.>");
    store(&user, "in.b", 5..10);
    assert_sees(&run, 0..10);
}

#[test]
fn a_subject_that_spans_two_streams_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    for name in ["east", "west"] {
        make_stream(&servers.client(), name, json!({}));
    }
    sandbox.refuses(&format!("cantab run rules.cep nats://{}/*.a?durable=d", servers.hosts()), 1, "east and west");
}

#[test]
fn a_backlog_has_the_times_at_which_it_was_stored() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "rule Seen { match A -> not A for 300ms  emit n }");
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    make_stream(&user, "in", json!({}));
    for n in 0..3 {
        store(&user, "in.a", n..n + 1);
        sleep_seconds(0.4);
    }
    assert_sees(&start_run(&sandbox, &servers, "in.a"), 0..3);
}

#[test]
fn what_a_stream_trimmed_before_it_was_read_is_a_gap() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", format!("{SEEN} rule Lost {{ match g: sys.Gap  emit g.from, g.to }}"));
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    for (stream, subject) in [("whole", "whole.>"), ("part", "part.a")] {
        make_stream(&user, stream, json!({"max_msgs": 10}));
        let topic = format!("{stream}.a");
        store(&user, &topic, 0..15);
        let mut run = start_run(&sandbox, &servers, subject);
        assert_sees(&run, 5..15);
        await_acknowledgements(&user, stream);
        assert_eq!(run.stop(), Some(0));

        store(&user, &topic, 15..40);
        let mut run = start_run(&sandbox, &servers, subject);
        run.await_output(r#""from":16,"to":30"#);
        run.await_output(r#""n":39"#);
        assert_eq!((run.stop(), run.output().matches("Lost").count()), (Some(3), 1), "{subject}");
    }
}

#[test]
fn what_the_server_does_not_permit_is_an_error_that_names_the_subject() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let permissions = r#"{ publish: ["out.1", "out.3", "$JS.API.STREAM.>", "$JS.API.CONSUMER.INFO.>", "$JS.API.CONSUMER.CREATE.>"], subscribe: ["_INBOX.>"] }"#;
    let users = format!("[{{ user: all, password: p }}, {{ user: ann, password: p, permissions: {permissions} }}]");
    let servers = Servers::start(&sandbox, 1, &format!("authorization {{ users: {users} }}\nno_auth_user: all"));
    let (user, url) = (servers.client(), format!("nats://ann:p@{}", servers.hosts()));
    make_stream(&user, "out", json!({}));
    sandbox.refuses(&format!("cantab run rules.cep {url}/in.a"), 1, "do not let this login use in.a");
    sandbox.refuses(&format!("cantab run rules.cep {url}/out.1?durable=d"), 1, "use $JS.API.CONSUMER.MSG.NEXT.out.d");

    sandbox.write("in.csv", "type,time,n\nA,1,1\nA,2,2\nA,3,3\nA,4,2\nA,5,1\n");
    for (options, stored) in [("", 3), ("?jetstream=true", 6)] {
        let mut run = sandbox.start(&format!("cantab run rules.cep in.csv --to {url}/out.{{n}}{options}"));
        assert_eq!(run.wait(), Some(1));
        assert!(
            run.stderr().contains("login use out.2") && run.stderr().contains("not take 2 detections"),
            "{}",
            run.stderr()
        );
        assert_eq!(user.read("out", stored).len(), stored, "{options}");
    }
}

#[test]
fn a_detection_that_is_too_large_is_set_aside_by_every_output() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "rule Seen { match A  emit text }");
    sandbox.write("in.csv", format!("type,time,text\nA,1,first\nA,2,{}\nA,3,last\n", "x".repeat(5_000)));
    let (servers, small) =
        (Servers::start(&sandbox, 1, ""), Mosquitto::start(&sandbox, "allow_anonymous true\nmax_packet_size 1000"));
    let (user, watcher) = (servers.client(), small.subscribe("", "out"));
    make_stream(&user, "out", json!({"max_msg_size": 1000}));
    let (nats, mqtt) = (format!("nats://{}/out.a", servers.hosts()), format!("mqtt://127.0.0.1:{}/out", small.port));
    for to in [format!("{nats}?jetstream=true"), format!("{mqtt}?max-size=900"), mqtt] {
        let mut run = sandbox.start(&format!("cantab run rules.cep in.csv --to {to}"));
        assert_eq!(run.wait(), Some(1));
        assert!(
            run.stderr().contains("event 2 is not sent") && run.stderr().contains("1 detection"),
            "{}",
            run.stderr()
        );
    }
    assert_eq!(user.read("out", 2).len(), 2);
    eventually("both runs' last", || (watcher.output().matches("last").count() == 2).then_some(()));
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
