//! What to say of a rule or a table that has reached its limit.

use crate::compile::rule::Rule;
use crate::engine::{EngineOptions, Tally};
use crate::help::{Help, Setting, help};

/// The cause and the remedy, if it has dropped attempts or rows.
pub fn dropped_warning(rule: &Rule, tally: &Tally, limits: EngineOptions) -> Option<(String, Help)> {
    let (noun, limit, consequence, help) = if rule.is_table() {
        let help = help!("bound the table with `within` or `keep`, or raise ", Setting::MaxRows);
        ("row", limits.max_rows, "a lookup may have found nothing", help)
    } else {
        let help = help!("bound the rule with `within`, or raise ", Setting::MaxAttempts);
        ("attempt", limits.max_attempts, "it may have missed detections", help)
    };
    let (name, count, plural) = (&rule.name, tally.dropped, if tally.dropped == 1 { "" } else { "s" });
    (count > 0)
        .then(|| (format!("`{name}` dropped {count} {noun}{plural} at the limit of {limit}, so {consequence}"), help))
}
