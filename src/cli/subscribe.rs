//! `cantab sub`: prints events as JSON Lines, and carries on from the last one if the connection is lost.

use std::io::{self, IsTerminal, Write};

use axum::http::{Method, StatusCode};
use clap::Args;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::failure::{Exit, Failure};
use super::remote::{self, Remote, Request, ServerFlags};
use super::terminal::{self, Level};
use crate::server::client::describe;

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

#[derive(Deserialize)]
struct Delivery<'a> {
    seq: u64,
    #[serde(borrow)]
    event: &'a RawValue,
}

#[derive(Deserialize)]
struct Pulled<'a> {
    #[serde(borrow)]
    events: Vec<Delivery<'a>>,
}

struct Printer {
    shows_seq: bool,
    is_terminal: bool,
    /// How many more are wanted.
    left: u64,
    has_missed: bool,
    /// Why the server is about to end the stream, if it has said that it will.
    end: Option<String>,
    text: String,
}

type Query = Vec<(&'static str, String)>;

pub fn subscribe(arguments: Arguments) -> Result<Exit, Failure> {
    let Arguments { types, condition, pattern, by, events, from, no_follow, count, name, qos, seq, server } = arguments;
    let events = events.then(|| "true".into());
    let given = [("type", types), ("where", condition), ("match", pattern), ("by", by), ("events", events)];
    let given = given.into_iter().chain([("qos", qos), ("from", from)]);
    let query: Query = given.filter_map(|(name, value)| Some((name, value?))).collect();
    let (left, is_terminal) = (count.unwrap_or(u64::MAX), io::stdout().is_terminal());
    let mut printer = Printer { shows_seq: seq, is_terminal, left, has_missed: false, end: None, text: String::new() };
    let mut remote = Remote::new(server)?;
    match name {
        Some(name) => remote::block_on(pull(&mut remote, &name, query, !no_follow, &mut printer))?,
        None => remote::block_on(stream(&mut remote, query, !no_follow, &mut printer))?,
    }
    Ok(if printer.has_missed { Exit::Incomplete } else { Exit::Done })
}

async fn stream(remote: &mut Remote, mut query: Query, follows: bool, printer: &mut Printer) -> Result<(), Failure> {
    query.extend([("follow", follows.to_string()), ("linger", "30s".into())]);
    while printer.left > 0 {
        let path = form_urlencoded::Serializer::for_suffix("/v1/events?".to_owned(), 11).extend_pairs(&query).finish();
        let response =
            remote.send(&Request { method: Method::GET, path: &path, headers: &[], body: "".into() }).await?;
        if !response.status().is_success() {
            return Err(remote::refusal_in(response).await);
        }
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok()).ok_or_else(not_a_broker);
        let log = header("cantab-log")?.to_owned();
        let mut next: u64 = header("cantab-from")?.parse().map_err(|_| not_a_broker())?;
        let (mut body, mut unread) = (response.into_body(), Vec::new());
        let cause = loop {
            let data = match body.frame().await {
                None if let Some(cause) = printer.end.take() => {
                    return Err(Failure::new(Exit::Failed, format!("the subscription has ended: {cause}")));
                }
                None if !follows => return Ok(()),
                None => break "it ended the stream".into(),
                Some(Err(error)) => break describe(&error),
                Some(Ok(frame)) => frame.into_data().unwrap_or_default(),
            };
            let whole = memchr::memrchr(b'\n', &data).map_or(0, |end| unread.len() + end + 1);
            unread.extend_from_slice(&data);
            for line in str::from_utf8(&unread[..whole]).map_err(|_| not_a_broker())?.lines() {
                let parts =
                    line.strip_prefix("{\"seq\":").and_then(|rest| rest.strip_suffix('}')?.split_once(",\"event\":"));
                let (seq, event) =
                    parts.and_then(|(seq, event)| Some((seq.parse().ok()?, event))).ok_or_else(not_a_broker)?;
                printer.add(seq, event);
                next = seq + 1;
            }
            unread.drain(..whole);
            printer.flush()?;
            if printer.left == 0 {
                return Ok(());
            }
        };
        query.retain(|(name, _)| !["from", "log"].contains(name));
        query.extend([("from", next.to_string()), ("log", log)]);
        remote.lost(&cause).await?;
    }
    Ok(())
}

