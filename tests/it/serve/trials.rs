use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::broker::{Broker, column, events, eventually};
use super::wire::{Answer, Connection};
use crate::support::{ROOT, Scratch};

const PAIR: &str = "rule Pair by id { match A -> B within 1m }";

/// On a busy machine any trial can run out of time, or find that the one before it still holds its place.
pub fn try_it(broker: &Broker, trial: &Value) -> Answer {
    let mut answers = (0..30).map(|_| broker.ask("POST /v1/trials", &[], trial.to_string()));
    answers
        .find(|answer| answer.status != 503 && !answer.body.contains("limit of 5 seconds"))
        .expect("an answer in time")
}

/// Its last event completes more matches than could ever be counted.
#[cfg(target_os = "linux")]
fn endless() -> Value {
    let rules = "rule Every { match A{12} -> B within 1h select any report all }";
    json!({"rules": rules, "events": events(1, &("A ".repeat(300) + "B"))})
}

/// How many the server has started and not yet waited for.
#[cfg(target_os = "linux")]
fn processes(broker: &Broker) -> usize {
    let parent = format!("PPid:\t{}\n", broker.process.id());
    let statuses = fs::read_dir("/proc").unwrap().flatten().flat_map(|it| fs::read_to_string(it.path().join("status")));
    statuses.filter(|status| status.contains(&parent)).count()
}

#[test]
fn a_trial_detects_what_run_does_and_leaves_the_running_rules_alone() {
    let scratch = Scratch::new();
    let examples = Path::new(ROOT).join("examples");
    let broker = Broker::at_once(&scratch, &["-e", PAIR]);
    for sample in ["ssh/ssh.log", "orders/orders.jsonl", "market/market.csv", "office/office.jsonl"] {
        let paths = [examples.join(sample).with_extension("cep"), examples.join(sample)];
        let [rules, events] = paths.each_ref().map(|path| fs::read_to_string(path).unwrap());
        let answer = try_it(&broker, &json!({"rules": rules, "events": events})).expect(200, "<svg").json();
        let ran = scratch.run(&["run", paths[0].to_str().unwrap(), paths[1].to_str().unwrap()]).stdout;
        let ran: Vec<Value> = ran.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let tried = answer["detections"].as_array().unwrap().iter().map(|found| &found["event"]);
        assert!(!ran.is_empty() && tried.eq(&ran), "{sample}: {answer}");
    }
    assert_eq!(broker.ask("GET /v1/rules", &[], "").body, PAIR);
    assert!(broker.history("").is_empty());
}

