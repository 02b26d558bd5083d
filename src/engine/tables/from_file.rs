//! A table whose rows are given from outside, and which of them are still to be announced as changes.

use std::sync::Arc;

use super::file_rows::FileRows;
use super::stored::Stored;
use crate::engine::state::key_text::join_key;
use crate::event::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Announced {
    Never,
    /// Only with other columns.
    Outdated,
    At(Nanos),
}

#[derive(Clone, Debug, Default)]
pub struct FileTable {
    pub rows: Arc<FileRows>,
    /// One for each row.
    pub announced: Vec<Announced>,
    /// The keys whose removal is still to be announced.
    pub gone: Vec<Vec<Stored>>,
    /// It has been given rows, even if there were none.
    pub is_loaded: bool,
}

impl FileTable {
    pub fn has_news(&self) -> bool {
        !self.gone.is_empty() || self.announced.iter().any(|announced| announced.time().is_none())
    }

    /// Lookups see the new rows at once.
    pub fn set_rows(&mut self, new: Arc<FileRows>) {
        let mut announced = vec![Announced::Never; new.len()];
        let mut text = String::new();
        self.gone.retain(|key| {
            join_key(key.iter().map(Stored::value), &mut text);
            new.find(&text).map(|back| announced[back] = Announced::Outdated).is_none()
        });
        for (row, &before) in self.announced.iter().enumerate().filter(|(_, before)| **before != Announced::Never) {
            match new.find(self.rows.key(row)) {
                Some(same) if self.rows.is_same_row(row, &new, same) => announced[same] = before,
                Some(other) => announced[other] = Announced::Outdated,
                None => self.gone.push(self.rows.key_values(row).map(|value| Stored::new(&value)).collect()),
            }
        }
        (self.rows, self.announced, self.is_loaded) = (new, announced, true);
    }

    /// Gives the rows that are news, and the keys that are gone.
    pub fn announce(&mut self, now: Nanos) -> (Vec<u32>, Vec<Vec<Stored>>) {
        let mut news = Vec::new();
        for (row, announced) in (0..).zip(&mut self.announced).filter(|(_, announced)| announced.time().is_none()) {
            *announced = Announced::At(now);
            news.push(row);
        }
        (news, std::mem::take(&mut self.gone))
    }
}

impl Announced {
    pub fn time(self) -> Option<Nanos> {
        if let Announced::At(time) = self { Some(time) } else { None }
    }
}
