//! Looks for the files that have come or gone, and opens each new one where it was left.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::{Done, FileSet, Group, Member};
use crate::codec::{Age, Rotation};
use crate::connectors::file::{list_files, sort_oldest_first};
use crate::event::Nanos;
use crate::pipeline::{Bookmark, InputError, OrderOptions};
use crate::runner::inputs::Inputs;
use crate::runner::open::{add_starts, with_input_names};
use crate::runner::{InputSpec, ReadError, RunError, RunOptions};

/// A file that has failed is tried again after this long.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// A device and an inode.
type Identity = (u64, u64);

/// It differs once a file has been replaced or written to.
#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    identity: Identity,
    size: u64,
    written: i64,
}

impl Version {
    fn of(metadata: &Metadata) -> Version {
        Version { identity: (metadata.dev(), metadata.ino()), size: metadata.len(), written: metadata.mtime() }
    }
}

/// A file that fits a pattern.
#[derive(Clone)]
struct Found {
    path: PathBuf,
    pattern: usize,
    version: Version,
}

/// What the open inputs are reading, or will go on to.
#[derive(Default)]
struct Followed {
    identities: HashSet<Identity>,
    /// The logs that are followed through their rotations.
    names: HashSet<PathBuf>,
}

impl FileSet {
    /// Closes the files that have been deleted, and opens the new ones.
    pub fn scan(&mut self) {
        let mut deleted = Vec::new();
        for (number, Group { inputs, files }) in self.groups.iter_mut().enumerate() {
            for (input, (reading, file)) in inputs.list.iter_mut().zip(files).enumerate() {
                match reading.followed() {
                    // An old file that is being read once might be renamed, and taken for a new one.
                    None if file.is_open => return,
                    Some(followed) if !file.path.exists() => {
                        let is_gone = |it: Metadata, offset| it.nlink() == 0 && it.len() == offset;
                        if followed.open_files().all(|open| open.metadata().is_ok_and(|it| is_gone(it, open.offset())))
                        {
                            deleted.push((number, input));
                        }
                    }
                    _ => {}
                }
            }
        }
        for (group, input) in deleted {
            self.close(group, input, None);
        }
        self.groups.retain(|group| group.files.iter().any(|file| file.is_open));
        self.open_new_files(None, false);
    }

    pub(super) fn open_new_files(&mut self, saved_at: Option<SystemTime>, from_end: bool) {
        let found = self.list();
        let listed: HashSet<&Path> = found.iter().map(|file| file.path.as_path()).collect();
        self.done.retain(|path, _| listed.contains(path.as_path()));
        let mut followed = self.followed();
        let mut new = Vec::new();
        for file in found {
            if self.is_done(&file) || followed.covers(&file) {
                continue;
            }
            followed.identities.insert(file.version.identity);
            match File::open(&file.path) {
                Ok(_) => new.push(file),
                Err(error) => self.fail(&file, &error.into()),
            }
        }
        sort_oldest_first(&mut new, |file| Some(&file.path));
        while !new.is_empty()
            && let Err(RunError::Input { name, error, .. }) = self.open_group(&new, saved_at, from_end)
        {
            let failed = new.iter().position(|file| file.path == Path::new(&name)).unwrap_or(0);
            self.fail(&new.remove(failed), &error);
        }
    }

    /// Also notes which patterns stand for no file.
    fn list(&mut self) -> Vec<Found> {
        let mut found = Vec::new();
        for (number, pattern) in self.patterns.iter_mut().enumerate() {
            let paths = list_files(&pattern.path).map(|listed| listed.unwrap_or_else(|| vec![pattern.path.clone()]));
            pattern.absence = Some("there is no such file".into());
            let paths = paths.inspect_err(|error| pattern.absence = Some(error.to_string()));
            for path in paths.unwrap_or_default() {
                match path.metadata() {
                    Ok(metadata) if metadata.is_file() => {
                        pattern.absence = None;
                        found.push(Found { path, pattern: number, version: Version::of(&metadata) });
                    }
                    Ok(_) => pattern.absence = Some("it is not a regular file".into()),
                    Err(error) if path == pattern.path => pattern.absence = Some(error.to_string()),
                    Err(_) => {}
                }
            }
        }
        found
    }

