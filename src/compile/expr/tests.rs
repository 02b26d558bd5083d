//! Each line of `cases.txt` is an expression and the JSON of its value in the scope below.

use super::{Attribute, Function, Scope, Subject};
use crate::compile::check::check;
use crate::compile::rule::LabelId;
use crate::compile::settings::InputSettings;
use crate::event::time::SECOND;
use crate::event::{Schema, Value, json};
use crate::syntax::{Sources, render};

/// All labelled `a`, a minute apart. The last is `this`, at 2024-03-01T23:32:00Z, a Friday.
const EVENTS: [&str; 3] = [
    r#"{"v": 3, "price": 0.1, "user": "bob", "id": 7}"#,
    r#"{"v": "10", "price": 0.2, "user": "ann", "id": "7"}"#,
    r#"{"v": 2, "price": 0.3, "user": "bob", "id": 7.0, "status": "503", "padded": "007", "nothing": null, "ok": true,
        "tags": ["a", 2], "source": {"ip": "10.1.2.3"}, "big": 18446744073709551615, "word": "Größe", "net": "10.1.0.0/16"}"#,
];

struct Taken<'a> {
    schema: &'a Schema,
    labelled: usize,
}

impl Scope for Taken<'_> {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        let event = match subject {
            Subject::This => 2,
            Subject::Prev => 1,
            Subject::Label(LabelId(0)) => self.labelled,
            Subject::Label(_) => return Value::Missing,
        };
        match attribute {
            Attribute::Time | Attribute::Began => Value::Time((1_709_335_800 + 60 * event as i64) * SECOND),
            Attribute::Field(id) => json::find(&json::parse(EVENTS[event]), &self.schema.paths()[id.index()].0),
        }
    }

    fn count(&self, label: LabelId) -> usize {
        if label == LabelId(0) { EVENTS.len() } else { 0 }
    }

    fn each(&self, label: LabelId, visit: &mut dyn FnMut(&dyn Scope)) {
        for labelled in 0..self.count(label) {
            visit(&Taken { labelled, ..*self });
        }
    }
}

#[test]
fn every_operator_and_function() {
    let mut wrong = Vec::new();
    for case in include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (written, wanted) = case.split_once("  => ").unwrap();
        let rule = format!("rule R {{ match a: A+ -> none: B* emit x: {written} }} input {{ timezone: '+02:00' }}");
        let sources = Sources::one("case", rule);
        let (set, diagnostics) = check(&sources, &InputSettings::default());
        let set = set.unwrap_or_else(|| panic!("{}", render(&diagnostics, &sources, false)));
        let (_, expr) = &set.rules[0].emit[0];
        let scope = Taken { schema: &set.schema, labelled: 2 };
        let found = json::to_string(&expr.value(&scope));
        if found != wanted || expr.holds(&scope) != (wanted == "true") {
            wrong.push(format!("{written} is {found}, not {wanted}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn wildcards_agree_with_trying_every_split() {
    fn naive(text: &[char], pattern: &[char]) -> bool {
        match pattern {
            [] => text.is_empty(),
            ['*', rest @ ..] => (0..=text.len()).any(|skipped| naive(&text[skipped..], rest)),
            [wanted, rest @ ..] => {
                text.first().is_some_and(|found| *wanted == '?' || wanted == found) && naive(&text[1..], rest)
            }
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut draw = |from: &[char]| (0..random.usize(..7)).map(|_| from[random.usize(..from.len())]).collect::<Vec<_>>();
    for _ in 0..20_000 {
        let text = draw(&['a', 'é']);
        let pattern = draw(&['a', 'é', '*', '?']);
        let fits = super::wildcard::fits(&String::from_iter(&text), &String::from_iter(&pattern));
        assert_eq!(fits, naive(&text, &pattern), "{text:?} like {pattern:?}");
    }
}

#[test]
fn every_function_has_a_case() {
    for name in Function::signatures().map(|function| function.name) {
        assert!(include_str!("cases.txt").contains(&format!("{name}(")), "{name} is not in cases.txt");
    }
}
