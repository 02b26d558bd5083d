//! An expression that a `let` has named, and its value for the event at hand.

use std::cell::RefCell;

use super::{Expr, ExprKind};
use crate::event::Value;

/// It reads only the event under test.
#[derive(Debug)]
pub struct Named {
    pub expr: Expr,
    /// Counts the named expressions of one text.
    number: usize,
    pub extent: Extent,
}

/// The size of an expression with every name in it written out.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    pub operations: usize,
    pub depth: usize,
}

impl Named {
    pub fn new(expr: Expr, number: usize) -> Named {
        Named { extent: Extent::of(&expr), expr, number }
    }
}

impl Extent {
    fn of(expr: &Expr) -> Extent {
        if let ExprKind::Named(named) = &expr.kind {
            return Extent { operations: named.extent.operations + 1, depth: named.extent.depth + 1 };
        }
        expr.children().map(Extent::of).fold(Extent { operations: 1, depth: 1 }, |whole, part| Extent {
            operations: whole.operations + part.operations,
            depth: whole.depth.max(part.depth + 1),
        })
    }
}

/// The values that named expressions have for one event, so that each is worked out once for all rules.
#[derive(Debug, Default)]
pub struct NamedValues {
    /// Counts events, so that the values need never be cleared.
    event: u64,
    /// By number.
    known: RefCell<Vec<Known>>,
}

#[derive(Debug, Default)]
struct Known {
    event: u64,
    /// The expression's address, since those of an earlier text have the same numbers.
    of: usize,
    value: Value<'static>,
}

impl NamedValues {
    #[inline]
    pub fn next_event(&mut self) {
        self.event += 1;
    }

    pub(super) fn get_or_work_out<'v>(&self, named: &Named, work_out: impl FnOnce() -> Value<'v>) -> Value<'v> {
        let of = std::ptr::from_ref(named).addr();
        if let Some(known) = self.known.borrow().get(named.number)
            && (known.event, known.of) == (self.event, of)
        {
            return known.value.clone();
        }
        let value = work_out();
        let mut all = self.known.borrow_mut();
        if all.len() <= named.number {
            all.resize_with(named.number + 1, Known::default);
        }
        all[named.number] = Known { event: self.event, of, value: value.clone().into_owned() };
        value
    }
}
