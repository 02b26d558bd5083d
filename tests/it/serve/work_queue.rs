//! A named subscription as a work queue. Dropping a [`Broker`] is `kill -9`.

use serde_json::{Value, json};

use super::broker::{Broker, column, events, eventually};
use super::receiver::Receiver;
use crate::support::Scratch;

fn start(scratch: &Scratch) -> Broker {
    Broker::at_once(scratch, &["--data=data"])
}

/// With the subscription `q` to the type `J`.
fn start_with_queue(scratch: &Scratch, terms: &str) -> Broker {
    let broker = start(scratch);
    broker.ask(&format!("PUT /v1/subscriptions/q?type=J&{terms}"), &[], "").expect(201, "");
    broker
}

fn post(broker: &Broker, route: &str, body: Value) -> Value {
    broker.ask(&format!("POST /v1/subscriptions/q/{route}"), &[], body.to_string()).expect(200, "").json()
}

/// Each event as its `id` and its count of deliveries.
fn summary(pulled: &[Value]) -> String {
    pulled.iter().map(|item| format!("{}x{}", item["event"]["id"], item["deliveries"])).collect::<Vec<_>>().join(" ")
}

fn seqs(pulled: &[Value]) -> Vec<Value> {
    pulled.iter().map(|item| item["seq"].clone()).collect()
}

/// Jobs with the ids 1, 2 and so on, each with a letter as its `k`.
fn jobs(keys: &str) -> String {
    let line = |(id, key): (u32, char)| json!({"type": "J", "time": 1, "id": id, "k": key}).to_string() + "\n";
    (1..).zip(keys.chars()).map(line).collect()
}

#[test]
fn counts_delays_and_extensions_come_through_a_crash() {
    let scratch = Scratch::new();
    let broker = start_with_queue(&scratch, "");
    broker.publish(jobs("abcd"));
    let pulled = broker.pull("q", "");
    assert_eq!(summary(&pulled), "1x1 2x1 3x1 4x1");
    let seqs = seqs(&pulled);
    assert_eq!(post(&broker, "nack", json!({"seqs": [seqs[0]]}))["returned"], 1);
    assert_eq!(summary(&broker.pull("q", "")), "1x2");
    assert_eq!(post(&broker, "nack", json!({"seqs": [seqs[0]], "deliveries": 1}))["returned"], 0);
    post(&broker, "nack", json!({"seqs": [seqs[1]], "delay": "1h"}));
    assert_eq!(post(&broker, "extend", json!({"seqs": [seqs[1], seqs[2]], "ack_within": "1h"}))["extended"], 1);
    drop(broker);

    let broker = start(&scratch);
    assert_eq!(summary(&broker.pull("q", "")), "1x3 4x2");
    post(&broker, "extend", json!({"seqs": [seqs[2]], "ack_within": "50ms"}));
    assert_eq!(summary(&broker.pull("q", "")), "3x2");
    assert_eq!(broker.ask("GET /v1/subscriptions/q", &[], "").json()["unacknowledged"], 4);
}

#[test]
fn a_bad_job_is_set_aside_once_and_blocks_nothing() {
    let scratch = Scratch::new();
    let broker = start_with_queue(&scratch, "max_deliveries=2&order_by=k");
    broker.publish(jobs("aaa"));
    for wanted in ["1x1", "1x2"] {
        let pulled = broker.pull("q", "");
        assert_eq!(summary(&pulled), wanted);
        post(&broker, "nack", json!({"seqs": seqs(&pulled), "error": "no such account"}));
    }
    post(&broker, "nack", json!({"seqs": seqs(&broker.pull("q", ""))}));
    let last = broker.pull("q", "");
    assert_eq!(summary(&last), "2x2");
    drop(broker);

    // Its worker may still be at it, and nobody need pull for it to be set aside.
    let broker = start(&scratch);
    assert_eq!(broker.history("type=sys.Undelivered").len(), 1);
    post(&broker, "extend", json!({"seqs": seqs(&last), "ack_within": "10ms"}));
    eventually(|| broker.history("type=sys.Undelivered").len() == 2);
    drop(broker);
    let broker = start(&scratch);
    assert_eq!(summary(&broker.pull("q", "")), "3x1");
    let reports = broker.history("type=sys.Undelivered");
    assert_eq!(column(&reports, "error"), "no such account it was not acknowledged in time");
    assert_eq!((column(&reports, "deliveries"), column(&reports, "subscription")), ("2 2".into(), "q q".into()));
    assert_eq!(reports[1]["event"]["event"], last[0]["event"]);
}

