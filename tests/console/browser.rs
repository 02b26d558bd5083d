//! Headless Chromium or Firefox, driven through WebDriver.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::Scratch;
use crate::wire::{Answer, Connection};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const DOWN: &str = "\u{e015}";

const DRIVER_LOG: &str = "driver.log";

/// Several at once would starve each other on a small machine.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

#[derive(Clone, Copy, PartialEq)]
pub enum Make {
    Chromium,
    Firefox,
}

impl Make {
    fn chosen() -> Make {
        match std::env::var("CONSOLE_BROWSER").as_deref() {
            Err(_) | Ok("chromium") => Make::Chromium,
            Ok("firefox") => Make::Firefox,
            Ok(other) => panic!("CONSOLE_BROWSER is `{other}`; make it `chromium` or `firefox`"),
        }
    }

    /// Its WebDriver server, and what that prints before its port.
    fn driver(self) -> (&'static str, &'static str) {
        match self {
            Make::Chromium => ("chromedriver", "successfully on port "),
            Make::Firefox => ("geckodriver", "Listening on 127.0.0.1:"),
        }
    }

    fn capabilities(self, profile: &Scratch) -> Value {
        if self == Make::Firefox {
            let arguments = ["-headless", "-width=1360", "-height=900"];
            let options = json!({"args": arguments, "prefs": {"network.dns.disabled": true}});
            return json!({"moz:firefoxOptions": options});
        }
        let mut flags: Vec<String> = "headless disable-gpu disable-quic no-first-run disable-background-networking \
                                      disable-component-update disable-sync window-size=1360,900"
            .split(' ')
            .map(|flag| format!("--{flag}"))
            .collect();
        flags.push(format!("--user-data-dir={}", profile.path("chromium").display()));
        let is_root = profile.path("").metadata().unwrap().uid() == 0;
        flags.extend(is_root.then(|| "--no-sandbox".into()));
        json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}})
    }
}

pub struct Browser {
    make: Make,
    driver: Child,
    address: String,
    route: String,
    profile: Scratch,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    /// In the browser that `CONSOLE_BROWSER` names.
    pub fn open(url: &str) -> Browser {
        Browser::open_in(Make::chosen(), url)
    }

    pub fn open_in(make: Make, url: &str) -> Browser {
        let (turn, profile) = (ONE_AT_A_TIME.lock().unwrap_or_else(|poisoned| poisoned.into_inner()), Scratch::new());
        let (program, before_port) = make.driver();
        let log = File::create(profile.path(DRIVER_LOG)).unwrap();
        let driver = Command::new(program).arg("--port=0").stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let driver = driver.unwrap_or_else(|_| panic!("this needs `{program}` and its browser"));
        let mut browser =
            Browser { make, driver, address: String::new(), route: "/session".into(), profile, _turn: turn };
        let port = (0..800).find_map(|_| {
            std::thread::sleep(Duration::from_millis(50));
            Some(browser.driver_log().split_once(before_port)?.1.split_once('\n')?.0.replace('.', ""))
        });
        browser.address = format!("127.0.0.1:{}", port.expect("the driver did not start"));
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": make.capabilities(&browser.profile)}}));
        browser.route += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser.post("/url", json!({"url": url}));
        browser
    }

    fn driver_log(&self) -> String {
        std::fs::read_to_string(self.profile.path(DRIVER_LOG)).unwrap()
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
        self.type_into(selector, "\u{e009}a");
        self.type_into(selector, text);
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

    /// Answers the page's question, and gives its words.
    #[track_caller]
    pub fn answer(&self, is_yes: bool) -> String {
        let question = (0..800).find_map(|_| {
            std::thread::sleep(Duration::from_millis(50));
            self.ask("GET", "/alert/text", &json!({})).json()["value"].as_str().map(String::from)
        });
        self.post(if is_yes { "/alert/accept" } else { "/alert/dismiss" }, json!({}));
        question.unwrap()
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    /// In Chromium, a command of the DevTools protocol's `Emulation` domain.
    pub fn emulate(&self, command: &str, parameters: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": parameters}));
    }

    /// Exceptions and breaches of the content security policy. A request that the server refused is neither.
    pub fn errors(&self) -> Vec<String> {
        if self.make == Make::Firefox {
            let is_of_page =
                |line: &&str| ["http", "file"].iter().any(|it| line.starts_with(&format!("JavaScript error: {it}")));
            return self.driver_log().lines().filter(is_of_page).map(String::from).collect();
        }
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
