//! An input that is down, and a `run` that crashes, with no flags about time.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use crate::mosquitto::{Line, Mosquitto, publish_steadily};
use crate::support::{Process, Sandbox, eventually, free_port, http_get, sleep_seconds};

const SEEN: &str = "rule Seen { match A emit n }";

fn column(output: &str, field: &str) -> Vec<Value> {
    let events = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.map(|event| event[field].clone()).filter(|value| !value.is_null()).collect()
}

fn numbers(output: &str) -> BTreeSet<u64> {
    column(output, "n").iter().filter_map(Value::as_u64).collect()
}

fn start_run(sandbox: &Sandbox, port: u16, flags: &str) -> Process {
    let run = sandbox.start(&format!("cantab run rules.cep mqtt://127.0.0.1:{port}/in?client=c {flags}"));
    run.await_stderr("listening on");
    run
}

/// Two devices report, and one stops while the line is cut.
fn only_the_device_that_stopped_is_silent(command: &str, from: &str) {
    let sandbox = Sandbox::new();
    let rules = "rule Silent by id { match Reading -> not Reading for 2s }
        rule Down { match sys.InputDown } rule Up { match sys.InputUp(down_for > 3) } rule Seen { match Reading emit n }";
    sandbox.write("rules.cep", rules);
    let broker = Mosquitto::start(&sandbox, "allow_anonymous true");
    let alerts = broker.subscribe("-F %p", "out");
    let line = Line::to(broker.port);
    let [input, output] = [line.port, broker.port].map(|port| format!("mqtt://127.0.0.1:{port}"));
    let cantab = sandbox.start(&format!("cantab {command} rules.cep {from} {input}/in?client=c --to {output}/out"));
    cantab.await_stderr("listening on mqtt://");
    let mut n = 0;
    let mut report = |ids: &[&str], times: usize| {
        for _ in 0..times {
            for id in ids {
                n += 1;
                broker.publish(
                    "",
                    "in",
                    &format!(r#"{{"type":"Reading","id":"{id}","n":{n},"time":"{}"}}"#, Timestamp::now()),
                );
            }
            sleep_seconds(0.25);
        }
    };
    report(&["alive", "stopped"], 2);
    line.cut();
    report(&["alive"], 18);
    assert!(alerts.output().contains("Down") && !alerts.output().contains("Silent"), "{}", alerts.output());
    line.mend();
    while !alerts.output().contains("Silent") {
        report(&["alive"], 1);
    }
    report(&["alive"], 6);
    let output = alerts.output();
    assert!(output.contains(r#""type":"Up""#), "{output}");
    assert_eq!(column(&output, "id"), ["stopped"]);
    let seen = column(&output, "n");
    assert_eq!(seen, (1..=seen.len()).collect::<Vec<_>>(), "each comes once");
}

#[test]
fn run_waits_for_an_input_that_is_down() {
    only_the_device_that_stopped_is_silent("run", "");
}

#[test]
fn serve_waits_for_an_input_that_is_down() {
    only_the_device_that_stopped_is_silent("serve --http 0", "--from");
}

#[test]
fn the_clock_goes_on_once_an_input_has_been_down_for_its_hold() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "rule Seen { match A } rule Silent { match A -> not B for 3s }");
    let mut broker = Mosquitto::start(&sandbox, "allow_anonymous true");
    let run = sandbox.start(&format!("cantab run rules.cep mqtt://127.0.0.1:{}/in?type=A&hold=2s", broker.port));
    run.await_stderr("listening on");
    broker.publish("", "in", "1");
    run.await_output("Seen");
    broker.process.stop();
    run.await_output("Silent");
}

#[test]
fn with_state_a_crash_at_5000_a_second_loses_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let broker = Mosquitto::start(&sandbox, "allow_anonymous true");
    let mut run = start_run(&sandbox, broker.port, "--state kept");
    let mut outputs = String::new();
    // The publisher waits during the restart, since Mosquitto queues only 1,000 messages for a client that is away.
    publish_steadily(broker.port, 0..20_000, 5_000, |n| {
        if n == 7_000 || n == 14_000 {
            run.signal("KILL");
            run.wait();
            outputs += &(run.output() + "\n");
            run = start_run(&sandbox, broker.port, "--state kept");
        }
    });
    run.await_output(r#""n":19999}"#);
    assert_eq!(run.stop(), Some(0));
    assert_eq!(numbers(&(outputs + &run.output())).len(), 20_000);
    assert_eq!(sandbox.run("ls kept"), "state\n");
}

#[test]
fn without_state_held_messages_come_again_after_a_crash_but_the_window_throttles_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let broker = Mosquitto::start(&sandbox, "allow_anonymous true");
    let crashed = start_run(&sandbox, broker.port, "--lateness 1h");
    publish_steadily(broker.port, 0..10, 100, |_| {});
    drop(crashed);
    let mut run = start_run(&sandbox, broker.port, "");
    publish_steadily(broker.port, 10..15_000, 5_000, |_| {});
    run.await_output(r#""n":14999}"#);
    // A stop matches what is held, so that is acknowledged too.
    publish_steadily(broker.port, 15_000..15_005, 100, |_| {});
    assert_eq!(run.stop(), Some(0));
    assert_eq!(column(&run.output(), "n"), (0..15_005).collect::<Vec<_>>());
    let next = start_run(&sandbox, broker.port, "");
    publish_steadily(broker.port, 20_000..20_001, 100, |_| {});
    next.await_output("20000");
    assert_eq!(column(&next.output(), "n"), [20_000]);
}

#[test]
fn a_checkpoint_waits_for_what_an_output_has_not_delivered() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let broker = Mosquitto::start(&sandbox, "allow_anonymous true");
    let alerts = broker.subscribe("-F %p", "out");
    let line = Line::to(broker.port);
    let flags = format!("--state kept --checkpoint 100ms --to mqtt://127.0.0.1:{}/out", line.port);
    let crashed = start_run(&sandbox, broker.port, &flags);
    line.cut();
    publish_steadily(broker.port, 0..50, 1_000, |_| {});
    crashed.await_output("Seen");
    sleep_seconds(0.5);
    drop(crashed);
    line.mend();
    let _run = start_run(&sandbox, broker.port, &flags);
    eventually("every detection", || (numbers(&alerts.output()).len() == 50).then_some(()));
}

#[test]
fn serve_starts_without_an_output_s_broker_and_is_not_ready_without_an_input_s() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let (input, output) = (Mosquitto::start(&sandbox, "allow_anonymous true"), free_port());
    let (line, http) = (Line::to(input.port), format!("127.0.0.1:{}", free_port()));
    let flags = format!("--from mqtt://127.0.0.1:{}/in --to mqtt://127.0.0.1:{output}/out", line.port);
    let serve = sandbox.start(&format!("cantab serve rules.cep --http {http} --lateness 0s {flags}"));
    serve.await_stderr("listening on mqtt://");
    let shows = |path: &str, part: &str| eventually(part, || http_get(&http, path).contains(part).then_some(()));
    input.publish("", "in", r#"{"type":"A","n":7}"#);
    shows("/v1/status", r#""state":"down""#);
    shows("/v1/status", r#""backlog":1"#);
    shows("/readyz", "200 OK");

    let _output = sandbox.start(&format!("mosquitto -p {output}"));
    shows("/v1/status", r#""delivered":1"#);
    line.cut();
    shows("/readyz", "is down");
    line.mend();
    shows("/readyz", "200 OK");
}
