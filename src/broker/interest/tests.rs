use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::broker::{Classes, Filter, Reader, Viewer};
use crate::codec::JsonEvent;
use crate::compile::expr::RegexMemory;
use crate::compile::table::OtherTables;
use crate::compile::{CompileOptions, Program};
use crate::syntax::Sources;

/// A list of types, and a condition or nothing.
struct Subscription {
    types: Globs,
    reader: Reader,
    terms: Vec<Term>,
}

impl Subscription {
    fn new(types: &str, condition: &str) -> Subscription {
        let (types, condition) = (Globs::parse(types).unwrap(), Some(condition).filter(|text| !text.is_empty()));
        let mut filter = Filter::of_types(types.clone(), Viewer::unlimited(), Classes::All);
        if let Some(text) = condition {
            let compiled = filter.with_condition(text, &OtherTables::default(), &mut RegexMemory::default());
            filter = compiled.unwrap_or_else(|error| panic!("{error}"));
        }
        Subscription { types, terms: terms_of_filter(&filter, condition), reader: Reader::new(Arc::new(filter), 0) }
    }

    fn of_interest(interest: &Interest) -> Subscription {
        let types = if interest.types.is_empty() { "sys.None".into() } else { interest.types.join(",") };
        Subscription::new(&types, interest.condition.as_deref().unwrap_or_default())
    }

    fn accepts(&mut self, name: &str, json: &str) -> bool {
        self.types.select(name) && self.reader.satisfies(&JsonEvent { name, began: 0, time: 0, json }, &mut 0).unwrap()
    }
}

fn shown(terms: Vec<Term>) -> String {
    let Interest { types, condition, .. } = Interest::of(terms);
    format!("{} | {}", types.join(","), condition.unwrap_or_default()).trim().into()
}

#[test]
fn filters_are_covered_and_merged() {
    let cases: &[(&[(&str, &str)], &str)] = &[
        (&[], "|"),
        (&[("T", "price > 100"), ("T", "price > 50")], r#"T | type == "T" and price > 50"#),
        (&[("shares.asx.*", "price > 1"), ("shares.*", ""), ("shares.nyse.ibm,sys.*", "")], "shares.* |"),
        (
            &[("A", "n >= 1 and n < 5"), ("A", "5 <= n and n <= 9"), ("A", "n == 12")],
            r#"A | type == "A" and (n == 12 or n >= 1 and n <= 9)"#,
        ),
        (
            &[("A", "s == 'x' and n > 1"), ("A", "n > 1 and s == 'y'")],
            r#"A | type == "A" and n > 1 and s in ["x", "y"]"#,
        ),
        (&[("A", "n > 1"), ("B", "n > 1")], r#"A,B | type in ["A", "B"] and n > 1"#),
        (&[("A", "n > 5 and n < 3")], "|"),
        (&[("*", "s matches 'a+' and n * 2 > 1"), ("A", "s matches 'a+' and n > 7")], "* | (s matches 'a+')"),
        (&[("A", "`for`.`a b`[0] < -0.5"), ("*", "time > '2024-01-01'")], "* |"),
        (&[("A", "`for`.`a b`[0] < -0.5")], r#"A | type == "A" and `for`.`a b`[0] < -0.5"#),
    ];
    for (filters, expected) in cases {
        let terms = filters.iter().flat_map(|(types, condition)| Subscription::new(types, condition).terms);
        assert_eq!(shown(terms.collect()), *expected, "{filters:?}");
    }
}

#[test]
fn a_rule_wants_what_its_steps_test_of_the_event_alone() {
    for (rules, expected) in [
        (
            "rule R { match a: A(a.n > 1) -> not B(n > a.n and s == 'x') for 1s }",
            r#"A,B | type == "A" and n > 1 or type == "B" and s == "x""#,
        ),
        (
            "rule R { match A } rule S { match R -> sys.Late } table T by k { from C(n < 1) }",
            r#"A,C | type == "C" and n < 1 or type == "A""#,
        ),
        (
            "let $BIG = 9 let $WORD = 'x' rule R { match a: A(a.s != 'y' and n > $BIG and contains(s, $WORD) and n != 4) }",
            r#"A | type == "A" and n > 9 and (n != 4)"#,
        ),
        ("rule R { match A(hour(time) > 9 or n > 1) }", "A |"),
        ("rule R by k { match A -> B select strict }", "* |"),
        (
            "event Failed where s matches 'no (?<who>.+)' event Unused where n > 1 rule R { match Failed(who == 'x') }",
            r#"* | (s matches 'no (?<who>.+)') or type == "Failed" and who == "x""#,
        ),
    ] {
        let program = Program::new(Sources::one("rules", rules), &CompileOptions::default()).unwrap();
        let mut terms = terms_of_rules(&program);
        terms.extend(terms_of_declarations(&program, &terms));
        assert_eq!(shown(terms), expected, "{rules}");
    }
}

const NAMES: [&str; 7] = ["a", "a.x", "a.y", "b", "7", "x y", ""];
const GLOBS: [&str; 9] = ["*", "a", "a.*", "a.x", "*.x,b", "a*,b", "7", "a.?", "x y"];
const NUMBERS: [&str; 9] = ["-1", "0", "-0.0", "0.1", "1", "2", "2.5", "7", "9007199254740993"];
const TEXTS: [&str; 9] =
    [r#""""#, r#""w""#, r#""web""#, r#""web-1""#, r#""7""#, r#""007""#, r#""w*""#, r#""é\"\n""#, r#""2024-01-01""#];
const PATTERNS: [&str; 6] = ["'*'", "'w*'", "'web*'", "'0*'", "'w?b*'", "'7'"];

fn pick<'a>(rng: &mut Rng, items: &[&'a str]) -> &'a str {
    items[rng.usize(..items.len())]
}

fn constant(rng: &mut Rng) -> &'static str {
    let items = if rng.bool() { &NUMBERS } else { &TEXTS };
    pick(rng, items)
}

