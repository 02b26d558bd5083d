//! One HTTP connection: who is at the other end, and how long they may keep it without making use of it.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Sleep, sleep};

use crate::server::access::Permissions;
use crate::server::tasks::lock;

#[cfg(target_os = "linux")]
const LITTLE_UNSENT: u32 = 8 << 10;

/// What is known of one connection. Each of its requests has a copy among its extensions.
#[derive(Clone)]
pub struct Connection(Arc<State>);

struct State {
    peer: Arc<str>,
    /// That of its latest request that had a valid one.
    token: Mutex<Option<Arc<Permissions>>>,
    is_streaming: AtomicBool,
    /// The socket is still to be told to keep little that is unsent.
    wants_little_unsent: AtomicBool,
    /// Whether the last write has had to wait.
    is_blocked: watch::Sender<bool>,
}

impl Connection {
    pub fn new(peer: SocketAddr) -> Connection {
        let peer = format!("http://{peer}").into();
        Connection(Arc::new(State {
            peer,
            token: Mutex::default(),
            is_streaming: false.into(),
            wants_little_unsent: false.into(),
            is_blocked: watch::Sender::new(false),
        }))
    }

    pub fn peer(&self) -> Arc<str> {
        Arc::clone(&self.0.peer)
    }

    pub fn set_token(&self, token: &Arc<Permissions>) {
        *lock(&self.0.token) = Some(Arc::clone(token));
    }

    pub fn token(&self) -> Option<Arc<Permissions>> {
        lock(&self.0.token).clone()
    }

    /// Whether any of its requests has had a valid token.
    pub fn is_authenticated(&self) -> bool {
        lock(&self.0.token).is_some()
    }

    pub fn start_request(&self) {
        self.0.is_streaming.store(false, Ordering::Relaxed);
    }

    /// Turns the write timeout off until the next request, since a subscriber may read as slowly as it likes.
    pub fn start_streaming(&self) {
        self.0.is_streaming.store(true, Ordering::Relaxed);
    }

    /// For a stream whose items go out of date. The kernel would otherwise queue megabytes for a client that has stalled.
    pub fn keep_little_unsent(&self) {
        self.0.wants_little_unsent.store(true, Ordering::Relaxed);
    }

    /// Waits until the socket has taken what an answer's body has given so far.
    pub async fn written(&self) {
        // hyper tries to write only once the body has nothing more for it.
        tokio::task::yield_now().await;
        _ = self.0.is_blocked.subscribe().wait_for(|is_blocked| !is_blocked).await;
    }
}

/// A socket whose writes fail once the client has read nothing for `limit`, unless it is reading a stream.
pub struct WriteTimeout {
    socket: TcpStream,
    connection: Connection,
    limit: Duration,
    /// Runs while a write is waiting.
    timer: Option<Pin<Box<Sleep>>>,
}

impl WriteTimeout {
    pub fn new(socket: TcpStream, connection: Connection, limit: Duration) -> WriteTimeout {
        WriteTimeout { socket, connection, limit, timer: None }
    }

    fn timed<T>(
        &mut self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut TcpStream>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let state = &self.connection.0;
        if state.wants_little_unsent.load(Ordering::Relaxed) {
            state.wants_little_unsent.store(false, Ordering::Relaxed);
            #[cfg(target_os = "linux")]
            let _ = socket2::SockRef::from(&self.socket).set_tcp_notsent_lowat(LITTLE_UNSENT);
        }
        let written = write(Pin::new(&mut self.socket), context);
        if *state.is_blocked.borrow() != written.is_pending() {
            state.is_blocked.send_replace(written.is_pending());
        }
        if written.is_ready() || self.connection.0.is_streaming.load(Ordering::Relaxed) {
            self.timer = None;
            return written;
        }
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(self.limit)));
        ready!(timer.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for WriteTimeout {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl AsyncWrite for WriteTimeout {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.timed(context, |socket, context| socket.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.timed(context, |socket, context| socket.poll_write_vectored(context, slices))
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    /// A TCP socket has nothing to flush, so this must not count as the client having read.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