#[test]
fn each_key_s_events_go_one_at_a_time_while_others_go_on() {
    for order in ["arrival", "time"] {
        let scratch = Scratch::new();
        let broker = start_with_queue(&scratch, &format!("order_by=k&order={order}"));
        broker.publish(jobs("aabab") + &events(1, "J:6 J:7"));
        let first = broker.pull("q", "");
        assert_eq!(summary(&first), "1x1 3x1 6x1 7x1");
        assert_eq!(summary(&broker.pull("q", "wait=0")), "");
        std::thread::scope(|scope| {
            let (address, line) = (&broker.address, "POST /v1/subscriptions/q/pull");
            let waiting = scope.spawn(move || super::wire::Connection::new(address).ask(line, &[], "").json());
            post(&broker, "ack", json!({"seqs": seqs(&first[1..])}));
            assert_eq!(summary(waiting.join().unwrap()["events"].as_array().unwrap()), "5x1");
        });
        drop(broker);

        let broker = start(&scratch);
        for wanted in ["1x2 5x2", "2x1", "4x1", ""] {
            let pulled = broker.pull("q", "wait=0");
            assert_eq!(summary(&pulled), wanted, "{order}");
            post(&broker, "ack", json!({"seqs": seqs(&pulled)}));
        }
    }
}

#[test]
fn a_pull_takes_what_fits_its_template_and_leaves_the_rest_through_crashes_and_changes() {
    let scratch = Scratch::new();
    let broker = start_with_queue(&scratch, "");
    for thousand in 0..5 {
        broker.publish((0..1000).map(|n| events(1, &format!("J:{}", thousand * 1000 + n))).collect::<String>());
    }
    let take = |broker: &Broker, condition: &str| {
        let pulled = broker.pull("q", &format!("wait=0&max=3&where={condition}"));
        post(broker, "ack", json!({"seqs": seqs(&pulled)}));
        column(&pulled, "id")
    };
    assert_eq!(take(&broker, "id == 4000"), "4000");
    assert_eq!(take(&broker, "id in [4999, 7, 4000]"), "7 4999");
    assert_eq!(take(&broker, "id > 3998"), "3999 4001 4002");
    assert_eq!(broker.ask("GET /v1/subscriptions/q", &[], "").json()["backlog"], 4994);
    drop(broker);

    let broker = start(&scratch);
    assert_eq!(take(&broker, "id > 3997"), "3998 4003 4004");
    assert_eq!(take(&broker, "id < 9 and id > 5"), "6 8");
    broker.ask("PUT /v1/subscriptions/q?type=J&where=id > 4", &[], "").expect(200, "");
    scratch.run(&["backup", "copy", "--server", &broker.address]).expect(0, &[]);
    let broker = Broker::at_once(&scratch, &["--data=copy"]);
    let rest = broker.pull("q", "max=10000");
    assert_eq!((rest.len(), column(&rest[..2], "id")), (4984, "5 9".into()));
}

#[test]
fn a_pull_s_template_is_checked() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", "table T by id { from J }"]);
    broker.ask("PUT /v1/subscriptions/q?type=J", &[], "").expect(201, "");
    let pull =
        |condition: &str| broker.ask(&format!("POST /v1/subscriptions/q/pull?wait=0&where={condition}"), &[], "");
    pull("id ==").expect(400, "expected a value");
    pull("id in T").expect(400, "cannot look up a table");
    pull(&"id == 1 or ".repeat(400)).expect(400, "4 KiB");
    pull("k == AAPL").expect(200, "for text write `'AAPL'`");
}

