//! The rules, their state and the events that wait for their turn, at one place in the log.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::segment::{SavedRelease, restore_releases, save_releases};
use super::value::{Parts, pack, unpack};
use crate::broker::{Checkpoint, SavedPattern, Seq};
use crate::engine::Snapshot;
use crate::pipeline::HeldEvent;
use crate::storage::data_folder::StoreError;
use crate::syntax::Sources;

#[derive(Serialize, Deserialize)]
struct SavedCheckpoint {
    next: u64,
    /// Each rule file's name and text.
    files: Vec<(String, String)>,
    rules: Vec<u8>,
    /// Key, first event and state.
    patterns: Vec<(String, u64, Vec<u8>)>,
}

#[derive(Default, Serialize, Deserialize)]
struct SecondPart<'a> {
    trailing: Vec<SavedRelease>,
    /// Each with its number.
    held: Vec<(u64, SavedHeld<'a>)>,
}

#[derive(Serialize, Deserialize)]
struct SavedHeld<'a> {
    name: Cow<'a, str>,
    began: i64,
    time: i64,
    copies: u32,
    json: Cow<'a, str>,
}

impl SavedHeld<'_> {
    fn of(event: &HeldEvent) -> SavedHeld<'_> {
        let HeldEvent { began, time, copies, .. } = *event;
        SavedHeld { name: event.name.as_str().into(), began, time, copies, json: event.text().into() }
    }

    fn restore(self) -> HeldEvent {
        HeldEvent::of_json(&self.name, self.began, self.time, self.copies, self.json.into())
    }
}

/// For a row of version 1's table `held`.
pub fn unpack_held(body: &[u8]) -> Result<impl Iterator<Item = HeldEvent> + use<>, StoreError> {
    let saved: Vec<SavedHeld<'static>> = unpack(body, "a row of waiting events")?;
    Ok(saved.into_iter().map(SavedHeld::restore))
}

pub fn pack_checkpoint(checkpoint: &Checkpoint) -> (Seq, Vec<u8>) {
    let patterns = checkpoint.patterns.iter().map(|saved| (saved.key.clone(), saved.first, saved.state.to_bytes()));
    let saved = SavedCheckpoint {
        next: checkpoint.next,
        files: checkpoint.sources.files().map(|(name, text)| (name.into(), text.into())).collect(),
        rules: checkpoint.rules.to_bytes(),
        patterns: patterns.collect(),
    };
    let second_part = SecondPart {
        trailing: save_releases(&checkpoint.trailing, checkpoint.next),
        held: checkpoint.held.iter().map(|event| (event.line, SavedHeld::of(event))).collect(),
    };
    // This third part is there from version 6.
    let tie_breaks: Vec<u32> = checkpoint.held.iter().map(|event| event.tie_break).collect();
    (checkpoint.next, pack(&(saved, second_part, tie_breaks)))
}

pub fn unpack_checkpoint(body: &[u8]) -> Result<Checkpoint, StoreError> {
    let (SavedCheckpoint { next, files, rules, patterns }, mut parts) = Parts::unpack(body, "the checkpoint")?;
    let SecondPart { trailing, held } = parts.take()?.unwrap_or_default();
    let tie_breaks = parts.take::<Vec<u32>>()?.unwrap_or_default().into_iter().chain(std::iter::repeat(0));
    let is_logged = |(seq, event): &(u64, SavedHeld<'_>)| seq.saturating_add(event.copies.into()) <= next;
    let trailing = restore_releases(trailing, next..next.saturating_add(1)).filter(|_| held.iter().all(is_logged));
    let trailing = trailing.ok_or_else(|| StoreError::Damaged("the checkpoint is ahead of its log".into()))?;
    let held = held
        .into_iter()
        .zip(tie_breaks)
        .map(|((line, event), tie_break)| HeldEvent { line, tie_break, ..event.restore() })
        .collect();
    let mut sources = Sources::default();
    for (name, text) in files {
        sources.add(name, text);
    }
    let pattern =
        |(key, first, state): (_, _, Vec<u8>)| Ok(SavedPattern { key, first, state: Snapshot::from_bytes(&state)? });
    let patterns = patterns.into_iter().map(pattern).collect::<Result<_, StoreError>>()?;
    Ok(Checkpoint { next, trailing, held, sources, rules: Snapshot::from_bytes(&rules)?, patterns })
}
