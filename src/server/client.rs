//! An HTTP client for webhooks, `pub` and `sub`: one connection to one server, no redirects and no proxies.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::ServerName;

use super::listen;
use crate::tls;

const CONNECT_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct Url {
    pub text: String,
    pub is_secure: bool,
    /// An IPv6 address has its brackets.
    pub host: String,
    pub port: u16,
    /// With the query.
    pub path: String,
    authority: String,
}

impl Url {
    /// The error follows the words "the URL".
    pub fn parse(text: &str) -> Result<Url, String> {
        let uri: Uri = text.parse().map_err(|error| format!("cannot be read: {error}"))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
            return Err("must start with http:// or https://".into());
        };
        let is_secure = scheme == "https";
        let port = match authority.port_u16() {
            _ if authority.as_str().contains('@') => return Err("may not have a user or a password in it".into()),
            None if authority.host() != authority.as_str() => return Err("has a port that is not 0 to 65535".into()),
            port => port.unwrap_or(if is_secure { 443 } else { 80 }),
        };
        let path = uri.path().to_owned() + &uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        Ok(Url {
            text: text.into(),
            is_secure,
            host: authority.host().into(),
            port,
            path,
            authority: authority.to_string(),
        })
    }
}

/// Dropping the task closes it.
type Connection = (SendRequest<Full<Bytes>>, JoinSet<hyper::Result<()>>);

pub struct Client {
    url: Url,
    /// `None` trusts what the system does.
    trust: Option<Arc<ClientConfig>>,
    connection: Option<Connection>,
}

impl Client {
    pub fn new(url: Url, trust: Option<Arc<ClientConfig>>) -> Client {
        Client { url, trust, connection: None }
    }

    pub fn disconnect(&mut self) {
        self.connection = None;
    }

    /// The response's body can be read until the next request.
    pub async fn send(
        &mut self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: Bytes,
    ) -> Result<Response<Incoming>, String> {
        let request = Request::builder().method(method).uri(path).header(header::HOST, &self.url.authority);
        let request = request.header(header::USER_AGENT, concat!("cantab/", env!("CARGO_PKG_VERSION")));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.body(Full::new(body)).map_err(|error| describe(&error))?;
        let mut reusable = self.connection.take();
        if let Some((sender, _)) = &mut reusable
            && sender.ready().await.is_err()
        {
            reusable = None;
        }
        let connection = match reusable {
            Some(connection) => connection,
            None => tokio::time::timeout(CONNECT_WITHIN, self.connect())
                .await
                .map_err(|_| "it did not connect in 10s")??,
        };
        self.connection.insert(connection).0.send_request(request).await.map_err(|error| describe(&error))
    }

    async fn connect(&self) -> Result<Connection, String> {
        let host = self.url.host.trim_matches(['[', ']']);
        let stream = TcpStream::connect((host, self.url.port)).await.map_err(|error| describe(&error))?;
        listen::tune(&stream);
        if !self.url.is_secure {
            return begin(stream).await;
        }
        let name = ServerName::try_from(host.to_owned()).map_err(|error| describe(&error))?;
        let connector = TlsConnector::from(self.trust.clone().unwrap_or_else(tls::system_trust));
        begin(connector.connect(name, stream).await.map_err(|error| describe(&error))?).await
    }
}

async fn begin(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Connection, String> {
    let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(|error| describe(&error))?;
    let mut task = JoinSet::new();
    task.spawn(connection);
    Ok((sender, task))
}

pub async fn read_body(response: Response<Incoming>, most: usize) -> Result<Bytes, String> {
    Ok(Limited::new(response.into_body(), most).collect().await.map_err(|error| describe(&*error))?.to_bytes())
}

/// With its causes.
pub fn describe(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {}", describe(cause)))
}
