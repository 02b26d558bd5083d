//! Reads a pipe on a thread of its own, since both opening and reading it may block.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use tokio::sync::mpsc;

use super::Arrival;
use crate::codec::{DecodePlan, FormatHint};
use crate::pipeline::{CHUNK, StreamDecoder};
use crate::runner::error::ReadError;
use crate::runner::workspace::Workspace;

pub struct PipeReader {
    input: u32,
    stream: StreamDecoder,
    workspace: Workspace,
    sender: mpsc::Sender<Arrival>,
}

impl PipeReader {
    pub fn new(plan: &Arc<DecodePlan>, input: u32, name: &str, sender: mpsc::Sender<Arrival>) -> PipeReader {
        let stream = StreamDecoder::new(plan, input, FormatHint::of_file_name(name));
        PipeReader { input, stream, workspace: Workspace::new(plan), sender }
    }

    pub fn spawn(mut self, path: Option<PathBuf>) -> io::Result<()> {
        thread::Builder::new().name("pipe".into()).spawn(move || {
            let error = self.read_to_end(path).err();
            _ = self.sender.blocking_send(Arrival::Ended(self.input, error));
        })?;
        Ok(())
    }

    fn read_to_end(&mut self, path: Option<PathBuf>) -> Result<(), ReadError> {
        let mut pipe: Box<dyn Read> = match path {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        };
        loop {
            let length = match pipe.read(self.workspace.chunk.space(CHUNK)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read?,
            };
            self.workspace.chunk.filled(length);
            let has_ended = length == 0;
            let batch = self.workspace.decode(&mut self.stream, has_ended, Box::default())?;
            let is_run_over = self.sender.blocking_send(Arrival::Batch(batch)).is_err();
            if has_ended || is_run_over {
                return Ok(());
            }
        }
    }
}
