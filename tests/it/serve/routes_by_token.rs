//! Every route of the OpenAPI description, with every kind of token.

use std::collections::BTreeSet;

use super::broker::Broker;
use crate::support::Scratch;

const OTLP: &str =
    r#"{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"eventName":"Other","timeUnixNano":9000000000}]}]}]}"#;

const RULES: &str = "private rule Backroom { match Secret } rule Pair { match Backroom -> Open }
    table Words by word { from Secret }";

/// Each token's name and scopes, in the order of the statuses below. The first two are not the server's.
const TOKENS: [(&str, &str); 10] = [
    ("none", ""),
    ("wrong", ""),
    ("writer", "publish"),
    ("scribe", "publish=Open"),
    ("reader", "subscribe"),
    ("peeker", "subscribe=Pair,Open,sys.*"),
    ("operator", "admin"),
    ("deputy", "admin=Pair,Open"),
    ("manager", "publish=Open subscribe=Pair,Open admin=Pair,Open"),
    ("root", "publish subscribe admin"),
];

/// What only some may learn, and who those are.
const SECRETS: [(&str, &[&str]); 4] = [
    ("hush-hush", &["reader", "operator", "root"]),
    ("Secret", &["reader", "operator", "root"]),
    ("Backroom", &["reader", "operator", "root"]),
    ("root-filter", &["operator", "root"]),
];

