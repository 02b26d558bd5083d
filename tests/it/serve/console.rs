//! The console's files and `/v1/status`. `tests/console` has it in a browser.

use serde_json::json;

use super::broker::{Broker, events};
use crate::support::Scratch;

const RULES: &str = "rule Pair by id { match A -> B } private rule `<b>` { match Pair }";

#[test]
fn the_page_and_all_that_it_imports_come_with_no_token_under_a_strict_policy() {
    let broker = Broker::at_once(Scratch::new().write("tokens", "a 0123456789abcdef admin"), &["--tokens=tokens"]);
    let page = broker.ask("GET /", &[], "").expect(200, "console/main.js");
    assert!(page.head.contains("text/html") && page.head.contains("default-src 'none'"), "{}", page.head);
    assert!(!page.head.contains("unsafe") && page.head.contains("frame-ancestors 'none'"), "{}", page.head);
    let mut modules = vec!["main.js".to_owned()];
    for at in 0.. {
        let Some(name) = modules.get(at) else { break };
        let module = broker.ask(&format!("GET /console/{name}"), &[], "").expect(200, "");
        assert!(module.head.contains("text/javascript"));
        for import in module.body.split("from \"./").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()) {
            if !modules.contains(&import) {
                modules.push(import);
            }
        }
    }
    assert!(modules.contains(&"editor.js".into()));
    broker.ask("GET /console/nothing.js", &[], "").expect(404, "no route");
}

#[test]
fn the_status_has_each_rules_counts_and_on_request_the_cascade() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES]);
    broker.publish(events(1, "A:1 A:2 A:3 B:1"));
    let status = broker.ask("GET /v1/status", &[], "").expect(200, "").json();
    assert_eq!((&status["log"]["first"], &status["log"]["next"]), (&json!(1), &json!(6)));
    assert_eq!((&status["events"]["accepted"], &status["cascade"]), (&json!(4), &json!(null)));
    assert_eq!(
        status["rules"][0],
        json!({"name":"Pair", "private":false, "detections":1, "attempts":2, "dropped":0, "bad_limits":0, "keyless":0, "suppressed":0})
    );
    let drawn = broker.ask("GET /v1/status?cascade=true", &[], "").json();
    let cascade = drawn["cascade"].as_str().unwrap();
    assert!(cascade.contains(r#"data-rule="1""#) && cascade.contains("&lt;b&gt;") && !cascade.contains("<b>"));

    broker.ask("PUT /v1/rules", &[], "# none").expect(200, "");
    assert_ne!(broker.ask("GET /v1/status?cascade=true", &[], "").expect(200, "").json()["edition"], status["edition"]);
    broker.ask("GET /v1/status?cascad=true", &[], "").expect(400, "did you mean `cascade`");
}

#[test]
fn the_status_tells_a_token_only_what_it_may_know() {
    let scopes = ["publish", "subscribe", "admin=Pair", "admin=A,B,Pair,<b>", "admin"];
    let tokens: String = (0..).zip(scopes).map(|(n, scope)| format!("t{n} 0123456789abcdef{n} {scope}\n")).collect();
    let broker = Broker::at_once(Scratch::new().write("tokens", tokens), &["-e", RULES, "--tokens=tokens"]);
    let ask =
        |n| broker.ask("GET /v1/status?cascade=true", &[&format!("Authorization: Bearer 0123456789abcdef{n}")], "");
    let parts = |n| ask(n).expect(200, "").json().as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    broker.ask("GET /v1/status", &[], "").expect(401, "token");
    ask(0).expect(403, "`subscribe` or `admin`");
    assert_eq!(
        [1, 2, 3, 4].map(parts),
        ["log", "log", "cascade edition log rules", "cascade clock edition events hold inputs log outputs rules"]
    );
}
