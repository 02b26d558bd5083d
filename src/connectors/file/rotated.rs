//! Finds the files that a log was rotated into since the last run.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::decompressed;
use crate::codec::{Age, HEAD_LENGTH, Rotation};

/// The names in each folder, which is listed once however many inputs it has.
#[derive(Default)]
pub struct Folders(HashMap<PathBuf, BTreeSet<OsString>>);

pub struct Neighbour {
    pub path: PathBuf,
    pub size: u64,
    pub written: SystemTime,
}

impl Folders {
    /// The files beside `path` whose names start as its does: `app.log.1`, `app-0325.log.gz`.
    pub fn neighbours(&mut self, path: &Path) -> Vec<Neighbour> {
        let (Some(stem), Some(folder)) = (path.file_stem(), path.parent()) else { return Vec::new() };
        let names = self.0.entry(folder.into()).or_insert_with(|| {
            let entries = fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten();
            entries.map(|entry| entry.file_name()).collect()
        });
        let is_alike = |name: &&OsString| name.as_encoded_bytes().starts_with(stem.as_encoded_bytes());
        let neighbour = |name| {
            let path = path.with_file_name(name);
            let found = path.metadata().ok().filter(fs::Metadata::is_file)?;
            Some(Neighbour { path, size: found.len(), written: found.modified().ok()? })
        };
        names.range(stem.to_owned()..).take_while(is_alike).filter_map(neighbour).collect()
    }

    /// Those that are plainly rotations of `path` and are wanted, oldest first.
    pub fn rotations(&mut self, path: &Path, is_wanted: impl Fn(&Neighbour) -> bool) -> Vec<Neighbour> {
        let mut found = self.neighbours(path);
        found.retain(|other| is_rotation(&other.path, path) && is_wanted(other) && !is_copy(&other.path, path));
        found.sort_by_key(|other| other.written);
        found
    }
}

/// The name of `log` with a number or a date: `app.log.1`, `app.log-2024-03-25.gz`, `app.1.log`.
fn is_rotation(other: &Path, log: &Path) -> bool {
    let rotation = Rotation::of(&other.to_string_lossy());
    rotation.age != Age::Current && rotation.log == log.to_string_lossy()
}

/// A log that was copied and not yet truncated must not be read twice.
fn is_copy(other: &Path, log: &Path) -> bool {
    head(other).is_ok_and(|copied| head(log).is_ok_and(|own| own.starts_with(&copied)))
}

fn head(path: &Path) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    decompressed(File::open(path)?)?.bytes.take(HEAD_LENGTH).read_to_end(&mut head)?;
    Ok(head)
}
