//! `backup`, `backtest`, `deploy`, and what is erased from the data folder.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use serde_json::json;

use super::broker::{Broker, column, events, eventually};
use super::wire::Connection;
use crate::support::{Ran, Scratch, files_in};

const PAIR: &str = "rule Pair by id { match A -> B within 1m }";

fn client(scratch: &Scratch, broker: &Broker, arguments: &[&str]) -> Ran {
    scratch.run(&[arguments, &["--server", &broker.address]].concat())
}

#[test]
fn a_backup_under_load_is_whole_up_to_some_moment() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["--data=data", "-e", "rule Pair by id { match A -> B }"]);
    broker.ask("PUT /v1/subscriptions/pairs?type=Pair", &[], "").expect(201, "");
    let publish = |address: &str, round: u64| {
        let body: String = (0..500).map(|n| events(round, &format!("A:{}", round * 500 + n))).collect();
        Connection::new(address).ask("POST /v1/events", &[], body).expect(200, "");
    };
    let (address, is_done) = (&broker.address, AtomicBool::new(false));
    (0..40).for_each(|round| publish(address, round));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (40..400).take_while(|_| !is_done.load(Ordering::Relaxed)).for_each(|round| publish(address, round))
        });
        let ran = client(&scratch, &broker, &["backup", "copy"]);
        is_done.store(true, Ordering::Relaxed);
        ran.expect(0, &[]);
    });

    let restored = Broker::at_once(&scratch, &["--data=copy"]);
    let ids: Vec<u64> = restored.history("type=A").iter().map(|line| line["event"]["id"].as_u64().unwrap()).collect();
    let count = ids.len() as u64;
    assert!(count >= 20_000 && count.is_multiple_of(500) && ids.into_iter().eq(0..count), "{count}");
    restored.publish(events(500, &format!("B:0 B:{} B:{count}", count - 1)));
    assert_eq!(column(&restored.pull("pairs", ""), "id"), format!("0 {}", count - 1));
}

#[test]
fn only_an_admin_for_every_type_reads_the_whole_log_and_nothing_is_overwritten() {
    let scratch = Scratch::new();
    scratch.write("tokens", "root root-0123456789abcdef admin\npart part-0123456789abcdef subscribe admin=A");
    let broker = Broker::at_once(scratch.write("r.cep", PAIR), &["--data=data", "--tokens=tokens"]);
    for command in [["backup", "copy"], ["backtest", "r.cep"]] {
        client(&scratch, &broker, &command).expect(1, &["CANTAB_TOKEN"]);
        client(&scratch, &broker, &[&command[..], &["--token=part-0123456789abcdef"]].concat())
            .expect(1, &["every type"]);
        assert!(command[0] != "backup" || !scratch.path("copy").exists());
        client(&scratch, &broker, &[&command[..], &["--token=root-0123456789abcdef"]].concat()).expect(0, &[]);
    }
    client(&scratch, &broker, &["backup", "data", "--token=root-0123456789abcdef"]).expect(1, &["not empty"]);
    client(&scratch, &Broker::start(&scratch, &[]), &["backup", "other"]).expect(1, &["--in-memory"]);
}

#[test]
fn a_backtest_shows_what_would_be_new_gone_and_different() {
    let scratch = Scratch::new();
    let running = "rule Pair by id { match A -> B within 1m  emit n: 1 }  rule Lone { match C }";
    let broker = Broker::at_once(&scratch, &["--data=data", "-e", running]);
    broker.publish(events(1, "A:1 A:2 B:1 C:5") + &events(30, "B:2") + &events(99, "D"));
    scratch.write("new.cep", "rule Pair by id { match A -> B within 10s  emit n: 2 }  rule Lone { match C }");
    scratch.append("new.cep", "rule Quiet by id { match C -> not C for 20s }");
    insta::assert_snapshot!(client(&scratch, &broker, &["backtest", "new.cep"]).expect(0, &[]).stdout);
    let lines = client(&scratch, &broker, &["backtest", "new.cep", "-o", "jsonl"]);
    assert_eq!(lines.column("change"), "different new gone");
    assert_eq!(column(&broker.history("type=Pair,Quiet"), "id"), "1 2");
}

