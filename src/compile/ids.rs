//! The numbers by which the parts of a program refer to each other.

/// A rule's place in running order.
pub type RuleId = u32;
/// An index into a rule's atoms, which are in the order of the text.
pub type AtomId = u32;
/// An index into a rule's `where` conditions.
pub type ConditionId = u32;
/// An index into a rule's labels.
pub type LabelId = u32;
