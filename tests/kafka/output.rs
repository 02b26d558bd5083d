//! The records that detections become.

use serde_json::{Value, json};

use crate::node::{begin, column};
use crate::sandbox::eventually;

#[test]
fn a_key_goes_to_the_partition_that_the_java_client_chooses() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", "rule Seen { match A emit order }");
    let orders = [json!(7), json!("a b"), json!("é"), json!(1.5), json!("A-1001"), json!("A-1002"), Value::Null];
    sandbox.write(
        "events.jsonl",
        orders.map(|order| format!("{}\n", json!({"type": "A", "time": 1, "order": order}))).concat(),
    );
    kafka.create("keyed", 7);
    kafka.create("keyed-by-java", 7);
    sandbox.run(&format!(
        "cantab run rules.cep events.jsonl --to {}",
        kafka.address("keyed?key={order}&header.rule={type}")
    ));
    let mut records = kafka.consume("keyed");
    assert!(records.iter().all(|record| record["headers"] == json!({"rule": "Seen"})));
    assert_eq!(records.extract_if(.., |record| record["key"].is_null()).count(), 1);
    kafka.produce("keyed-by-java", records.iter().map(|record| json!({"key": record["key"], "value": "{}"})));
    let places = |records: Vec<Value>| {
        let mut places: Vec<_> =
            records.iter().map(|it| format!("{} {}", it["key"].as_str().unwrap(), it["partition"])).collect();
        places.sort_unstable();
        places
    };
    let own = places(records);
    assert!(own[0].starts_with("1.5 ") && own[1].starts_with("7 ") && own[4].starts_with("a b "), "{own:?}");
    assert_eq!(own, places(kafka.consume("keyed-by-java")));
}

#[test]
fn a_detection_that_kafka_refuses_is_set_aside_and_the_others_arrive_once() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", "rule Seen { match A emit n, text }");
    let event = |n: usize| {
        let length = [(20, 30_000), (21, 30_000), (50, 1_020_000)].iter().find(|(at, _)| *at == n).map_or(1, |it| it.1);
        format!("{}\n", json!({"type": "A", "time": 1, "n": n, "text": "x".repeat(length)}))
    };
    sandbox.write("events.jsonl", (0..400).map(event).collect::<String>());
    let expected = Vec::from_iter((0..400).filter(|n| ![20, 21, 50].contains(n)).map(|n| n.to_string())).join(" ");
    for topic in ["small-run", "small-serve"] {
        kafka.create_with(topic, 1, json!({"max.message.bytes": 20_000}));
    }
    let mut run = sandbox.start(&format!("cantab run rules.cep events.jsonl --to {}", kafka.address("small-run")));
    assert_eq!(run.wait(), Some(1));
    assert!(
        run.stderr().contains("event 21 is not sent: Kafka refuses its 30")
            && run.stderr().contains("could not take 3")
    );
    assert_eq!(column(&kafka.values("small-run"), "n"), expected);

    let to = kafka.address("small-serve");
    let server =
        sandbox.start(&format!("cantab serve rules.cep --data data --http 127.0.0.1:0 --from events.jsonl --to {to}"));
    let found =
        eventually("the last", || Some(kafka.values("small-serve")).filter(|found| found.contains(r#""n":399"#)));
    assert_eq!((column(&found, "n"), server.stderr().matches("is not sent").count()), (expected, 3));
}
