//! Reads a pipe on a thread of its own, since both opening and reading it may block.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use tokio::runtime::Handle;

use super::arrival::{Arrival, ArrivalSender};
use crate::codec::{DecodePlan, FormatHint};
use crate::pipeline::{CHUNK, StreamDecoder};
use crate::runner::error::ReadError;
use crate::runner::workspace::Workspace;

pub struct PipeReader {
    input: u32,
    stream: StreamDecoder,
    workspace: Workspace,
    sender: ArrivalSender,
    runtime: Handle,
}

impl PipeReader {
    pub fn new(plan: &Arc<DecodePlan>, input: u32, name: &str, sender: ArrivalSender, runtime: Handle) -> PipeReader {
        let stream = StreamDecoder::new(plan, input, FormatHint::of_file_name(name));
        PipeReader { input, stream, workspace: Workspace::new(plan), sender, runtime }
    }

    pub fn spawn(mut self, path: Option<PathBuf>) -> io::Result<()> {
        thread::Builder::new().name("pipe".into()).spawn(move || {
            let error = self.read_to_end(path).err();
            _ = self.runtime.block_on(self.sender.send(Arrival::Ended(self.input, error)));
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
            let is_run_over = self.runtime.block_on(self.sender.send(Arrival::Batch(batch, None))).is_err();
            if has_ended || is_run_over {
                return Ok(());
            }
        }
    }
}
