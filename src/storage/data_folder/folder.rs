//! The files around the database: its format version, the lock, and a count of commits to hold it against.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::error::StoreError;
use crate::event::Nanos;
use crate::event::time::SECOND;

pub(super) const VERSION: u32 = 6;
const FORMAT: &str = "format";
pub(super) const DATABASE: &str = "cantab.db";
const COMMITS: &str = "commits";
const FORMAT_PREFIX: &str = "cantab data ";

pub struct Folder {
    path: PathBuf,
    /// Holds the lock.
    format: File,
    version: u32,
    commits: File,
    /// The database had at least this many when it was last open.
    pub known_commits: u64,
    /// A wall time. It is kept as that of the last change to the file `commits`.
    pub last_running: Nanos,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Folder, StoreError> {
        create_durably(path)?;
        let has_database = Folder::has_database(path);
        if has_database && !path.join(FORMAT).exists() {
            return Err(StoreError::Foreign);
        }
        let mut format = open(&path.join(FORMAT))?;
        format.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;
        let text = read_start(&format)?;
        let version = if text.is_empty() && !has_database {
            writeln!(format, "{FORMAT_PREFIX}{VERSION}")?;
            format.sync_all()?;
            VERSION
        } else {
            match text.trim_end().strip_prefix(FORMAT_PREFIX).and_then(|version| version.parse().ok()) {
                Some(version @ 1..=VERSION) => version,
                Some(version) if version > VERSION => return Err(StoreError::Newer { found: version, known: VERSION }),
                _ => return Err(StoreError::Damaged(format!("its `{FORMAT}` file names no version"))),
            }
        };
        // It is made before the database. Without it, nothing would show that a journal has gone too.
        if has_database && !path.join(COMMITS).exists() {
            return Err(StoreError::Uncounted);
        }
        let commits = open(&path.join(COMMITS))?;
        // It is written with no wait for the disk, so it may be torn. Then it says nothing.
        let text = read_start(&commits)?;
        let count = text.split(' ').next().and_then(|count| count.parse().ok());
        let known_commits = count.filter(|count| text == commits_line(*count)).unwrap_or(0);
        let since_1970 = commits.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        let last_running = Nanos::try_from(since_1970.as_nanos()).unwrap_or(Nanos::MAX);
        Ok(Folder { path: path.into(), format, version, commits, known_commits, last_running })
    }

    pub fn has_database(path: &Path) -> bool {
        path.join(DATABASE).exists()
    }

    /// This comes before anything is written in today's version, so that older builds refuse the folder.
    pub fn raise_version(&mut self) -> std::io::Result<()> {
        if self.version < VERSION {
            self.format.rewind()?;
            self.format.write_all(format!("{FORMAT_PREFIX}{VERSION}\n").as_bytes())?;
            self.format.sync_all()?;
            self.version = VERSION;
        }
        Ok(())
    }

    /// An idle broker commits nothing, so only this shows after a crash how long it was away.
    pub fn note_running(&mut self, now: Nanos) {
        if now.abs_diff(self.last_running) >= SECOND.unsigned_abs() {
            self.last_running = now;
            // If this fails, the next restart only waits longer for publishers.
            _ = self.commits.set_modified(UNIX_EPOCH + Duration::from_nanos(now.unsigned_abs()));
        }
    }

    /// It is made here so that only its owner can read it: it has events and webhooks' secrets.
    pub fn database(&self) -> Result<PathBuf, StoreError> {
        let path = self.path.join(DATABASE);
        if fs::metadata(&path).is_ok_and(|found| found.len() > 0) {
            return Ok(path);
        }
        if self.known_commits > 0 {
            return Err(StoreError::Damaged(format!("`{DATABASE}` is missing or empty")));
        }
        // The other files' names must reach the disk before the database's does.
        sync_folder(&self.path)?;
        open(&path)?;
        sync_folder(&self.path)?;
        Ok(path)
    }

    /// SQLite takes damage to its journal for a torn last write, and drops all that follows. This count shows that up.
    pub fn note_commits(&self, count: u64) {
        let mut file = &self.commits;
        // The commit itself is safe, and a count that is too low does no harm.
        _ = file.rewind().and_then(|()| file.write_all(commits_line(count).as_bytes()));
    }
}

/// Makes a data folder of one that has only a database, with so many commits. The `format` file comes last, so a
/// folder that lacks anything is refused.
pub(super) fn add_files_around_database(path: &Path, commits: u64) -> std::io::Result<()> {
    for (name, text) in [(COMMITS, commits_line(commits)), (FORMAT, format!("{FORMAT_PREFIX}{VERSION}\n"))] {
        let mut file = open(&path.join(name))?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        sync_folder(path)?;
    }
    Ok(())
}

/// A folder's name is on the disk only once its parent is synced.
pub(super) fn create_durably(path: &Path) -> std::io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(&path)?;
    missing.into_iter().filter_map(Path::parent).try_for_each(sync_folder)
}

fn sync_folder(path: &Path) -> std::io::Result<()> {
    File::open(path)?.sync_all()
}

fn commits_line(count: u64) -> String {
    format!("{count:020} {:08x}\n", crc32fast::hash(&count.to_le_bytes()))
}

pub(super) fn open(path: &Path) -> std::io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true).open(path)
}

fn read_start(file: &File) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    file.take(64).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
