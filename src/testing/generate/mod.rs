//! Random rules and streams. Some rules are of any shape, and the rest aim at one optimisation each.

mod conditions;
mod patterns;
mod stream;
mod tables;

use fastrand::Rng;

use self::conditions::Test;
use super::{Case, naive};
use crate::event::time::SECOND;

const NAMES: &str = "let $span = 4s  let $twice = 2  let $high = $double > 2  let $double = v * 2\n";

/// A case whose rules are valid, and which the naive matcher can finish. Most detect something.
pub fn generate(seed: u64) -> Case {
    let mut generator = Generator::new(seed);
    let family = FAMILIES[(seed % FAMILIES.len() as u64) as usize];
    loop {
        let rules = generator.rules(family);
        let length = if generator.time_scale > 1 { 20..=80 } else { 6..=40 };
        let events = stream::stream(&mut generator.rng, length);
        let mut case = Case { seed, rules, events, afterwards: generator.pick(&[0, 3, 200]) * SECOND };
        let Some(checked) = case.checked() else { continue };
        let detections = loop {
            match naive::detect(&checked, &case) {
                Ok(detections) => break detections,
                Err(stop) => case.events.truncate(stop.events_done),
            }
        };
        if !detections.is_empty() || generator.chance(20) {
            return case;
        }
    }
}

/// A case in which many attempts wait at once. It is too much for the naive matcher, but not for plain stepping.
pub fn generate_crowded(seed: u64) -> Case {
    let mut generator = Generator { has_tables: false, ..Generator::new(seed) };
    let family = generator.pick(&[
        Family::SameFutures,
        Family::SameFutures,
        Family::Inequalities,
        Family::Loop,
        Family::Sliding,
    ]);
    loop {
        generator.time_scale = generator.pick(&[2, 4, 8]);
        let rules = generator.rule("R", &["A", "A", "A", "B", "B", "C", "any"], family) + NAMES;
        let case = Case { seed, rules, events: stream::stream(&mut generator.rng, 60..=120), afterwards: 200 * SECOND };
        if case.checked().is_some() {
            return case;
        }
    }
}

/// Simple rules with one key that read each other, on many keys whose events and timers often have one time.
pub fn generate_cascade(seed: u64) -> Case {
    let mut generator = Generator::new(seed);
    let mut kinds = vec!["A", "B", "C"];
    let mut rules = String::new();
    for name in ["R", "S", "T", "U"] {
        let form = generator.pick(&[
            "X",
            "X -> Y",
            "X{2} within 5s",
            "X -> not Y for 2s",
            "X -> wait 3s",
            "X+ -> Y",
            "not X for 2s -> Y",
            "X+ per 2s",
        ]);
        let pattern = form.replace('X', generator.pick(&kinds)).replace('Y', generator.pick(&kinds));
        let clause =
            generator.pick(&["", "", "report each", "report serial", "suppress 3s", "suppress until quiet 2s"]);
        rules += &format!("rule {name} by k {{ match {pattern} {clause} emit n }}\n");
        kinds.extend([name; 2]);
    }
    let mut events = stream::stream(&mut generator.rng, 40..=80);
    for (name, value) in events.iter_mut().flat_map(|event| &mut event.fields) {
        if *name == "k" {
            *value = generator.rng.u8(..5).to_string();
        }
    }
    Case { seed, rules, events, afterwards: 20 * SECOND }
}

/// The rule `R` under another name, with its types and constants rotated. Rules of one shape share their store.
fn same_shape(rule: &str) -> String {
    let mut twin = String::new();
    let mut characters = rule.chars().peekable();
    while let Some(character) = characters.next() {
        let is_constant = twin.ends_with("== ") && characters.peek().is_none_or(|next| !next.is_alphanumeric());
        twin.push(match character {
            'A' => 'B',
            'B' => 'A',
            '1' if is_constant => '2',
            '2' if is_constant => '1',
            other => other,
        });
    }
    twin.replacen("rule R", "rule Twin", 1)
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    AnyShape,
    Loop,
    Correlated,
    ManyRules,
    Combinations,
    Wide,
    Nested,
    Periods,
    SameFutures,
    Inequalities,
    Sliding,
}

const FAMILIES: [Family; 21] = {
    use Family::*;
    [
        AnyShape,
        Loop,
        Correlated,
        Combinations,
        AnyShape,
        Loop,
        ManyRules,
        Nested,
        AnyShape,
        Loop,
        Correlated,
        Combinations,
        Wide,
        Periods,
        AnyShape,
        SameFutures,
        Inequalities,
        SameFutures,
        SameFutures,
        Sliding,
        Sliding,
    ]
};

struct Generator {
    rng: Rng,
    /// The types that the rule being written may name.
    kinds: Vec<&'static str>,
    /// Its labels so far.
    labels: Vec<String>,
    /// Multiplies its durations, so that long repetitions fit in them.
    time_scale: u32,
    has_tables: bool,
}

