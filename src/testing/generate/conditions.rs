//! Atoms, and the conditions in them and in `where`.

use super::Generator;

const COMPARISONS: &[&str] = &["<", "<=", ">", ">", ">=", ">=", "==", "!="];

/// What an atom's condition may read.
#[derive(Clone, Copy)]
pub enum Test {
    /// The event under test.
    Own,
    /// Earlier events too.
    Any,
    /// Mostly, an earlier event's field for equality.
    EqualsEarlier,
    /// Mostly, an earlier event's field for order.
    BeyondEarlier,
    /// Mostly, a constant, in a way that can be indexed.
    Constant,
}

impl Generator {
    pub fn plain_atom(&mut self) -> String {
        self.atom(Test::Own)
    }

    pub fn atom(&mut self, test: Test) -> String {
        let kind = self.pick(&self.kinds.clone());
        let condition = match test {
            Test::Any if !self.labels.is_empty() && self.chance(30) => self.about_earlier(),
            Test::EqualsEarlier if !self.labels.is_empty() && self.chance(85) => self.joined(Self::equals_earlier),
            Test::BeyondEarlier if !self.labels.is_empty() && self.chance(90) => self.joined(Self::beyond_earlier),
            Test::Constant if self.chance(90) => self.joined(Self::against_constant),
            _ => self.maybe(35, Self::about_this),
        };
        if condition.is_empty() { kind.into() } else { format!("{kind}({condition})") }
    }

    /// What a `not` or an `unless` names.
    pub fn one_of(&mut self, test: Test) -> String {
        if self.chance(15) { format!("({} | {})", self.atom(test), self.atom(test)) } else { self.atom(test) }
    }

    /// Now and then, the label is one that an earlier atom has.
    pub fn labelled(&mut self, test: Test) -> String {
        let atom = self.atom(test);
        if self.chance(5) {
            return atom;
        }
        if !self.labels.is_empty() && self.chance(6) {
            return format!("{}: {atom}", self.label());
        }
        self.labels.push(format!("x{}", self.labels.len()));
        format!("x{}: {atom}", self.labels.len() - 1)
    }

    pub fn label(&mut self) -> String {
        self.rng.choice(&self.labels).map_or("x0", String::as_str).into()
    }

    fn about_this(&mut self) -> String {
        if self.has_tables && self.chance(40) {
            return self.lookup_test().into();
        }
        if self.chance(15) {
            return self
                .pick(&["$high", "$double != 4", "[v, w][*] == 2", "texts() ilike ['X', 'a']"])
                .replace("[v, w]", "split(concat(v, ',', w), ',')");
        }
        self.pick(&["v > 1", "v != 2", "w < 3", "w != 1", "v == 2", "w >= v", "has(v)", "not v > 2", "began == time"])
            .into()
    }

    fn about_earlier(&mut self) -> String {
        let label = self.label();
        let comparison = self.pick(COMPARISONS);
        match self.rng.u32(..8) {
            0 | 1 => format!("v {comparison} prev.v"),
            2 => format!("{} {comparison} {}", self.aggregate(&label), self.rng.u32(1..6)),
            3 => format!("time - {label}.time {comparison} 2"),
            4 => self.joined(Self::equals_earlier),
            _ => format!("v {comparison} {label}.v"),
        }
    }

    fn equals_earlier(&mut self) -> String {
        let label = self.label();
        let own = self.pick(&["v", "w"]);
        let other = self.pick(&["v", "w"]);
        match self.rng.u32(..10) {
            0 => format!("{label}.{other} == {own} + 1"),
            1 => format!("{own} == {label}.{other} + 1"),
            2 => format!("{} == {label}.time", self.pick(&["time", "began"])),
            3 => format!("{label}.{other} == 2"),
            4 | 5 => format!("{label}.{other} == {own}"),
            _ => format!("{own} == {label}.{other}"),
        }
    }

    fn beyond_earlier(&mut self) -> String {
        let (label, comparison) = (self.label(), self.pick(COMPARISONS));
        let form = self.pick(&[
            "v @ L.v",
            "v @ L.v + 2",
            "v - L.v @ 1.5",
            "abs(v - L.v) @ L.v * 0.5",
            "v / L.v @ 2",
            "L.v * L.w @ v + 3",
            "n @ prev.n + 9",
            "not prev.v @ v",
            "time - L.began @ 9",
            "time @ L.time + 7",
            "v @ L.time",
            "n @ max(L.n) + 6",
            "w == L.w",
        ]);
        form.replace('@', comparison).replace('L', &label)
    }

