//! Rules from a file, a folder or the command line.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::failure::{Exit, Failure};
use super::terminal;
use crate::compile::settings::InputSettings;
use crate::compile::{CompileOptions, Program, RuleId};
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

/// A file, or the `.cep` files of a folder in the order of their names.
pub fn read(path: &Path) -> Result<Sources, Failure> {
    let mut sources = Sources::default();
    let mut room = Sources::MAX_BYTES;
    for file in files_of(path)? {
        let bytes = read_bytes(&file, File::open(&file), room)?;
        room -= bytes.len();
        sources.add(file.display().to_string(), decode(&file, &bytes)?);
    }
    Ok(sources)
}

pub fn files_of(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    let files =
        if path.is_dir() { files_in(path).map_err(|error| unreadable(path, &error))? } else { vec![path.into()] };
    if files.is_empty() {
        return Err(Failure::usage(format!("the folder {} has no `.cep` files", path.display())));
    }
    Ok(files)
}

pub fn read_bytes(file: &Path, opened: io::Result<impl Read>, most: usize) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read = opened.and_then(|opened| opened.take(most as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| unreadable(file, &error))? > most {
        return Err(Failure::usage(format!("{}: the rule text is longer than the limit of 16 MiB", file.display()))
            .help("the rules come first, and then the inputs"));
    }
    Ok(bytes)
}

pub fn decode<'b>(file: &Path, bytes: &'b [u8]) -> Result<Cow<'b, str>, Failure> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        return Err(
            Failure::usage(format!("{}:{line}: it is not valid UTF-8", file.display())).help("save it as UTF-8")
        );
    }
    Ok(text)
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    let failure = Failure { exit: Exit::Usage, ..Failure::io(format!("read the rules in {}", path.display()), error) };
    if path.to_string_lossy().contains('{') {
        failure.help("to give the rules as text, put -e before them")
    } else {
        failure
    }
}

pub fn is_rule_file(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("cep"))
}

pub fn is_read_with_folder(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    is_rule_file(path) && !is_hidden
}

pub fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| is_read_with_folder(file));
    files.sort();
    Ok(files)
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
    let found = names().position(|other| other == name).map(RuleId::from_index);
    found.ok_or_else(|| unknown().help(syntax::did_you_mean(name, names()).unwrap_or_else(listed)))
}
