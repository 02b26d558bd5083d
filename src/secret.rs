//! Text that the configuration keeps elsewhere: in a file, or in the environment.

use std::path::PathBuf;
use std::{env, fs, io};

#[derive(Clone)]
pub enum Secret {
    /// It is in the configuration after all.
    Written(String),
    File(PathBuf),
    Variable(String),
}

#[derive(Debug, thiserror::Error)]
pub enum SecretError {
    #[error("cannot read {}: {error}", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("{} is empty", .0.display())]
    Empty(PathBuf),
    #[error("the environment variable {0} is not set")]
    Unset(String),
}

impl Secret {
    /// A file is read each time, so that a secret can be replaced without a restart. Its last line end is left out.
    pub fn read(&self) -> Result<String, SecretError> {
        match self {
            Secret::Written(text) => Ok(text.clone()),
            Secret::File(path) => {
                let bytes = fs::read(path).map_err(|error| SecretError::Unreadable { path: path.clone(), error })?;
                match encoding_rs::UTF_8.decode(&bytes).0.trim_end_matches(['\r', '\n']) {
                    "" => Err(SecretError::Empty(path.clone())),
                    text => Ok(text.into()),
                }
            }
            Secret::Variable(name) => {
                env::var(name).ok().filter(|text| !text.is_empty()).ok_or_else(|| SecretError::Unset(name.clone()))
            }
        }
    }
}
