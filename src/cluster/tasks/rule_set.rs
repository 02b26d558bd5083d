//! Rule text, and the settings that decide what it detects. The cluster has one rule set at a time, whatever each
//! worker's own flags say.

use serde::{Deserialize, Serialize};

use crate::codec::DecodeOptions;
use crate::compile::EarlierRules;
use crate::engine::EngineOptions;
use crate::event::time::SECOND;
use crate::event::{Nanos, Path, PathStep};
use crate::pipeline::{Judgement, Lateness, OrderOptions};
use crate::syntax::Sources;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RuleSet {
    pub(super) files: Vec<RuleFile>,
    pub clock: ClockSettings,
    /// For each rule, in each partition.
    pub max_attempts: usize,
    /// The zone of syslog stamps that have none, if it is not UTC: a name, an offset or a POSIX rule.
    pub local_zone: Option<String>,
    /// The earlier versions that may still have attempts, the oldest first.
    pub(super) earlier: Vec<SavedEarlier>,
    /// For each table.
    pub max_rows: usize,
    /// The content of each table's file, by the table's name.
    pub table_files: Vec<(String, Vec<u8>)>,
    /// The rules that stay pinned, whether or not they still need to be.
    pub(super) pinned: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedEarlier {
    edition: u64,
    files: Vec<RuleFile>,
    names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RuleFile {
    name: String,
    text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClockSettings {
    pub(super) lateness: SavedLateness,
    pub(super) uses_late: bool,
    pub(super) follows_wall: bool,
    pub(super) max_ahead: Nanos,
    pub(super) max_held: usize,
    pub(super) wait_for: Vec<String>,
    pub(super) source_field: Vec<SavedPathStep>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedLateness {
    /// Events are judged as version 1 judged them, so that a replay sends what was sent before.
    Version1(Nanos),
    Fixed(Nanos),
    Adaptive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SavedPathStep {
    Name(String),
    Index(usize),
}

impl RuleSet {
    pub fn new(sources: &Sources, clock: ClockSettings, max_attempts: usize, local_zone: Option<String>) -> RuleSet {
        RuleSet::of_files(to_files(sources), clock, max_attempts, local_zone)
    }

    pub(super) fn of_files(
        files: Vec<RuleFile>,
        clock: ClockSettings,
        max_attempts: usize,
        local_zone: Option<String>,
    ) -> RuleSet {
        let max_rows = EngineOptions::default().max_rows;
        RuleSet {
            files,
            clock,
            max_attempts,
            local_zone,
            earlier: Vec::new(),
            max_rows,
            table_files: Vec::new(),
            pinned: Vec::new(),
        }
    }

    pub fn sources(&self) -> Sources {
        to_sources(&self.files)
    }

    pub(super) fn with_earlier(self, earlier: &[EarlierRules]) -> RuleSet {
        let save = |EarlierRules { edition, sources, names, .. }: &EarlierRules| SavedEarlier {
            edition: *edition,
            files: to_files(sources),
            names: names.clone(),
        };
        RuleSet { earlier: earlier.iter().map(save).collect(), ..self }
    }

    pub(super) fn earlier(&self) -> Vec<EarlierRules> {
        let restore = |SavedEarlier { edition, files, names }: &SavedEarlier| EarlierRules {
            edition: *edition,
            sources: to_sources(files),
            names: names.clone(),
            // Only its text sets a cluster's zone.
            zone: None,
        };
        self.earlier.iter().map(restore).collect()
    }

    /// Tells it from other rule sets, in what tasks report.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(&super::envelope::encode(self))
    }

    /// The files' names do not count.
    pub fn has_same_text(&self, other: &RuleSet) -> bool {
        self.files.iter().map(|file| &file.text).eq(other.files.iter().map(|file| &file.text))
    }
}

fn to_files(sources: &Sources) -> Vec<RuleFile> {
    sources.files().map(|(name, text)| RuleFile { name: name.into(), text: text.into() }).collect()
}

fn to_sources(files: &[RuleFile]) -> Sources {
    let mut sources = Sources::default();
    for file in files {
        sources.add(&file.name, &file.text);
    }
    sources
}

impl ClockSettings {
    pub fn new(order: &OrderOptions, wait_for: Vec<String>, source_field: &Path) -> ClockSettings {
        let OrderOptions { lateness, uses_late, follows_wall, max_ahead, max_held, .. } = *order;
        let lateness = match lateness {
            Lateness::Fixed(span) => SavedLateness::Fixed(span),
            Lateness::Adaptive => SavedLateness::Adaptive,
        };
        let save_step = |step: &PathStep| match step {
            PathStep::Name(name) => SavedPathStep::Name(name.clone()),
            PathStep::Index(index) => SavedPathStep::Index(*index),
        };
        let source_field = source_field.0.iter().map(save_step).collect();
        ClockSettings { lateness, uses_late, follows_wall, max_ahead, max_held, wait_for, source_field }
    }

    /// The settings as today's workers would store them. Version 1 stored its default lateness as a second.
    pub fn upgraded(&self) -> ClockSettings {
        let lateness = match self.lateness {
            SavedLateness::Version1(SECOND) => SavedLateness::Adaptive,
            SavedLateness::Version1(span) => SavedLateness::Fixed(span),
            current => current,
        };
        ClockSettings { lateness, ..self.clone() }
    }

    pub(super) fn is_of_version_1(&self) -> bool {
        matches!(self.lateness, SavedLateness::Version1(_))
    }

    pub(super) fn order_options(&self) -> OrderOptions {
        let ClockSettings { uses_late, follows_wall, max_ahead, max_held, .. } = *self;
        let (lateness, judgement) = match self.lateness {
            SavedLateness::Version1(span) => (Lateness::Fixed(span), Judgement::Watermark),
            SavedLateness::Fixed(span) => (Lateness::Fixed(span), Judgement::LastAction),
            SavedLateness::Adaptive => (Lateness::Adaptive, Judgement::LastAction),
        };
        OrderOptions { lateness, judgement, uses_late, follows_wall, max_ahead, max_held, strict: false }
    }

    pub(super) fn decode_options(&self) -> DecodeOptions {
        let restore_step = |step: &SavedPathStep| match step {
            SavedPathStep::Name(name) => PathStep::Name(name.clone()),
            SavedPathStep::Index(index) => PathStep::Index(*index),
        };
        let source_field = Path(self.source_field.iter().map(restore_step).collect());
        DecodeOptions {
            wait_for: self.wait_for.clone(),
            source_field,
            input_names: vec!["cluster".into()],
            // A replay must send what version 1 sent.
            refuses_rule_names: !self.is_of_version_1(),
            ..DecodeOptions::default()
        }
    }
}
