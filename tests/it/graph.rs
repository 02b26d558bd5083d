//! `cantab graph`. What is in each picture is tested beside the drawing code.

use crate::support::Scratch;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// `INSTA_UPDATE=always` draws them again.
#[test]
fn the_manuals_pictures_are_fresh() {
    let pictures: [(&str, &str, &[&str]); 3] = [
        ("break-in", "ssh", &["--rule", "BreakIn"]),
        ("fulfilled", "orders", &["--rule", "Fulfilled"]),
        ("office", "office", &[]),
    ];
    for (picture, example, flags) in pictures {
        let ran = Scratch::new().run(&[&["graph", &format!("{ROOT}/examples/{example}")], flags].concat());
        let path = format!("{ROOT}/docs/images/{picture}.svg");
        if std::env::var("INSTA_UPDATE").is_ok_and(|update| update == "always") {
            std::fs::write(&path, &ran.expect(0, &[]).stdout).unwrap();
        }
        let stored = std::fs::read_to_string(&path).unwrap();
        assert!(stored.lines().eq(ran.stdout.lines()), "{path} is stale: run this test with INSTA_UPDATE=always");
    }
}

#[test]
fn one_rule_gives_its_automaton_and_several_their_cascade() {
    let draw = |rules| Scratch::new().run(&["graph", "-e", rules, "--output", "dot"]).stdout;
    assert!(draw("rule R { match A }").contains("label=\"rule R\""));
    assert!(draw("rule R { match A } rule S { match R }").contains("label=\"cascade\""));
}

#[test]
fn a_misspelt_rule_and_invalid_rules_are_bad_usage() {
    let scratch = Scratch::new();
    scratch
        .run(&["graph", "-e", "rule BreakIn { match A }", "--rule", "Breakin"])
        .expect(2, &["did you mean `BreakIn`"]);
    scratch.run(&["graph", "-e", "rule R { match A* }"]).expect(2, &["could match no event"]);
}
