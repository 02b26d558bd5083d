//! A `‸` in a text is the cursor.

use std::fmt::Write;

use super::rename::replaced;
use super::{Analysis, CompletionKind, LineIndex, Position};
use crate::compile::check::known_functions;
use crate::syntax::{Sources, lex};
use crate::testing::for_random_cases;

const OTHER_FILE: &str = r#"
let $limit = 3
event Failed where message matches 'for (?<user>\S+) from (?<ip>\S+)'
table Spend by card { from c: Charge within 30d  emit usual: avg(c.amount) }
# Too many tries.
rule Burst by ip { match f: Failed{$limit} within 1m  emit tries: count(f), f.user }
"#;

/// The text is file 1. Also gives the cursor.
fn analyse(text: &str) -> (Analysis, u32) {
    let mut sources = Sources::one("other.cep", OTHER_FILE);
    sources.add("own.cep", text.replace('‸', ""));
    (Analysis::new(sources), text.find('‸').unwrap_or(0) as u32)
}

fn show_each(texts: &[&str], show: impl Fn(&Analysis, u32) -> String) -> String {
    let mut shown = String::new();
    for text in texts {
        let (analysis, cursor) = analyse(text);
        writeln!(shown, "{text}\n    {}", show(&analysis, cursor).replace('\n', "\n    ")).unwrap();
    }
    shown
}

#[test]
fn completions() {
    let texts = [
        "‸",
        "ru‸",
        "rule R ‸",
        "rule R { ‸",
        "rule R by ‸ { match Burst }",
        "rule R { match ‸",
        "rule R { match a: Bu‸ }",
        "rule R { match sys.La‸",
        "rule R { match A ‸",
        "rule R { match A -> not ‸",
        "rule R { match A{$‸",
        "rule R { match Burst(lower(‸",
        "rule R { match Burst -> Other(‸",
        "rule R { match Burst(tries ‸",
        "rule R { match b: Burst -> f: Failed(b.‸",
        "rule R { match b: Burst -> f: Failed  emit x: f.u‸ }",
        "rule R { match b: Burst  emit ‸",
        "rule R { match A(Spend[lower(card)].‸",
        "rule R { match A(source.‸",
        "rule R { match A select ‸",
        "rule R { match A suppress until ‸",
        "rule R { match A+ per ‸",
        "rule Broken { match -> }\nrule R { match A report ‸",
        "table T { from c: Charge ‸",
        "input { format: csv, ti‸",
        "input { format: ‸",
        "rule R { match A(x == \"‸\") }",
        "# rule ‸",
    ];
    let shown = show_each(&texts, |analysis, cursor| {
        let (typed, completions) = analysis.completions(1, cursor);
        let is_listed = |text: &str| !text.starts_with("sys.") || text == "sys.Late";
        let mut words: Vec<&str> = completions
            .iter()
            .map(|it| if it.kind == CompletionKind::Function { "(functions)" } else { &it.text })
            .filter(|text| is_listed(text))
            .collect();
        words.dedup();
        format!("[{}] {}", analysis.sources.snippet(typed), words.join(" "))
    });
    insta::assert_snapshot!(shown);
}

#[test]
fn hovers_and_definitions() {
    let texts = [
        "rule R { match ‸Burst }",
        "rule R { match A(‸Spend[card].usual > 1) }",
        "rule R { match A(Spend[card].‸usual > 1) }",
        "rule R { match Failed(‸user == 1) }",
        "rule R { match b: Burst  emit b.‸tries }",
        "rule R { match (x: A | x: B)  emit n: count(‸x) }",
        "rule R { match A{‸$limit} within 1m }",
        "rule R { match A(‸round(x) > 1) }",
        "rule R { match a: A‸+ within 1m }",
        "rule R { match A(x ‸+ 1 > 2) }",
        "rule R { match A -> B ‸within 1m }",
        "rule R { match A(‸within > 1) }",
        "let ‸$odd = '```'",
    ];
    let shown = show_each(&texts, |analysis, cursor| {
        let place = |span| format!("\ndefined at {:?}", analysis.sources.place(span));
        let places: String = analysis.definitions_at(1, cursor).into_iter().map(place).collect();
        analysis.hover(1, cursor).map_or("nothing".into(), |(_, text)| text) + &places
    });
    insta::assert_snapshot!(shown);
}

