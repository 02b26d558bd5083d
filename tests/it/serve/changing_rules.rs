use std::io::Write;

use serde_json::json;

use super::broker::{Broker, column, events};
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
    assert_eq!(column(&broker.history("order=time"), "type"), "A B New Kept");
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
