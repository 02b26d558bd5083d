//! A Mosquitto server, a fast publisher for it, and a line to it that can be cut.

use std::io::{Write, copy, sink};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crate::support::{Process, Sandbox, await_port, free_port};

pub struct Mosquitto<'a> {
    sandbox: &'a Sandbox,
    pub port: u16,
    pub process: Process,
}

impl<'a> Mosquitto<'a> {
    pub fn start(sandbox: &'a Sandbox, extra: &str) -> Mosquitto<'a> {
        let port = free_port();
        // Started by root it would become a user who cannot read the folder. Started by anyone else it ignores this.
        sandbox.write(
            "mosquitto.conf",
            format!("user root\npersistence true\nlog_type subscribe\nlistener {port} 127.0.0.1\n{extra}\n"),
        );
        Mosquitto { sandbox, port, process: Mosquitto::launch(sandbox, port) }
    }

    fn launch(sandbox: &Sandbox, port: u16) -> Process {
        let process = sandbox.start("mosquitto -c mosquitto.conf");
        await_port(port);
        process
    }

    pub fn restart(&mut self) {
        self.process.stop();
        self.process = Mosquitto::launch(self.sandbox, self.port);
    }

    pub fn publish(&self, flags: &str, topic: &str, message: &str) {
        self.sandbox.run(&format!("mosquitto_pub -h 127.0.0.1 -p {} -q 1 {flags} -t {topic} -m {message}", self.port));
    }

    /// Its session outlasts a restart of the broker.
    pub fn subscribe(&self, flags: &str, topic: &str) -> Process {
        let process = self
            .sandbox
            .start(&format!("mosquitto_sub -h 127.0.0.1 -p {} -q 1 -v -c -i watcher {flags} -t {topic}", self.port));
        self.process.await_stderr("watcher 1 ");
        process
    }
}

/// Publishes `{"type":"A","n":N}` to `in` at QoS 1 and a steady rate. `at_each` is called before each.
pub fn publish_steadily(port: u16, numbers: Range<u32>, per_second: u32, mut at_each: impl FnMut(u32)) {
    let mut socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.write_all(b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01p").unwrap();
    let mut answers = socket.try_clone().unwrap();
    let reading = thread::spawn(move || copy(&mut answers, &mut sink()));
    let mut due = Instant::now();
    for n in numbers {
        at_each(n);
        // It never makes up for more than a moment's delay, which would be a burst at a higher rate.
        due = (due + Duration::from_secs(1) / per_second).max(Instant::now() - Duration::from_millis(10));
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let packet_id = (n % 60_000 + 1) as u16;
        let body =
            [b"\0\x02in", &packet_id.to_be_bytes()[..], format!(r#"{{"type":"A","n":{n}}}"#).as_bytes()].concat();
        socket.write_all(&[&[0x32, body.len() as u8], &body[..]].concat()).unwrap();
    }
    socket.write_all(b"\xe0\0").unwrap();
    _ = reading.join();
}

/// A proxy on loopback.
pub struct Line {
    pub port: u16,
    /// `None` while it is cut.
    sockets: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Line {
    pub fn to(server_port: u16) -> Line {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let line =
            Line { port: listener.local_addr().unwrap().port(), sockets: Arc::new(Mutex::new(Some(Vec::new()))) };
        let sockets = Arc::clone(&line.sockets);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(sockets) = &mut *sockets.lock().unwrap() else { continue };
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let [mut from, mut to] = [from, to].map(|socket| socket.try_clone().unwrap());
                    thread::spawn(move || copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
                }
                sockets.extend([client, server]);
            }
        });
        line
    }

    pub fn cut(&self) {
        for socket in self.sockets.lock().unwrap().take().into_iter().flatten() {
            _ = socket.shutdown(Shutdown::Both);
        }
    }

    pub fn mend(&self) {
        *self.sockets.lock().unwrap() = Some(Vec::new());
    }
}
