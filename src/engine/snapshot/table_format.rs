//! The stored form of a table's rows. Like the rest of the format, these types never change.

use serde::{Deserialize, Serialize};

use super::format::SavedValue;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedTable {
    FromEvents {
        /// The least recently changed first.
        rows: Vec<SavedRow>,
        /// If it has `within` or `keep`. The oldest first.
        held: Vec<SavedHeld>,
    },
    FromFile {
        is_loaded: bool,
        /// The names of the columns that are not parts of the key.
        columns: Vec<String>,
        rows: Vec<SavedFileRow>,
        /// The keys whose removal is still to be announced.
        gone: Vec<Vec<SavedValue>>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedRow {
    pub key: Vec<SavedValue>,
    pub time: i64,
    #[serde(skip)]
    pub cause: u64,
    pub columns: Vec<SavedValue>,
    /// What the columns read outside aggregates, once each, in the order of the text.
    pub of_newest: Vec<SavedValue>,
    /// In a table that holds no events: how many the row has had, and each aggregate in the order of the text.
    pub totals: Option<(u64, Vec<SavedTotal>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedHeld {
    pub row: u32,
    pub time: i64,
    #[serde(skip)]
    pub number: u64,
    /// The argument of each aggregate in the order of the text, but a plain field only once.
    pub operands: Vec<SavedValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedTotal {
    /// How many values there were, and how many were `true`.
    Counts(u64, u64),
    Sum(SavedSum),
    /// With the sum of the squares.
    Spread(SavedSum, SavedExact),
    /// Those that it still needs, each with how often it came.
    Values(Vec<(SavedValue, u64)>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedSum {
    pub count: u64,
    pub has_floats: bool,
    pub has_infinite: bool,
    pub exact: SavedExact,
}

/// A number in two's complement, the least significant limb first, times 2 to the power of 64 times the first member.
pub(super) type SavedExact = (i32, Vec<u64>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedFileRow {
    pub key: Vec<SavedValue>,
    /// Each with the index of its column.
    pub cells: Vec<(u32, SavedValue)>,
    pub announced: SavedAnnouncement,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedAnnouncement {
    Never,
    /// Only with other columns.
    Outdated,
    At(i64),
}

impl SavedTable {
    /// Adds the rows of the same table in an engine that had other keys.
    pub fn merge(&mut self, other: SavedTable) {
        let (SavedTable::FromEvents { rows, held }, SavedTable::FromEvents { rows: more_rows, held: more_held }) =
            (self, other)
        else {
            return;
        };
        let offset = rows.len() as u32;
        held.extend(more_held.into_iter().map(|event| SavedHeld { row: event.row + offset, ..event }));
        held.sort_by_key(|event| (event.time, event.number));
        let mut numbered: Vec<_> = rows.drain(..).chain(more_rows).enumerate().collect();
        numbered.sort_by_key(|(_, row)| (row.time, row.cause));
        let mut places = vec![0; numbered.len()];
        for (place, (index, row)) in (0..).zip(numbered) {
            places[index] = place;
            rows.push(row);
        }
        held.iter_mut().for_each(|event| event.row = places[event.row as usize]);
    }

    /// Keeps the rows of some keys. They are numbered first, so that a merge puts them back in their order.
    pub fn retain(&mut self, is_wanted: &dyn Fn(&[SavedValue]) -> bool) {
        let SavedTable::FromEvents { rows, held } = self else { return };
        let mut places = Vec::with_capacity(rows.len());
        for (cause, row) in (0..).zip(std::mem::take(rows)) {
            let is_kept = is_wanted(&row.key);
            places.push(is_kept.then_some(rows.len() as u32));
            rows.extend(is_kept.then_some(SavedRow { cause, ..row }));
        }
        let numbered = (0..).zip(std::mem::take(held));
        held.extend(
            numbered.filter_map(|(number, it)| Some(SavedHeld { row: places[it.row as usize]?, number, ..it })),
        );
    }

    /// Forgets the events after `time`. Totals cannot, and so only lose their later time.
    pub fn rewind(&mut self, time: i64) {
        match self {
            SavedTable::FromEvents { rows, held } => {
                held.retain(|event| event.time <= time);
                rows.iter_mut().for_each(|row| row.time = row.time.min(time));
            }
            SavedTable::FromFile { rows, .. } => {
                for row in rows {
                    if let SavedAnnouncement::At(announced) = &mut row.announced {
                        *announced = time.min(*announced);
                    }
                }
            }
        }
    }
}
