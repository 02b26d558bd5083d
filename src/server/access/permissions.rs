//! What one token may do.

use std::sync::{Arc, LazyLock};

use crate::broker::{Globs, Viewer};
use crate::server::error::{Error, Result};
use crate::syntax::quote;

/// The event types for which a token has each scope.
#[derive(Debug, Default, PartialEq)]
pub struct Permissions {
    /// The token's name. It is empty on a server with no tokens.
    pub name: String,
    /// That of its secret.
    pub(super) digest: Vec<u8>,
    pub(super) publish: Option<Globs>,
    pub(super) subscribe: Option<Globs>,
    pub(super) admin: Option<Globs>,
    pub(super) interest: Option<Globs>,
}

/// A client as it reads the log.
#[derive(Clone)]
pub struct Subscriber {
    /// Its token's name. It is empty on a server with no tokens.
    pub name: String,
    pub viewer: Viewer,
}

impl Subscriber {
    pub(super) fn new(name: &str, types: &Globs, is_full_admin: bool) -> Subscriber {
        // Only a full admin sees the broker's reports about other tokens.
        let token = if is_full_admin { None } else { Some(name.into()) };
        Subscriber { name: name.into(), viewer: Viewer { types: types.clone(), token } }
    }
}

impl Permissions {
    /// Every scope, for every type.
    pub fn full() -> Arc<Permissions> {
        static FULL: LazyLock<Arc<Permissions>> = LazyLock::new(|| {
            let all = || Some(Globs::all());
            Arc::new(Permissions { publish: all(), subscribe: all(), admin: all(), ..Permissions::default() })
        });
        Arc::clone(&FULL)
    }

    pub fn publish(&self) -> Result<&Globs> {
        self.publish.as_ref().ok_or_else(|| self.lacks("publish"))
    }

    pub fn subscribe(&self) -> Result<Subscriber> {
        let types = self.subscribe.as_ref().ok_or_else(|| self.lacks("subscribe"))?;
        Ok(Subscriber::new(&self.name, types, self.is_full_admin()))
    }

    pub fn admin(&self) -> Result<&Globs> {
        self.admin.as_ref().ok_or_else(|| self.lacks("admin"))
    }

    /// The types of which it may learn whether they are wanted, and whether it may also learn under what conditions.
    /// Those come from the rules and from other tokens' subscriptions.
    pub fn interest(&self) -> Result<(&Globs, bool)> {
        match (&self.interest, &self.admin) {
            (_, Some(types)) if types.is_all() => Ok((types, true)),
            (Some(types), _) => Ok((types, true)),
            _ => Ok((self.publish()?, false)),
        }
    }

    /// Refuses a token that may only publish.
    pub fn check_reads(&self) -> Result<()> {
        if self.subscribe.is_none() && self.admin.is_none() {
            let cause = format!("the token {} needs the scope `subscribe` or `admin`", quote(&self.name));
            return Err(Error::forbidden(cause));
        }
        Ok(())
    }

    /// Whether it is an admin for every type.
    pub fn is_full_admin(&self) -> bool {
        self.admin.as_ref().is_some_and(Globs::is_all)
    }

    /// `what` is such as `a backup`.
    pub fn check_full_admin(&self, what: &str) -> Result<()> {
        if !self.admin()?.is_all() {
            return Err(Error::forbidden(format!("only an admin for every type may have {what}")));
        }
        Ok(())
    }

    fn lacks(&self, scope: &str) -> Error {
        Error::forbidden(format!("the token {} lacks the scope `{scope}`", quote(&self.name)))
    }
}
