//! Compiles what a subscriber asks for, and checks it against the token and the limits.

use std::sync::Arc;

use super::advice::FAMILY_HELP;
use super::spec::FilterSpec;
use crate::broker::{
    Filter, Globs, Mirror, NamedTypes, NoRoom, Pattern, PatternError, PatternText, Reservation, Viewer,
};
use crate::compile::Program;
use crate::compile::expr::RegexMemory;
use crate::compile::table::{OtherTables, TableShape};
use crate::help::format_size;
use crate::server::access::rules::check_pattern;
use crate::server::config::Config;
use crate::server::error::{Error, Result};
use crate::server::random::random;
use crate::syntax::quote;

pub struct CompiledFilter {
    pub spec: FilterSpec,
    pub filter: Arc<Filter>,
    pub pattern: Option<Pattern>,
    /// Covers the filter. A pattern's memory is reserved by its detector.
    pub memory: Arc<Reservation>,
    pub named_types: Arc<NamedTypes>,
}

/// A compiled filter for which no memory is reserved yet.
struct Parts {
    filter: Filter,
    pattern: Option<Pattern>,
    /// What the filter and the texts take.
    bytes: usize,
}

impl CompiledFilter {
    /// For a new subscription, which is refused if there is no memory for it.
    pub(super) fn new(spec: FilterSpec, viewer: &Viewer, running: &Program, config: &Config) -> Result<CompiledFilter> {
        let pool = &config.broker.memory;
        // One subscription's regular expressions may take a quarter of the pool. They double in size once in use.
        let mut regex_memory = RegexMemory { used: 0, limit: pool.limit() / 8 };
        let tables = OtherTables { shapes: running.table_shapes(), may_have_changed: false };
        let compiled = compile_parts(&spec, viewer, &tables, config, &mut regex_memory);
        if regex_memory.is_past_limit() {
            let limit = format_size(pool.limit() / 4);
            return Err(Error::too_many(format!(
                "its regular expressions take more than the {limit} that one subscription's may; \
                 use smaller counts in `{{…}}`, or have the operator raise --max-subscription-memory"
            )));
        }
        let Parts { filter, pattern, bytes } = compiled?;
        let memory = pool.try_reserve(bytes).ok_or_else(|| no_room(NoRoom::Memory, config))?;
        Ok(CompiledFilter::of(spec, filter, pattern, memory, config))
    }

    fn of(spec: FilterSpec, filter: Filter, pattern: Option<Pattern>, memory: Reservation, config: &Config) -> Self {
        let named_types = config.broker.table_readers.name(filter.named_types());
        CompiledFilter { spec, filter: Arc::new(filter), pattern, memory: Arc::new(memory), named_types }
    }

    /// For a stored subscription, which is kept whether or not there is memory for it.
    pub fn restore(spec: FilterSpec, viewer: &Viewer, running: &Program, config: &Config) -> Result<CompiledFilter> {
        let tables = OtherTables { shapes: running.table_shapes(), may_have_changed: true };
        let Parts { filter, pattern, bytes } =
            compile_parts(&spec, viewer, &tables, config, &mut RegexMemory::default())?;
        let memory = config.broker.memory.reserve(bytes);
        Ok(CompiledFilter::of(spec, filter, pattern, memory, config))
    }
}

fn compile_parts(
    spec: &FilterSpec,
    viewer: &Viewer,
    tables: &OtherTables,
    config: &Config,
    regex_memory: &mut RegexMemory,
) -> Result<Parts> {
    if spec.reads_turns() && spec.best_effort {
        return Err(Error::invalid("`order=time` and `qos=best-effort` do not go together; leave one out"));
    }
    let pattern = compile_pattern(spec, viewer, tables, config, regex_memory)?;
    let pattern_regex_bytes = regex_memory.in_use();
    let mut filter = match &pattern {
        Some(pattern) => Filter::of_pattern(Arc::clone(&pattern.key), viewer.clone()),
        None => Filter::of_types(checked_types(spec, &viewer.types)?, viewer.clone(), spec.classes),
    };
    if let Some(condition) = &spec.condition {
        filter = filter.with_condition(condition, &visible(tables, viewer), regex_memory).map_err(Error::invalid)?;
        for table in filter.tables_looked_up() {
            if !viewer.types.permit(&table) {
                return Err(Error::forbidden(format!(
                    "the condition looks up {}, which the token may not",
                    quote(&table)
                )));
            }
            filter.mirrors.push((table.clone(), mirror_of(&table, config)));
        }
    }
    let condition_regex_bytes = regex_memory.in_use() - pattern_regex_bytes;
    let bytes = filter.memory() + condition_regex_bytes + spec.text_bytes();
    Ok(Parts { filter, pattern, bytes })
}

