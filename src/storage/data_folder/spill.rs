//! Segments that wait for their commit in a temporary file, since one event can log more than memory holds.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::error::StoreError;
use super::format::Packed;

/// The file has no name, and never outlives the process.
#[derive(Default)]
pub struct Spill {
    file: Option<File>,
    /// Each segment without its body, and the length of that.
    segments: Vec<(Packed, usize)>,
    /// Why a segment could not be written. Its commit then fails as on a full disk.
    failure: Option<String>,
    /// The size of the segments before they were packed.
    pub plain_bytes: usize,
}

impl Spill {
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty() && self.failure.is_none()
    }

    /// The file is made in `folder`, since the system's temporary folder may be in memory.
    pub fn add(&mut self, segment: Packed, plain_bytes: usize, folder: &Path) {
        self.plain_bytes += plain_bytes;
        if self.failure.is_none() {
            self.failure = self.write(segment, folder).err().map(|error| error.to_string());
        }
    }

    fn write(&mut self, segment: Packed, folder: &Path) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(folder)?),
        };
        file.write_all(&segment.body)?;
        let length = segment.body.len();
        self.segments.push((Packed { body: Vec::new(), ..segment }, length));
        Ok(())
    }

    /// Reads them back one at a time, in order.
    pub fn for_each(&self, mut visit: impl FnMut(&Packed) -> Result<(), StoreError>) -> Result<(), StoreError> {
        if let Some(cause) = &self.failure {
            return Err(StoreError::Io(cause.clone()));
        }
        let Some(file) = &self.file else { return Ok(()) };
        let mut offset = 0;
        for (segment, length) in &self.segments {
            let mut body = vec![0; *length];
            file.read_exact_at(&mut body, offset)?;
            offset += *length as u64;
            visit(&Packed { seqs: segment.seqs.clone(), sealed: segment.sealed, body })?;
        }
        Ok(())
    }

    pub fn packed_bytes(&self) -> usize {
        self.segments.iter().map(|(_, length)| length).sum()
    }
}
