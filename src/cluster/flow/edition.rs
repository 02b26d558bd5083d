//! Rule text, and the settings that decide what it detects. The cluster has one at a time, whatever each worker's
//! own flags say.

use serde::{Deserialize, Serialize};

use crate::codec::DecodeOptions;
use crate::event::{Nanos, Path, PathStep};
use crate::pipeline::OrderOptions;
use crate::syntax::Sources;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edition {
    /// Each file's name and text.
    pub files: Vec<(String, String)>,
    pub clock: ClockSettings,
    /// For each rule, in each partition.
    pub max_attempts: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockSettings {
    lateness: Nanos,
    uses_late: bool,
    follows_wall: bool,
    max_ahead: Nanos,
    max_held: usize,
    wait_for: Vec<String>,
    source_field: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Step {
    Name(String),
    Index(usize),
}

impl Edition {
    pub fn new(sources: &Sources, clock: ClockSettings, max_attempts: usize) -> Edition {
        Edition { files: sources.files().map(|(name, text)| (name.into(), text.into())).collect(), clock, max_attempts }
    }

    pub fn sources(&self) -> Sources {
        let mut sources = Sources::default();
        self.files.iter().for_each(|(name, text)| sources.add(name, text));
        sources
    }

    /// Wherever the files are kept.
    pub fn has_text_of(&self, other: &Edition) -> bool {
        self.files.iter().map(|(_, text)| text).eq(other.files.iter().map(|(_, text)| text))
    }
}

impl ClockSettings {
    pub fn new(order: &OrderOptions, wait_for: Vec<String>, source_field: &Path) -> ClockSettings {
        let OrderOptions { lateness, uses_late, follows_wall, max_ahead, max_held, .. } = *order;
        let step = |step: &PathStep| match step {
            PathStep::Name(name) => Step::Name(name.clone()),
            PathStep::Index(index) => Step::Index(*index),
        };
        let source_field = source_field.0.iter().map(step).collect();
        ClockSettings { lateness, uses_late, follows_wall, max_ahead, max_held, wait_for, source_field }
    }

    pub(super) fn order(&self) -> OrderOptions {
        let ClockSettings { lateness, uses_late, follows_wall, max_ahead, max_held, .. } = *self;
        OrderOptions { lateness, uses_late, follows_wall, max_ahead, max_held, ..OrderOptions::default() }
    }

    pub(super) fn decoding(&self) -> DecodeOptions {
        let step = |step: &Step| match step {
            Step::Name(name) => PathStep::Name(name.clone()),
            Step::Index(index) => PathStep::Index(*index),
        };
        let source_field = Path(self.source_field.iter().map(step).collect());
        DecodeOptions { wait_for: self.wait_for.clone(), source_field, ..DecodeOptions::default() }
    }
}
