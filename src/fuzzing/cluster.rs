//! A cluster's checkpoints and messages. The parts are the rules, a byte that says which task and then its checkpoint
//! if it has one, and up to four messages, each behind a byte that gives its kind.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::support::{LIMITS, NOW, with_sound_snapshots};
use super::{Example, join, split};
use crate::cluster::flow::{self, Charter, ClockSettings, Edition, Record, RecordKind, Task, TaskId, seal};
use crate::event::Path;
use crate::event::time::SECOND;
use crate::pipeline::OrderOptions;
use crate::syntax::Sources;

const TASKS: [TaskId; 3] = [TaskId::Ingress, TaskId::Partition(0), TaskId::Egress];
const MOST_ROUNDS: usize = 4;
const KINDS: [RecordKind; 3] = [RecordKind::Data, RecordKind::Tick, RecordKind::Rules];

fn charter(rules: &str) -> Charter {
    let clock = ClockSettings::new(&OrderOptions::default(), Vec::new(), &Path::name("source"));
    let edition = Edition::new(&Sources::one("rules", rules), clock, LIMITS.max_attempts);
    Charter { partitions: 1, max_message: 4096, first_event: 1, first_detection: 1, edition }
}

/// Gives the messages that it sends on, or `None` if it cannot take another. `sequence` counts the messages that it has had.
fn take(task: &mut dyn Task, message: &[u8], sequence: u64) -> Option<Vec<Vec<u8>>> {
    if let [kind, ref payload @ ..] = *message {
        let (kind, stored) = (KINDS[usize::from(kind) % KINDS.len()], NOW + sequence as i64 * SECOND / 2);
        task.take(Record { sequence, stored, kind, payload }).ok()?;
    }
    let mut sent = Vec::new();
    // One record may stand for very many events, and so for very many rounds.
    for _ in 0..MOST_ROUNDS {
        let parcels = task.settle(&AtomicU64::default()).ok()?.parcels.into_iter().flat_map(|(_, parcels)| parcels);
        sent.extend(parcels.map(|parcel| [&[0], &parcel[..]].concat()));
        if !task.has_work_left() {
            return Some(sent);
        }
    }
    None
}

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    let (Some([first, second]), charter) = (example.halves(), charter(&example.rules)) else { return Vec::new() };
    let data = |text: &str| [&[0], text.as_bytes()].concat();
    let mut inbox = vec![data(&first), data(&second), [&[2], &seal(&charter.edition)[..]].concat(), vec![1]];
    let mut seeds = Vec::new();
    for (number, id) in (0..).zip(TASKS) {
        let Ok(mut task) = flow::start(id, &charter, &Arc::default(), None) else { break };
        let (mut state, mut sent) = (Vec::new(), Vec::new());
        for (sequence, message) in (1..).zip(&inbox) {
            if sequence == 1 || sequence == 3 {
                let (start, messages) = ([&[number], &state[..]].concat(), &inbox[sequence as usize - 1..]);
                let parts = [example.rules.as_bytes(), &start].into_iter().chain(messages.iter().map(Vec::as_slice));
                seeds.push(join(&parts.collect::<Vec<_>>()));
            }
            sent.extend(take(&mut *task, message, sequence).unwrap_or_default());
            state = task.save(sequence).state;
        }
        inbox = sent;
    }
    seeds
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [rules, start, messages @ ..] = split::<6>(input);
    let (Ok(rules), [number, state @ ..]) = (str::from_utf8(rules), start) else { return };
    let (id, state) = (TASKS[usize::from(*number) % TASKS.len()], with_sound_snapshots(state));
    let state = Some(&state[..]).filter(|state| !state.is_empty());
    let Ok(mut task) = flow::start(id, &charter(rules), &Arc::default(), state) else { return };
    for (sequence, message) in (3..).zip(messages) {
        if take(&mut *task, message, sequence).is_none() {
            return;
        }
        task.report();
    }
    task.save(6);
}
