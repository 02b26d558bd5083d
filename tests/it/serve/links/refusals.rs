//! What a link may not do. Each refusal says which broker and why, and harms nothing else.

use serde_json::{Value, json};

use super::Site;
use crate::serve::broker::{column, events, eventually};
use crate::serve::wire::Connection;
use crate::support::Scratch;

const ADMIN: &str = "Authorization: Bearer admin-0123456789abcdef";
const TOKENS: &str = "admin admin-0123456789abcdef admin publish subscribe
    reader reader-0123456789abcdef subscribe=Order,Large
    shop shop-0123456789abcdef subscribe=Price publish=Sale
    till till-0123456789abcdef publish";

#[track_caller]
fn assert_refused(site: &Site<'_>, part: &str) {
    let has_it =
        |link: &Value| link["state"] == "refused" && link["error"].as_str().is_some_and(|error| error.contains(part));
    eventually(|| site.links().iter().any(has_it));
}

fn with_tokens() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("tokens", TOKENS).write("wrong", "wrong-0123456789abcdef\n");
    ["reader", "shop", "till"].iter().for_each(|name| _ = scratch.write(name, format!("{name}-0123456789abcdef\n")));
    scratch
}

#[test]
fn a_link_needs_a_name_and_a_token_and_the_rules_go_on_without_it() {
    let scratch = with_tokens();
    let north = Site::at_once(&scratch, "north", &["--in-memory", "--tokens=tokens"]);
    let unnamed = crate::serve::broker::Broker::start(&scratch, &[]);
    for (flag, cause) in [
        (north.as_link(), "needs a token; add ?token-file=FILE".to_owned()),
        (
            format!("{}?token-file=wrong", north.as_link()),
            format!("{} refused it: the token is not one of", north.address),
        ),
        (format!("{}?token-file=till", north.as_link()), "`till` lacks the scope `subscribe`".into()),
        (
            format!("{}?token-file=reader", north.as_peer()),
            "`north` refused it: the token `reader` lacks the scope `publish`".into(),
        ),
        (format!("--link={}", unnamed.address), "start it with --name".into()),
    ] {
        let centre = Site::at_once(&scratch, "centre", &["--in-memory", "-e", "rule Seen { match X }", &flag]);
        assert_refused(&centre, &cause);
        centre.process.said("a link was refused");
        centre.publish(events(1, "X"));
        centre.await_history("type=Seen", 1);
    }
    scratch.run(&["serve", "--in-memory", &north.as_link()]).expect(2, &["needs a name", "--name"]);
    scratch.run(&["serve", "--name=a", "--link=a:1?token=secret"]).expect(2, &["token-file=FILE"]);
}

#[test]
fn a_token_gets_only_its_types_and_keeps_its_name() {
    let scratch = with_tokens();
    let rules = "rule Large { match Order -> Card }";
    let north = Site::at_once(&scratch, "north", &["--in-memory", "--tokens=tokens", "--events", "-e", rules]);
    north.ask("POST /v1/events", &[ADMIN], events(1, "Order:1 Card:2 Order:3")).expect(200, "");
    let (link, rules) = (format!("{}?token-file=reader", north.as_link()), "rule Any { match (Order | Card | Large) }");
    let mut centre = Site::at_once(&scratch, "centre", &["--in-memory", "-e", rules, &link]);
    let taken = centre.await_history("where=has(sys.origin)", 3);
    assert_eq!(column(&taken, "type"), "Order Large Order");
    assert_eq!(taken[1]["event"]["events"].as_array().unwrap().len(), 1);
    eventually(|| {
        centre.status()["warnings"].to_string().contains("Card is wanted here, and the token for the link north")
    });

    centre.kill();
    let other = Site::at_once(&scratch, "centre", &["--in-memory", &format!("{}?token-file=shop", north.as_link())]);
    assert_refused(&other, "the name `centre` is another token's");
}

