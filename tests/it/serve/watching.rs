//! `cantab status`, `/readyz`, and SIGHUP.

use std::io::Write;
use std::net::UdpSocket;

use serde_json::Value;

use super::broker::{Broker, events, eventually};
use crate::support::Scratch;

const PAIR: &str = "rule Pair by id { match A -> B within 1m }";

fn input(broker: &Broker, start_of_name: &str) -> Value {
    let status = broker.ask("GET /v1/status", &[], "").json();
    let mut inputs = status["inputs"].as_array().unwrap().iter();
    inputs.find(|input| input["name"].as_str().unwrap().starts_with(start_of_name)).unwrap().clone()
}

#[test]
fn the_status_names_the_source_that_holds_the_clock_back() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["-e", PAIR, "--wait-for=york,leeds", "--source-field=site"]);
    let line =
        |site: &str, time: u64| format!("{{\"type\":\"A\",\"time\":{time},\"id\":{time},\"site\":\"{site}\"}}\n");
    broker.publish(line("york", 1) + &line("leeds", 2) + &line("york", 3) + &line("york", 4));
    let screen = scratch.run(&["status", "--server", &broker.address]).expect(0, &[]).stdout.clone();
    for part in ["leeds", "2 events held", "4 accepted", "http", "Pair"] {
        assert!(screen.contains(part), "no `{part}` in:\n{screen}");
    }
    let status = broker.ask("GET /v1/status", &[], "").json();
    assert!(status["hold"]["waiting_for"].as_str().unwrap().contains("leeds"), "{status}");
    assert!(broker.ask("GET /metrics", &[], "").body.contains(r#"source="leeds""#));
}

#[test]
fn it_is_not_ready_while_an_input_is_down() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["--from=in.jsonl"]);
    let is_ready = || broker.ask("GET /readyz", &[], "").status == 200;
    eventually(|| !is_ready());
    broker.ask("GET /healthz", &[], "").expect(200, "ok");
    assert_eq!(broker.metric(r#"input_up{input="in.jsonl"}"#), Some(0.0));
    assert!(scratch.run(&["status", "--server", &broker.address]).stdout.contains("in.jsonl is down: "));
    scratch.write("in.jsonl", events(1, "A"));
    eventually(is_ready);
    eventually(|| input(&broker, "in.jsonl")["events"] == 1);
}

#[test]
#[cfg(target_os = "linux")]
fn datagrams_that_the_system_dropped_are_counted() {
    const SENT: u64 = 4_000;
    let broker = Broker::start(&Scratch::new(), &["--syslog=0"]);
    let (address, socket) = (broker.process.address("syslog"), UdpSocket::bind("127.0.0.1:0").unwrap());
    broker.process.signal("STOP");
    let datagram = format!("<13>1 - host app - - - {}", "x".repeat(8_000));
    for _ in 0..SENT {
        socket.send_to(datagram.as_bytes(), &address).unwrap();
    }
    broker.process.signal("CONT");
    let count = |member: &str| input(&broker, "syslog")[member].as_u64().unwrap();
    eventually(|| count("dropped") > 0 && count("dropped") + count("events") == SENT);
}

#[test]
fn it_warns_of_a_type_and_a_field_that_never_come() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["-e", "rule Big { match Order(amuont > 5) -> Payed }"]);
    broker.publish(r#"{"type":"Order","time":1,"amount":9}"#.to_owned() + "\n" + &events(2, "Paid"));
    let screen = scratch.run(&["status", "--server", &broker.address]).stdout;
    assert!(screen.contains("amuont") && screen.contains("Payed"), "{screen}");
    broker.process.interrupt().expect(0, &["has not come so far", "amuont", "Payed"]);
}

#[test]
fn sighup_reads_the_tokens_again_and_keeps_deployed_rules() {
    let scratch = Scratch::new();
    let [old, new] = ["old-0123456789abcdef", "new-0123456789abcdef"];
    let bearer = |token: &str| format!("Authorization: Bearer {token}");
    scratch.write("tokens", format!("ops {old} subscribe admin")).write("r.cep", "# from the file");
    let broker = Broker::at_once(&scratch, &["r.cep", "--tokens=tokens"]);
    broker.ask("PUT /v1/rules", &[&bearer(old)], PAIR).expect(200, "");
    let mut stream = super::wire::Connection::new(&broker.address).stream("", &[&bearer(old)]);

    scratch.write("tokens", "ops short admin");
    broker.process.signal("HUP");
    broker.process.said("could not be read again");
    broker.ask("GET /v1/rules", &[&bearer(old)], "").expect(200, PAIR);

    scratch.write("tokens", format!("ops {new} subscribe admin"));
    broker.process.signal("HUP");
    broker.process.said("the tokens changed");
    broker.ask("GET /v1/rules", &[&bearer(old)], "").expect(401, "");
    broker.ask("GET /v1/rules", &[&bearer(new)], "").expect(200, PAIR);
    let ended = std::io::copy(&mut stream, &mut std::io::sink()).err().map(|error| error.kind());
    assert_ne!(ended, Some(std::io::ErrorKind::WouldBlock), "the old token's stream is still open");
}

#[test]
fn sighup_does_not_end_a_server_that_is_still_starting() {
    let scratch = Scratch::new();
    scratch.shell("mkfifo r.cep").expect(0, &[]);
    let process = scratch.spawn(&["serve", "r.cep", "--http=0", "--in-memory"]);
    // It opens once the server is reading it.
    let mut rules = std::fs::File::create(scratch.path("r.cep")).unwrap();
    process.signal("HUP");
    scratch.shell(&format!("echo '{PAIR}' > whole; mv whole r.cep")).expect(0, &[]);
    rules.write_all(PAIR.as_bytes()).unwrap();
    drop(rules);
    let broker = Broker { address: process.address("http"), process };
    broker.ask("GET /v1/rules", &[], "").expect(200, PAIR);
}
