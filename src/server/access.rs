//! Who may do what: tokens and their scopes, the names that this server answers to, and where webhooks may go.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use foldhash::HashMap;
use ring::digest::{SHA256, digest};

use super::client::Url;
use super::error::{Error, Result};
use crate::broker::{Globs, Viewer};
use crate::compile::expr::wildcard;
use crate::syntax::quote;

const SHORTEST_TOKEN: usize = 16;

#[derive(Default)]
pub struct Access {
    /// With none, everyone may do everything.
    pub tokens: Option<Tokens>,
    /// Names besides `localhost` and addresses.
    pub hosts: Vec<String>,
    /// Globs for a host, or for `host:port`.
    pub webhook_hosts: Vec<String>,
}

/// By the digests of their secrets, so that the time of a lookup tells nothing about them.
pub struct Tokens(HashMap<Vec<u8>, Arc<Grant>>);

/// The types for which a client has each scope.
#[derive(Debug, Default)]
pub struct Grant {
    /// Empty on a server with no tokens.
    pub name: String,
    publish: Option<Globs>,
    subscribe: Option<Globs>,
    admin: Option<Globs>,
}

/// A client as it reads the log.
#[derive(Clone)]
pub struct Subscriber {
    /// Its token's. Empty on a server with no tokens.
    pub name: String,
    pub viewer: Viewer,
}

impl Subscriber {
    fn new(name: &str, types: &Globs, is_full_admin: bool) -> Subscriber {
        let token = (!is_full_admin).then(|| name.into());
        Subscriber { name: name.into(), viewer: Viewer { types: types.clone(), token } }
    }
}

impl Tokens {
    /// Lines of `NAME SECRET SCOPE[=TYPES]…`. The error starts with the line's number, and quotes no secret.
    pub fn parse(text: &str) -> std::result::Result<Tokens, String> {
        let mut tokens: HashMap<Vec<u8>, Arc<Grant>> = HashMap::default();
        for (number, line) in (1..).zip(text.lines()) {
            let words: Vec<&str> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            let fault = |cause: &str| Err(format!("{number}: {cause}"));
            let (name, secret, scopes) = match words[..] {
                [] => continue,
                [name, secret, ref scopes @ ..] if !scopes.is_empty() => (name, secret, scopes),
                _ => return fault("a line is a name, a secret and its scopes, such as `shop SECRET publish=order.*`"),
            };
            if secret.len() < SHORTEST_TOKEN || !secret.is_ascii() {
                return fault("a secret is at least 16 ASCII characters; make one with `openssl rand -hex 24`");
            }
            let mut grant = Grant { name: name.into(), ..Grant::default() };
            for word in scopes {
                let (scope, types) = word.split_once('=').unwrap_or((word, "*"));
                let slot = match scope {
                    "publish" => &mut grant.publish,
                    "subscribe" => &mut grant.subscribe,
                    "admin" => &mut grant.admin,
                    _ => return fault("the scopes are publish, subscribe and admin, with spaces between them"),
                };
                if slot.replace(Globs::parse(types).map_err(|cause| format!("{number}: {cause}"))?).is_some() {
                    return fault("a scope is given twice; join its types with commas");
                }
            }
            if tokens.values().any(|other| other.name == name) || tokens.insert(hash(secret), grant.into()).is_some() {
                return fault("an earlier line has the same name or the same secret");
            }
        }
        if tokens.is_empty() { Err("1: there are no tokens in it".into()) } else { Ok(Tokens(tokens)) }
    }
}

fn hash(secret: &str) -> Vec<u8> {
    digest(&SHA256, secret.as_bytes()).as_ref().to_vec()
}

impl Grant {
    /// Every scope, for every type.
    pub fn full() -> Arc<Grant> {
        static FULL: LazyLock<Arc<Grant>> = LazyLock::new(|| {
            let all = || Some(Globs::all());
            Arc::new(Grant { name: String::new(), publish: all(), subscribe: all(), admin: all() })
        });
        Arc::clone(&FULL)
    }

    pub fn publish(&self) -> Result<&Globs> {
        self.scope("publish", &self.publish)
    }

