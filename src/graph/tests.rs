use super::diagram::{Diagram, MAX_ARROWS, MAX_NODES};
use super::{automaton, cascade};
use crate::compile::{CompileOptions, Program, RuleId};
use crate::optimisations::Optimisations;
use crate::syntax::Sources;
use crate::testing::for_random_cases;

fn compile(rules: &str) -> Program {
    Program::new(Sources::one("test.cep", rules), &CompileOptions::default()).unwrap()
}

fn of_pattern(pattern: &str) -> Diagram {
    automaton(&compile(&format!("rule R {{ match {pattern} }}")), RuleId::FIRST)
}

#[test]
fn automata() {
    let patterns = [
        ("concatenation_and_sequence", "A -> b: B(v > 1) ; C"),
        ("count_in_a_window", "fails: Failed{3,} -> Accepted within 10m"),
        ("counts_that_share_a_register", "A{2} -> (B -> C){2,4} -> D"),
        ("parallelisation", "A(v > 1) & A(v < 9) & B"),
        ("answer_or_timeout", "Ask -> (Reply | wait 5s)"),
        ("negation", "not Z for 1m -> A -> not N -> B -> not C for 5m"),
        ("condition_held", "t: Temp(v > 90)+ for 10s unless Temp(v <= 90)"),
        ("condition_on_a_loop", "c: Conn+ within 10s where distinct(c.port) >= 3 select strict suppress 1h"),
        ("limits_that_events_set", "a: A -> (B within (a.soon)) -> not (C | D) until (a.due) suppress 1h until E"),
        ("a_period_and_reminders", "A+ per 1h -> not B every 5m"),
        ("limits_on_one_way", "A -> ((B within 5s) | (C unless D))"),
    ];
    for (name, pattern) in patterns {
        insta::assert_snapshot!(name, of_pattern(pattern).to_dot(), pattern);
    }
}

#[test]
fn a_cascade() {
    let rules = "rule Outage { match Silent{2} unless any(calm) }
                 private rule Silent by host, site.id { match Beat -> not Beat for 1m unless Stop }";
    insta::assert_snapshot!(cascade(&compile(rules)).to_mermaid());
}

#[test]
fn text_stays_text() {
    let diagram = of_pattern("`<b>\"&lt;`(v == '</text>\\N %%{x}%% \u{1b}[1m' # a comment\n or v == \"a  #b\")");
    let svg = diagram.to_svg();
    assert!(svg.contains("&lt;b&gt;\"&amp;lt;") && !svg.contains("<b>") && !svg.contains('\u{1b}'), "{svg}");
    insta::assert_snapshot!(diagram.to_dot() + &diagram.to_mermaid());
}

#[test]
fn what_is_huge_is_cut_short_and_says_so() {
    let names = |count, joint| (0..count).map(|index| format!("E{index}")).collect::<Vec<_>>().join(joint);
    let rules: String = (0..2000).map(|index| format!("rule R{index} {{ match E{} }}\n", index % 7)).collect();
    for diagram in [of_pattern(&names(10, " & ")), of_pattern(&names(3000, " -> ")), cascade(&compile(&rules))] {
        assert!(diagram.nodes.len() <= MAX_NODES && diagram.arrows.len() <= MAX_ARROWS);
        assert!(diagram.to_svg().contains("too large to draw whole"));
    }
    assert!(of_pattern(&names(500, " | ")).to_dot().len() < 5000);
    assert!(of_pattern(&format!("A(v == '{}')", "x".repeat(100_000))).to_dot().len() < 1000);
}

#[test]
fn every_rule_can_be_drawn_with_a_name_for_each_counter() {
    for_random_cases(13, |case| {
        let Some(program) = case.program(Optimisations::ALL) else { return Ok(()) };
        let diagrams =
            RuleId::all().take(program.rules.len()).map(|rule| automaton(&program, rule)).chain([cascade(&program)]);
        let faults = ["NaN", "inf", " # "];
        for svg in diagrams.map(|diagram| diagram.to_svg()) {
            if faults.iter().any(|fault| svg.contains(fault)) {
                return Err(svg);
            }
        }
        Ok(())
    });
}
