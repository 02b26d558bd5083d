//! A token is shown, and can test, only what it may see.

use serde_json::{Value, json};

use super::broker::{Broker, Stream, column, events};
use crate::support::Scratch;

const TOKENS: &str = "root root-0123456789abcdef publish subscribe admin
some some-0123456789abcdef publish=B subscribe=Pair,Twice,B,sys.*
wide wide-0123456789abcdef subscribe
aide aide-0123456789abcdef admin=sys.*,Leak";
const ROOT: &[&str] = &["Authorization: Bearer root-0123456789abcdef"];
const SOME: &[&str] = &["Authorization: Bearer some-0123456789abcdef"];
const WIDE: &[&str] = &["Authorization: Bearer wide-0123456789abcdef"];
const AIDE: &[&str] = &["Authorization: Bearer aide-0123456789abcdef"];
const RULES: &str = "rule Pair { match A -> B } rule Twice { match Pair{2} }";

fn start(scratch: &Scratch, arguments: &[&str]) -> Broker {
    Broker::at_once(scratch.write("tokens", TOKENS), &[&["--tokens=tokens"], arguments].concat())
}

fn history(broker: &Broker, query: &str, token: &[&str]) -> Vec<Value> {
    broker.stream(&format!("from=start&follow=false&{query}"), token).collect()
}

/// The event's type, and then in brackets those of the events that it carries.
fn outline(event: &Value) -> String {
    let name = event["type"].as_str().or(event["kind"].as_str()).unwrap();
    match event["events"].as_array() {
        Some(carried) => format!("{name}[{}]", carried.iter().map(outline).collect::<Vec<_>>().join(" ")),
        None => name.into(),
    }
}

fn next_outline(stream: &mut Stream) -> String {
    outline(&stream.next().unwrap()["event"])
}

#[test]
fn a_detection_carries_only_the_events_that_the_token_may_read() {
    let scratch = Scratch::new();
    let broker = start(&scratch, &["-e", RULES, "--events", "--data=data"]);
    let mut live = [SOME, WIDE].map(|token| broker.stream("type=Twice", token));
    let mut patterns = [SOME, WIDE].map(|token| broker.stream("match=Twice&events=true", token));
    broker.ask("PUT /v1/subscriptions/pulled?type=Twice", SOME, "").expect(201, "");
    broker.ask("POST /v1/events", ROOT, events(1, "A B A B")).expect(200, "");

    let some = "Twice[Pair[B] Pair[B]]";
    let all = "Twice[Pair[A B] Pair[A B]]";
    assert_eq!(live.each_mut().map(next_outline), [some, all]);
    assert_eq!(patterns.each_mut().map(next_outline), [format!("Match[{some}]"), format!("Match[{all}]")]);
    let pulled = broker.ask("POST /v1/subscriptions/pulled/pull", SOME, "").json()["events"][0].clone();
    assert_eq!(outline(&pulled["event"]), some);
    let traced = broker.ask(&format!("GET /v1/detections/{}", pulled["seq"]), SOME, "").json();
    assert_eq!([outline(&traced["event"]), outline(&traced["events"][0]["event"])], [some, "Pair[B]"]);

    // What was stored still carries its events once the flag has gone.
    drop(broker);
    assert_eq!(outline(&history(&start(&scratch, &["--data=data"]), "type=Twice", SOME)[0]["event"]), some);
}

