//! A named subscription's terms, and how far it has got.

use serde::{Deserialize, Serialize};

use super::value::{pack, unpack_parts, unpack_three_parts};
use crate::broker::{Classes, Place, Progress};
use crate::storage::data_folder::StoreError;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedSubscription {
    pub types: Option<String>,
    pub condition: Option<String>,
    pub pattern: Option<String>,
    pub by: Option<String>,
    pub with_events: bool,
    pub best_effort: bool,
    /// The first event that its pattern's detector saw.
    pub pattern_first: u64,
    pub lease: Option<i64>,
    pub ack_within: i64,
    /// URL and secret.
    pub webhook: Option<(String, String)>,
    /// The name of the token that made it, and the types which that could subscribe to.
    pub owner: String,
    pub permitted: String,
    /// It reads in the rules' order. This is the second part.
    #[serde(skip)]
    pub is_ordered: bool,
    /// These two are the third part.
    #[serde(skip)]
    pub classes: Classes,
    /// Its webhook sets aside what is refused for good.
    #[serde(skip)]
    pub sets_aside: bool,
}

#[derive(Default, Serialize, Deserialize)]
enum SavedClasses {
    #[default]
    All,
    Detections,
    DetectionsAndNamed,
}

impl SavedSubscription {
    pub fn pack(&self) -> Vec<u8> {
        let classes = match self.classes {
            Classes::All => SavedClasses::All,
            Classes::Detections => SavedClasses::Detections,
            Classes::DetectionsAndNamed => SavedClasses::DetectionsAndNamed,
        };
        pack(&(self, self.is_ordered, (classes, self.sets_aside)))
    }

    pub fn unpack(body: &[u8]) -> Result<SavedSubscription, StoreError> {
        let (saved, is_ordered, third_part) = unpack_three_parts(body, "a subscription")?;
        let (classes, sets_aside) = third_part.unwrap_or_default();
        let classes = match classes {
            SavedClasses::All => Classes::All,
            SavedClasses::Detections => Classes::Detections,
            SavedClasses::DetectionsAndNamed => Classes::DetectionsAndNamed,
        };
        Ok(SavedSubscription { is_ordered: is_ordered.unwrap_or(false), classes, sets_aside, ..saved })
    }
}

/// The first part has each place's entry. The second has how many releases come before it.
pub fn pack_progress(Progress { cursor, pending }: &Progress) -> Vec<u8> {
    let (seqs, released): (Vec<u64>, Vec<u64>) = pending.iter().map(|place| (place.seq, place.released)).unzip();
    pack(&((cursor.seq, seqs), (cursor.released, released)))
}

pub fn unpack_progress(body: &[u8]) -> Result<Progress, StoreError> {
    type Part = (u64, Vec<u64>);
    let ((seq, seqs), second_part) = unpack_parts::<Part, Part>(body, "a subscription's cursor")?;
    Ok(match second_part {
        Some((released, of_pending)) => Progress {
            cursor: Place { seq, released },
            pending: seqs.into_iter().zip(of_pending).map(|(seq, released)| Place { seq, released }).collect(),
        },
        None => Progress { cursor: Place::before(seq), pending: seqs.into_iter().map(Place::of_entry).collect() },
    })
}
