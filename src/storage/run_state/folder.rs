//! Locks the folder, and reads and replaces its checkpoint.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::file::{self, FileError};
use super::journal::{self, Journal};
use crate::engine::Snapshot;
use crate::pipeline::Checkpoint;

const CURRENT: &str = "state";
const NEXT: &str = "state.new";
/// For systems on which a folder cannot itself be locked.
const LOCK: &str = "lock";

#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error(transparent)]
    Open(io::Error),
    #[error("another process is using it")]
    InUse,
    #[error("it holds `{}`, and no saved run", .0.display())]
    HoldsOtherFile(OsString),
    #[error(transparent)]
    Read(io::Error),
    #[error(transparent)]
    File(FileError),
}

pub struct StateFolder {
    path: PathBuf,
    lock: File,
}

impl StateFolder {
    pub fn open(path: &Path) -> Result<StateFolder, FolderError> {
        fs::create_dir_all(path).map_err(FolderError::Open)?;
        let lock = if cfg!(unix) { File::open(path) } else { File::create(path.join(LOCK)) };
        let lock = lock.map_err(FolderError::Open)?;
        match lock.try_lock() {
            Ok(()) => Ok(StateFolder { path: path.into(), lock }),
            Err(TryLockError::Error(error)) => Err(FolderError::Open(error)),
            Err(TryLockError::WouldBlock) => Err(FolderError::InUse),
        }
    }

    /// Whether a run has been saved there.
    pub fn is_at(path: &Path) -> bool {
        path.join(CURRENT).exists()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if nothing has been saved in it yet.
    pub fn load(&self) -> Result<Option<(Checkpoint, Snapshot)>, FolderError> {
        match fs::read(self.path.join(CURRENT)) {
            Ok(bytes) => file::decode(&bytes).map(Some).map_err(FolderError::File),
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.check_is_empty().map(|()| None),
            Err(error) => Err(FolderError::Read(error)),
        }
    }

    /// The checkpoint covers its records up to `covered`.
    pub fn journal(&self, covered: u64) -> Result<Journal, FolderError> {
        Journal::open(&self.path, covered).map_err(FolderError::Read)
    }

    /// By the clock that stamps files.
    pub fn saved_at(&self) -> Option<SystemTime> {
        self.path.join(CURRENT).metadata().ok()?.modified().ok()
    }

    fn check_is_empty(&self) -> Result<(), FolderError> {
        for entry in fs::read_dir(&self.path).map_err(FolderError::Read)?.flatten() {
            let name = entry.file_name();
            let is_journal = name.to_str().is_some_and(|name| name.starts_with(journal::PREFIX));
            if !is_journal && [NEXT, LOCK, "lost+found"].iter().all(|known| name != *known) {
                return Err(FolderError::HoldsOtherFile(name));
            }
        }
        Ok(())
    }

    /// If it fails, the last checkpoint stands.
    pub fn save(&self, checkpoint: &Checkpoint, snapshot: &Snapshot) -> io::Result<()> {
        let replaced = self.replace(&file::encode(checkpoint, snapshot));
        if replaced.is_err() {
            _ = fs::remove_file(self.path.join(NEXT));
        }
        replaced
    }

    fn replace(&self, bytes: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        // It holds parts of events.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create(true).truncate(true).open(self.path.join(NEXT))?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(self.path.join(NEXT), self.path.join(CURRENT))?;
        self.lock.sync_all()
    }
}
