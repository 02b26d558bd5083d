//! `cantab sub`: prints events as JSON Lines, and carries on from the last one if the connection is lost.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::Args;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Response, StatusCode};
use serde::Serialize;
use serde_json::{Value, json};

use super::failure::{Exit, Failure};
use super::remote::{self, Answer, Remote, Request, ServerFlags};
use super::terminal::{self, Level};
use crate::server::Notice;
use crate::server::answers::{Deliveries, Refusal, read_delivery, write_delivery};
use crate::server::client::ClientError;

const MAX_PULLED: u64 = 1000;
const WAIT_FOR_MEMORY: Duration = Duration::from_secs(5);
const ESCAPED_IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'_').remove(b'-');

#[derive(Args)]
#[command(after_help = "Example:\n  cantab sub 'shares.*' --where 'price > 100'")]
pub struct Arguments {
    /// The types to print, as globs with commas between [default: all but sys.*]
    #[arg(value_name = "TYPE-GLOB")]
    types: Option<String>,
    /// Print only events that satisfy this
    #[arg(long = "where", value_name = "EXPR")]
    condition: Option<String>,
    /// Print the matches of a pattern
    #[arg(long = "match", value_name = "PATTERN", conflicts_with = "types")]
    pattern: Option<String>,
    /// The pattern's key fields
    #[arg(long, value_name = "KEY", requires = "pattern")]
    by: Option<String>,
    /// Add the whole events behind each of the pattern's matches
    #[arg(long, requires = "pattern")]
    events: bool,
    /// Start at this sequence number, or at the oldest event that is kept [default: now]
    #[arg(long, value_name = "SEQ|start")]
    from: Option<String>,
    /// Stop at the end of the log
    #[arg(long)]
    no_follow: bool,
    /// Stop after this many events
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<u64>,
    /// Let the server keep the cursor under this name, and share the events with others that use it
    #[arg(long)]
    name: Option<String>,
    /// best-effort skips ahead rather than fall behind
    #[arg(long, value_parser = ["reliable", "best-effort"])]
    qos: Option<String>,
    /// Print {"seq":N,"event":{…}} for each event
    #[arg(long)]
    seq: bool,
    #[command(flatten)]
    server: ServerFlags,
}

/// Which events are wanted, with the server's names for the parameters.
#[derive(Default, PartialEq, Serialize)]
struct Filter {
    #[serde(rename = "type")]
    types: Option<String>,
    #[serde(rename = "where")]
    condition: Option<String>,
    #[serde(rename = "match")]
    pattern: Option<String>,
    by: Option<String>,
    events: Option<bool>,
    qos: Option<String>,
}

#[derive(Serialize)]
struct StreamQuery {
    #[serde(flatten)]
    filter: Filter,
    from: Option<String>,
    /// The id of the log that `from` counts in.
    log: Option<String>,
    follow: bool,
    /// Keeps a pattern's detector running while this client reconnects.
    linger: &'static str,
}

pub fn subscribe(arguments: Arguments) -> Result<Exit, Failure> {
    let Arguments { types, condition, pattern, by, events, from, no_follow, count, name, qos, seq, server } = arguments;
    let filter = Filter { types, condition, pattern, by, events: events.then_some(true), qos };
    let follow = !no_follow;
    let mut printer = Printer::new(seq, count);
    let remote = Remote::new(server)?;
    match name {
        Some(name) => {
            let mut puller = Puller { remote, name, follow };
            remote::block_on(puller.run(filter, from, &mut printer))?;
        }
        None => {
            let query = StreamQuery { filter, from, log: None, follow, linger: "30s" };
            remote::block_on(stream(remote, query, &mut printer))?;
        }
    }
    Ok(if printer.has_missed { Exit::Incomplete } else { Exit::Done })
}

/// Prints a stream, and opens it again after the last event whenever it breaks.
async fn stream(mut remote: Remote, mut query: StreamQuery, printer: &mut Printer) -> Result<(), Failure> {
    while printer.left > 0 {
        let path = format!("/v1/events?{}", serde_html_form::to_string(&query).expect("its fields are plain values"));
        let request = Request { method: Method::GET, path, idempotency_key: None, body: "".into() };
        let response = remote.send(&request).await?;
        if !response.status().is_success() {
            return Err(remote::read_refusal(response).await);
        }
        query.log = Some(header(&response, "cantab-log")?.to_owned());
        let mut next_seq = header(&response, "cantab-from")?.parse().map_err(|_| not_a_broker())?;
        let cause = match print_stream(response, &mut next_seq, printer).await? {
            StreamEnd::Enough => return Ok(()),
            StreamEnd::Closed if let Some(cause) = &printer.end_cause => {
                return Err(Failure::new(Exit::Failed, format!("the subscription has ended: {cause}")));
            }
            StreamEnd::Closed if !query.follow => return Ok(()),
            StreamEnd::Closed => "it ended the stream".into(),
            StreamEnd::Broken(error) => error.to_string(),
        };
        query.from = Some(next_seq.to_string());
        remote.wait_to_retry(&cause).await?;
    }
    Ok(())
}

enum StreamEnd {
    /// As many events as were wanted have been printed.
    Enough,
    Closed,
    Broken(ClientError),
}

