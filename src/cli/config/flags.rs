//! Turns a configuration's keys into arguments, so that they are parsed and checked exactly as flags are.

use std::any::TypeId;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::file::{ConfigFile, Entry};
use crate::cli::failure::Failure;
use crate::cli::terminal::{self, Level};
use crate::connectors::file::rule_files;
use crate::syntax::quote;

/// Those that take `--config`. One file may serve several of them.
const COMMANDS: [&str; 3] = ["serve", "run", "worker"];
/// The keys that stand for positional arguments.
const RULES: &str = "rules";
const INPUTS: &str = "inputs";
pub(super) const ACTIONS: &str = "action";

/// Gives the process's `arguments` with those of the configuration that they name, if they name one.
pub fn add_to_arguments(
    cli: impl FnOnce() -> Command,
    arguments: Vec<OsString>,
) -> Result<(Vec<OsString>, Option<ConfigFile>), Failure> {
    if !arguments.iter().any(|argument| argument.as_encoded_bytes().starts_with(b"--config")) {
        return Ok((arguments, None));
    }
    let cli = cli();
    // What is required may be in the file.
    let matches = cli.clone().ignore_errors(true).try_get_matches_from(&arguments).unwrap_or_default();
    let Some((name, given)) = matches.subcommand().filter(|(name, _)| COMMANDS.contains(name)) else {
        return Ok((arguments, None));
    };
    let Some(path) = given.get_one::<PathBuf>("config") else { return Ok((arguments, None)) };
    let file = ConfigFile::read(path)?;
    let command = cli.find_subcommand(name).expect("it was parsed");
    let (mut own, mut left_out) = split_keys(&cli, command, &file)?;
    // Someone who tries a broker's file on an old log does not mean to publish what that detects.
    let is_told_to_act = command.get_arguments().any(|flag| flag.get_id() == "act" && is_given(flag, given));
    if name == "run" && !left_out.is_empty() && !is_told_to_act {
        left_out.extend(own.extract_if(.., |entry| entry.key == "to"));
    }
    if !left_out.is_empty() {
        let keys: Vec<String> = left_out.iter().map(|entry| quote(entry.key)).collect();
        terminal::say(Level::Note, &format!("{}: `{name}` leaves out {}", path.display(), keys.join(", ")), "");
    }
    let (program_and_command, rest) = arguments.split_at(2);
    let Added { first, inputs } = to_arguments(command, &own, given)?;
    Ok(([program_and_command, &first, rest, &inputs].concat(), Some(file)))
}

/// The arguments that the file alone gives, for the command that knows the most of its keys.
pub fn arguments_of(cli: &Command, file: &ConfigFile) -> Result<Vec<OsString>, Failure> {
    let entries = file.entries();
    let unknown_count = |command: &&Command| entries.iter().filter(|entry| !has_key(command, entry)).count();
    let command = commands(cli).min_by_key(unknown_count).expect("every build has `run`");
    let (own, _) = split_keys(cli, command, file)?;
    let Added { first, inputs } = to_arguments(command, &own, &ArgMatches::default())?;
    Ok([vec![cli.get_name().into(), command.get_name().into()], first, inputs].concat())
}

fn commands(cli: &Command) -> impl Iterator<Item = &Command> {
    COMMANDS.iter().filter_map(|name| cli.find_subcommand(name))
}

fn key_of(flag: &Arg) -> Option<String> {
    let name = flag.get_long().map(String::from).or_else(|| flag.get_short().map(String::from));
    name.filter(|name| name != "config" && name != "help")
}

fn keys(command: &Command) -> Vec<String> {
    let mut keys: Vec<String> = command.get_arguments().filter_map(key_of).collect();
    keys.push(RULES.into());
    if command.get_name() == "run" {
        keys.push(INPUTS.into());
    }
    if cfg!(feature = "server") && command.get_name() != "worker" {
        keys.push(ACTIONS.into());
    }
    keys
}

fn has_key(command: &Command, entry: &Entry<'_>) -> bool {
    keys(command).contains(&entry.name())
}

fn flag_of<'c>(command: &'c Command, entry: &Entry<'_>) -> Option<&'c Arg> {
    command.get_arguments().find(|flag| key_of(flag) == Some(entry.name()))
}

/// Gives the command's own keys, and then those that are only for other commands.
fn split_keys<'f>(
    cli: &Command,
    command: &Command,
    file: &'f ConfigFile,
) -> Result<(Vec<Entry<'f>>, Vec<Entry<'f>>), Failure> {
    let entries = file.entries();
    Entry::check_distinct(&entries)?;
    let (own, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| has_key(command, entry));
    if let Some(unknown) = others.iter().find(|entry| !commands(cli).any(|other| has_key(other, entry))) {
        let known: Vec<String> = commands(cli).flat_map(keys).collect();
        let failure = unknown.unknown("a configuration", known.iter().map(String::as_str));
        let is_section = COMMANDS.contains(&unknown.key);
        return Err(if is_section { failure.help("write the flags at the top, under no heading") } else { failure });
    }
    Ok((own, others))
}

