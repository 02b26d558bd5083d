use serde_json::json;

use crate::broker::{Broker, events};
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

fn open_files(browser: &Browser, scratch: &Scratch, names: &[&str]) {
    let paths: Vec<String> = names.iter().map(|name| scratch.path(name).display().to_string()).collect();
    browser.type_into("#file", &paths.join("\n"));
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

    browser.reload();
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
    scratch.write("broken.gz", [0x1f, 0x8b, 1, 2, 3]).shell("gzip zipped.tsv").expect(0, &[]);
    for (name, place, text) in [
        ("wide.tsv", "#found", "id größe"),
        ("zipped.tsv.gz", "#found", "id packed"),
        ("broken.gz", "#problems", "end of file"),
    ] {
        open_files(&browser, &scratch, &[name]);
        browser.sees(place, text);
    }

    scratch.write("other.cep", "rule Other { match Q }");
    open_files(&browser, &scratch, &["large.log", "other.cep"]);
    browser.sees("#automaton", "Other");
    browser.sees("#file-refusals", "large.log is larger than the limit of 4 MiB");
    browser.expect_no_errors();
}

#[test]
fn files_that_are_opened_together_are_named_and_merged() {
    let scratch = Scratch::new();
    scratch.write("pair.cep", PAIR).write("twice.cep", "rule Twice { match Pair{2} }");
    scratch.write("a.csv", "type,time,id\nA,1,7\nA,3,8\n").write("b.jsonl", events(4, "B:7 B:8") + "{\"type\"\n");
    let broker = Broker::at_once(&scratch, &[]);
    let browser = open(&broker);
    open_files(&browser, &scratch, &["pair.cep", "twice.cep", "a.csv", "b.jsonl"]);
    browser.sees("#found", "Twice");
    browser.until("$$('.names .chip').map((chip) => chip.textContent).join() === 'pair.cep,twice.cep,a.csv,b.jsonl'");
    browser.sees("#problems", "error b.jsonl:3");
    browser.click("#problems button");
    browser.until(&format!("$('{EVENTS}').value.startsWith('{{')"));
    browser.expect_no_errors();
}

#[test]
fn nothing_typed_is_lost_without_asking() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(scratch.write("pair.cep", PAIR), &[]);
    let browser = open(&broker);
    browser.type_over(RULES, "rule Mine { match A }");
    browser.click("#source [value^=orders]");
    browser.sees("#found", "Unpaid");
    browser.type_into(RULES, "\u{e009}z");
    browser.type_into(RULES, " ");
    browser.until(&format!("!$('{RULES}').value.includes('Mine')"));
    browser.click("#source [value^=ssh]");
    browser.sees("#automaton", "Mine");

    open_files(&browser, &scratch, &["pair.cep"]);
    assert_eq!(browser.answer(false), "Replace the rules that you typed?");
    browser.reload();
    browser.sees("#automaton", "Mine");
    browser.click("#reset");
    browser.answer(true);
    browser.sees("#found", "BreakIn");
    browser.expect_no_errors();
}

#[test]
fn the_key_outlasts_an_edit_the_automaton_zooms_and_a_long_text_is_marked() {
    let scratch = Scratch::new();
    let broker =
        Broker::at_once(scratch.write("long.cep", "\n".repeat(1500) + "rule R { match A(lenn(id) > 1) }"), &[]);
    let browser = open(&broker);
    browser.type_into("#key", " 198.51.100.7 ");
    browser.type_into(EVENTS, "\n");
    browser.until("$('#results').ariaBusy === 'false' && $('#key').value.includes('198')");
    browser.sees("#explanation", "DETECTED");

    let width = "$('#automaton svg').getBoundingClientRect().width";
    let before = browser.evaluate(width);
    browser.click("#try-view [aria-label='Zoom in']");
    browser.until(&format!("{width} > {before} * 1.3"));

    open_files(&browser, &scratch, &["long.cep"]);
    browser.until("$('#rules-editor .error')?.textContent === 'lenn'");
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

#[test]
fn the_running_rules_are_followed_until_they_are_edited_and_the_brokers_flags_are_named() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", PAIR, "--type-field=kind"]);
    let browser = open(&broker);
    browser.click("#source [value=running]");
    browser.sees("#rules-notice", "flags set type. To read");
    browser.type_over(EVENTS, "type,time\nA,1");
    broker.ask("PUT /v1/rules", &[], "rule Second { match A }").expect(200, "");
    browser.sees("#found", "Second");

    browser.type_over(RULES, "rule Mine { match A }");
    broker.ask("PUT /v1/rules", &[], "rule Third { match A }").expect(200, "");
    browser.sees("#cascade", "Third");
    browser.reload();
    browser.sees("#found", "Mine");
    browser.expect_no_errors();
}

#[test]
fn a_token_that_may_not_read_the_running_rules_is_told_so() {
    let tokens = "some some-0123456789abcdef subscribe=Pair";
    let broker = Broker::at_once(Scratch::new().write("tokens", tokens), &["-e", PAIR, "--tokens=tokens"]);
    let browser = Browser::open(&format!("http://{}/#try", broker.address));
    browser.until("$('dialog[open]')");
    browser.type_into("#token", &format!("some-0123456789abcdef{ENTER}"));
    browser.sees("#found", "BreakIn");
    browser.click("#source [value=running]");
    browser.sees("#rules-notice", "cannot be shown");
}

#[test]
fn a_chosen_detection_is_brought_into_view_in_the_story_of_its_very_key() {
    let scratch = Scratch::new();
    let sample = events(1, &["A:\"x\" B:\"x\""; 150].join(" ")).replace(r#""x""#, r#"" x""#) + &events(400, "A:\"x\"");
    scratch.write("pair.cep", PAIR).write("long.jsonl", sample);
    let broker = Broker::at_once(&scratch, &[]);
    let browser = open(&broker);
    open_files(&browser, &scratch, &["pair.cep", "long.jsonl"]);
    browser.sees("#found-count", "150 found");
    browser.click("#found li:nth-child(100) button");
    browser.until(
        "(() => { const mark = $('#explanation').shadowRoot.querySelector('.timeline .chosen')?.getBoundingClientRect();
            const panel = $('#explanation').getBoundingClientRect();
            return mark && mark.left > panel.left && mark.right < panel.right && mark.top > panel.top; })()",
    );
    browser.expect_no_errors();
}
