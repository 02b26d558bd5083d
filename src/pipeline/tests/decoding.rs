use fastrand::Rng;

use super::*;
use crate::event::Value;

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn random_json(random: &mut Rng, depth: u32, is_object: bool) -> String {
    const KEYS: &[&str] = &["a", "b", "c", "a.b", "b.c", "\\u0061", "é", "", "a key that is longer than two blocks"];
    const SCALARS: &[&str] = &[
        "0",
        "7",
        "-12",
        "1234567890123456",
        "12345678901234567",
        "18446744073709551615",
        "1.50",
        "-0.1e-3",
        "true",
        "false",
        "null",
        "\"\"",
        "\"x\"",
        "\"é€😀\"",
        r#""q\"\\\/\n\u00e9\ud83d\ude00""#,
        "\"text that runs on past thirty-two bytes\"",
    ];
    let space = pick(random, &["", "", "", " ", "\t "]);
    let kind = if is_object { 0 } else { random.u32(if depth == 0 { 3..6 } else { 0..6 }) };
    let parts = (0..random.usize(..5)).map(|_| match kind {
        0 | 1 => format!("\"{}\":{space}{}", pick(random, KEYS), random_json(random, depth - 1, false)),
        2 => random_json(random, depth - 1, false),
        _ => String::new(),
    });
    let inside = parts.collect::<Vec<_>>().join(&format!("{space},"));
    match kind {
        0 | 1 => format!("{{{space}{inside}}}"),
        2 => format!("[{inside}{space}]"),
        _ => pick(random, SCALARS).into(),
    }
}

fn mangle(random: &mut Rng, bytes: &mut Vec<u8>, alphabet: &[u8]) {
    for _ in 0..random.usize(1..4) {
        let (at, byte) = (random.usize(..=bytes.len()), alphabet[random.usize(..alphabet.len())]);
        let removed = at..(at + random.usize(..2)).min(bytes.len());
        bytes.splice(removed, random.bool().then_some(byte));
    }
}

#[test]
fn json_is_read_as_serde_json_reads_it() {
    let rules = "rule R { match any  emit all: [a, c, a.b, `a.b`, a.b.c, b.c, c[1], c[0].a, é] }";
    let mut random = Rng::with_seed(1);
    let lines: Vec<Vec<u8>> = (0..2_000)
        .map(|_| {
            let mut line = random_json(&mut random, 3, true).into_bytes();
            if random.bool() {
                mangle(&mut random, &mut line, b"{}[]\",:\\ 01.e-tu\x01\xff");
            }
            line
        })
        // A line that comes twice is read the second time by the path that expects it.
        .flat_map(|line| [line.clone(), line])
        .collect();
    for optimisations in [Optimisations::ALL, Optimisations::NONE] {
        let plan = plan(rules, optimisations, DecodeOptions::default());
        let mut rig = file(&plan);
        rig.chunk.arrival = Some(0);
        let log = rig.read(&[b"{}\n", &lines.join(&b'\n')[..]].concat(), || 5_000).unwrap();
        let mut events = log.events.iter().skip(1).peekable();
        for (number, line) in (2..).zip(&lines) {
            let (shown, event) = (String::from_utf8_lossy(line), events.next_if(|event| event.1 == number));
            match serde_json::from_slice::<serde_json::Map<_, _>>(line) {
                // These two are within JSON's grammar, and are read here.
                Err(error)
                    if ["out of range", "surrogate", "hex escape"]
                        .iter()
                        .any(|part| error.to_string().contains(part)) => {}
                // Another object may follow on the line.
                Err(error) if error.to_string().contains("trailing characters") && line[error.column() - 1] == b'{' => {
                    while events.next_if(|event| event.1 == number).is_some() {}
                }
                Err(_) => assert!(event.is_none(), "{shown}"),
                Ok(_) => {
                    let whole = Value::Json(shown.trim().into());
                    let expected =
                        plan.program.schema.paths().iter().map(|path| json::to_string(&json::find(&whole, &path.0)));
                    assert_eq!(event.map(|event| &event.2), Some(&expected.collect()), "{shown}");
                }
            }
        }
        assert!(log.events.len() > 2_000 && log.problems.len() > 600);
    }
}

const SAMPLES: [(&str, &str); 14] = [
    ("format: logfmt", "time=1 n=\"é \\\"\" m\ntime=2 n=1.50 m=\n"),
    ("format: cef", "CEF:0|a|b\\|c|1|2|é|3|rt=1 n=a b\\=c m=2\nMar  1 2017 00:00:00 h CEF:0|||||x|1|n=1\n"),
    (
        "format: zeek",
        "#fields\tts\tn\tm\n#types\ttime\tset[count]\tstring\n1.5\t1,2\t\\xc3\\xa9\n#fields\tm\tts\n-\t2\n",
    ),
    ("format: w3c", "#Fields: date time n\n2024-03-25 10:00:00 \"é x\"\n#Fields: m date time\n- 2024-03-25 10:01\n"),
    ("format: journal", "{\"__REALTIME_TIMESTAMP\":\"5\",\"MESSAGE\":[110,61,195,169],\"m\":[\"a\",\"b\"]}\n"),
    ("records: a.b", "{\"x\":[{\"b\":\"]\"}],\"a\":{\"b\":[{\"time\":1,\"n\":\"é\"},\n{\"time\":2}],\"c\":1}}\n"),
    ("unpack: m", "{\"time\":1,\"m\":\"{\\\"n\\\":\\\"é\\\"}\"}\n"),
    ("starts: '^\\d', line: '(?s)^(?<time>\\d+) (?<m>.*)'", "1 \x1b[1mé\x1b[0m\r\n  at x\r\n\n2 b\n"),
    (
        "format: jsonl",
        "{\"time\":1,\"n\":\"é\"}\n{\"time\":\"2024-03-25T10:00:00.5+01:00\",\"began\":1.5e3,\"n\":[{}]}\r\n",
    ),
    ("format: json", "[{\"time\":1,\n\"n\":\"\\\"é}\"},\n {\"time\":\"25 Mar 2024 2:05 PM\",\"n\":[{\"a\":[]}]}]\n"),
    ("format: csv", "time,n,m\n1,\"é,\n\"\"x\",2\r\n2024-03-25 10:00,1.5,\"\"\n"),
    ("format: csv, timezone: \"Europe/London\"", "time;n\n27.10.2024 01:30;1.234,5\n2024-10-27 01:30 BST;é\n"),
    (
        "format: syslog, year: 2017",
        "<13>1 2003-10-11T22:14:15Z h a 1 - [x y=\"é\\\"\"] hi\nMar  1 00:00:00 h a[1]: message repeated 2 times: [ n=é]\n",
    ),
    ("line: '^(?<time>\\S+) (?<message>.*)'", "20240325T100000Z n=é\n1.5 n=2\n"),
];

