//! The families of patterns. What they write may be refused, and then the case is drawn again.

use super::Generator;
use super::conditions::Test;

const SHORT_REPEATS: &[&str] = &["+", "+", "*", "?", "{$twice}", "{3}", "{1,2}", "{0,2}", "{2,}"];
const LONG_REPEATS: &[&str] = &["+", "+", "+", "+", "*", "{2,}", "{3,}", "{9}", "{10,}", "{2,12}", "{0,9}", "{9,11}"];

impl Generator {
    /// Every operator, nested at random.
    pub fn any_shape(&mut self, depth: u32) -> String {
        self.shape(depth, Test::Any)
    }

    fn shape(&mut self, depth: u32, test: Test) -> String {
        let first = self.labels.len();
        let mut text = self.step(depth, test);
        match self.pick(&["->", "->", "->", "->", "->", "|", "&"]) {
            "->" => {
                for _ in 0..self.pick(&[0, 1, 1, 2]) {
                    text += &self.link(depth, test);
                }
            }
            operator => {
                for _ in 0..self.pick(&[1, 1, 1, 2]) {
                    let other = if self.chance(15) { self.timer(test) } else { self.step(depth, test) };
                    text += &format!(" {operator} {other}");
                }
            }
        }
        text + &self.suffixes([30, 12, 12], first, test)
    }

    fn step(&mut self, depth: u32, test: Test) -> String {
        let body = if depth > 0 && self.chance(30) {
            format!("({})", self.shape(depth - 1, test))
        } else {
            self.labelled(test)
        };
        body + &self.maybe(38, |this| this.repeat(SHORT_REPEATS))
    }

    fn repeat(&mut self, choices: &[&str]) -> String {
        self.pick(choices).to_owned() + &self.maybe(10, |this| format!(" {}", this.limit("for")))
    }

    fn timer(&mut self, test: Test) -> String {
        if self.chance(35) { self.limit("wait") } else { format!("not {} {}", self.one_of(test), self.limit("for")) }
    }

    /// What comes next in a chain, with its operator.
    fn link(&mut self, depth: u32, test: Test) -> String {
        let operator = self.pick(&["->", "->", "->", ";"]);
        match self.rng.u32(..100) {
            0..12 => format!(" -> not {} {operator} {}", self.one_of(test), self.step(depth, test)),
            12..28 => format!(" {operator} {}", self.timer(test)),
            _ => format!(" {operator} {}", self.step(depth, test)),
        }
    }

    /// `within`, `unless` and `where` in any order, each with its own chance in a hundred.
    fn suffixes(&mut self, [within, unless, condition]: [u32; 3], first_label: usize, test: Test) -> String {
        let mut suffixes = [
            self.maybe(within, |this| format!(" {}", this.limit("within"))),
            self.maybe(unless, |this| format!(" unless {}", this.one_of(test))),
            self.maybe(condition, |this| format!(" where {}", this.summary_test(first_label, 2))),
        ];
        self.rng.shuffle(&mut suffixes);
        suffixes.concat()
    }

    /// Long repetitions of single events, and conditions on their aggregates.
    pub fn around_a_loop(&mut self) -> String {
        let before = self.maybe(35, |this| format!("{} {} ", this.step(0, Test::Own), this.pick(&["->", "->", ";"])));
        let first = self.labels.len();
        let mut text = self.long_loop();
        text = match self.rng.u32(..12) {
            0 => format!("({text} & {})", self.step(0, Test::Own)),
            1 => format!("({text} | {})", self.step(1, Test::Own)),
            2 => format!("{text} -> {}", self.long_loop()),
            3 => format!("({text} & {})", self.long_loop()),
            4..7 => format!("({text}{})", self.suffixes([40, 20, 70], first, Test::Own)),
            _ => text,
        };
        let after = self.maybe(50, |this| this.link(0, Test::Any));
        format!("{before}{text}{after}{}", self.suffixes([65, 12, 60], first, Test::Any))
    }

