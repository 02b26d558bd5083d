//! Decodes the stored types that differ between versions. Version 1 had a fixed lateness, no local zone and no tables.

use serde::Deserialize;

use super::exchange::Sender;
use super::ingress::{self, Progress, SavedHold, SavedOrder};
use super::partition::{self, ExchangeState};
use super::rule_set::{self, RuleFile, SavedLateness, SavedPathStep};
use super::{TaskError, envelope, settings};

#[derive(Deserialize)]
struct ClockSettings {
    lateness: i64,
    uses_late: bool,
    follows_wall: bool,
    max_ahead: i64,
    max_held: usize,
    wait_for: Vec<String>,
    source_field: Vec<SavedPathStep>,
}

#[derive(Deserialize)]
struct RuleSet {
    files: Vec<RuleFile>,
    clock: ClockSettings,
    max_attempts: usize,
}

#[derive(Deserialize)]
struct ClusterSettings {
    partitions: u16,
    max_message: usize,
    first_event: u64,
    first_detection: u64,
    initial_rules: RuleSet,
}

#[derive(Deserialize)]
struct SavedIngress {
    rules: RuleSet,
    position: u64,
    progress: Progress,
    sender: Sender,
    order: SavedOrder,
}

#[derive(Deserialize)]
struct SavedPartition {
    rules: RuleSet,
    exchange: ExchangeState,
    snapshots: Vec<Vec<u8>>,
}

impl From<RuleSet> for rule_set::RuleSet {
    fn from(RuleSet { files, clock, max_attempts }: RuleSet) -> Self {
        let ClockSettings { lateness, uses_late, follows_wall, max_ahead, max_held, wait_for, source_field } = clock;
        let lateness = SavedLateness::Version1(lateness);
        let clock =
            rule_set::ClockSettings { lateness, uses_late, follows_wall, max_ahead, max_held, wait_for, source_field };
        Self::of_files(files, clock, max_attempts, None)
    }
}

impl From<ClusterSettings> for settings::ClusterSettings {
    fn from(old: ClusterSettings) -> Self {
        let ClusterSettings { partitions, max_message, first_event, first_detection, initial_rules } = old;
        Self { partitions, max_message, first_event, first_detection, initial_rules: initial_rules.into() }
    }
}

impl From<SavedIngress> for ingress::SavedIngress {
    fn from(SavedIngress { rules, position, progress, sender, order }: SavedIngress) -> Self {
        Self { rules: rules.into(), position, progress, sender, order, hold: SavedHold::default() }
    }
}

impl From<SavedPartition> for partition::SavedPartition {
    fn from(SavedPartition { rules, exchange, snapshots }: SavedPartition) -> Self {
        Self { rules: rules.into(), exchange, snapshots }
    }
}

pub fn decode_rule_set(bytes: &[u8]) -> Result<rule_set::RuleSet, TaskError> {
    envelope::decode_migrating::<RuleSet, _>(bytes)
}

pub fn decode_settings(bytes: &[u8]) -> Result<settings::ClusterSettings, TaskError> {
    envelope::decode_migrating::<ClusterSettings, _>(bytes)
}

pub fn decode_ingress(bytes: &[u8]) -> Result<ingress::SavedIngress, TaskError> {
    envelope::decode_migrating::<SavedIngress, _>(bytes)
}

pub fn decode_partition(bytes: &[u8]) -> Result<partition::SavedPartition, TaskError> {
    envelope::decode_migrating::<SavedPartition, _>(bytes)
}