#[test]
fn mangled_records_read_the_same_however_they_are_cut() {
    let mut random = Rng::with_seed(2);
    for (settings, sample) in SAMPLES {
        let rules = format!(
            "input {{ {settings} }} event E where message matches 'n=(?<n>.)' rule R {{ match any  emit n, m, data.x.y }}"
        );
        let plan = plan(&rules, Optimisations::ALL, DecodeOptions { max_record: 200, ..DecodeOptions::default() });
        assert_eq!(
            file(&plan).read(sample.as_bytes(), || 1).unwrap().problems.iter().find(|p| p.1 == ProblemKind::Rejected),
            None
        );
        for _ in 0..std::env::var("CANTAB_CASES").map_or(150, |rounds| rounds.parse().unwrap()) {
            let mut bytes = sample.repeat(4).into_bytes();
            for _ in 0..3 {
                mangle(&mut random, &mut bytes, b"{}[]<>\",;:\\ \n\r019.e-+/\xc3\xff");
            }
            let at = random.usize(..bytes.len());
            bytes.splice(at..at, std::iter::repeat_n(b'x', [0, 0, 150, 700][random.usize(..4)]));
            let bytes = [sample.as_bytes(), &bytes].concat();
            let rejected = |log: &Log| {
                log.problems.iter().filter(|p| p.1 == ProblemKind::Rejected).map(|p| p.0).collect::<Vec<_>>()
            };
            let whole = file(&plan).read(&bytes, || usize::MAX).unwrap();
            let cut = file(&plan).read(&bytes, || random.usize(1..40)).unwrap();
            assert_eq!(
                (rejected(&cut), cut.events),
                (rejected(&whole), whole.events),
                "{}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
}

#[test]
fn one_search_for_all_declarations_picks_what_testing_each_would() {
    const TESTS: &[&str] = &[
        "m matches 'a(?<g>b+)'",
        "m matches '^b.$'",
        "m matches '\\bab\\b'",
        "m matches '(?i)É'",
        "m matches '\\d\\d'",
        "m like 'a*'",
        "m like '*b?'",
        "m like '?'",
        "m like 'a*b*a'",
        "m not like '*a*'",
        "m like '*1' and n > 2",
        "n matches '[13]'",
        "n == 4 or m matches 'bb'",
    ];
    let mut random = Rng::with_seed(3);
    for _ in 0..40 {
        let declarations: String =
            (0..5).map(|at| format!("event T{at} where {}\n", pick(&mut random, TESTS))).collect();
        let rules = declarations + "rule R { match e: any  emit kind: e.type, e.g }";
        let text: String = (0..100)
            .map(|_| {
                let message: String =
                    (0..random.usize(..5)).map(|_| pick(&mut random, &["a", "b", "é", " ", "1", "\\n"])).collect();
                format!("{{\"time\":1,\"m\":\"{message}\",\"n\":{}}}\n", random.u8(..5))
            })
            .collect();
        let [joint, each] = [Optimisations::ALL, Optimisations::NONE]
            .map(|on| file(&plan(&rules, on, DecodeOptions::default())).read(text.as_bytes(), || 999).unwrap());
        assert_eq!(joint, each, "{rules}");
    }
}

#[test]
fn plain_rows_are_read_as_any_others_are() {
    let cells = ["a", "", " b ", "7", "007", "1.5", "1,5", "true", "é", "x\r", "a cell of some length, or two"];
    let rare = ["\"q\"", "\"a\nb\"", "\n", "time"];
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..300 {
        let (separator, line_end) = ([",", ";"][round % 2], ["\n", "\r\n"][round / 2 % 2]);
        let mut names = ["time", "a", "b", "c", "d", "e"];
        random.shuffle(&mut names);
        let mut text = names.join(separator);
        for row in 0..20 {
            let cell = |name| match random.u8(..100) {
                0 => rare[random.usize(..rare.len())].to_owned(),
                _ if name == "time" => (1_700_000_000 + row).to_string(),
                _ => cells[random.usize(..cells.len())].replace(',', if separator == ";" { "," } else { "" }),
            };
            text += &(line_end.to_owned() + &names.map(cell).join(separator));
        }
        let [quick, careful] = [Optimisations::ALL, Optimisations::NONE].map(|on| {
            let rules = "input { format: csv } rule R { match e: any  emit e.a, e.b }";
            file(&plan(rules, on, DecodeOptions::default())).read(text.as_bytes(), || 300).unwrap()
        });
        assert!(quick.events.len() > 5, "{text}");
        assert_eq!(quick, careful, "{text}");
    }
}