    fn against_constant(&mut self) -> String {
        let constant = self.pick(&["1", "2", "3", "1", "2", "2.0", "\"2\"", "\"x\"", "0.5", "true", "-2"]);
        let field = self.pick(&["v", "v", "w", "k"]);
        match self.rng.u32(..14) {
            0 => format!("{constant} == {field}"),
            1 => format!("{field} in [{constant}, 3]"),
            2 => format!("type == \"{}\"", self.pick(&["A", "B", "R"])),
            3 => format!("{field} {} {constant}", self.pick(COMPARISONS)),
            4 => format!("{constant} {} {field} and {field} < 3", self.pick(COMPARISONS)),
            5 => format!("{field} like \"{}\"", self.pick(&["2", "2*", "2?0", "0.*", "*", "-?", "x*"])),
            7 => format!("{field} like [\"2*\", \"{}\"]", self.pick(&["1", "x", "*5", "-?"])),
            8 => format!("{field} ilike \"X*\" or starts_with({field}, [\"1\", {constant}])"),
            6 => format!("starts_with({field}, {constant})"),
            _ => format!("{field} == {constant}"),
        }
    }

    fn joined(&mut self, part: fn(&mut Self) -> String) -> String {
        match self.rng.u32(..12) {
            0 => format!("{} and {}", part(self), part(self)),
            1 => format!("{} or {}", part(self), part(self)),
            2 => format!("{} and {}", self.about_this(), part(self)),
            3 => format!("{} or {}", part(self), self.about_this()),
            _ => part(self),
        }
    }

    pub fn aggregate(&mut self, label: &str) -> String {
        let name = self.pick(&["count", "sum", "sum", "avg", "min", "max", "distinct", "distinct", "first", "last"]);
        match self.rng.u32(..15) {
            0..3 => format!("count({label})"),
            8 => format!("{}({label}.v)", self.pick(&["stddev", "median", "set"])),
            3 => format!("{name}({label}.v * {label}.w)"),
            4 => format!("{name}({label}.{})", self.pick(&["w", "n"])),
            5 => format!("({name}({label}.time) - {}({label}.began))", self.pick(&["min", "first"])),
            6 | 7 => format!("{}({})", self.pick(&["count", "sum", "avg"]), self.about_label(label)),
            _ => format!("{name}({label}.v)"),
        }
    }

    /// A condition on each event that carries the label.
    fn about_label(&mut self, label: &str) -> String {
        match self.rng.u32(..6) {
            0 => format!("has({label}.w)"),
            1 => format!("not {label}.v > 2"),
            2 => format!("{label}.v in [1, 3] or {label}.w == 2"),
            3 => format!("{label}.v < v"),
            _ => format!("{label}.v {} 2", self.pick(COMPARISONS)),
        }
    }

    /// A condition for `where`, mostly about the labels from `first` on.
    pub fn summary_test(&mut self, first: usize, depth: u32) -> String {
        match self.rng.u32(..12) {
            0 | 1 if depth > 0 => {
                format!("{} and {}", self.summary_test(first, depth - 1), self.summary_test(first, 0))
            }
            2 if depth > 0 => format!("({} or {})", self.summary_test(first, depth - 1), self.summary_test(first, 0)),
            3 if depth > 0 => format!("not ({})", self.summary_test(first, depth - 1)),
            4 => {
                let value = format!("{}.{}", self.label(), self.pick(&["type", "w", "j", "v"]));
                let form = self.pick(&[
                    "first(X) != last(X)",
                    "first(X > 1) != last(X > 1)",
                    "text(first(X)) == text(v)",
                    "last(X) in ['B', 2]",
                    "not has(first(X))",
                ]);
                form.replace('X', &value)
            }
            _ => {
                let bound = if self.chance(40) {
                    self.amount(first, 1)
                } else {
                    self.pick(&["0", "1", "2", "2", "3", "3", "4", "6", "10", "1.5", "0.6", "-2"]).into()
                };
                format!("{} {} {bound}", self.amount(first, 2), self.pick(COMPARISONS))
            }
        }
    }

    fn amount(&mut self, first: usize, depth: u32) -> String {
        let label = match self.rng.choice(&self.labels[first..]).cloned() {
            Some(label) if self.chance(90) => label,
            _ => self.label(),
        };
        match self.rng.u32(..16) {
            0..3 if depth > 0 => {
                let other = if self.chance(50) { self.amount(first, 0) } else { self.pick(&["2", "-1", "0.1"]).into() };
                format!("({} {} {other})", self.amount(first, depth - 1), self.pick(&["+", "-", "*", "/", "%"]))
            }
            3 => self.pick(&["v", "w", "prev.v"]).into(),
            7 if depth > 0 => format!("abs({})", self.amount(first, depth - 1)),
            5 | 6 if self.has_tables => self.pick(&["U[k].a", "V[w].b"]).into(),
            4 => format!("{label}.v"),
            _ => self.aggregate(&label),
        }
    }
}