#[test]
fn waiting_events_are_bounded_and_those_that_leave_the_log_are_announced() {
    let flags = ["--max-subscription-memory=1MiB", "--retain=2MiB"];
    let broker = Broker::at_once(&Scratch::new(), &flags);
    broker.ask("PUT /v1/subscriptions/q?type=J", &[], "").expect(201, "");
    broker.publish(events(1, "J:1").repeat(12_000) + &events(1, "J:2"));
    broker.ask("POST /v1/subscriptions/q/pull?where=id == 2", &[], "").expect(429, "no room to pass over");
    for _ in 0..15 {
        post(&broker, "ack", json!({"seqs": seqs(&broker.pull("q", "max=100"))}));
    }
    assert_eq!(summary(&broker.pull("q", "where=id == 2")), "2x1");

    for _ in 0..8 {
        broker.publish(json!({"time": 1, "filler": "x".repeat(500_000)}).to_string());
    }
    let pulled = broker.pull("q", "where=id == 1");
    assert_eq!((column(&pulled, "type"), column(&pulled, "reason")), ("sys.Gap".into(), "retention".into()));
    assert_eq!(broker.ask("GET /v1/subscriptions/q", &[], "").json()["backlog"], 0);
}

#[test]
fn a_seek_moves_the_cursor_and_forgets_the_loans() {
    let scratch = Scratch::new();
    let broker = start_with_queue(&scratch, "order_by=k");
    broker.publish(jobs("aab"));
    let first = broker.pull("q", "");
    for (to, wanted) in
        [(json!("start"), "1x1 3x1"), (first[1]["seq"].clone(), "3x1"), (json!("1h"), "1x1 3x1"), (json!("now"), "")]
    {
        assert_eq!(post(&broker, "seek", json!({"to": to}))["unacknowledged"], 0);
        assert_eq!(summary(&broker.pull("q", "wait=0")), wanted, "{to}");
    }
    broker.ask("POST /v1/subscriptions/q/seek?to=999", &[], "").expect(400, "`now`");
    broker.ask("POST /v1/subscriptions/q/seek", &[], "").expect(400, "say where to");
    post(&broker, "seek", json!({"to": first[1]["seq"]}));
    drop(broker);
    assert_eq!(summary(&start(&scratch).pull("q", "")), "3x1");
}

#[test]
fn a_webhook_has_only_so_many_deliveries_and_can_be_sent_its_events_again() {
    let receiver = Receiver::new();
    let broker = Broker::at_once(&Scratch::new(), &["--allow-webhook", &receiver.address]);
    let terms = format!("type=J&max_deliveries=2&webhook=http://{}/", receiver.address);
    broker.ask(&format!("PUT /v1/subscriptions/q?{terms}"), &[], "").expect(201, "");
    broker.publish(jobs("ab"));
    let id_answered = |status| receiver.answer(status).json()["event"]["id"].as_u64().unwrap();
    assert_eq!(["500 Oops", "500 Oops", "200 OK"].map(id_answered), [1, 1, 2]);
    assert!(broker.stream("type=sys.Undelivered&from=start", &[]).column(1, "error").contains("500"));
    broker.ask("POST /v1/subscriptions/q/nack?seqs=1", &[], "").expect(409, "webhook");
    post(&broker, "seek", json!({"to": "start"}));
    assert_eq!(id_answered("200 OK"), 1);
}

