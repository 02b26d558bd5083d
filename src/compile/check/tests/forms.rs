//! The checked form of what is accepted.

use super::accepted;
use crate::compile::check::check;
use crate::compile::rule::{AtomRange, Duration, Length, Pattern, Rule};
use crate::compile::settings::{Format, InputSettings, parse_time_zone};
use crate::event::time::{SECOND, format_span};
use crate::event::{Path, PathStep};
use crate::syntax::{Sources, parse_duration, parse_path};

/// Atoms by their numbers, and every group in parentheses.
fn bracketed(pattern: &Pattern) -> String {
    let joined = |joint: &str| format!("({})", pattern.parts().map(bracketed).collect::<Vec<_>>().join(joint));
    let numbers = |atoms: &AtomRange| atoms.iter().map(|atom| atom.0.to_string()).collect::<Vec<_>>().join("|");
    let length = |duration: &Duration| match duration.length {
        Length::Fixed(nanos) => format_span(nanos),
        Length::Limit(limit) => format!("limit{}", limit.0),
    };
    match pattern {
        Pattern::Atom(atom) => atom.0.to_string(),
        Pattern::Chain(links) => {
            let joints = links.iter().map(|link| [if link.strong { " ; " } else { " " }.into(), bracketed(&link.step)]);
            format!("({})", joints.flatten().collect::<String>().trim_start())
        }
        Pattern::Either(_) => joined(" | "),
        Pattern::Both(_) => joined(" & "),
        Pattern::Repeat { body, least, most } => {
            format!("{}{{{least},{}}}", bracketed(body), most.map(|most| most.to_string()).unwrap_or_default())
        }
        Pattern::Wait(timer) => length(timer),
        Pattern::Not(atoms) => format!("!{}", numbers(atoms)),
        Pattern::Within(body, limit) => format!("({} within {})", bracketed(body), length(limit)),
        Pattern::Unless(body, atoms) => format!("({} unless {})", bracketed(body), numbers(atoms)),
        Pattern::Where(body, condition) => format!("({} where {})", bracketed(body), condition.0),
    }
}

fn bracketed_with_look_behinds(rule: &Rule) -> String {
    let behinds = rule.look_behinds.iter();
    let behinds =
        behinds.map(|behind| format!("[{} {}] ", behind.atom.0, behind.reach.map_or("ever".into(), format_span)));
    behinds.chain([bracketed(&rule.pattern)]).collect()
}

#[test]
fn patterns() {
    for (written, form) in [
        ("((A))", "0"),
        ("A -> not (B | C) -> D unless (E | F)", "((0 !1|2 3) unless 4|5)"),
        ("not (A | B) for 1s -> C", "[0 1s] [1 1s] 2"),
        ("A+ per 1h", "((0{1,} within limit0) & limit0)"),
        ("A -> not B every 1m", "(0 (1m unless 1){1,})"),
        ("a: A -> wait (a.v) -> wait (v) -> wait until (t) within (2 * 1m)", "((0 limit0 limit1 limit2) within 2m)"),
        ("A -> wait(v) -> wait (v > 1) -> `wait` (v) -> wait (v)+ -> w: wait (v)", "(0 1 2 3 4{1,} 5)"),
        ("per -> every -> ilike(per > every and ilike ilike 'a') -> week", "(0 1 2 3)"),
        ("A -> B ; C -> (D ; E)", "(0 1 ; 2 (3 ; 4))"),
        ("A -> B* -> C? -> D{2} -> E{2,} -> F{2,3}", "(0 1{0,} 2{0,1} 3{2,2} 4{2,} 5{2,3})"),
        ("A+ for 1h30m", "((0{1,} within 1h30m) & 1h30m)"),
        ("A -> not B for 1.5s", "(0 (1s500ms unless 1))"),
        ("A -> not B -> (C | wait 1s)", "(0 !1 (2 | 1s))"),
        ("A & B & C within 1s unless D where x where y", "(((((0 & 1 & 2) within 1s) unless 3) where 0) where 1)"),
        ("not A -> not B for 5s ; C ; D within 1m", "[0 ever] [1 5s] ((2 ; 3) within 1m)"),
        ("(not A -> not B for 1s) -> (not C -> D within 2s) ; E", "[0 ever] [1 1s] [2 ever] ((3 within 2s) ; 4)"),
        ("(not A -> B)+ -> C", "((!0 1){1,} 2)"),
        ("wait -> wait: within within 1s", "((0 1) within 1s)"),
    ] {
        let set = accepted(&format!("rule R {{ match {written} }}"));
        assert_eq!(bracketed_with_look_behinds(&set.rules[0]), form, "{written}");
    }
}

#[test]
fn next_to_run_is_the_first_written_rule_whose_sources_have_run() {
    let set = accepted(
        "rule A { match D } rule B { match X(hour(time) > 1) } rule C { match A } rule D { match B } rule E { match X }",
    );
    assert_eq!(set.rules.iter().map(|rule| rule.name.as_str()).collect::<String>(), "BDACE");
}

#[test]
fn the_schema_has_only_the_fields_that_are_read() {
    let set = accepted(
        "event E where m matches '(?<unread>a)(?<k>b)'
         rule R by k { match a: E(this.a.b[1] > 0) -> `a b`.c(time > a.began) emit a.`x.y`, was: prev.type }",
    );
    let fields: Vec<String> = set.schema.paths().iter().map(Path::to_string).collect();
    assert_eq!(fields, ["k", "a.b[1]", "x.y", "type", "m"]);
    assert_eq!(set.rules[0].atoms[1].kind, Some(set.schema.type_id("a b.c")));
}

#[test]
fn flags_override_the_input_block() {
    let sources = Sources::one("r.cep", "input { format: csv, year: 2017, time: `time:timestamp`, }");
    let overrides = InputSettings { format: Some(Format::Tsv), ..InputSettings::default() };
    let input = check(&sources, &overrides).0.unwrap().input;
    assert_eq!((input.format, input.year), (Some(Format::Tsv), Some(2017)));
    assert_eq!(input.time_fields, Some(vec![Path::name("time:timestamp")]));
}

#[test]
fn the_values_of_flags() {
    for (text, nanos) in
        [("0", 0), ("0s", 0), ("1h30m", 5400 * SECOND), ("0.1s", SECOND / 10), ("1ms1us1ns", 1_001_001)]
    {
        assert_eq!(parse_duration(text), Ok(nanos));
    }
    for text in ["", "5", "s", "-1s", "1.s", ".5s", "1.2.3s", "5min", "1s ", "106752d"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
    let steps = vec![PathStep::Name("a".into()), PathStep::Name("b c".into()), PathStep::Index(2)];
    assert_eq!(parse_path("a.`b c`[2]"), Ok(Path(steps)));
    for name in ["@timestamp", "Start Time", "concept:name", "event-type", "in", "id#", "7"] {
        assert_eq!(parse_path(name), Ok(Path::name(name)));
    }
    assert!(parse_path("").is_err() && parse_path("`a").is_err());
    for (name, seconds) in [("utc", 0), ("+05:30", 19_800), ("-0800", -28_800), ("+02", 7200)] {
        assert_eq!(parse_time_zone(name).unwrap().to_offset(jiff::Timestamp::UNIX_EPOCH).seconds(), seconds);
    }
}
