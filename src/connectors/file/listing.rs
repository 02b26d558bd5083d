//! Finds the files that a folder or a glob stands for.

use std::io;
use std::path::{Path, PathBuf};

/// What lies beside logs, and is none.
const NOT_INPUTS: [&str; 2] = ["cep", "snap"];

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("`{text}` is not a glob: {cause}")]
    NotAGlob { text: String, cause: &'static str },
    #[error("cannot read {}: {error}", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
}

/// In the order of their names. `None` if the argument is neither a folder nor a glob.
pub fn list_files(argument: &Path) -> Result<Option<Vec<PathBuf>>, ListError> {
    let text = argument.to_string_lossy();
    let pattern = if argument.is_dir() {
        Path::new(&glob::Pattern::escape(&text)).join("*")
    } else if !argument.exists() && text.contains(['*', '?', '[']) && !text.contains("://") {
        argument.into()
    } else {
        return Ok(None);
    };
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(&pattern.to_string_lossy(), options);
    let mut files = Vec::new();
    for path in found.map_err(|error| ListError::NotAGlob { text: text.into(), cause: error.msg })? {
        let path = path.map_err(|error| ListError::Unreadable { path: error.path().into(), error: error.into() })?;
        if path.is_file() && !path.extension().is_some_and(|extension| NOT_INPUTS.iter().any(|it| extension == *it)) {
            files.push(path);
        }
    }
    Ok(Some(files))
}
