//! Who may do what: tokens and their scopes, the names that this server answers to, and where webhooks may go.

mod permissions;
pub mod rules;
mod token_file;
mod tokens;

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::uri::Authority;

pub use self::permissions::{Permissions, Subscriber};
pub use self::token_file::TokenFile;
use super::error::{Error, ErrorKind, Result};
use crate::broker::Globs;
use crate::compile::expr::wildcard;
use crate::http_client::Url;
use crate::syntax::quote;

#[derive(Default)]
pub struct Access {
    /// With none, everyone may do everything.
    pub tokens: Option<TokenFile>,
    /// Names besides `localhost` and addresses.
    pub hosts: Vec<String>,
    /// Globs for a host, or for `host:port`.
    pub webhook_hosts: Vec<String>,
}

impl Access {
    /// `secret` is the request's bearer token, if it has one.
    pub fn authenticate(&self, secret: Option<&str>) -> Result<Arc<Permissions>> {
        let Some(tokens) = &self.tokens else { return Ok(Permissions::full()) };
        let Some(secret) = secret else {
            let cause = "this server needs a token; send `Authorization: Bearer TOKEN`";
            return Err(Error::new(ErrorKind::Unauthenticated, cause));
        };
        tokens
            .current()
            .by_secret(secret)
            .ok_or_else(|| Error::new(ErrorKind::Unauthenticated, "the token is not one of this server's"))
    }

    /// The owner of a named subscription. `permitted` is the types that it had when it made the subscription.
    pub fn owner(&self, name: &str, permitted: &Globs) -> Subscriber {
        // A subscription with no owner was made by the operator, or on a server with no tokens.
        let is_full_admin = name.is_empty() || self.permissions_of(name).is_some_and(|token| token.is_full_admin());
        Subscriber::new(name, permitted, is_full_admin)
    }

    /// Whether the token `owner` may still subscribe to the types `permitted`.
    pub fn still_permits(&self, owner: &str, permitted: &Globs) -> bool {
        let Some(permissions) = self.permissions_of(owner) else { return false };
        permissions.subscribe.as_ref().is_some_and(|types| types.is_all() || types == permitted)
    }

    /// Whether the token still has the same secret and the same scopes.
    pub fn is_current(&self, token: &Permissions) -> bool {
        self.permissions_of(&token.name).is_some_and(|current| *current == *token)
    }

    /// Ends once `holds` does, which is tested at once and whenever the tokens change.
    pub async fn wait_until(&self, holds: impl Fn() -> bool) {
        let mut changes = self.tokens.as_ref().map(TokenFile::changes);
        while !holds() {
            match &mut changes {
                Some(changes) => _ = changes.changed().await,
                None => std::future::pending().await,
            }
        }
    }

    fn permissions_of(&self, name: &str) -> Option<Arc<Permissions>> {
        match &self.tokens {
            Some(tokens) => tokens.current().by_name(name),
            None => Some(Permissions::full()),
        }
    }

    /// Refuses a request's `Host` if it is not this server's. That stops DNS rebinding, where another site points its
    /// own name at this port.
    pub fn check_host(&self, host: &str) -> Result<()> {
        if !host.contains('@')
            && let Ok(authority) = host.parse::<Authority>()
        {
            let name = authority.host();
            let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
            if is_address || name.eq_ignore_ascii_case("localhost") || self.allows_host(name) {
                return Ok(());
            }
        }
        let cause = format!("the Host {} is not this server's; if it is, add it with --allow-host", quote(host));
        Err(Error::forbidden(cause))
    }

    /// Refuses requests from other sites' pages, which a browser lets reach this port.
    pub fn check_origin(&self, origin: &str, host: Option<&str>) -> Result<()> {
        if let Some((_, site)) = origin.split_once("://")
            && (host.is_some_and(|host| host.eq_ignore_ascii_case(site))
                || self.allows_host(site)
                || self.is_behind_proxy(site, host))
        {
            return Ok(());
        }
        Err(Error::forbidden(format!("the Origin {} is not this server's", quote(origin))))
    }

    /// A proxy on a port of its own passes on a `Host` with no port, or with this server's address. A `Host` that has
    /// the site's name and another port shows that the page is from another server on that machine.
    fn is_behind_proxy(&self, site: &str, host: Option<&str>) -> bool {
        let parse = |text: &str| text.parse::<Authority>().ok();
        let (Some(site), Some(host)) = (parse(site), host.and_then(parse)) else { return false };
        if host.host().eq_ignore_ascii_case(site.host()) {
            host.port().is_none()
        } else {
            self.allows_host(site.host())
        }
    }

    fn allows_host(&self, name: &str) -> bool {
        self.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }

    pub fn check_webhook(&self, url: &Url) -> Result<()> {
        let host = url.host.to_lowercase();
        let host_and_port = format!("{host}:{}", url.port);
        for glob in &self.webhook_hosts {
            let glob = glob.to_lowercase();
            if wildcard::fits(&host, &glob) || wildcard::fits(&host_and_port, &glob) {
                return Ok(());
            }
        }
        let help = "the operator can add it with --allow-webhook";
        Err(Error::forbidden(format!("webhooks may not go to {}; {help}", quote(&host_and_port))))
    }
}
