//! The console in a real browser: `cargo test --test console`. It needs `chromedriver` and Chromium, or, with
//! `CONSOLE_BROWSER=firefox`, `geckodriver` and Firefox.

mod browser;
mod explain_page;
mod health;
mod live;
mod trying;

#[expect(dead_code, reason = "it is shared with the other test binary")]
#[path = "../it/serve/broker.rs"]
mod broker;
#[expect(dead_code, reason = "it is shared with the other test binary")]
#[path = "../it/support.rs"]
mod support;
#[expect(dead_code, reason = "it is shared with the other test binary")]
#[path = "../it/serve/wire.rs"]
mod wire;

/// It would run if it were ever taken for markup, in HTML or in SVG.
const MARKUP: &str = "</text></svg><img src=x onerror=alert(1)>";
/// That no image but the logo is there, in the page or in a tree within it.
const NO_MARKUP_TOOK: &str =
    "$$('img').length === 1 && $$('*').every((host) => !host.shadowRoot?.querySelector('img'))";