#[test]
fn a_time_of_storing_starts_a_stream_and_a_backtest() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["--data=data"]);
    broker.publish(events(1, "A:1 B:1 A:2"));
    let now = || jiff::Timestamp::try_from(SystemTime::now()).unwrap();
    let stored = now();
    eventually(|| now().duration_since(stored).as_millis() > 1100);
    let since = now().to_string();
    eventually(|| now().duration_since(stored).as_millis() > 1200);
    broker.publish(events(10, "B:2") + &events(20, "C"));
    assert_eq!(client(&scratch, &broker, &["sub", "--from", &since, "-n", "2"]).column("type"), "B C");
    assert_eq!(client(&scratch, &broker, &["sub", "--from", "1h", "-n", "1"]).column("type"), "A");
    let ran = client(scratch.write("r.cep", PAIR), &broker, &["backtest", "r.cep", "--since", &since, "-o", "jsonl"]);
    assert!(ran.expect(0, &[]).stdout.lines().count() == 1 && ran.stdout.contains(r#""id":2"#), "{ran:?}");
}

#[test]
fn a_deploy_says_what_it_changes_and_warms_what_is_new() {
    let scratch = Scratch::new();
    let running = format!("{PAIR} rule Slow by id {{ match A -> C within 1h }} rule Old by id {{ match A -> D }}");
    let broker = Broker::at_once(&scratch, &["--data=data", "-e", &running]);
    broker.publish(events(1, "A:1 A:1 A:2") + &events(100, "A:3"));
    let rules = "
        rule Slow by id { match A -> C within 2h }
        table Usual by id { from a: A within 1d  emit n: count(a) }
        rule First by id { match not A for 1d -> A }
        rule Busy by id { match E(Usual[id].n > 1) }
        rule Twice by id { match A -> E within 1m }";
    scratch.write("new.cep", format!("{PAIR}{rules}"));
    let dry = client(&scratch, &broker, &["deploy", "new.cep", "--dry-run"]);
    insta::assert_snapshot!(dry.expect(0, &[]).stdout.clone() + &dry.stderr);
    assert_eq!(broker.ask("GET /v1/rules", &[], "").body, running);

    client(&scratch, &broker, &["deploy", "new.cep"]).expect(0, &["23h58m21s too short"]);
    drop(broker);
    let broker = Broker::at_once(&scratch, &["--data=data", "-e", &running]);
    broker.publish(events(101, "E:1 E:2 E:3 A:1 A:4"));
    let detections = broker.history("type=First,Busy,Twice");
    assert_eq!((column(&detections, "type"), column(&detections, "id")), ("Busy Twice First".into(), "1 3 4".into()));
}

#[test]
fn a_put_warms_only_if_it_is_asked_to() {
    for (query, firsts) in [("", "1 2"), ("?warm=true", "2"), ("?warm=true&dry_run=true", "")] {
        let broker = Broker::at_once(&Scratch::new(), &[]);
        broker.publish(events(1, "A:1"));
        broker.ask(&format!("PUT /v1/rules{query}"), &[], "rule First by id { match not A -> A }").expect(200, "First");
        broker.publish(events(2, "A:1 A:2"));
        assert_eq!(column(&broker.history("type=First"), "id"), firsts, "{query}");
    }
}

#[test]
fn a_changed_table_and_a_new_look_behind_are_warmed_while_events_flow() {
    let scratch = Scratch::new();
    let old = "table Total by id { from a: A within 1s  emit n: count(a) }  rule Seen by id { match B }";
    let new =
        "table Total by id { from a: A within 1d  emit n: count(a) }  rule Seen by id { match not A for 1d -> B }";
    let broker = Broker::at_once(scratch.write("new.cep", new), &["--data=data", "-e", old]);
    let publish = |round: u64| broker.publish(events(round, "A:1").repeat(200));
    (1..=100).for_each(publish);
    let deploy = scratch.spawn(&["deploy", "new.cep", "--server", &broker.address]);
    (101..=200).for_each(publish);
    deploy.finish().expect(0, &[]);
    broker.publish(events(201, "B:1 B:2"));
    assert_eq!(column(&broker.history("type=Seen"), "id"), "2");
    broker.ask("GET /v1/tables/Total", &[], "").expect(200, r#""n":40000"#);
}

#[test]
fn what_is_past_its_time_or_deleted_cannot_be_read_in_the_folder() {
    let scratch = Scratch::new();
    let can_read = |text: &str| {
        let has_it = |bytes: Vec<u8>| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        files_in(&scratch.path("data")).iter().any(|file| std::fs::read(file).is_ok_and(has_it))
    };
    let broker = Broker::start(&scratch, &["--data=data", "--retain=2s", "--lateness=0s", "--allow-webhook=127.0.0.1"]);
    let secret = "whsec_UVpKWEtWQldQWVFaSlhLVkJXUFlRWkpYS1ZCV1BZ";
    let terms = json!({"type": "None", "webhook": {"url": "http://127.0.0.1:9/", "secret": secret}});
    broker.ask("PUT /v1/subscriptions/hook", &[], terms.to_string()).expect(201, "");
    broker.publish(r#"{"type":"A","card":"QZJXKVBWPY"}"#);
    assert!(can_read("QZJXKVBWPY") && can_read(secret));
    broker.ask("DELETE /v1/subscriptions/hook", &[], "").expect(204, "");
    eventually(|| !can_read(secret) && !can_read("QZJXKVBWPY"));
}

#[test]
fn warming_reads_old_events_with_today_s_declarations() {
    let scratch = Scratch::new();
    let rules = |group: &str, more: &str| {
        format!("event F where m matches '^fail (?<{group}>[a-z]+)'  event G where n matches '^go (?<n>.*)' {more}")
    };
    let broker = Broker::at_once(&scratch, &["-e", &rules("user", "")]);
    broker.publish(r#"[{"time":1,"m":"fail al"}, {"time":1,"n":"go on"}]"#);
    for more in ["", "table Who by who { from F }  table Where by n { from G }"] {
        client(scratch.write("r.cep", rules("who", more)), &broker, &["deploy", "r.cep"]).expect(0, &[]);
    }
    broker.ask("GET /v1/tables/Who/al", &[], "").expect(200, "");
    broker.ask("GET /v1/tables/Where/on", &[], "").expect(200, "");
}

#[test]
fn a_deploy_warns_of_what_it_cannot_do_and_outlasts_sighup_until_the_files_change() {
    let scratch = Scratch::new();
    scratch.write("c.toml", "rules = 'r.cep'\n[[action]]\nname = 'a'\non = 'Pair'\nfile = 'out'").write("r.cep", PAIR);
    let start = || Broker::at_once(&scratch, &["--config=c.toml", "--data=data"]);
    let new = "rule Named { match A(input_name() == 'x') }";
    let broker = start();
    client(scratch.write("new.cep", new), &broker, &["backtest", "new.cep"]).expect(0, &["no `input_name()`"]);
    client(&scratch, &broker, &["deploy", "new.cep"]).expect(0, &["no `input_name()`", "`Pair`, which fits no rule"]);
    drop(broker);
    let broker = start();
    let reload = |said: &str, rules: &str| {
        broker.process.signal("HUP");
        broker.process.said(said);
        assert_eq!(broker.ask("GET /v1/rules", &[], "").body, rules);
    };
    reload("the running rules stay", new);
    scratch.write("r.cep", "# edited");
    reload("the rules have changed", "# edited");
    broker.ask("PUT /v1/rules", &[], new).expect(200, "");
    broker.process.said("the rules have changed");
    reload("the rules have changed", "# edited");
}

#[test]
fn a_backtest_rings_the_absences_that_fell_due_in_silence() {
    let scratch = Scratch::new();
    let broker = Broker::start(scratch.write("r.cep", "rule Quiet { match A -> not B for 300ms }"), &["--lateness=0s"]);
    broker.publish(r#"{"type":"A"}"#);
    eventually(|| client(&scratch, &broker, &["backtest", "r.cep", "-o", "jsonl"]).column("change") == "new");
}
