//! Bytes to events on one thread: `cargo bench --features _bench --bench decode`.
//!
//! Compare the rows of one group: CSV with JSON Lines, and fifty declarations with five.

use cantab::internals::Decoding;
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput, criterion_group, criterion_main};
use fastrand::Rng;

const RECORDS: usize = 50_000;
const RULE: &str = "rule Login by user { match LoginFailed{3} -> LoginOk within 1m }";

struct Login {
    kind: &'static str,
    millis: u64,
    user: String,
    ip: String,
    latency: u16,
}

impl Login {
    fn clock(&self) -> String {
        format!("10:{:02}:{:02}", self.millis / 60_000 % 60, self.millis / 1_000 % 60)
    }
}

/// The same records every time, one a line.
fn records(spell: impl Fn(&Login) -> String) -> String {
    let mut random = Rng::with_seed(1);
    let logins = (0..RECORDS as u64).map(|at| Login {
        kind: ["LoginOk", "LoginFailed", "Logout", "PageView"][random.usize(..4)],
        millis: 1_700_000_000_000 + 2 * at,
        user: format!("user{:05}", random.u16(..10_000)),
        ip: format!("10.{}.{}.{}", random.u8(..), random.u8(..), random.u8(..)),
        latency: random.u16(..1_000),
    });
    logins.map(|login| spell(&login) + "\n").collect()
}

fn measure(group: &mut BenchmarkGroup<'_, WallTime>, name: &str, rules: &str, without: &str, text: &str) {
    let mut decoding = Decoding::new(rules, without);
    assert_eq!(decoding.count(text.as_bytes()), RECORDS, "{name}");
    group.throughput(Throughput::Elements(RECORDS as u64));
    group.bench_function(name, |bencher| bencher.iter(|| decoding.count(text.as_bytes())));
}

fn formats(criterion: &mut Criterion) {
    let json = |time: String, Login { kind, user, ip, latency, .. }: &Login| {
        format!(
            r#"{{"type":"{kind}","time":{time},"user":"{user}","ip":"{ip}","country":"GB","agent":"Firefox/128.0","latency_ms":{latency}}}"#
        )
    };
    let flat = records(|login| json(login.millis.to_string(), login));
    let stamped = records(|login| json(format!("\"2024-03-25T{}.250Z\"", login.clock()), login));
    let nested = records(|Login { kind, millis, user, ip, .. }| {
        format!(
            r#"{{"time":{millis},"type":"{kind}","source":{{"ip":"{ip}","trusted":false}},"user":{{"name":"{user}","roles":["a"]}}}}"#
        )
    });
    let row = |Login { kind, millis, user, ip, latency }: &Login| {
        format!("{kind},{millis},{user},{ip},GB,Firefox/128.0,{latency}")
    };
    let table = |rows: String| format!("type,time,user,ip,country,agent,latency_ms\n{rows}");
    let quoted = table(records(|login| format!("\"{}\"", row(login).replace(',', "\",\""))));
    let with = |format: &str| format!("input {{ format: {format} }} {RULE}");

    let group = &mut criterion.benchmark_group("format");
    measure(group, "jsonl", RULE, "", &flat);
    measure(group, "jsonl without key prediction", RULE, "key-prediction", &flat);
    measure(group, "jsonl with RFC 3339", RULE, "", &stamped);
    measure(group, "jsonl nested", &RULE.replace("user", "user.name"), "", &nested);
    measure(group, "json array", &with("json"), "", &format!("[{}", flat.replace('\n', ",\n")));
    measure(group, "csv", &with("csv"), "", &table(records(row)));
    measure(group, "csv quoted", &with("csv"), "", &quoted);
}

fn declarations(criterion: &mut Criterion) {
    // A quarter of the lines fit the last declaration, and no line fits another.
    let log = records(|login @ Login { kind, user, ip, latency, .. }| {
        format!("Mar 25 {} web-1 sshd[{latency}]: {kind} for {user} from {ip} port {latency} ssh2", login.clock())
    });
    let group = &mut criterion.benchmark_group("declarations");
    for (style, test) in [
        ("anchored", r"matches '^WORD for (?<user>\S+) from (?<ip>\S+) port'"),
        ("unanchored", r"matches '\w*WORD \w+ (?<user>.*) from (?<ip>[\d.]+)'"),
        ("like", "like '*WORD for * from *'"),
    ] {
        for count in [5, 50] {
            let words = (1..count).map(|at| format!("Word{at}")).chain(["LoginFailed".into()]);
            let declared: String =
                words.map(|word| format!("event {word} where message {}\n", test.replace("WORD", &word))).collect();
            let rules = format!("input {{ format: syslog, year: 2024 }} {declared} {RULE}");
            measure(group, &format!("{count} {style}"), &rules, "", &log);
        }
    }
}

criterion_group!(benches, formats, declarations);
criterion_main!(benches);
