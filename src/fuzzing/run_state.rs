//! The file of `run --state`: read, restored and run on. The parts are the rules, more input, and the file.

use std::sync::Arc;

use super::support::{NOW, Runner, plan, with_sound_snapshots};
use super::{Example, join, split};
use crate::codec::{Chunk, DecodeOptions, DecodePlan, Decoder, Framer, Resolver};
use crate::input::saved::{Bookmark, Prefix, Reached, SavedFeed, file};
use crate::pipeline::{Content, InputKind, Need, OrderOptions, Reader, Sequencer};

const HEADER: usize = 16;

/// One input of a run.
struct Run {
    plan: Arc<DecodePlan>,
    sequencer: Sequencer,
    intake: Resolver,
}

impl Run {
    fn new(rules: &[u8]) -> Option<Run> {
        let plan = plan(rules, DecodeOptions { keep_records: true, ..DecodeOptions::default() })?;
        let mut sequencer = Sequencer::new(Arc::clone(&plan), OrderOptions::default());
        sequencer.add_input("input", InputKind::Live);
        Some(Run { intake: Resolver::new(Arc::clone(&plan), false), sequencer, plan })
    }

    /// Reads a file from `start`.
    fn read(&mut self, name: &str, bytes: &[u8], start: Reached, runner: &mut Runner) {
        let open = move || Ok(Content { bytes: Box::new(bytes), is_compressed: false });
        let framer = Framer::new(Arc::clone(&self.plan), name, true);
        let mut reader = Reader::new(0, open, framer, true).keeping_place(start, true);
        let (mut decoder, mut chunk) = (Decoder::new(Arc::clone(&self.plan)), Chunk::default());
        while let Ok(true) = reader.next(&mut chunk) {
            let mut batch = self.sequencer.spare();
            decoder.decode(&chunk, &mut batch);
            self.intake.settle(&mut batch, NOW);
            self.sequencer.push(batch, NOW, runner);
        }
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
    run.read(&path, first.as_bytes(), Reached::default(), &mut runner);
    run.sequencer.release(NOW, &mut runner);
    let mut prefix = Prefix::default();
    prefix.extend(first.as_bytes());
    let bookmark = Bookmark { path, reached: Reached { prefix, ended: false }, calendar: run.intake.calendar() };
    let feed = SavedFeed { inputs: vec![bookmark.path.clone()], files: vec![bookmark], order: run.sequencer.save(NOW) };
    let state = file::encode(&feed, &runner.engine.save());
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
    let Ok((feed, snapshot)) = file::decode(&state) else { return };
    let Some(mut run) = Run::new(rules) else { return };
    let Some(mut runner) = Runner::restore(&run.plan, &snapshot) else { return };
    // Each copy takes a call.
    if feed.order.held.iter().any(|event| event.copies > 1_000) {
        return;
    }
    run.sequencer.restore(&feed.order, |_| 0, NOW);
    if let Some(Bookmark { path, reached, calendar }) = feed.files.first() {
        run.intake.set_calendar(*calendar);
        run.read(path, sample, *reached, &mut runner);
    }
    run.sequencer.release(NOW, &mut runner);
    run.sequencer.save(NOW);
    run.sequencer.close(0);
    assert_eq!(run.sequencer.release(NOW, &mut runner), Need::Nothing);
    runner.finish();
}
