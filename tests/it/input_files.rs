//! Compressed files, folders, globs, rotated logs, and an `input` block for each kind of file.

use std::io::Write;

use crate::support::Scratch;

const ECHO: &str = "rule Seen { match any  emit n }";
const SYSLOG: &str = "rule Seen { match any  emit n: message }";

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

fn bzip2(text: &[u8]) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn each_compression_is_read_joined_and_from_a_pipe_and_fails_if_it_is_cut_short() {
    type Compress = fn(&[u8]) -> Vec<u8>;
    let compressions: [(&str, Compress); 4] = [
        ("gz", gzip),
        ("bz2", bzip2),
        ("zst", |text| zstd::encode_all(text, 1).unwrap()),
        ("xz", |text| liblzma::encode_all(text, 1).unwrap()),
    ];
    for (extension, compress) in compressions {
        let name = format!("e.csv.{extension}");
        let joined = [compress(b"time,n\n1,a\n2,"), compress(b""), compress(b"b\n")].concat();
        let scratch = Scratch::new();
        scratch.write("r.cep", ECHO).write(&name, &joined).write("cut.csv", &joined[..joined.len() - 3]);
        assert_eq!(scratch.run(&["run", "r.cep", &name]).expect(0, &[]).column("n"), "a b", "{name}");
        assert_eq!(scratch.shell(&format!("cat {name} | cantab run r.cep --format csv")).column("n"), "a b", "{name}");
        scratch.run(&["run", "r.cep", "cut.csv"]).expect(1, &["cannot read cut.csv"]);
    }
}

#[test]
fn gzip_may_be_padded_but_not_followed_by_anything_else() {
    let (first, second) = (gzip(b"time,n\n1,a\n"), gzip(b"2,b\n"));
    let scratch = Scratch::new();
    scratch.write("padded.csv.gz", [&first[..], &[0; 20_000], &second, &[0; 3]].concat());
    assert_eq!(scratch.run(&["run", "-e", ECHO, "padded.csv.gz"]).expect(0, &[]).column("n"), "a b");
    scratch.write("mixed.csv.gz", [&first[..], b"2,b is not compressed\n"].concat());
    assert_eq!(scratch.run(&["run", "-e", ECHO, "mixed.csv.gz"]).expect(1, &["mixed.csv.gz"]).column("n"), "a");
}

#[test]
fn a_rotated_log_is_read_oldest_first_and_its_years_are_counted_through() {
    let line = |stamp: &str, n: u8| format!("{stamp} h a: {n}\n");
    for names in [
        ["auth.log.10.gz", "auth.log.2", "auth.log.1", "auth.log"],
        ["auth.3.log.gz", "auth.2.log", "auth.1.log", "auth.log"],
        ["auth.log-20221101.gz", "auth.log-20231231", "auth.log-20240101", "auth.log"],
    ] {
        let scratch = Scratch::new();
        scratch.write("logs/r.cep", SYSLOG).write("logs/.hidden", "x").write("logs/deeper/x", "x");
        scratch.write(&format!("logs/{}", names[0]), gzip(line("Nov  1 00:00:00", 1).as_bytes()));
        scratch.write(&format!("logs/{}", names[1]), line("Feb  1 00:00:00", 2) + &line("Oct 31 23:59:59", 3));
        scratch.write(&format!("logs/{}", names[2]), line("Oct 31 23:59:59", 4));
        scratch.write(&format!("logs/{}", names[3]), line("Jan  1 00:00:00", 5));
        for input in ["logs", "'logs/auth*'", "logs/auth*", "logs logs/auth.log"] {
            let ran = scratch.shell(&format!("cantab run logs/r.cep {input} --year 2022"));
            assert_eq!(ran.expect(0, &[]).column("n"), "1 2 3 4 5", "{names:?} as {input}");
            let years: Vec<_> = ran.column("time").split(' ').map(|time| time[..4].to_owned()).collect();
            assert_eq!(years, ["2022", "2023", "2023", "2023", "2024"], "{names:?} as {input}");
        }
        assert_eq!(scratch.shell("cantab run logs/r.cep logs").expect(0, &["no year"]).column("n"), "1 2 3 4 5");
    }
}

