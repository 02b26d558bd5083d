//! `cantab worker` and `cantab cluster` on one server.

use serde_json::{Value, json};

use crate::nats::{NatsClient, Servers, owner};
use crate::support::{Sandbox, await_port, eventually, free_port, http_get, sleep_seconds};

/// Each detection's subject, and one of its fields.
fn detections(user: &NatsClient, least: usize, field: &str) -> Vec<String> {
    let show = |(subject, json): (String, String)| {
        format!("{subject} {}", serde_json::from_str::<Value>(&json).unwrap()[field])
    };
    user.read("cantab_detections", least).into_iter().map(show).collect()
}

#[test]
fn an_absence_fires_on_a_silent_stream_and_a_failover_causes_no_false_one() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "rule Unpaid by id { match Placed -> not Paid for 4s }");
    let servers = Servers::start(&sandbox, 1, "");
    let mut workers = vec![("a", servers.worker("a", "")), ("b", servers.worker("b", ""))];
    for (_, worker) in &workers {
        worker.await_stderr("ready");
    }
    let status = servers.await_owners(&["a", "b"]);
    let user = servers.client();
    let all = |kind: &str, ids: std::ops::Range<u8>| {
        ids.map(|id| format!("{}\n", json!({"type": kind, "id": id}))).collect::<String>()
    };

    user.store("cantab.events", &all("Placed", 0..20));
    // The payments are on time, but the ingress is dead, and nothing reads them until after the deadline.
    workers.retain(|(id, _)| *id != owner(&status, "ingress"));
    workers[0].1.signal("STOP");
    user.store("cantab.events", &all("Paid", 1..20));
    sleep_seconds(6.0);
    workers[0].1.signal("CONT");
    assert_eq!(detections(&user, 1, "id"), ["cantab.detections.Unpaid 0"]);
    sleep_seconds(1.0);
    assert_eq!(user.count("cantab_detections"), 1);
}

