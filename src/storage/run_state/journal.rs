//! The messages that brokers have sent since the last checkpoint, kept so that they can be acknowledged before the next.
//!
//! A file `journal-N` has the records from number N on. It starts with `CANTABJN` and a version. Each record is its
//! length, its CRC-32, and the postcard of a [`Record`]. All three numbers are 32 bits, little-endian.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::event::Nanos;

pub(super) const PREFIX: &str = "journal-";
/// With the version, 1.
const HEADER: &[u8; 12] = b"CANTABJN\x01\0\0\0";

/// One read of an input.
#[derive(Serialize, Deserialize)]
pub struct Record<'a> {
    pub input: &'a str,
    /// A wall time.
    pub arrival: Nanos,
    /// Whole records, as lines.
    pub bytes: &'a [u8],
}

pub struct Journal {
    folder: PathBuf,
    /// The number of each file's first record, in order.
    files: Vec<u64>,
    /// The last of them, unless the next record is to start another.
    open: Option<Arc<File>>,
    /// What has been written since `take_unsynced`.
    unsynced: Unsynced,
    /// Records are numbered from 1.
    pub last: u64,
}

/// Files that have to be synced. That can be done while more is written.
#[derive(Default)]
pub struct Unsynced {
    files: Vec<Arc<File>>,
    /// Present if it has a new file.
    folder: Option<PathBuf>,
}

impl Journal {
    /// A checkpoint covers the records up to `covered`.
    pub fn open(folder: &Path, covered: u64) -> io::Result<Journal> {
        let mut files = Vec::new();
        for entry in fs::read_dir(folder)? {
            let name = entry?.file_name();
            files.extend(name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.parse::<u64>().ok()));
        }
        files.sort_unstable();
        let mut journal =
            Journal { folder: folder.into(), files, open: None, unsynced: Unsynced::default(), last: covered };
        let mut last = covered;
        for &first in &journal.files {
            read_file(&journal.path(first), first, |number, _| last = last.max(number))?;
        }
        journal.last = last;
        Ok(journal)
    }

    fn path(&self, first: u64) -> PathBuf {
        self.folder.join(format!("{PREFIX}{first}"))
    }

    /// Its files, each with the number of its first record, for [`read_file`].
    pub fn files(&self) -> Vec<(PathBuf, u64)> {
        self.files.iter().map(|first| (self.path(*first), *first)).collect()
    }

    /// Gives the record's number. Once this returns, only a power cut can lose the record.
    pub fn append(&mut self, record: &Record<'_>) -> io::Result<u64> {
        let mut bytes = postcard::to_extend(record, vec![0; 8]).expect("a vector takes any bytes");
        let length = u32::try_from(bytes.len() - 8).map_err(io::Error::other)?;
        let checksum = crc32fast::hash(&bytes[8..]);
        bytes[..8].copy_from_slice([length.to_le_bytes(), checksum.to_le_bytes()].as_flattened());
        // After a failure the file may end in half a record, so it is not used again.
        let file = match self.open.take() {
            Some(file) => file,
            None => self.start_file()?,
        };
        (&*file).write_all(&bytes)?;
        if self.unsynced.files.last().is_none_or(|last| !Arc::ptr_eq(last, &file)) {
            self.unsynced.files.push(Arc::clone(&file));
        }
        self.open = Some(file);
        self.last += 1;
        Ok(self.last)
    }

    fn start_file(&mut self) -> io::Result<Arc<File>> {
        let first = self.last + 1;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        // One that has this name already has no whole record.
        let mut file = options.write(true).create(true).truncate(true).open(self.path(first))?;
        if self.files.last() != Some(&first) {
            self.files.push(first);
        }
        file.write_all(HEADER)?;
        self.unsynced.folder = Some(self.folder.clone());
        Ok(Arc::new(file))
    }

    pub fn take_unsynced(&mut self) -> Unsynced {
        std::mem::take(&mut self.unsynced)
    }

    /// Removes the files whose records a checkpoint covers, and has the next record start a new one.
    pub fn discard_through(&mut self, covered: u64) {
        self.open = None;
        while let Some(&first) = self.files.first()
            && self.files.get(1).map_or(self.last, |next| next - 1) <= covered
        {
            // One that stays is passed over by the next run.
            _ = fs::remove_file(self.path(first));
            self.files.remove(0);
        }
    }
}

impl Unsynced {
    pub fn sync(self) -> io::Result<()> {
        for file in self.files {
            file.sync_data()?;
        }
        match self.folder {
            Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
            _ => Ok(()),
        }
    }
}

/// Visits each record with its number, up to the first that is not whole. That one was never synced.
pub fn read_file(path: &Path, first: u64, mut visit: impl FnMut(u64, Record<'_>)) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    let mut read = |length: usize| {
        let mut bytes = Vec::new();
        (&mut file).take(length as u64).read_to_end(&mut bytes).map(|found| (found == length).then_some(bytes))
    };
    match read(HEADER.len())? {
        Some(header) if header == HEADER => {}
        Some(header) if header.iter().any(|byte| *byte != 0) => {
            return Err(io::Error::other(format!("{} is not a journal that this build can read", path.display())));
        }
        _ => return Ok(()),
    }
    for number in first..u64::MAX {
        let Some(head) = read(8)? else { break };
        let word = |at: usize| u32::from_le_bytes(std::array::from_fn(|byte| head[at + byte]));
        let Some(body) = read(word(0) as usize)?.filter(|body| crc32fast::hash(body) == word(4)) else { break };
        let Ok(record) = postcard::from_bytes(&body) else { break };
        visit(number, record);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(journal: &mut Journal, text: &str) -> u64 {
        journal.append(&Record { input: "input", arrival: 0, bytes: text.as_bytes() }).unwrap()
    }

    fn contents(journal: &Journal) -> String {
        let mut text = String::new();
        for (path, first) in journal.files() {
            let add = |number, record: Record<'_>| text += &format!("{number}{} ", record.bytes.escape_ascii());
            read_file(&path, first, add).unwrap();
        }
        text
    }

    #[test]
    fn a_torn_record_is_left_out_and_a_checkpoint_removes_only_the_files_that_it_covers() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(folder.path(), 10).unwrap();
        assert_eq!([add(&mut journal, "a"), add(&mut journal, "b")], [11, 12]);
        journal.discard_through(11);
        add(&mut journal, "c");
        add(&mut journal, "torn");
        let file = journal.open.take().unwrap();
        file.set_len(file.metadata().unwrap().len() - 1).unwrap();

        let mut journal = Journal::open(folder.path(), 11).unwrap();
        add(&mut journal, "d");
        assert_eq!(contents(&journal), "11a 12b 13c 14d ");
        journal.discard_through(13);
        assert_eq!(contents(&journal), "14d ");
        journal.discard_through(14);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
