//! Counts the datagrams that the system dropped because a socket's buffer was full.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::net::UdpSocket;

use crate::connectors::Reporter;

pub struct DropWatch {
    pub total: Arc<AtomicU64>,
    /// The system's own count, which wraps around.
    last_reading: u32,
    reporter: Reporter,
}

impl DropWatch {
    pub fn new(reporter: &Reporter) -> DropWatch {
        DropWatch { total: Arc::default(), last_reading: 0, reporter: Arc::clone(reporter) }
    }

    /// Warns of the first, and again each time that the total has grown tenfold.
    pub fn check(&mut self, socket: &UdpSocket) {
        let Some(reading) = read_drops(socket).filter(|reading| *reading != self.last_reading) else { return };
        let new = u64::from(reading.wrapping_sub(std::mem::replace(&mut self.last_reading, reading)));
        let before = self.total.fetch_add(new, Ordering::Relaxed);
        let total = before + new;
        if before.checked_ilog10() != total.checked_ilog10()
            && let Ok(address) = socket.local_addr()
        {
            let cause =
                format!("udp://{address}: the system has dropped {total} datagrams so far, which came too fast");
            self.reporter.warn(&cause, "raise the sysctl net.core.rmem_max, or send over TCP");
        }
    }
}

#[cfg(target_os = "linux")]
fn read_drops(socket: &UdpSocket) -> Option<u32> {
    use std::os::fd::AsRawFd;

    let mut figures = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut length = size_of_val(&figures) as libc::socklen_t;
    // SAFETY: it writes at most `length` bytes to `figures`, and keeps no pointer.
    let outcome = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            figures.as_mut_ptr().cast(),
            &mut length,
        )
    };
    (outcome == 0).then_some(figures[libc::SK_MEMINFO_DROPS as usize])
}

/// Other systems do not say.
#[cfg(not(target_os = "linux"))]
fn read_drops(_: &UdpSocket) -> Option<u32> {
    None
}
