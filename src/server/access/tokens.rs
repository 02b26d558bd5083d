//! The file of `--tokens`, whose lines are `NAME SECRET SCOPE[=TYPES]…`.

use std::sync::Arc;

use foldhash::HashMap;
use ring::digest::{SHA256, digest};

use super::permissions::Permissions;
use crate::broker::Globs;

const SHORTEST_SECRET: usize = 16;

#[derive(PartialEq)]
pub struct Tokens {
    /// Keyed by the digest of each secret, so that the time that a lookup takes tells nothing about the secrets.
    by_digest: HashMap<Vec<u8>, Arc<Permissions>>,
}

/// It never quotes a secret.
#[derive(Debug, thiserror::Error)]
#[error("{line}: {fault}")]
pub struct TokenFileError {
    line: usize,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("a line is a name, a secret and its scopes, such as `shop SECRET publish=order.*`")]
    TooFewWords,
    #[error("a secret is at least 16 ASCII characters; make one with `openssl rand -hex 24`")]
    WeakSecret,
    #[error("the scopes are publish, subscribe, admin and interest, with spaces between them")]
    UnknownScope,
    #[error("{0}")]
    BadTypes(String),
    #[error("a scope is given twice; join its types with commas")]
    RepeatedScope,
    #[error("an earlier line has the same name or the same secret")]
    RepeatedToken,
    #[error("there are no tokens in it")]
    Empty,
}

impl Tokens {
    pub fn parse(text: &str) -> Result<Tokens, TokenFileError> {
        let mut tokens = Tokens { by_digest: HashMap::default() };
        for (index, line) in text.lines().enumerate() {
            tokens.add_line(line).map_err(|fault| TokenFileError { line: index + 1, fault })?;
        }
        if tokens.by_digest.is_empty() {
            return Err(TokenFileError { line: 1, fault: Fault::Empty });
        }
        Ok(tokens)
    }

    pub(super) fn by_secret(&self, secret: &str) -> Option<Arc<Permissions>> {
        self.by_digest.get(&digest_of(secret)).cloned()
    }

    pub(super) fn by_name(&self, name: &str) -> Option<Arc<Permissions>> {
        self.by_digest.values().find(|permissions| permissions.name == name).cloned()
    }

    fn add_line(&mut self, line: &str) -> Result<(), Fault> {
        let words: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
        let (name, secret, scopes) = match words[..] {
            [] => return Ok(()),
            [name, secret, ref scopes @ ..] if !scopes.is_empty() => (name, secret, scopes),
            _ => return Err(Fault::TooFewWords),
        };
        if secret.len() < SHORTEST_SECRET || !secret.is_ascii() {
            return Err(Fault::WeakSecret);
        }
        let permissions = Permissions { digest: digest_of(secret), ..parse_scopes(name, scopes)? };
        if self.by_name(name).is_some() || self.by_secret(secret).is_some() {
            return Err(Fault::RepeatedToken);
        }
        self.by_digest.insert(digest_of(secret), Arc::new(permissions));
        Ok(())
    }
}

fn parse_scopes(name: &str, words: &[&str]) -> Result<Permissions, Fault> {
    let mut permissions = Permissions { name: name.into(), ..Permissions::default() };
    for word in words {
        let (scope, types) = word.split_once('=').unwrap_or((word, "*"));
        let slot = match scope {
            "publish" => &mut permissions.publish,
            "subscribe" => &mut permissions.subscribe,
            "admin" => &mut permissions.admin,
            "interest" => &mut permissions.interest,
            _ => return Err(Fault::UnknownScope),
        };
        let types = Globs::parse(types).map_err(|error| Fault::BadTypes(error.to_string()))?;
        if slot.is_some() {
            return Err(Fault::RepeatedScope);
        }
        *slot = Some(types);
    }
    Ok(permissions)
}

fn digest_of(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().to_vec()
}
