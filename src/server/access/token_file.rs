//! The tokens as their file had them when it was last read.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;

use super::tokens::{TokenFileError, Tokens};

pub struct TokenFile {
    path: PathBuf,
    current: watch::Sender<Arc<Tokens>>,
}

#[derive(Debug, thiserror::Error)]
pub enum UnusableTokens {
    #[error("cannot read {}: {error}", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("{}:{error}", path.display())]
    Invalid { path: PathBuf, error: TokenFileError },
}

impl TokenFile {
    pub fn open(path: &Path) -> Result<TokenFile, UnusableTokens> {
        Ok(TokenFile { path: path.into(), current: watch::Sender::new(read(path)?.into()) })
    }

    /// Says whether they have changed. After an error they stay as they were.
    pub fn reload(&self) -> Result<bool, UnusableTokens> {
        let tokens = read(&self.path)?;
        let has_changed = tokens != *self.current();
        if has_changed {
            self.current.send_replace(tokens.into());
        }
        Ok(has_changed)
    }

    pub(super) fn current(&self) -> Arc<Tokens> {
        Arc::clone(&self.current.borrow())
    }

    pub(super) fn changes(&self) -> watch::Receiver<Arc<Tokens>> {
        self.current.subscribe()
    }
}

fn read(path: &Path) -> Result<Tokens, UnusableTokens> {
    let bytes = std::fs::read(path).map_err(|error| UnusableTokens::Unreadable { path: path.into(), error })?;
    Tokens::parse(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|error| UnusableTokens::Invalid { path: path.into(), error })
}
