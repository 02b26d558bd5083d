//! Subscriptions that cannot deliver, or probably will not.

use serde_json::json;

use super::broker::{Broker, events};
use crate::support::Scratch;

const TICKS: &str = r#"{"type":"tick.buy","time":1,"sym":"AAPL","price":5,"bid":4}
{"type":"order","time":2,"sym":"MSFT","secret":1}"#;

#[test]
fn each_is_refused_or_warned_of_with_what_was_probably_meant() {
    let cases = [
        json!({"match": "o: order -> fill", "where": "price > 5"}),
        json!({"match": "o: order -> fill emit o.price", "where": "prise > 5"}),
        json!({"match": "order", "by": "sym", "where": "sym == AAPL"}),
        json!({"match": "order", "by": "sym", "where": "sym == 'A' or price > 5"}),
        json!({"match": "order", "by": "sym", "where": "sym == 'A'", "type": "*"}),
        json!({"match": "order", "order_by": "sym"}),
        json!({"match": "order(sym == AAPL) -> fill"}),
        json!({"match": "`tick.buy`(prise > 1) -> order", "by": "symm"}),
        json!({"match": "order -> fill(quantity > 1)"}),
        json!({"match": "tick* -> order"}),
        json!({"match": "tick.* -> order"}),
        json!({"match": "`tick.*` -> order"}),
        json!({"match": "order* -> fill"}),
        json!({"match": "any(type like 'tick.*') -> order"}),
        json!({"where": "sym == AAPL"}),
        json!({"where": "sym in [AAPL, 'IBM']", "type": "not.yet"}),
        json!({"where": "price > 5", "type": "not.yet"}),
        json!({"where": "price == bid"}),
        json!({"where": "prise > 5", "type": "tick.*"}),
        json!({"where": "price > 5", "type": "Big"}),
        json!({"order_by": "symbol", "type": "tick.*"}),
        json!({"type": "tick.>"}),
        json!({"type": "order,tick/#"}),
        json!({"type": "tick/+"}),
        json!({"type": "tick/+/buy"}),
        json!({"type": "C++,C#,a->b"}),
    ];
    let broker = Broker::at_once(&Scratch::new(), &["-e", "rule Big by sym { match order(price > 100) }"]);
    broker.publish(TICKS);
    let mut shown = String::new();
    for (number, terms) in cases.iter().enumerate() {
        let answer = broker.ask(&format!("PUT /v1/subscriptions/s{number}"), &[], terms.to_string());
        let body = answer.json();
        let said =
            body["warnings"].as_array().into_iter().flatten().chain([&body["error"]]).filter_map(|it| it.as_str());
        shown += &format!("{terms}\n{} {}\n\n", answer.status, said.collect::<Vec<_>>().join("\n    "));
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn a_stream_and_sub_are_told_too_even_after_a_restart() {
    let scratch = Scratch::new();
    Broker::at_once(&scratch, &["--data=data"]).publish(TICKS);
    let broker = Broker::at_once(&scratch, &["--data=data"]);
    let head = broker.ask("GET /v1/events?follow=false&where=sym == `é`", &[], "").head;
    assert!(!head.contains('é') && head.contains(r"cantab-warnings: [") && head.contains(r"\u00e9"), "{head}");
    broker.ask("GET /v1/events?type=tick/ ", &[], "").expect(400, "`tick/+` has another broker's wildcard");
    for more in ["", "--name n", "--name n"] {
        let line = format!("cantab sub --server {} --no-follow --where 'prise > 1' {more}", broker.address);
        scratch.shell(&line).expect(0, &["warning: `where` reads `prise`", "did you mean `price`?"]);
    }
    broker.ask("GET /v1/subscriptions/n", &[], "").expect(200, "did you mean `price`?");
}

#[test]
fn a_warning_tells_nothing_of_types_that_the_token_may_not_read() {
    let scratch = Scratch::new();
    scratch.write("tokens", "all all-0123456789abcdef publish\nsome some-0123456789abcdef subscribe=tick.*");
    let broker = Broker::at_once(&scratch, &["--tokens=tokens"]);
    broker.ask("POST /v1/events", &["Authorization: Bearer all-0123456789abcdef"], TICKS).expect(200, "");
    for field in ["secret", "secrett"] {
        let line = format!("PUT /v1/subscriptions/{field}?where={field} > 0");
        let answer = broker.ask(&line, &["Authorization: Bearer some-0123456789abcdef"], "").json();
        assert_eq!(
            answer["warnings"],
            json!([format!("`where` reads `{field}`, which no recent event of its types has had")])
        );
    }
}

#[test]
fn a_subscription_says_how_many_events_it_was_offered_and_how_many_fitted() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    broker.publish(events(1, "A:1 A:2 B:1"));
    let cases = [
        ("type=A&where=id == 2", "3 null 1"),
        ("type=A&where=id == 2&from=start", "5 null 2"),
        ("type=A&where=id == 2&from=start&order=time", "5 null 2"),
        ("type=C", "0 null 0"),
        ("match=A -> B&by=id&where=id == 2", "5 2 1"),
    ];
    for (number, (terms, _)) in cases.iter().enumerate() {
        broker.ask(&format!("PUT /v1/subscriptions/s{number}?{terms}"), &[], "").expect(201, "");
    }
    broker.publish(events(4, "A:1 A:2 A:3 B:1 B:2 D"));
    for (number, (terms, counts)) in cases.iter().enumerate() {
        broker.pull(&format!("s{number}"), "wait=0");
        let shown = broker.ask(&format!("GET /v1/subscriptions/s{number}"), &[], "").json();
        assert_eq!(format!("{} {} {}", shown["offered"], shown["matches"], shown["fitted"]), *counts, "{terms}");
    }
}
