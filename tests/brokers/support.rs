//! Processes, ports and waiting.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Far beyond what anything takes, so that a loaded machine fails nothing.
const TIMEOUT: Duration = Duration::from_secs(120);

pub fn sleep_seconds(count: f64) {
    sleep(Duration::from_secs_f64(count));
}

pub fn within<T>(limit: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = attempt();
        if found.is_some() || started.elapsed() >= limit {
            return found;
        }
        sleep_seconds(0.05);
    }
}

#[track_caller]
pub fn eventually<T>(what: &str, attempt: impl FnMut() -> Option<T>) -> T {
    let Some(found) = within(TIMEOUT, attempt) else { panic!("waited in vain for {what}") };
    found
}

/// Below the range that the system hands out, so that it stays free while its server restarts.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || 12_000 + (std::process::id() * 211 + TRIED.fetch_add(1, Ordering::Relaxed)) % 18_000;
    let mut ports = std::iter::repeat_with(next).map(|port| port as u16).take(100);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("some port is free")
}

/// The whole response to a GET.
pub fn http_get(address: &str, path: &str) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    let mut response = String::new();
    socket
        .write_all(format!("GET {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n").as_bytes())
        .unwrap();
    socket.read_to_string(&mut response).unwrap();
    response
}

pub fn await_port(port: u16) {
    eventually("a server to listen", || TcpStream::connect(("127.0.0.1", port)).ok());
}

/// One test's folder. Tests take turns, since each starts several servers.
pub struct Sandbox {
    folder: tempfile::TempDir,
    started: AtomicU32,
    _turn: MutexGuard<'static, ()>,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        Sandbox { folder: tempfile::tempdir().unwrap(), started: AtomicU32::new(0), _turn: turn }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    /// The line's words are its arguments, with no quoting. `cantab` is the binary under test.
    pub fn start(&self, line: &str) -> Process {
        let mut words = line.split(' ').filter(|word| !word.is_empty());
        let program = match words.next().unwrap() {
            "cantab" => env!("CARGO_BIN_EXE_cantab"),
            "mosquitto" if fs::exists("/usr/sbin/mosquitto").unwrap() => "/usr/sbin/mosquitto",
            other => other,
        };
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let [out, err] = ["out", "err"].map(|end| self.path(&format!("{number}.{end}")));
        let mut command = Command::new(program);
        command.args(words).current_dir(self.folder.path()).stdin(Stdio::null());
        let child = command.stdout(File::create(&out).unwrap()).stderr(File::create(&err).unwrap()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {program}: {error}; see .ci/install-brokers"));
        Process { child, line: line.into(), out, err }
    }

    /// Returns the output of a command that has to succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let mut process = self.start(line);
        assert_eq!(process.wait(), Some(0), "{line}");
        process.output()
    }

    #[track_caller]
    pub fn refuses(&self, line: &str, code: i32, part: &str) {
        let mut process = self.start(line);
        assert_eq!(process.wait(), Some(code), "{line}");
        assert!(process.stderr().contains(part) && !process.stderr().contains("secret"), "{line}");
    }
}

/// Dropping it is `kill -9`.
pub struct Process {
    child: Child,
    line: String,
    out: PathBuf,
    err: PathBuf,
}

impl Process {
    pub fn output(&self) -> String {
        fs::read_to_string(&self.out).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.err).unwrap_or_default()
    }

    /// Returns the rest of the first line of standard error that has `part`.
    #[track_caller]
    pub fn await_stderr(&self, part: &str) -> String {
        eventually(part, || {
            let stderr = self.stderr();
            assert!(!stderr.starts_with("error:"), "{stderr}");
            Some(stderr.split_once(part)?.1.split_once('\n')?.0.into())
        })
    }

    #[track_caller]
    pub fn await_output(&self, part: &str) {
        eventually(part, || self.output().contains(part).then_some(()));
    }

    pub fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }

    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        eventually(&self.line, || self.child.try_wait().unwrap()).code()
    }

    #[track_caller]
    pub fn stop(&mut self) -> Option<i32> {
        self.signal("TERM");
        self.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            let stderr = self.stderr();
            let tail = stderr.floor_char_boundary(stderr.len().saturating_sub(3000));
            eprintln!("--- {}\n{}", self.line, &stderr[tail..]);
        }
    }
}