    pub fn sliding_window(&mut self) -> String {
        let repetition = self.labelled(Test::Own) + &self.repeat(LONG_REPEATS);
        let (label, window) = (self.label(), self.maybe(85, |this| format!(" within {}", this.duration())));
        let condition = match self.rng.u32(..8) {
            0 => String::new(),
            1 => format!(" where count({label}) > {}", self.rng.u32(1..8)),
            2 => format!(" where distinct({label}.v) >= {}", self.rng.u32(2..6)),
            _ => format!(" where {}", self.summary_test(0, 1)),
        };
        if self.chance(80) {
            format!("{repetition}{window}{condition}")
        } else {
            format!("({repetition}{condition}){window}")
        }
    }

    fn long_loop(&mut self) -> String {
        let body = if self.chance(35) {
            format!("({} | {})", self.labelled(Test::Own), self.labelled(Test::Own))
        } else {
            self.labelled(Test::Own)
        };
        body + &self.repeat(LONG_REPEATS)
    }

    /// Loops in which attempts come to wait alike, and then mostly a rare step.
    pub fn same_futures(&mut self) -> String {
        let before = self.maybe(30, |this| format!("{} -> ", this.step(0, Test::Own)));
        let mut text = self.loop_of_steps();
        while self.chance(40) {
            text = match self.rng.u32(..8) {
                0 => format!("({text}) & {}", self.step(0, Test::Own)),
                1 => format!("({text}) | {}", self.rare_atom()),
                2 => format!("({text}) -> not {} -> {}", self.one_of(Test::Own), self.loop_of_steps()),
                _ => format!("({text}) {} {}", self.pick(&["->", "->", "->", ";"]), self.loop_of_steps()),
            };
        }
        let end = match self.rng.u32(..10) {
            0 => format!("wait {}s", self.rng.u32(2..6)),
            1 => format!("not {} for {}s", self.one_of(Test::Own), self.rng.u32(2..6)),
            2 => format!("not {} -> {}", self.plain_atom(), self.rare_atom()),
            3 | 4 => format!("{} -> {}", self.rare_atom(), self.rare_atom()),
            5 => format!("({} | wait 4s) -> {}", self.rare_atom(), self.step(0, Test::Any)),
            _ => self.rare_atom(),
        };
        let window = self.maybe(70, |this| format!(" within {}", this.duration()));
        format!("{before}({text}) -> {end}{window}{}", self.suffixes([0, 8, 15], 0, Test::Any))
    }

    fn loop_of_steps(&mut self) -> String {
        let body = match self.rng.u32(..8) {
            0 | 1 => format!("({} -> {})", self.labelled(Test::Own), self.labelled(Test::Any)),
            2 => format!("({})", self.shape(0, Test::Own)),
            3 => self.labelled(Test::Any),
            _ => self.labelled(Test::Own),
        };
        body + self.pick(&["+", "+", "+", "+", "+", "*", "{2,}", "{1,9}"])
    }

    fn rare_atom(&mut self) -> String {
        let (kind, every) = (self.pick(&self.kinds.clone()), self.rng.u32(2..9));
        format!("{kind}(n % {every} == 1)")
    }

    /// Awaited and forbidden atoms that compare with earlier events, and seldom fit.
    pub fn inequalities(&mut self) -> String {
        let mut text = self.step(0, Test::Own);
        for _ in 0..self.pick(&[1, 1, 2]) {
            text += &self.link(0, Test::BeyondEarlier);
        }
        text + &self.suffixes([50, 15, 10], 0, Test::BeyondEarlier)
    }

