//! Changing the rules of a running broker: by a request, by SIGHUP, or because their files have changed.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::config::Config;
use super::error::{Error, Result};
use super::handle::{Handle, off_thread};
use super::ingest::Decoders;
use super::lock;
use crate::broker;
use crate::codec::DecodePlan;
use crate::compile::Program;
use crate::compile::rule::Rule;
use crate::engine::{Changes, Tally};
use crate::storage::data_folder::Change;
use crate::syntax::{Diagnostic, Sources, render};

const WATCH_EVERY: Duration = Duration::from_millis(250);

/// Where new rules come from.
pub enum Origin {
    Files,
    Admin,
    /// An admin for some types, who may replace these rules but perhaps no others.
    LimitedAdmin {
        checked_against: Arc<DecodePlan>,
    },
}

/// Rules that cannot run.
pub struct Refusal {
    /// As `cantab check` prints it.
    pub text: String,
    pub diagnostics: Vec<Value>,
}

pub fn compile(sources: Sources, config: &Config) -> std::result::Result<Arc<DecodePlan>, Refusal> {
    let program = Program::new(sources, &config.compile).map_err(|refusal| Refusal {
        text: render(&refusal.diagnostics, &refusal.sources, false).trim_end().into(),
        diagnostics: describe(&refusal.diagnostics, &refusal.sources),
    })?;
    broker::plan(program, config.decode.clone()).map_err(|text| Refusal { text, diagnostics: Vec::new() })
}

pub fn describe(diagnostics: &[Diagnostic], sources: &Sources) -> Vec<Value> {
    let one = |diagnostic: &Diagnostic| {
        let ((file, line, column), Diagnostic { message, help, .. }) = (sources.place(diagnostic.span), diagnostic);
        let severity = if diagnostic.is_error() { "error" } else { "warning" };
        json!({
            "severity": severity, "message": message, "help": help,
            "file": file, "line": line, "column": column, "length": sources.snippet(diagnostic.span).chars().count(),
        })
    };
    diagnostics.iter().map(one).collect()
}

/// `tallies` are in running order.
pub fn progress<'t>(program: &Program, tallies: impl IntoIterator<Item = &'t Tally>) -> Value {
    let one = |(rule, tally): (&Rule, &Tally)| {
        let Tally { detections, waiting, dropped, .. } = tally;
        json!({
            "name": rule.name, "private": rule.private,
            "detections": detections, "attempts": waiting, "dropped": dropped,
        })
    };
    program.rules.iter().zip(tallies).map(one).collect()
}

/// Of the texts alone, so that moving the files changes nothing.
pub fn checksum(sources: &Sources) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    sources.files().for_each(|(_, text)| hasher.update(text.as_bytes()));
    hasher.finalize()
}

impl Handle {
    /// Swaps the rules between two events.
    pub async fn change_rules(&self, plan: Arc<DecodePlan>, origin: Origin) -> Result<Changes> {
        let handle = self.clone();
        let changed = self.call(move |turn| {
            if matches!(&origin, Origin::LimitedAdmin { checked_against } if !Arc::ptr_eq(checked_against, turn.broker.plan())) {
                return Err(Error::unavailable("the rules have just been changed by another request; try again"));
            }
            let seq = turn.broker.next_seq();
            let changes = turn.broker.change_rules(Arc::clone(&plan), turn.now);
            let changes = changes.map_err(|error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
            let edited = changes.added.iter().chain(&changes.changed).chain(&changes.removed);
            lock(&handle.rule_edits).note(seq, edited.cloned());
            turn.effects.needs_checkpoint = true;
            if matches!(origin, Origin::Files) {
                turn.effects.changes.push(Change::RuleFiles(checksum(&plan.program.sources)));
            }
            let fields = changes.to_json();
            turn.once_stored(move || {
                *lock(&handle.decoders) = Decoders::new(plan);
                tracing::info!(json = %fields, "the rules have changed");
            });
            Ok(changes)
        });
        changed.await?
    }

    async fn read_rule_files(&self) -> std::result::Result<Sources, String> {
        let handle = self.clone();
        let read = off_thread(move || match &handle.config.rule_files {
            Some(files) => (files.read)(),
            None => Err("the server was started with no rule files".into()),
        });
        read.await.map_err(|error| error.message)?
    }

    pub(super) async fn reload_rules(&self) {
        self.load_rules(self.read_rule_files().await).await;
    }

    /// Says whether it is worth trying again.
    async fn load_rules(&self, read: std::result::Result<Sources, String>) -> bool {
        let handle = self.clone();
        let compiled = off_thread(move || compile(read?, &handle.config).map_err(|refusal| refusal.text)).await;
        let (cause, is_passing) = match compiled {
            Ok(Ok(plan)) => {
                for warning in describe(&plan.program.warnings, &plan.program.sources) {
                    let fields = json!({"warning": warning});
                    tracing::warn!(json = %fields, "a rule may not mean what it says");
                }
                let Err(error) = self.change_rules(plan, Origin::Files).await else { return false };
                (error.message, true)
            }
            Ok(Err(cause)) | Err(Error { message: cause, .. }) => (cause, false),
        };
        tracing::error!(cause, "the rules stay as they were");
        is_passing
    }

    /// `loaded` is the checksum of the files as they were at the start.
    pub(super) async fn watch_rules(self, loaded: u32) {
        let (mut loaded, mut seen) = (Ok(loaded), Ok(loaded));
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            let read = self.read_rule_files().await;
            let now = read.as_ref().map(checksum).map_err(String::clone);
            // Only what has stood still for a moment, since an editor may be half way through saving.
            let is_settled = std::mem::replace(&mut seen, now.clone()) == now && self.outage.borrow().is_none();
            if is_settled && now != loaded && !self.load_rules(read).await {
                loaded = now;
            }
        }
    }
}
