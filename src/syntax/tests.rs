//! The tree keeps comments, and they change nothing else in it.

use super::parser::parse_tree;
use super::{Diagnostics, Sources, lex, one_line, parse_expression};

/// Every kind of item, clause, step and operator.
const EVERYTHING: &str = r#"
    input { format: csv, time: `created at`, }
    let $limit = -1.5 * (2 + 3) % 4
    event Big where size ?? 0 >= $limit and not (a.b[0] in [1, "x"] or c not like 'y*')
    private rule a.R by k, l {
        match not Z for 1h -> a: A(has(v)){2,3} ; (B+ for 5s | any? & wait 1m) within 5m unless C where true
        select any report all suppress until quiet 1d emit n: count(a), a.v
    }"#;

/// The comments of a text that has no error. Each one's span must hold its text.
fn comments_of(text: &str) -> Vec<&str> {
    let mut diagnostics = Diagnostics::default();
    let file = parse_tree(3, text, &mut diagnostics);
    assert_eq!(diagnostics.error_count(), 0, "{text}");
    for comment in &file.comments {
        assert_eq!(comment.span.file, 3);
        assert_eq!(&text[comment.span.range()], comment.text);
    }
    file.comments.iter().map(|comment| comment.text).collect()
}

#[test]
fn a_comment_is_kept_before_and_after_every_token() {
    let mut text = String::from("# first\n");
    let mut expected = vec!["# first".to_owned()];
    for (number, (start, _, end)) in lex(EVERYTHING).into_iter().enumerate() {
        text += &format!("{}# after {number}\n", &EVERYTHING[start as usize..end as usize]);
        expected.push(format!("# after {number}"));
    }
    assert_eq!(comments_of(&text), expected);
    assert_eq!(parse_tree(0, &text, &mut Diagnostics::default()).items.len(), 4);
}

#[test]
fn the_last_line_needs_no_line_end() {
    assert_eq!(comments_of("let $a = 1 # last"), ["# last"]);
    assert_eq!(comments_of("let $a = 1 #"), ["#"]);
    assert_eq!(comments_of("# nothing else"), ["# nothing else"]);
}

#[test]
fn a_line_end_is_no_part_of_a_comment() {
    let text = "# one \r\n#\r\nlet $a = 1 # twö\r\n\r\n#\n";
    assert_eq!(comments_of(text), ["# one ", "#", "# twö", "#"]);
    assert_eq!(comments_of(Sources::one("r.cep", text).text(0)), ["# one ", "#", "# twö", "#"]);
}

#[test]
fn a_mark_inside_quotes_starts_no_comment() {
    let text = "event E where `id#` == \"a \\\" # b // c\" and m matches '(?x) a # b\n /* c' # real";
    assert_eq!(comments_of(text), ["# real"]);
}

#[test]
fn a_quote_inside_a_comment_starts_no_text() {
    assert_eq!(comments_of("# it's \"a` ## /* b\nlet $a = 'x' # c'"), ["# it's \"a` ## /* b", "# c'"]);
}

#[test]
fn comments_are_kept_once_around_items_that_are_skipped_or_parsed_again() {
    let text = "rule A { # one\n match -> } # two\n rule B { match X(a && # three\n b) }";
    let mut diagnostics = Diagnostics::default();
    let file = parse_tree(0, text, &mut diagnostics);
    assert_eq!(diagnostics.error_count(), 2);
    assert_eq!(file.items.len(), 1);
    assert_eq!(file.comments.iter().map(|comment| comment.text).collect::<Vec<_>>(), ["# one", "# two", "# three"]);
}

#[test]
fn a_lone_expression_may_have_comments() {
    let text = "a > 1 # why\n  and b # last";
    assert!(parse_expression(0, text, &mut Diagnostics::default()).is_some());
    assert_eq!(one_line(text), "a > 1 and b");
}
