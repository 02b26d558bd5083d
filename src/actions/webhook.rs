//! An action that posts JSON to a URL.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};

use super::Target;
use super::template::{JsonTemplate, Template, Variables};
use crate::connectors::webhook::{Post, SigningSecret};
use crate::connectors::{Handling, Message, SendFailure};
use crate::http_client::{Client, Url, UrlError};
use crate::secret::Secret;
use crate::tls::{self, TlsError};

/// A URL, or a header's value.
pub enum Text {
    Template(Box<Template>),
    Secret(Secret),
}

impl Text {
    fn template(&self) -> Option<&Template> {
        if let Text::Template(template) = self { Some(template) } else { None }
    }

    fn depends_on_event(&self) -> bool {
        self.template().is_some_and(|template| !template.is_fixed())
    }

    fn render(&self, variables: &Variables) -> Result<String, SendFailure> {
        match self {
            Text::Template(template) => template.render(variables),
            Text::Secret(secret) => secret.read().map_err(SendFailure::retry),
        }
    }
}

pub struct WebhookTarget {
    url: Text,
    /// The rest of a URL may be a secret, so this is all that messages show.
    host: String,
    client: Client,
    pub headers: Vec<(HeaderName, Text)>,
    /// Without it, the body is the event.
    pub json: Option<JsonTemplate>,
    pub signing_secret: Option<Secret>,
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum WebhookError {
    #[error("the URL {0}")]
    Url(#[from] UrlError),
    #[error("an event may not choose the URL's host; put templates after the `/` that follows it")]
    TemplateInHost,
    #[error(transparent)]
    Secret(#[from] crate::secret::SecretError),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

impl WebhookTarget {
    /// With no `authorities` it trusts the system's.
    pub fn new(url: Text, authorities: Option<&Path>, timeout: Duration) -> Result<WebhookTarget, WebhookError> {
        let known_part = match &url {
            Text::Template(template) => template.fixed_start(),
            Text::Secret(secret) => secret.read()?,
        };
        let has_whole_host = known_part.split_once("://").is_some_and(|(_, rest)| rest.contains(['/', '?']));
        if url.depends_on_event() && !has_whole_host {
            return Err(WebhookError::TemplateInHost);
        }
        let server = Url::parse(&known_part)?;
        let trust = authorities.map(|path| tls::client(Some(path), None)).transpose()?;
        let client = Client::new(&server, trust.map(Into::into));
        let host = format!("{}:{}", server.host, server.port);
        Ok(WebhookTarget { url, host, client, headers: Vec::new(), json: None, signing_secret: None, timeout })
    }

    fn url(&self, variables: &Variables) -> Result<String, SendFailure> {
        let url = self.url.render(variables)?;
        // Escaping does not help here, since `%2E%2E` leads upwards too.
        let path = url.split('?').next().unwrap_or_default();
        if self.url.depends_on_event() && path.split('/').any(|segment| segment == "." || segment == "..") {
            return Err(SendFailure::set_aside("its text would make `.` or `..` a part of the URL's path"));
        }
        Ok(url)
    }

    fn body(&self, message: &Message, variables: &Variables) -> Result<String, SendFailure> {
        self.json.as_ref().map_or_else(|| Ok(message.json.clone()), |json| json.render(variables))
    }

    fn headers(&self, variables: &Variables) -> Result<HeaderMap, SendFailure> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, text) in &self.headers {
            // An event's control characters are escaped, so one that is left is the operator's to mend.
            let value = HeaderValue::from_bytes(text.render(variables)?.as_bytes());
            headers.insert(name, value.map_err(|_| SendFailure::retry(format!("the header {name} is not one line")))?);
        }
        Ok(headers)
    }

    fn signing_secret(&self) -> Result<Option<SigningSecret>, SendFailure> {
        let Some(secret) = &self.signing_secret else { return Ok(None) };
        SigningSecret::parse(secret.read().map_err(SendFailure::retry)?).map(Some).map_err(SendFailure::retry)
    }
}

#[async_trait]
impl Target for WebhookTarget {
    fn templates(&self) -> Vec<&Template> {
        let texts = self.headers.iter().map(|(_, text)| text).chain([&self.url]);
        texts.filter_map(Text::template).chain(self.json.iter().flat_map(JsonTemplate::templates)).collect()
    }

    fn describe(&self, message: &Message, variables: &Variables) -> Result<String, SendFailure> {
        self.url(variables)?;
        Ok(format!("post to {}: {}", self.host, self.body(message, variables)?))
    }

    async fn perform(&mut self, message: &Message, variables: &Variables) -> Result<(), SendFailure> {
        let (url, headers, secret) = (self.url(variables)?, self.headers(variables)?, self.signing_secret()?);
        let body = self.body(message, variables)?;
        let post = Post { id: &message.id, body, secret: secret.as_ref(), timeout: self.timeout };
        let Err(mut failure) = post.send(self.client.request(Method::POST, &url).headers(headers)).await else {
            return Ok(());
        };
        self.client.disconnect();
        // Then only that event's URL is gone.
        if failure.handling == Handling::Stop && self.url.depends_on_event() {
            failure.handling = Handling::SetAside;
        }
        Err(failure)
    }
}
