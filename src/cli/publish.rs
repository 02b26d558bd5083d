//! `cantab pub`. The server reads the records, so that its rules' `input` block applies. Each request has an
//! idempotency key, so that sending it again after a failure doubles nothing.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use reqwest::Method;
use tokio::sync::mpsc;

use super::failure::{Exit, Failure};
use super::remote::{self, Remote, Request, ServerFlags};
use super::terminal::{self, Level, counted};
use crate::codec::starts_as_json;
use crate::codec::{format_of_file_name, has_header};
use crate::compile::settings::Format;
use crate::server::answers::{Published, RejectedRecord};
use crate::server::random;

/// About the most that one request carries, if the input can be cut.
const REQUEST_BYTES: usize = 1 << 20;
/// The most that is kept of an input that cannot be cut.
const MAX_UNSENT_BYTES: usize = 1 << 30;
const MAX_REJECTIONS_SHOWN: u64 = 10;
const READ_BYTES: usize = 64 << 10;
const READS_AHEAD: usize = 64;

#[derive(Args)]
#[command(after_help = "Example:\n  echo '{\"type\":\"Login\",\"user\":\"ada\"}' | cantab pub")]
pub struct Arguments {
    /// Files, which may be `.gz`, or `-` [default: -]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[arg(long, help = format!("{} [default: by the file's extension, else as the server's rules say]", Format::list("or")))]
    format: Option<Format>,
    /// Show no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    server: ServerFlags,
}

struct Publisher {
    remote: Remote,
    /// This and the count of requests make each request's idempotency key.
    id: u128,
    requests: u64,
    accepted: u64,
    rejected: u64,
    late: u64,
    shown: u64,
}

struct Input {
    name: String,
    format: Option<Format>,
    lines_sent: u64,
}

pub fn publish(arguments: Arguments) -> Result<Exit, Failure> {
    let paths = if arguments.inputs.is_empty() { vec!["-".into()] } else { arguments.inputs };
    let readers = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>, _>>()?;
    let remote = Remote::new(arguments.server)?;
    let id = u128::from_le_bytes(random());
    let mut publisher = Publisher { remote, id, requests: 0, accepted: 0, rejected: 0, late: 0, shown: 0 };
    let outcome = remote::block_on(async {
        for (path, reader) in paths.iter().zip(readers) {
            let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
            let format = arguments.format.or(format_of_file_name(&name));
            let input = Input { name, format, lines_sent: 0 };
            publisher.send_input(input, reader).await?;
        }
        Ok(())
    });
    let Publisher { accepted, rejected, late, .. } = publisher;
    if !arguments.quiet && accepted + rejected > 0 {
        let late = if late > 0 { format!(", {late} too late for the rules") } else { String::new() };
        terminal::print_aside(&format!("{} published, {rejected} rejected{late}\n", counted(accepted, "event")));
    }
    outcome?;
    Ok(if rejected + late > 0 { Exit::Incomplete } else { Exit::Done })
}

fn open(path: &Path) -> Result<Box<dyn Read + Send>, Failure> {
    if path == "-" {
        if io::stdin().is_terminal() {
            terminal::say(Level::Note, "reading events from the keyboard; Ctrl-D ends them", "");
        }
        return Ok(Box::new(io::stdin()));
    }
    let file = File::open(path).map_err(|error| Failure::io(format!("read {}", path.display()), &error))?;
    let is_zipped = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
    Ok(if is_zipped { Box::new(flate2::read::MultiGzDecoder::new(file)) } else { Box::new(file) })
}

/// Whether an input can be cut at any line end. A table needs its header, and a JSON document may span lines.
fn can_be_cut(format: Option<Format>, start: &[u8]) -> bool {
    let is_utf16 = start.starts_with(&[0xff, 0xfe]) || start.starts_with(&[0xfe, 0xff]);
    if is_utf16 {
        return false;
    }
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let first_line = text.split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    match format {
        Some(Format::Json | Format::Jsonl) | None => {
            !starts_as_json(first_line) || matches!(first_line, [b'{', .., b'}'])
        }
        Some(format) => !has_header(format),
    }
}

/// Reads on a thread of its own, so that what comes during one request makes up the next.
fn read_ahead(mut reader: Box<dyn Read + Send>) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::channel(READS_AHEAD);
    std::thread::spawn(move || {
        let mut buffer = vec![0; READ_BYTES];
        loop {
            let piece = match reader.read(&mut buffer) {
                Ok(0) => return,
                Ok(length) => Ok(buffer[..length].to_vec()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => Err(error),
            };
            if sender.blocking_send(piece).is_err() {
                return;
            }
        }
    });
    pieces
}

impl Publisher {
    async fn send_input(&mut self, mut input: Input, reader: Box<dyn Read + Send>) -> Result<(), Failure> {
        let mut pieces = read_ahead(reader);
        let mut unsent = Vec::new();
        // Where the last whole line of `unsent` ends.
        let mut lines_end = 0;
        // The input's start decides this, once.
        let mut is_cuttable = None;
        while let Some(piece) = pieces.recv().await {
            let piece = piece.map_err(|error| Failure::io(format!("read {}", input.name), &error))?;
            if let Some(newline) = memchr::memrchr(b'\n', &piece) {
                lines_end = unsent.len() + newline + 1;
            }
            unsent.extend(piece);
            if unsent.len() > MAX_UNSENT_BYTES {
                let cause = format!("{} is too large for one request", input.name);
                return Err(Failure::new(Exit::Failed, cause).help("split it"));
            }
            let has_lines = !unsent[..lines_end].trim_ascii_start().is_empty();
            let is_due = has_lines && (pieces.is_empty() || lines_end >= REQUEST_BYTES);
            if is_due && *is_cuttable.get_or_insert_with(|| can_be_cut(input.format, &unsent)) {
                let rest = unsent.split_off(lines_end);
                self.send(&mut input, unsent).await?;
                unsent = rest;
                lines_end = 0;
            }
        }
        if !unsent.trim_ascii().is_empty() {
            self.send(&mut input, unsent).await?;
        }
        Ok(())
    }

    async fn send(&mut self, input: &mut Input, body: Vec<u8>) -> Result<(), Failure> {
        let lines_before = input.lines_sent;
        input.lines_sent += memchr::memchr_iter(b'\n', &body).count() as u64;
        self.requests += 1;
        let path = match input.format {
            Some(format) => format!("/v1/events?format={}", format.name()),
            None => "/v1/events".into(),
        };
        let idempotency_key = Some(format!("{:032x}-{}", self.id, self.requests));
        let request = Request { method: Method::POST, path, idempotency_key, body: body.into() };
        let answer = self.remote.exchange(&request).await?;
        let Ok(published) = serde_json::from_slice::<Published>(&answer.body) else {
            let Failure { cause, help, .. } = answer.to_failure();
            return Err(Failure::new(Exit::Failed, format!("cannot publish {}: {cause}", input.name)).help(help));
        };
        self.accepted += published.accepted;
        self.rejected += published.rejected.len() as u64 + published.more_rejected.unwrap_or(0);
        self.late += published.late.len() as u64 + published.more_late.unwrap_or(0);
        for RejectedRecord { line, error } in published.rejected.into_iter().chain(published.late) {
            self.shown += 1;
            if self.shown <= MAX_REJECTIONS_SHOWN {
                terminal::say(Level::Warning, &format!("{}:{}: {error}", input.name, lines_before + line), "");
            }
        }
        Ok(())
    }
}
