//! Times whole processes.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::Command;
use std::time::Instant;

pub struct Measured {
    /// The median of the rounds.
    pub seconds: f64,
    /// Peak resident memory, in the same round.
    pub megabytes: i64,
    pub output: String,
}

impl Measured {
    pub fn lines(&self) -> usize {
        self.output.lines().count()
    }

    pub fn last_line(&self) -> &str {
        self.output.lines().last().unwrap_or_default()
    }
}

/// Runs the commands alternately, so that a change in the machine's speed touches them all.
pub fn in_turns<const N: usize>(rounds: usize, mut commands: [Command; N]) -> [Measured; N] {
    let mut results: [Vec<Measured>; N] = std::array::from_fn(|_| Vec::new());
    for _ in 0..rounds {
        results.iter_mut().zip(&mut commands).for_each(|(results, command)| results.push(once(command)));
        // A process starts as a copy of this one, and would inherit the size of every kept output.
        results
            .iter_mut()
            .for_each(|results| results.iter_mut().rev().skip(1).for_each(|old| old.output = String::new()));
    }
    results.map(|mut results| {
        let output = results.last_mut().map(|last| std::mem::take(&mut last.output)).unwrap_or_default();
        results.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        Measured { output, ..results.swap_remove(rounds / 2) }
    })
}

fn once(command: &mut Command) -> Measured {
    let mut file = tempfile::tempfile().expect("a temporary file");
    let mut said = tempfile::tempfile().expect("a temporary file");
    command.stdout(file.try_clone().expect("a second handle")).stderr(said.try_clone().expect("a second handle"));
    // Linux would give the child the peak memory of this process, unless that is reset.
    _ = std::fs::write("/proc/self/clear_refs", "5");
    let started = Instant::now();
    let id = command.spawn().map(|child| child.id()).expect("the command starts");
    let mut status = 0;
    // SAFETY: all zeros is a valid `rusage`, and the process is a child that nothing else waits for.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(id as libc::pid_t, &mut status, 0, &mut usage);
        usage
    };
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(status, 0, "{command:?} failed:\n{}", text_of(&mut said));
    Measured { seconds, megabytes: usage.ru_maxrss * 1024 / 1_000_000, output: text_of(&mut file) }
}

fn text_of(file: &mut File) -> String {
    let mut text = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut text)).expect("the output is text");
    text
}