    fn followed(&mut self) -> Followed {
        let mut all = Followed::default();
        for Group { inputs, files } in &mut self.groups {
            for (reading, file) in inputs.list.iter_mut().zip(files) {
                let Some(followed) = reading.followed() else { continue };
                let open = followed.open_files().filter_map(|open| open.metadata().ok());
                all.identities.extend(open.map(|metadata| Version::of(&metadata).identity));
                if followed.open_files().next().is_some_and(|current| current.follows_name) {
                    all.names.insert(file.path.clone());
                }
            }
        }
        all
    }

    fn is_done(&self, file: &Found) -> bool {
        self.done.get(&file.path).is_some_and(|done| match &done.failure {
            Some((_, failed_at)) => failed_at.elapsed() < RETRY_AFTER,
            None => done.version == Some(file.version),
        })
    }

    fn fail(&mut self, file: &Found, error: &ReadError) {
        let failure = Some((describe(&file.path, error), Instant::now()));
        self.done.insert(file.path.clone(), Done { pattern: file.pattern, version: None, failure });
    }

    fn open_group(&mut self, new: &[Found], saved_at: Option<SystemTime>, from_end: bool) -> Result<(), RunError> {
        // A new file may be a compressed copy of one that is still open.
        let open = self.groups.iter().flat_map(|group| &group.inputs.list).flat_map(|input| input.bookmarks());
        let open: Vec<Bookmark> = open.collect();
        let mut bookmarks = [&self.closed[..], &open].concat();
        let specs = new.iter().map(|file| InputSpec::File { path: Some(file.path.clone()), size: file.version.size });
        let specs = add_starts(specs.collect(), &mut bookmarks, saved_at, &self.plan, &self.reporter);
        let paths: Vec<PathBuf> = specs.iter().filter_map(|(spec, _)| Some(spec.file_path()?.into())).collect();
        let plan = with_input_names(Arc::clone(&self.plan), specs.iter().map(|(spec, _)| spec.name().into()).collect());
        let mut inputs = Inputs::open(specs, &plan, &self.run_options(from_end), None, &Default::default())?;

        let by_path: HashMap<&Path, &Found> = new.iter().map(|file| (file.path.as_path(), file)).collect();
        let mut files = Vec::new();
        for (position, (reading, path)) in inputs.list.iter_mut().zip(&paths).enumerate() {
            // Another file that takes a name such as `app.1.log` has been read under the name before it.
            if let Some(followed) =
                reading.followed().filter(|_| Rotation::of(&path.to_string_lossy()).age != Age::Current)
            {
                followed.stay_on_this_file();
            }
            // The rest of a rotated log comes just before that log.
            let found = paths[position..].iter().find_map(|path| by_path.get(path.as_path()));
            self.done.remove(path);
            self.changed_rows.insert(self.next_row, reading.bookmarks().collect());
            files.push(Member {
                path: path.clone(),
                pattern: found.map_or(0, |file| file.pattern),
                version: by_path.get(path.as_path()).map(|file| file.version),
                row: self.next_row,
                is_open: true,
                has_backlog: true,
                latest: Nanos::MIN,
            });
            self.next_row += 1;
        }
        self.groups.push(Group { inputs, files });
        let of_open: HashSet<(&str, u64)> = open.iter().map(|it| (&*it.path, it.position.prefix.length)).collect();
        bookmarks.retain(|it| !of_open.contains(&(&*it.path, it.position.prefix.length)));
        self.closed.clear();
        self.add_closed(bookmarks);
        Ok(())
    }

    fn run_options(&self, from_end: bool) -> RunOptions {
        RunOptions {
            order: OrderOptions::default(),
            is_live: false,
            sorts: false,
            follows: true,
            from_end,
            until: None,
            max_connections: 0,
            threads: 1,
            reporter: Arc::clone(&self.reporter),
            stop: None,
        }
    }
}

impl Followed {
    /// Whether its content is read under another name, or will be.
    fn covers(&self, file: &Found) -> bool {
        let Rotation { log, is_before_extension, .. } = Rotation::of(&file.path.to_string_lossy());
        // `app.1.log` may be a log of its own.
        let is_of_followed_log = !is_before_extension && self.names.contains(Path::new(&log));
        is_of_followed_log || self.identities.contains(&file.version.identity)
    }
}

pub(super) fn describe(path: &Path, error: &ReadError) -> String {
    let path = path.display();
    match error {
        ReadError::Input(InputError::Unreadable(it)) => format!("{path}:{}: {}; {}", it.line, it.cause, it.help),
        ReadError::Input(InputError::Io(error) | InputError::Sort(error)) | ReadError::Journal(error) => {
            format!("cannot read {path}: {error}")
        }
        ReadError::Connector(error) => error.to_string(),
    }
}
