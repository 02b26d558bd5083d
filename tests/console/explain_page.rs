//! The page of `cantab explain --html`, opened as a file.

use serde_json::json;

use crate::MARKUP;
use crate::browser::{Browser, Make};
use crate::support::Scratch;

/// Gives its address.
fn write_page(scratch: &Scratch) -> String {
    scratch.write("rules.cep", "rule AnOrderThatWasNeverPaidFor by id { match Ordered -> not Paid for 1m }");
    let ordered = json!({"type": "Ordered", "time": 1, "id": MARKUP, "note": "x".repeat(300)});
    scratch.write("events.jsonl", format!("{ordered}\n{{\"type\":\n{}\n", json!({"type": "Other", "time": 900_000})));
    scratch.shell("cantab explain rules.cep events.jsonl --html page.html").expect(3, &[]);
    format!("file://{}", scratch.path("page.html").display())
}

#[test]
fn it_needs_nothing_else_and_names_the_record_that_was_rejected() {
    let scratch = Scratch::new();
    let browser = Browser::open(&write_page(&scratch));
    browser.sees("body", "DETECTED");
    browser.sees("body", "events.jsonl:2");
    browser.until("$('svg') && !$('img') && performance.getEntriesByType('resource').length === 0");
    browser.expect_no_errors();
}

#[test]
fn it_fits_a_phone() {
    let scratch = Scratch::new();
    let browser = Browser::open_in(Make::Chromium, &write_page(&scratch));
    browser.emulate(
        "setDeviceMetricsOverride",
        json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": true}),
    );
    browser.until("($$('details').forEach((it) => (it.open = true)), innerWidth === 360)");
    browser.until("document.documentElement.scrollWidth <= 360");
    browser.until("$$('.story td').every((cell) => cell.getBoundingClientRect().right <= 360)");
}
