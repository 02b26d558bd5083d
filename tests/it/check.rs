//! `cantab check`.

use crate::support::{Ran, Scratch};

/// The exit code, stdout and stderr of `cantab check` in a folder of rules.
fn check(arguments: &[&str]) -> (i32, String, String) {
    let scratch = Scratch::new();
    for (name, text) in [
        ("good.cep", "input { format: csv } rule Pair { match A -> B within 5m }"),
        ("bad.cep", "rule R { match A(v = 1) } rule S { match B* }"),
        ("set/a.cep", "rule Second { match First(n > $most) -> B }"),
        ("set/b.cep", "input { format: tsv } let $most = 3 rule First { match A emit n }"),
    ] {
        scratch.write(name, text);
    }
    let Ran { code, stdout, stderr } = scratch.run(&[&["check"], arguments].concat());
    (code, stdout, stderr)
}

#[test]
fn a_folder_is_one_set_and_a_warning_is_no_failure() {
    let (code, stdout, stderr) = check(&["set"]);
    assert_eq!(stdout, "First   keeps no attempts\nSecond  an attempt can wait for ever\n2 rules, 1 warning\n");
    assert!(code == 0 && stderr.starts_with("warning: attempts of `Second` can wait for ever"), "{stderr}");
}

#[test]
fn every_set_is_checked_even_after_a_bad_one() {
    let (code, stdout, stderr) = check(&["bad.cep", "absent.cep", "good.cep", "set"]);
    assert_eq!((code, stderr.lines().filter(|line| line.starts_with("error")).count()), (2, 3), "{stderr}");
    assert!(stdout.contains("good.cep: 1 rule, no warnings\n") && stdout.contains("set: 2 rules"), "{stdout}");
}

#[test]
fn a_rule_name_cannot_drive_the_terminal() {
    let (code, stdout, _) = check(&["-e", "rule `\x1b[2J` { match A }"]);
    assert_eq!((code, &*stdout), (0, "\\u001b[2J  keeps no attempts\n1 rule, no warnings\n"));
}

#[test]
fn a_rule_file_is_not_taken_for_an_input() {
    let scratch = Scratch::new();
    scratch.write("a.cep", "rule A { match X }").write("b.cep", "rule B { match Y }").write("in.jsonl", "");
    for arguments in [&["run", "a.cep", "b.cep", "in.jsonl"][..], &["explain", "in.jsonl", "b.cep"]] {
        scratch.run(arguments).expect(2, &["b.cep is a rule file", "one folder"]);
    }
}
