//! `cantab fmt`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use encoding_rs::{Encoding, UTF_8};
use tempfile::NamedTempFile;

use super::failure::{Exit, Failure};
use super::{rules, terminal};
use crate::connectors::file::rule_files;
use crate::format::{format, in_style_of};
use crate::syntax::Sources;

#[derive(Args)]
#[command(after_help = "Examples:\n  cantab fmt ssh.cep rules/\n  cantab fmt --check rules/\n  cantab fmt - < ssh.cep")]
pub struct Arguments {
    /// `.cep` files or folders of them. `-` formats standard input onto standard output
    #[arg(value_name = "FILES", required = true)]
    paths: Vec<PathBuf>,
    /// Change no file: show what would change, and exit with 1 if anything would
    #[arg(long)]
    check: bool,
}

pub fn fmt(Arguments { paths, check }: Arguments) -> Result<Exit, Failure> {
    let mut exit = Exit::Done;
    for path in &paths {
        let outcomes = match rule_files::files_of(path).map_err(Failure::from) {
            Ok(files) => files.iter().map(|file| format_file(file, check).unwrap_or_else(Failure::report)).collect(),
            Err(failure) => vec![failure.report()],
        };
        exit = outcomes.into_iter().fold(exit, Exit::max);
    }
    Ok(exit)
}

fn format_file(path: &Path, only_check: bool) -> Result<Exit, Failure> {
    let is_piped = path == Path::new("-");
    let (name, bytes) = if is_piped {
        ("standard input".into(), rule_files::read_bytes(path, Ok(io::stdin()), Sources::MAX_BYTES)?)
    } else {
        (path.display().to_string(), rule_files::read_bytes(path, fs::File::open(path), Sources::MAX_BYTES)?)
    };
    let original = rule_files::decode(path, &bytes)?;
    let sources = Sources::one(&*name, &*original);
    let formatted = format(&sources, 0).map_err(|errors| {
        rules::print(&errors, &sources);
        Failure::usage(format!("{name} is left as it is, since it does not parse"))
    })?;
    let styled = in_style_of(&original, &formatted);
    if only_check {
        if styled == original {
            return Ok(Exit::Done);
        }
        terminal::print(&format!(
            "{} is not formatted\n{}",
            terminal::safe(&name),
            terminal::diff(sources.text(0), &formatted)
        ))?;
        return Ok(Exit::Failed);
    }
    let mark = if Encoding::for_bom(&bytes).is_some_and(|(encoding, _)| encoding == UTF_8) { "\u{feff}" } else { "" };
    let result = format!("{mark}{styled}");
    if is_piped {
        terminal::print(&result)?;
    } else if styled != original {
        replace(path, &result).map_err(|error| Failure::io(format!("write {name}"), &error))?;
        terminal::print(&format!("formatted {}\n", terminal::safe(&name)))?;
    }
    Ok(Exit::Done)
}

/// All at once, so that a full disk or a crash leaves the old text. A symbolic link and the permissions stay.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    // Renaming would replace even a file that may not be written.
    let permissions = fs::OpenOptions::new().write(true).open(&path)?.metadata()?.permissions();
    let mut file = NamedTempFile::new_in(path.parent().expect("a file is in a folder"))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(permissions)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
