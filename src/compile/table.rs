//! What makes a table of a [`Rule`](super::rule::Rule), and how its columns are kept up to date.

use super::expr::{Aggregate, Attribute, Expr, ExprKind};
use super::rule::AtomRange;
use crate::event::Nanos;
use crate::syntax::Span;

/// A change has this field, which is `true`, when its row has gone.
pub const REMOVED: &str = "removed";
/// What a change has of its own. A column of such a name has `row_` before it there.
pub const OF_A_CHANGE: [&str; 4] = ["type", "time", "began", REMOVED];

#[derive(Debug)]
pub enum Table {
    File(TableFile),
    Events(TablePlan),
}

#[derive(Debug)]
pub struct TableFile {
    /// As written.
    pub path: String,
    pub span: Span,
}

impl TableFile {
    pub const EXTENSIONS: [&str; 6] = ["csv", "tsv", "json", "jsonl", "ndjson", "txt"];

    /// Whether it has one key on each line.
    pub fn is_list(&self) -> bool {
        without_compression(&self.path).to_lowercase().ends_with(".txt")
    }
}

/// The name of a file, without a `.gz` or the like at its end.
pub fn without_compression(path: &str) -> &str {
    let is_of_compression =
        |extension: &str| ["gz", "zst", "xz", "bz2"].iter().any(|it| it.eq_ignore_ascii_case(extension));
    path.rsplit_once('.').filter(|(_, extension)| is_of_compression(extension)).map_or(path, |(plain, _)| plain)
}

/// The columns themselves are the rule's `emit`.
#[derive(Debug, Default)]
pub struct TablePlan {
    /// The atoms after `from`.
    pub taken: AtomRange,
    /// The atoms after `unless`.
    pub removing: AtomRange,
    pub within: Option<Nanos>,
    pub keep: Option<u32>,
    /// In the order of the text.
    pub aggregates: Vec<ColumnAggregate>,
    /// For each column, which of those it is, if it is nothing more.
    pub bare_aggregates: Vec<Option<usize>>,
    /// What the aggregates read of each event. Those of one plain field share it.
    pub operands: Vec<Expr>,
    /// What the columns read outside aggregates, which is of the newest event.
    pub of_newest: Vec<Attribute>,
}

#[derive(Debug)]
pub struct ColumnAggregate {
    pub aggregate: Aggregate,
    /// An index into the plan's operands.
    pub operand: usize,
    pub span: Span,
}

impl TablePlan {
    /// Whether events can leave one by one. Otherwise a row needs only totals.
    #[inline]
    pub fn holds_events(&self) -> bool {
        self.within.is_some() || self.keep.is_some()
    }

    /// Whether some total grows with the events, as `distinct` does.
    pub fn has_growing_total(&self) -> bool {
        use Aggregate::*;
        self.aggregates.iter().any(|column| matches!(column.aggregate, Distinct | List | Set | Percentile(_)))
    }

    pub fn add_column(&mut self, column: &Expr) {
        self.bare_aggregates.push(matches!(column.kind, ExprKind::Aggregate(..)).then_some(self.aggregates.len()));
        self.add_reads(column);
    }

    fn add_reads(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Aggregate(aggregate, _, operand) => {
                let operand = self.add_operand(operand);
                self.aggregates.push(ColumnAggregate { aggregate: *aggregate, operand, span: expr.span });
            }
            ExprKind::Read(_, attribute) if !self.of_newest.contains(attribute) => self.of_newest.push(*attribute),
            _ => expr.children().for_each(|child| self.add_reads(child)),
        }
    }

    fn add_operand(&mut self, operand: &Expr) -> usize {
        let is_same = |known: &Expr| match (&known.kind, &operand.kind) {
            (ExprKind::Read(_, known), ExprKind::Read(_, wanted)) => known == wanted,
            _ => false,
        };
        self.operands.iter().position(is_same).unwrap_or_else(|| {
            self.operands.push(operand.clone());
            self.operands.len() - 1
        })
    }
}

/// What has to be known of a table to check a lookup in it.
#[derive(Clone, Debug, PartialEq)]
pub struct TableShape {
    pub name: String,
    /// The names of the parts of its key.
    pub key: Vec<String>,
    /// `None` if a file decides them.
    pub columns: Option<Vec<String>>,
}

/// The tables of other rules, which a subscriber's condition or pattern may look up.
#[derive(Clone, Debug, Default)]
pub struct OtherTables {
    pub shapes: Vec<TableShape>,
    /// The text was checked before, and its tables may have changed or gone since. They then have no rows for it.
    pub may_have_changed: bool,
}