#[test]
fn a_folder_is_not_written_into_and_an_empty_glob_is_refused() {
    let scratch = Scratch::new();
    scratch.write("logs/a.jsonl", r#"{"time":1,"n":1}"#);
    scratch.run(&["run", "-e", ECHO, "logs", "--rejects", "logs/a.jsonl"]).expect(2, &["--rejects"]);
    scratch.run(&["run", "-e", ECHO, "logs/*.csv"]).expect(2, &["`logs/*.csv` has no files"]);
    let twice = scratch.run(&["run", "-e", ECHO, "logs/a.jsonl", "./logs/../logs/a.jsonl"]);
    assert_eq!(twice.expect(0, &["not read twice"]).column("n"), "1");
}

#[test]
fn the_first_block_that_fits_is_laid_over_the_plain_one_and_flags_over_both() {
    let rules = r#"
        input { timezone: "+01:00", time: at }
        input "east/*" { timezone: "+02:00" }
        input "*.csv" { time: when, timezone: "+03:00" }
        input "*.txt" { line: '(?<at>.*)=(?<n>.*)' }
        rule Seen { match any  emit n }"#;
    let scratch = Scratch::new();
    scratch
        .write("r.cep", rules)
        .write("east/a.csv", "at,n\n2024-03-25 12:00,a\n")
        .write("d.txt", "2024-03-25 11:03=d");
    scratch.write("west/b.csv.gz", gzip(b"when,n\n2024-03-25 13:01,b\n"));
    scratch.write("c.jsonl", r#"{"at":"2024-03-25 11:02","n":"c"}"#);
    let run = |flags: &str| scratch.shell(&format!("cantab run r.cep east west c.jsonl d.txt {flags}"));
    let times = |hours: [u8; 4]| {
        Vec::from_iter((0..).zip(hours).map(|(minute, hour)| format!("2024-03-25T{hour}:0{minute}:00Z")))
    };
    assert_eq!(run("").expect(0, &[]).column("time"), times([10; 4]).join(" "));
    assert_eq!(run("--timezone UTC").column("n"), "c d a b");
    scratch.write("twice.cep", r#"input "a" { } input "a" { }"#);
    scratch.run(&["check", "twice.cep"]).expect(2, &["two `input` blocks for `a`"]);
}

#[test]
fn an_envelope_may_be_far_longer_than_a_record() {
    let records: Vec<String> = (0..30_000).map(|n| format!(r#"{{"time":{n},"n":{n}}}"#)).collect();
    let padding = "x".repeat(300_000);
    let scratch = Scratch::new();
    scratch
        .write("e.json", format!(r#"{{"before":"{padding}","Records":[{}],"after":"{padding}"}}"#, records.join(",")));
    let run = |flags: &[&str]| scratch.run(&[&["run", "-e", ECHO, "e.json"], flags].concat());
    run(&["--records=Records", "--max-record=1KiB"]).expect(0, &["30000 detections"]);
    run(&["--records=records", "--max-record=1KiB"]).expect(3, &["has no list `records`"]);
    run(&[]).expect(3, &["limit of 1 MiB", "`input { records: Records }`"]);
}

#[test]
fn columns_that_change_hold_across_chunks_and_for_events_that_wait_in_the_state() {
    let rows = |fields: &str, row: &dyn Fn(u32) -> String| {
        format!("#Fields: {fields}\n") + &String::from_iter((0..9_000).map(row))
    };
    let log = rows("date time n other", &|_| "2024-03-25 10:00:00 first padding-padding\n".into())
        + &rows("other n time date", &|_| "padding-padding second 10:00:01 2024-03-25\n".into());
    let scratch = Scratch::new();
    let ran = scratch.write("e.log", log).run(&["run", "-e", ECHO, "e.log"]);
    assert_eq!(ran.expect(0, &[]).column("n"), [["first"; 9_000], ["second"; 9_000]].concat().join(" "));

    scratch.write(
        "w.log",
        "#Fields: date time n m\n2024-03-25 10:00:00 a b\n#Fields: date time m n\n2024-03-25 10:00:01 d c\nshort\n",
    );
    let first =
        scratch.spawn(&["run", "-e", ECHO, "w.log", "--follow", "--state=s", "--lateness=1000d", "--clock=event"]);
    first.said("w.log:5");
    assert_eq!(first.interrupt().stdout, "");
    let edited = scratch.run(&["run", "-e", "rule Seen { match any  emit n: m }", "w.log", "--state=s"]);
    assert_eq!(edited.expect(0, &[]).column("n"), "b d");
}

#[test]
fn a_machine_with_no_zones_says_so() {
    let scratch = Scratch::new();
    scratch.write("zones/none", "");
    let ran = scratch.shell("TZDIR=$PWD/zones cantab run -e 'rule R { match any }' --timezone Europe/London");
    ran.expect(2, &["no database of time zones"]);
}

#[test]
fn input_that_would_cost_far_more_than_its_length_meets_a_limit() {
    let long = "x".repeat(10_000);
    let resource = format!(r#""resource":{{"attributes":[{{"key":"a","value":{{"stringValue":"{long}"}}}}]}}"#);
    let records = [r#"{"timeUnixNano":1}"#; 1000].join(",");
    for (format, text, code, message) in [
        (
            "w3c",
            format!("#Fields: time {long}\n{}", "#Date: 1\nx\n#Date: 2\nx\n".repeat(50)),
            3,
            "change far more often",
        ),
        (
            "otlp",
            format!(r#"{{"resourceLogs":[{{{resource},"scopeLogs":[{{"logRecords":[{records}]}}]}}]}}"#),
            3,
            "too much memory",
        ),
        (
            "syslog",
            format!("Mar 25 10:00:00 h a: {long}\nMar 25 10:00:00 h last message repeated 9 times\n"),
            0,
            "read as one event",
        ),
    ] {
        let scratch = Scratch::new();
        let ran =
            scratch.write("e", text).run(&["run", "-e", ECHO, "e", "--events", "--rejects=r", "--format", format]);
        assert!(
            (ran.expect(code, &[]).stderr.clone() + &scratch.read("r")).contains(message),
            "{format}: {}",
            ran.stderr
        );
    }
}
