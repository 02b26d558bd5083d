//! Standard output, and the brokers that `--to` names.

use std::io::{self, Write};
use std::sync::Arc;

use super::style::{Printer, Style};
#[cfg(connectors)]
use crate::cli::connect::Relay;
use crate::cli::terminal;
use crate::engine::Detection;
use crate::event::Nanos;
use crate::pipeline::Render;

const BUFFER: usize = 64 << 10;

pub struct Output {
    printer: Arc<Printer>,
    heartbeat: Option<Nanos>,
    /// The clock, and when it is next passed on.
    time: Nanos,
    next_beat: Nanos,
    buffer: String,
    failure: Option<io::Error>,
    #[cfg(connectors)]
    relays: Vec<Relay>,
}

impl Output {
    pub fn new(printer: Printer, heartbeat: Option<Nanos>) -> Output {
        let heartbeat = heartbeat.filter(|_| printer.style != Style::Pretty);
        Output {
            heartbeat,
            time: Nanos::MIN,
            next_beat: if heartbeat.is_some() { Nanos::MIN } else { Nanos::MAX },
            buffer: printer.header.clone(),
            printer: Arc::new(printer),
            failure: None,
            #[cfg(connectors)]
            relays: Vec::new(),
        }
    }

    #[cfg(connectors)]
    pub fn with_relays(self, relays: Vec<Relay>) -> Output {
        Output { relays, ..self }
    }

    pub fn write(&mut self, detection: &Detection<'_>) {
        if self.failure.is_none() && self.printer.shows(detection) {
            #[cfg(connectors)]
            self.relays.iter_mut().for_each(|relay| relay.write(detection));
            self.printer.write(detection, &mut self.buffer);
            self.flush_if_full();
        }
    }

    /// What makes text for [`Output::write_text`] on any thread, if the output is nothing but the detections' text.
    pub fn render(&self) -> Option<Render> {
        #[cfg(connectors)]
        if !self.relays.is_empty() {
            return None;
        }
        let printer = Arc::clone(&self.printer);
        self.heartbeat.is_none().then(|| -> Render { Arc::new(move |detection, out| printer.write(detection, out)) })
    }

    pub fn write_text(&mut self, text: &str) {
        if self.failure.is_none() {
            self.buffer += text;
            self.flush_if_full();
        }
    }

    fn flush_if_full(&mut self) {
        if self.buffer.len() >= BUFFER {
            self.failure = self.flush().err();
        }
    }

    /// Every detection before `time` has been written.
    #[inline]
    pub fn tell_time(&mut self, time: Nanos) {
        self.time = time.max(self.time);
        if time >= self.next_beat {
            self.beat();
        }
    }

    fn beat(&mut self) {
        let Some(interval) = self.heartbeat else { return };
        self.printer.write_heartbeat(self.time, &mut self.buffer);
        self.flush_if_full();
        self.next_beat = self.time.saturating_add(interval);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        #[cfg(connectors)]
        self.relays.iter_mut().for_each(Relay::flush);
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if !self.buffer.is_empty() {
            let write = || io::stdout().lock().write_all(self.buffer.as_bytes());
            let written = if self.printer.is_terminal { terminal::without_progress(write) } else { write() };
            self.buffer.clear();
            written?;
        }
        Ok(())
    }

    /// Passes on where the clock stopped.
    pub fn finish(&mut self) -> io::Result<()> {
        if self.heartbeat.is_some_and(|interval| self.time > self.next_beat.saturating_sub(interval)) {
            self.beat();
        }
        let flushed = self.flush();
        #[cfg(connectors)]
        let flushed = self.relays.drain(..).map(Relay::finish).fold(flushed, Result::and);
        flushed
    }
}
