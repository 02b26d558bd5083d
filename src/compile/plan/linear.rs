//! Sums of multiples of aggregates, such as `count(a) - 2 * distinct(a.id) + 5`.

use crate::compile::expr::{Aggregate, Expr, ExprKind};
use crate::event::{Arithmetic, Value};

pub struct Linear<'e> {
    /// Each is a `count`, a `sum` or a `distinct`, with its factor.
    pub terms: Vec<(f64, &'e Expr)>,
    pub constant: f64,
    /// How many of its operations may round, besides those on values that are not whole.
    pub roundings: u32,
    /// The sum of the sizes of its constants.
    pub constants_size: f64,
}

impl<'e> Linear<'e> {
    pub fn of(expr: &'e Expr) -> Option<Linear<'e>> {
        match &expr.kind {
            ExprKind::Constant(value @ (Value::Int(_) | Value::Float(_) | Value::Spelled(..))) => {
                let constant = value.number()?.to_f64();
                let roundings = u32::from(constant.fract() != 0.0);
                Some(Linear { terms: Vec::new(), constant, roundings, constants_size: constant.abs() })
            }
            ExprKind::Count(_)
            | ExprKind::Aggregate(Aggregate::Count | Aggregate::Sum | Aggregate::CountTrue | Aggregate::Distinct, ..) => {
                Some(Linear { terms: vec![(1.0, expr)], constant: 0.0, roundings: 0, constants_size: 0.0 })
            }
            ExprKind::Arithmetic(first, terms, _) => terms
                .iter()
                .try_fold(Linear::of(first)?, |total, (operator, term)| total.calculate(*operator, Linear::of(term)?)),
            _ => None,
        }
    }

    pub fn calculate(self, operator: Arithmetic, other: Linear<'e>) -> Option<Linear<'e>> {
        let is_exact = self.roundings + other.roundings == 0 && operator != Arithmetic::Divide;
        let roundings = if is_exact { 0 } else { self.roundings + other.roundings + 2 };
        let result = match operator {
            Arithmetic::Add => self.plus(other),
            Arithmetic::Subtract => self.plus(other.times(-1.0)),
            Arithmetic::Multiply if other.terms.is_empty() => self.times(other.constant),
            Arithmetic::Multiply if self.terms.is_empty() => other.times(self.constant),
            Arithmetic::Divide if other.terms.is_empty() && other.constant != 0.0 => self.times(1.0 / other.constant),
            Arithmetic::Multiply | Arithmetic::Divide | Arithmetic::Remainder => return None,
        };
        Some(Linear { roundings, ..result })
    }

    fn plus(mut self, other: Linear<'e>) -> Linear<'e> {
        self.terms.extend(other.terms);
        self.constant += other.constant;
        self.constants_size += other.constants_size;
        self
    }

    fn times(mut self, factor: f64) -> Linear<'e> {
        self.terms.iter_mut().for_each(|(own, _)| *own *= factor);
        self.constant *= factor;
        self.constants_size *= factor.abs();
        self
    }
}
