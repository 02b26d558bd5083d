//! Writes detections to standard output, and hands them to `--to` and the actions.

use std::io::{self, Write};
use std::sync::Arc;

use super::printer::Printer;
#[cfg(feature = "server")]
use super::relay::RelayHandle;
use crate::cli::failure::Failure;
use crate::cli::terminal;
use crate::compile::Program;
use crate::engine::Detection;
use crate::event::Nanos;
use crate::pipeline::{Render, Rendered};

const BUFFER: usize = 64 << 10;

pub struct DetectionWriter {
    printer: Arc<Printer>,
    /// How far the clock moves between heartbeats.
    heartbeat: Option<Nanos>,
    time: Nanos,
    next_heartbeat: Nanos,
    buffer: String,
    failure: Option<io::Error>,
    #[cfg(feature = "server")]
    relays: Vec<RelayHandle>,
}

impl DetectionWriter {
    pub fn new(printer: Printer, heartbeat: Option<Nanos>) -> DetectionWriter {
        DetectionWriter {
            heartbeat,
            time: Nanos::MIN,
            next_heartbeat: if heartbeat.is_some() { Nanos::MIN } else { Nanos::MAX },
            buffer: printer.header(),
            printer: Arc::new(printer),
            failure: None,
            #[cfg(feature = "server")]
            relays: Vec::new(),
        }
    }

    #[cfg(feature = "server")]
    pub fn with_relays(self, relays: Vec<RelayHandle>) -> DetectionWriter {
        DetectionWriter { relays, ..self }
    }

    /// For new rules, whose `printer` this is. After an error nothing has changed.
    #[cfg_attr(not(feature = "server"), expect(unused_variables, reason = "only relays need the rules"))]
    pub fn change_rules(&mut self, printer: Printer, program: &Program) -> Result<(), Failure> {
        if printer.header() != self.printer.header() {
            return Err(Failure::usage("the output would need other columns").help("start a new run for those rules"));
        }
        #[cfg(feature = "server")]
        {
            let choosers: Result<Vec<_>, _> =
                self.relays.iter().map(|relay| relay.selection.chooser(program)).collect();
            for (relay, chooser) in self.relays.iter_mut().zip(choosers?) {
                relay.chooser = chooser;
            }
        }
        self.printer = Arc::new(printer);
        Ok(())
    }

    pub fn write(&mut self, detection: &Detection<'_>) {
        if self.failure.is_none() {
            #[cfg(feature = "server")]
            for relay in &mut self.relays {
                if let Some(rule) = detection.rule {
                    relay.write(rule, detection.began, detection.time, || detection.to_json());
                }
            }
            self.printer.write(detection, &mut self.buffer);
            self.flush_if_full();
        }
    }

    /// What makes the texts for [`DetectionWriter::write_rendered`], on any thread.
    pub fn render(&self) -> Render {
        let printer = Arc::clone(&self.printer);
        #[cfg(feature = "server")]
        let needs_json = !self.relays.is_empty();
        #[cfg(not(feature = "server"))]
        let needs_json = false;
        Arc::new(move |detection, texts| {
            printer.write(detection, &mut texts.printed);
            if needs_json && detection.rule.is_some() {
                detection.write_json(&mut texts.json);
            }
        })
    }

    pub fn write_rendered(&mut self, rendered: Rendered<'_>) {
        if self.failure.is_none() {
            #[cfg(feature = "server")]
            for relay in self.relays.iter_mut().filter(|_| !rendered.json.is_empty()) {
                relay.write(rendered.rank.rule, rendered.began, rendered.rank.time, || rendered.json.into());
            }
            self.buffer += rendered.printed;
            self.flush_if_full();
        }
    }

    fn flush_if_full(&mut self) {
        if self.buffer.len() >= BUFFER {
            self.failure = self.flush().err();
        }
    }

    #[inline]
    pub fn set_time(&mut self, time: Nanos) {
        self.time = time.max(self.time);
    }

    #[inline]
    pub fn is_heartbeat_due(&self, time: Nanos) -> bool {
        time >= self.next_heartbeat
    }

    /// It is to follow every detection before the clock.
    pub fn write_heartbeat(&mut self, out: &mut String) {
        let Some(interval) = self.heartbeat else { return };
        self.printer.write_heartbeat(self.time, out);
        self.next_heartbeat = self.time.saturating_add(interval);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        #[cfg(feature = "server")]
        for relay in &mut self.relays {
            relay.flush();
        }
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

    #[cfg(feature = "server")]
    pub fn await_delivery(&mut self) {
        for relay in &mut self.relays {
            relay.await_delivery();
        }
    }

    /// Passes on where the clock stopped.
    pub fn finish(&mut self) -> io::Result<()> {
        if self.heartbeat.is_some_and(|interval| self.time > self.next_heartbeat.saturating_sub(interval)) {
            self.printer.write_heartbeat(self.time, &mut self.buffer);
        }
        let flushed = self.flush();
        #[cfg(feature = "server")]
        let flushed = self.relays.drain(..).map(RelayHandle::finish).fold(flushed, Result::and);
        flushed
    }
}
