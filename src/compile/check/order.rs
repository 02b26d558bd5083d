//! Puts rules, or constants, after those that they read.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::syntax::{Diagnostic, Diagnostics, Span, quote};

pub struct Order {
    /// Next is always the first-written one whose sources have gone. What a cycle feeds is left out.
    pub sorted: Vec<usize>,
    pub cycles: Vec<Cycle>,
}

/// Each member, and where it reads the next.
pub struct Cycle(Vec<(usize, Span)>);

/// `reads` gives the sources of each of `count` things, and where it names them.
pub fn sort<I: Iterator<Item = (usize, Span)>>(count: usize, reads: impl Fn(usize) -> I) -> Order {
    let (mut readers, mut awaited) = (vec![Vec::new(); count], vec![0_usize; count]);
    for (reader, awaited) in awaited.iter_mut().enumerate() {
        for (source, _) in reads(reader) {
            readers[source].push(reader);
            *awaited += 1;
        }
    }
    let mut ready: BinaryHeap<_> = (0..count).filter(|&index| awaited[index] == 0).map(Reverse).collect();
    let mut sorted = Vec::with_capacity(count);
    while let Some(Reverse(next)) = ready.pop() {
        sorted.push(next);
        for &reader in &readers[next] {
            awaited[reader] -= 1;
            if awaited[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }

    // Whatever is left reads something else that is left, so a walk must come to a place already seen.
    let (mut seen, mut cycles) = (vec![false; count], Vec::new());
    for start in (0..count).filter(|&index| awaited[index] > 0) {
        let (mut walk, mut at) = (Vec::new(), start);
        while !std::mem::replace(&mut seen[at], true) {
            let Some((source, span)) = reads(at).find(|&(source, _)| awaited[source] > 0) else { break };
            walk.push((at, span));
            at = source;
        }
        if let Some(entry) = walk.iter().position(|&(member, _)| member == at) {
            cycles.push(Cycle(walk.split_off(entry)));
        }
    }
    cycles.truncate(Diagnostics::MOST);
    Order { sorted, cycles }
}

impl Cycle {
    pub fn refusal<'n>(&self, message: &str, name: impl Fn(usize) -> &'n str) -> Diagnostic {
        const MOST_NAMED: usize = 8;
        let Cycle(members) = self;
        let named = |position: usize| quote(name(members[position % members.len()].0));
        let shown = members.len().min(MOST_NAMED);
        let mut names: Vec<String> = (0..shown).map(named).collect();
        if members.len() > shown {
            names.push(format!("({} more)", members.len() - shown));
        }
        let reading = |position: usize| format!("{} reads {}", named(position), named(position + 1));
        let first = Diagnostic::error(format!("{message}: {} -> {}", names.join(" -> "), named(0)), members[0].1);
        (1..shown)
            .fold(first.label(reading(0)), |refusal, position| refusal.also(members[position].1, reading(position)))
    }
}