/// The operation, then what stands for its parameter, the query and the body, then each token's status.
/// `OWN` is a subscription of the token's own, if it can make one, and `roots` is another token's.
const REQUESTS: &[(&str, [&str; 3], [u16; 10])] = &[
    ("GET /", ["", "", ""], [200; 10]),
    ("GET /healthz", ["", "", ""], [200; 10]),
    ("GET /readyz", ["", "", ""], [200; 10]),
    ("GET /v1/backup", ["", "", ""], [401, 401, 403, 403, 403, 403, 409, 403, 403, 409]),
    ("GET /v1/history", ["", "", ""], [401, 401, 403, 403, 403, 403, 200, 403, 403, 200]),
    ("GET /openapi.json", ["", "", ""], [200; 10]),
    ("GET /metrics", ["", "", ""], [401, 401, 403, 403, 403, 403, 200, 403, 403, 200]),
    ("GET /v1/status", ["", "cascade=true", ""], [401, 401, 403, 403, 200, 200, 200, 200, 200, 200]),
    ("GET /v1/interest", ["", "", ""], [401, 401, 200, 200, 403, 403, 200, 403, 200, 200]),
    ("GET /v1/rules", ["", "", ""], [401, 401, 403, 403, 403, 403, 200, 403, 403, 200]),
    ("PUT /v1/rules", ["", "", RULES], [401, 401, 403, 403, 403, 403, 200, 403, 403, 200]),
    ("POST /v1/events", ["", "", r#"{"type":"Open","time":9}"#], [401, 401, 200, 200, 403, 403, 403, 403, 200, 200]),
    ("POST /v1/events", ["", "", r#"{"type":"Other","time":9}"#], [401, 401, 200, 403, 403, 403, 403, 403, 403, 200]),
    ("POST /v1/logs", ["", "", OTLP], [401, 401, 200, 403, 403, 403, 403, 403, 403, 200]),
    ("GET /v1/events", ["", "from=start&follow=false", ""], [401, 401, 403, 403, 200, 200, 403, 403, 200, 200]),
    (
        "GET /v1/events",
        ["", "type=sys.*&from=start&follow=false", ""],
        [401, 401, 403, 403, 200, 200, 403, 403, 403, 200],
    ),
    ("GET /v1/detections/{seq}", ["SEQ", "", ""], [401, 401, 403, 403, 200, 200, 403, 403, 200, 200]),
    ("GET /v1/tables", ["", "", ""], [401, 401, 403, 403, 200, 200, 403, 403, 200, 200]),
    ("GET /v1/tables/{name}", ["Words", "", ""], [401, 401, 403, 403, 200, 403, 403, 403, 403, 200]),
    ("GET /v1/tables/{name}/{key}", ["Words", "", ""], [401, 401, 403, 403, 200, 403, 403, 403, 403, 200]),
    (
        "GET /v1/events",
        ["", "where=has(Words['x'])&from=start&follow=false", ""],
        [401, 401, 403, 403, 200, 403, 403, 403, 403, 200],
    ),
    ("POST /v1/links", ["", "", ""], [401, 401, 403, 403, 409, 409, 403, 403, 409, 409]),
    ("DELETE /v1/links/{name}", ["north", "", ""], [401, 401, 403, 403, 403, 403, 404, 403, 403, 404]),
    ("POST /v1/trials", ["", "", r#"{"rules":"bad"}"#], [401, 401, 403, 403, 400, 400, 400, 400, 400, 400]),
    ("PUT /v1/subscriptions/{name}", ["OWN", "from=start", ""], [401, 401, 403, 403, 201, 201, 403, 403, 201, 201]),
    ("PUT /v1/subscriptions/{name}", ["roots", "", ""], [401, 401, 403, 403, 403, 403, 403, 403, 403, 200]),
    ("GET /v1/subscriptions", ["", "", ""], [401, 401, 200, 200, 200, 200, 200, 200, 200, 200]),
    ("GET /v1/subscriptions/{name}", ["OWN", "", ""], [401, 401, 404, 404, 200, 200, 404, 404, 200, 200]),
    ("GET /v1/subscriptions/{name}", ["roots", "", ""], [401, 401, 403, 403, 403, 403, 200, 403, 403, 200]),
    ("POST /v1/subscriptions/{name}/pull", ["OWN", "", ""], [401, 401, 403, 403, 200, 200, 403, 403, 200, 200]),
    ("POST /v1/subscriptions/{name}/pull", ["roots", "", ""], [401, 401, 403, 403, 403, 403, 403, 403, 403, 200]),
    ("POST /v1/subscriptions/{name}/ack", ["OWN", "through=9", ""], [401, 401, 403, 403, 200, 200, 403, 403, 200, 200]),
    (
        "POST /v1/subscriptions/{name}/ack",
        ["roots", "through=9", ""],
        [401, 401, 403, 403, 403, 403, 403, 403, 403, 200],
    ),
    ("POST /v1/subscriptions/{name}/nack", ["OWN", "seqs=9", ""], [401, 401, 403, 403, 200, 200, 403, 403, 200, 200]),
    ("POST /v1/subscriptions/{name}/nack", ["roots", "seqs=9", ""], [401, 401, 403, 403, 403, 403, 403, 403, 403, 200]),
    ("POST /v1/subscriptions/{name}/extend", ["OWN", "seqs=9", ""], [401, 401, 403, 403, 200, 200, 403, 403, 200, 200]),
    (
        "POST /v1/subscriptions/{name}/extend",
        ["roots", "seqs=9", ""],
        [401, 401, 403, 403, 403, 403, 403, 403, 403, 200],
    ),
    ("POST /v1/subscriptions/{name}/seek", ["OWN", "to=now", ""], [401, 401, 403, 403, 200, 200, 403, 403, 200, 200]),
    ("POST /v1/subscriptions/{name}/seek", ["roots", "to=now", ""], [401, 401, 403, 403, 403, 403, 403, 403, 403, 200]),
    ("DELETE /v1/subscriptions/{name}", ["OWN", "", ""], [401, 401, 404, 404, 204, 204, 404, 404, 204, 204]),
    ("DELETE /v1/subscriptions/{name}", ["roots", "", ""], [401, 401, 403, 403, 403, 403, 204, 404, 404, 404]),
];

fn header(name: &str) -> String {
    if name == "none" { "Accept: */*".into() } else { format!("Authorization: Bearer {name}-0123456789abcdef") }
}

#[test]
fn each_token_gets_its_status_from_each_route_and_learns_no_secret() {
    let lines = TOKENS[2..].iter().map(|(name, scopes)| format!("{name} {name}-0123456789abcdef {scopes}\n"));
    let scratch = Scratch::new();
    let broker = Broker::at_once(
        scratch.write("tokens", lines.collect::<String>()),
        &["--tokens=tokens", "--events", "-e", RULES],
    );
    let root = header("root");
    broker.ask("PUT /v1/subscriptions/roots?where=type != 'root-filter'", &[&root], "").expect(201, "");
    let events = r#"[{"type":"Secret","time":1,"word":"hush-hush"}, {"type":"Open","time":2}]"#;
    broker.ask("POST /v1/events", &[&root], events).expect(200, r#""accepted":2"#);
    let detection = broker.stream("type=Pair&from=start", &[&root]).next().unwrap()["seq"].to_string();

    let mut learnt = BTreeSet::new();
    for (operation, [parameter, query, body], statuses) in REQUESTS {
        for ((name, _), status) in TOKENS.iter().zip(statuses) {
            let parameter = parameter.replace("OWN", name).replace("SEQ", &detection);
            let path = operation.replace("{name}", &parameter).replace("{seq}", &parameter);
            let line = format!("{}?{query}", path.replace("{key}", "hush-hush"));
            let answer = broker.ask(&line, &[&header(name)], body);
            assert_eq!(answer.status, *status, "{name}: {line}: {answer:?}");
            for (secret, _) in SECRETS.iter().filter(|(secret, _)| answer.body.contains(secret)) {
                learnt.insert((*secret, *name));
            }
        }
    }
    let permitted = SECRETS.iter().flat_map(|(secret, names)| names.iter().map(move |name| (*secret, *name)));
    assert_eq!(learnt, permitted.collect());

    let description = broker.ask("GET /openapi.json", &[], "").json();
    let mut described = BTreeSet::new();
    for (path, operations) in description["paths"].as_object().unwrap() {
        let methods = operations.as_object().unwrap().keys().filter(|method| *method != "parameters");
        described.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    assert_eq!(described, REQUESTS.iter().map(|(operation, ..)| operation.to_string()).collect());
}