fn condition(rng: &mut Rng, depth: u32) -> String {
    let field = pick(rng, &["n", "n", "s", "s", "k.deep", "type"]);
    match rng.u32(..if depth == 0 { 10 } else { 17 }) {
        0..3 => format!("{field} {} {}", pick(rng, &["<", "<=", ">", ">=", "==", "!="]), pick(rng, &NUMBERS)),
        3 => format!("{} {} {field}", constant(rng), pick(rng, &["<", ">=", "=="])),
        4 | 5 => format!("{field} == {}", constant(rng)),
        6 => format!("{field} {} [{}, {}]", pick(rng, &["in", "in", "not in"]), constant(rng), constant(rng)),
        7 => format!("{field} {} {}", pick(rng, &["like", "like", "ilike", "not like"]), pick(rng, &PATTERNS)),
        8 => format!("{field} like [{}, {}]", pick(rng, &PATTERNS), pick(rng, &PATTERNS)),
        9 => pick(rng, &["s matches '^w'", "n + 1 > 2", "starts_with(s, 'w')", "n == true", "n > s", "has(k)"]).into(),
        10..14 => format!("({}) and ({})", condition(rng, depth - 1), condition(rng, depth - 1)),
        14 | 15 => format!("({}) or ({})", condition(rng, depth - 1), condition(rng, depth - 1)),
        _ => format!("not ({})", condition(rng, depth - 1)),
    }
}

fn event(rng: &mut Rng) -> (&'static str, String) {
    let name = pick(rng, &NAMES);
    let mut value =
        || if rng.u8(..6) == 0 { pick(rng, &["null", "true", "7.0", "[1]", "1e400"]) } else { constant(rng) };
    let fields = format!(r#""n":{},"s":{},"k":{{"deep":{}}}"#, value(), value(), value());
    let kind = if name == "7" { name.into() } else { format!("{name:?}") };
    (name, if name.is_empty() { format!("{{{fields}}}") } else { format!(r#"{{"type":{kind},{fields}}}"#) })
}

#[test]
fn no_event_that_a_filter_accepts_is_refused_by_what_stands_in_its_place() {
    let (mut wanted, mut refused) = (0, 0);
    for seed in 0..1_000 {
        let rng = &mut Rng::with_seed(seed);
        let texts: Vec<_> = (0..rng.usize(1..8)).map(|_| (pick(rng, &GLOBS), condition(rng, 2))).collect();
        let mut subscriptions: Vec<_> = texts.iter().map(|(types, text)| Subscription::new(types, text)).collect();
        let max_bytes = [MAX_CONDITION_BYTES, MAX_CONDITION_BYTES, 100, 10][rng.usize(..4)];
        let interest = Interest::within(subscriptions.iter().flat_map(|it| it.terms.clone()).collect(), max_bytes);
        assert!(interest.condition.as_ref().is_none_or(|text| text.len() <= max_bytes));
        let mut sent = Subscription::of_interest(&interest);
        for (name, json) in (0..60).map(|_| event(rng)) {
            let (is_wanted, is_sent) =
                (subscriptions.iter_mut().any(|it| it.accepts(name, &json)), sent.accepts(name, &json));
            assert!(is_sent || !is_wanted, "seed {seed}: {json} fits {texts:?}, and not {interest:?}");
            wanted += u32::from(is_wanted);
            refused += u32::from(!is_sent);
        }
    }
    assert!(wanted > 10_000 && refused > 10_000, "{wanted} were wanted, and {refused} refused");
}

#[test]
fn a_long_or_accepts_the_same_events_with_its_index() {
    let mut accepted = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let parts = Vec::from_iter((0..10).map(|_| format!("({}) and ({})", condition(rng, 0), condition(rng, 1))));
        let [mut indexed, mut plain] = [(); 2].map(|()| Subscription::new("*", &parts.join(" or ")));
        plain.reader.uses_index = false;
        for (name, json) in (0..40).map(|_| event(rng)) {
            let expected = plain.accepts(name, &json);
            assert_eq!(indexed.accepts(name, &json), expected, "seed {seed}: {json} and {parts:?}");
            accepted += u32::from(expected);
        }
    }
    assert!((2_000..10_000).contains(&accepted), "{accepted}");
}

#[test]
fn past_its_limits_it_drops_the_rarest_fields_and_then_the_longest_tests() {
    let many_fields =
        (0..100).flat_map(|n| Subscription::new(&format!("T{n}"), &format!("f{n} > 1 and common > 1")).terms);
    let interest = Interest::of(many_fields.collect());
    assert!(interest.is_widened && Subscription::of_interest(&interest).reader.filter().paths().len() == 64);

    let ranges = (0..50).flat_map(|n| Subscription::new("T", &format!("s == 'S{n}' and n > {n} and n < 9{n}")).terms);
    let interest = Interest::within(ranges.collect(), 500);
    assert!(
        interest.is_widened && interest.condition.unwrap().starts_with(r#"type == "T" and s in ["S0", "S1", "S10""#)
    );
}
