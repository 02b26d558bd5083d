//! A server's tables: their routes, their changes, and what they come through.

use serde_json::{Value, json};

use super::broker::{Broker, Stream, column, events, eventually};
use crate::support::Scratch;

const COUNTS: &str = "table Counts by id { from a: A unless Stop emit n: count(a) }";

fn get(broker: &Broker, path: &str) -> Value {
    broker.ask(&format!("GET /v1/tables{path}"), &[], "").expect(200, "").json()
}

/// One field of each row of a page.
fn of_rows(page: &Value, field: &str) -> Vec<Value> {
    page["rows"].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// The items before the next `sys.CaughtUp`, and its number.
fn catch_up(stream: &mut Stream) -> (Vec<Value>, u64) {
    let mut items = Vec::new();
    loop {
        let item = stream.next().unwrap();
        if item["event"]["type"] == "sys.CaughtUp" {
            return (items, item["seq"].as_u64().unwrap());
        }
        items.push(item);
    }
}

#[test]
fn rows_are_read_in_pages_and_one_by_one() {
    let scratch = Scratch::new();
    let rules = format!("{COUNTS} table Pairs by id, path {{ from P }} table All {{ from a: A emit n: count(a) }}");
    let broker = Broker::at_once(&scratch, &["-e", &rules]);
    broker.publish(events(1, "A:1 A:2 A:3 A:2 A:3 A:4 Stop:4") + r#"{"type":"P","time":9,"id":"ü","path":"a/b"}"#);
    assert_eq!(get(&broker, "")["tables"][1], json!({"name": "Counts", "key": ["id"], "columns": ["n"], "rows": 3}));
    let first = get(&broker, "/Counts?limit=2");
    let second = get(&broker, &format!("/Counts?limit=2&after={}", first["next"].as_str().unwrap()));
    assert_eq!((of_rows(&first, "id"), of_rows(&second, "id")), (vec![json!(1), json!(2)], vec![json!(3)]));
    assert_eq!(second["next"], Value::Null);
    assert_eq!(of_rows(&get(&broker, "/Counts?where=n > 1 and n < All.n"), "id"), [2, 3]);
    assert_eq!(get(&broker, "/Counts/2")["time"], "1970-01-01T00:00:04Z");
    assert_eq!(get(&broker, "/Pairs/ü/a%2Fb")["path"], "a/b");
    assert_eq!(of_rows(&get(&broker, "/All"), "n"), [6]);
    for (path, status, cause) in [
        ("Counts/4", 404, "has no row for `4`"),
        ("Cuonts", 404, "did you mean `Counts`"),
        ("Pairs/1", 400, "/v1/tables/Pairs/{id}/{path}"),
        ("Counts?limit=0", 400, "from 1 to 10000"),
        ("Counts?where=n >", 400, "expected a value"),
        ("Counts?follow=true&where=n > 1", 400, "takes only `from`"),
    ] {
        broker.ask(&format!("GET /v1/tables/{path}"), &[], "").expect(status, cause);
    }
}

#[test]
fn only_subscribers_that_name_a_table_get_its_changes_and_any_may_look_it_up() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["-e", COUNTS]);
    broker.publish(events(1, "A:1"));
    assert_eq!(column(&broker.history(""), "type"), "A");
    let [mut everything, mut changes, mut pattern, mut looking, mut filtered] = [
        "type=*",
        "type=Counts",
        "match=Counts(n == 2) -> B",
        "match=B(Counts[id].n == 2)",
        "type=B&where=id in Counts",
    ]
    .map(|query| broker.stream(query, &[]));
    broker.publish(events(2, "A:1 B:2 B:1"));
    assert_eq!(everything.column(3, "type"), "A B B");
    assert_eq!(changes.column(1, "n"), "2");
    assert_eq!(pattern.column(1, "time"), "1970-01-01T00:00:03Z");
    assert_eq!(looking.column(1, "time"), "1970-01-01T00:00:04Z");
    assert_eq!(filtered.column(1, "id"), "1");
    assert_eq!(column(&broker.history("type=Counts"), "type"), "sys.Gap Counts");
}

#[test]
fn a_follower_gets_the_rows_and_then_the_changes_and_resumes_with_the_latest() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["-e", COUNTS]);
    broker.publish(events(1, "A:1 A:2 A:3 A:1"));
    let mut stream = broker.follow("Counts", "");
    let (rows, last) = catch_up(&mut stream);
    assert_eq!((column(&rows, "id"), column(&rows, "n")), ("2 3 1".into(), "1 1 2".into()));
    broker.publish(events(5, "A:2"));
    assert_eq!(stream.column(1, "n"), "2");
    broker.publish(events(6, "A:2 A:2 Stop:3"));
    let (changes, _) = catch_up(&mut broker.follow("Counts", &format!("&from={}", last + 1)));
    assert_eq!((column(&changes, "n"), column(&changes, "removed")), ("4 0".into(), "null true".into()));
    let (afresh, _) = catch_up(&mut broker.follow("Counts", "&from=77"));
    assert_eq!(column(&afresh, "type"), "sys.Reset Counts Counts");

    let printed = scratch.run(&["sub", "--server", &broker.address, "--table", "Counts", "--no-follow"]);
    assert_eq!(printed.expect(0, &[]).column("n"), "2 4");
    broker.ask("PUT /v1/rules", &[], "rule R { match A }").expect(200, "");
    assert_eq!(stream.last().unwrap()["event"]["reason"], "removed");
}

