//! Turns a command's `INPUT…` arguments into inputs: files, folders, globs, pipes and addresses.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::failure::{Exit, Failure};
use super::terminal::{self, Level};
use crate::connectors::file::{ListError, list_files, sort_oldest_first};
use crate::connectors::{Address, check_topics_differ};
use crate::runner::InputSpec;

/// Checks that the files are there. No arguments at all mean standard input.
pub fn parse_all(arguments: &[PathBuf]) -> Result<Vec<InputSpec>, Failure> {
    if arguments.is_empty() {
        return Ok(vec![standard_input()]);
    }
    if arguments.iter().filter(|argument| argument.as_os_str() == "-").count() > 1 {
        return Err(Failure::usage("standard input (`-`) is named twice"));
    }
    let mut specs = expand_all(arguments)?.iter().map(|argument| parse(argument)).collect::<Result<_, _>>()?;
    drop_repeated_files(&mut specs);
    sort_oldest_first(&mut specs, InputSpec::file_path);
    let addresses = specs.iter().filter_map(|spec| if let InputSpec::Network(it) = spec { Some(&**it) } else { None });
    check_topics_differ(addresses)?;
    Ok(specs)
}

/// Whether it names a socket or a broker that has no end, or is a faulty address.
pub fn is_live_address(argument: &Path) -> bool {
    let is_address = argument.to_string_lossy().contains("://") && !argument.exists();
    is_address && parse(argument).map_or(true, |spec| spec.is_live())
}

fn parse(argument: &Path) -> Result<InputSpec, Failure> {
    let text = argument.to_string_lossy();
    if text == "-" {
        return Ok(standard_input());
    }
    #[cfg(connectors)]
    if Address::has_client_scheme(&text) {
        return Ok(InputSpec::Network(Box::new(Address::parse(&text)?)));
    }
    if text.contains("://") && !argument.exists() {
        let Some(address) = Address::parse_listening(&text) else {
            let help = "to listen, write tcp://HOST:PORT or udp://HOST:PORT";
            return Err(Failure::usage(format!("`{text}` is not an input")).help(help));
        };
        return Ok(InputSpec::Network(Box::new(address)));
    }
    let found = argument.metadata().map_err(|error| unreadable(argument, &error))?;
    let path = Some(argument.into());
    Ok(if found.is_file() { InputSpec::File { path, size: found.len() } } else { InputSpec::Pipe(path) })
}

fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::io(format!("read {}", path.display()), error)
}

/// Puts the files of each folder and glob in its place, by name.
pub fn expand_all(arguments: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    Ok(arguments.iter().map(|argument| expand(argument)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn expand(argument: &Path) -> Result<Vec<PathBuf>, Failure> {
    let Some(files) = list_files(argument)? else { return Ok(vec![argument.into()]) };
    if files.is_empty() {
        let text = argument.display();
        let help =
            if argument.is_dir() { format!("for those in its folders, write '{text}/**/*'") } else { String::new() };
        return Err(Failure::usage(format!("`{text}` has no files to read")).help(help));
    }
    Ok(files)
}

impl From<ListError> for Failure {
    fn from(error: ListError) -> Failure {
        Failure::new(if matches!(error, ListError::NotAGlob { .. }) { Exit::Usage } else { Exit::Failed }, error)
    }
}

fn drop_repeated_files(specs: &mut Vec<InputSpec>) {
    let mut first_names = HashMap::new();
    specs.retain(|spec| {
        let Some(identity) = spec.file_path().and_then(|path| identity_of(path).ok()) else { return true };
        let Some(first) = first_names.get(&identity) else {
            first_names.insert(identity, spec.name());
            return true;
        };
        terminal::say(
            Level::Note,
            &format!("{} is the same file as {first}, so it is not read twice", spec.name()),
            "",
        );
        false
    });
}

#[cfg(unix)]
fn identity_of(path: &Path) -> io::Result<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    path.metadata().map(|found| (found.dev(), found.ino()))
}

#[cfg(not(unix))]
fn identity_of(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// `< file` is a file, with a file's look-ahead.
fn standard_input() -> InputSpec {
    match Path::new("/dev/stdin").metadata() {
        Ok(found) if found.is_file() => InputSpec::File { path: None, size: found.len() },
        _ => InputSpec::Pipe(None),
    }
}
