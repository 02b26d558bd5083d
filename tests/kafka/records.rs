//! What records become, and those that become nothing.

use serde_json::{Value, json};

use crate::node::{SEEN, begin, column, numbered};

fn hex(bytes: &[u8]) -> Value {
    json!({"hex": bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()})
}

#[test]
fn the_key_the_headers_and_the_topic_are_fields_and_the_stamp_is_the_time() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", "rule Seen { match e: any emit kind: e.type, e.id, e.trace, e.value }");
    kafka.create("Placed", 1);
    kafka.create("Paid", 1);
    let placed = [
        json!({"time": 1_000_000, "key": "a\"1", "headers": {"trace-id": "t"}, "value": r#"{"id":"forged"}"#}),
        json!({"time": 3_000_000, "key": hex(&[0xff, 0]), "value": "21.5"}),
        json!({"time": 9_000_000, "value": "[{\"time\":4000,\"id\":4},\n {\"time\":5000,\"id\":5}]"}),
    ];
    kafka.produce("Placed", placed);
    kafka.produce("Paid", [json!({"time": 2_000_000, "key": "b", "value": "{\n  \"value\": 1\n}"})]);
    let address = kafka.address("Placed,Paid?until=end&key={id}&header.trace-id={trace}&topic={type}");
    let output = sandbox.run(&format!("cantab run rules.cep {address}"));
    assert_eq!(column(&output, "kind"), "Placed Paid Placed Placed Placed");
    assert_eq!(column(&output, "id"), "a\"1 b ff00 4 5");
    assert_eq!(column(&output, "trace"), "t null null null null");
    assert_eq!(column(&output, "value"), "null 1 21.5 null null");
    assert!(column(&output, "time").starts_with("1970-01-01T00:16:40Z 1970-01-01T00:33:20Z 1970-01-01T00:50:00Z"));
}

#[test]
fn lines_of_a_log_take_their_records_stamps() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", "input { format: logfmt } rule Seen { match any emit n }");
    kafka.create("lines", 1);
    kafka.produce("lines", [json!({"time": 60_000, "value": "n=1\nn=2\n"}), json!({"time": 120_000, "value": "n=3"})]);
    let output = sandbox.run(&format!("cantab run rules.cep {}", kafka.address("lines?until=end")));
    assert_eq!(column(&output, "time"), "1970-01-01T00:01:00Z 1970-01-01T00:01:00Z 1970-01-01T00:02:00Z");
}

#[test]
fn a_record_that_cannot_be_read_is_counted_and_named_and_blocks_nothing() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("faulty", 2);
    let framed = |value: &[u8]| json!({"value": hex(&[b"\0\0\0\0\x2a", value].concat())});
    let mut records = [
        json!({"key": "gone"}),
        numbered(1),
        json!({"value": "not json"}),
        json!({"value": r#"{"type":"A","n":"#}),
        numbered(2),
        framed(b"\x02\x06abc"),
        framed(br#"{"type":"A","n":3}"#),
        json!({"value": json!({"type": "A", "n": 0, "text": "x".repeat(3_000_000)}).to_string()}),
        json!({"value": hex(b"{\"type\":\"A\",\"n\":\"\xff\"}")}),
        json!({"value": ""}),
        numbered(4),
    ];
    records.iter_mut().for_each(|record| record["partition"] = 1.into());
    kafka.produce_with("faulty", records, json!({"max.request.size": 4_000_000}), "");
    let address = kafka.address("faulty?until=end&group=faulty");
    let mut run = sandbox.start(&format!("cantab run rules.cep {address} --rejects rejects.jsonl"));
    assert_eq!((run.wait(), &*column(&run.output(), "n")), (Some(3), "1 2 3 4"));
    assert!(run.stderr().contains("7 unparsed"));
    let rejects = std::fs::read_to_string(sandbox.path("rejects.jsonl")).unwrap();
    let causes: Vec<String> = rejects.lines().map(|line| column(line, "error")).collect();
    insta::assert_snapshot!(causes.join("\n"));
    assert_eq!(kafka.lag("faulty"), Some(0));
}

#[test]
fn all_four_compressions_are_read_and_written() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("packed", 1);
    let compressions = ["gzip", "snappy", "lz4", "zstd"];
    let mut outputs = String::new();
    for (index, name) in (0..).zip(compressions) {
        kafka.produce_with(
            "packed",
            (index * 100..(index + 1) * 100).map(numbered),
            json!({"compression.type": name}),
            "",
        );
        kafka.create(name, 1);
        outputs += &format!(" --to {}", kafka.address(&format!("{name}?compression={name}")));
    }
    let output = sandbox.run(&format!("cantab run rules.cep {}{outputs}", kafka.address("packed?until=end")));
    assert_eq!(column(&output, "n"), Vec::from_iter((0..400).map(|n| n.to_string())).join(" "));
    for name in compressions {
        assert_eq!(kafka.values(name), output);
        let stored = std::fs::metadata(crate::node::folder().join(format!("log/{name}-0/{:020}.log", 0))).unwrap();
        assert!(stored.len() < output.len() as u64 / 2, "{name}");
    }
}

#[test]
fn only_committed_transactions_are_read() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("atomic", 1);
    let settings = json!({"transactional.id": "atomic"});
    for (n, transaction) in
        [(1, "begin commit"), (2, "begin abort"), (3, "begin commit"), (4, "begin abort"), (5, "begin")]
    {
        kafka.produce_with("atomic", [numbered(n)], settings.clone(), transaction);
    }
    let output = sandbox.run(&format!("cantab run rules.cep {}", kafka.address("atomic?until=end")));
    assert_eq!(column(&output, "n"), "1 3");

    let live = sandbox.start(&format!("cantab run rules.cep {}", kafka.address("atomic?group=atomic")));
    live.await_stderr("listening on");
    kafka.produce_with("atomic", [], settings.clone(), "abort");
    kafka.produce_with("atomic", [numbered(6)], settings, "begin commit");
    live.await_output(r#""n":6"#);
    assert_eq!(column(&live.output(), "n"), "1 3 6");
    kafka.await_no_lag("atomic");
}
