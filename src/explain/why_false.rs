//! Says why a condition is false, in the rule's own words and with the values that made it so, and how nearly
//! it held.

use super::format::shortened;
use crate::compile::expr::{Expr, ExprKind, Scope};
use crate::event::time::format_time;
use crate::event::{Number, Path, Value, json};
use crate::syntax::{Sources, one_line, quote};

/// The most alternatives or values that one explanation lists.
const MAX_PARTS: usize = 4;
const MAX_ROW_BYTES: usize = 300;

pub fn why_false(condition: &Expr, scope: &dyn Scope, sources: &Sources) -> String {
    let condition = condition.unnamed();
    match &condition.kind {
        ExprKind::And(parts) => match parts.iter().find(|part| !part.holds(scope)) {
            Some(part) => why_false(part, scope, sources),
            None => was_false(condition, sources),
        },
        ExprKind::Or(parts) if parts.len() <= MAX_PARTS => {
            parts.iter().map(|part| why_false(part, scope, sources)).collect::<Vec<_>>().join(", and ")
        }
        _ => {
            let mut values = Vec::new();
            add_values(condition, scope, sources, &mut values);
            let reason = if values.is_empty() { String::new() } else { format!(" as {}", values.join(" and ")) };
            let mut rows: Vec<String> = condition.lookups().filter_map(|(_, lookup)| row_read(lookup, scope)).collect();
            rows.dedup();
            rows.truncate(MAX_PARTS);
            let rows = if rows.is_empty() { String::new() } else { format!(" ({})", rows.join("; ")) };
            was_false(condition, sources) + &reason + &rows
        }
    }
}

/// The whole row that a lookup found, or that it found none. `None` if it did not seek one row.
fn row_read(lookup: &Expr, scope: &dyn Scope) -> Option<String> {
    if matches!(lookup.kind, ExprKind::InTableNetworks(..)) || lookup.children().any(Expr::is_many) {
        return None;
    }
    let table = lookup.table()?;
    let key: Vec<_> = lookup.children().map(|part| part.value(scope)).collect();
    let name = quote(&table.name);
    Some(match scope.rows()?.read(table, &key, &Path::default()) {
        Value::Json(row) if row.len() <= MAX_ROW_BYTES => format!("{name} had the row {row}"),
        Value::Json(row) => format!("{name} had the row {}…", &row[..row.floor_char_boundary(MAX_ROW_BYTES)]),
        _ if key.is_empty() => format!("{name} had no row"),
        _ => format!("{name} had no row for {}", key.iter().map(shown).collect::<Vec<_>>().join(", ")),
    })
}

/// How nearly a false condition held, in thousandths: for a comparison of two positive numbers, the
/// smaller as a share of the larger.
pub fn nearness(condition: &Expr, scope: &dyn Scope) -> u16 {
    let failing = || condition.children().filter(|part| !part.holds(scope)).map(|part| nearness(part, scope));
    match &condition.kind {
        ExprKind::And(_) => failing().min().unwrap_or(0),
        ExprKind::Or(_) => failing().max().unwrap_or(0),
        ExprKind::Compare(_, left, right, _) => {
            let (Some(left), Some(right)) = (positive_number(left, scope), positive_number(right, scope)) else {
                return 0;
            };
            (1000.0 * left.min(right) / left.max(right)) as u16
        }
        _ => 0,
    }
}

fn positive_number(expr: &Expr, scope: &dyn Scope) -> Option<f64> {
    expr.value(scope).number().map(Number::to_f64).filter(|number| *number > 0.0)
}

pub fn was_false(condition: &Expr, sources: &Sources) -> String {
    format!("{} was false", quote(&one_line(sources.snippet(condition.span))))
}

/// Adds the value of each field and aggregate in `expr` to `values`.
fn add_values(expr: &Expr, scope: &dyn Scope, sources: &Sources, values: &mut Vec<String>) {
    let is_field_or_aggregate = expr.dependency().is_some() && !expr.is_condition() || expr.is_many();
    if !is_field_or_aggregate {
        for child in expr.children() {
            add_values(child, scope, sources, values);
        }
        return;
    }
    if values.len() < MAX_PARTS {
        let text = format!("{} was {}", one_line(sources.snippet(expr.span)), shown(&expr.value(scope)));
        if !values.contains(&text) {
            values.push(text);
        }
    }
}

pub fn shown(value: &Value<'_>) -> String {
    match value {
        Value::Missing => "missing".into(),
        Value::Time(time) => format_time(*time),
        _ => shortened(&json::to_string(value)),
    }
}
