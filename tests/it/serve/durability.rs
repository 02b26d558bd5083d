//! Dropping a [`Broker`] is `kill -9`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::broker::{Broker, column, events, eventually, lasting_address};
use crate::support::Scratch;

const PAIR: &str = "rule Pair by id { match A -> B within 1h }";

fn files(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

fn put_files(scratch: &Scratch, files: &BTreeMap<String, Vec<u8>>) {
    _ = fs::remove_dir_all(scratch.path("data"));
    for (name, bytes) in files {
        scratch.write(&format!("data/{name}"), bytes);
    }
}

/// Leaves something of every kind in the folder. Each format's fixture is made by this.
fn leave_everything(scratch: &Scratch) {
    let broker = Broker::start(scratch, &["--data=data", "--clock=event", "--lateness=5s"]);
    broker.ask("PUT /v1/subscriptions/pattern?match=A -> C&by=id", &[], "").expect(201, "");
    broker.ask("PUT /v1/subscriptions/plain?type=A", &[], "").expect(201, "");
    broker.ask("PUT /v1/rules", &[], PAIR).expect(200, "");
    broker.publish(events(1, "A:1 A:2") + &events(10, "A:3"));
    broker.ask("PUT /v1/rules", &[], format!("{PAIR} # with attempts in its checkpoint")).expect(200, "");
    broker.ask("POST /v1/events", &["Idempotency-Key: k"], events(11, "B:1") + &events(20, "B:2")).expect(200, "");
    broker.ask("PUT /v1/subscriptions/queue?type=A&from=start&order_by=id&max_deliveries=5", &[], "").expect(201, "");
    broker.pull("queue", "where=id == 3");
    let pulled = broker.pull("plain", "");
    broker.ask(&format!("POST /v1/subscriptions/plain/ack?seqs={}", pulled[1]["seq"]), &[], "").expect(200, "");
}

fn find_everything(scratch: &Scratch) {
    let broker = Broker::start(scratch, &["--data=data", "--clock=event", "--lateness=5s"]);
    broker.ask("POST /v1/events", &[], events(10, "A:9")).expect(200, "late");
    broker.publish(events(21, "B:3 C:2") + &events(99, "sys.Heartbeat"));
    let log = broker.history("order=time");
    assert_eq!(column(&log, "type"), "A A A B Pair B Pair B Pair C");
    assert_eq!(column(&log, "id"), "1 2 3 1 1 2 2 3 3 2");
    assert_eq!(column(&broker.pull("pattern", ""), "began"), "1970-01-01T00:00:02Z");
    assert_eq!(column(&broker.pull("plain", ""), "id"), "1 3 9");
}

#[test]
fn everything_survives_a_crash() {
    let scratch = Scratch::new();
    leave_everything(&scratch);
    let broker = Broker::start(&scratch, &["--data=data", "--clock=event", "--lateness=5s"]);
    let again = broker.ask("POST /v1/events", &["Idempotency-Key: k"], events(11, "B:1") + &events(20, "B:2"));
    again.expect(200, r#"{"accepted":2,"rejected":[]}"#);
    drop(broker);
    find_everything(&scratch);
}

/// If this fails, fix the code. `CANTAB_NEW_FIXTURE=DIR` is for adding the fixture of a new format.
#[test]
fn every_format_still_opens() {
    let scratch = Scratch::new();
    if let Some(folder) = std::env::var_os("CANTAB_NEW_FIXTURE") {
        leave_everything(&scratch);
        for (name, bytes) in files(&scratch.path("data")) {
            fs::write(Path::new(&folder).join(name), bytes).unwrap();
        }
    }
    for (version, restarts) in [(1, 0), (1, 2), (2, 0), (3, 0), (4, 0), (5, 0), (6, 0)] {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/data-format-{version}"));
        put_files(&scratch, &files(&fixture));
        for _ in 0..restarts {
            drop(Broker::start(&scratch, &["--data=data", "--clock=event", "--lateness=5s"]));
        }
        find_everything(&scratch);
        if version >= 4 {
            let pulled = Broker::start(&scratch, &["--data=data", "--clock=event"]).pull("queue", "");
            assert_eq!((column(&pulled, "id"), &pulled[2]["deliveries"]), ("1 2 3 9".into(), &json!(2)));
        }
        assert_eq!(scratch.read("data/format"), "cantab data 6\n");
    }
}

#[test]
fn edited_files_change_the_rules_and_unedited_ones_do_not_undo_a_put() {
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["--data=data", "r.cep"]);
    scratch.write("r.cep", format!("{PAIR} rule Edited {{ match A -> B }}"));
    start().publish(events(1, "A"));
    scratch.write("r.cep", format!("rule Edited {{ match A -> B within 1m }} {PAIR}"));
    let broker = start();
    broker.publish(events(2, "B"));
    assert_eq!(column(&broker.history("type=*,sys.*"), "type"), "A sys.RulesChanged B Edited Pair");
    broker.ask("PUT /v1/rules", &[], "# none").expect(200, "");
    broker.process.interrupt().expect(0, &[]);
    assert_eq!(start().ask("GET /v1/rules", &[], "").body, "# none");
}

#[test]
fn timers_that_fell_due_while_it_was_down_wait_for_the_backlog() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let start_in = |scratch: &Scratch, window: u64, grace| {
        let rule = format!("rule Unpaid by id {{ match Order -> not Paid for {window}ms }}");
        Broker::start(scratch, &["--data=data", "-e", &rule, "--lateness=0s", grace])
    };
    // It has to be killed before the timers are due, which on a busy machine takes a longer window.
    let killed_in_time = |window: u64| {
        let scratch = Scratch::new();
        let broker = start_in(&scratch, window, "--grace=1h");
        let began = now();
        broker.publish(events(began, "Order:1 Order:2"));
        drop(broker);
        (now() < began + window - 1).then_some((scratch, window, began))
    };
    let (scratch, window, began) = [500, 2_000, 8_000, 32_000].into_iter().find_map(killed_in_time).unwrap();
    let start = |grace| start_in(&scratch, window, grace);
    eventually(|| now() > began + window);
    let broker = start("--grace=1h");
    broker.publish(r#"{"type":"Other"}"#);
    broker.publish(events(began + window - 1, "Paid:1"));
    assert!(broker.history("type=Unpaid").is_empty());
    drop(broker);
    assert_eq!(start("--grace=100ms").stream("type=Unpaid&from=start", &[]).column(1, "id"), "2");
}

#[test]
fn a_folder_that_is_in_use_newer_or_damaged_is_refused_untouched() {
    let scratch = Scratch::new();
    let refused = |cause: &str| {
        let before = files(&scratch.path("data"));
        scratch.run(&["serve", "--http=0", "--data=data"]).expect(1, &["cannot use the data folder data", cause]);
        assert!(before == files(&scratch.path("data")), "it was changed after `{cause}`");
    };
    let broker = Broker::at_once(&scratch, &["--data=data", "-e", PAIR]);
    broker.publish(r#"{"type":"A","time":1,"note":"QZJXKVBWPY"}"#);
    refused("in use");
    let crashed = files(&scratch.path("data"));
    broker.process.interrupt().expect(0, &[]);
    let stopped = files(&scratch.path("data"));
    fn flip(bytes: &mut [u8]) {
        let at = bytes.windows(6).position(|window| window == b"QZJXKV").unwrap();
        bytes[at] ^= 1;
    }
    type Damage = fn(&mut Vec<u8>);
    let damages: [(_, _, Damage, _); 8] = [
        (&stopped, "format", |bytes| *bytes = b"cantab data 7\n".into(), "newer format version 7"),
        (&stopped, "format", Vec::clear, "names no version"),
        (&stopped, "cantab.db", |bytes| flip(bytes), "checksum"),
        (&stopped, "cantab.db", |bytes| bytes[..16].fill(b'x'), "damaged"),
        (&stopped, "cantab.db", |bytes| bytes.truncate(bytes.len() / 2), "damaged"),
        (&stopped, "cantab.db", Vec::clear, "missing or empty"),
        (&crashed, "cantab.db-wal", |bytes| flip(bytes), "commits"),
        (&crashed, "cantab.db-wal", Vec::clear, "commits"),
    ];
    for (sound, name, damage, cause) in damages {
        let mut damaged = sound.clone();
        damage(damaged.get_mut(name).unwrap());
        put_files(&scratch, &damaged);
        refused(cause);
    }
    let mut short = crashed.clone();
    short.retain(|name, _| name != "cantab.db-wal" && name != "commits");
    put_files(&scratch, &short);
    refused("`commits` file is missing");

    let mut whole = stopped.clone();
    whole.insert("commits".into(), Vec::new());
    put_files(&scratch, &whole);
    assert_eq!(column(&Broker::at_once(&scratch, &["--data=data"]).history(""), "note"), "QZJXKVBWPY");
}

#[test]
fn a_subscriber_that_has_read_further_than_a_restored_folder_goes_is_told() {
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["--data=data"]);
    start().publish(events(1, "A"));
    let copy = files(&scratch.path("data"));
    start().publish(events(2, "B B B"));
    put_files(&scratch, &copy);
    let broker = start();
    let log = broker.ask("GET /v1/status", &[], "").json()["log"]["id"].as_str().unwrap().to_owned();
    assert_eq!(broker.stream(&format!("from=5&log={log}"), &[]).column(2, "type"), "sys.Gap A");
}

#[test]
fn a_torn_commit_never_happened() {
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["--data=data", "-e", PAIR]);
    let broker = start();
    broker.publish(events(1, "A"));
    let before = files(&scratch.path("data"));
    broker.publish(events(2, "B"));
    drop(broker);
    let wal = files(&scratch.path("data")).remove("cantab.db-wal").unwrap();
    let first = before["cantab.db-wal"].len();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..12 {
        let mut torn = wal.clone();
        let cut = random.usize(first..wal.len());
        // The write stopped there, or the disk did not get to that block before it got to later ones.
        if round % 2 == 0 {
            torn.truncate(cut)
        } else {
            torn[cut..wal.len().min(cut + 512)].fill(0xa5)
        }
        put_files(&scratch, &before);
        scratch.write("data/cantab.db-wal", torn);
        let broker = start();
        broker.publish(events(3, "B"));
        assert_eq!(column(&broker.history(""), "time"), "1 3 1970-01-01T00:00:03Z");
    }
}