#[test]
fn a_token_here_sees_only_its_own_of_the_events_that_a_linked_detection_carries() {
    let scratch = with_tokens();
    let north =
        Site::at_once(&scratch, "north", &["--in-memory", "--events", "-e", "rule Large { match Order -> Card }"]);
    north.publish(events(1, "Order:1 Card:2"));
    let centre = Site::at_once(
        &scratch,
        "centre",
        &["--in-memory", "--tokens=tokens", "-e", "rule R { match Large }", &north.as_link()],
    );
    for (token, count) in [(ADMIN, 2), ("Authorization: Bearer reader-0123456789abcdef", 1)] {
        let delivery = centre.stream("type=Large&from=start", &[token]).next().unwrap();
        assert_eq!(delivery["event"]["events"].as_array().unwrap().len(), count);
    }
}

#[test]
fn a_peer_publishes_only_its_types_and_no_event_of_a_brokers_own() {
    let scratch = with_tokens();
    let rules = "rule Seen { match (Sale(id > 1) | Refund) }";
    let hub = Site::at_once(&scratch, "hub", &["--in-memory", "--tokens=tokens", "-e", rules]);
    let peer = format!("{}?token-file=shop", hub.as_peer());
    let shop = Site::at_once(&scratch, "shop", &["--in-memory", "-e", "input { type: kind }", &peer]);
    shop.await_links_up(1);
    let mut stream = hub.stream("type=*,sys.Rejected,sys.Late,sys.Gap", &[ADMIN]);
    assert_eq!(shop.links()[0]["sent"]["filters"], json!([{"types": ["*"], "where": null, "detections": false}]));
    let lines = [
        json!({"kind": "Refund", "time": 2}),
        json!({"kind": "Sale", "time": 1}),
        json!({"kind": "Sale", "time": 3, "type": "sys.Gap"}),
    ];
    shop.ask("POST /v1/events", &[], lines.map(|line| format!("{line}\n")).concat()).expect(200, "late");
    let (sale, rejected) = (stream.next().unwrap(), stream.next().unwrap());
    assert_eq!((&sale["event"]["kind"], &rejected["event"]["type"]), (&json!("Sale"), &json!("sys.Rejected")));
    assert!(rejected["event"]["error"].as_str().unwrap().contains("one of a broker's own types"));
}

#[test]
fn a_loop_or_a_repeated_name_is_refused_with_its_path() {
    let scratch = Scratch::new();
    let a = Site::start(&scratch, "a", &["--in-memory"]);
    let b = Site::start(&scratch, "b", &["--in-memory", &a.as_peer()]);
    b.await_links_up(1);
    let mut stream = b.stream("type=X", &[]);

    let c = Site::start(&scratch, "c", &["--in-memory", &a.as_peer(), &b.as_peer()]);
    assert_refused(&c, "it would close the loop ");
    drop(c);
    b.await_links_up(1);
    let second = Site::start(&scratch, "a", &["--in-memory", &b.as_link()]);
    assert_refused(&second, "`b` refused it: two brokers would have the name `a`, at b - a and at b - a");
    let mut lonely = Site::stopped(&scratch, "d", &["--in-memory"]);
    lonely.arguments.push(lonely.as_link());
    lonely.restart();
    assert_refused(&lonely, "the loop d - d");

    a.publish("{\"type\":\"X\",\"id\":1}\n{\"type\":\"X\",\"id\":2}");
    assert_eq!(stream.column(2, "id"), "1 2");
}

#[test]
fn another_version_or_a_malformed_message_ends_only_that_connection() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &["--in-memory"]);
    north.ask("POST /v1/links", &["Cantab-Link-Version: 2"], "").expect(400, "version 2, and the other knows only 1");
    north.ask("POST /v1/links", &[], "").expect(400, "--link or --peer");
    for body in
        [&[1, 255, 255, 255, 255][..], &[1, 4, 0, 0, 0, 255, 255, 255, 127], &[1, 6, 0, 0, 0, 1, 0, 0, 0, 16, 99]]
    {
        let answer = Connection::new(&north.address).ask("POST /v1/links", &["Cantab-Link-Version: 1"], body);
        assert_eq!((answer.status, answer.body.as_str()), (200, ""));
    }
    assert!(north.links().is_empty());
    north.publish(events(1, "X"));
}
