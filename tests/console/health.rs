//! The Health and Tables views.

use serde_json::json;

use crate::broker::{Broker, events};
use crate::browser::{Browser, ENTER};
use crate::support::Scratch;
use crate::{MARKUP, NO_MARKUP_TOOK};

fn open(broker: &Broker, view: &str) -> Browser {
    Browser::open(&format!("http://{}/#{view}", broker.address))
}

#[test]
fn a_link_shows_its_state_its_filter_and_what_it_spared() {
    let scratch = Scratch::new();
    let north = Broker::at_once(&scratch, &["--name=north"]);
    north.publish(events(1, "A:1 C C"));
    let rules = format!("rule Some {{ match A(id != '{MARKUP}') }}");
    let centre = Broker::at_once(&scratch, &["--name=centre", "--link", &north.address, "-e", &rules]);
    let browser = open(&centre, "health");
    browser.until("/^from northup0s1 · .*2 · 56 B/.test($('#links').textContent)");
    browser.sees("#links", "</text></svg><img");
    drop(north);
    browser.sees("#links .state", "down");
    browser.until(NO_MARKUP_TOOK);
    browser.expect_no_errors();
}

#[test]
fn inputs_and_outputs_show_their_health_and_every_rule_can_be_found() {
    let scratch = Scratch::new();
    let rules: String = (0..200).map(|number| format!("rule R{number} {{ match A(id == {number}) }}\n")).collect();
    scratch.write("rules.cep", rules).write("in.jsonl", events(1, "A:199 A:199"));
    scratch.write("cantab.toml", "[[action]]\nname = 'keep'\non = 'R199'\nfile = 'out.jsonl'");
    let broker = Broker::at_once(&scratch, &["rules.cep", "--from=in.jsonl", "--config=cantab.toml"]);
    let browser = open(&broker, "health");
    browser.until("$$('#inputs tr').some((row) => /^in.jsonl\\s+up\\s+2\\s/.test(row.innerText))");
    browser.until("/keep/.test($('#outputs').textContent) && $('#outputs .number').textContent === '2'");
    browser.until("$$('#rule-figures tr').length === 200");
    browser.type_into("#rule-search", "r199");
    browser.until("$$('#rule-figures tr').length === 1 && $('#rule-figures .number').textContent === '2'");

    browser.click("a[href='#live']");
    browser.sees("#cascade-hint", "not drawn");
    browser.tab_to("#feed summary");
    browser.expect_no_errors();
}

#[test]
fn a_table_is_read_a_page_at_a_time_and_by_a_condition() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", "table Last by id { from a: A emit a.note }"]);
    let row = |id: u32| json!({"type": "A", "time": id, "id": id, "note": MARKUP}).to_string() + "\n";
    broker.publish((1..=130).map(row).collect::<String>());
    let browser = open(&broker, "tables");
    browser.until("$$('#table-rows tbody tr').length === 100");
    browser.click("#table-more");
    browser.until("$$('#table-rows tbody tr').length === 30 && $('#table-more').disabled");
    browser.type_into("#table-where", &format!("id == 7{ENTER}"));
    browser.until("$$('#table-rows tbody tr').length === 1");
    browser.sees("#table-rows", MARKUP);
    browser.type_over("#table-where", &format!("id =={ENTER}"));
    browser.until("$('#table-notice').textContent && !$('#table-rows tr')");
    browser.until(NO_MARKUP_TOOK);
    browser.expect_no_errors();
}

#[test]
fn an_action_that_gives_its_events_up_is_not_shown_as_up() {
    let scratch = Scratch::new();
    scratch.write("cantab.toml", "[[action]]\nname = 'page'\non = 'R'\ncommand = ['test', '-e', 'mended']");
    let broker = Broker::at_once(&scratch, &["-e", "rule R { match A }", "--config=cantab.toml"]);
    broker.publish(events(1, "A"));
    let browser = open(&broker, "health");
    browser.sees("#outputs .state", "failing");
    browser.sees("#warnings", "exit status: 1");
    browser.sees("#hints", "page is failing");
    scratch.write("mended", "");
    broker.publish(events(2, "A"));
    browser.until("$('#outputs .state').textContent === 'up' && !$('#hints').textContent");
    browser.expect_no_errors();
}
