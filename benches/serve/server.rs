use std::io::{BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::process::{Child, Command, Stdio};

use crate::wire::{self, Connection};

pub const CANTAB: &str = env!("CARGO_BIN_EXE_cantab");

/// Dropping it is `kill -9`.
pub struct Server {
    process: Child,
    pub http: String,
    pub tcp: String,
}

impl Server {
    pub fn start(arguments: &[&str]) -> Server {
        let mut command = Command::new(CANTAB);
        command.arg("serve");
        if !arguments.contains(&"--data") {
            command.arg("--in-memory");
        }
        let mut process = command.args(["--http=0", "--tcp=0"]).args(arguments).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut addresses =
            lines.filter_map(|line| Some(line.strip_prefix("listening on ")?.split_once("://")?.1.to_owned()));
        Server { process, http: addresses.next().unwrap(), tcp: addresses.next().unwrap() }
    }

    pub fn connect(&self) -> Connection {
        Connection::new(&self.http)
    }

    /// It returns when the server has closed the connection, which it does once it has stored everything.
    pub fn pour(&self, lines: &str) {
        let mut stream = wire::connect(&self.tcp);
        stream.write_all(lines.as_bytes()).unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        assert_eq!(stream.read(&mut [0]).unwrap(), 0);
    }

    /// The sum of a metric's samples.
    pub fn total(&self, name: &str) -> usize {
        let page = self.connect().ask("GET /metrics", &[], "").body;
        let samples = page.lines().filter(|line| line.starts_with(name));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.process.id())).unwrap()
    }

    /// User and system time.
    pub fn cpu_seconds(&self) -> f64 {
        self.read("stat").split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
    }

    pub fn resident_mib(&self) -> f64 {
        let status = self.read("status");
        let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
