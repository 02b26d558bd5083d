//! Sockets and followed files.

use std::fmt::Write as _;
use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream, UdpSocket};

use crate::support::{Running, Scratch, field_of};

const ECHO: &str = "rule Seen { match e: any  emit e.n }";

/// Returns once the other end has read it all.
fn send(address: &str, text: &str) {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

fn next(run: &Running, count: usize) -> String {
    (0..count).map(|_| field_of(&run.line(), "n")).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_file_a_pipe_and_a_socket_give_the_same_detections() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut events = String::new();
    for n in 0..20_000_u64 {
        let (kind, time) = (["A", "B", "C"][random.usize(..3)], 1_700_000_000_000 + n * 50 + random.u64(..10) * 100);
        writeln!(events, r#"{{"type":"{kind}","time":{time},"k":{},"n":{n}}}"#, random.u8(..20)).unwrap();
    }
    let scratch = Scratch::new();
    scratch.write("e", &events).write("r.cep", "rule R by k { match a: A -> B -> not C for 2s within 5s  emit a.n }");
    let file = scratch.run(&["run", "r.cep", "e"]);
    assert!(file.expect(0, &[]).stdout.lines().count() > 500);
    assert_eq!(scratch.shell("cat e | cantab run r.cep"), file);
    let run = scratch.spawn(&["run", "r.cep", "tcp://127.0.0.1:0", "--clock", "event"]);
    send(&run.address("tcp"), &events);
    assert_eq!(run.interrupt(), file);
}

#[test]
fn an_absence_rings_on_a_silent_stream() {
    let scratch = Scratch::new();
    let run =
        scratch.spawn(&["run", "-e", "rule R { match A -> not B for 200ms }", "tcp://127.0.0.1:0", "--lateness", "0"]);
    send(&run.address("tcp"), "{\"type\":\"A\",\"time\":100}");
    assert_eq!(field_of(&run.line(), "time"), "1970-01-01T00:01:40.200Z");
    run.interrupt().expect(0, &["1 record read", "1 detection"]);
}

#[test]
fn many_senders_at_once_keep_their_lines_apart() {
    let scratch = Scratch::new();
    let run = scratch.spawn(&["run", "-e", ECHO, "tcp://127.0.0.1:0", "udp://127.0.0.1:0", "--lateness", "0"]);
    let (tcp, udp) = (run.address("tcp"), run.address("udp"));
    let mut senders: Vec<TcpStream> = (0..40).map(|_| TcpStream::connect(&tcp).unwrap()).collect();
    senders.iter_mut().for_each(|sender| sender.write_all(b"{\"n\":").unwrap());
    senders.iter_mut().enumerate().for_each(|(n, sender)| writeln!(sender, "{n}}}").unwrap());
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"{\"n\":40}", udp).unwrap();
    let mut seen: Vec<u32> = next(&run, 41).split(' ').map(|n| n.parse().unwrap()).collect();
    seen.sort_unstable();
    assert_eq!(seen, (0..=40).collect::<Vec<_>>());
    send(&tcp, "{\"time\":\"2200-01-01\"}\n");
    run.interrupt().expect(3, &["past --max-ahead 1h", "42 records read: 1 unparsed, 0 late"]);
}

/// Syslog from the hosts `first second third fourth last`, among datagrams that would forge others or spoil the rest.
pub fn troublesome_datagrams() -> Vec<Vec<u8>> {
    let message = |host: &str| format!("<13>1 - {host} app - - - text");
    let utf16: Vec<u8> = format!("\u{feff}{}", message("first")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut datagrams = vec![utf16, b"\xff\xfe".into(), b"PK\x03\x04".into(), b"999 <".into()];
    datagrams.push(format!("{}\n{}", message("second"), message("forged")).into());
    datagrams.push(format!("{}\r\n{}\n", message("third"), message("forged")).into());
    datagrams.push(format!("{} {}", message("fourth").len(), message("fourth")).into());
    datagrams.push(message("last").into());
    datagrams
}

#[test]
fn a_datagram_changes_no_other() {
    let json = ["{\n  \"n\": 1\n}", "[", "{\"n\":", "[{\"n\":2},\n{\"n\":3}]", "{\"n\":4}\n{\"n\":5}"];
    let cases = [
        ("syslog", troublesome_datagrams(), "first second third fourth last"),
        ("jsonl", json.map(Vec::from).into(), "1 2 3 4 5"),
        ("csv", ["n\n1", "\"2", "2\n3", "4", "5"].map(Vec::from).into(), "1 2 3 4 5"),
    ];
    for (format, datagrams, wanted) in cases {
        let rule = "rule R { match e: any  emit n: e.n ?? e.host }";
        let run = Scratch::new().spawn(&["run", "-e", rule, "udp://127.0.0.1:0", "--lateness=0", "--format", format]);
        let (address, socket) = (run.address("udp"), UdpSocket::bind("127.0.0.1:0").unwrap());
        for datagram in datagrams {
            socket.send_to(&datagram, &address).unwrap();
        }
        assert_eq!(next(&run, 5), wanted, "{format}");
    }
}

#[test]
fn a_web_page_cannot_feed_a_socket() {
    let rule = "rule R { match e: any  emit n: e.message }";
    let scratch = Scratch::new();
    let run = scratch.spawn(&["run", "-e", rule, "tcp://127.0.0.1:0", "--lateness=0", "--format=lines"]);
    let address = run.address("tcp");
    for start in ["POST /".into(), "patch /x".into(), format!("POST /{}", "x".repeat(20_000))] {
        let mut browser = TcpStream::connect(&address).unwrap();
        browser.set_nodelay(true).unwrap();
        // It may be closed before all is sent.
        _ = [&start[..2], &start[2..], " HTTP/1.1\r\nHost: localhost\r\n\r\nforged\n"]
            .iter()
            .try_for_each(|piece| browser.write_all(piece.as_bytes()));
        run.said("an HTTP request");
    }
    send(&address, "GET /index.html 200\n");
    assert_eq!(next(&run, 1), "GET /index.html 200");
}

#[test]
fn syslog_comes_in_either_framing() {
    let rules = "input { format: syslog } rule R { match e: any  emit n: e.message }";
    let scratch = Scratch::new();
    let run = scratch.spawn(&["run", "-e", rules, "tcp://127.0.0.1:0", "--lateness", "0"]);
    let address = run.address("tcp");
    send(&address, "<13>app: one\n");
    send(&address, "12 <13>app: t\no14 <13>app: three");
    assert_eq!(next(&run, 3), "one t\no three");
}

#[test]
fn a_followed_file_survives_half_lines_rotation_and_truncation() {
    let scratch = Scratch::new();
    scratch.write("e.csv", "n\na\nb");
    let run = scratch.spawn(&["run", "-e", ECHO, "e.csv", "--follow", "--lateness", "0"]);
    assert_eq!(next(&run, 1), "a");
    scratch.append("e.csv", "c\n");
    assert_eq!(next(&run, 1), "bc");
    fs::rename(scratch.path("e.csv"), scratch.path("e.csv.1")).unwrap();
    scratch.append("e.csv.1", "old\nlast");
    scratch.write("e.csv", "x,n\n1,new\n");
    assert_eq!(next(&run, 3), "old last new");
    scratch.write("e.csv", "n,x\nrewritten and longer,2\n");
    assert_eq!(next(&run, 1), "rewritten and longer");
    assert_eq!(run.interrupt().expect(0, &["6 records read"]).stdout, "");
}

#[test]
fn the_backlogs_of_followed_files_are_merged() {
    let backlog = |first: u64| -> String {
        (0..3_000).map(|at| format!("{{\"time\":{},\"pad\":\"{:200}\"}}\n", first + 2 * at, "")).collect()
    };
    let scratch = Scratch::new();
    scratch.write("a", backlog(0)).write("b", backlog(1));
    let run = scratch.spawn(&["run", "-e", "rule R { match any{6000} }", "a", "b", "--follow"]);
    assert_eq!(field_of(&run.line(), "time"), "1970-01-01T01:39:59Z");
    run.interrupt().expect(0, &["0 late"]);
}

#[test]
fn following_from_the_end_still_knows_the_columns() {
    for old_rows in [1, 100_000] {
        let scratch = Scratch::new();
        scratch.write("e.csv", format!("x,n\n{}", "1,old\n".repeat(old_rows)));
        // Inputs are opened in order, so the socket's announcement shows that the file's end has been found.
        let run =
            scratch.spawn(&["run", "-e", ECHO, "e.csv", "udp://127.0.0.1:0", "-f", "--from-end", "--lateness", "0"]);
        run.address("udp");
        scratch.append("e.csv", "2,new\n");
        assert_eq!(next(&run, 1), "new");
    }
}

#[test]
fn a_pipe_prints_as_it_goes_and_sums_up_at_ctrl_c() {
    let scratch = Scratch::new();
    let mut run = scratch.spawn(&["run", "-e", ECHO]);
    run.send("{\"time\":1,\"n\":1}\n{\"time\":5,\"n\":2}\n");
    assert_eq!(next(&run, 1), "1");
    assert_eq!(run.interrupt().expect(0, &["2 records read"]).column("n"), "2");
}

#[test]
fn a_syslog_stamp_with_no_zone_is_local_only_when_the_input_is_live() {
    const LOCAL: &str = "2024-03-25T05:05:09Z";
    const UTC: &str = "2024-03-25T14:05:09Z";
    for (line, flags, time) in [
        ("Mar 25 14:05:09 gate sshd: hello", &["--follow"][..], LOCAL),
        ("2024-03-25T14:05:09 gate sshd: hello", &["--follow"], LOCAL),
        ("2024-03-25T14:05:09Z gate sshd: hello", &["--follow"], UTC),
        ("Mar 25 14:05:09 gate sshd: hello", &["--follow", "--timezone=UTC"], UTC),
        ("Mar 25 14:05:09 gate sshd: hello", &[], UTC),
        (r#"{"time":"2024-03-25 14:05:09"}"#, &["--follow"], UTC),
    ] {
        let scratch = Scratch::new();
        scratch.write("auth.log", format!("{line}\n"));
        let mut command = scratch.command(&["run", "-e", ECHO, "auth.log", "--year=2024"]);
        let run = Running::start(command.args(flags).env("TZ", "Asia/Tokyo"));
        assert_eq!(field_of(&run.line(), "time"), time, "{line} {flags:?}");
        let ran = if flags.is_empty() { run.finish() } else { run.interrupt() };
        assert_eq!(ran.stderr.matches("this machine's, Asia/Tokyo").count(), usize::from(time == LOCAL), "{line}");
    }
}
