//! Reads a pipe on a thread of its own, since both opening and reading it may block.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::thread;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;

use super::arrival::{Arrival, ArrivalSender};
use crate::codec::{DecodePlan, FormatHint};
use crate::pipeline::{CHUNK, PAUSE_AFTER_RECORD, StreamDecoder};
use crate::runner::error::ReadError;
use crate::runner::workspace::Workspace;

pub struct PipeReader {
    input: u32,
    stream: StreamDecoder,
    workspace: Workspace,
    /// That of the running rules.
    plan: watch::Receiver<Arc<DecodePlan>>,
    sender: ArrivalSender,
    runtime: Handle,
}

impl PipeReader {
    pub fn new(
        plan: watch::Receiver<Arc<DecodePlan>>,
        input: u32,
        name: &str,
        sender: ArrivalSender,
        runtime: Handle,
    ) -> PipeReader {
        let running = plan.borrow().clone();
        let stream = StreamDecoder::new(&running, input, FormatHint::of_file_name(name));
        PipeReader { input, stream, workspace: Workspace::new(&running), plan, sender, runtime }
    }

    pub fn spawn(mut self, path: Option<PathBuf>) -> io::Result<()> {
        thread::Builder::new().name("pipe".into()).spawn(move || {
            let error = self.read_to_end(path).err();
            _ = self.runtime.block_on(self.sender.send(Arrival::Ended(self.input, error)));
        })?;
        Ok(())
    }

    fn read_to_end(&mut self, path: Option<PathBuf>) -> Result<(), ReadError> {
        let pipe: Box<dyn Read + Send> = match path {
            Some(path) => Box::new(File::open(path)?),
            None => Box::new(io::stdin()),
        };
        let pieces = read_in_background(pipe)?;
        loop {
            let wait = if self.stream.waits_for_more_lines() { PAUSE_AFTER_RECORD } else { Duration::MAX };
            let (piece, has_ended) = match pieces.recv_timeout(wait) {
                Ok(piece) => (piece?, false),
                Err(error) => (Vec::new(), error == RecvTimeoutError::Disconnected),
            };
            let plan = self.plan.borrow().clone();
            if !Arc::ptr_eq(&plan, self.workspace.decoder.plan()) {
                self.stream.change_plan(&plan);
                self.workspace = Workspace::new(&plan);
            }
            self.workspace.chunk.set(&piece);
            let batch = self.workspace.decode(&mut self.stream, piece.is_empty(), Box::default())?;
            let is_run_over = self.runtime.block_on(self.sender.send(Arrival::of_batch(batch, &plan))).is_err();
            if has_ended || is_run_over {
                return Ok(());
            }
        }
    }
}

/// A read cannot time out, and a wait for another thread can.
fn read_in_background(mut pipe: Box<dyn Read + Send>) -> io::Result<Receiver<io::Result<Vec<u8>>>> {
    let (sender, pieces) = sync_channel(0);
    thread::Builder::new().name("pipe reads".into()).spawn(move || {
        let mut buffer = vec![0; CHUNK];
        loop {
            let piece = match pipe.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map(|length| buffer[..length].to_vec()),
            };
            if sender.send(piece).is_err() {
                return;
            }
        }
    })?;
    Ok(pieces)
}
