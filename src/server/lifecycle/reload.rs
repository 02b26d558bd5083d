//! What SIGHUP does.

use std::fmt::Display;

use crate::server::http::Services;
use crate::server::rules::RuleFileLoader;

pub async fn reload(services: &Services, rule_files: &RuleFileLoader) {
    let config = &services.shared.config;
    let has_new_tokens = config.access.tokens.as_ref().is_some_and(|tokens| log_outcome("the tokens", tokens.reload()));
    let has_new_certificate = config.tls.as_ref().is_some_and(|tls| log_outcome("the certificate", tls.reload()));
    if has_new_tokens {
        services.named.review_owners().await;
    }
    if (config.has_file_changed)() {
        tracing::warn!(help = "restart the server to use it", "the configuration's file has changed");
    }
    services.shared.reloads.notify_waiters();
    // A signal that is for a renewed certificate must not undo rules that were deployed.
    rule_files.reload(has_new_tokens || has_new_certificate).await;
}

/// Says whether it has changed.
fn log_outcome(what: &str, outcome: Result<bool, impl Display>) -> bool {
    match &outcome {
        Ok(true) => tracing::info!("{what} changed"),
        Ok(false) => {}
        Err(cause) => tracing::error!(%cause, "{what} could not be read again, so nothing has changed"),
    }
    // One that cannot be read was changed too.
    outcome.unwrap_or(true)
}
