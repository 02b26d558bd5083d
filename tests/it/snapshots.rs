//! `cantab test`.

use crate::support::Scratch;

const RULES: &str = "rule Unpaid by id { match Order -> not Paid for 10s }";
const SAMPLE: &str = r#"{"type":"Order","time":0,"id":1}
{"type":"Order","time":15,"id":"a b"}
"#;

fn accepted() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("shop/r.cep", RULES).write("shop/r.jsonl", SAMPLE).run(&["test", "--update"]).expect(0, &[]);
    scratch
}

#[test]
fn the_examples_pass_and_every_rule_of_theirs_fires() {
    for without in ["", "all"] {
        let scratch = Scratch::new();
        let mut command = scratch.command(&["test", concat!(env!("CARGO_MANIFEST_DIR"), "/examples")]);
        let ran = crate::support::Ran::from(command.env("CANTAB_WITHOUT", without).output().unwrap());
        assert_eq!((ran.code, &ran.stderr[..]), (0, ""), "{}", ran.stdout);
    }
}

#[test]
fn a_missing_snapshot_fails_and_is_not_written() {
    let scratch = Scratch::new();
    let ran = scratch.write("r.cep", RULES).write("r.jsonl", SAMPLE).run(&["test"]);
    insta::assert_snapshot!(ran.expect(1, &[]).stdout);
    assert!(!scratch.path("r.snap").exists());
}

#[test]
fn a_change_fails_until_it_is_accepted() {
    let scratch = accepted();
    assert_eq!(scratch.run(&["test"]).expect(0, &[]).stdout, "ok      shop/r.jsonl\n1 case: 1 passed\n");
    let before = scratch.read("shop/r.snap");
    scratch.write("shop/r.cep", RULES.replace("10s", "12s"));
    insta::assert_snapshot!(scratch.run(&["test", "shop"]).expect(1, &[]).stdout);
    assert_eq!(scratch.read("shop/r.snap"), before);
    scratch.run(&["test", "shop/r.cep", "--update"]).expect(0, &[]);
    scratch.run(&["test", "shop/r.snap"]).expect(0, &[]);
}

#[test]
fn a_snapshot_that_windows_has_saved_still_passes() {
    let scratch = accepted();
    scratch.write("shop/r.snap", format!("\u{feff}{}\r\n", scratch.read("shop/r.snap").replace('\n', " \r\n")));
    scratch.run(&["test"]).expect(0, &[]);
}

#[test]
fn a_snapshot_of_a_newer_format_is_not_overwritten() {
    let scratch = accepted();
    let ran = scratch.write("shop/r.snap", "# cantab snapshot, format 2\n").run(&["test", "--update"]);
    assert!(ran.expect(1, &[]).stdout.contains("newer format"));
    assert_eq!(scratch.read("shop/r.snap"), "# cantab snapshot, format 2\n");
}

#[test]
fn each_format_and_any_order_give_the_same_snapshot() {
    let scratch = accepted();
    scratch.write("shop/r.a.csv", "type,time,id\nOrder,15,a b\nOrder,0,1\n");
    scratch.write("shop/r.b.tsv", "type\ttime\tid\nOrder\t0\t1\nOrder\t15\ta b");
    scratch.write("shop/r.c.json", format!("[\n{}]", SAMPLE.replacen('\n', ",\n", 1))).write("shop/r.d.e.log", SAMPLE);
    scratch.run(&["test", "--update"]).expect(0, &[]);
    for case in ["a", "b", "c", "d.e"] {
        assert_eq!(scratch.read(&format!("shop/r.{case}.snap")), scratch.read("shop/r.snap"), "{case}");
    }
}

#[test]
fn a_sample_belongs_to_the_longest_name() {
    let scratch = accepted();
    scratch.write("shop/r.v2.cep", "rule Other { match Order }").write("shop/r.v2.x.jsonl", SAMPLE);
    scratch.run(&["test", "shop/r.v2.x.jsonl", "--update"]).expect(0, &[]);
    assert!(scratch.read("shop/r.v2.x.snap").contains("Other"));
}

