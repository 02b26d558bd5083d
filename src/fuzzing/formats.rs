//! The formats and settings that have decoders of their own. An input is a choice of one, a size of piece, and the text.

use std::sync::LazyLock;

use super::decoding::Reading;
use crate::codec::{Parts, Pause};

/// The inside of an `input` block, and a sample that it reads.
const CASES: [(&str, &str); 12] = [
    ("format: logfmt", "ts=2024-03-25T10:00:00Z type=A v=1.50 user=\"a \\\"b\\\" \\x41\" k a.b=\n"),
    ("format: cef", "<13>Mar 25 10:00:00 edge CEF:0|A|B\\|C|1.0|7|scan|3|rt=1711360800000 user=a b\\=c v=2\n"),
    (
        "format: zeek",
        "#separator \\x09\n#path\tconn\n#fields\tts\tuser\ta.c\tv\n#types\ttime\tstring\tset[count]\tbool\n\
         1711360800.5\ta\\x09b\t1,2\tT\n#fields\tv\tts\n-\t1711360801\n",
    ),
    (
        "format: w3c",
        "#Date: 2024-03-25\n#Fields: time user v\n10:00:00 \"a \"\"b\" -\n#Fields: date time\n2024-03-25\t10:01\n",
    ),
    (
        "format: journal",
        r#"{"__REALTIME_TIMESTAMP":"1711360800000000","_HOSTNAME":["a","b"],"_PID":"7","user":[97,255]}"#,
    ),
    (
        "format: otlp",
        r#"{"resourceLogs":[{"resource":{"attributes":[{"key":"k","value":{"intValue":"1"}}]},"scopeLogs":[{"scope":{"name":"s"},
        "logRecords":[{"timeUnixNano":"1711360800000000000","eventName":"A","body":{"kvlistValue":{"values":[{"key":"c",
        "value":{"arrayValue":{"values":[{"boolValue":true},{}]}}}]}}}]}]}]}"#,
    ),
    ("records: a.b", r#"{"x":[{"a":1}],"a":{"k":"]","b":[{"time":1,"v":2},3,{"time":2}]}} {"a.b":null} {"time":3}"#),
    ("unpack: user", r#"{"time":1,"a":{"b":1},"user":"{\"a\":{\"c\":[1,2]},\"time\":0.5,\"v\":2}"}"#),
    (
        "format: syslog, unpack: message, unpack_as: logfmt",
        "<189>date=2024-03-25 time=10:00:00 devname=\"e\" tz=\"+0100\" v=1\n",
    ),
    (r"starts: '^\d', line: '(?s)^(?<time>\d+) (?<user>.*)$'", "1 \x1b[1ma\x1b[0m\r\n  b\r\n\r\n2 c\n"),
    (
        "columns: [k, user, v], time: [k, user], quotes: false",
        "2024-03-25;10:00;1.234,5;\"\n2024-03-25;10:01;1.234;x\n",
    ),
    ("format: csv, decimal: ','", "time,v,price\n20240325,\"1.234,5\",1 234\n45730.5,1\n"),
];

static READINGS: LazyLock<Vec<Reading>> =
    LazyLock::new(|| CASES.iter().map(|(settings, _)| Reading::new(settings)).collect());

/// Its first inputs.
pub fn seeds() -> Vec<Vec<u8>> {
    let own = (0..)
        .zip(CASES)
        .flat_map(|(choice, (_, sample))| [2, 7].map(|piece| [&[choice, piece], sample.as_bytes()].concat()));
    own.collect()
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [choice, piece, ref text @ ..] = *input else { return };
    READINGS[usize::from(choice) % CASES.len()].check(text, piece);
    let mut parts = Parts::new(None, piece.is_multiple_of(2));
    for bytes in text.chunks(usize::from(piece).max(1)) {
        parts.add(bytes);
        while parts.next([Pause::Brief, Pause::Long][bytes.len() % 2]).is_some() {}
    }
    parts.last();
}
