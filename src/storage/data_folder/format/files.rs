//! How far the files that a broker follows have been read. It is there from version 3.

use super::value::{pack, unpack};
use crate::pipeline::Bookmark;
use crate::storage::bookmark::SavedBookmark;
use crate::storage::data_folder::StoreError;

pub fn pack_bookmarks(bookmarks: &[Bookmark]) -> Vec<u8> {
    pack(&bookmarks.iter().map(SavedBookmark::from).collect::<Vec<_>>())
}

pub fn unpack_bookmarks(body: &[u8]) -> Result<Vec<Bookmark>, StoreError> {
    let saved: Vec<SavedBookmark> = unpack(body, "a file's position")?;
    if !saved.iter().all(SavedBookmark::is_plausible) {
        return Err(StoreError::Damaged("a file's position has an impossible year".into()));
    }
    Ok(saved.into_iter().map(Bookmark::from).collect())
}
