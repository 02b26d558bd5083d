//! An interest that came over a link or from the store, compiled.

use std::sync::Arc;

use crate::broker::{Classes, Filter, Globs, MemoryPool, Reservation, Viewer};
use crate::compile::expr::RegexMemory;
use crate::compile::table::OtherTables;
use crate::server::subscriptions::{InterestEntry, Interests};
use crate::storage::data_folder::SavedFilter;

/// It is a part of this broker's own interest for as long as it is kept.
pub struct Wants {
    pub filters: Vec<Arc<Filter>>,
    /// The types that were asked for, and that the viewer may not see.
    pub unpermitted: Vec<String>,
    entries: Vec<InterestEntry>,
}

impl Wants {
    /// `neighbour` is the broker that wants it, unless that is this one. This blocks.
    pub fn compile(
        asked: &[SavedFilter],
        viewer: &Viewer,
        neighbour: Option<&Arc<str>>,
        interests: &Arc<Interests>,
        pool: &MemoryPool,
    ) -> Wants {
        let mut wants = Wants { filters: Vec::new(), unpermitted: Vec::new(), entries: Vec::new() };
        for SavedFilter { types, condition, only_detections } in asked {
            wants.unpermitted.extend(types.iter().filter(|glob| !viewer.types.may_overlap(glob)).cloned());
            let globs = Globs::parse(&types.join(",")).unwrap_or_else(|_| Globs::all());
            let classes = if *only_detections { Classes::Detections } else { Classes::All };
            let of_types = || Filter::of_types(globs.clone(), viewer.clone(), classes);
            let (filter, memory, condition) =
                match condition.as_deref().map(|text| with_condition(of_types(), text, pool)) {
                    Some(Ok((filter, memory))) => (filter, memory, condition.clone()),
                    failed => {
                        if let Some(Err(cause)) = failed {
                            tracing::warn!(
                                link = neighbour.map(|name| &**name),
                                cause,
                                "a link's filter is widened to its types"
                            );
                        }
                        (of_types(), pool.reserve(0), None)
                    }
                };
            let filter = Arc::new(filter);
            wants.entries.push(interests.add_filter(&filter, condition, &Arc::new(memory), neighbour.cloned()));
            wants.filters.push(filter);
        }
        wants
    }

    /// The count of changes of this broker's interest with which all of it had come.
    pub fn change(&self) -> u64 {
        self.entries.last().map_or(0, |entry| entry.change)
    }
}

/// No table here may hide one of its fields.
fn with_condition(filter: Filter, text: &str, pool: &MemoryPool) -> Result<(Filter, Reservation), String> {
    let mut regex_memory = RegexMemory { used: 0, limit: pool.limit() / 8 };
    let filter =
        filter.with_condition(text, &OtherTables::default(), &mut regex_memory).map_err(|error| error.to_string())?;
    let memory = pool.try_reserve(filter.memory() + regex_memory.in_use() + text.len());
    Ok((filter, memory.ok_or("there is no room for its condition; raise --max-subscription-memory")?))
}
