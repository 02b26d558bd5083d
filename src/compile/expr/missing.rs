//! Tells when a condition cannot hold because a field is missing.

use super::{Attribute, Expr, ExprKind, Subject};
use crate::event::FieldId;

impl Expr {
    /// Whether it is plain that it is false for an event which lacks those fields.
    pub fn fails_without(&self, is_missing: &dyn Fn(FieldId) -> bool) -> bool {
        use ExprKind::*;
        let own = self.unnamed();
        match &own.kind {
            And(parts) => parts.iter().any(|part| part.fails_without(is_missing)),
            Or(parts) => parts.iter().all(|part| part.fails_without(is_missing)),
            Compare(..) | In(..) | InSet(..) | Matches(..) | Like(..) | LikeAny(..) | InNetworks(..) => {
                own.children().any(|operand| operand.is_missing_without(is_missing))
            }
            NegatedTest(test) => test.children().next().is_some_and(|tested| tested.is_missing_without(is_missing)),
            _ => own.is_missing_without(is_missing),
        }
    }

    fn is_missing_without(&self, is_missing: &dyn Fn(FieldId) -> bool) -> bool {
        let own = self.unnamed();
        match own.kind {
            ExprKind::Read(Subject::This, Attribute::Field(field)) => is_missing(field),
            ExprKind::Arithmetic(..) => own.children().any(|operand| operand.is_missing_without(is_missing)),
            _ => false,
        }
    }
}
