use serde_json::json;

use crate::broker::Broker;
use crate::browser::{Browser, ENTER};
use crate::support::Scratch;
use crate::{MARKUP, NO_MARKUP_TOOK};

const RULES: &str = "#rules-editor textarea";
const EVENTS: &str = "#events-editor textarea";
const PAIR: &str = "rule Pair by id { match A -> B within 1m }";

fn open(broker: &Broker) -> Browser {
    let browser = Browser::open(&format!("http://{}/#try", broker.address));
    browser.sees("#found", "BreakIn");
    browser
}

#[test]
fn it_opens_with_an_example_and_the_keyboard_explains_a_detection() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", PAIR]);
    let browser = open(&broker);
    browser.sees("#automaton", "fails: Failed");
    browser.sees("#explanation", "How the attempts ended");
    browser.tab_to("#found button");
    browser.press(ENTER);
    browser.sees("#automaton", "Spray");
    browser.sees("#explanation", "DETECTED");
    browser.until("$('#key').value === '203.0.113.50' && document.activeElement.matches('[aria-pressed=true]')");
    for (example, rule) in [("orders", "Unpaid"), ("market", "Rebound"), ("office", "Meeting")] {
        browser.click(&format!("#source [value^={example}]"));
        browser.sees("#found", rule);
    }
    browser.click("#source [value=running]");
    browser.sees("#automaton", "Pair");
    browser.expect_no_errors();
}

#[test]
fn an_error_shows_as_it_is_typed_and_the_draft_outlasts_a_reload() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let browser = open(&broker);
    browser.type_over(RULES, "rule Long {\n  match A(é == 1 or lenn(id) > 1) }");
    browser.sees("#diagnostics", "error 2:21");
    browser.until("$('#rules-editor .error').textContent === 'lenn' && $('#results.stale')");
    browser.click("#diagnostics button");
    ["l", "e", "n"].into_iter().for_each(|key| browser.press(key));
    browser.type_over(EVENTS, "type,time,id\nA,1,abc\nA,never,abc");
    browser.sees("#found", "Long");
    browser.sees("#problems", "error 3");
    browser.until("!$('#diagnostics li') && !$('#results.stale')");

    browser.evaluate("($('#found').replaceChildren(), location.reload())");
    browser.sees("#found", "Long");
    assert_eq!(broker.ask("GET /v1/rules", &[], "").body, "");
    browser.expect_no_errors();
}

#[test]
fn files_are_dropped_or_opened_as_run_would_read_them() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &[]);
    let browser = open(&broker);
    browser.evaluate(&format!(
        "(() => {{ const dataTransfer = new DataTransfer(); dataTransfer.items.add(new File([{}], 'pair.cep'));
            $('{RULES}').dispatchEvent(new DragEvent('drop', {{ dataTransfer, bubbles: true }})); }})()",
        json!(PAIR)
    ));
    browser.sees("#automaton", "Pair");

    let table = |id: &str| format!("type\ttime\tid\r\nA\t1\t{id}\r\nB\t2\t{id}\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{}", table("größe")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    scratch.write("wide.tsv", utf16).write("zipped.tsv", table("packed")).write("large.log", "x".repeat(5 << 20));
    scratch.write("broken.gz", [0x1f, 0x8b, 1, 2, 3]).shell("gzip zipped.tsv large.log").expect(0, &[]);
    for (name, place, text) in [
        ("wide.tsv", "#found", "id größe"),
        ("zipped.tsv.gz", "#found", "id packed"),
        ("large.log.gz", "#refusal", "larger than the limit of 4 MiB"),
        ("broken.gz", "#refusal", "not sound gzip"),
    ] {
        browser.type_into("#file", scratch.path(name).to_str().unwrap());
        browser.sees(place, text);
    }
    browser.expect_no_errors();
}

#[test]
fn markup_in_a_trial_stays_text() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let browser = open(&broker);
    browser.type_over(RULES, &format!("rule `<img src=x>` by id {{ match A(id != '</text><img src=x>') }} # {MARKUP}"));
    browser.type_over(EVENTS, &format!("{}\n{}", json!({"type":"A", "time":1, "id":MARKUP}), json!({"time":MARKUP})));
    browser.sees("#found", MARKUP);
    browser.sees("#problems", MARKUP);
    browser.sees("#automaton", "</text><img src=x>");
    browser.sees("#explanation", "id=</text></svg><img");
    browser.until(NO_MARKUP_TOOK);
    browser.expect_no_errors();
}

#[test]
fn a_refusal_is_shown_in_the_servers_words() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-trials=0"]);
    let browser = Browser::open(&format!("http://{}/#try", broker.address));
    browser.sees("#refusal", "--max-trials 0");
    browser.expect_no_errors();
}
