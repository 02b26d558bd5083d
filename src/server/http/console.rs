//! The console's files, which are built in. They hold no secret, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

use crate::explain::STYLE as EXPLAIN_STYLE;
use crate::graph::STYLE as GRAPH_STYLE;
use crate::server::handle::Handle;

/// Its own files and requests, and nothing inline. Only `markup.js` may turn text into elements.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types drawing";

macro_rules! files {
    ($folder:literal as $route:literal: $($name:literal),+ $(,)?) => {
        [$((concat!($route, $name), include_str!(concat!($folder, $name)))),+]
    };
}

pub fn router() -> Router<Handle> {
    let own = files!("../console/" as "/console/":
        "api.js", "cascade.js", "console.css", "detection.js", "dom.js", "editor.js", "embedded.css", "feed.js",
        "figures.js", "format.js", "icon.svg", "live.js", "main.js", "markup.js", "rates.js", "results.js",
        "sample.js", "try.js",
    );
    let examples = files!("../../../examples/" as "/console/examples/":
        "market/market.cep", "market/market.csv", "office/office.cep", "office/office.jsonl",
        "orders/orders.cep", "orders/orders.jsonl", "ssh/ssh.cep", "ssh/ssh.log",
    );
    let others = [
        ("/", include_str!("../console/index.html")),
        ("/console/explain.css", EXPLAIN_STYLE),
        ("/console/graph.css", GRAPH_STYLE),
    ];
    own.into_iter().chain(examples).chain(others).fold(Router::new(), |router, (path, text)| {
        let head = [
            (header::CONTENT_TYPE, media_type(path)),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(move || std::future::ready((head, text))))
    })
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("/") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    }
}
