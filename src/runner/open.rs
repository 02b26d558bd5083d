//! Sets a runner up, from where an earlier run stopped if there was one.

use std::path::Path;
use std::sync::Arc;

use super::checkpoints::{Checkpoints, JournalProgress};
use super::error::RunError;
use super::inputs::Inputs;
use super::interrupt::Interrupts;
use super::journal_replay::JournalReplay;
use super::live::SharedJournal;
use super::main_loop::Runner;
use super::options::{InputSpec, RunOptions, SavedRun};
use crate::clock::wall_clock;
use crate::codec::{DecodeOptions, DecodePlan};
use crate::connectors::Reporter;
use crate::connectors::file::{self, ResumedFile, Start};
use crate::event::Nanos;
use crate::pipeline::{Bookmark, Checkpoint, OrderCheckpoint, Sequencer};

/// Starts listening on the sockets, and catches Ctrl-C. With `saved`, the run has checkpoints.
pub fn open(
    specs: Vec<InputSpec>,
    plan: Arc<DecodePlan>,
    options: &RunOptions,
    saved: Option<SavedRun>,
) -> Result<Runner, RunError> {
    let mut checkpoints = None;
    let mut saved_order = None;
    let mut shared_journal = None;
    let specs: Vec<_> = match saved {
        None => specs.into_iter().map(|spec| (spec, None)).collect(),
        Some(SavedRun { mut checkpoint, saved_at, journal, interval }) => {
            let covered = checkpoint.as_ref().map_or(0, |saved| saved.journalled);
            let replay = JournalReplay::new(&journal, covered);
            let journal = SharedJournal::start(journal).map_err(RunError::Thread)?;
            shared_journal = Some(Arc::clone(&journal));
            let mut bookmarks = checkpoint.as_mut().map(|saved| std::mem::take(&mut saved.files)).unwrap_or_default();
            let specs = add_starts(specs, &mut bookmarks, saved_at, &plan, &options.reporter);
            let offsets = checkpoint.as_mut().map(|saved| std::mem::take(&mut saved.offsets)).unwrap_or_default();
            let names =
                specs.iter().map(|(spec, start)| start.as_ref().map_or(spec.name(), |it| it.bookmark.path.clone()));
            let at_once = checkpoint.is_none() || options.follows;
            let journal = JournalProgress { journal, replay: Some(replay), taken: covered };
            checkpoints = Some(Checkpoints::new(bookmarks, offsets, names.collect(), journal, interval, at_once));
            saved_order = checkpoint.map(|checkpoint| renumber_inputs(checkpoint, &specs));
            specs
        }
    };
    // The rest of a rotated log may have joined the inputs.
    let plan = with_input_names(plan, specs.iter().map(|(spec, _)| spec.name().into()).collect());
    // Before any socket is announced, so that whoever reads that can stop it.
    let interrupts = options.stop.as_ref().map_or_else(Interrupts::catch, Interrupts::of_flag);
    let offsets = checkpoints.as_ref().map(|checkpoints| checkpoints.offsets.clone()).unwrap_or_default();
    let mut inputs = Inputs::open(specs, &plan, options, shared_journal, &offsets)?;
    let mut sequencer = Sequencer::new(Arc::clone(&plan), options.order.clone());
    sequencer.pause_on(interrupts.pause_flag());
    for input in &mut inputs.list {
        let number = sequencer.add_input(&input.name, input.kind);
        if input.followed().is_some() {
            sequencer.set_backlog(number, true);
            sequencer.note_first_read(number, wall_clock());
        }
        if input.partitioned().is_some() {
            sequencer.set_backlog_from(number, Some(Nanos::MIN));
        }
    }
    if let Some(order) = saved_order {
        sequencer.resume_run(&order, wall_clock());
    }
    if checkpoints.is_some() {
        interrupts.pause_regularly();
    }
    Ok(Runner::new(plan, inputs, sequencer, interrupts, checkpoints, options))
}

pub(super) fn with_input_names(plan: Arc<DecodePlan>, input_names: Vec<Arc<str>>) -> Arc<DecodePlan> {
    if plan.options.input_names == input_names {
        return plan;
    }
    let options = DecodeOptions { input_names, ..plan.options.clone() };
    Arc::new(DecodePlan::new(Arc::clone(&plan.program), options).expect("its settings were sound before"))
}

/// Finds where each named file goes on, and puts before it what was rotated away from its name.
pub(super) fn add_starts(
    specs: Vec<InputSpec>,
    bookmarks: &mut Vec<Bookmark>,
    saved_at: Option<std::time::SystemTime>,
    plan: &Arc<DecodePlan>,
    reporter: &Reporter,
) -> Vec<(InputSpec, Option<Start>)> {
    let paths: Vec<_> = specs.iter().filter_map(InputSpec::file_path).collect();
    let year_of = |path: &Path| plan.for_input(&path.to_string_lossy()).settings.year;
    let mut resumed = file::resume(&paths, bookmarks, saved_at, &year_of).into_iter();
    let mut all = Vec::new();
    for spec in specs {
        if spec.file_path().is_none() {
            all.push((spec, None));
            continue;
        }
        let ResumedFile { rotated, start, notes } = resumed.next().expect("there is one for each path");
        for (cause, help) in notes {
            reporter.note(&cause, help);
        }
        for file in rotated {
            all.push((InputSpec::File { path: Some(file.path), size: file.size }, Some(file.start)));
        }
        all.push((spec, Some(start)));
    }
    all
}

/// Gives each held event to the input that now stands for its own, or else to the first.
fn renumber_inputs(checkpoint: Checkpoint, specs: &[(InputSpec, Option<Start>)]) -> OrderCheckpoint {
    let former_names: Vec<String> =
        specs.iter().map(|(spec, start)| start.as_ref().map_or(spec.name(), |it| it.former_path.clone())).collect();
    let number_of = |name: &String| former_names.iter().position(|former| former == name).unwrap_or(0) as u32;
    let numbers: Vec<u32> = checkpoint.inputs.iter().map(number_of).collect();
    let mut order = checkpoint.order;
    for event in &mut order.held {
        event.input = numbers.get(event.input as usize).copied().unwrap_or(0);
    }
    // Inputs that have become one may overlap in time.
    order.held.sort_by_key(|event| (event.input, event.time));
    order
}