fn compile_pattern(
    spec: &FilterSpec,
    viewer: &Viewer,
    tables: &OtherTables,
    config: &Config,
    regex_memory: &mut RegexMemory,
) -> Result<Option<Pattern>> {
    let Some(pattern) = &spec.pattern else {
        if spec.by.is_some() || spec.with_events {
            return Err(Error::invalid("`by` and `events` need a `match`"));
        }
        return Ok(None);
    };
    if spec.types.as_ref().is_some_and(|types| types.trim() != "*") {
        return Err(Error::invalid("`type` and `match` do not go together, since a pattern names its own types"));
    }
    let text = PatternText { pattern, by: spec.by.as_deref(), with_events: spec.with_events };
    let pattern = Pattern::compile(text, config.compile.optimisations, visible(tables, viewer), regex_memory).map_err(
        |error| match error {
            PatternError::Invalid(text) if pattern.contains(".*") => Error::invalid(format!("{text}\n{FAMILY_HELP}")),
            error => Error::invalid(error),
        },
    )?;
    check_pattern(&pattern.program, &viewer.types)?;
    let named_types = Some(config.broker.table_readers.name(pattern.types_taken()));
    Ok(Some(Pattern { _named_types: named_types, ..pattern }.seen_by(viewer, config.compile.keep_events)))
}

/// A lookup in a table that the token may not subscribe to is refused, and no error before that tells of its columns.
/// What a stored subscription names was a field when it was made.
fn visible(tables: &OtherTables, viewer: &Viewer) -> OtherTables {
    let seen = |table: &TableShape| match viewer.types.permit(&table.name) {
        true => Some(table.clone()),
        false if tables.may_have_changed => None,
        false => Some(TableShape { columns: None, ..table.clone() }),
    };
    OtherTables { shapes: tables.shapes.iter().filter_map(seen).collect(), ..*tables }
}

/// A new one is filled by the next transaction. Its numbers start at random, so that none is taken for an earlier mirror's.
pub fn mirror_of(table: &str, config: &Config) -> Arc<Mirror> {
    let first_number = (1 << 40) + (u64::from_le_bytes(random()) >> 12);
    config.broker.table_readers.mirror(table, first_number)
}

fn checked_types(spec: &FilterSpec, permitted: &Globs) -> Result<Globs> {
    let wanted = Globs::parse(spec.types.as_deref().unwrap_or("*")).map_err(Error::invalid)?;
    if let Some(glob) = wanted.iter().find(|glob| !permitted.may_overlap(glob)) {
        let cause = format!("the token may subscribe to `{}`, and not to `{glob}`", permitted.as_str());
        return Err(Error::forbidden(cause));
    }
    Ok(wanted)
}

/// The error for a subscription that has met one of the broker's limits.
pub fn no_room(limit: NoRoom, config: &Config) -> Error {
    Error::too_many(match limit {
        NoRoom::Patterns => {
            let limit = config.broker.max_patterns;
            format!("the limit of {limit} patterns is reached; the operator can raise --max-patterns")
        }
        NoRoom::Memory => format!(
            "there is no room for this in the {} that subscriptions share; acknowledge what has been pulled, \
             remove a subscription, or have the operator raise --max-subscription-memory",
            format_size(config.broker.memory.limit())
        ),
    })
}
