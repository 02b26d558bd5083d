//! The number of threads changes nothing that a run says.

use std::io::Write;
use std::net::TcpStream;

use crate::support::Scratch;

/// Split by key, kept whole, and cascading.
const RULES: &str = "
    rule Pair by k { match a: A -> B within 50s  emit a.n }
    rule Unanswered by k { match A -> not B for 20s }
    rule Forgotten by n { match A -> not C for 1d }
    rule Quiet by k { match B  suppress 5m }
    private rule Twice by k { match B{2} within 30s }
    rule Again by k { match Unanswered{2} within 10m }
    rule Sudden by k { match not B for 1m -> A }
    rule Wave { match t: Twice{5} within 1m  emit keys: list(t.k) }";

fn events() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let event = |n: u32| {
        let (kind, key, time) = (["A", "B"][random.usize(..2)], random.u8(..200), n / 5);
        format!("{{\"type\":\"{kind}\",\"time\":{time},\"k\":{key},\"n\":{n}}}\n")
    };
    (0..30_000).map(event).collect()
}

#[test]
fn files_and_pipes_give_the_same_bytes_on_any_number() {
    let scratch = Scratch::new();
    scratch.write("r.cep", RULES).write("e", events().concat());
    for (line, code) in [
        ("cantab run r.cep e --until +2d", 0),
        ("cat e | cantab run r.cep -o csv --events", 0),
        ("cantab run r.cep e --heartbeat 1m", 0),
        ("cantab run r.cep e --until +2d --max-attempts 9000", 3),
    ] {
        let alone = scratch.shell(&format!("{line} --threads 1"));
        assert!(alone.expect(code, &[]).stdout.lines().count() > 10_000);
        for threads in [2, 5] {
            assert!(scratch.shell(&format!("{line} --threads {threads}")) == alone, "{line} --threads {threads}");
        }
    }
}

#[test]
fn state_that_one_number_saved_opens_with_another() {
    let detections_with = |counts: [&str; 4]| {
        let scratch = Scratch::new();
        scratch.write("r.cep", RULES).write("e", "");
        let run_more = |(more, threads): (&[String], &str)| {
            scratch.append("e", more.concat());
            scratch.run(&["run", "r.cep", "e", "--state", "kept", "--threads", threads]).expect(0, &[]).stdout.clone()
        };
        events().chunks(7_501).zip(counts).map(run_more).collect::<String>()
    };
    let alone = detections_with(["1"; 4]);
    assert!(alone.lines().count() > 10_000 && alone == detections_with(["3", "1", "2", "5"]));
}

#[test]
fn live_input_gives_the_same_bytes_on_any_number() {
    let [alone, split] = ["1", "3"].map(|threads| {
        let scratch = Scratch::new();
        let flags = ["--clock=event", "--lateness=0s", "--threads", threads];
        let run = scratch
            .spawn(&[&["run", "-e", RULES, "-e", "rule Last { match End }", "tcp://127.0.0.1:0"][..], &flags].concat());
        let all = events().concat() + "{\"type\":\"End\",\"time\":99999}\n";
        let mut sender = TcpStream::connect(run.address("tcp")).unwrap();
        std::thread::spawn(move || sender.write_all(all.as_bytes()).unwrap());
        std::iter::repeat_with(|| run.line()).take_while(|line| !line.contains("Last")).collect::<Vec<_>>()
    });
    assert!(alone.len() > 10_000 && alone == split);
}

#[test]
fn a_pipe_that_falls_silent_has_had_its_detections() {
    let scratch = Scratch::new();
    let mut run = scratch.spawn(&["run", "-e", "rule R by k { match A }", "--lateness", "0s", "--threads", "4"]);
    for key in 0..20 {
        run.send(format!("{{\"type\":\"A\",\"time\":{key},\"k\":{key}}}\n"));
        assert!(run.line().ends_with(&format!("\"k\":{key}}}")));
    }
    run.finish().expect(0, &["20 records read"]);
}
