//! Picks from the log the events that a neighbour wants.

use std::sync::Arc;

use crate::broker::log::segment::{Class, Kind, Segment};
use crate::broker::subscriptions::filter::Filter;
use crate::broker::subscriptions::reader::Reader;
use crate::event::{Nanos, Path};
use crate::optimisations::{Optimisation, Optimisations};

/// Events that could have been sent, and were not wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spared {
    pub events: u64,
    pub bytes: u64,
    /// The latest of their times.
    pub newest: Option<Nanos>,
}

pub struct LinkReader {
    neighbour: Arc<str>,
    /// An event is wanted if it fits any of them.
    readers: Vec<Reader>,
}

impl LinkReader {
    pub fn new(neighbour: Arc<str>, filters: &[Arc<Filter>], optimisations: Optimisations) -> LinkReader {
        let mut readers = Vec::from_iter(filters.iter().map(|filter| Reader::new(Arc::clone(filter), 0)));
        readers.iter_mut().for_each(|reader| reader.uses_index = optimisations.has(Optimisation::RuleIndex));
        LinkReader { neighbour, readers }
    }

    /// Gives `take` each wanted row from `first_row` on, with its JSON as the neighbour may see it. `type_field` is the
    /// rules' setting.
    pub fn read(
        &mut self,
        segment: &Segment,
        first_row: usize,
        type_field: Option<&Path>,
        mut take: impl FnMut(usize, &str),
    ) -> Spared {
        self.readers.iter_mut().for_each(|reader| reader.type_field = type_field.cloned());
        let admitting = |kind| (0..self.readers.len()).filter(|at| self.readers[*at].filter().admits(kind)).collect();
        let readers_by_kind: Vec<Option<Vec<usize>>> =
            segment.kinds.iter().map(|kind| self.may_cross(kind).then(|| admitting(kind))).collect();
        let mut spared = Spared::default();
        for row in first_row..segment.entries.len() {
            let Some(admitting) = &readers_by_kind[segment.entries[row].kind as usize] else { continue };
            let fitting = admitting.iter().find_map(|at| {
                let reader = &mut self.readers[*at];
                // An event that is too costly to test is sent, since the filter may be too wide and never too narrow.
                reader.test(segment, row, &mut 0).unwrap_or_else(|_| reader.view(segment, row))
            });
            match fitting {
                Some(json) => take(row, &json),
                None => {
                    spared.events += 1;
                    spared.bytes += segment.json(row).len() as u64;
                    spared.newest = spared.newest.max(Some(segment.entries[row].time));
                }
            }
        }
        spared
    }

    /// A broker's own events, its tables' changes and its subscribers' matches stay, and nothing goes back.
    fn may_cross(&self, kind: &Kind) -> bool {
        matches!(kind.class, Class::Input | Class::Derived)
            && !kind.name.starts_with("sys.")
            && kind.crossing.as_ref().is_none_or(|crossing| crossing.via != self.neighbour)
    }
}
