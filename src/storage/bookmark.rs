//! A file's position as it is stored. A change to it needs a new version of both the run's state and the data folder.

use serde::{Deserialize, Serialize};

use crate::codec::{FilePosition, Prefix};
use crate::pipeline::{Bookmark, DateState, YearCounter};

#[derive(Serialize, Deserialize)]
pub struct SavedBookmark {
    path: String,
    length: u64,
    head_checksum: u32,
    checksum: u32,
    has_ended: bool,
    month_first: Option<bool>,
    first_year: Option<i32>,
    years_passed: i32,
    month: Option<u8>,
    first_time: Option<i64>,
    recent: [Option<i64>; 3],
}

impl SavedBookmark {
    /// Whether counting on from its years cannot overflow.
    pub fn is_plausible(&self) -> bool {
        [self.first_year.unwrap_or(0), self.years_passed].iter().all(|years| years.unsigned_abs() < 1 << 29)
    }
}

impl From<&Bookmark> for SavedBookmark {
    fn from(Bookmark { path, position, dates }: &Bookmark) -> SavedBookmark {
        SavedBookmark {
            path: path.clone(),
            length: position.prefix.length,
            head_checksum: position.prefix.head_checksum,
            checksum: position.prefix.checksum,
            has_ended: position.has_ended,
            month_first: dates.month_first,
            first_year: dates.first_year,
            years_passed: dates.years.years_passed,
            month: dates.years.month,
            first_time: dates.first_time,
            recent: dates.recent,
        }
    }
}

impl From<SavedBookmark> for Bookmark {
    fn from(saved: SavedBookmark) -> Bookmark {
        let prefix = Prefix { length: saved.length, head_checksum: saved.head_checksum, checksum: saved.checksum };
        let dates = DateState {
            month_first: saved.month_first,
            first_year: saved.first_year,
            years: YearCounter { month: saved.month, years_passed: saved.years_passed, ..YearCounter::default() },
            first_time: saved.first_time,
            recent: saved.recent,
        };
        Bookmark { path: saved.path, position: FilePosition { prefix, has_ended: saved.has_ended }, dates }
    }
}