#[test]
fn a_sample_needs_no_format_named() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let table = "type,time,id\nB,2,7\nA,1,7\n";
    let array = r#"[{"type":"A","time":1,"id":7}, {"type":"B","time":2,"id":7}]"#;
    let declared = format!("event A where app == 'a' event B where app == 'b' {}", PAIR.replace("id", "host"));
    let syslog = "Mar 10 08:55:02 7 a: one\nMar 10 08:55:03 7 b: two";
    let samples = [table, &table.replace(',', "\t"), &table.replace(',', ";"), array, &array.replace(' ', "\n")];
    for (rules, sample) in samples.map(|sample| (PAIR, sample)).into_iter().chain([(&*declared, syslog)]) {
        try_it(&broker, &json!({"rules": rules, "events": sample})).expect(200, r#"{"key":"7","event":{"type":"Pair""#);
    }
    try_it(&broker, &json!({"rules": PAIR, "events": table, "format": "jsonl"})).expect(200, r#""detections":[]"#);
}

#[test]
fn one_rule_and_key_are_explained_and_their_text_is_escaped() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let rules = format!("{PAIR} rule Odd by id {{ match A(id != '<i>') -> C }}");
    let trial = json!({"rules": rules, "events": events(1, r#"A:"<u>" A:2"#), "rule": "Odd", "key": "<u>"});
    let answer = try_it(&broker, &trial).expect(200, r#""rule":"Odd""#).json();
    let [automaton, explanation] = ["automaton", "explanation"].map(|part| answer[part].as_str().unwrap());
    assert!(automaton.contains("&lt;i&gt;") && !automaton.contains("<i>"));
    assert!(explanation.contains("id=&lt;u&gt;") && !explanation.contains("<u>") && !explanation.contains("id=2"));
    assert_eq!(answer["rules"][1]["attempts"], 2);
    try_it(&broker, &json!({"rules": PAIR, "rule": "Gone"})).expect(200, r#""rule":"Pair""#);
    try_it(&broker, &json!({"rules": ""})).expect(200, r#""rules":[]"#);
}

#[test]
fn faults_in_the_rules_the_sample_and_the_request_are_named() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let answer = try_it(&broker, &json!({"rules": "\nrule R { match A(lenn(x) > 1) }"})).expect(400, "did you mean");
    let place = ["line", "column", "length"].map(|part| answer.json()["diagnostics"][0][part].clone());
    assert_eq!(place, [2, 18, 4]);
    let answer = try_it(&broker, &json!({"rules": PAIR, "events": events(1, "A Bb") + "{oops"}));
    assert_eq!(answer.expect(200, "no event of type `B`").json()["problems"][0]["line"], 3);
    try_it(&broker, &json!({"rules": PAIR, "events": "PK\u{3}\u{4}"})).expect(200, "zip archive");
    try_it(&broker, &json!({"rules": PAIR, "events": "type,when\nA,x"})).expect(200, "`input` block");
    try_it(&broker, &json!({"events": ""})).expect(400, "needs `rules`");
    try_it(&broker, &json!({"rules": PAIR, "format": "xml"})).expect(400, "`format` must be");
    broker.ask("POST /v1/trials", &[], PAIR).expect(400, "one JSON object");
    broker.ask("POST /v1/trials", &["Content-Length: 5000000"], "").expect(413, "4 MiB");
}

#[test]
fn detections_past_the_limit_are_counted() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let trial = json!({"rules": "rule Each { match A }", "events": events(1, &["A"; 1005].join(" "))});
    let answer = try_it(&broker, &trial).expect(200, r#""more_detections":5"#).json();
    assert_eq!(answer["detections"].as_array().unwrap().len(), 1000);
}

#[test]
#[cfg(target_os = "linux")]
fn a_trial_is_stopped_when_its_time_is_up_or_its_client_goes() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-trials=1", "-e", PAIR]);
    // On a busy machine a trial can be over before the next request comes, so each part is tried until it is not.
    let start = || {
        eventually(|| processes(&broker) == 0);
        let mut client = Connection::new(&broker.address);
        client.send("POST /v1/trials", &[], endless().to_string().as_bytes());
        eventually(|| processes(&broker) == 1 || client.has_answer());
        client
    };
    let quick = || broker.ask("POST /v1/trials", &[], json!({"rules": PAIR}).to_string());
    let refused_beside = |mut client: Connection| {
        let answer = quick();
        broker.publish(events(1, "A:1") + &events(1, "B:1"));
        let has_timed_out = client.answer().body.contains("limit of 5 seconds");
        has_timed_out && answer.status == 503 && answer.body.contains("--max-trials")
    };
    eventually(|| refused_beside(start()));
    assert_eq!(column(&broker.history("type=Pair")[..1], "id"), "1");

    eventually(|| {
        let was_running = !start().has_answer();
        was_running && quick().status == 200
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_trial_is_stopped_at_the_limits_on_memory_and_on_its_answer() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let sample = |kinds: &str| events(1, kinds).replace("\"id\":0", &format!("\"id\":\"{}\"", "x".repeat(900_000)));
    let wide = "rule Wide { match a: A{2} within 1m select any report all emit ids: list(a.id) }";
    try_it(&broker, &json!({"rules": wide, "events": sample("A A A A")})).expect(422, "8 MiB on its answer");
    let hoarders: String = (0..1500).map(|n| format!("rule R{n} {{ match a: A -> B emit a.id }}\n")).collect();
    try_it(&broker, &json!({"rules": hoarders, "events": sample("A")})).expect(422, "1 GiB of memory");
    try_it(&broker, &json!({"rules": PAIR})).expect(200, "Pair");
}

#[test]
fn trials_need_a_scope_and_can_be_turned_off() {
    let tokens = "in in-0123456789abcdef publish\nout out-0123456789abcdef subscribe=A";
    let broker = Broker::at_once(Scratch::new().write("tokens", tokens), &["--tokens=tokens"]);
    let trial = json!({"rules": PAIR});
    let with = |name| {
        broker.ask("POST /v1/trials", &[&format!("Authorization: Bearer {name}-0123456789abcdef")], trial.to_string())
    };
    try_it(&broker, &trial).expect(401, "token");
    with("in").expect(403, "`subscribe` or `admin`");
    with("out").expect(200, "Pair");
    try_it(&Broker::at_once(&Scratch::new(), &["--max-trials=0"]), &trial).expect(403, "--max-trials 0");
}
