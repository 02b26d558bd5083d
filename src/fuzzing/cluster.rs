//! A cluster's checkpoints and messages. The parts are the rules, a byte that says which task and then its checkpoint
//! if it has one, and up to four messages, each behind a byte that gives its kind.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::support::{LIMITS, NOW, with_sound_snapshots};
use super::{Example, join, split};
use crate::cluster::tasks::{
    self, ClockSettings, ClusterSettings, Record, RecordKind, RuleSet, Task, TaskId, envelope,
};
use crate::event::Path;
use crate::event::time::SECOND;
use crate::pipeline::OrderOptions;
use crate::syntax::Sources;

const TASKS: [TaskId; 3] = [TaskId::Ingress, TaskId::Partition(0), TaskId::Egress];
const MAX_ROUNDS: usize = 4;
const KINDS: [RecordKind; 3] = [RecordKind::Data, RecordKind::Tick, RecordKind::Rules];
/// Indexes of `KINDS`.
const DATA: u8 = 0;
const TICK: u8 = 1;
const RULES: u8 = 2;

fn message_of(kind: u8, payload: &[u8]) -> Vec<u8> {
    [&[kind], payload].concat()
}

fn settings(rules: &str) -> ClusterSettings {
    let clock = ClockSettings::new(&OrderOptions::default(), Vec::new(), &Path::name("source"));
    let initial_rules = RuleSet::new(&Sources::one("rules", rules), clock, LIMITS.max_attempts, None);
    ClusterSettings { partitions: 1, max_message: 4096, first_event: 1, first_detection: 1, initial_rules }
}

/// Gives the messages that it sends on, or `None` if it cannot take another. `sequence` counts the messages that it has
/// had.
fn take(task: &mut dyn Task, message: &[u8], sequence: u64) -> Option<Vec<Vec<u8>>> {
    if let [kind, ref payload @ ..] = *message {
        let kind = KINDS[usize::from(kind) % KINDS.len()];
        let stored = NOW + sequence as i64 * SECOND / 2;
        task.take(Record { sequence, stored, kind, payload }).ok()?;
    }
    let mut sent = Vec::new();
    // One record may stand for very many events, and so for very many rounds.
    for _ in 0..MAX_ROUNDS {
        let output = task.end_round(&AtomicU64::default()).ok()?;
        for payload in output.packets.into_iter().flat_map(|packets| packets.payloads) {
            sent.push(message_of(DATA, &payload));
        }
        if !task.has_work_left() {
            return Some(sent);
        }
    }
    None
}

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    let Some([first, second]) = example.halves() else { return Vec::new() };
    let settings = settings(&example.rules);
    let mut inbox = vec![
        message_of(DATA, first.as_bytes()),
        message_of(DATA, second.as_bytes()),
        message_of(RULES, &envelope::encode(&settings.initial_rules)),
        message_of(TICK, b""),
    ];
    let mut seeds = Vec::new();
    for (number, id) in (0..).zip(TASKS) {
        let Ok(mut task) = tasks::start(id, &settings, &Arc::default(), None) else { break };
        let mut state = Vec::new();
        let mut sent = Vec::new();
        for (sequence, message) in (1..).zip(&inbox) {
            if sequence == 1 || sequence == 3 {
                let start = [&[number], &state[..]].concat();
                let messages = &inbox[sequence as usize - 1..];
                let parts = [example.rules.as_bytes(), &start].into_iter().chain(messages.iter().map(Vec::as_slice));
                seeds.push(join(&parts.collect::<Vec<_>>()));
            }
            sent.extend(take(&mut *task, message, sequence).unwrap_or_default());
            state = task.checkpoint(sequence).state;
        }
        inbox = sent;
    }
    seeds
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [rules, start, messages @ ..] = split::<6>(input);
    let Ok(rules) = str::from_utf8(rules) else { return };
    let [number, state @ ..] = start else { return };
    let id = TASKS[usize::from(*number) % TASKS.len()];
    let state = with_sound_snapshots(state);
    let state = if state.is_empty() { None } else { Some(&state[..]) };
    let Ok(mut task) = tasks::start(id, &settings(rules), &Arc::default(), state) else { return };
    for (sequence, message) in (3..).zip(messages) {
        if take(&mut *task, message, sequence).is_none() {
            return;
        }
        task.report();
    }
    task.checkpoint(6);
}
