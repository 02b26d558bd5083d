//! The real binary in a scratch folder.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Long enough for a loaded machine. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Scratch(tempfile::TempDir);

#[derive(Debug, PartialEq)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Scratch {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let mut file = fs::OpenOptions::new().append(true).open(self.path(name)).unwrap();
        file.write_all(bytes.as_ref()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cantab"));
        command.args(arguments).current_dir(&self.0).stdin(Stdio::null());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    /// A line for `sh`, with `cantab` on its path.
    pub fn shell(&self, line: &str) -> Ran {
        let binaries = Path::new(env!("CARGO_BIN_EXE_cantab")).parent().unwrap().to_owned();
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([binaries].into_iter().chain(std::env::split_paths(&inherited))).unwrap();
        let mut sh = Command::new("sh");
        sh.args(["-c", line]).current_dir(&self.0).env("PATH", path).stdin(Stdio::null()).output().unwrap().into()
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Ran {
    /// One field of each line of JSON on stdout, with text unquoted, joined by spaces.
    pub fn column(&self, field: &str) -> String {
        self.stdout.lines().map(|line| field_of(line, field)).collect::<Vec<_>>().join(" ")
    }

    /// Checks the exit code, and that stderr has each of `parts`.
    #[track_caller]
    pub fn expect(&self, code: i32, parts: &[&str]) -> &Ran {
        assert_eq!(self.code, code, "{}", self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "no `{part}` in:\n{}", self.stderr);
        }
        self
    }
}

/// At any depth, in order of name.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|entry| if entry.is_dir() { files_in(&entry) } else { vec![entry] }).collect()
}

pub fn field_of(line: &str, field: &str) -> String {
    let value = &serde_json::from_str::<serde_json::Value>(line).unwrap()[field];
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Killed when it is dropped.
pub struct Running {
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || BufReader::new(stream).lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    receiver
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (lines_of(child.stdout.take().unwrap()), lines_of(child.stderr.take().unwrap()));
        Running { stdin: child.stdin.take(), child, stdout, stderr }
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    /// The next line of stdout.
    #[track_caller]
    pub fn line(&self) -> String {
        self.stdout.recv_timeout(PATIENCE).expect("a line on stdout")
    }

    /// Reads stderr as far as the first line that has `part`.
    #[track_caller]
    pub fn said(&self, part: &str) -> String {
        let mut lines = std::iter::from_fn(|| self.stderr.recv_timeout(PATIENCE).ok());
        lines.find(|line| line.contains(part)).unwrap_or_else(|| panic!("no `{part}` on stderr"))
    }

    /// The `HOST:PORT` of the next `listening on SCHEME://…`.
    #[track_caller]
    pub fn address(&self, scheme: &str) -> String {
        self.said(&format!("listening on {scheme}://")).split_once("://").unwrap().1.to_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// `name` is such as `HUP`.
    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap().success());
    }

    /// Ctrl-C, and then whatever output has not been read.
    pub fn interrupt(mut self) -> Ran {
        self.signal("INT");
        self.wait()
    }

    /// The end of stdin, and then whatever output has not been read.
    pub fn finish(mut self) -> Ran {
        self.stdin = None;
        self.wait()
    }

    fn wait(&mut self) -> Ran {
        let rest =
            |lines: &Receiver<String>| std::iter::from_fn(|| Some(lines.recv_timeout(PATIENCE).ok()? + "\n")).collect();
        let (stdout, stderr) = (rest(&self.stdout), rest(&self.stderr));
        Ran { code: self.child.wait().unwrap().code().unwrap_or(-1), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
