//! `--state`: loads and saves a run, and words what can go wrong with that.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::cli::edits;
use crate::cli::failure::{Exit, Failure};
use crate::cli::terminal::{self, Level};
use crate::compile::Program;
use crate::engine::{Changes, EditError, Engine, EngineOptions, Snapshot};
use crate::pipeline::Checkpoint;
use crate::runner::SavedRun;
use crate::storage::run_state::file::FileError;
use crate::storage::run_state::{FolderError, StateFolder};

const NAMES_SHOWN: usize = 20;

pub fn open(path: &Path) -> Result<StateFolder, Failure> {
    StateFolder::open(path).map_err(|error| failure(path, error))
}

/// `None` if nothing has been saved in it yet.
pub fn load(folder: &StateFolder) -> Result<Option<(Checkpoint, Snapshot)>, Failure> {
    folder.load().map_err(|error| failure(folder.path(), error))
}

/// `program`, with the earlier versions that the snapshot's attempts need.
pub fn with_versions(
    folder: &StateFolder,
    program: Arc<Program>,
    snapshot: &Snapshot,
) -> Result<Arc<Program>, Failure> {
    match snapshot.program_for(&program) {
        Ok(with_versions) => Ok(with_versions.map_or(program, Arc::new)),
        Err(EditError::Snapshot(error)) => Err(refusal(folder.path(), error)),
        Err(error) => Err(refusal(folder.path(), error).help(edits::DROP_WAITING)),
    }
}

/// Also says whether any rule was edited.
pub fn restore(
    folder: &StateFolder,
    program: &Arc<Program>,
    options: EngineOptions,
    snapshot: &Snapshot,
) -> Result<(Engine, bool), Failure> {
    let restored = Engine::restore(Arc::clone(program), options, snapshot);
    let (engine, changes) = restored.map_err(|error| refusal(folder.path(), error))?;
    Ok((engine, report_edits(&changes)))
}

pub fn saved_run(
    folder: &StateFolder,
    checkpoint: Option<Checkpoint>,
    interval: Duration,
) -> Result<SavedRun, Failure> {
    let covered = checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.journalled);
    let journal = folder.journal(covered).map_err(|error| failure(folder.path(), error))?;
    Ok(SavedRun { checkpoint, saved_at: folder.saved_at(), journal, interval })
}

/// Call it only once every detection so far has been written.
pub fn save(folder: &StateFolder, checkpoint: &Checkpoint, snapshot: &Snapshot) -> Result<(), Failure> {
    sync_output();
    folder.save(checkpoint, snapshot).map_err(|error| {
        Failure::io(format!("save the state in {}", folder.path().display()), &error)
            .help("the last checkpoint stands, and the next run carries on from it")
    })
}

/// A power cut must not keep a checkpoint and lose the detections before it. Only a file can be synced.
fn sync_output() {
    #[cfg(unix)]
    if let Ok(output) = std::os::fd::AsFd::as_fd(&std::io::stdout()).try_clone_to_owned() {
        _ = std::fs::File::from(output).sync_data();
    }
}

fn failure(path: &Path, error: FolderError) -> Failure {
    let help = match &error {
        FolderError::Open(error) => return Failure::io(format!("open the state folder {}", path.display()), error),
        FolderError::InUse => "give each run a folder of its own",
        FolderError::HoldsOtherFile(_) => "name a new or empty folder",
        FolderError::File(FileError::Newer { .. }) => "use a newer Cantab",
        FolderError::File(FileError::Damaged(_)) => "restore it from a copy, or remove it to start afresh",
        FolderError::File(FileError::Snapshot(_)) | FolderError::Read(_) => "",
    };
    refusal(path, error).help(help)
}

fn refusal(path: &Path, cause: impl Display) -> Failure {
    Failure::new(Exit::Failed, format!("cannot use the state folder {}: {cause}", path.display()))
}

/// Says what became of each rule if any was edited, and returns whether any was.
pub fn report_edits(changes: &Changes) -> bool {
    let Changes { kept, changed, added, removed, ended, .. } = changes;
    if changed.is_empty() && added.is_empty() && removed.is_empty() && ended.is_empty() {
        return false;
    }
    let lists = [("kept", kept), ("changed", changed), ("added", added), ("removed", removed)];
    for (outcome, names) in lists.into_iter().filter(|(_, names)| !names.is_empty()) {
        let (shown, rest) = names.split_at(names.len().min(NAMES_SHOWN));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        terminal::say(Level::Note, &format!("rules {outcome}: {}{more}", shown.join(", ")), "");
    }
    for line in edits::describe_attempts(changes).iter().take(NAMES_SHOWN) {
        terminal::say(Level::Note, line, "");
    }
    true
}
