mod forms;
mod limits;

use super::{check, check_filter, describe_bound, unbounded_state};
use crate::compile::rule::RuleSet;
use crate::compile::settings::InputSettings;
use crate::event::Schema;
use crate::syntax::{Diagnostic, Sources, render};

/// Rule texts, with a blank line between one and the next.
const SYNTAX: &str = include_str!("cases/syntax.txt");
const COMMON_MISTAKES: &str = include_str!("cases/common_mistakes.txt");
const REFUSALS: &str = include_str!("cases/refusals.txt");
const WARNINGS: &str = include_str!("cases/warnings.txt");
const CLEAN: &str = include_str!("cases/clean.txt");
const BOUNDS: &str = include_str!("cases/bounds.txt");

fn cases(file: &str) -> impl Iterator<Item = &str> {
    file.trim_end().split("\n\n")
}

/// The rules, and their diagnostics as the user sees them.
fn checked(text: &str) -> (Option<RuleSet>, String) {
    let sources = Sources::one("r.cep", text);
    let (rules, diagnostics) = check(&sources, &InputSettings::default());
    assert_eq!(rules.is_none(), diagnostics.iter().any(Diagnostic::is_error), "{text}");
    assert!(diagnostics.iter().all(|diagnostic| diagnostic.help.is_some()), "no help for {text}");
    (rules, render(&diagnostics, &sources, false))
}

fn accepted(text: &str) -> RuleSet {
    let (rules, report) = checked(text);
    rules.unwrap_or_else(|| panic!("{report}"))
}

fn reports(file: &str, legal: bool) -> String {
    let report = |text: &str| {
        let (rules, report) = checked(text);
        assert!(rules.is_some() == legal && !report.is_empty(), "{text}\n{report}");
        report
    };
    cases(file).map(report).collect::<Vec<_>>().join("----\n")
}

#[test]
fn syntax_errors() {
    insta::assert_snapshot!(reports(SYNTAX, false));
}

#[test]
fn common_mistakes() {
    insta::assert_snapshot!(reports(COMMON_MISTAKES, false));
}

#[test]
fn refusals() {
    insta::assert_snapshot!(reports(REFUSALS, false));
}

#[test]
fn warnings() {
    insta::assert_snapshot!(reports(WARNINGS, true));
}

#[test]
fn near_misses_draw_no_diagnostic() {
    for text in cases(CLEAN) {
        assert_eq!(checked(text).1, "", "{text}");
    }
}

#[test]
fn what_bounds_state() {
    for case in BOUNDS.lines() {
        let (body, bound) = case.split_once("  => ").unwrap();
        let set = accepted(&format!("rule R {{ match {body} }}"));
        assert_eq!(describe_bound(&set.rules[0]), bound, "{body}");
        assert_eq!(unbounded_state(&set.rules).len(), bound.matches("for ever").count(), "{body}");
    }
}

#[test]
fn files_share_constants_and_are_named_in_errors() {
    let mut sources = Sources::one("a.cep", "\u{feff}rule R {\r\n  match A(v > $limit)\r\n}\r\n");
    sources.add("b.cep", "let $limit = 3\rrule R { match B }");
    let (_, diagnostics) = check(&sources, &InputSettings::default());
    insta::assert_snapshot!(render(&diagnostics, &sources, false));
}

#[test]
fn control_characters_are_never_printed() {
    let (_, report) = checked("rule R { match A(`\x1b[2J\u{9b}\u{202e}`(1) and \x07) } # \x1b]0;title\x07");
    assert!(report.contains("U+0007"), "{report}");
    assert!(report.chars().all(|shown| shown == '\n' || !shown.is_control() && shown != '\u{202e}'), "{report:?}");
}

#[test]
fn a_bad_filter_leaves_the_schema_alone() {
    let mut schema = Schema::default();
    for (text, cause) in [
        ("a > 1 && b", "expected `and`"),
        ("a > prev.a", "`prev` means nothing"),
        ("count(a) > 1", "`count` means nothing"),
        ("a > 1 }", "expected an operator"),
        ("", "expected a value"),
    ] {
        let errors =
            check_filter(&Sources::one("where", text), &mut schema, &Default::default(), &mut Default::default())
                .unwrap_err();
        assert!(errors[0].message.contains(cause), "{text}: {errors:?}");
    }
    assert!(schema.paths().is_empty());
    check_filter(
        &Sources::one("where", "this.a > 1 or b.c"),
        &mut schema,
        &Default::default(),
        &mut Default::default(),
    )
    .unwrap();
    assert_eq!(schema.paths().iter().map(ToString::to_string).collect::<Vec<_>>(), ["a", "b.c"]);
}
