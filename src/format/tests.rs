use std::fmt::Write;

use fastrand::Rng;

use super::{WIDTH, format, in_style_of};
use crate::compile::check::check;
use crate::compile::fingerprint;
use crate::compile::settings::InputSettings;
use crate::syntax::{Sources, Token, lex_with_comments};
use crate::testing::for_random_cases;

fn formatted(text: &str) -> Option<String> {
    format(&Sources::one("test.cep", text), 0).ok()
}

/// Each one's name and text.
fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("cases.txt").split("=== ").skip(1).map(|case| case.split_once('\n').unwrap())
}

#[test]
fn styles() {
    let mut shown = String::new();
    for (name, text) in cases() {
        write!(shown, "=== {name}\n{}", formatted(text).unwrap_or("it does not parse\n".into())).unwrap();
    }
    insta::assert_snapshot!(shown);
}

/// With the comments, and whether each stands on a line of its own.
fn tokens(text: &str) -> Vec<(&str, bool)> {
    let describe = |(start, token, end): (u32, Token, u32)| {
        let before = text[..start as usize].trim_end_matches([' ', '\t']);
        let is_alone = token == Token::Comment && (before.is_empty() || before.ends_with('\n'));
        (text[start as usize..end as usize].trim_end(), is_alone)
    };
    lex_with_comments(text).map(describe).collect()
}

fn meaning(text: &str) -> Option<Vec<String>> {
    let set = check(&Sources::one("test.cep", text), &InputSettings::default()).0?;
    Some(set.rules.iter().map(|rule| fingerprint(rule, &set.schema)).collect())
}

/// The same tokens, with any white space and comments between them.
fn scrambled(text: &str, rng: &mut Rng) -> String {
    const GAPS: [&str; 7] = ["  ", "\t", "\n", "\n\n\n  ", " # after é\n", "\n # alone\n", "#\n\n#\n"];
    let share = rng.choice([0, 3, 30]).unwrap();
    let (mut scrambled, mut last_end) = (String::new(), 0);
    for (start, token, end) in lex_with_comments(text) {
        scrambled += &text[last_end..start as usize];
        if rng.u32(..100) < share {
            scrambled += rng.choice(GAPS).unwrap();
        }
        scrambled += &text[start as usize..end as usize];
        if token == Token::Text && rng.bool() {
            // So that lines overflow.
            scrambled.insert_str(scrambled.len() - 1, &"x".repeat(rng.usize(..WIDTH)));
        }
        last_end = end as usize;
    }
    scrambled
}

fn check_properties(text: &str) -> Result<(), String> {
    let once = formatted(text).ok_or("it does not parse")?;
    let fault = if tokens(&once) != tokens(text) {
        "a token or a comment has changed"
    } else if meaning(&once) != meaning(text) {
        "the meaning has changed"
    } else if formatted(&once).as_ref() != Some(&once) {
        "a second pass changes it"
    } else {
        return Ok(());
    };
    Err(format!("{fault}:\n{text}\n--- became\n{once}\n--- and then\n{}", formatted(&once).unwrap_or_default()))
}

#[test]
fn the_meaning_and_the_comments_stay_and_a_second_pass_changes_nothing() {
    for_random_cases(400, |case| check_properties(&scrambled(&case.rules, &mut Rng::with_seed(case.seed))));
    for (_, text) in cases().filter(|(_, text)| formatted(text).is_some()) {
        for seed in 0..60 {
            check_properties(&scrambled(text, &mut Rng::with_seed(seed))).unwrap_or_else(|fault| panic!("{fault}"));
        }
    }
}

#[test]
fn the_result_is_no_longer_than_the_text_allows() {
    let text = format!("let $a = concat(\"{}\", [1{}])", "x".repeat(50_000), ",\n2".repeat(5_000));
    assert!(formatted(&text).unwrap().len() < 3 * text.len());
}

#[test]
fn line_ends_and_the_byte_order_mark_stay() {
    assert_eq!(in_style_of("\u{feff}a\r\nb", "a\nb\n"), "\u{feff}a\r\nb\r\n");
    assert_eq!(in_style_of("a\nb\r\n", "a\nb\n"), "a\nb\n");
}
