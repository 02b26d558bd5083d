//! No text may panic, overflow the stack or hang. Anything quadratic here would take hours.

use super::*;

const MANY: usize = 30_000;

fn numbered(count: usize, joint: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(joint)
}

fn rule(pattern: impl AsRef<str>) -> String {
    format!("rule R {{ match {} }}", pattern.as_ref())
}

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    [open.repeat(depth), inside.into(), close.repeat(depth)].concat()
}

fn assert_refused(text: &str, cause: &str) {
    let (rules, report) = checked(text);
    assert!(rules.is_none() && report.contains(cause), "{report}");
    assert!(report.len() < 200_000);
}

#[test]
fn long_runs_of_one_operator_are_accepted() {
    for run in ["v or ", "v and ", "v + ", "1 * ", "v ?? ", "not ", "- "] {
        accepted(&rule(format!("A({}v)", run.repeat(MANY))));
    }
    for joint in [" -> ", " | ", " & "] {
        let set = accepted(&rule(numbered(MANY, joint, |n| format!("x{n}: A(x{n}.v > 1)"))));
        assert_eq!(unbounded_state(&set.rules).len(), usize::from(joint != " | "));
    }
}

#[test]
fn long_cascades_are_ordered_and_long_cycles_named() {
    let cascade = numbered(MANY, "\n", |n| format!("rule R{n} {{ match R{} }}", n + 1));
    assert_eq!(accepted(&cascade).rules[0].name, format!("R{}", MANY - 1));
    assert_refused(&format!("{cascade} rule R{MANY} {{ match R0 }}"), "(29993 more)");
    accepted(&(numbered(MANY, "\n", |n| format!("let $c{n} = $c{} + 1", n + 1)) + &format!(" let $c{MANY} = 0")));
}

#[test]
fn long_lists_of_patterns_and_of_events_are_accepted() {
    let list = |pattern: &str| numbered(10_000, ", ", |n| pattern.replace('#', &n.to_string()));
    accepted(&rule(format!("A(v ilike [{}] or v matches [{}])", list("'*\\#.exe'"), list("'^u#$'"))));
    accepted(&rule(format!("A -> not ({}) for 1s", numbered(MANY, " | ", |n| format!("B{n}")))));
    let uses = numbered(MANY, "\n", |n| format!("rule R{n} {{ match A(v ilike $all) }}"));
    accepted(&format!("let $all = [{}] {uses}", list("'*#*'")));
}

#[test]
fn names_that_are_written_out_stop_at_their_limits() {
    let chain = |count, of: &str| {
        numbered(count, "\n", |n| format!("let $c{} = {}", n + 1, of.replace('#', &n.to_string()))) + " let $c0 = v "
    };
    accepted(&(chain(100, "$c# + 1") + &rule("A($c100 > 1)")));
    assert_refused(&chain(MANY, "$c# + 1"), "deeper than the limit of 256");
    assert_refused(&chain(60, "$c# + $c#"), "limit of 128 MiB");
}

#[test]
fn nesting_stops_at_its_limit() {
    let expression = |depth| nested("a or b and not c not in d ?? e + f * -(", "v", ")", depth);
    let pattern = |inside: &str, depth| nested("(A -> ", inside, " within 1s)+ for 1s", depth);
    let deepest = accepted(&rule(pattern(&format!("B({})", expression(64)), 64)));
    assert_eq!(describe_bound(&deepest.rules[0]), "an attempt lasts at most 1s");
    for too_deep in [
        rule(pattern("B", 65)),
        rule(format!("B({})", expression(65))),
        rule(nested("(", "A", ")", MANY)),
        rule("(".repeat(MANY)),
        rule(format!("A({})", nested("[", "1", "]", MANY))),
        rule(format!("A{}", " within 1s".repeat(MANY))),
        numbered(100, "\n", |n| format!("let $c{} = [$c{n}]", n + 1)) + " let $c0 = 0",
    ] {
        assert_refused(&too_deep, "deeper than the limit of 64");
    }
}

#[test]
fn what_grows_faster_than_its_text_is_refused() {
    for (first, doubled, limit) in [("[1]", "[$, $]", "128 MiB"), ("'ab'", "concat($, $)", "16 MiB")] {
        let lets = numbered(60, "\n", |n| format!("let $c{} = {}", n + 1, doubled.replace('$', &format!("$c{n}"))));
        assert_refused(&format!("let $c0 = {first}\n{lets}"), limit);
    }
    assert_refused(&rule("A(v matches '((a{100}){100}){100}')"), "limit of 10 MiB");
    assert_refused(&" ".repeat(Sources::MAX_BYTES + 1), "limit of 16 MiB");
}

#[test]
fn one_long_list_serves_many_rules() {
    let rules = numbered(3000, "\n", |n| format!("rule R{n} {{ match A(v in $all) }}"));
    accepted(&format!("let $all = [{}]\n{rules}", numbered(MANY, ",", |n| n.to_string())));
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    for mistake in ["rule R { match A(v = 1) } ", "rule R { match A(f(v)) }\n", "rule R {", "// "] {
        let text = mistake.repeat(MANY);
        assert_refused(&text, if mistake == "// " { "comment" } else { "no more than 100 errors" });
    }
    assert_refused(&rule(format!("A({}v)", "v && ".repeat(MANY))), "no more than 100 errors");
}

#[test]
fn mangled_rules_never_panic() {
    let texts: Vec<&str> =
        [SYNTAX, COMMON_MISTAKES, REFUSALS, WARNINGS, CLEAN, CLEAN].into_iter().flat_map(cases).collect();
    let pieces: Vec<&str> = texts.iter().flat_map(|text| text.split_inclusive([' ', '(', ')'])).collect();
    let oddities: Vec<char> = "\"'`\\$#(){}[].,:;-0\n\r\t\0é→“\u{301}\u{feff}💥".chars().collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let mut text = random.choice(&texts).unwrap().to_string();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..6));
            match random.u8(..10) {
                0 => text.truncate(start),
                1..=2 => text.replace_range(start..end, ""),
                3..=5 => text.insert(start, *random.choice(&oddities).unwrap()),
                _ => text.replace_range(start..end, random.choice(&pieces).unwrap()),
            }
        }
        if let (Some(set), _) = checked(&text) {
            unbounded_state(&set.rules);
        }
        let condition = Sources::one("where", text.split_once('(').map_or(&*text, |(_, rest)| rest));
        if let Err(errors) =
            check_filter(&condition, &mut Schema::default(), &Default::default(), &mut Default::default())
        {
            assert!(!render(&errors, &condition, true).is_empty(), "{text}");
        }
    }
}