/// Events are acknowledged once they are printed.
async fn pull(
    remote: &mut Remote,
    name: &str,
    query: Query,
    follows: bool,
    printer: &mut Printer,
) -> Result<(), Failure> {
    let own = format!("/v1/subscriptions/{}", form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>());
    let mut ask = async |method, route: &str, body: Value| {
        let request = Request { method, path: &format!("{own}{route}"), headers: &[], body: body.to_string().into() };
        loop {
            match remote.exchange(&request).await? {
                (StatusCode::NOT_FOUND, _) => return Ok(None),
                (status, answer) if status.is_success() => return Ok(Some(answer)),
                // Other subscribers have the memory for now.
                (status @ StatusCode::TOO_MANY_REQUESTS, answer) if route == "/pull" && follows => {
                    terminal::say(Level::Warning, &remote::refusal(status, &answer).cause, "");
                    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
                }
                (status, answer) => return Err(remote::refusal(status, &answer)),
            }
        }
    };
    // With no filter given, one that the subscription has already is kept.
    let has_filter = query.iter().any(|(name, _)| *name != "from");
    if has_filter || ask(Method::GET, "", json!({})).await?.is_none() {
        ask(Method::PUT, "", query.into_iter().collect()).await?;
    }
    while printer.left > 0 {
        let wish = json!({"max": printer.left.min(1000), "wait": if follows { "20s" } else { "0s" }});
        let answer = ask(Method::POST, "/pull", wish).await?.ok_or_else(|| {
            let failure = Failure::new(Exit::Failed, format!("the subscription `{name}` has gone"));
            failure.help("it was deleted or has lapsed, or the server was restarted without --data")
        })?;
        let Pulled { events } = serde_json::from_slice(&answer).map_err(|_| not_a_broker())?;
        events.iter().for_each(|delivery| printer.add(delivery.seq, delivery.event.get()));
        printer.flush()?;
        match events.iter().map(|delivery| delivery.seq).collect::<Vec<_>>() {
            seqs if !seqs.is_empty() => _ = ask(Method::POST, "/ack", json!({"seqs": seqs})).await?,
            _ if follows => {}
            _ => break,
        }
    }
    Ok(())
}

fn not_a_broker() -> Failure {
    Failure::new(Exit::Failed, "the answer is not a Cantab server's").help("check --server")
}

impl Printer {
    fn add(&mut self, seq: u64, event: &str) {
        if self.left == 0 {
            return;
        }
        if event.starts_with(crate::server::OWN_END)
            && let Ok(notice) = serde_json::from_str::<Value>(event)
        {
            self.end = notice["error"].as_str().map(str::to_owned);
            return;
        }
        // It goes to standard error, since the next command of a pipe would take it for a forgery.
        if event.starts_with(crate::server::OWN_GAP) {
            self.has_missed = true;
            terminal::say(Level::Warning, &format!("events may have been missed: {event}"), "");
            if !self.shows_seq {
                return;
            }
        }
        let event = if self.is_terminal { terminal::safe(event) } else { event.into() };
        match self.shows_seq {
            true => self.text.extend(["{\"seq\":", itoa::Buffer::new().format(seq), ",\"event\":", &event, "}\n"]),
            false => self.text.extend([&event, "\n"]),
        }
        self.left -= 1;
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let written = io::stdout().write_all(self.text.as_bytes()).and_then(|()| io::stdout().flush());
        self.text.clear();
        written.map_err(Failure::output)
    }
}
