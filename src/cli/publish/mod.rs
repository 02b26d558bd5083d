//! `cantab pub`. The server reads the records, so that its rules' `input` block applies. Each request has an
//! idempotency key, so that sending it again after a failure doubles nothing.

mod wanted;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::Args;
use reqwest::Method;
use tokio::sync::mpsc;
use tokio::time::timeout;

use self::wanted::OnlyWanted;
use super::failure::{Exit, Failure};
use super::inputs::expand_all;
use super::remote::{self, Remote, Request, ServerFlags};
use super::terminal::{self, Level, counted};
use crate::codec::{Part, Parts, Pause, Rotation, format_of_file_name};
use crate::compile::settings::Format;
use crate::connectors::file::{decompressed, sort_oldest_first};
use crate::pipeline::PAUSE_AFTER_RECORD;
use crate::server::answers::{Published, RejectedRecord};
use crate::server::random;

/// The most that is kept of an input that cannot be cut.
const MAX_UNSENT_BYTES: usize = 1 << 30;
const MAX_REJECTIONS_SHOWN: u64 = 10;
const READ_BYTES: usize = 64 << 10;
const READS_AHEAD: usize = 64;

#[derive(Args)]
#[command(after_help = "Example:\n  echo '{\"type\":\"Login\",\"user\":\"ada\"}' | cantab pub")]
pub struct Arguments {
    /// Files, which may be compressed, folders, globs, or `-` [default: -]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[arg(long, help = format!("{} [default: by the file's extension, else as the server's rules say]", Format::list("or")))]
    format: Option<Format>,
    /// Leave out the records of JSON Lines that no rule or subscriber of the broker could take
    #[arg(long)]
    only_wanted: bool,
    /// Show no summary
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    server: ServerFlags,
}

struct Publisher {
    remote: Remote,
    only_wanted: Option<OnlyWanted>,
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
    /// It is not a pipe, whose records are sent as they come.
    is_file: bool,
}

pub fn publish(arguments: Arguments) -> Result<Exit, Failure> {
    let mut paths = if arguments.inputs.is_empty() { vec!["-".into()] } else { expand_all(&arguments.inputs)? };
    sort_oldest_first(&mut paths, |path| Some(path));
    let readers = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>, _>>()?;
    let remote = Remote::new(arguments.server)?;
    let id = u128::from_le_bytes(random());
    let only_wanted = arguments.only_wanted.then(OnlyWanted::default);
    let mut publisher = Publisher { remote, only_wanted, id, requests: 0, accepted: 0, rejected: 0, late: 0, shown: 0 };
    let outcome = remote::block_on(async {
        let mut earlier_files = HashMap::new();
        for (path, reader) in paths.iter().zip(readers) {
            let name = if path == "-" { "stdin".into() } else { path.display().to_string() };
            let format = arguments.format.or(format_of_file_name(&name));
            let input = Input { name, is_file: path.is_file() };
            let log = Rotation::of(&input.name).log;
            let mut parts =
                earlier_files.remove(&log).map_or_else(|| Parts::new(format, input.is_file), Parts::successor);
            publisher.send_input(input, &mut parts, reader).await?;
            earlier_files.insert(log, parts);
        }
        Ok(())
    });
    let Publisher { accepted, rejected, late, only_wanted, .. } = publisher;
    let only_wanted = only_wanted.filter(|only_wanted| only_wanted.bytes_read > 0);
    if !arguments.quiet && (accepted + rejected > 0 || only_wanted.is_some()) {
        let late = if late > 0 { format!(", {late} too late for the rules") } else { String::new() };
        let left_out = only_wanted.map_or_else(String::new, |it| {
            format!(", {} not wanted ({}% of the bytes)", it.records_left_out, 100 * it.bytes_left_out / it.bytes_read)
        });
        terminal::print_aside(&format!(
            "{} published, {rejected} rejected{late}{left_out}\n",
            counted(accepted, "event")
        ));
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
    let content = File::open(path).and_then(decompressed);
    Ok(content.map_err(|error| Failure::io(format!("read {}", path.display()), &error))?.bytes)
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
    async fn send_input(
        &mut self,
        input: Input,
        parts: &mut Parts,
        reader: Box<dyn Read + Send>,
    ) -> Result<(), Failure> {
        let mut pieces = read_ahead(reader);
        loop {
            let piece = match timeout(PAUSE_AFTER_RECORD, pieces.recv()).await {
                Ok(piece) => piece,
                Err(_) => {
                    self.send_whole_parts(&input, parts, Pause::Long).await?;
                    pieces.recv().await
                }
            };
            let Some(piece) = piece else { break };
            parts.add(&piece.map_err(|error| Failure::io(format!("read {}", input.name), &error))?);
            if parts.unsent_bytes() > MAX_UNSENT_BYTES {
                let cause = format!("{} is too large for one request", input.name);
                return Err(Failure::new(Exit::Failed, cause).help("split it"));
            }
            self.send_whole_parts(&input, parts, if pieces.is_empty() { Pause::Brief } else { Pause::None }).await?;
        }
        if let Some(part) = parts.last() {
            self.send(&input, part).await?;
        }
        Ok(())
    }

    async fn send_whole_parts(&mut self, input: &Input, parts: &mut Parts, pause: Pause) -> Result<(), Failure> {
        while let Some(part) = parts.next(if input.is_file { Pause::None } else { pause }) {
            self.send(input, part).await?;
        }
        Ok(())
    }

    async fn send(&mut self, input: &Input, mut part: Part) -> Result<(), Failure> {
        if let Some(only_wanted) = &mut self.only_wanted
            && !only_wanted.thin(&mut part, &mut self.remote).await?
        {
            return Ok(());
        }
        let Part { body, format, lines_repeated, lines_before } = part;
        self.requests += 1;
        let query = [
            ("format", format.map(|format| format.name().into())),
            ("name", Some(input.name.clone()).filter(|_| input.is_file)),
            ("skip_lines", Some(lines_repeated.to_string()).filter(|_| lines_repeated > 0)),
        ];
        let query: Vec<_> = query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))).collect();
        let path = format!("/v1/events?{}", serde_html_form::to_string(query).expect("they are pairs of text"));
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
                terminal::say(
                    Level::Warning,
                    &format!("{}:{}: {error}", input.name, (lines_before + line).saturating_sub(lines_repeated)),
                    "",
                );
            }
        }
        Ok(())
    }
}