#[test]
fn sub_runs_a_command_for_each_event_and_keeps_a_slow_one() {
    let scratch = Scratch::new();
    let broker = start_with_queue(&scratch, "order_by=k&lease=1h");
    broker.publish(jobs("aaa"));
    let sub = |flags: &str| format!("cantab sub J --server {} --name q {flags}", broker.address);
    scratch.shell(&sub("-- no-such-program")).expect(2, &["no-such-program"]);
    let script =
        r#"'read event; echo "$CANTAB_DELIVERIES $event"; case $event in *id\":1*) sleep 3;; *id\":2*) exit 7;; esac'"#;
    let ran = scratch.shell(&sub(&format!("--ack-within 2s --max-deliveries 2 --count 4 -- sh -c {script}")));
    ran.expect(3, &["delivery 2: sh ended with exit status: 7"]);
    let tries: Vec<String> = ran
        .stdout
        .lines()
        .map(|line| format!("{}x{}", crate::support::field_of(&line[2..], "id"), &line[..1]))
        .collect();
    assert_eq!(tries, ["1x1", "2x1", "2x2", "3x1"]);
    assert_eq!(column(&broker.history("type=sys.Undelivered"), "error"), "sh ended with exit status: 7");
    let shown = broker.ask("GET /v1/subscriptions/q", &[], "").json();
    assert_eq!((&shown["order_by"], &shown["lease"], &shown["unacknowledged"]), (&json!("k"), &json!("1h"), &json!(0)));

    broker.publish(jobs("xyz"));
    assert_eq!(scratch.shell(&sub(r#"--no-follow --take "k == 'y'""#)).column("id"), "2");
}

#[test]
fn a_pool_does_every_job_in_order_through_crashes() {
    const KEYS: u64 = 7;
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let mut broker = start_with_queue(&scratch, "order_by=k");
    broker.publish(
        (0..300)
            .map(|id| json!({"type": "J", "time": 1, "id": id, "k": id % KEYS}).to_string() + "\n")
            .collect::<String>(),
    );
    let mut next_of_key: Vec<u64> = (0..KEYS).collect();
    while next_of_key.iter().any(|id| *id < 300) {
        let condition = if random.bool() { format!("&where=k == {}", random.u64(..KEYS)) } else { String::new() };
        let pulled = broker.pull("q", &format!("wait=0&max=3{condition}"));
        for item in &pulled {
            let id = item["event"]["id"].as_u64().unwrap();
            assert_eq!(id, next_of_key[(id % KEYS) as usize]);
            let route = if random.u8(..4) == 0 { "nack" } else { "ack" };
            post(&broker, route, json!({"seqs": [item["seq"]]}));
            next_of_key[(id % KEYS) as usize] += if route == "ack" { KEYS } else { 0 };
        }
        if random.u8(..20) == 0 {
            broker.pull("q", "wait=0");
            drop(broker);
            broker = start(&scratch);
        }
    }
    assert_eq!(summary(&broker.pull("q", "wait=0")), "");
}

#[test]
fn sub_lets_its_command_finish_at_a_signal_and_warns_when_it_widens_a_filter() {
    let scratch = Scratch::new();
    let broker = start_with_queue(&scratch, "where=id > 0");
    broker.publish(jobs("ab"));
    scratch.shell("mkfifo go").expect(0, &[]);
    let sub =
        scratch.spawn(&["sub", "J", "--name=q", "--server", &broker.address, "--", "sh", "-c", "echo begun; cat go"]);
    sub.said("no longer has its `where`");
    assert_eq!(sub.line(), "begun");
    sub.signal("TERM");
    sub.said("stopping once");
    scratch.write("go", "ended\n");
    assert_eq!(sub.finish().expect(0, &[]).stdout, "ended\n");
    assert_eq!(summary(&broker.pull("q", "")), "2x1");
}

#[test]
fn what_is_not_yet_known_to_be_backlog_is_counted_apart() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    broker.publish(jobs("abc"));
    let shown = broker.ask("PUT /v1/subscriptions/q?type=J&from=start", &[], "").json();
    assert_eq!((&shown["backlog"], &shown["unexamined"]), (&json!(0), &json!(4)));
    broker.pull("q", "");
    assert_eq!(broker.ask("GET /v1/subscriptions/q", &[], "").json()["unexamined"], 0);
}
