//! `cantab lsp`: the Language Server Protocol on standard input and output.

mod diagnostics;
mod documents;
mod requests;
mod rule_set;

use std::time::Duration;

use clap::Args;
use lsp_server::{Connection, Message, Notification};
use lsp_types::notification::{
    DidChangeTextDocument, DidChangeWatchedFiles, DidCloseTextDocument, DidOpenTextDocument, DidSaveTextDocument,
    Notification as _, PublishDiagnostics,
};
use serde_json::{Value, json};

use self::diagnostics::Published;
use self::documents::Documents;
use super::failure::{Exit, Failure};

/// The rules are checked once the editor has sent no change for this long.
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Args)]
#[command(after_help = "Example:
  cantab lsp

An editor starts this command. The manual's page on editors has the lines that set one up.")]
pub struct Arguments {
    /// Changes nothing; some editors add it
    #[arg(long, hide = true)]
    stdio: bool,
}

pub fn lsp(_: Arguments) -> Result<Exit, Failure> {
    let (connection, threads) = Connection::stdio();
    let outcome = serve(&connection);
    drop(connection);
    let broken = |cause: String| {
        Failure::new(Exit::Failed, cause).help("an editor starts this command, and speaks the Language Server Protocol")
    };
    match outcome {
        // The thread that reads is still waiting for input, so it is not joined.
        Err(Stop::Protocol(cause)) => Err(broken(cause)),
        Err(Stop::Disconnected) => Err(broken(
            threads
                .join()
                .err()
                .map_or_else(|| "the editor left without asking for a shutdown".into(), |error| error.to_string()),
        )),
        Ok(()) => threads.join().map(|()| Exit::Done).map_err(Failure::output),
    }
}

enum Stop {
    Disconnected,
    Protocol(String),
}

impl From<lsp_server::ProtocolError> for Stop {
    fn from(error: lsp_server::ProtocolError) -> Stop {
        if error.channel_is_disconnected() { Stop::Disconnected } else { Stop::Protocol(error.to_string()) }
    }
}

fn serve(connection: &Connection) -> Result<(), Stop> {
    let (id, _) = connection.initialize_start()?;
    let server = json!({"name": "cantab", "version": env!("CARGO_PKG_VERSION")});
    connection.initialize_finish(id, json!({"capabilities": requests::capabilities(), "serverInfo": server}))?;
    let send = |message: Message| connection.sender.send(message).map_err(|_| Stop::Disconnected);
    let mut documents = Documents::default();
    let mut published = Published::default();
    let mut has_changed = false;
    loop {
        let waiting = if has_changed { connection.receiver.recv_timeout(PAUSE).ok() } else { None };
        if has_changed && waiting.is_none() {
            for params in published.update(&mut documents) {
                send(Notification::new(PublishDiagnostics::METHOD.into(), params).into())?;
            }
            has_changed = false;
        }
        match waiting.or_else(|| connection.receiver.recv().ok()).ok_or(Stop::Disconnected)? {
            Message::Request(request) if connection.handle_shutdown(&request)? => return Ok(()),
            Message::Request(request) => send(requests::answer(&mut documents, request).into())?,
            Message::Notification(Notification { method, params }) => match apply(&mut documents, &method, params) {
                Ok(is_change) => has_changed |= is_change,
                Err(error) => return Err(Stop::Protocol(format!("the editor sent a bad {method}: {error}"))),
            },
            Message::Response(_) => {}
        }
    }
}

/// Says whether the notification can have changed any rules.
fn apply(documents: &mut Documents, method: &str, params: Value) -> Result<bool, serde_json::Error> {
    match method {
        DidOpenTextDocument::METHOD => {
            let document = serde_json::from_value::<lsp_types::DidOpenTextDocumentParams>(params)?.text_document;
            documents.set(document.uri, document.version, document.text);
        }
        DidChangeTextDocument::METHOD => {
            let mut params: lsp_types::DidChangeTextDocumentParams = serde_json::from_value(params)?;
            // Each change is the whole text, as the capabilities ask.
            let Some(change) = params.content_changes.pop() else { return Ok(false) };
            documents.set(params.text_document.uri, params.text_document.version, change.text);
        }
        DidCloseTextDocument::METHOD => {
            documents
                .close(&serde_json::from_value::<lsp_types::DidCloseTextDocumentParams>(params)?.text_document.uri);
        }
        DidSaveTextDocument::METHOD | DidChangeWatchedFiles::METHOD => documents.forget_rule_sets(),
        _ => return Ok(false),
    }
    Ok(true)
}
