//! An action that sends a mail through an SMTP server.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use tokio::time::timeout;

use super::Target;
use super::template::{Template, Variables};
use crate::connectors::{Message, SendFailure};
use crate::event::time::format_span;
use crate::secret::Secret;
use crate::tls::{self, TlsError};

/// These replies ask for TLS or another login, and so are not about the mail.
const LOGIN_REFUSALS: [u16; 4] = [530, 534, 535, 538];
/// Servers refuse a very long header.
const LONGEST_SUBJECT: usize = 900;

pub struct MailServer {
    host: String,
    port: u16,
    tls: Tls,
    /// A user and a password.
    login: Option<(String, Secret)>,
}

#[derive(Debug, thiserror::Error)]
pub enum MailServerError {
    #[error("write smtp://HOST[:PORT] for STARTTLS, or smtps://HOST[:PORT] for TLS from the start")]
    BadAddress,
    #[error("`tls = false` would send the password in the clear")]
    LoginWithoutTls,
    #[error("`tls = false` does not go with smtps://")]
    SmtpsWithoutTls,
    #[error(transparent)]
    Authorities(#[from] TlsError),
    #[error(transparent)]
    Smtp(#[from] lettre::transport::smtp::Error),
}

impl MailServer {
    /// With no `authorities` it trusts the system's.
    pub fn new(
        address: &str,
        uses_tls: bool,
        authorities: Option<&Path>,
        login: Option<(String, Secret)>,
    ) -> Result<MailServer, MailServerError> {
        let url = reqwest::Url::parse(address).map_err(|_| MailServerError::BadAddress)?;
        let host = url.host_str().filter(|_| url.username().is_empty()).ok_or(MailServerError::BadAddress)?;
        let host = host.trim_matches(['[', ']']).to_owned();
        let (usual_port, tls) = match (url.scheme(), uses_tls) {
            ("smtp", true) => (587, Tls::Required(tls_parameters(&host, authorities)?)),
            ("smtps", true) => (465, Tls::Wrapper(tls_parameters(&host, authorities)?)),
            ("smtp", false) if login.is_some() => return Err(MailServerError::LoginWithoutTls),
            ("smtp", false) => (25, Tls::None),
            ("smtps", false) => return Err(MailServerError::SmtpsWithoutTls),
            _ => return Err(MailServerError::BadAddress),
        };
        Ok(MailServer { host, port: url.port().unwrap_or(usual_port), tls, login })
    }

    fn transport(&self) -> Result<AsyncSmtpTransport<Tokio1Executor>, SendFailure> {
        // It is "dangerous" only until it is given its TLS.
        let builder = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&self.host);
        let mut builder = builder.port(self.port).tls(self.tls.clone());
        if let Some((user, password)) = &self.login {
            builder = builder.credentials(Credentials::new(user.clone(), password.read().map_err(SendFailure::retry)?));
        }
        Ok(builder.build())
    }
}

fn tls_parameters(host: &str, authorities: Option<&Path>) -> Result<TlsParameters, MailServerError> {
    let mut builder = TlsParameters::builder(host.into());
    if let Some(path) = authorities {
        builder = builder.certificate_store(CertificateStore::None);
        for certificate in tls::certificates(path)? {
            builder = builder.add_root_certificate(Certificate::from_der(certificate.to_vec())?);
        }
    }
    Ok(builder.build_rustls()?)
}

pub struct MailTarget {
    pub server: MailServer,
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub subject: Template,
    pub body: Template,
    pub timeout: Duration,
}

impl MailTarget {
    fn subject(&self, variables: &Variables) -> Result<String, SendFailure> {
        let mut subject = self.subject.render(variables)?;
        subject.truncate(subject.floor_char_boundary(LONGEST_SUBJECT));
        Ok(subject)
    }

    fn compose(&self, message: &Message, variables: &Variables) -> Result<lettre::Message, SendFailure> {
        let mut mail = lettre::Message::builder()
            .from(self.from.clone())
            .subject(self.subject(variables)?)
            .message_id(Some(format!("<{}@{}>", message.id, self.from.email.domain())))
            .header(ContentType::TEXT_PLAIN);
        for recipient in &self.to {
            mail = mail.to(recipient.clone());
        }
        mail.body(self.body.render(variables)?).map_err(SendFailure::set_aside)
    }
}

#[async_trait]
impl Target for MailTarget {
    fn templates(&self) -> Vec<&Template> {
        vec![&self.subject, &self.body]
    }

    fn describe(&self, message: &Message, variables: &Variables) -> Result<String, SendFailure> {
        self.compose(message, variables)?;
        let recipients: Vec<&str> = self.to.iter().map(|recipient| recipient.email.as_ref()).collect();
        Ok(format!("mail {}: {}", recipients.join(", "), self.subject(variables)?))
    }

    async fn perform(&mut self, message: &Message, variables: &Variables) -> Result<(), SendFailure> {
        let (mail, transport) = (self.compose(message, variables)?, self.server.transport()?);
        let Ok(sent) = timeout(self.timeout, transport.send(mail)).await else {
            let waited = format_span(self.timeout.as_nanos() as i64);
            return Err(SendFailure::retry(format!("the server did not take it in {waited}")));
        };
        let Err(error) = sent else { return Ok(()) };
        let is_about_login = error.status().is_some_and(|code| LOGIN_REFUSALS.contains(&code.into()));
        Err(if error.is_permanent() && !is_about_login {
            SendFailure::set_aside(error)
        } else {
            SendFailure::retry(error)
        })
    }
}
