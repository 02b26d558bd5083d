//! `cantab pub`. The server reads the records, so that its rules' `input` block applies. Each request has an
//! idempotency key, so that sending it again after a failure doubles nothing.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use axum::http::Method;
use clap::Args;
use serde::Deserialize;
use tokio::sync::mpsc;

use super::failure::{Exit, Failure};
use super::remote::{self, Remote, Request, ServerFlags};
use super::terminal::{self, Level, counted};
use crate::compile::settings::Format;
use crate::event::json;
use crate::server;

/// About the most that one request carries.
const REQUEST: usize = 1 << 20;
/// The most that is kept in the hope of a place to cut it.
const LARGEST_WHOLE: usize = 1 << 30;
const MOST_SHOWN: u64 = 10;

#[derive(Args)]
#[command(after_help = "Example:\n  echo '{\"type\":\"Login\",\"user\":\"ada\"}' | cantab pub")]
pub struct Arguments {
    /// Files, which may be `.gz`, or `-` [default: -]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// jsonl, json, csv, tsv, syslog or lines [default: by the file's extension, else as the server's rules say]
    #[arg(long)]
    format: Option<Format>,
    /// Show no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    server: ServerFlags,
}

#[derive(Deserialize)]
struct Answer {
    accepted: u64,
    rejected: Vec<Rejection>,
    #[serde(default)]
    more_rejected: u64,
}

#[derive(Deserialize)]
struct Rejection {
    line: u64,
    error: String,
}

struct Publisher {
    remote: Remote,
    /// With a count, it makes each request's key.
    id: u128,
    requests: u64,
    accepted: u64,
    rejected: u64,
}

pub fn publish(arguments: Arguments) -> Result<Exit, Failure> {
    let paths = if arguments.inputs.is_empty() { vec!["-".into()] } else { arguments.inputs };
    let opened = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>, _>>()?;
    let (remote, id) = (Remote::new(arguments.server)?, u128::from_le_bytes(server::random()));
    let mut publisher = Publisher { remote, id, requests: 0, accepted: 0, rejected: 0 };
    let sent = remote::block_on(async {
        for (path, input) in paths.iter().zip(opened) {
            let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
            publisher.send_input(&name, arguments.format.or(format_of(path)), input).await?;
        }
        Ok(())
    });
    if !arguments.quiet && publisher.accepted + publisher.rejected > 0 {
        let (accepted, rejected) = (counted(publisher.accepted, "event"), publisher.rejected);
        terminal::print_aside(&format!("{accepted} published, {rejected} rejected\n"));
    }
    sent.map(|()| if publisher.rejected > 0 { Exit::Incomplete } else { Exit::Done })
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

fn format_of(path: &Path) -> Option<Format> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.')?.1.parse().ok()
}

/// Whether it can be cut at any line end. A table needs its header, and a JSON document may span lines.
fn is_by_lines(format: Option<Format>, start: &[u8]) -> bool {
    let first = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let first = first.split(|byte| *byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    match format {
        _ if start.starts_with(&[0xff, 0xfe]) || start.starts_with(&[0xfe, 0xff]) => false,
        Some(Format::Csv | Format::Tsv) => false,
        Some(Format::Syslog | Format::Lines) => true,
        _ => !json::starts_as_json(first) || matches!(first, [b'{', .., b'}']),
    }
}

/// Reads on a thread of its own, so that what comes during one request makes up the next.
fn read_ahead(mut input: Box<dyn Read + Send>) -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, pieces) = mpsc::channel(64);
    std::thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let piece = match input.read(&mut buffer) {
                Ok(0) => return,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map(|length| buffer[..length].to_vec()),
            };
            if sender.blocking_send(piece).is_err() {
                return;
            }
        }
    });
    pieces
}

impl Publisher {
    async fn send_input(
        &mut self,
        name: &str,
        format: Option<Format>,
        input: Box<dyn Read + Send>,
    ) -> Result<(), Failure> {
        let (mut pieces, mut unsent, mut lines) = (read_ahead(input), Vec::new(), 0);
        let (mut by_lines, mut whole_lines) = (None, 0);
        while let Some(piece) = pieces.recv().await {
            let piece = piece.map_err(|error| Failure::io(format!("read {name}"), &error))?;
            whole_lines = memchr::memrchr(b'\n', &piece).map_or(whole_lines, |end| unsent.len() + end + 1);
            unsent.extend(piece);
            if unsent.len() > LARGEST_WHOLE {
                return Err(Failure::new(Exit::Failed, format!("{name} is too large for one request")).help("split it"));
            }
            let is_due =
                !unsent[..whole_lines].trim_ascii_start().is_empty() && (pieces.is_empty() || whole_lines >= REQUEST);
            if is_due && *by_lines.get_or_insert_with(|| is_by_lines(format, &unsent)) {
                let rest = unsent.split_off(std::mem::take(&mut whole_lines));
                self.send(name, format, std::mem::replace(&mut unsent, rest), &mut lines).await?;
            }
        }
        if unsent.trim_ascii().is_empty() { Ok(()) } else { self.send(name, format, unsent, &mut lines).await }
    }

    /// `lines` is how many of the input's have been sent.
    async fn send(
        &mut self,
        name: &str,
        format: Option<Format>,
        body: Vec<u8>,
        lines: &mut u64,
    ) -> Result<(), Failure> {
        let lines_before = std::mem::replace(lines, *lines + memchr::memchr_iter(b'\n', &body).count() as u64);
        let named = Format::NAMED.iter().find(|(_, known)| Some(*known) == format);
        let path = named.map_or("/v1/events".into(), |(name, _)| format!("/v1/events?format={name}"));
        self.requests += 1;
        let key = format!("{:032x}-{}", self.id, self.requests);
        let request =
            Request { method: Method::POST, path: &path, headers: &[("idempotency-key", &key)], body: body.into() };
        let (status, answer) = self.remote.exchange(&request).await?;
        let Ok(Answer { accepted, rejected, more_rejected }) = serde_json::from_slice(&answer) else {
            let Failure { cause, help, .. } = remote::refusal(status, &answer);
            return Err(Failure::new(Exit::Failed, format!("cannot publish {name}: {cause}")).help(help));
        };
        for Rejection { line, error } in rejected {
            self.rejected += 1;
            if self.rejected <= MOST_SHOWN {
                terminal::say(Level::Warning, &format!("{name}:{}: {error}", lines_before + line), "");
            }
        }
        (self.accepted, self.rejected) = (self.accepted + accepted, self.rejected + more_rejected);
        Ok(())
    }
}
