use serde_json::json;

use crate::broker::{Broker, events};
use crate::browser::{Browser, DOWN, ENTER, Make};
use crate::support::Scratch;
use crate::{MARKUP, NO_MARKUP_TOOK};

const RULES: &str = "rule Pair by id { match A -> B within 1h } rule Twice { match Pair{2} }";

fn open(broker: &Broker) -> Browser {
    Browser::open(&format!("http://{}/", broker.address))
}

#[test]
fn the_keyboard_alone_filters_the_feed_and_opens_a_detection_down_to_its_inputs() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES]);
    broker.publish(events(1, "A:1 B:1 A:9007199254740993 A:3"));
    let browser = open(&broker);
    browser.sees("#feed", "id 1");
    browser.sees("[data-rule='0']", "2 waiting");
    broker.publish(events(5, "B:9007199254740993"));
    browser.sees("#feed", "id 9007199254740993");
    browser.until("/Pair.*1 in \\d+s · 1 waiting/s.test($(`[data-rule='0']`).textContent)");

    browser.tab_to("[data-rule='0']");
    browser.press(DOWN);
    browser.press(ENTER);
    browser.until("$$('#feed > li').length === 1 && $('#feed-rule').value === 'Twice'");
    browser.tab_to("#feed summary");
    browser.press(ENTER);
    browser.sees("#feed .timeline", "Pair");
    browser.press(DOWN);
    browser.press(ENTER);
    browser.until("$$('.inside .inside .type').map((cell) => cell.textContent).join() === 'A,B'");

    broker.publish(events(6, "A:4 B:4 B:3"));
    browser.sees("#feed-pause", "Show 1 new");
    browser.click("#feed-pause");
    browser.until("$$('#feed > li').length === 2 && !$('#feed [open]')");
    browser.expect_no_errors();
}

#[test]
fn the_feed_is_bounded_and_its_filter_reaches_past_the_bound() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", "rule Each by id { match A }"]);
    let browser = open(&broker);
    browser.sees("#feed-empty", "No recent detections");
    broker.publish(events(1, "A:\"Needle\"") + &events(2, &["A:1"; 3000].join(" ")) + &events(4000, "A:2"));
    browser.sees("#feed > li", "id 2");
    assert_eq!(browser.evaluate("$$('#feed > li').length"), 200);
    browser.type_into("#feed-text", "needle");
    browser.until("$$('#feed > li').length === 1 && $('#feed').textContent.includes('Needle')");
    browser.expect_no_errors();
}

#[test]
fn markup_in_events_and_rules_stays_text() {
    let rules = format!("rule `{MARKUP}` by id {{ match any }}");
    let broker = Broker::at_once(&Scratch::new(), &["-e", &rules]);
    broker.publish(json!({"type": "<img src=x>", "time": 1, "id": MARKUP, MARKUP: [MARKUP]}).to_string());
    let browser = open(&broker);
    browser.sees("#cascade", "</text></svg><img");
    browser.click("#feed summary");
    browser.sees("#feed .timeline", "<img src=x>");
    browser.sees(".inside .fields", &format!("{MARKUP} [\"{MARKUP}\"]"));
    browser.until(NO_MARKUP_TOOK);
    browser.expect_no_errors();
}

#[test]
fn it_follows_a_change_of_rules_and_comes_back_after_a_restart() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["--data=data"]);
    let (browser, port) = (open(&broker), format!("--http={}", broker.address));
    browser.sees("#cascade", "No rules are running");
    broker.ask("PUT /v1/rules", &[], RULES).expect(200, "");
    browser.sees("#cascade", "Twice");
    broker.publish(events(1, "A:1 B:1"));
    browser.sees("#feed", "id 1");

    drop(broker);
    browser.sees("#connection", "Reconnecting");
    let broker = Broker::at_once(&scratch, &["--data=data", &port]);
    broker.publish(events(3, "A:2 B:2"));
    browser.until("$$('#feed .type').map((cell) => cell.textContent).join() === 'Twice,Pair,Pair'");

    drop(broker);
    let broker = Broker::at_once(&scratch, &["-e", RULES, &port]);
    broker.publish(events(1, "A:3 B:3"));
    browser.sees("#feed-notice", "restarted");
    browser.until("$$('#feed > li').length === 1 && $('#feed').textContent.includes('id 3')");
    browser.sees("#connection", "Connected");
    browser.expect_no_errors();
}

#[test]
fn it_asks_for_a_token_and_shows_what_that_allows() {
    let tokens = "all all-0123456789abcdef publish admin\nsome some-0123456789abcdef subscribe=Pair,B";
    let broker = Broker::at_once(Scratch::new().write("tokens", tokens), &["-e", RULES, "--tokens=tokens"]);
    let published = events(1, "A:1 B:1 A:2 B:2");
    broker.ask("POST /v1/events", &["Authorization: Bearer all-0123456789abcdef"], published).expect(200, "");
    let browser = open(&broker);
    let give = |token: &str| {
        browser.until("$('dialog[open]')");
        browser.type_into("#token", &format!("{token}{ENTER}"));
    };
    give("wrong");
    browser.sees("#token-refusal", "not one of this server's");
    give("some-0123456789abcdef");
    browser.sees("#cascade", "needs a token that is an admin");
    browser.until("$$('#feed .type').map((cell) => cell.textContent).join() === 'Pair,Pair'");
    browser.click("#feed summary");
    browser.sees(".inside", "1 event shown");

    browser.click("#change-token");
    give("all-0123456789abcdef");
    browser.sees("#cascade", "Twice");
    browser.sees("#feed-notice", "lacks the scope subscribe");
    browser.until("!$('#feed > li') && !$('#feed-empty').textContent");
    browser.expect_no_errors();
}