#[test]
fn retention_bounds_the_disk_and_spares_what_recovery_needs() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    let start = || Broker::at_once(&scratch, &["--data=data", "-e", PAIR, "--retain=64KiB"]);
    let broker = start();
    broker.publish(events(1, "A:1"));
    let noise: String = (0..500_000).map(|_| random.alphanumeric()).collect();
    for _ in 0..80 {
        broker.publish(format!(r#"{{"time":2,"noise":"{noise}"}}"#));
    }
    broker.publish(events(2, "A:2") + &events(2, "C"));
    drop(broker);
    let size: usize = files(&scratch.path("data")).values().map(Vec::len).sum();
    assert!(size < 25 << 20, "{size} bytes is more than the stretch since a checkpoint, and the journal");
    let broker = start();
    broker.publish(events(3, "B:1 B:2"));
    let found = column(&broker.stream("type=Pair&from=1&follow=false", &[]).collect::<Vec<_>>(), "id");
    assert!(found.ends_with("null 1 2"), "a gap, or more if trimming goes on meanwhile, and then both: {found}");
    eventually(|| broker.metric("log_stored_bytes") <= Some(f64::from(1 << 20)));
}

const BUSY_RULES: &str = "
    rule Paid by id { match o: Order -> Pay within 300ms emit amount: o.amount }
    rule Unpaid by id { match Order -> not Pay for 200ms }
    rule Spree { match p: Paid{5} within 1s emit total: sum(p.amount) suppress 50ms }";

/// `CANTAB_KILL_ROUNDS` sets how many.
#[test]
fn kills_under_load_change_no_detection() {
    let rounds = std::env::var("CANTAB_KILL_ROUNDS").map_or(10, |rounds| rounds.parse().unwrap());
    let scratch = Scratch::new();
    let address = lasting_address();
    let mut random = fastrand::Rng::with_seed(7);
    let order = ["--clock=event", "--wait-for=a,b", "--lateness=50ms"];
    let start =
        || Broker::start(&scratch, &[&["--data=data", "-e", BUSY_RULES, "--http", &address], &order[..]].concat());
    let client = |arguments: &[&str]| scratch.spawn(&[arguments, &["--server", &address, "--retry-for=60s"]].concat());
    let mut broker = start();
    let mut publishers = [client(&["pub"]), client(&["pub"])];
    let follower = client(&["sub", "Paid,Unpaid,Spree", "--from=start", "--seq"]);
    let puller = client(&["sub", "Spree", "--name=sprees", "--from=start", "--seq"]);
    let mut all = String::new();
    let mut time = 1_700_000_000_000_u64;
    for _ in 0..rounds {
        for _ in 0..random.u8(1..8) {
            let mut lines = [Vec::new(), Vec::new()];
            for _ in 0..500 {
                let source = random.usize(..2);
                let kind = ["Order", "Pay"][random.usize(..2)];
                let id = random.u8(..100);
                let amount = random.u8(..);
                let name = ["a", "b"][source];
                time += 1;
                lines[source].push(
                    json!({"type": kind, "time": time, "id": id, "amount": amount, "source": name}).to_string() + "\n",
                );
            }
            for (publisher, lines) in publishers.iter_mut().zip(&mut lines) {
                all.extend(lines.iter().map(String::as_str));
                for neighbours in lines.chunks_mut(5) {
                    random.shuffle(neighbours);
                }
                publisher.send(lines.concat());
            }
            std::thread::sleep(Duration::from_micros(random.u64(..15_000)));
        }
        drop(broker);
        broker = start();
    }
    for (mut publisher, source) in publishers.into_iter().zip(["a", "b"]) {
        publisher.send(json!({"type": "sys.Heartbeat", "time": time + 60_000, "source": source}).to_string());
        publisher.finish().expect(0, &[", 0 rejected"]);
    }
    let expected =
        scratch.write("all.jsonl", &all).run(&["run", "-e", BUSY_RULES, "all.jsonl", "--sort", "--until=+1m"]);
    let expected: Vec<Value> = expected.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let logged = broker.history("type=Paid,Unpaid,Spree");
    assert!(expected.len() > 100 * rounds && logged.iter().map(|line| &line["event"]).eq(&expected));
    assert_eq!(broker.history("type=Order,Pay").len(), all.lines().count());
    for line in &logged {
        assert_eq!(serde_json::from_str::<Value>(&follower.line()).unwrap(), *line);
    }
    // A puller may get an event again, and then not in its order.
    let mut unseen: BTreeMap<_, _> =
        broker.history("type=Spree").into_iter().map(|line| (line["seq"].as_u64(), line)).collect();
    while !unseen.is_empty() {
        let line: Value = serde_json::from_str(&puller.line()).unwrap();
        assert!(unseen.remove(&line["seq"].as_u64()).is_none_or(|logged| logged == line));
    }
}

#[test]
fn periods_limits_and_reminders_come_through_a_kill() {
    let rules = "rule Count by odd: id % 2 { match a: A+ per 10s emit n: count(a), from: has(input_name()) }
        rule Due { match a: A(id > 2) -> not B for (a.id * 5s) }
        rule Bad { match A -> wait (soon) }";
    let scratch = Scratch::new();
    let start = || Broker::at_once(&scratch, &["-e", rules, "--data=data"]);
    let broker = start();
    broker.ask("PUT /v1/subscriptions/open?match=A(texts() == 'A') -> not B every 8s&by=id", &[], "").expect(201, "");
    broker.publish(events(1, "A:1 A:1 A:1"));
    broker.ask("PUT /v1/rules", &[], format!("{rules} # with totals in its checkpoint")).expect(200, "");
    broker.publish(events(4, "A:3"));
    drop(broker);

    let broker = start();
    broker.publish(events(5, "A:1") + &events(20, "Z"));
    let counts = broker.history("type=Count");
    assert_eq!([column(&counts, "n"), column(&counts, "from")], ["5", "true"]);
    assert_eq!(column(&broker.history("type=Due"), "time"), "1970-01-01T00:00:19Z");
    assert_eq!(column(&broker.pull("open", ""), "id"), "1 1 1 3 1 1 1 1");
    assert_eq!(broker.metric(r#"rule_bad_limits_total{rule="Bad"}"#), Some(5.0));
    let traced = broker.ask(&format!("GET /v1/detections/{}", counts[0]["seq"]), &[], "").expect(200, "").json();
    assert_eq!(column(traced["events"].as_array().unwrap(), "time"), "1 2 3 4 5");
}