/// Keeps `next_seq` just past the last event that has come.
async fn print_stream(mut response: Response, next_seq: &mut u64, printer: &mut Printer) -> Result<StreamEnd, Failure> {
    let mut unread = Vec::new();
    while printer.left > 0 {
        let chunk = match response.chunk().await {
            Ok(Some(chunk)) => chunk,
            Ok(None) => return Ok(StreamEnd::Closed),
            Err(error) => return Ok(StreamEnd::Broken(error.into())),
        };
        let lines_end = memchr::memrchr(b'\n', &chunk).map_or(0, |newline| unread.len() + newline + 1);
        unread.extend_from_slice(&chunk);
        for line in str::from_utf8(&unread[..lines_end]).map_err(|_| not_a_broker())?.lines() {
            let (seq, event) = read_delivery(line).ok_or_else(not_a_broker)?;
            printer.add(seq, event);
            *next_seq = seq + 1;
        }
        unread.drain(..lines_end);
        printer.flush()?;
    }
    Ok(StreamEnd::Enough)
}

fn header<'r>(response: &'r Response, name: &str) -> Result<&'r str, Failure> {
    response.headers().get(name).and_then(|value| value.to_str().ok()).ok_or_else(not_a_broker)
}

fn not_a_broker() -> Failure {
    Failure::new(Exit::Failed, "the answer is not a Cantab server's").help("check --server")
}

/// Reads a named subscription. Events are acknowledged once they are printed.
struct Puller {
    remote: Remote,
    name: String,
    follow: bool,
}

impl Puller {
    async fn run(&mut self, filter: Filter, from: Option<String>, printer: &mut Printer) -> Result<(), Failure> {
        // With no filter given, a subscription that is there already keeps its own.
        if filter != Filter::default() || !self.exists().await? {
            let mut terms = json!(filter);
            terms["from"] = from.into();
            body_if_found(self.ask(Method::PUT, "", &terms).await?)?;
        }
        while printer.left > 0 {
            let body = self.pull(printer.left.min(MAX_PULLED)).await?;
            let Deliveries { events } = serde_json::from_slice(&body).map_err(|_| not_a_broker())?;
            let mut seqs = Vec::new();
            for delivery in events {
                printer.add(delivery.seq, delivery.event.get());
                seqs.push(delivery.seq);
            }
            printer.flush()?;
            if !seqs.is_empty() {
                body_if_found(self.ask(Method::POST, "/ack", &json!({"seqs": seqs})).await?)?;
            } else if !self.follow {
                break;
            }
        }
        Ok(())
    }

    async fn exists(&mut self) -> Result<bool, Failure> {
        Ok(body_if_found(self.ask(Method::GET, "", &json!({})).await?)?.is_some())
    }

    async fn pull(&mut self, max: u64) -> Result<Vec<u8>, Failure> {
        let parameters = json!({"max": max, "wait": if self.follow { "20s" } else { "0s" }});
        let mut answer = self.ask(Method::POST, "/pull", &parameters).await?;
        // Other subscribers have all the memory for now.
        while answer.status == StatusCode::TOO_MANY_REQUESTS && self.follow {
            terminal::say(Level::Warning, &answer.to_failure().cause, "");
            tokio::time::sleep(WAIT_FOR_MEMORY).await;
            answer = self.ask(Method::POST, "/pull", &parameters).await?;
        }
        body_if_found(answer)?.ok_or_else(|| {
            let failure = Failure::new(Exit::Failed, format!("the subscription `{}` has gone", self.name));
            failure.help("it was deleted or has lapsed, or the server was restarted without --data")
        })
    }

    async fn ask(&mut self, method: Method, route: &str, body: &Value) -> Result<Answer, Failure> {
        let path = format!("/v1/subscriptions/{}{route}", utf8_percent_encode(&self.name, ESCAPED_IN_NAME));
        self.remote.exchange(&Request { method, path, idempotency_key: None, body: body.to_string().into() }).await
    }
}

/// `None` if there is no such subscription. Any other refusal is a failure.
fn body_if_found(answer: Answer) -> Result<Option<Vec<u8>>, Failure> {
    if answer.status.is_success() {
        Ok(Some(answer.body))
    } else if answer.status == StatusCode::NOT_FOUND {
        Ok(None)
    } else {
        Err(answer.to_failure())
    }
}

struct Printer {
    shows_seq: bool,
    is_terminal: bool,
    /// How many more events are wanted.
    left: u64,
    has_missed: bool,
    /// Why the server is about to end the stream, if it has said that it will.
    end_cause: Option<String>,
    unwritten: String,
}

impl Printer {
    fn new(shows_seq: bool, count: Option<u64>) -> Printer {
        Printer {
            shows_seq,
            is_terminal: io::stdout().is_terminal(),
            left: count.unwrap_or(u64::MAX),
            has_missed: false,
            end_cause: None,
            unwritten: String::new(),
        }
    }

    fn add(&mut self, seq: u64, event: &str) {
        if self.left == 0 {
            return;
        }
        match Notice::recognise(event) {
            Some(Notice::End) => {
                self.end_cause = serde_json::from_str::<Refusal>(event).ok().map(|notice| notice.error);
                return;
            }
            Some(Notice::Gap) => {
                self.has_missed = true;
                terminal::say(Level::Warning, &format!("events may have been missed: {event}"), "");
                // The next command of a pipe would reject it, since input may not have a `sys.` type.
                if !self.shows_seq {
                    return;
                }
            }
            None => {}
        }
        let event = if self.is_terminal { terminal::safe(event) } else { event.into() };
        if self.shows_seq {
            write_delivery(seq, &event, &mut self.unwritten);
        } else {
            self.unwritten += &event;
        }
        self.unwritten.push('\n');
        self.left -= 1;
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let written = io::stdout().write_all(self.unwritten.as_bytes()).and_then(|()| io::stdout().flush());
        self.unwritten.clear();
        written.map_err(Failure::output)
    }
}