#[test]
fn changed_rules_reach_every_worker_and_unchanged_ones_keep_their_state() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rules.cep",
        "rule Kept by k { match A -> B }\nrule Changed by k { match A -> B }\nrule Gone { match B }",
    );
    let new = "rule Kept by k { match A -> B }\nrule Changed by k { match A -> B within 1h }\nrule Added { match k: Kept{2} emit k: list(k.k) }";
    sandbox.write("new.cep", new);
    let servers = Servers::start(&sandbox, 1, "");
    let first = servers.worker("a", "--clock event --lateness 0s");
    let user = servers.client();
    first.await_stderr("ready");
    user.store("cantab.events", r#"[{"type":"A","time":1,"k":"x"},{"type":"A","time":2,"k":"y"}]"#);
    user.store("cantab.control.rules", "rule Stray { match A }");
    user.store("cantab.inbox.egress", "{}");
    first.await_stderr("is passed over");
    let printed = sandbox.run(&format!("cantab cluster update new.cep --nats {}", servers.hosts()));
    assert_eq!(printed, "kept: Kept\nchanged: Changed\nadded: Added\nremoved: Gone\n");

    // A worker that comes back with the old file does not bring the old rules back.
    drop(first);
    let second = servers.worker("b", "--clock event --lateness 0s");
    second.await_stderr("the cluster has other rules");
    user.store("cantab.events", r#"[{"type":"B","time":3,"k":"x"},{"type":"B","time":4,"k":"y"}]"#);
    let expected = [r#"Kept "x""#, r#"Changed "x""#, r#"Kept "y""#, r#"Changed "y""#, r#"Added ["x","y"]"#];
    assert_eq!(detections(&user, 5, "k"), expected.map(|end| format!("cantab.detections.{end}")));
}

#[test]
fn tables_give_what_one_process_does_through_a_lost_worker_and_a_changed_file() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rules.cep",
        "table Limits by k { from 'limits.csv' }
        table Usual by k { from a: A within 20s emit mean: avg(a.v) }
        table Flagged by k { from Over within 5s }
        rule Over by k { match A(v > Limits[k].most) emit v }
        rule Odd by k { match A(v > 1.5 * Usual[k].mean and k + 1 not in Flagged) emit v }
        rule Busy by k { match Usual(mean > 70) emit v: mean }
        rule Pair by k { match A(k in Limits) -> A(v < 10) emit v }
        rule Silent by k { match Limits -> not A for 30s emit v: most }",
    );
    sandbox.write("limits.csv", "k,most\n1,80\n2,90\n3,70\n99,1\n");
    let mut random = fastrand::Rng::with_seed(1);
    let line =
        |time: u32| format!("{}\n", json!({"type": "A", "time": time / 3, "k": random.u8(..8), "v": random.u8(..100)}));
    let lines: Vec<String> = (3..600).map(line).collect();
    let end = "{\"type\":\"Z\",\"time\":300}\n";
    sandbox.write("in.jsonl", lines.concat() + end);
    let expected = sandbox.run("cantab run rules.cep in.jsonl");
    assert!(["Over", "Odd", "Busy", "Pair", "Silent"].iter().all(|rule| expected.contains(rule)));

    let servers = Servers::start(&sandbox, 1, "");
    let [first, second] = ["a", "b"].map(|id| servers.worker(id, "--clock event --lateness 0s"));
    first.await_stderr("ready");
    second.await_stderr("ready");
    let user = servers.client();
    user.store("cantab.events", &lines[..300].concat());
    user.read("cantab_detections", 10);
    drop(first);
    user.store("cantab.events", &(lines[300..].concat() + end));
    let count = expected.lines().count();
    let found = user.read("cantab_detections", count);
    assert_eq!(found.into_iter().map(|(_, json)| json + "\n").collect::<String>(), expected);

    sandbox.write("limits.csv", "k,most\n1,80\n2,90\n3,70\n99,1\n50,5\n");
    let printed = sandbox.run(&format!("cantab cluster update rules.cep --nats {}", servers.hosts()));
    assert!(!printed.contains("changed"), "{printed}");
    user.store("cantab.events", r#"[{"type":"A","time":301,"k":50,"v":6},{"type":"Z","time":302}]"#);
    assert_eq!(detections(&user, count + 1, "k")[count..], ["cantab.detections.Over 50"]);
}

#[test]
fn an_update_says_which_attempts_go_on_and_can_end_them() {
    let sandbox = Sandbox::new();
    let write_rules = |version: u32| {
        sandbox.write("rules.cep", format!("rule Unpaid by k {{ match A -> not B for 1m emit version: {version} }}"));
    };
    write_rules(0);
    let servers = Servers::start(&sandbox, 1, "");
    let worker = servers.worker("a", "--clock event");
    let user = servers.client();
    worker.await_stderr("ready");
    let place = |time: u32| {
        user.store("cantab.events", &format!(r#"[{{"type":"A","time":{time},"k":{time}}},{{"time":{}}}]"#, time + 5))
    };
    let update = |version: u32, flags: &str| {
        write_rules(version);
        let mut update = sandbox.start(&format!("cantab cluster update rules.cep --nats {} {flags}", servers.hosts()));
        assert_eq!(update.wait(), Some(0), "{}", update.stderr());
        update.stderr()
    };
    place(10);
    assert!(update(1, "").contains("Unpaid: 1 attempt going on under an earlier version, until 1970-01-01T00:01:10Z"));
    place(50);
    update(2, "");
    assert_eq!(servers.status()["finishing"].as_array().unwrap().len(), 2);
    place(80);
    assert!(update(3, "--drop-waiting").contains("Unpaid: 2 waiting attempts ended"));
    place(200);
    place(300);
    assert_eq!(detections(&user, 2, "version"), ["cantab.detections.Unpaid 0", "cantab.detections.Unpaid 3"]);
}

#[test]
fn workers_fit_the_hold_to_a_shipper_and_read_syslog_in_the_first_one_s_zone() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "input { format: syslog, year: 2024 } rule Seen { match any }");
    let servers = Servers::start(&sandbox, 1, "");
    let command = format!("worker rules.cep --nats {}", servers.hosts());
    let worker = sandbox.start(&format!("env TZ=Asia/Tokyo {} {command}", env!("CARGO_BIN_EXE_cantab")));
    let user = servers.client();
    worker.await_stderr("ready");
    user.store("cantab.events", "Mar 25 14:05:09 gate sshd: hello");
    assert_eq!(detections(&user, 1, "time"), [r#"cantab.detections.Seen "2024-03-25T05:05:09Z""#]);

    let now = jiff::Timestamp::now();
    let line = |age: i64| format!("<13>1 {} gate sshd - - - hello\n", now - jiff::SignedDuration::from_secs(age));
    user.store("cantab.events", &[4, 3, 0].map(line).concat());
    sleep_seconds(1.5);
    user.store("cantab.events", &[2, 1].map(line).concat());
    assert!(detections(&user, 6, "time").is_sorted());
    let status = eventually("the hold", || Some(servers.status()).filter(|status| status["read"] == 6));
    assert_eq!(
        (&status["late"], &status["hold"]["sender"].as_str().map(|sender| &sender[..8])),
        (&json!(0), &Some("message "))
    );
}

#[test]
fn status_and_metrics_show_owners_lag_and_what_holds_the_clock() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "rule Seen by k { match A }");
    let servers = Servers::start(&sandbox, 1, "");
    let flags = "--wait-for north,south --partitions 2";
    let mut first = servers.worker("a", &format!("{flags} --metrics 127.0.0.1:0"));
    let metrics = first.await_stderr("listening on http://");
    let user = servers.client();
    user.store("cantab.events", "{\"type\":\"A\",\"k\":1,\"source\":\"north\"}\n{\"type\":");
    first.await_stderr("ingress: message");
    let status = eventually("a report", || Some(servers.status()).filter(|status| status["read"] == 1));
    assert_eq!((&status["rejected"], &status["tasks"][0]["held"]), (&json!(1), &json!(1)));
    let table = sandbox.run(&format!("cantab cluster status --nats {}", servers.hosts()));
    assert!(table.contains("partition-1    a") && table.contains("held back by the source `south`"), "{table}");

    let page = http_get(&metrics, "/metrics");
    for name in ["task_owned", "events_total", "rejected_total", "clock_held_back"] {
        assert!(page.contains(&format!("\ncantab_cluster_{name}{{task=\"ingress\",worker=\"a\"}} 1\n")), "{page}");
    }

    let mut second = servers.worker("b", flags);
    servers.await_owners(&["a", "b"]);
    assert_eq!(first.stop(), Some(0));
    servers.await_owners(&["b"]);
    assert_eq!(second.stop(), Some(0));
    user.store("cantab.events", "{}");
    let status = servers.status();
    assert_eq!(status["hold_up"], "no worker runs ingress");
    assert!(status["tasks"][0]["lag"].as_u64().unwrap() > 0);
}

#[test]
fn what_cannot_work_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "rule Seen { match A }");
    sandbox.write("overflow.cep", "rule Full { match sys.Overflow }");
    let servers = Servers::start(&sandbox, 1, "");
    let port = free_port();
    let nats = format!("--nats nats://{}", servers.hosts());
    sandbox.refuses(&format!("cantab worker rules.cep --nats nats://ann:secret@127.0.0.1:{port}"), 1, "cannot connect");
    let _plain = sandbox.start(&format!("nats-server -a 127.0.0.1 -p {port}"));
    await_port(port);
    sandbox.refuses(&format!("cantab worker rules.cep --nats 127.0.0.1:{port}"), 1, "has no JetStream");
    sandbox.refuses(&format!("cantab cluster status {nats}"), 1, "no cluster called `cantab`");
    sandbox.refuses(&format!("cantab worker overflow.cep {nats}"), 2, "cannot read `sys.Overflow`");
    sandbox.refuses(&format!("cantab worker rules.cep {nats}/events"), 2, "with no subject");
    sandbox.refuses(&format!("cantab worker rules.cep {nats} --replicas 3"), 1, "cannot make the stream");

    servers
        .client()
        .api("STREAM.CREATE.own_events", json!({"name": "own_events", "subjects": ["own.events"]}))
        .unwrap();
    sandbox.refuses(&format!("cantab worker rules.cep {nats} --name own"), 1, "own_events needs the subject");
    servers.worker("a", "--partitions 2").await_stderr("ready");
    sandbox.refuses(&format!("cantab worker rules.cep {nats} --partitions 3"), 2, "has 2 partitions");
}
