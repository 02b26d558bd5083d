use std::io::Write;

use serde_json::json;

use super::broker::{Broker, column, events, eventually};
use crate::support::Scratch;

const BEFORE: &str = "rule Kept by id { match A -> B } rule Edited by id { match A -> B } rule Gone { match B }";
const AFTER: &str = "rule New { match B(extra == 1) emit extra }
    rule Edited by id { match A -> B within 1h }
    # Only its layout has changed.
    rule Kept by id {
        match A->B
    }";

#[test]
fn unchanged_rules_keep_their_attempts_and_waiting_events_meet_the_new_ones() {
    let broker = Broker::start(&Scratch::new(), &["-e", BEFORE, "--clock=event", "--lateness=5s"]);
    broker.publish(events(1, "A:1") + r#"{"type":"B","time":10,"id":1,"extra":1}"#);
    let refusal = broker.ask("PUT /v1/rules", &[], "rule X {\n match }").expect(400, "rules:2").json();
    assert_eq!(
        (&refusal["diagnostics"][0]["line"], &refusal["diagnostics"][0]["severity"]),
        (&json!(2), &json!("error"))
    );
    broker.ask("PUT /v1/rules", &[], "").expect(400, "empty");
    assert_eq!(broker.ask("GET /v1/rules", &[], "").body, BEFORE);

    let answer = broker.ask("PUT /v1/rules", &[], AFTER).expect(200, "").json();
    let report = &broker.history("type=sys.RulesChanged")[0]["event"];
    for (fate, rule) in [("kept", "Kept"), ("changed", "Edited"), ("added", "New"), ("removed", "Gone")] {
        assert_eq!((&answer[fate], &report[fate]), (&json!([rule]), &json!([rule])));
    }
    assert_eq!(broker.ask("GET /v1/rules", &[], "").body, AFTER);
    broker.publish(events(99, "Gone"));
    broker.ask("POST /v1/events", &[], events(99, "New")).expect(400, "name of a rule");
    assert_eq!(column(&broker.history("order=time"), "type"), "A B New Edited Kept");
}

#[test]
fn swaps_under_load_lose_and_double_nothing() {
    let rules = |round: u32| format!("rule Other {{ match A(f{round} == 1) }} rule Pair by id {{ match A -> B }}");
    let broker = Broker::at_once(&Scratch::new(), &["-e", "rule Pair by id { match A -> B }", "--tcp=0"]);
    let mut publisher = super::wire::connect(&broker.process.address("tcp"));
    let pairs = broker.stream("type=Pair", &[]);
    for round in 0..20 {
        let halves = ["A", "B"]
            .map(|kind| (0..200).map(|id| events(1, &format!("{kind}:{}", round * 200 + id))).collect::<String>());
        publisher.write_all(halves.concat().as_bytes()).unwrap();
        broker.ask("PUT /v1/rules", &[], rules(round)).expect(200, r#""kept":["Pair"]"#);
    }
    assert!(pairs.take(4000).map(|line| line["event"]["id"].as_u64().unwrap()).eq(0..4000));
}

#[test]
fn files_are_loaded_again_on_a_signal_or_a_change() {
    for watches in [false, true] {
        let scratch = Scratch::new();
        let arguments: &[&str] = if watches { &["r", "--watch"] } else { &["r"] };
        let broker = Broker::at_once(scratch.write("r/a.cep", BEFORE), arguments);
        let mut reports = broker.stream("type=sys.RulesChanged", &[]);
        let change = |text: &str| {
            scratch.write("r/a.cep", text);
            if !watches {
                broker.process.signal("HUP");
            }
        };
        change("rule {");
        broker.process.said("the rules stay as they were");
        change(AFTER);
        assert_eq!(reports.column(1, "kept"), r#"["Kept"]"#);
    }
}

#[test]
fn an_order_placed_before_an_edit_rings_under_the_rule_that_began_it() {
    let scratch = Scratch::new();
    let unpaid =
        |wait: &str, emit: &str| format!("rule Unpaid by id {{ match o: Order -> not Paid for {wait} emit {emit} }}");
    let start = |flags: &[&str]| Broker::with_defaults(&scratch, &[&["r.cep", "--clock=event"], flags].concat());
    let finishing = |broker: &Broker| broker.ask("GET /v1/status?cascade=true", &[], "").json()["finishing"].clone();
    let order = |id: u64| {
        format!("{{\"type\":\"Order\",\"time\":{id}00,\"id\":{id},\"old\":{id}}}\n") + &events(id * 100 + 50, "Other")
    };
    scratch.write("r.cep", unpaid("1h", "was: o.old"));
    let broker = start(&[]);
    broker.publish(order(1));
    let answer = broker.ask("PUT /v1/rules", &[], unpaid("2h", "by_put: 1")).expect(200, "").json();
    let first = json!({"rule": "Unpaid", "attempts": 1, "until": "1970-01-01T01:01:40Z"});
    assert_eq!(answer["finishing"], json!([first]));
    broker.publish(order(2));
    scratch.write("r.cep", unpaid("3h", "by_signal: 1"));
    broker.process.signal("HUP");
    eventually(|| finishing(&broker).as_array().unwrap().len() == 2);
    broker.publish(order(3));
    drop(broker);

    scratch.write("r.cep", unpaid("4h", "by_restart: 1"));
    let broker = start(&[]);
    assert_eq!((finishing(&broker).as_array().unwrap().len(), &finishing(&broker)[0]), (3, &first));
    assert_eq!(broker.metric(r#"rule_attempts{rule="Unpaid"}"#), Some(3.0));
    broker.publish(order(4) + &events(8_000, "Other"));
    let rung = broker.history("type=Unpaid");
    assert_eq!([column(&rung, "id"), column(&rung, "was"), column(&rung, "by_put")], ["1 2", "1 null", "null 1"]);
    assert_eq!(finishing(&broker)[0]["until"], "1970-01-01T03:05:00Z");
    drop(broker);

    let broker = start(&["--drop-waiting"]);
    assert_eq!(
        broker.history("type=sys.RulesChanged")[3]["event"]["ended"],
        json!([{"rule": "Unpaid", "attempts": 1}])
    );
    let answer = broker.ask("PUT /v1/rules?drop_waiting=true", &[], unpaid("5h", "last: 1")).expect(200, "").json();
    assert_eq!((&answer["ended"][0]["attempts"], finishing(&broker)), (&json!(1), json!(null)));
}

#[test]
fn an_edit_past_the_limit_of_versions_is_refused_with_advice() {
    let version = |number: u64| format!("rule R {{ match A -> B emit version: {number} }}");
    let broker = Broker::at_once(&Scratch::new(), &["-e", &version(0)]);
    for number in 1..=9 {
        broker.publish(events(number, "A"));
        let (status, part) = if number < 9 { (200, "finishing") } else { (409, "drop_waiting=true") };
        broker.ask("PUT /v1/rules", &[], version(number)).expect(status, part);
    }
    assert_eq!(broker.ask("GET /v1/rules", &[], "").body, version(8));
}
