//! Rule text, and the settings that decide what it detects. The cluster has one rule set at a time, whatever each
//! worker's own flags say.

use serde::{Deserialize, Serialize};

use crate::codec::DecodeOptions;
use crate::event::{Nanos, Path, PathStep};
use crate::pipeline::OrderOptions;
use crate::syntax::Sources;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleSet {
    files: Vec<RuleFile>,
    pub clock: ClockSettings,
    /// For each rule, in each partition.
    pub max_attempts: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct RuleFile {
    name: String,
    text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockSettings {
    lateness: Nanos,
    uses_late: bool,
    follows_wall: bool,
    max_ahead: Nanos,
    max_held: usize,
    wait_for: Vec<String>,
    source_field: Vec<SavedPathStep>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum SavedPathStep {
    Name(String),
    Index(usize),
}

impl RuleSet {
    pub fn new(sources: &Sources, clock: ClockSettings, max_attempts: usize) -> RuleSet {
        let files = sources.files().map(|(name, text)| RuleFile { name: name.into(), text: text.into() }).collect();
        RuleSet { files, clock, max_attempts }
    }

    pub fn sources(&self) -> Sources {
        let mut sources = Sources::default();
        for file in &self.files {
            sources.add(&file.name, &file.text);
        }
        sources
    }

    /// The files' names do not count.
    pub fn has_same_text(&self, other: &RuleSet) -> bool {
        self.files.iter().map(|file| &file.text).eq(other.files.iter().map(|file| &file.text))
    }
}

impl ClockSettings {
    pub fn new(order: &OrderOptions, wait_for: Vec<String>, source_field: &Path) -> ClockSettings {
        let OrderOptions { lateness, uses_late, follows_wall, max_ahead, max_held, .. } = *order;
        let save_step = |step: &PathStep| match step {
            PathStep::Name(name) => SavedPathStep::Name(name.clone()),
            PathStep::Index(index) => SavedPathStep::Index(*index),
        };
        let source_field = source_field.0.iter().map(save_step).collect();
        ClockSettings { lateness, uses_late, follows_wall, max_ahead, max_held, wait_for, source_field }
    }

    pub(super) fn order_options(&self) -> OrderOptions {
        let ClockSettings { lateness, uses_late, follows_wall, max_ahead, max_held, .. } = *self;
        OrderOptions { lateness, uses_late, follows_wall, max_ahead, max_held, ..OrderOptions::default() }
    }

    pub(super) fn decode_options(&self) -> DecodeOptions {
        let restore_step = |step: &SavedPathStep| match step {
            SavedPathStep::Name(name) => PathStep::Name(name.clone()),
            SavedPathStep::Index(index) => PathStep::Index(*index),
        };
        let source_field = Path(self.source_field.iter().map(restore_step).collect());
        DecodeOptions { wait_for: self.wait_for.clone(), source_field, ..DecodeOptions::default() }
    }
}
