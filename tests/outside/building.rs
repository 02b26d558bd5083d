//! Runs the clients of the page "Building on the broker", and holds the server to its OpenAPI description.

use std::process::Command;

use crate::broker::{Broker, events, lasting_address};
use crate::page::{blocks, replay};
use crate::support::{Running, Scratch};

const PAGE: &str = include_str!("../../docs/building.md");

fn with_files_of_page() -> Scratch {
    let scratch = Scratch::new();
    for block in blocks(PAGE) {
        if let Some(name) = block.file_name() {
            scratch.write(name, block.text());
        }
    }
    scratch
}

#[test]
fn the_page_s_clients_are_clean_and_do_as_it_says() {
    let scratch = with_files_of_page();
    let checked = scratch.shell("ruff check --no-cache . && mypy --strict .");
    assert_eq!(checked.code, 0, "{checked:?}");
    let broker = Broker::start(&scratch, &["--allow-webhook=127.0.0.1"]);
    let shell =
        |line: &str| scratch.shell(&format!("export CANTAB_SERVER=http://{} no_proxy='*'; {line}", broker.address));
    for block in blocks(PAGE).iter().filter(|block| block.file_name().is_none()) {
        let failures = replay(&block.lines, shell);
        assert!(failures.is_empty(), "{}", failures.join("\n"));
    }
}

#[test]
fn its_stream_comes_through_a_crash_of_the_broker() {
    let (scratch, address) = (with_files_of_page(), lasting_address());
    let start = || Broker::start(&scratch, &["--data=data", "--http", &address]);
    let broker = start();
    let mut command = Command::new("python3");
    command.args(["stream.py", "2"]).env("CANTAB_SERVER", format!("http://{address}")).env("no_proxy", "*");
    let client = Running::start(command.current_dir(scratch.path("")));
    broker.publish(r#"{"type":"Order","order":1}"#);
    assert_eq!(client.line(), "Order 1");
    drop(broker);
    let broker = start();
    broker.publish(r#"{"type":"Order","order":2}"#);
    assert_eq!(client.line(), "Order 2");
}

/// No schema can say which conditions are valid, so only the answers are checked. No webhook is allowed.
#[test]
fn generated_requests_get_the_answers_that_are_described() {
    let scratch = Scratch::new();
    let broker = Broker::start(&scratch, &["-e", "table T by id { from A }  rule R { match A }"]);
    broker.ask("PUT /v1/subscriptions/jobs?order_by=id&max_deliveries=2", &[], "").expect(201, "");
    broker.publish(events(1, "A:1 A:2"));
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    // Without `timeout`, a stream that the hooks have missed would hang the test.
    let command = "no_proxy='*' PYTHONPATH=. SCHEMATHESIS_HOOKS=hooks timeout 300 schemathesis run";
    let ran = scratch
        .write("hooks.py", include_str!("schemathesis_hooks.py"))
        .shell(&format!("{command} http://{}/openapi.json --seed 1 -n 20 -c {checks}", broker.address));
    assert_eq!(ran.code, 0, "{}", ran.stdout);
}
