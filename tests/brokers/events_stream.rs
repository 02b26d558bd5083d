//! A cluster's events stream when it is trimmed, edited or full.

use serde_json::{Value, json};

use crate::nats::{NatsClient, Servers};
use crate::support::{Process, Sandbox, eventually};

const EVENTS: &str = "cantab_events";
const SEEN: &str = "rule Seen { match A emit n }";

fn start_worker(servers: &Servers<'_>) -> Process {
    let worker = servers.worker("a", "--partitions 2 --lateness 0s");
    worker.await_stderr("ready");
    worker
}

/// It is the size of many ticks.
fn event(n: u64) -> String {
    json!({"type": "A", "n": n, "padding": "x".repeat(500)}).to_string()
}

/// Returns its sequence number.
fn publish(user: &NatsClient, n: u64) -> u64 {
    eventually("the stream to take an event", || {
        user.store_once("cantab.events", &n.to_string(), &event(n))?["seq"].as_u64()
    })
}

#[track_caller]
fn assert_seen(user: &NatsClient, expected: &[u64]) {
    let number = |(_, json): (String, String)| serde_json::from_str::<Value>(&json).unwrap()["n"].as_u64().unwrap();
    assert_eq!(user.read("cantab_detections", expected.len()).into_iter().map(number).collect::<Vec<_>>(), expected);
}

fn last_of(user: &NatsClient, subject: &str) -> Option<u64> {
    user.api("STREAM.MSG.GET.cantab_checkpoints", json!({"last_by_subj": subject}))?["message"]["seq"].as_u64()
}

fn await_checkpoints(user: &NatsClient, count: usize) {
    for _ in 0..count {
        let before = last_of(user, "cantab.checkpoints.ingress.head");
        eventually("a checkpoint", || (last_of(user, "cantab.checkpoints.ingress.head") > before).then_some(()));
    }
}

#[test]
fn an_id_is_remembered_through_a_restart_of_the_server_and_its_message_is_trimmed_after_the_window() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let mut servers = Servers::start(&sandbox, 1, "");
    let _worker = start_worker(&servers);
    let user = servers.client();
    user.edit_stream(EVENTS, json!({"duplicate_window": 3600 * 1_000_000_000_u64}));
    let sequence = publish(&user, 1);
    assert_seen(&user, &[1]);
    await_checkpoints(&user, 4);
    servers.kill(0);
    servers.restart(0);
    assert_eq!(publish(&user, 1), sequence);
    let last = publish(&user, 2);
    assert_seen(&user, &[1, 2]);

    user.edit_stream(EVENTS, json!({"duplicate_window": 1_000_000_000}));
    eventually("the events to be trimmed", || (user.info(EVENTS)["state"]["first_seq"].as_u64()? > last).then_some(()));
}

#[test]
fn deleted_messages_are_reported_and_passed_over() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    assert_eq!(start_worker(&servers).stop(), Some(0));
    let user = servers.client();
    let sequences: Vec<u64> = (0..6).map(|n| publish(&user, n)).collect();
    user.api("STREAM.PURGE.cantab_events", json!({"seq": sequences[2]})).unwrap();
    for deleted in [3, 5] {
        user.api("STREAM.MSG.DELETE.cantab_events", json!({"seq": sequences[deleted]})).unwrap();
    }
    let worker = start_worker(&servers);
    assert_seen(&user, &[2, 4]);
    worker.await_stderr(&format!("to {} of cantab_events were deleted", sequences[1]));
    worker.await_stderr(&format!("message {} of cantab_events was deleted", sequences[3]));

    // The next worker passes over the same ones.
    drop(worker);
    let _worker = start_worker(&servers);
    publish(&user, 6);
    assert_seen(&user, &[2, 4, 6]);
}

#[test]
fn a_stream_can_be_purged_while_the_workers_are_stopped() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    let mut first = start_worker(&servers);
    let user = servers.client();
    for n in 0..3 {
        publish(&user, n);
    }
    assert_seen(&user, &[0, 1, 2]);
    assert_eq!(first.stop(), Some(0));
    publish(&user, 3);
    user.api("STREAM.PURGE.cantab_events", Value::Null).unwrap();

    let second = start_worker(&servers);
    for n in 4..6 {
        publish(&user, n);
    }
    assert_seen(&user, &[0, 1, 2, 4, 5]);
    second.await_stderr("deleted unread");
}

fn a_full_stream_is_trimmed_and_loses_nothing(limit: Value) {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", SEEN);
    let servers = Servers::start(&sandbox, 1, "");
    assert_eq!(start_worker(&servers).stop(), Some(0));
    let user = servers.client();
    user.edit_stream(EVENTS, limit);
    let is_stored = |n: &u64| user.store_once("cantab.events", &n.to_string(), &event(*n)).is_some();
    let count = (0..).take_while(is_stored).count() as u64;
    // There is then no room for a tick either.
    while user.store_once("cantab.events", &user.client.new_inbox(), "").is_some() {}
    for _ in 0..10 {
        user.publish("cantab.control.tick", "");
    }

    // This one dies as soon as it has made room, so the next needs messages that have left the stream.
    let first = start_worker(&servers);
    publish(&user, count);
    drop(first);
    let second = start_worker(&servers);
    for n in count + 1..4 * count {
        publish(&user, n);
    }
    assert_seen(&user, &Vec::from_iter(0..4 * count));
    assert!(!second.stderr().contains("deleted"));
    second.await_stderr("cantab_events is near its limit");
    eventually("the moved messages to be removed", || {
        last_of(&user, "cantab.checkpoints.spill.part").is_none().then_some(())
    });
}

#[test]
fn a_stream_at_its_max_bytes_is_trimmed() {
    a_full_stream_is_trimmed_and_loses_nothing(json!({"max_bytes": 30_000}));
}

#[test]
fn a_stream_at_its_max_msgs_is_trimmed() {
    a_full_stream_is_trimmed_and_loses_nothing(json!({"max_msgs": 100}));
}
