//! Reads rule text from a file, or from the files of a folder.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::syntax::Sources;

#[derive(Debug, thiserror::Error)]
pub enum RuleFileError {
    #[error("cannot read the rules in {}: {error}", .path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("the folder {} has no `.cep` files", .0.display())]
    EmptyFolder(PathBuf),
    #[error("{}: the rule text is longer than the limit of 16 MiB", .0.display())]
    TooLong(PathBuf),
    #[error("{}:{line}: it is not valid UTF-8", .path.display())]
    NotUtf8 { path: PathBuf, line: usize },
}

/// A file, or the `.cep` files of a folder in the order of their names.
pub fn read_rules(path: &Path) -> Result<Sources, RuleFileError> {
    let mut sources = Sources::default();
    let mut room = Sources::MAX_BYTES;
    for file in files_of(path)? {
        let bytes = read_bytes(&file, File::open(&file), room)?;
        room -= bytes.len();
        sources.add(file.display().to_string(), decode(&file, &bytes)?);
    }
    Ok(sources)
}

pub fn files_of(path: &Path) -> Result<Vec<PathBuf>, RuleFileError> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let files = files_in(path).map_err(|error| RuleFileError::Unreadable { path: path.into(), error })?;
    if files.is_empty() { Err(RuleFileError::EmptyFolder(path.into())) } else { Ok(files) }
}

pub fn read_bytes(path: &Path, opened: io::Result<impl Read>, most: usize) -> Result<Vec<u8>, RuleFileError> {
    let mut bytes = Vec::new();
    let read = opened.and_then(|opened| opened.take(most as u64 + 1).read_to_end(&mut bytes));
    let length = read.map_err(|error| RuleFileError::Unreadable { path: path.into(), error })?;
    if length > most { Err(RuleFileError::TooLong(path.into())) } else { Ok(bytes) }
}

pub fn decode<'b>(path: &Path, bytes: &'b [u8]) -> Result<Cow<'b, str>, RuleFileError> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        return Err(RuleFileError::NotUtf8 { path: path.into(), line });
    }
    Ok(text)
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