#[test]
fn a_folder_of_rules_is_tested_as_one_by_the_samples_beside_it() {
    let scratch = Scratch::new();
    scratch.write("set/a.cep", "let $id = 1").write("set/b.cep", "rule R { match Order(id == $id) }");
    scratch.write("set.x.jsonl", SAMPLE).run(&["test", "--update"]).expect(0, &[]);
    for path in [".", "set", "set/", "./set", "set.x.jsonl"] {
        let ran = scratch.run(&["test", path]);
        assert!(ran.stdout.ends_with("1 case: 1 passed\n") && ran.stderr.is_empty(), "{path}: {ran:?}");
    }
}

#[test]
fn an_attempt_of_select_any_waits_while_any_of_its_combinations_does() {
    let scratch = Scratch::new();
    scratch.write("r.cep", "rule R by k { match A -> not N -> B -> not M -> C within 1m select any }");
    let rows = |(key, kinds): (&str, &str)| kinds.chars().map(|kind| format!("0,{kind},{key}\n")).collect::<String>();
    let sample = [("cancelled", "ABMN"), ("open", "ABMBN")].map(rows).concat();
    scratch.write("r.csv", format!("time,type,k\n{sample}")).run(&["test", "--update"]).expect(0, &[]);
    let snapshot = scratch.read("r.snap");
    assert!(snapshot.contains("k=open") && !snapshot.contains("k=cancelled"), "{snapshot}");
}

#[test]
fn stamps_with_no_year_do_not_depend_on_the_date() {
    let scratch = Scratch::new();
    scratch.write("r.cep", "rule R { match any }").write("r.log", "Feb 29 10:00:00 gate app: up\n");
    assert_eq!(scratch.run(&["test", "--update"]).stderr, "");
    assert!(scratch.read("r.snap").contains("2000-02-29T10:00:00Z"));
}

#[test]
fn an_unreadable_record_is_named_and_recorded() {
    let scratch = accepted();
    scratch.append("shop/r.jsonl", "{\"type\":\n");
    assert!(scratch.run(&["test"]).expect(1, &["shop/r.jsonl:3"]).stdout.contains("+## unreadable\n+line 3\n"));
}

#[test]
fn what_is_not_tested_is_named() {
    let scratch = accepted();
    scratch.append("shop/r.cep", " rule Never { match Refnud }");
    scratch.append("shop/r.jsonl", r#"{"type":"Refund","time":15}"#);
    scratch.write("shop/r.old.snap", "").write("bare.cep", RULES).write("target/broken.cep", "rule");
    let warnings =
        ["no sample made `Never` fire", "did you mean `Refund`", "r.old.snap: its sample has gone", "bare.cep"];
    scratch.run(&["test"]).expect(0, &warnings);
}

#[test]
fn nothing_to_test_is_bad_usage() {
    let scratch = Scratch::new();
    scratch.run(&["test"]).expect(2, &["no `.cep` file"]);
    scratch.write("r.cep", RULES).write("other.jsonl", SAMPLE).run(&["test"]).expect(2, &["no rule file has a sample"]);
    scratch.run(&["test", "other.jsonl"]).expect(2, &["neither a rule file nor a sample"]);
    scratch.run(&["test", "absent"]).expect(2, &["cannot read absent"]);
}

#[test]
fn junit_has_every_outcome() {
    let scratch = accepted();
    scratch.write("shop/r.<&>.jsonl", "").write("shop/r.twin.csv", "").write("shop/r.twin.tsv", "");
    scratch.write("bad.cep", "rule R { match A* }").write("bad.jsonl", "");
    scratch.run(&["test", "--junit", "out.xml"]).expect(2, &[]);
    let untimed = |line: &str| match line.split_once(" time=\"") {
        Some((start, rest)) => format!("{start}{}\n", rest.split_once('"').unwrap().1),
        None => format!("{line}\n"),
    };
    insta::assert_snapshot!(scratch.read("out.xml").lines().map(untimed).collect::<String>());
}
