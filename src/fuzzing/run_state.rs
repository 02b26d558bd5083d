//! The file of `run --state`: read, restored and run on. The parts are the rules, more input, and the file.

use std::sync::Arc;

use super::support::{NOW, Runner, plan, with_sound_snapshots};
use super::{Example, join, split};
use crate::codec::{Chunk, DecodeOptions, DecodePlan, Decoder, FilePosition, FormatHint, Prefix};
use crate::pipeline::{Bookmark, Checkpoint, DateState, InputKind, Need, OrderOptions, Sequencer, StreamDecoder};
use crate::storage::run_state::file;

const HEADER: usize = 16;

/// One input of a run.
struct Run {
    plan: Arc<DecodePlan>,
    sequencer: Sequencer,
}

impl Run {
    fn new(rules: &[u8]) -> Option<Run> {
        let plan = plan(rules, DecodeOptions { keep_records: true, ..DecodeOptions::default() })?;
        let mut sequencer = Sequencer::new(Arc::clone(&plan), OrderOptions::default());
        sequencer.add_input("input", InputKind::Live);
        Some(Run { sequencer, plan })
    }

    /// Reads a file from its bookmark on, and gives what its dates have shown.
    fn read(&mut self, start: &Bookmark, mut bytes: &[u8], runner: &mut Runner) -> DateState {
        let mut stream = StreamDecoder::needing_times(&self.plan, FormatHint::of_file_name(&start.path));
        if stream.resume(start.position, start.dates, &mut bytes).is_ok() {
            let mut chunk = Chunk::default();
            let mut batch = self.sequencer.spare();
            let decoder = &mut Decoder::new(Arc::clone(&self.plan));
            chunk.set(bytes);
            if stream.decode_unstamped(&mut chunk, false, decoder, &mut batch, || NOW).is_ok() {
                self.sequencer.push(batch, NOW, runner);
            }
        }
        stream.dates()
    }
}

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    let Some(mut run) = Run::new(example.rules.as_bytes()).filter(|_| !example.sample.is_empty()) else {
        return Vec::new();
    };
    let lines = |count| example.sample.split_inclusive('\n').take(count).collect::<String>();
    let (path, first) = (format!("a.{}", example.extension), lines(4));
    let mut runner = Runner::fresh(&run.plan);
    let start = Bookmark { path, ..Bookmark::default() };
    let dates = run.read(&start, first.as_bytes(), &mut runner);
    run.sequencer.release(NOW, &mut runner);
    let mut prefix = Prefix::default();
    prefix.extend(first.as_bytes());
    let bookmark = Bookmark { position: FilePosition { prefix, has_ended: false }, dates, ..start };
    let checkpoint = Checkpoint {
        inputs: vec![bookmark.path.clone()],
        files: vec![bookmark],
        offsets: Default::default(),
        order: run.sequencer.checkpoint(NOW),
        journalled: 0,
    };
    let state = file::encode(&checkpoint, &runner.engine.save());
    vec![join(&[example.rules.as_bytes(), lines(8).as_bytes(), &state])]
}

/// Makes an input from a stored file.
pub fn seed_of_file(state: &[u8]) -> Vec<u8> {
    join(&[b"rule Unpaid by order { match Placed -> not Paid for 10s }", b"", state])
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [rules, sample, state] = split(input);
    let mut state = with_sound_snapshots(state);
    if let Some((header, body)) = state.split_at_mut_checked(HEADER) {
        header[HEADER - 4..].copy_from_slice(&crc32fast::hash(body).to_le_bytes());
    }
    let Ok((mut checkpoint, snapshot)) = file::decode(&state) else { return };
    let Some(mut run) = Run::new(rules) else { return };
    let Some(mut runner) = Runner::restore(&run.plan, &snapshot) else { return };
    // Each copy takes a call.
    if checkpoint.order.held.iter().any(|event| event.copies > 1_000) {
        return;
    }
    for event in &mut checkpoint.order.held {
        event.input = 0;
    }
    checkpoint.order.held.sort_by_key(|event| event.time);
    run.sequencer.resume_run(&checkpoint.order, NOW);
    if let Some(bookmark) = checkpoint.files.first() {
        run.read(bookmark, sample, &mut runner);
    }
    run.sequencer.release(NOW, &mut runner);
    run.sequencer.checkpoint(NOW);
    run.sequencer.close(0, NOW, &mut runner);
    assert_eq!(run.sequencer.release(NOW, &mut runner), Need::Nothing);
    runner.finish();
}
