//! Headless Chromium, driven through ChromeDriver.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::Scratch;
use crate::wire::{Answer, Connection};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const DOWN: &str = "\u{e015}";

/// Several at once would starve each other on a small machine.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Browser {
    driver: Child,
    address: String,
    route: String,
    _profile: Scratch,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    pub fn open(url: &str) -> Browser {
        let (turn, profile) = (ONE_AT_A_TIME.lock().unwrap_or_else(|poisoned| poisoned.into_inner()), Scratch::new());
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = driver.expect("this needs Chromium and ChromeDriver: apt install chromium chromium-driver");
        let mut said = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        let port = said.find_map(|line| Some(line.split_once("successfully on port ")?.1.replace('.', ""))).unwrap();

        let mut flags: Vec<String> = "headless disable-gpu disable-quic no-first-run disable-background-networking \
                                      disable-component-update disable-sync window-size=1360,900"
            .split(' ')
            .map(|flag| format!("--{flag}"))
            .collect();
        flags.push(format!("--user-data-dir={}", profile.path("chromium").display()));
        let is_root = profile.path("").metadata().unwrap().uid() == 0;
        flags.extend(is_root.then(|| "--no-sandbox".into()));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let (address, route) = (format!("127.0.0.1:{port}"), "/session".into());
        let mut browser = Browser { driver, address, route, _profile: profile, _turn: turn };
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.route += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.post("/url", json!({"url": url}));
        browser
    }

    fn ask(&self, method: &str, path: &str, body: &Value) -> Answer {
        Connection::new(&self.address).ask(&format!("{method} {}{path}", self.route), &[], body.to_string())
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.ask("POST", path, &body).expect(200, "").json()["value"].take()
    }

    /// In the expression, `$` finds an element and `$$` all of them.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        let finders = "const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];";
        self.post("/execute/sync", json!({"script": format!("{finders} return {expression}"), "args": []}))
    }

    #[track_caller]
    pub fn until(&self, expression: &str) {
        let started = Instant::now();
        while self.evaluate(&format!("Boolean({expression})")) != true {
            let page = || format!("{}\n{:?}", self.evaluate("document.body.innerText"), self.errors());
            assert!(started.elapsed() < Duration::from_secs(40), "never true: {expression}\n{}", page());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits until the element, or its own tree if it has one, has the text.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        let (selector, text) = (json!(selector), json!(text));
        self.until(&format!("($({selector})?.shadowRoot ?? $({selector}))?.textContent.includes({text})"));
    }

    #[track_caller]
    fn element(&self, selector: &str) -> String {
        self.until(&format!("$({})", json!(selector)));
        let found = self.post("/element", json!({"using": "css selector", "value": selector}));
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector)), json!({}));
    }

    /// For a file input, the text is the file's path.
    #[track_caller]
    pub fn type_into(&self, selector: &str, text: &str) {
        self.post(&format!("{}/value", self.element(selector)), json!({"text": text}));
    }

    /// Ctrl-A, and then the text.
    #[track_caller]
    pub fn type_over(&self, selector: &str, text: &str) {
        self.type_into(selector, &format!("\u{e009}a\u{e000}{text}"));
    }

    /// Wherever the focus is.
    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}));
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": strokes}]}));
    }

    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let is_there = || self.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true;
        assert!((0..40).inspect(|_| self.press(TAB)).any(|_| is_there()), "the Tab key never reaches {selector}");
    }

    /// A command of the DevTools protocol's `Emulation` domain.
    pub fn emulate(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": parameters}));
    }

    /// Exceptions and breaches of the content security policy. A request that the server refused is neither.
    pub fn errors(&self) -> Vec<String> {
        let logged = self.post("/se/log", json!({"type": "browser"}));
        let own = logged.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        own.map(|entry| entry["message"].to_string()).collect()
    }

    #[track_caller]
    pub fn expect_no_errors(&self) {
        assert_eq!(self.errors(), [""; 0]);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.ask("DELETE", "", &json!({}));
        _ = self.driver.kill();
        _ = self.driver.wait();
    }
}
