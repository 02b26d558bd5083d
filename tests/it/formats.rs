//! Files as people really have them give the clean file's result, or a message that names the cause.

use std::io::Write;

use crate::agreement::{assert_all_read_alike, with_setting};
use crate::support::{Ran, Scratch};

const ECHO: &str = "rule Seen { match e: any  emit kind: e.type, e.user, amount: e.amount + 0 }";
const CSV: &str = "type,time,user,amount\nA,2024-03-25 10:00:00,José,1234.5\nB,2024-03-25 10:00:00,bo,7\n\
                   A,2024-03-26 14:00:00,al,-2\nB,2024-04-02 10:00:05,cy,0.25\n";
const JSONL: &str = r#"{"type":"A","time":"2024-03-25T10:00:00Z","user":"José","amount":1234.5}
{"type":"B","time":1711360800,"user":"bo","amount":7}
{"type":"A","timestamp":"2024-03-26T15:00:00+01:00","user":"\u0061l","amount":-2}
{"amount":0.25,"user":"cy","ts":"1712052005000","type":"B"}
"#;

/// Also holds the other commands to `run` on the file. They take no flags, so those go in the rules where they can.
fn run(name: &str, bytes: impl AsRef<[u8]>, rules: &str, flags: &[&str]) -> Ran {
    let with_flags = flags.windows(2).fold(rules.to_owned(), |rules, pair| match pair {
        ["--format", format] => with_setting(&rules, "format", format),
        ["--time-format", format] => with_setting(&rules, "time_format", &format!("'{format}'")),
        ["--time-field", field] => with_setting(&rules, "time", &format!("`{field}`")),
        _ => rules,
    });
    assert_all_read_alike(&with_flags, name, bytes.as_ref());
    Scratch::new().write(name, bytes).run(&[&["run", "-e", rules, name], flags].concat())
}

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes_of).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn reversed(text: &str, header: usize) -> String {
    let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
    lines[header..].reverse();
    lines.concat()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_detections() {
    let clean = run("e.csv", CSV, ECHO, &[]);
    assert_eq!((clean.column("user"), clean.column("amount")), ("José bo al cy".into(), "1234.5 7 -2 0.25".into()));
    let objects: Vec<serde_json::Value> = JSONL.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let pretty: String = objects.iter().map(|object| format!("{object:#}\n")).collect();
    let quoted: String = CSV.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    let dated = |dates: [&str; 3]| {
        CSV.replace("2024-03-25", dates[0]).replace("2024-03-26", dates[1]).replace("2024-04-02", dates[2])
    };
    let mut files: Vec<(String, Vec<u8>)> = [
        ("array.json", serde_json::to_string(&objects).unwrap()),
        ("pretty-array.jsonl", serde_json::to_string_pretty(&objects).unwrap()),
        ("pretty.json", pretty.clone()),
        ("pretty.txt", pretty),
        ("lines.json", JSONL.into()),
        ("json.log", JSONL.into()),
        ("newest-first.jsonl", reversed(JSONL, 0)),
        ("newest-first.csv", reversed(CSV, 1)),
        ("tabs.tsv", CSV.replace(',', "\t")),
        ("tabs.CSV", CSV.replace(',', "\t")),
        ("semicolons.csv", CSV.replace(',', ";").replace("1234.5", "1.234,5").replace("0.25", "0,25")),
        ("sep.csv", format!("sep=|\n{}", CSV.replace(',', "|"))),
        ("title.csv", format!("Report, March\nTime,2024-05-01 09:00\n\n{CSV},,,\n")),
        ("headers.csv", CSV.replace("type,time,user,amount", " Type ,TIME, User,Amount ")),
        ("padded.csv", CSV.replace(',', " , ").replace('\n', ",\n")),
        ("joined.csv", CSV.replace("A,2024-03-26", "\u{feff}type,time,user,amount\nA,2024-03-26")),
        ("quoted.csv", quoted),
        ("exponent.csv", CSV.replace("1234.5", "1.2345E+03")),
        ("day-first.csv", dated(["25/03/2024", "26/03/2024", "02/04/2024"])),
        ("month-first.csv", dated(["3/25/2024", "3/26/2024", "4/2/2024"])),
    ]
    .map(|(name, text)| (name.into(), text.into()))
    .into();
    for (extension, text) in [("csv", CSV), ("jsonl", JSONL)] {
        let (first, second) = text.split_at(40);
        files.extend([
            (format!("bom.{extension}"), format!("\u{feff}{text}").into()),
            (format!("le.{extension}"), utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes)),
            (format!("be.{extension}"), utf16(text, u16::to_be_bytes)),
            (format!("crlf.{extension}"), text.replace('\n', "\r\n").into()),
            (format!("cr.{extension}"), text.replace('\n', "\r").into()),
            (format!("unended.{extension}"), text.trim_end().into()),
            (format!("blank.{extension}"), format!("\n{}", text.replace('\n', "\n  \n\n")).into()),
            (format!("members.{extension}.gz"), [gzip(first), gzip(second)].concat()),
        ]);
    }
    for (name, bytes) in files {
        let ran = run(&name, bytes, ECHO, &[]);
        assert_eq!((ran.code, &ran.stdout), (0, &clean.stdout), "{name}: {}", ran.stderr);
    }
}