#[test]
fn a_stalled_follower_gets_about_one_change_for_each_row_and_ends_with_the_table() {
    const ROWS: u64 = 1_000;
    const ROUNDS: u64 = 1_000;
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["-e", COUNTS]);
    let mut stream = broker.follow("Counts", "");
    catch_up(&mut stream);
    let round: String = (0..ROWS).map(|id| format!("A,1,{id}\n")).collect();
    for _ in 0..ROUNDS / 10 {
        broker.ask("POST /v1/events?format=csv", &[], format!("type,time,id\n{}", round.repeat(10))).expect(200, "");
    }
    let mut copy = vec![0; ROWS as usize];
    let (mut sent, mut sent_after_stall) = (0, 0);
    while copy.iter().any(|n| *n < ROUNDS) {
        let change = stream.next().unwrap()["event"].take();
        let n = change["n"].as_u64().unwrap();
        copy[change["id"].as_u64().unwrap() as usize] = n;
        sent += 1;
        sent_after_stall += u64::from(n > ROUNDS / 2);
    }
    assert_eq!(sent_after_stall, ROWS);
    // The rest is what the reader's own socket had taken before it was full.
    assert!(sent < 5 * ROWS, "{sent}");
}

#[test]
fn rows_come_through_a_crash_and_an_edit_of_another_rule() {
    let scratch = Scratch::new();
    let rules = "table Recent by id { from a: A within 10s emit n: count(a) } table Owners by id { from 'owners.csv' }
        rule Quiet by id { match Recent(removed) emit Owners[id].owner }";
    scratch.write("r.cep", rules).write("owners.csv", "id,owner\n1,Ann\n");
    let start = || Broker::at_once(&scratch, &["--data=data", "r.cep"]);
    let broker = start();
    broker.ask("PUT /v1/subscriptions/changes?type=Recent", &[], "").expect(201, "");
    broker.publish(events(1, "A:1 A:1"));
    drop(broker);
    let broker = start();
    broker.publish(events(3, "A:1"));
    broker.ask("PUT /v1/rules", &[], format!("rule New {{ match B }} {rules}")).expect(200, "");
    drop(broker);
    let broker = start();
    assert_eq!(get(&broker, "/Recent/1")["n"], 3);
    broker.publish(events(20, "C"));
    assert_eq!(column(&broker.history("type=Quiet"), "owner"), "Ann");
    assert_eq!(column(&broker.pull("changes", ""), "n"), "1 2 3 2 1 0");
}

#[test]
fn an_edited_file_resets_no_rule_and_recovery_replays_with_the_rows_of_the_time() {
    let scratch = Scratch::new();
    scratch.write(
        "r.cep",
        "table Known by id { from 'known.txt' } rule Three { match a: A(id in Known){3} emit ids: list(a.id) }",
    );
    let start = || Broker::at_once(&scratch, &["--data=data", "r.cep"]);
    scratch.write("known.txt", "1\n");
    let broker = start();
    broker.publish(events(1, "A:1 A:2"));
    scratch.write("known.txt", "2\n");
    eventually(|| broker.ask("GET /v1/tables/Known/2", &[], "").status == 200);
    scratch.write("known.txt", b"\xff\n");
    broker.process.said("keeps its old rows");
    broker.publish(events(3, "A:1 A:2"));
    drop(broker);
    scratch.write("known.txt", "3\n");
    let broker = start();
    broker.publish(events(5, "A:2 A:3"));
    let detections = broker.history("type=Three");
    assert_eq!(column(&detections, "ids"), "[1,2,3]");
}

#[test]
fn rules_that_come_over_http_read_only_allowed_files_and_trials_none() {
    let scratch = Scratch::new();
    scratch.write("rules/r.cep", COUNTS).write("rules/ids.txt", "7\n").write("secret.txt", "hush\n");
    let broker = Broker::at_once(&scratch, &["rules/r.cep"]);
    let rules = |path: &str| format!("table T by id {{ from '{path}' }} rule R {{ match T emit id }}");
    broker.ask("PUT /v1/rules", &[], rules("../secret.txt")).expect(400, "outside the folder");
    broker.ask("PUT /v1/rules", &[], rules("absent.txt")).expect(400, "no such file");
    broker.ask("PUT /v1/rules", &[], rules("ids.txt")).expect(200, "");
    assert_eq!(of_rows(&get(&broker, "/T"), "id"), [7]);
    let trial = json!({"rules": rules("ids.txt"), "events": events(1, "A")}).to_string();
    let answer = broker.ask("POST /v1/trials", &[], trial).expect(200, "no file is read here");
    assert!(!answer.body.contains(r#""id":7"#), "{answer:?}");
}

#[test]
fn a_row_subscription_is_refused_as_gena_says() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["-e", COUNTS]);
    let callback = "CALLBACK: <http://127.0.0.1:9/>";
    for (method, headers, status) in [
        ("SUBSCRIBE", &["NT: upnp:event", callback][..], 403),
        ("SUBSCRIBE", &["NT: upnp:event", "CALLBACK: http://127.0.0.1:9/"], 412),
        ("SUBSCRIBE", &[callback], 412),
        ("SUBSCRIBE", &["SID: uuid:1", callback], 400),
        ("SUBSCRIBE", &["SID: uuid:1"], 412),
        ("UNSUBSCRIBE", &[], 412),
        ("DELETE", &[], 405),
    ] {
        broker.ask(&format!("{method} /v1/tables/Counts/1"), headers, "").expect(status, "");
    }
}
