//! The folder of `--state`: one file, which is replaced whole. `docs/state.md` describes it.

use std::fmt::Display;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::cli::failure::{Exit, Failure};
use crate::cli::terminal::{self, Level};
use crate::compile::Program;
use crate::engine::{Changes, Engine, EngineOptions};
use crate::input::saved::SavedFeed;
use crate::input::saved::file::{self, StateError, VERSION};

const CURRENT: &str = "state";
const NEXT: &str = "state.new";
/// Where a folder cannot itself be locked.
const LOCK: &str = "lock";
const NAMES_SHOWN: usize = 20;

pub struct Folder {
    path: PathBuf,
    lock: File,
}

pub struct Resumed {
    pub engine: Engine,
    pub changes: Changes,
    pub feed: SavedFeed,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Folder, Failure> {
        let cannot = |error| Failure::io(format!("open the state folder {}", path.display()), &error);
        fs::create_dir_all(path).map_err(cannot)?;
        let lock = if cfg!(unix) { File::open(path) } else { File::create(path.join(LOCK)) };
        let folder = Folder { path: path.into(), lock: lock.map_err(cannot)? };
        match folder.lock.try_lock() {
            Ok(()) => Ok(folder),
            Err(TryLockError::Error(error)) => Err(cannot(error)),
            Err(TryLockError::WouldBlock) => {
                Err(folder.refusal("another process is using it").help("give each run a folder of its own"))
            }
        }
    }

    fn refusal(&self, cause: impl Display) -> Failure {
        Failure::new(Exit::Failed, format!("cannot use the state folder {}: {cause}", self.path.display()))
    }

    fn damage(&self, cause: &str) -> Failure {
        self.refusal(format!("it is damaged: {cause}")).help("restore it from a copy, or remove it to start afresh")
    }

    /// `None` if nothing has been saved in it yet.
    pub fn load(&self, program: &Arc<Program>, options: EngineOptions) -> Result<Option<Resumed>, Failure> {
        let bytes = match fs::read(self.path.join(CURRENT)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return self.check_is_empty().map(|()| None),
            read => read.map_err(|error| self.refusal(error))?,
        };
        let (feed, snapshot) = file::decode(&bytes).map_err(|error| match error {
            StateError::Newer { version } => {
                let cause = format!("it has format version {version}, and this build reads up to {VERSION}");
                self.refusal(cause).help("use a newer Cantab")
            }
            StateError::Damaged(cause) => self.damage(cause),
            StateError::Snapshot(error) => self.refusal(error),
        })?;
        let restored = Engine::restore(Arc::clone(program), options, &snapshot);
        let (engine, changes) = restored.map_err(|error| self.refusal(error))?;
        Ok(Some(Resumed { engine, changes, feed }))
    }

    pub fn saved_at(&self) -> Option<SystemTime> {
        self.path.join(CURRENT).metadata().ok()?.modified().ok()
    }

    fn check_is_empty(&self) -> Result<(), Failure> {
        let mut entries = fs::read_dir(&self.path).map_err(|error| self.refusal(error))?.flatten();
        match entries.find(|entry| [NEXT, LOCK, "lost+found"].iter().all(|known| entry.file_name() != *known)) {
            Some(entry) => Err(self
                .refusal(format!("it holds `{}`, and no saved run", entry.file_name().display()))
                .help("name a new or empty folder")),
            None => Ok(()),
        }
    }

    /// Call it only once every detection so far has been written.
    pub fn save(&self, engine: &Engine, feed: &SavedFeed) -> Result<(), Failure> {
        sync_output();
        self.replace(&file::encode(feed, &engine.save())).map_err(|error| {
            _ = fs::remove_file(self.path.join(NEXT));
            Failure::io(format!("save the state in {}", self.path.display()), &error)
                .help("the last checkpoint stands, and the next run carries on from it")
        })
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

/// A power cut must not keep a checkpoint and lose the detections before it. Only a file can be synced.
fn sync_output() {
    #[cfg(unix)]
    if let Ok(output) = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned() {
        _ = File::from(output).sync_data();
    }
}

/// Says what became of each rule if any was edited, and whether any was.
pub fn tell_of_edits(Changes { kept, changed, added, removed }: &Changes) -> bool {
    let lists = [("kept", kept), ("changed, and started afresh", changed), ("added", added), ("removed", removed)];
    let is_edited = lists[1..].iter().any(|(_, names)| !names.is_empty());
    for (fate, names) in lists.into_iter().filter(|(_, names)| is_edited && !names.is_empty()) {
        let (shown, rest) = names.split_at(names.len().min(NAMES_SHOWN));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        terminal::say(Level::Note, &format!("rules {fate}: {}{more}", shown.join(", ")), "");
    }
    is_edited
}
