//! Framing, rotation and senders' addresses, on sockets, pipes and followed files.

use std::fs;
use std::io::Write;
use std::net::{TcpStream, UdpSocket};

use crate::support::{Running, Scratch, field_of};

const ECHO: &str = "rule Seen { match any  emit n }";
const AT_ONCE: [&str; 3] = ["--lateness=0s", "--late=use", "--quiet"];

fn start(scratch: &Scratch, arguments: &[&str]) -> Running {
    scratch.spawn(&[&["run"], arguments, &AT_ONCE].concat())
}

fn next(run: &Running, count: usize) -> String {
    (0..count).map(|_| field_of(&run.line(), "n")).collect::<Vec<_>>().join(" ")
}

#[test]
fn json_is_split_with_no_line_ends() {
    for format in ["--format=json", "--format=jsonl"] {
        let run = start(&Scratch::new(), &["-e", ECHO, "tcp://127.0.0.1:0", format]);
        let mut sender = TcpStream::connect(run.address("tcp")).unwrap();
        sender.write_all(br#"{"n":1}"#).unwrap();
        assert_eq!(next(&run, 1), "1");
        sender.write_all(br#"{"n":"}{"}{"n":3}{"n""#).unwrap();
        assert_eq!(next(&run, 2), "}{ 3");
    }
}

#[test]
fn a_syslog_connection_may_change_its_framing() {
    let rules = "rule Seen { match any  emit n: message }";
    let run = start(&Scratch::new(), &["-e", rules, "tcp://127.0.0.1:0", "--format=syslog"]);
    let mut sender = TcpStream::connect(run.address("tcp")).unwrap();
    for (frame, message) in [("<13>a: 1\0", "1"), ("10 <13>a: 2\nx", "2\nx"), ("<13>a: 3\n", "3"), ("8 <13>a: 4", "4")]
    {
        sender.write_all(frame.as_bytes()).unwrap();
        assert_eq!(next(&run, 1), message);
    }
}

#[test]
fn a_record_is_given_its_sender_s_address_whatever_it_claims() {
    let rules = "input { sender: n }  rule Seen { match any  emit n }";
    let run = start(&Scratch::new(), &["-e", rules, "tcp://127.0.0.1:0", "udp://127.0.0.1:0"]);
    let (tcp, udp) = (run.address("tcp"), run.address("udp"));
    TcpStream::connect(tcp).unwrap().write_all(b"{\"n\":\"192.0.2.1\"}\n").unwrap();
    assert_eq!(next(&run, 1), "127.0.0.1");
    let senders = ["127.0.0.2", "127.0.0.2", "127.0.0.3", "127.0.0.2"];
    for address in senders {
        UdpSocket::bind((address, 0)).unwrap().send_to(b"{}", &udp).unwrap();
    }
    assert_eq!(next(&run, 4), senders.join(" "));
}

#[test]
fn a_pause_ends_a_record_of_several_lines() {
    let scratch = Scratch::new();
    scratch.write("r.cep", r"input { starts: '^\S', line: '(?s)(?<n>.*)' }".to_owned() + ECHO).write("e.txt", "");
    let text = "a\n b\nc\n d\n";
    let socket = start(&scratch, &["r.cep", "tcp://127.0.0.1:0"]);
    let mut sender = TcpStream::connect(socket.address("tcp")).unwrap();
    sender.write_all(text.as_bytes()).unwrap();
    let mut pipe = start(&scratch, &["r.cep", "--clock=live"]);
    pipe.send(text);
    let followed = start(&scratch, &["r.cep", "e.txt", "--follow", "--state=s"]);
    scratch.append("e.txt", text);
    for run in [&socket, &pipe, &followed] {
        assert_eq!(next(run, 2), "a\n b c\n d");
    }
    followed.interrupt();
    scratch.append("e.txt", "e\n");
    assert_eq!(next(&start(&scratch, &["r.cep", "e.txt", "--follow", "--state=s"]), 1), "e");
}

#[test]
fn lines_written_to_the_old_file_after_a_rotation_are_read_once() {
    let scratch = Scratch::new();
    scratch.write("e.csv", "n\n1\n");
    let follow = || start(&scratch, &["-e", ECHO, "e.csv", "--follow", "--state=s"]);
    let run = follow();
    assert_eq!(next(&run, 1), "1");
    fs::rename(scratch.path("e.csv"), scratch.path("e.1.csv")).unwrap();
    scratch.write("e.csv", "m,n\n0,2\n");
    assert_eq!(next(&run, 1), "2");
    scratch.append("e.1.csv", "3\n");
    assert_eq!(next(&run, 1), "3");
    assert_eq!(run.interrupt().stdout, "");
    scratch.append("e.csv", "0,4\n");
    let run = follow();
    assert_eq!(next(&run, 1), "4");
    assert_eq!(run.interrupt().stdout, "");
}

#[test]
fn the_format_and_the_columns_outlast_a_truncation() {
    let zeros = "\0".repeat(300_000);
    let rules = "rule Seen { match any  emit n: n ?? message }";
    for (name, first, second) in [
        ("e.csv", "m,n\n0,1\n", "0,2\n"),
        ("e.log", "#Fields: m n\n0 1\n", "0 2\n"),
        ("e.log", "Mar 25 10:00:00 h a: 1\n", "Mar 25 10:00:01 h 2\n"),
    ] {
        let scratch = Scratch::new();
        let run = start(scratch.write(name, first), &["-e", rules, name, "--follow"]);
        assert_eq!(next(&run, 1), "1", "{first}");
        scratch.write(name, zeros.clone() + second);
        assert_eq!(next(&run, 1), "2", "{first}");
    }
}

#[test]
fn the_rotations_of_a_followed_log_are_read_once() {
    let scratch = Scratch::new();
    scratch.write("logs/e.jsonl.1", "{\"time\":1,\"n\":1}\n").write("logs/e.jsonl", "{\"time\":2,\"n\":2}\n");
    let run = start(&scratch, &["-e", ECHO, "logs", "--follow"]);
    assert_eq!(next(&run, 2), "1 2");
    fs::rename(scratch.path("logs/e.jsonl"), scratch.path("logs/e.jsonl.1")).unwrap();
    scratch.write("logs/e.jsonl", "{\"time\":3,\"n\":3}\n");
    assert_eq!(next(&run, 1), "3");
    assert_eq!(run.interrupt().stdout, "");
}

#[test]
fn a_log_that_is_only_named_like_a_rotation_is_still_followed() {
    let scratch = Scratch::new();
    let names = ["web.log", "web.1.log", "web-1.log"];
    for name in names {
        scratch.write(name, "{\"n\":0}\n");
    }
    let run = start(&scratch, &["-e", ECHO, "web*.log", "--follow"]);
    assert_eq!(next(&run, 3), "0 0 0");
    for name in names {
        scratch.append(name, format!("{{\"n\":\"{name}\"}}\n"));
        assert_eq!(next(&run, 1), name);
    }
}

#[test]
fn following_from_the_end_finds_the_latest_columns() {
    let scratch = Scratch::new();
    scratch.write("e.log", format!("#Fields: n m\n{}#Fields: m n\n", "a b\n".repeat(100_000)));
    let run = start(&scratch, &["-e", ECHO, "e.log", "tcp://127.0.0.1:0", "--follow", "--from-end"]);
    run.address("tcp");
    scratch.append("e.log", "d c\n");
    assert_eq!(next(&run, 1), "c");
}