/// The arguments that a configuration adds.
#[derive(Default)]
struct Added {
    /// The rules and the flags, which go before the arguments that were given.
    first: Vec<OsString>,
    inputs: Vec<OsString>,
}

/// Leaves out what the `given` arguments override.
fn to_arguments(command: &Command, entries: &[Entry<'_>], given: &ArgMatches) -> Result<Added, Failure> {
    let given_flags: Vec<&Arg> = command.get_arguments().filter(|flag| is_given(flag, given)).collect();
    let is_overridden = |flag: &Arg| {
        let excludes = |one: &Arg, other: &Arg| command.get_arg_conflicts_with(one).contains(&other);
        given_flags.iter().any(|other| *other == flag || excludes(flag, other) || excludes(other, flag))
    };
    let positional = given_flags.iter().find(|flag| flag.is_positional());
    let given_paths: Vec<&PathBuf> =
        positional.and_then(|flag| given.get_many(flag.get_id().as_str())).into_iter().flatten().collect();
    let has_inline_rules = given_flags.iter().any(|flag| flag.get_id() == "inline");
    // If the file has rules, `run` need be given only its inputs.
    let may_start_with_input = command.get_name() == "run" && entries.iter().any(|it| matches!(it.key, RULES | "e"));
    let has_rule_path =
        !has_inline_rules && given_paths.first().is_some_and(|first| !may_start_with_input || are_rules(first));
    let has_inputs = given_paths.len() > usize::from(has_rule_path);

    let mut added = Added::default();
    for entry in entries {
        match (entry.key, flag_of(command, entry)) {
            (RULES | "e", _) if has_inline_rules || has_rule_path => {}
            (RULES, _) => added.first.push(as_positional(entry.path()?)),
            (INPUTS, _) if !has_inputs => {
                for item in entry.items() {
                    added.inputs.push(as_positional(input_of(&item)?));
                }
            }
            (_, Some(flag)) if !is_overridden(flag) => added.first.extend(spell(flag, entry)?),
            _ => {}
        }
    }
    Ok(added)
}

fn is_given(flag: &Arg, given: &ArgMatches) -> bool {
    let id = flag.get_id();
    given.ids().any(|other| other == id) && given.value_source(id.as_str()) == Some(ValueSource::CommandLine)
}

fn are_rules(path: &Path) -> bool {
    rule_files::is_rule_file(path) || rule_files::files_in(path).is_ok_and(|files| !files.is_empty())
}

/// A path that starts with `-` would be taken for a flag.
fn as_positional(path: PathBuf) -> OsString {
    let looks_like_flag = path.as_os_str() != "-" && path.as_os_str().as_encoded_bytes().starts_with(b"-");
    if looks_like_flag { Path::new(".").join(path).into() } else { path.into() }
}

/// A path, unless it is an address or standard input.
fn input_of(item: &Entry<'_>) -> Result<PathBuf, Failure> {
    let text = item.text()?;
    if text == "-" || text.contains("://") { Ok(text.into()) } else { item.path() }
}

/// The flag with each of the entry's values.
fn spell(flag: &Arg, entry: &Entry<'_>) -> Result<Vec<OsString>, Failure> {
    let dashes = if flag.get_long().is_some() { "--" } else { "-" };
    let name = format!("{dashes}{}", entry.name());
    if !flag.get_action().takes_values() {
        return Ok(if entry.boolean()? { vec![name.into()] } else { Vec::new() });
    }
    if entry.is_list() && !matches!(flag.get_action(), ArgAction::Append) {
        return Err(entry.fault("it takes one value, and not a list"));
    }
    let mut arguments = Vec::new();
    for item in entry.items() {
        let value: OsString = match entry.key {
            "from" => input_of(&item)?.into(),
            _ if flag.get_value_parser().type_id() == TypeId::of::<PathBuf>() => item.path()?.into(),
            _ => item.text()?.into(),
        };
        check_value(flag, &value).map_err(|cause| item.fault(cause))?;
        arguments.push(OsString::from_iter([format!("{name}=").into(), value]));
    }
    Ok(arguments)
}

/// Gives what is wrong with it, without quoting it, since it may be a secret.
fn check_value(flag: &Arg, value: &OsString) -> Result<(), String> {
    let alone = Arg::new("value").value_parser(flag.get_value_parser().clone()).action(ArgAction::Append);
    let command = Command::new("").arg(alone.value_delimiter(flag.get_value_delimiter()));
    let Err(error) = command.try_get_matches_from([&"".into(), &"--".into(), value]) else { return Ok(()) };
    Err(match (error.source(), error.get(ContextKind::ValidValue)) {
        (Some(cause), _) => cause.to_string(),
        (_, Some(ContextValue::Strings(values))) if !values.is_empty() => format!("it is one of {}", values.join(", ")),
        _ => error.kind().to_string(),
    })
}