#[test]
fn conditions_and_patterns_cannot_test_the_events_that_are_left_out() {
    let broker = start(&Scratch::new(), &["-e", RULES, "--events"]);
    let guess = "events[0].id == 7 or contains(text(events), ':7') or id == 99";
    let queries = [
        format!("type=Pair,B&where={guess}"),
        "type=Pair,B&where=events[0].id == 7 or id == 99".into(),
        format!("match=Pair({guess}) | B(id == 99) emit id"),
    ];
    let mut streams = [SOME, WIDE].map(|token| queries.each_ref().map(|query| broker.stream(query, token)));
    let mut emitted = broker.stream("match=p: Pair emit seen: text(p.events)", SOME);
    broker.ask("POST /v1/events", ROOT, events(1, "A:7 B:1 B:99")).expect(200, "");

    let firsts = streams.each_mut().map(|streams| streams.each_mut().map(|stream| stream.column(1, "id")));
    assert_eq!(firsts, [["99"; 3], ["null"; 3]]);
    assert_eq!(emitted.column(1, "seen"), r#"[{"type":"B","time":2,"id":1}]"#);
    assert_eq!(column(&history(&broker, &queries[0], SOME), "id"), "99");
}

#[test]
fn carried_events_are_known_by_the_field_that_gives_their_types() {
    let rules = format!("input {{ type: kind }} {RULES}");
    let broker = start(&Scratch::new(), &["-e", &rules, "--events"]);
    let sent = json!([{"kind": "A", "type": "B", "time": 1}, {"kind": "B", "time": 2}]);
    broker.ask("POST /v1/events", ROOT, sent.to_string()).expect(200, "");
    assert_eq!(history(&broker, "type=Pair", SOME)[0]["event"]["events"], json!([sent[1]]));
}

#[test]
fn an_event_s_own_field_called_events_is_left_alone() {
    let rules = "rule Pair { match b: B emit events: list(b.time) } rule Twice { match B }";
    let sent = json!({"type": "B", "time": 1, "events": [{"type": "A"}]});
    for flags in [&[][..], &["--events"]] {
        let broker = start(&Scratch::new(), &[&["-e", rules], flags].concat());
        broker.ask("POST /v1/events", ROOT, sent.to_string()).expect(200, "");
        assert_eq!(history(&broker, "", SOME), history(&broker, "", ROOT));
    }
}

#[test]
fn only_its_owner_and_an_admin_hear_of_a_subscription() {
    let broker = start(&Scratch::new(), &[]);
    let queries = ["type=sys.Subscribed,sys.Unsubscribed", "match=sys.Subscribed | sys.Unsubscribed emit subscription"];
    let mut streams = [SOME, WIDE, ROOT].map(|token| queries.map(|query| broker.stream(query, token)));
    for (name, token) in [("roots", ROOT), ("somes", SOME), ("wides", WIDE)] {
        broker.ask(&format!("PUT /v1/subscriptions/{name}?type=B"), token, "").expect(201, "");
        broker.ask(&format!("DELETE /v1/subscriptions/{name}"), token, "").expect(204, "");
    }
    for (streams, wanted) in streams.iter_mut().zip(["somes somes", "wides wides", "roots roots somes somes"]) {
        for stream in streams {
            let named = stream.filter(|line| !line["event"]["subscription"].as_str().unwrap().starts_with("stream:"));
            assert_eq!(column(&named.take(wanted.split(' ').count()).collect::<Vec<_>>(), "subscription"), wanted);
        }
    }
    assert!(history(&broker, queries[0], WIDE).iter().all(|line| line["event"]["token"] == "wide"));
    broker.ask("PUT /v1/rules", AIDE, "rule Leak { match sys.Subscribed emit filter }").expect(403, "everyone's");
}

#[test]
fn hidden_rules_and_declarations_are_not_named() {
    let rules = "event Declared where id == 5  private rule Backroom { match A -> C } rule Pair { match A -> B }";
    let broker = start(&Scratch::new(), &["--max-attempts=1"]);
    broker.ask("PUT /v1/rules", ROOT, rules).expect(200, "Backroom");
    broker.ask("POST /v1/events", ROOT, events(1, "A A")).expect(200, "");
    assert_eq!(column(&history(&broker, "type=sys.RulesChanged", SOME), "added"), r#"["Pair"]"#);
    assert_eq!(column(&history(&broker, "type=sys.Overflow", SOME), "rule"), "Pair null");
    assert_eq!(column(&history(&broker, "type=sys.Overflow", ROOT), "rule"), "Pair Backroom");

    let refusals = ["Backroom", "Nothing", "B:5"].map(|sent| broker.ask("POST /v1/events", SOME, events(3, sent)));
    assert_eq!(refusals.each_ref().map(|refusal| &refusal.body), [&refusals[1].body; 3]);
    assert_eq!(refusals[1].status, 403);
}
