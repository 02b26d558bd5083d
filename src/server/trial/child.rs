//! A trial's process, from inside.

use std::io::{self, Read, Write};

use super::protocol::{MAX_MEMORY, MAX_SECONDS, Verdict};
use super::work;
use crate::clock::wall_clock;

/// Limits this process, reads a trial from standard input, and writes the verdict to standard output.
pub fn run_as_child() -> io::Result<()> {
    limit_self()?;
    let mut request = Vec::new();
    io::stdin().read_to_end(&mut request)?;
    let verdict = match work::run(&serde_json::from_slice(&request)?, wall_clock()) {
        Ok(report) => Verdict::Ran(serde_json::to_string(&report)?),
        Err(invalid) => Verdict::InvalidRules(serde_json::to_string(&invalid)?),
    };
    io::stdout().write_all(verdict.to_line().as_bytes())
}

fn limit_self() -> io::Result<()> {
    // The server enforces the limit on time. This one is in case the server is killed meanwhile.
    let limits = [(libc::RLIMIT_AS, MAX_MEMORY as u64), (libc::RLIMIT_CPU, MAX_SECONDS + 1), (libc::RLIMIT_CORE, 0)];
    for (resource, max) in limits {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls get a valid `rlimit`, and keep no pointer to it.
        let is_set = unsafe {
            libc::getrlimit(resource, &mut limit);
            limit.rlim_cur = limit.rlim_cur.min(max as libc::rlim_t);
            libc::setrlimit(resource, &limit) == 0
        };
        // Not every other Unix can limit memory.
        if !is_set && cfg!(target_os = "linux") {
            return Err(io::Error::last_os_error());
        }
    }
    // SAFETY: it takes a plain number. If it is refused, the trial only competes more with the broker.
    unsafe { libc::nice(5) };
    Ok(())
}
