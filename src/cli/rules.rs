//! Rules from a file, a folder or the command line.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::failure::{Exit, Failure};
use super::terminal;
use crate::compile::settings::InputSettings;
use crate::compile::{CompileOptions, Program, RuleId};
use crate::connectors::file::rule_files::{self, RuleFileError, is_rule_file};
use crate::optimisations::Optimisations;
use crate::syntax::{self, Diagnostic, Sources};

/// Splits `RULES INPUT…` into the rules and the inputs. With `inline` rules, every argument is an input.
pub fn with_inputs<'a>(inline: &[String], arguments: &'a [PathBuf]) -> Result<(Sources, &'a [PathBuf]), Failure> {
    let first_input = if inline.is_empty() { 1 } else { 0 };
    if let Some(stray) = arguments.iter().skip(first_input).find(|input| is_rule_file(input)) {
        return Err(Failure::usage(format!("{} is a rule file, in the place of an input", stray.display()))
            .help("the rules come first, as one file or one folder, and then the inputs"));
    }
    match (inline, arguments) {
        ([], []) => {
            Err(Failure::usage("no rules were given").help("name a `.cep` file or a folder, or use -e 'rule …'"))
        }
        ([], [rules, inputs @ ..]) => Ok((read(rules)?, inputs)),
        _ => Ok((from_text(inline), arguments)),
    }
}

pub fn from_text(inline: &[String]) -> Sources {
    let mut sources = Sources::default();
    for text in inline {
        sources.add("-e", text);
    }
    sources
}

/// A file, or the `.cep` files of a folder.
pub fn read(path: &Path) -> Result<Sources, Failure> {
    Ok(rule_files::read_rules(path)?)
}

impl From<RuleFileError> for Failure {
    fn from(error: RuleFileError) -> Failure {
        Failure::usage(&error).help(match error {
            RuleFileError::Unreadable { path, .. } if path.to_string_lossy().contains('{') => {
                "to give the rules as text, put -e before them"
            }
            RuleFileError::TooLong(_) => "the rules come first, and then the inputs",
            RuleFileError::NotUtf8 { .. } => "save it as UTF-8",
            RuleFileError::Unreadable { .. } | RuleFileError::EmptyFolder(_) => "",
        })
    }
}

/// With the optimisations that `CANTAB_WITHOUT` leaves on.
pub fn options(input: InputSettings, keep_events: bool) -> Result<CompileOptions, Failure> {
    let without = std::env::var("CANTAB_WITHOUT").unwrap_or_default();
    let optimisations =
        Optimisations::all_but(&without).map_err(|error| Failure::usage(format!("CANTAB_WITHOUT: {error}")))?;
    Ok(CompileOptions { input, keep_events, optimisations, ..CompileOptions::default() })
}

/// Prints every error and warning.
pub fn compile(sources: Sources, options: &CompileOptions) -> Result<Arc<Program>, Failure> {
    match Program::new(sources, options) {
        Ok(program) => {
            print(&program.warnings, &program.sources);
            Ok(Arc::new(program))
        }
        Err(refusal) => {
            print(&refusal.diagnostics, &refusal.sources);
            Err(Failure::new(Exit::Usage, ""))
        }
    }
}

pub fn print(diagnostics: &[Diagnostic], sources: &Sources) {
    if !diagnostics.is_empty() {
        terminal::print_aside(&syntax::render(diagnostics, sources, terminal::has_colour(&io::stderr())));
    }
}

/// Refuses to let `flag` write over an input or a rule file.
pub fn check_is_not_read(flag: &str, written: &Path, inputs: &[PathBuf], sources: &Sources) -> Result<(), Failure> {
    let Some(target) = written.canonicalize().ok().filter(|target| target.is_file()) else { return Ok(()) };
    let rule_files = sources.files().map(|(name, _)| Path::new(name));
    let mut read = inputs.iter().map(PathBuf::as_path).chain(rule_files).chain([Path::new("/dev/stdin")]);
    if read.any(|path| path.canonicalize().is_ok_and(|path| path == target)) {
        return Err(Failure::usage(format!("{flag} would overwrite {}, which is being read", written.display())));
    }
    Ok(())
}

/// The rule that `--rule` names.
pub fn find(program: &Program, name: &str) -> Result<RuleId, Failure> {
    let names = || program.rules.iter().map(|rule| rule.name.as_str());
    let listed = || format!("the rules are {}", names().take(20).map(syntax::quote).collect::<Vec<_>>().join(", "));
    let unknown = || Failure::usage(format!("there is no rule {}", syntax::quote(name)));
    let found = program.rule_named(name);
    found.ok_or_else(|| unknown().help(syntax::did_you_mean(name, names()).unwrap_or_else(listed)))
}
