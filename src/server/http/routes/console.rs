//! The console's files, which are built in. They hold no secret, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::explain::STYLE as EXPLAIN_STYLE;
use crate::graph::STYLE as GRAPH_STYLE;
use crate::server::http::services::Services;

/// The page may load only its own files and call only this server, and may have nothing inline.
/// Only `markup.js` may turn text into elements.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types drawing";

/// Each file's route and text.
macro_rules! files {
    ($folder:literal as $route:literal: $($name:literal),+ $(,)?) => {
        [$((concat!($route, $name), include_str!(concat!($folder, $name)))),+]
    };
}

pub fn router() -> Router<Arc<Services>> {
    let own = files!("../../console/" as "/console/":
        "api.js", "cascade.js", "console.css", "detection.js", "dom.js", "editor.js", "embedded.css", "feed.js",
        "figures.js", "format.js", "health.js", "hints.js", "icon.svg", "live.js", "main.js", "markup.js", "pane.js",
        "rates.js", "results.js", "sample.js", "tables.js", "try.js", "workspace.js", "zoom.js",
    );
    let examples = files!("../../../../examples/" as "/console/examples/":
        "market/market.cep", "market/market.csv", "office/office.cep", "office/office.jsonl",
        "orders/orders.cep", "orders/orders.jsonl", "ssh/ssh.cep", "ssh/ssh.log",
    );
    let styles = [("/console/explain.css", EXPLAIN_STYLE), ("/console/graph.css", GRAPH_STYLE)];
    let mut router = Router::new().route("/", get(page));
    for (path, text) in own.into_iter().chain(examples).chain(styles) {
        router = router.route(path, get(async move || file(media_type(path), text)));
    }
    router
}

/// Give the console
#[utoipa::path(
    get,
    path = "/",
    operation_id = "console",
    security(),
    responses((status = 200, description = "A page for people.", body = String, content_type = "text/html")),
)]
pub async fn page() -> Response {
    file("text/html; charset=utf-8", include_str!("../../console/index.html"))
}

fn file(media_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}

#[cfg(test)]
mod tests {
    use crate::compile::settings::Format;

    #[test]
    fn the_menu_has_every_format() {
        let page = include_str!("../../console/index.html");
        for (name, _) in Format::NAMED {
            assert!(page.contains(&format!("<option>{name}</option>")), "{name}");
        }
    }
}
