//! The HTTP client of webhooks, and of the commands that talk to a broker. It follows no redirect and uses no proxy.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Uri;
use axum::http::uri::InvalidUri;
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response};
use tokio_rustls::rustls::ClientConfig;

use crate::tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// TCP keep-alive: after how much silence the first probe goes, and how far apart the others are.
pub const PROBE_AFTER: Duration = Duration::from_secs(30);
pub const PROBE_EVERY: Duration = Duration::from_secs(10);

/// An `http` or `https` URL with no user in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    /// As it was given.
    pub text: String,
    pub is_secure: bool,
    /// The one that a request would go to. An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
}

/// Its text follows the words "the URL".
#[derive(Debug, thiserror::Error)]
pub enum UrlError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] InvalidUri),
    #[error("must start with http:// or https://")]
    Scheme,
    #[error("may not have a user or a password in it")]
    HasUser,
    #[error("has a port that is not 0 to 65535")]
    Port,
}

impl Url {
    pub fn parse(text: &str) -> Result<Url, UrlError> {
        let uri: Uri = text.parse()?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err(UrlError::Scheme);
        };
        if authority.as_str().contains('@') {
            return Err(UrlError::HasUser);
        }
        let is_secure = scheme == "https";
        let port = match authority.port_u16() {
            Some(port) => port,
            None if authority.host() != authority.as_str() => return Err(UrlError::Port),
            None if is_secure => 443,
            None => 80,
        };
        // reqwest rewrites some hosts, such as `127.1`, and --allow-webhook must judge the result. A URL that it cannot
        // read may be in a data folder already, so that fails only when it is used.
        let rewritten = reqwest::Url::parse(text).ok();
        let host = rewritten.as_ref().and_then(reqwest::Url::host_str).unwrap_or(authority.host());
        Ok(Url { text: text.into(), is_secure, host: host.into(), port })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("it did not connect in {}s", CONNECT_TIMEOUT.as_secs())]
    ConnectTimeout,
    #[error("length limit exceeded")]
    BodyTooLong,
    #[error("{}", describe(network_cause(.0)))]
    Failed(reqwest::Error),
}

impl ClientError {
    /// Whether the server's certificate was not trusted.
    pub fn is_about_certificate(&self) -> bool {
        matches!(self, ClientError::Failed(error) if tls::is_certificate_error(error))
    }
}

impl From<reqwest::Error> for ClientError {
    fn from(error: reqwest::Error) -> ClientError {
        if error.is_connect() && error.is_timeout() {
            return ClientError::ConnectTimeout;
        }
        // A webhook's URL may have a secret in it, and errors are logged.
        ClientError::Failed(error.without_url())
    }
}

/// A client for one server. It keeps its connection between requests.
pub struct Client {
    tls: Arc<ClientConfig>,
    /// Made at the first request.
    pool: Option<reqwest::Client>,
}

impl Client {
    /// With no `trust`, it trusts the system's certificate authorities.
    pub fn new(url: &Url, trust: Option<Arc<ClientConfig>>) -> Client {
        let tls = match trust {
            Some(trust) => trust,
            None if url.is_secure => tls::system_trust(),
            // The system's certificates take a while to read.
            None => tls::no_trust(),
        };
        Client { tls, pool: None }
    }

    /// Makes the next request use a new connection.
    pub fn disconnect(&mut self) {
        self.pool = None;
    }

    pub fn request(&mut self, method: Method, url: &str) -> RequestBuilder {
        self.pool.get_or_insert_with(|| new_pool(&self.tls)).request(method, url)
    }
}

fn new_pool(tls: &ClientConfig) -> reqwest::Client {
    let builder = reqwest::Client::builder()
        .user_agent(concat!("cantab/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .no_proxy()
        .tls_backend_preconfigured(tls.clone())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_max_idle_per_host(1)
        .tcp_keepalive(PROBE_AFTER)
        .tcp_keepalive_interval(PROBE_EVERY)
        .tcp_keepalive_retries(None);
    // By default it gives up on a server that reads nothing for 30 seconds. The callers have their own limits.
    #[cfg(target_os = "linux")]
    let builder = builder.tcp_user_timeout(None);
    builder.build().expect("reqwest uses the same rustls as this crate")
}

pub async fn read_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, ClientError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Err(ClientError::BodyTooLong);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Skips the outer layers of a failure, which only say that a request failed.
fn network_cause(error: &reqwest::Error) -> &(dyn Error + 'static) {
    let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.find(|cause| cause.is::<io::Error>() || cause.is::<hyper::Error>()).or(error.source()).unwrap_or(error)
}

/// An error and its causes, with colons between.
pub fn describe(error: &dyn Error) -> String {
    match error.source() {
        Some(cause) => format!("{error}: {}", describe(cause)),
        None => error.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_the_one_that_a_request_would_go_to() {
        let place = |text| Url::parse(text).map(|url| format!("{}:{}", url.host, url.port)).unwrap();
        assert_eq!(place("https://Example.test/a?b"), "example.test:443");
        assert_eq!(place("http://127.1:8080"), "127.0.0.1:8080");
        assert_eq!(place("http://[::1]/"), "[::1]:80");
        assert!(matches!(Url::parse("http://a.test@b.test/"), Err(UrlError::HasUser)));
        assert!(matches!(Url::parse("http://a.test:65536/"), Err(UrlError::Port)));
    }
}
