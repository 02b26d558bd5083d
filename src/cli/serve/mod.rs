//! `cantab serve`.

mod configure;
mod flags;
mod links;

use std::sync::Arc;

use self::configure::{configure, endpoints};
pub use self::flags::Arguments;
use self::flags::LogFormat;
use super::check::Checked;
use super::config::ConfigFile;
use super::failure::{Exit, Failure};
use super::{rules, tables};
use crate::broker;
use crate::codec::DecodePlan;
use crate::connectors::{InputStyle, check_input, check_output, check_topics_differ, input_style};
use crate::server::{Config, Endpoints, HangUps, Server, ServerError, trial};
use crate::storage::data_folder::{claim_default_folder, default_folder};
use crate::syntax::Sources;
use crate::telemetry::logging::{self, Style};

const OTHER_PLACES: &str = "name another folder with --data DIR, or keep nothing with --in-memory";

/// Runs a trial, if a server started this process for one. The flag is kept from clap, since its completion scripts
/// offer even hidden flags.
pub fn trial_if_asked() -> Option<Result<Exit, Failure>> {
    if !std::env::args_os().skip(1).eq(trial::CHILD_ARGUMENTS) {
        return None;
    }
    Some(match trial::run_as_child() {
        Ok(()) => Ok(Exit::Done),
        Err(error) => Err(Failure::io("run a trial", &error)),
    })
}

/// All that a server starts from.
struct Prepared {
    config: Config,
    endpoints: Endpoints,
    plan: Arc<DecodePlan>,
}

/// Finds every fault that shows without opening a port, the data folder or a connection, but for those of tables' files.
fn prepare(arguments: Arguments, file: Option<&ConfigFile>) -> Result<Prepared, Failure> {
    let mut endpoints = endpoints(&arguments)?;
    let config = configure(arguments)?;
    let sources = match &config.rule_files {
        Some(files) => (files.read)().map_err(Failure::usage)?,
        None => Sources::default(),
    };
    let program = Arc::into_inner(rules::compile(sources, &config.compile)?).expect("nothing else has it yet");
    let plan = broker::plan(program, config.decode.clone()).map_err(Failure::usage)?;
    if config.rule_files.is_some() {
        links::check_mirrors(&config.links, &plan.program)?;
    }
    for address in &endpoints.from {
        check_input(address, plan.for_input(&address.to_string()))?;
        if input_style(address) == InputStyle::PartitionedToEnd {
            let cause = format!("{address}: `serve` does not end, so its input cannot have `until`");
            return Err(Failure::usage(cause).help("leave that out, or use `cantab run`"));
        }
    }
    check_topics_differ(&endpoints.from)?;
    endpoints.to.iter().try_for_each(check_output)?;
    if let Some(file) = file {
        let actions = file.actions()?;
        file.check_conditions(&actions, &plan.program)?;
        endpoints.actions = Some(actions);
    }
    Ok(Prepared { config, endpoints, plan })
}

pub fn check(arguments: Arguments, file: &ConfigFile) -> Result<Checked, Failure> {
    let Prepared { config, endpoints, plan } = prepare(arguments, Some(file))?;
    let actions = endpoints.actions.unwrap_or_default();
    // Otherwise its rules come over HTTP.
    if config.rule_files.is_some() {
        file.check_against_rules(&actions, &plan.program, !config.links.addresses.is_empty())?;
    }
    let tables = tables::load(&config.table_files, &plan.program)?;
    Ok(Checked { program: Arc::clone(&plan.program), tables, action_count: actions.len() })
}

pub fn serve(arguments: Arguments, file: Option<ConfigFile>) -> Result<Exit, Failure> {
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Failure::io("start a thread", &error))?;
    let hang_ups =
        runtime.block_on(async { HangUps::catch() }).map_err(|error| Failure::io("catch signals", &error))?;
    logging::start(match arguments.log_format {
        LogFormat::Text => Style::Text,
        LogFormat::Json => Style::Json,
    });
    let uses_default_folder = arguments.data.is_none() && !arguments.in_memory;
    let rules_path = arguments.rules.clone();
    let Prepared { mut config, endpoints, plan } = prepare(arguments, file.as_ref())?;
    config.table_files.load_all(&plan.program)?;
    config.has_file_changed = Box::new(move || file.as_ref().is_some_and(ConfigFile::has_changed));
    let failed = |error: ServerError| match error {
        ServerError::OpenStore { .. } if uses_default_folder => Failure::new(Exit::Failed, error).help(OTHER_PLACES),
        ServerError::Connector(error) => error.into(),
        _ if error.is_usage() => Failure::usage(error),
        _ => Failure::new(Exit::Failed, error),
    };
    if uses_default_folder {
        let rules = rules_path.as_deref();
        claim_default_folder(rules)
            .map_err(|error| failed(ServerError::OpenStore { path: default_folder(rules), error }))?;
    }
    let outcome = runtime.block_on(async { Server::start(config, endpoints, plan, hang_ups).await?.run().await });
    runtime.shutdown_background();
    logging::flush();
    outcome.map(|()| Exit::Done).map_err(failed)
}
