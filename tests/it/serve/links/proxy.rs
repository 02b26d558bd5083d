//! A line that can be cut or stalled.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Line {
    Open,
    /// Connections are closed.
    Cut,
    /// They stay open, and nothing passes.
    Stalled,
}

pub struct Proxy {
    pub address: String,
    line: Arc<Mutex<Line>>,
}

const LOOK_EVERY: Duration = Duration::from_millis(10);

impl Proxy {
    pub fn to(target: &str) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy =
            Proxy { address: listener.local_addr().unwrap().to_string(), line: Arc::new(Mutex::new(Line::Open)) };
        let (line, target) = (Arc::downgrade(&proxy.line), target.to_owned());
        thread::spawn(move || {
            for near in listener.incoming().flatten().take_while(|_| line.strong_count() > 0) {
                let Ok(far) = TcpStream::connect(&target) else { continue };
                for (from, to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                    let line = line.clone();
                    thread::spawn(move || pass(from, to, &line));
                }
            }
        });
        proxy
    }

    pub fn set(&self, line: Line) {
        *self.line.lock().unwrap() = line;
    }
}

/// It passes small pieces, so that a cut falls inside a message.
fn pass(mut from: TcpStream, mut to: TcpStream, line: &Weak<Mutex<Line>>) {
    from.set_read_timeout(Some(LOOK_EVERY)).unwrap();
    to.set_nodelay(true).unwrap();
    let (mut piece, mut length) = ([0; 512], 0);
    loop {
        match line.upgrade().map_or(Line::Cut, |line| *line.lock().unwrap()) {
            Line::Cut => break,
            Line::Stalled => thread::sleep(LOOK_EVERY),
            Line::Open if length > 0 => match to.write_all(&piece[..std::mem::take(&mut length)]) {
                Ok(()) => {}
                Err(_) => break,
            },
            Line::Open => match from.read(&mut piece) {
                Ok(read @ 1..) => length = read,
                Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
                _ => break,
            },
        }
    }
    _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
}