impl Generator {
    fn new(seed: u64) -> Generator {
        let rng = Rng::with_seed(seed);
        Generator { rng, kinds: Vec::new(), labels: Vec::new(), time_scale: 1, has_tables: seed % 4 == 3 }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn maybe(&mut self, percent: u32, write: impl FnOnce(&mut Self) -> String) -> String {
        if self.chance(percent) { write(self) } else { String::new() }
    }

    fn duration(&mut self) -> String {
        format!("{}s", self.rng.u32(1..=8 * self.time_scale))
    }

    /// `for 3s`, `within 3s` or `wait 3s`, or now and then a limit that events set. That may be now, or have no value.
    fn limit(&mut self, word: &str) -> String {
        let field =
            if self.chance(50) { format!("{}.", self.label()) } else { String::new() } + self.pick(&["v", "w", "w"]);
        match self.rng.u32(..20) {
            0 => format!("{word} $span"),
            5 | 6 if self.has_tables => format!("{word} (U[k].a * 2s)"),
            1 | 2 => format!("{word} ({field} * {}s)", 2 * self.time_scale),
            3 | 4 if word != "within" => {
                format!("{} (time + 2 * {field} - 3)", if word == "wait" { "wait until" } else { "until" })
            }
            _ => format!("{word} {}", self.duration()),
        }
    }

    fn rules(&mut self, family: Family) -> String {
        self.time_scale =
            if matches!(family, Family::Loop | Family::SameFutures | Family::Inequalities | Family::Sliding) {
                self.pick(&[1, 3, 6])
            } else {
                self.pick(&[1, 1, 2])
            };
        let count = if family == Family::ManyRules { self.rng.usize(3..=8) } else { 1 };
        let mut inputs = [&["A", "B", "C"].repeat(5)[..], &["any"]].concat();
        if self.has_tables && self.chance(50) {
            inputs.extend(["U", "U", "U", "V"]);
        }
        let mut rules: Vec<String> = ["R", "R1", "R2", "R3", "R4", "R5", "R6", "R7"][..count]
            .iter()
            .map(|name| self.rule(name, &inputs, family))
            .collect();
        if self.chance(25) {
            rules.push(same_shape(&rules[0]));
        }
        for (name, kinds) in [("S", &["R", "R", "A", "B"][..]), ("T", &["R", "S", "S", "C", "any"])] {
            if !self.chance(25) {
                break;
            }
            let family = self.pick(&FAMILIES[..8]);
            rules.push(self.rule(name, kinds, family));
        }
        if self.has_tables {
            rules.push(self.table("U", "k", &["A", "A", "B", "B", "R", "any"]));
            rules.push(self.table("V", "w", &["A", "C", "any"]));
        }
        self.rng.shuffle(&mut rules);
        rules.push(NAMES.into());
        rules.concat()
    }

    fn rule(&mut self, name: &str, kinds: &[&'static str], family: Family) -> String {
        self.kinds = kinds.into();
        self.labels = Vec::new();
        let mut behind = String::new();
        while self.chance(8) {
            behind += &format!(
                "not {}{} -> ",
                self.one_of(Test::Own),
                self.maybe(70, |this| format!(" for {}", this.duration()))
            );
        }
        let pattern = match family {
            Family::AnyShape => self.any_shape(2),
            Family::Loop => self.around_a_loop(),
            Family::Correlated => self.correlated(),
            Family::ManyRules => self.with_constants(),
            Family::Combinations => self.combinations(),
            Family::Wide => self.wide(),
            Family::Nested => self.nested(),
            Family::Periods => self.periodic(),
            Family::SameFutures => self.same_futures(),
            Family::Sliding => self.sliding_window(),
            Family::Inequalities => self.inequalities(),
        };
        let pattern = match self.chance(6) {
            true => format!("({pattern}) -> not {} every {}", self.one_of(Test::Any), self.duration()),
            false => pattern,
        };
        let select = match family {
            Family::Combinations => " select any",
            Family::Loop | Family::SameFutures | Family::Inequalities | Family::Sliding => {
                self.pick(&["", "", "", "", "", " select strict"])
            }
            _ => self.pick(&["", "", "", "", " select strict", " select any"]),
        };
        let report = self.pick(&["", "", " report serial", " report each", " report all"]);
        let suppress = self.maybe(12, Self::suppress);
        let key =
            if self.chance(8) { " by k: (k + w) % 2" } else { self.pick(&["", "", " by k", " by k", " by k, j"]) };
        let private = if self.chance(3) { "private " } else { "" };
        format!(
            "{private}rule {name}{key} {{ match {behind}{pattern}{select}{report}{suppress}{} }}\n",
            self.emit(family)
        )
    }

    fn suppress(&mut self) -> String {
        if self.chance(25) {
            return format!(" suppress until {}", self.one_of(Test::Own));
        }
        let length = format!("{}{}", self.pick(&["", "until quiet "]), self.duration());
        format!(" suppress {length}{}", self.maybe(25, |this| format!(" until {}", this.one_of(Test::Own))))
    }

    /// Mostly it shows which events each label took. A rule that emits less lets the engine keep less.
    fn emit(&mut self, family: Family) -> String {
        if self.chance(5) {
            return String::new();
        }
        let mut outputs = vec!["v".to_owned(), "n".to_owned()];
        if self.kinds.contains(&"U") {
            outputs.extend(["a".to_owned(), "gone: removed".to_owned()]);
        }
        // A list would keep a period from having totals.
        let (lists, aggregates) = if family == Family::Periods { (15, 95) } else { (90, 15) };
        for label in self.labels.clone() {
            if self.chance(lists) {
                outputs.push(format!("{label}s: list({label}.n)"));
            }
            if self.chance(aggregates) {
                outputs.push(format!("of_{label}: {}", self.aggregate(&label)));
            }
        }
        if self.has_tables && self.chance(70) {
            outputs.push(format!("row: {}", self.looked_up_value()));
        }
        if self.chance(15) {
            outputs.push("before: prev.n".to_owned());
        }
        format!(" emit {}", outputs.join(", "))
    }
}