#[test]
fn a_bad_record_is_named_and_the_rest_are_read() {
    let around =
        |record: &[u8]| [b"{\"time\":1,\"user\":\"a\"}\n\n", record, b"\n{\"time\":3,\"user\":\"b\"}\n"].concat();
    for (record, cause) in [
        (&b"{\"time\":2,}"[..], "invalid JSON at column 11: expected a key"),
        (b"{\"time\":2} x", "expected the end of the line"),
        (b"{\"time\":2,\"x\":[1,", "cut short"),
        (b"{\"time\":2,\"x\":\"\xff\"}", "not valid UTF-8"),
        (b"[1]", "not a JSON object"),
        (b"\x1b[32m{\"time\":2}\x1b[0m", "colour codes"),
        (b"Mar 27 13:06:56 host sshd[1]: hello", "--format syslog"),
        (b"{\"createdAt\":2}", "read it with `input { time: createdAt }`, or --time-field"),
        (b"{\"time\":\"noon\"}", "its time `noon` cannot be read"),
        (b"{\"time\":2,\"began\":3}", "began after its time"),
        (b"{\"time\":2,\"type\":\"sys.Late\"}", "Cantab's own"),
    ] {
        let ran = run("e.jsonl", around(record), ECHO, &[]);
        assert_eq!(ran.expect(3, &["e.jsonl:3: ", cause, "3 records read: 1 unparsed"]).column("user"), "a b");
    }
    for (row, cause) in
        [("2,x,y", "3 cells, and the header has 2"), ("2,\"x", "quote is opened"), ("Total,9", "`Total`")]
    {
        let ran = run("e.csv", format!("time,user\n1,\"a,\n\"\"a\"\"\"\n{row}\n3,\"b\"\n"), ECHO, &[]);
        assert_eq!(ran.expect(3, &["e.csv:4: ", cause]).column("user"), "a,\n\"a\" b");
    }
    let ran =
        run("e.json", "[{\"time\":1,\"user\":\"a\"},\n7,\n{\"time\":2,\n{\"time\":3,\n\"user\":\"b\"},\n", ECHO, &[]);
    assert_eq!(ran.expect(3, &["e.json:2: ", "e.json:3: ", "no closing `]`"]).column("user"), "a b");
}

#[test]
fn what_cannot_be_understood_stops_the_run_and_names_the_setting() {
    let ambiguous = "time,user\n03/04/2024,a\n05/04/2024,b\n";
    assert_eq!(run("e.csv", ambiguous, ECHO, &[]).expect(2, &["e.csv:2", "`03/04/2024`", "--time-format"]).stdout, "");
    let decided = run("e.csv", ambiguous, ECHO, &["--time-format", "%m/%d/%Y"]);
    assert_eq!(decided.column("time"), "2024-03-04T00:00:00Z 2024-05-04T00:00:00Z");
    for stamp in ["03/04/2024", "3/4/2024 2:05 PM", "03-04-2024 14:05:09.25"] {
        let text = format!("time,user\n{stamp},a\n");
        run("e.csv", &text, ECHO, &[]).expect(2, &["--time-format day-first or month-first"]);
        for (order, date) in [("day-first", "2024-04-03T"), ("month-first", "2024-03-04T")] {
            let time = run("e.csv", &text, ECHO, &["--time-format", order]).column("time");
            assert!(time.starts_with(date), "{stamp} {order}: {time}");
        }
    }
    run("e.csv", "When,user\n1,a\n", ECHO, &[]).expect(2, &["`When`, `user`", "--time-field"]);
    run("e.csv", "Event Time,user\n1,a\n", ECHO, &["--time-field", "event time"]).expect(0, &["1 detection"]);
    run("e.csv", b"PK\x03\x04", ECHO, &[]).expect(2, &["workbook"]);
    let cut = gzip(&JSONL.repeat(50));
    run("e.jsonl.gz", &cut[..cut.len() - 9], ECHO, &[]).expect(1, &["cannot read e.jsonl.gz"]);
}

#[test]
fn a_date_far_into_the_input_decides_the_order_of_day_and_month() {
    let text = format!("time,note\n{}03/13/2024,last\n", format!("03/04/2024,{}\n", "x".repeat(100)).repeat(5_000));
    let scratch = Scratch::new();
    scratch.write("e.csv", text).write("r.cep", "rule R { match any  suppress 1d }");
    for line in ["cantab run r.cep e.csv", "cat e.csv | cantab run r.cep --format csv"] {
        assert_eq!(scratch.shell(line).expect(0, &[]).column("time"), "2024-03-04T00:00:00Z 2024-03-13T00:00:00Z");
    }
}