#[test]
fn renames() {
    let cases = [
        ("rule R { match ‸Burst -> not Burst for 1m  emit Burst }", "login.Burst"),
        ("rule R { match A(x in ‸Spend and Spend[x].usual > this.Spend) }", "Usual"),
        ("rule R { match A{‸$limit} }", "most"),
        ("rule R { match ‸f: A -> B(f.x == f)  emit n: count(f), f: 1 } rule S { match f: A }", "first"),
        ("rule R { match ‸f: A -> B(f.x == source.ip) }", "source"),
        ("rule R { match ‸f: A -> B(f.x == prev.x) }", "prev"),
        ("rule R { match A(‸Spend[x].usual > amount) }", "amount"),
        ("rule ‸R { match A }", "Burst"),
        ("rule ‸R { match A }", "A"),
        ("rule ‸R { match A }", "Two words"),
        ("rule ‸R { match A }", "`Two words`"),
        ("rule ‸R { match A }", "S # and more"),
        ("rule ‸R { match A }", "`sys.x`"),
        ("let $c = src.ip == 1  rule R { match ‸a: A($c)  emit a.x }", "src"),
        ("rule R { match ‸A }", "B"),
        ("rule R { match b: Burst  emit b.‸tries }", "n"),
        ("rule R { match ‸Burst } rule S { match Burst -> }", "B"),
    ];
    let mut shown = String::new();
    for (text, new_name) in cases {
        let (analysis, cursor) = analyse(text);
        let outcome = analysis.rename(1, cursor, new_name).map(|(places, new_name)| {
            let elsewhere = places.iter().filter(|place| place.file == 0).count();
            format!("{}, and {elsewhere} in the other file", replaced(&analysis.sources, &places, &new_name).text(1))
        });
        writeln!(shown, "{text} to {new_name}\n    {}", outcome.unwrap_or_else(|error| error.to_string())).unwrap();
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn each_fix_gives_what_was_meant() {
    for (wrong, right) in [
        ("A(x=1&&y)", "A(x==1 and y)"),
        ("A(!x)", "A(not x)"),
        ("A => B WITHIN 5 minutes", "A -> B within 5m"),
        ("A -> B withn 5min;", "A -> B within 5m"),
        ("A(x == “é”)", "A(x == \"é\")"),
        ("A(x == 1 -> B within 1m", "A(x == 1) -> B within 1m"),
        ("A(lower(u == 1)", "A(lower(u == 1)"),
        ("A(x == “it’s”)", "A(x == “it’s”)"),
        ("A -> B within 3M", "A -> B within 3M"),
        ("A emit n = x", "A emit n : x"),
        ("A // why\n", "A # why\n"),
        ("A emit a: x b: y", "A emit a: x, b: y"),
        ("A(x == null)", "A(not has(x))"),
        ("A(lowr(x) == length(y))", "A(lower(x) == len(y))"),
        ("A{$limt} within 1m select stric", "A{$limit} within 1m select strict"),
        ("A{5,2} within 1m", "A{2,5} within 1m"),
        ("A+ per hour", "A+ per 1h"),
        ("fails: A emit n: count(fail)", "fails: A emit n: count(fails)"),
        ("A(Spnd[card].usul > 1)", "A(Spend[card].usual > 1)"),
        ("A(Spend[usul].usul > 1)", "A(Spend[usul].usul > 1)"),
        ("b: Burst emit b.trys", "b: Burst emit b.trys"),
        ("b: Burst emit b.triess", "b: Burst emit b.tries"),
        ("sys.late", "sys.Late"),
    ] {
        let mut analysis = analyse(&format!("rule R {{ match {wrong} }}")).0;
        for _ in 0..5 {
            if let Some((place, text)) = analysis.diagnostics.iter().find_map(|it| it.edit(&analysis.sources)) {
                analysis = Analysis::new(replaced(&analysis.sources, &[place], &text));
            }
        }
        assert_eq!(analysis.sources.text(1), format!("rule R {{ match {right} }}"));
    }
}

#[test]
fn highlights() {
    let (analysis, _) =
        analyse("rule a.R by by { match f: Failed(has(this.in) and m matches 'a\nb'){2} select any } # é");
    let show = |(span, highlight)| format!("{} {highlight:?}\n", analysis.sources.snippet(span));
    insta::assert_snapshot!(analysis.highlights(1).into_iter().map(show).collect::<String>());
}

#[test]
fn columns_count_utf_16() {
    let text = "é😀x\n名b\n";
    let index = LineIndex::new(text);
    for (offset, line, column) in [(0, 0, 0), (2, 0, 1), (6, 0, 3), (7, 0, 4), (8, 1, 0), (11, 1, 1), (13, 2, 0)] {
        assert_eq!(index.position(offset), Position { line, column });
        assert_eq!(index.offset(text, Position { line, column }), offset);
    }
    let offsets = [(0, 2), (0, 99), (9, 0)].map(|(line, column)| index.offset(text, Position { line, column }));
    assert_eq!(offsets, [2, 7, 13]);
}

#[test]
fn the_manual_has_every_function() {
    for function in known_functions() {
        assert!(include_str!("../../docs/language.md").contains(&format!("`{}(", function.name)), "{}", function.name);
    }
}

#[test]
fn every_answer_is_inside_the_text_when_a_token_is_missing() {
    for_random_cases(40, |case| {
        let tokens = lex(&case.rules);
        let (start, _, end) = tokens[case.seed as usize * 7 % tokens.len()];
        let text = format!("{}{}", &case.rules[..start as usize], &case.rules[end as usize..]);
        let analysis = Analysis::new(Sources::one("case.cep", &*text));
        let mut spans: Vec<_> = analysis.highlights(0).into_iter().map(|(span, _)| span).collect();
        spans.extend(analysis.diagnostics.iter().filter_map(|it| Some(it.edit(&analysis.sources)?.0)));
        for offset in (start.saturating_sub(20)..start + 20).filter(|at| text.is_char_boundary(*at as usize)) {
            spans.push(analysis.completions(0, offset).0);
            spans.extend(analysis.hover(0, offset).map(|(span, _)| span));
            spans.extend(analysis.definitions_at(0, offset));
            spans.extend(analysis.rename(0, offset, "new").into_iter().flat_map(|(places, _)| places));
        }
        spans.iter().find(|span| text.get(span.range()).is_none()).map_or(Ok(()), |span| Err(format!("{span:?}")))
    });
}