#[test]
fn both_views_follow_the_dark_setting_and_fit_a_narrow_window() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES]);
    broker.publish(events(1, "A:1 B:1"));
    let browser = Browser::open_in(Make::Chromium, &format!("http://{}/", broker.address));
    for (scheme, test) in [("light", "> 200"), ("dark", "< 50")] {
        browser.emulate("setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}));
        browser.until(&format!("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] {test}"));
    }
    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.emulate("setDeviceMetricsOverride", phone);
    let fits = "innerWidth === 360 && document.documentElement.scrollWidth <= innerWidth";
    browser.click("#feed summary");
    browser.sees("#feed .timeline", "detections");
    browser.until(fits);
    browser.click("a[href='#try']");
    browser.sees("#explanation", "attempts");
    browser.until(fits);
    browser.expect_no_errors();
}

/// As when the user goes to another tab, or comes back.
fn set_hidden(browser: &Browser, is_hidden: bool) {
    browser.evaluate(&format!(
        "(Object.defineProperty(document, 'hidden', {{ value: {is_hidden}, configurable: true }}),
          document.dispatchEvent(new Event('visibilitychange')))"
    ));
}

#[test]
fn what_was_detected_while_the_tab_was_hidden_is_fetched_however_much_came_after() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES]);
    let browser = open(&broker);
    browser.sees("#feed-empty", "No recent detections");
    set_hidden(&browser, true);
    browser.sees("#feed-empty", "does not know what has been detected: this tab was hidden");
    broker.publish(events(1, "A:1 B:1"));
    for part in 0..11 {
        broker.publish(events(10 + part * 10_000, &["C"; 10_000].join(" ")));
    }
    set_hidden(&browser, false);
    browser.sees("#feed", "id 1");

    browser.type_into("#feed-text", "id 2");
    browser.sees("#feed-empty", "No recent detection fits");
    browser.type_over("#feed-text", "pair id 1");
    browser.sees("#feed", "id 1");
    browser.expect_no_errors();
}

#[test]
fn with_no_server_the_feed_says_that_it_does_not_know() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES]);
    let browser = open(&broker);
    browser.sees("#feed-empty", "No recent detections");
    drop(broker);
    browser.type_into("#feed-text", "order");
    browser.sees("#feed-empty", "does not know what has been detected: the server cannot be reached");
    browser.expect_no_errors();
}

#[test]
fn it_says_how_to_publish_and_why_an_event_was_late_or_rejected() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES]);
    let browser = open(&broker);
    browser.sees("#hints", &format!("curl http://{}/v1/events --data-binary @events.jsonl", broker.address));
    broker.publish(events(900_000, "A:1"));
    broker.ask("POST /v1/events", &[], events(1, "A:2") + "{\"type\":\"A\",\"time\":\"never\"}\n");
    browser.sees("#hints", "--lateness");
    browser.sees("#hints", "never");
    browser.until("!$('#hints').textContent.includes('curl')");
    browser.expect_no_errors();
}

#[test]
fn the_filter_finds_the_words_of_a_row_and_leaves_a_pause_alone() {
    let broker = Broker::at_once(&Scratch::new(), &["-e", RULES]);
    broker.publish(events(1, "A:1002 B:1002 A:7 B:7"));
    let browser = open(&broker);
    browser.sees("#feed", "id 7");
    browser.click("#feed-pause");
    broker.publish(events(5, "A:1002 B:1002"));
    browser.sees("#feed-pause", "Show 1 new");
    browser.type_into("#feed-text", "id 1002");
    browser.until("$$('#feed > li').length === 1 && $('#feed-pause').textContent === 'Show 1 new'");
    browser.expect_no_errors();
}

#[test]
fn an_opened_detection_names_its_absence_reads_its_events_times_and_shows_all_of_a_long_value() {
    let rules = "input { type: kind, time: at } rule Unpaid { match o: Order -> not Paid for 1m emit o.note }";
    let broker = Broker::at_once(&Scratch::new(), &["-e", rules]);
    let order = json!({"kind": "Order", "at": "2025-03-01T12:00:00+02:00", "note": "x".repeat(500) + "END"});
    broker.publish(format!("{order}\n{}\n", json!({"kind": "Other", "at": "2025-03-01T11:00:00Z"})));
    let browser = open(&broker);
    browser.click("#feed summary");
    browser.sees("#feed .timeline", "no Paid");
    browser.sees(".inside .time", "2025-03-01 10:00:00");
    browser.sees(".inside .type", "Order");
    browser.click(".inside > .whole summary");
    browser.until("$('.whole[open]').innerText.includes('xEND')");
    browser.expect_no_errors();
}
