//! Runs the example of docs/kafka.md.

use serde_json::json;

use crate::node::begin;
use crate::page::{blocks, replay};
use crate::support::{ROOT, Scratch};

#[test]
fn the_example_in_the_manual_is_true() {
    let (_turn, mut kafka) = begin();
    let page =
        std::fs::read_to_string(format!("{ROOT}/docs/kafka.md")).unwrap().replace("localhost:9092", &kafka.plain);
    let scratch = Scratch::new();
    kafka.create("alerts", 1);
    for block in blocks(&page) {
        if let Some(name) = block.file_name() {
            scratch.write(name, block.text());
        } else if let Some(topic) = block.info.iter().find_map(|word| word.strip_prefix("topic=")) {
            kafka.create(topic, 3);
            kafka.produce(topic, block.lines.iter().map(|line| json!({"value": line})));
        } else if block.info == ["console", "kafka"] {
            assert_eq!(replay(&block.lines, |line| scratch.shell(line)), [""; 0]);
        }
    }
    assert_eq!(kafka.consume("alerts")[0]["key"], "8");
}
