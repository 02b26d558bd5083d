//! What `cantab run` prints, and how it ends.

use crate::support::Scratch;

const RULES: &str =
    "rule Pair by user { match a: A -> B within 5m  emit a.note }\nrule Single { match b: B  emit b.size }";
const EVENTS: &str = r#"{"type":"A","time":0,"user":"=1+1","note":"say \"hi\", \u001b[2J\u009b"}
{"type":"A","time":1}
{"type":"B","time":90,"user":"=1+1","size":-1.50}
"#;

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("rules/a.cep", RULES).write("rules/notes.txt", "not rules").write("e.jsonl", EVENTS);
    scratch
}

#[test]
fn the_summary_accounts_for_every_record_and_rule() {
    let ran = scratch().run(&["run", "rules", "e.jsonl"]);
    let warning =
        "warning: `Pair` does not see `A` events that lack its key `user`; the first was at 1970-01-01T00:00:01Z
  help: give them the field; an event that is meant for many keys needs a table, or a rule with fewer keys\n";
    let summary = "3 records read: 0 unparsed, 0 late, 0 untyped\n  Pair    1 detection, 1 event without its key\n  Single  1 detection\n";
    assert_eq!(
        (ran.code, ran.column("type").as_str(), ran.stderr.as_str()),
        (0, "Pair Single", &*[warning, summary].concat())
    );
    let quiet = scratch().run(&["run", "rules", "e.jsonl", "--quiet", "--only", "S*"]);
    assert_eq!((quiet.column("type").as_str(), quiet.stderr.as_str()), ("Single", warning));
}

#[test]
fn readable_lines_hold_no_control_characters() {
    let expected = r#"1970-01-01T00:01:30Z      Pair    user="=1+1"  note="say \"hi\", \u001b[2J\u009b"  (over 1m30s)
1970-01-01T00:01:30Z      Single  size=-1.50
"#;
    assert_eq!(scratch().run(&["run", "rules", "e.jsonl", "--output", "pretty"]).stdout, expected);
    let ran = scratch().write("bad", "{\"time\":\"\\u001b[2J\"}").run(&["run", "rules", "bad"]);
    assert!(!ran.expect(3, &["`\\u001b[2J`"]).stderr.contains('\x1b'));
}

#[test]
fn csv_holds_no_formulas() {
    let expected = "type,began,time,user,note,size\n\
                    Pair,1970-01-01T00:00:00Z,1970-01-01T00:01:30Z,'=1+1,\"say \"\"hi\"\", \x1b[2J\u{9b}\",\n\
                    Single,1970-01-01T00:01:30Z,1970-01-01T00:01:30Z,,,-1.50\n";
    assert_eq!(scratch().run(&["run", "rules", "e.jsonl", "--output", "csv"]).stdout, expected);
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let ran = scratch()
        .shell(r#"yes '{"type":"B","time":1}' | (cantab run rules --lateness 0; echo "exit $?" >&2) | head -1"#);
    assert_eq!((ran.column("type").as_str(), ran.stderr.as_str()), ("Single", "exit 0\n"));
}

#[test]
fn each_failure_has_its_exit_code() {
    let scratch = scratch();
    scratch.run(&["run", "rules", "absent.jsonl"]).expect(1, &["cannot read absent.jsonl"]);
    scratch.run(&["run", "absent.cep"]).expect(2, &["absent.cep"]);
    scratch.run(&["run", "-e", "rule R { match }"]).expect(2, &["error"]);
    scratch.run(&["run", "rules", "--only", "Nothing"]).expect(2, &["Pair, Single"]);
    scratch.run(&["run", "rules", "--lateness", "5"]).expect(2, &["--lateness"]);
    scratch.run(&["run", "rules", "http://localhost"]).expect(2, &["tcp://HOST:PORT"]);
}

/// Fetching ahead begins only with thousands of keys, waiting values or rules, which no small case has.
#[test]
fn thousands_of_keys_and_rules_give_the_same_with_no_optimisation() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(4));
    let event = |time| {
        let kind = ["A", "A", "B", "C"][random.usize(..4)];
        format!("{{\"type\":\"{kind}\",\"time\":{time},\"id\":\"k{}\"}}\n", random.u16(..4000))
    };
    let own_rule = |key| format!("rule R{key} {{ match A(id == \"k{key}\") -> not B(id == \"k{key}\") for 2h }}\n");
    scratch.write("e.jsonl", (1..16_000).map(event).collect::<String>());
    scratch.write("keyed.cep", "rule R by id { match A -> not B for 2h }");
    scratch.write("probed.cep", "rule R { match a: A -> not B(id == a.id) for 2h }");
    scratch.write("many.cep", (0..4000).map(own_rule).collect::<String>());
    let plain = scratch.shell("CANTAB_WITHOUT=all cantab run keyed.cep e.jsonl").column("began");
    assert!(plain.len() > 10_000, "{plain}");
    for rules in ["keyed.cep", "probed.cep", "many.cep"] {
        assert!(scratch.run(&["run", rules, "e.jsonl"]).column("began") == plain, "{rules}");
    }
}

#[test]
fn a_field_that_is_emitted_and_never_came_is_warned_of() {
    let scratch = Scratch::new();
    scratch.write("e", r#"{"type":"A","time":1,"user":"al"}"#);
    let warns = |rules: &str| scratch.run(&["run", "-q", "-e", rules, "e"]).stderr;
    for rules in [
        "rule R { match a: A  emit a.usr }",
        "rule R { match a: A  emit usr: lower(a.usr) }",
        "rule R { match a: A  emit a.usr }  rule S { match r: R  emit r.usr }",
    ] {
        assert!(warns(rules).contains("no event in the input had the field `usr`"), "{rules}");
    }
    assert_eq!(warns("rule R { match a: A  emit who: a.user }  rule S { match r: R  emit r.who }"), "");
}
