//! What a request's `Content-Type` says of its body.

use axum::http::{HeaderMap, header};
use encoding_rs::Encoding;

use super::cloudevents;
use crate::compile::settings::parse_encoding;
use crate::server::error::{Error, ErrorKind, Result};
use crate::syntax::quote;

pub struct ContentType {
    /// In lower case and without its parameters. It is empty if there is none.
    pub media_type: String,
    charset: Option<String>,
}

impl ContentType {
    pub fn of(headers: &HeaderMap) -> ContentType {
        let whole = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let whole = whole.to_ascii_lowercase();
        let mut parts = whole.split(';').map(str::trim);
        let media_type = parts.next().unwrap_or_default().into();
        let charset = parts.find_map(|part| part.strip_prefix("charset=")).map(|label| label.trim_matches('"').into());
        ContentType { media_type, charset }
    }

    /// `None` if it names none that counts.
    pub fn encoding(&self, body: &[u8]) -> Result<Option<&'static Encoding>> {
        // JSON is UTF-8 by definition, and some clients label it as Latin-1 by default. UTF-16 has zeros.
        let is_json_in_utf8 =
            || cloudevents::is_json(&self.media_type) && !body.contains(&0) && str::from_utf8(body).is_ok();
        let Some(label) = self.charset.as_ref().filter(|_| !is_json_in_utf8()) else { return Ok(None) };
        let unknown = |help| {
            Error::new(ErrorKind::UnsupportedMediaType, format!("the charset {} is unknown; {help}", quote(label)))
        };
        parse_encoding(label).map(Some).map_err(unknown)
    }
}
