//! `cantab deploy`.

use std::path::PathBuf;

use clap::Args;
use reqwest::Method;
use serde::Deserialize;

use super::columns::lay_out;
use super::failure::{Exit, Failure};
use super::remote::{self, Remote, Request, ServerFlags, not_a_broker};
use super::rules;
use super::terminal::{self, Level, counted};
use crate::compile::settings::InputSettings;
use crate::syntax::quote;

/// Of more kept rules than this, only the number is shown.
const KEPT_SHOWN: usize = 20;

#[derive(Args)]
#[command(after_help = "Examples:\n  cantab deploy rules/ --dry-run\n  cantab deploy rules/")]
pub struct Arguments {
    /// A `.cep` file or a folder of them. They replace all the running rules
    rules: PathBuf,
    /// Only show what would happen
    #[arg(long)]
    dry_run: bool,
    /// End the waiting attempts of edited rules, which otherwise finish as they began
    #[arg(long)]
    drop_waiting: bool,
    /// Let new rules and tables start empty
    #[arg(long)]
    no_warm: bool,
    #[command(flatten)]
    server: ServerFlags,
}

/// The answer to `PUT /v1/rules`.
#[derive(Deserialize)]
struct Outcome {
    kept: Vec<String>,
    changed: Vec<String>,
    added: Vec<String>,
    removed: Vec<String>,
    #[serde(default)]
    finishing: Vec<Attempts>,
    #[serde(default)]
    ended: Vec<Attempts>,
    warming: Option<Warming>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Attempts {
    rule: String,
    attempts: u64,
}

#[derive(Deserialize)]
struct Warming {
    events: u64,
    log_has: String,
    #[serde(default)]
    lacks_linked_events: bool,
    rules: Vec<WarmedRule>,
}

#[derive(Deserialize)]
struct WarmedRule {
    rule: String,
    needs: Option<String>,
    short_by: Option<String>,
}

pub fn deploy(Arguments { rules: path, dry_run, drop_waiting, no_warm, server }: Arguments) -> Result<Exit, Failure> {
    // The broker gets one text, so errors are found here, where they can name their files.
    let program = rules::compile(rules::read(&path)?, &rules::options(InputSettings::default(), false)?)?;
    let text = program.sources.files().map(|(_, text)| text).collect::<Vec<_>>().join("\n");
    for (_, file) in program.table_files() {
        let cause = format!("{} is not sent: the broker reads its own file of that name", quote(&file.path));
        terminal::say(Level::Note, &cause, "copy yours there first if it has changed, unless the table is a mirror");
    }
    let mut remote = Remote::for_one_job(server)?;
    remote.wait_for_answers();
    let mut put = async |is_dry: bool| {
        let path = format!("/v1/rules?dry_run={is_dry}&warm={}&drop_waiting={drop_waiting}", !no_warm);
        let request = Request { method: Method::PUT, path, idempotency_key: None, body: text.clone().into() };
        serde_json::from_slice::<Outcome>(&remote.fetch(&request).await?).map_err(|_| not_a_broker())
    };
    remote::block_on(async {
        let mut outcome = put(true).await?;
        terminal::print(&outcome.describe())?;
        outcome.warnings.iter().for_each(|warning| terminal::say(Level::Warning, warning, ""));
        if !dry_run {
            outcome = put(false).await?;
        }
        let warming = outcome.warming.filter(|warming| !warming.rules.is_empty() && !warming.lacks_linked_events);
        terminal::print(&match &warming {
            _ if dry_run => "nothing has changed, since this is a dry run\n".into(),
            Some(warming) => format!("deployed, after warming on {}\n", counted(warming.events, "event")),
            None => "deployed\n".into(),
        })?;
        warming.iter().for_each(Warming::warn_if_short);
        Ok(Exit::Done)
    })
}

impl Outcome {
    /// A line for each rule.
    fn describe(&self) -> String {
        let mut rows = Vec::new();
        let mut kept: Vec<&String> = self.kept.iter().collect();
        if kept.len() > KEPT_SHOWN {
            kept.retain(|rule| !self.effects_on(rule).is_empty());
            rows.push(vec!["kept".into(), counted((self.kept.len() - kept.len()) as u64, "rule"), String::new()]);
        }
        let edited = [("changed", &self.changed), ("added", &self.added), ("removed", &self.removed)];
        let edited = edited.into_iter().flat_map(|(change, rules)| rules.iter().map(move |rule| (change, rule)));
        for (change, rule) in kept.into_iter().map(|rule| ("kept", rule)).chain(edited) {
            rows.push(vec![change.into(), rule.clone(), self.effects_on(rule).join("; ")]);
        }
        lay_out(&rows, 3)
    }

    fn effects_on(&self, rule: &str) -> Vec<String> {
        let count = |all: &[Attempts]| all.iter().filter(|it| it.rule == rule).map(|it| it.attempts).sum::<u64>();
        let mut effects = Vec::new();
        if let finishing @ 1.. = count(&self.finishing) {
            effects.push(format!("{} will finish under the old text", counted(finishing, "waiting attempt")));
        }
        if let ended @ 1.. = count(&self.ended) {
            effects.push(format!("{} will be ended", counted(ended, "waiting attempt")));
        }
        if let Some(warming) = &self.warming
            && let Some(warmed) = warming.rules.iter().find(|it| it.rule == rule)
        {
            effects.push(if warming.lacks_linked_events {
                "it is not warmed, since the links have not been bringing all that the new rules take".into()
            } else {
                format!("it is warmed on {}", warmed.needs.as_deref().unwrap_or("the whole log"))
            });
        }
        effects
    }
}

impl Warming {
    fn warn_if_short(&self) {
        let has = &self.log_has;
        for WarmedRule { rule, needs, short_by } in &self.rules {
            match (needs, short_by) {
                (Some(needs), Some(short_by)) => {
                    let cause = format!(
                        "`{rule}` needs {needs} of events and the log has {has}, which is {short_by} too short"
                    );
                    let help =
                        format!("it knows nothing earlier for the next {short_by}; --retain sets what the log keeps");
                    terminal::say(Level::Warning, &cause, help);
                }
                (None, _) => {
                    terminal::say(Level::Note, &format!("`{rule}` has no limit on its past, and the log has {has}"), "")
                }
                (Some(_), None) => {}
            }
        }
    }
}
