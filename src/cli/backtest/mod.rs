//! `cantab backtest`. The rules run in this process, so the broker only reads its log out.

mod lines;
mod report;

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;

use self::lines::Lines;
use self::report::{Format, Report};
use super::failure::{Exit, Failure};
use super::remote::{self, Remote, Request, ServerFlags, not_a_broker};
use super::rules;
use super::run::warn_of_dropped;
use super::tables::{self, TableFlags};
use super::terminal::{self, Level};
use crate::broker::{Backtest, RULES_CHANGED, lacking_in_log};
use crate::codec::DecodeOptions;
use crate::compile::history::Histories;
use crate::compile::settings::{InputSettings, parse_time_zone};
use crate::compile::{CompileOptions, Program};
use crate::engine::EngineOptions;
use crate::event::Nanos;
use crate::event::time::{format_span, format_time};
use crate::server::history_lines::{GAP, Head, Line};
use crate::server::{input_block, wants_more};
use crate::syntax::{Sources, parse_path};

#[derive(Args)]
#[command(after_help = "Examples:\n  cantab backtest rules/ --since 7d\n  cantab backtest rules/ -o jsonl")]
pub struct Arguments {
    /// A `.cep` file or a folder of them, to stand in for all the running rules
    rules: PathBuf,
    /// Compare what was stored in this last span, or from this time on [default: the whole log]
    #[arg(long, value_name = "SPAN|TIME")]
    since: Option<String>,
    /// How the differences are written
    #[arg(long, short, value_enum, default_value = "summary")]
    output: Format,
    /// The most attempts that one rule keeps; beyond it the oldest are dropped
    #[arg(long, value_name = "N", default_value = "5000000")]
    max_attempts: NonZero<usize>,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    server: ServerFlags,
}

pub fn backtest(
    Arguments { rules: path, since, output, max_attempts, tables: table_flags, server }: Arguments,
) -> Result<Exit, Failure> {
    let candidate = rules::compile(rules::read(&path)?, &rules::options(InputSettings::default(), false)?)?;
    let history = Histories::new(&candidate).of(candidate.rules.iter().map(|rule| rule.kind));
    let lead = (history.replayed < Nanos::MAX).then(|| format_span(history.replayed));
    let query = serde_html_form::to_string([("since", since), ("lead", lead)]).expect("they are plain values");
    let limits = EngineOptions { max_attempts: max_attempts.get(), max_rows: table_flags.max_rows() };
    let mut remote = Remote::for_one_job(server)?;
    // SAFETY: it takes a plain number. If it is refused, this only competes more with a broker on the same machine.
    unsafe { libc::nice(10) };
    remote::block_on(async {
        let mut lines = Lines::new(remote.open(&Request::get(format!("/v1/history?{query}"))).await?);
        let head: Head = serde_json::from_str(lines.next().await?.unwrap_or_default()).map_err(|_| not_a_broker())?;
        let running_text = String::from_utf8_lossy(&remote.fetch(&Request::get("/v1/rules")).await?).into_owned();
        let options = options_of_broker(&head)?;
        let running = compile_quietly(Sources::one("the running rules", running_text), &options)?;
        let candidate = compile_quietly(candidate.sources.clone(), &options)?;
        if input_block(&candidate.sources) != input_block(&running.sources) {
            let cause = "the `input` block differs from the running one, which the log's events were read with";
            terminal::say(Level::Warning, cause, "to try the new one, give `cantab run` the original files");
        }
        if let Some(warning) = lacking_in_log(&candidate, &running) {
            terminal::say(Level::Warning, warning, "");
        }
        if head.has_links && wants_more(&candidate, &running) {
            let cause = "these rules take events that the running ones have not asked the links for, so the log may \
                         lack them, and a difference can be false";
            terminal::say(Level::Warning, cause, "to have them from now on, make a named subscription to their types");
        }
        let loaded = tables::load(&table_flags.files(Some(&path), DecodeOptions::default()), &candidate)?;
        let rows = loaded.into_iter().map(|table| (candidate.rules[table.rows.table].name.clone(), table.rows.rows));
        let from = head.from.unwrap_or(Nanos::MIN);
        let mut backtest = Backtest::new(&candidate, &running, limits, rows.collect(), from, head.lacks_start);
        let mut report = Report::new(output);
        replay(&mut lines, &mut backtest, &mut report, from).await?;
        backtest.finish(head.clock);
        report.add(backtest.take_differences())?;
        report.finish(backtest.counts())?;
        warn_if_short(&backtest, from, history.needed);
        Ok(if warn_of_dropped(&candidate, &backtest.tallies(), limits) { Exit::Incomplete } else { Exit::Done })
    })
}

fn options_of_broker(head: &Head) -> Result<CompileOptions, Failure> {
    let input = InputSettings {
        timezone: head.timezone.as_deref().map(parse_time_zone).transpose().map_err(Failure::usage)?,
        type_field: head.type_field.as_deref().map(parse_path).transpose().map_err(Failure::usage)?,
        ..InputSettings::default()
    };
    rules::options(input, false)
}

/// Its warnings have been printed, or are not this command's to print.
fn compile_quietly(sources: Sources, options: &CompileOptions) -> Result<Arc<Program>, Failure> {
    Program::new(sources, options).map(Arc::new).map_err(|refusal| {
        rules::print(&refusal.diagnostics, &refusal.sources);
        Failure::new(Exit::Usage, "")
    })
}

async fn replay(lines: &mut Lines, backtest: &mut Backtest, report: &mut Report, from: Nanos) -> Result<(), Failure> {
    let mut has_begun = false;
    let mut has_noted_edit = false;
    while let Some(text) = lines.next().await? {
        if text == GAP {
            backtest.skip_gap();
            continue;
        }
        let line: Line<'_> = serde_json::from_str(text).map_err(|_| not_a_broker())?;
        let (record, class) = line.event();
        if record.name == RULES_CHANGED && has_begun && !std::mem::replace(&mut has_noted_edit, true) {
            let cause = "the rules were changed during this span, so its earlier detections are not the running rules'";
            terminal::say(Level::Note, cause, "");
        }
        has_begun |= !record.name.starts_with("sys.") && record.time >= from;
        backtest.push(&record, &class);
        report.add(backtest.take_differences())?;
    }
    Ok(())
}

/// `needed` is how far back the rules' state goes.
fn warn_if_short(backtest: &Backtest, from: Nanos, needed: Nanos) {
    let Some(first) = backtest.incomplete_before() else { return };
    let complete_from = first.saturating_add(needed);
    if complete_from > from && needed > 0 {
        let until =
            if complete_from == Nanos::MAX { String::new() } else { format!(" before {}", format_time(complete_from)) };
        let cause =
            format!("the log starts at {}, so differences{until} may come of events that it lacks", format_time(first));
        terminal::say(Level::Warning, &cause, "");
    }
}