    pub fn subscribe(&self) -> Result<Subscriber> {
        let types = self.scope("subscribe", &self.subscribe)?;
        Ok(Subscriber::new(&self.name, types, self.is_full_admin()))
    }

    pub fn admin(&self) -> Result<&Globs> {
        self.scope("admin", &self.admin)
    }

    /// For routes that are of no use to a mere publisher.
    pub fn check_reads(&self) -> Result<()> {
        let cause = || format!("the token {} needs the scope `subscribe` or `admin`", quote(&self.name));
        if self.subscribe.is_some() || self.admin.is_some() { Ok(()) } else { Err(Error::forbidden(cause())) }
    }

    pub fn is_full_admin(&self) -> bool {
        self.admin.as_ref().is_some_and(Globs::is_all)
    }

    fn scope<'g>(&self, name: &str, types: &'g Option<Globs>) -> Result<&'g Globs> {
        types
            .as_ref()
            .ok_or_else(|| Error::forbidden(format!("the token {} lacks the scope `{name}`", quote(&self.name))))
    }
}

impl Access {
    pub fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Grant>> {
        let Some(Tokens(tokens)) = &self.tokens else { return Ok(Grant::full()) };
        let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let cause = match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, secret)) if let Some(grant) = tokens.get(&hash(secret.trim())) => return Ok(Arc::clone(grant)),
            Some(_) => "the token is not one of this server's",
            None => "this server needs a token; send `Authorization: Bearer TOKEN`",
        };
        Err(Error::new(StatusCode::UNAUTHORIZED, cause))
    }

    /// The owner of a named subscription, with the types that it had when it made that.
    pub fn owner(&self, name: &str, permitted: &Globs) -> Subscriber {
        // One with no owner was made by the operator, or on a server with no tokens.
        let is_full_admin = name.is_empty() || self.grant_of(name).is_some_and(|grant| grant.is_full_admin());
        Subscriber::new(name, permitted, is_full_admin)
    }

    /// Whether the token that had these types to subscribe to still has them.
    pub fn still_permits(&self, owner: &str, permitted: &Globs) -> bool {
        let types = self.grant_of(owner).and_then(|grant| grant.subscribe.clone());
        types.is_some_and(|now| now.is_all() || now == *permitted)
    }

    fn grant_of(&self, name: &str) -> Option<Arc<Grant>> {
        match &self.tokens {
            None => Some(Grant::full()),
            Some(Tokens(tokens)) => tokens.values().find(|grant| grant.name == name).cloned(),
        }
    }

    /// Keeps out other sites' pages, which a browser lets reach this port, and names that have been pointed at it.
    pub fn check_site(&self, headers: &HeaderMap) -> Result<()> {
        let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let is_allowed = |host: &str| self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host));
        let host = text(header::HOST);
        if let Some(host) = &host {
            let is_own = |name: &str| {
                name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            };
            let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'));
            if !authority.is_some_and(|authority| is_own(authority.host()) || is_allowed(authority.host())) {
                let cause =
                    format!("the Host {} is not this server's; if it is, add it with --allow-host", quote(host));
                return Err(Error::forbidden(cause));
            }
        }
        let Some(origin) = text(header::ORIGIN) else { return Ok(()) };
        match origin.split_once("://").map(|(_, site)| site) {
            Some(site) if host.is_some_and(|host| host.eq_ignore_ascii_case(site)) || is_allowed(site) => Ok(()),
            _ => Err(Error::forbidden(format!("the Origin {} is not this server's", quote(&origin)))),
        }
    }

    pub fn check_webhook(&self, url: &Url) -> Result<()> {
        let names = [url.host.to_lowercase(), format!("{}:{}", url.host.to_lowercase(), url.port)];
        let fits = |glob: &String| names.iter().any(|name| wildcard::fits(name, &glob.to_lowercase()));
        let cause =
            || format!("webhooks may not go to {}; the operator can add it with --allow-webhook", quote(&names[1]));
        if self.webhook_hosts.iter().any(fits) { Ok(()) } else { Err(Error::forbidden(cause())) }
    }
}