#[test]
fn other_encodings_and_number_styles_are_pointed_out() {
    let latin = b"time,user,amount\n1,Jos\xe9,\"1.234\"\n2,bo,\"7,5\"\n";
    run("e.csv", latin, ECHO, &[]).expect(2, &["e.csv:2: it is not valid UTF-8", "--encoding windows-1252"]);
    let ran = run("e.csv", latin, ECHO, &["--encoding", "latin-1", "--decimal-comma"]);
    assert_eq!((ran.column("user"), ran.column("amount")), ("José bo".into(), "1234 7.5".into()));
}

#[test]
fn names_that_the_input_never_had_get_the_nearest_that_it_did() {
    let ran = run(
        "e.jsonl",
        r#"{"type":"LoginOk","time":1,"source":{"addr":1}}"#,
        "rule R by source.adr { match LoginOK }",
        &[],
    );
    ran.expect(0, &["type `LoginOK`", "did you mean `LoginOk`?", "field `source.adr`", "did you mean `source.addr`?"]);
}

#[test]
fn each_kind_of_syslog_gives_its_fields() {
    let rules = "rule R { match e: any  emit all: [e.host, e.app, e.pid, e.facility, e.severity, e.data.origin.ip, e.message] }";
    for (line, time, fields) in [
        ("Mar  7 13:06:56 web sshd[12]: hello", "2017-03-07T13:06:56Z", r#""web","sshd",12,null,null,null,"hello""#),
        ("<34>Oct 11 22:14:15 su:  a: b", "2017-10-11T22:14:15Z", r#"null,"su",null,4,2,null,"a: b""#),
        ("Oct 11 2019 22:14:15.5 web no tag", "2019-10-11T22:14:15.500Z", r#""web",null,null,null,null,null,"no tag""#),
        (
            "2024-03-25T10:00:00.25+01:00 web a/b[x]: hi",
            "2024-03-25T09:00:00.250Z",
            r#""web","a/b","x",null,null,null,"hi""#,
        ),
        (
            "<165>1 2003-10-11T22:14:15Z web app 7 - - \u{feff}hi",
            "2003-10-11T22:14:15Z",
            r#""web","app",7,20,5,null,"hi""#,
        ),
        (
            r#"<0>1 2003-10-11T22:14:15Z - - - ID [a b="\"]"][origin ip="::1"] hi"#,
            "2003-10-11T22:14:15Z",
            r#"null,null,null,0,0,"::1","hi""#,
        ),
    ] {
        let ran = run("auth.log.1", line, rules, &["--year", "2017", "--format", "syslog"]);
        assert_eq!(
            (ran.expect(0, &[]).column("time"), ran.column("all")),
            (time.into(), format!("[{fields}]")),
            "{line}"
        );
    }
}

#[test]
fn declarations_give_types_and_groups() {
    let rules = r#"
        event Root   where app == "sshd" and message like "Failed * root *"
        event Failed where message matches 'Failed password for (?<user>\S+) port (?<port>\d+)'
        event Other  where app != "sshd"
        rule R { match e: Root | e: Failed | e: Other  emit all: [e.type, e.user, e.port] }"#;
    let log = b"Dec 31 23:59:58 h sshd[1]: Failed password for root port 1\n\
                Dec 31 23:59:59 h sshd[1]: message repeated 2 times: [ Failed password for al port 22 \xff]\n\
                Jan  1 00:00:00 h sshd[1]: Accepted\nJan  1 00:00:01 h cron: tick\n";
    let scratch = Scratch::new();
    assert_all_read_alike(rules, "auth.log", log);
    assert_all_read_alike(rules, "auth.log", String::from_utf8_lossy(log).as_bytes());
    scratch.write("auth.log", log).write("r.cep", rules);
    let ran = scratch.shell("cantab run r.cep auth.log --year 2017 --events");
    let all = r#"["Root",null,null] ["Failed","al",22] ["Failed","al",22] ["Other",null,null]"#;
    assert_eq!(ran.expect(0, &["4 records read: 0 unparsed, 0 late, 1 untyped"]).column("all"), all);
    let last = r#""events":[{"type":"Other","time":"2018-01-01T00:00:01Z","host":"h","app":"cron","message":"tick"}]}"#;
    assert!(ran.stdout.trim_end().ends_with(last), "{}", ran.stdout);
    assert_eq!(scratch.shell("CANTAB_WITHOUT=all cantab run r.cep auth.log --year 2017 --events"), ran);
}

#[test]
fn a_line_expression_gives_typed_fields() {
    let rules = r"input { line: '^(?<time>\S+ \S+) (?<type>\w+) (?<code>\d+)(?: (?<ok>.+))?' }
                  rule R { match e: INFO  emit all: [e.code, e.ok] }";
    let log = "2024-03-25 10:00:00,250 INFO 200 true  \n  at Main.java\n2024-03-25 10:00:01,000 INFO 007\n";
    let ran = run("app.txt", log, rules, &[]);
    assert_eq!(ran.expect(3, &["app.txt:2: it does not match"]).column("all"), r#"[200,true] ["007",null]"#);
    assert_eq!(ran.column("time"), "2024-03-25T10:00:00.250Z 2024-03-25T10:00:01Z");
}