    /// A first step with `per`, and mostly no other.
    pub fn periodic(&mut self) -> String {
        let body = match self.rng.u32(..10) {
            0 | 1 => format!("({} | {})", self.labelled(Test::Own), self.labelled(Test::Own)),
            2 => format!("({})", self.shape(0, Test::Any)),
            _ => self.labelled(Test::Own),
        };
        let repeat = self.pick(&["+", "+", "+", "{2,}", "{1,3}"]);
        let period = self.pick(&["2s", "$span", "5s", "10s"]);
        let after = self.maybe(20, |this| this.link(0, Test::Any));
        format!("{body}{repeat} per {period}{after}{}", self.suffixes([8, 15, 30], 0, Test::Own))
    }

    /// Awaited and forbidden atoms that test for equality with earlier events.
    pub fn correlated(&mut self) -> String {
        let mut text = self.step(0, Test::Own);
        for _ in 0..self.pick(&[1, 1, 2, 3]) {
            text += &self.link(1, Test::EqualsEarlier);
        }
        text + &self.suffixes([40, 25, 10], 0, Test::EqualsEarlier)
    }

    pub fn with_constants(&mut self) -> String {
        self.shape(0, Test::Constant)
    }

    /// For `select any`: mostly what can be searched on demand.
    pub fn combinations(&mut self) -> String {
        let mut text = self.untimed_step();
        for _ in 0..self.pick(&[0, 1, 1, 2, 2, 3]) {
            text += &self.maybe(18, |this| format!(" -> not {}", this.plain_atom()));
            text += &format!(" -> {}", self.untimed_step());
        }
        text + &self.suffixes([75, 20, 40], 0, Test::Own)
    }

    fn untimed_step(&mut self) -> String {
        let body = match self.rng.u32(..14) {
            0 => format!("({} & {})", self.untimed_step(), self.untimed_step()),
            1 => format!("({} | {})", self.untimed_step(), self.untimed_step()),
            2 => format!("({} -> {})", self.untimed_step(), self.untimed_step()),
            3 => format!("({} unless {})", self.untimed_step(), self.plain_atom()),
            _ => self.labelled(Test::Own),
        };
        body + &self.maybe(30, |this| this.pick(SHORT_REPEATS).into())
    }

    /// More alternatives than one state has room for.
    pub fn wide(&mut self) -> String {
        let before = self.maybe(50, |this| format!("{} -> ", this.step(0, Test::Own)));
        let alternative = |this: &mut Self, index: u32| match this.rng.u32(..20) {
            0 => format!("({} -> {})", this.labelled(Test::Own), this.labelled(Test::Any)),
            1 => this.labelled(Test::Own),
            _ => format!("y{}: {}(n % 9 == {})", index % 3, this.pick(&["A", "B", "C"]), this.rng.u32(..12)),
        };
        let alternatives: Vec<String> = (0..self.rng.u32(31..=70)).map(|index| alternative(self, index)).collect();
        self.labels.extend(["y0", "y1", "y2"].map(String::from));
        let repeat = self.pick(&["", "", "+", "{2}", "?"]);
        let after = self.maybe(60, |this| this.link(0, Test::Any));
        format!("{before}({}){repeat}{after}{}", alternatives.join(" | "), self.suffixes([40, 10, 20], 0, Test::Own))
    }

    /// Repetitions of repetitions, in which many paths take the same events.
    pub fn nested(&mut self) -> String {
        let inner = self.labelled(Test::Own) + self.pick(&["+", "+", "{1,2}", "{2,}"]);
        let body = match self.rng.u32(..6) {
            0 => format!("{inner}{}", self.link(0, Test::Any)),
            1 => format!("{inner} {} {}", self.pick(&["|", "&"]), self.step(0, Test::Own)),
            2 => format!("{inner}{}", self.suffixes([50, 20, 50], 0, Test::Own)),
            _ => inner,
        };
        let repeat = self.repeat(&["+", "+", "{2}", "{2,}", "{1,3}"]);
        let after = self.maybe(75, |this| this.link(0, Test::Any));
        format!("({body}){repeat}{after}{}", self.suffixes([50, 10, 30], 0, Test::Any))
    }
}
