//! The folder of `--state`: one file, which is replaced whole. `docs/state.md` describes it.

use std::fmt::Display;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::cli::failure::{Exit, Failure};
use crate::cli::feed::SavedFeed;
use crate::cli::terminal::{self, Level};
use crate::compile::Program;
use crate::engine::{Changes, Engine, EngineOptions, Snapshot};

const MAGIC: &[u8; 8] = b"CANTABRN";
const VERSION: u32 = 1;
const HEADER: usize = 16;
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
                Err(folder.refusal("another process is using it").mend("give each run a folder of its own"))
            }
        }
    }

    fn refusal(&self, cause: impl Display) -> Failure {
        Failure::new(Exit::Failed, format!("cannot use the state folder {}: {cause}", self.path.display()))
    }

    fn damage(&self, cause: &str) -> Failure {
        self.refusal(format!("it is damaged: {cause}")).mend("restore it from a copy, or remove it to start afresh")
    }

    /// `None` if nothing has been saved in it yet.
    pub fn load(&self, program: &Arc<Program>, options: EngineOptions) -> Result<Option<Resumed>, Failure> {
        let bytes = match fs::read(self.path.join(CURRENT)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return self.check_is_empty().map(|()| None),
            read => read.map_err(|error| self.refusal(error))?,
        };
        let (header, body) = bytes.split_at_checked(HEADER).ok_or_else(|| self.damage("`state` is cut short"))?;
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| header[at + byte]));
        if !header.starts_with(MAGIC) {
            return Err(self.damage("`state` is not a file that `cantab run` wrote"));
        } else if word(8) > VERSION {
            let cause = format!("it has format version {}, and this build reads up to {VERSION}", word(8));
            return Err(self.refusal(cause).mend("use a newer Cantab"));
        } else if word(8) < VERSION || word(12) != crc32fast::hash(body) {
            return Err(self.damage("the checksum of `state` is wrong"));
        }
        let (feed, rest) = postcard::take_from_bytes(body).map_err(|_| self.damage("`state` does not decode"))?;
        let restore = |snapshot| Engine::restore(Arc::clone(program), options, &snapshot);
        let (engine, changes) = Snapshot::from_bytes(rest).and_then(restore).map_err(|error| self.refusal(error))?;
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
                .mend("name a new or empty folder")),
            None => Ok(()),
        }
    }

    /// Call it only once every detection so far has been written.
    pub fn save(&self, engine: &Engine, feed: &SavedFeed) -> Result<(), Failure> {
        sync_output();
        let mut body = postcard::to_stdvec(feed).expect("a vector takes any bytes");
        body.extend(engine.save().to_bytes());
        let header = [&MAGIC[..], &VERSION.to_le_bytes(), &crc32fast::hash(&body).to_le_bytes()].concat();
        self.replace(&header, &body).map_err(|error| {
            _ = fs::remove_file(self.path.join(NEXT));
            Failure::io(format!("save the state in {}", self.path.display()), &error)
                .mend("the last checkpoint stands, and the next run carries on from it")
        })
    }

    fn replace(&self, header: &[u8], body: &[u8]) -> io::Result<()> {
        let mut options = OpenOptions::new();
        // It holds parts of events.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create(true).truncate(true).open(self.path.join(NEXT))?;
        file.write_all(header)?;
        file.write_all(body)?;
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
