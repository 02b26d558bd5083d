//! Tables, and lookups in them. `U` has the key `k`, and `V` has `w`. Each has the columns `a` and `b`.

use super::Generator;
use super::conditions::Test;

impl Generator {
    pub fn table(&mut self, name: &str, key: &str, kinds: &[&'static str]) -> String {
        self.kinds = kinds.into();
        let source = self.one_of(Test::Own);
        let mut bounds = [
            self.maybe(60, |this| format!(" within {}", this.duration())),
            self.maybe(35, |this| format!(" keep {}", this.rng.u32(1..5))),
            self.maybe(25, |this| format!(" unless {}", this.one_of(Test::Own))),
        ];
        self.rng.shuffle(&mut bounds);
        let (a, b) = (self.column(), self.column());
        format!("table {name} by {key} {{ from t: {source}{} emit a: {a}, b: {b} }}\n", bounds.concat())
    }

    /// A table's sums are exact, and a rule's are rounded at each step. So only the whole numbers of `w` are added.
    fn column(&mut self) -> String {
        match self.rng.u32(..10) {
            0 | 1 => "count(t)".into(),
            2 => self.pick(&["v", "t.v", "n", "count(t.v > 1)", "max(t.w) - min(t.w)"]).into(),
            3..6 => format!("{}(t.w)", self.pick(&["sum", "avg", "median"])),
            _ => format!("{}(t.v)", self.pick(&["min", "max", "distinct", "first", "last", "list", "set", "count"])),
        }
    }

    pub fn looked_up_value(&mut self) -> &'static str {
        self.pick(&["U[k].a", "U[k].b", "U[k].a", "U[k].time", "U[k]", "V[w].a", "V[v].b", "U[1].a"])
    }

    pub fn lookup_test(&mut self) -> &'static str {
        self.pick(&["k in U", "k not in U", "has(U[k])", "U[k].a > 1", "v >= U[k].b", "w in V", "V[w].a != v"])
    }
}
