//! The number of threads changes nothing that a run says.

use crate::support::Scratch;

/// Split by key, kept whole, and cascading.
const RULES: &str = "
    rule Pair by k { match a: A -> B within 50s  emit a.n }
    rule Unanswered by k { match A -> not B for 20s }
    rule Forgotten by n { match A -> not C for 1d }
    rule Quiet by k { match B  suppress 5m }
    private rule Twice by k { match B{2} within 30s }
    rule Wave { match t: Twice{5} within 1m  emit keys: list(t.k) }";

#[test]
fn files_and_pipes_give_the_same_bytes_on_any_number() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let event = |n: u32| {
        let (kind, key, time) = (["A", "B"][random.usize(..2)], random.u8(..200), n / 5);
        format!("{{\"type\":\"{kind}\",\"time\":{time},\"k\":{key},\"n\":{n}}}\n")
    };
    scratch.write("r.cep", RULES).write("e", (0..30_000).map(event).collect::<String>());
    for (line, code) in [
        ("cantab run r.cep e --until +2d", 0),
        ("cat e | cantab run r.cep -o csv --events", 0),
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
fn a_pipe_that_falls_silent_has_had_its_detections() {
    let scratch = Scratch::new();
    let mut run = scratch.spawn(&["run", "-e", "rule R by k { match A }", "--lateness", "0s", "--threads", "4"]);
    for key in 0..20 {
        run.send(format!("{{\"type\":\"A\",\"time\":{key},\"k\":{key}}}\n"));
        assert!(run.line().ends_with(&format!("\"k\":{key}}}")));
    }
    run.finish().expect(0, &["20 records read"]);
}
