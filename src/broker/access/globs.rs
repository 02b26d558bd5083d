//! Patterns for event types, as subscriptions and tokens give them.

use std::sync::Arc;

use crate::compile::expr::wildcard;

const MAX_GLOB_TEXT: usize = 4 << 10;

#[derive(Debug, thiserror::Error)]
pub enum GlobsError {
    #[error("the list of types is longer than the limit of 4 KiB")]
    TooLong,
    #[error("a type is empty; write `*` for every type")]
    EmptyType,
}

/// `*` is any run of characters and `?` is any one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Globs(Arc<str>);

impl Globs {
    pub fn all() -> Globs {
        Globs("*".into())
    }

    /// From a list with commas between.
    pub fn parse(list: &str) -> Result<Globs, GlobsError> {
        if list.len() > MAX_GLOB_TEXT {
            return Err(GlobsError::TooLong);
        }
        let globs: Vec<&str> = list.split(',').map(str::trim).collect();
        if globs.contains(&"") {
            return Err(GlobsError::EmptyType);
        }
        Ok(Globs(globs.join(",").into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split(',')
    }

    pub fn is_all(&self) -> bool {
        self.iter().any(|glob| glob == "*")
    }

    /// The broker's own events fit only a glob that names them, as `sys.*` does.
    pub fn select(&self, name: &str) -> bool {
        self.iter().any(|glob| wildcard::fits(name, glob) && (glob.starts_with("sys.") || !name.starts_with("sys.")))
    }

    /// The same for a permission, where `*` leaves nothing out.
    pub fn permit(&self, name: &str) -> bool {
        self.is_all() || self.select(name)
    }

    /// False only if it is plain that this permits nothing that `glob` selects.
    pub fn may_overlap(&self, glob: &str) -> bool {
        let stem = |glob: &str| glob.find(['*', '?']).map(|end| glob[..end].to_owned());
        let Some(wanted) = stem(glob) else { return self.permit(glob) };
        self.iter().any(|own| match stem(own) {
            Some(own) => own.starts_with(&wanted) || wanted.starts_with(&own),
            None => wildcard::fits(own, glob),
        })
    }
}
