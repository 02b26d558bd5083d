//! A topological sort, which puts rules or constants after those that they read, and finds cycles.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::syntax::{Diagnostic, Diagnostics, Span, quote};

pub struct Order {
    /// Otherwise in the order written. Members of a cycle, and all that read them, are left out.
    pub sorted: Vec<usize>,
    pub cycles: Vec<Cycle>,
}

pub struct Cycle(Vec<Member>);

struct Member {
    index: usize,
    /// Where it names the next member.
    reads_next_at: Span,
}

/// `sources_of` gives what each of `count` things reads, and where it names them.
pub fn sort<I: Iterator<Item = (usize, Span)>>(count: usize, sources_of: impl Fn(usize) -> I) -> Order {
    let mut readers = vec![Vec::new(); count];
    let mut unsorted_sources = vec![0_usize; count];
    for (reader, unsorted) in unsorted_sources.iter_mut().enumerate() {
        for (source, _) in sources_of(reader) {
            readers[source].push(reader);
            *unsorted += 1;
        }
    }
    let mut ready: BinaryHeap<_> = (0..count).filter(|&index| unsorted_sources[index] == 0).map(Reverse).collect();
    let mut sorted = Vec::with_capacity(count);
    while let Some(Reverse(next)) = ready.pop() {
        sorted.push(next);
        for &reader in &readers[next] {
            unsorted_sources[reader] -= 1;
            if unsorted_sources[reader] == 0 {
                ready.push(Reverse(reader));
            }
        }
    }

    // Whatever is left reads something else that is left, so following its sources must lead back to one already seen.
    let is_left = |index: usize| unsorted_sources[index] > 0;
    let mut seen = vec![false; count];
    let mut cycles = Vec::new();
    for start in (0..count).filter(|&index| is_left(index)) {
        let mut path = Vec::new();
        let mut index = start;
        while !seen[index] {
            seen[index] = true;
            let Some((source, span)) = sources_of(index).find(|&(source, _)| is_left(source)) else { break };
            path.push(Member { index, reads_next_at: span });
            index = source;
        }
        if let Some(first) = path.iter().position(|member| member.index == index) {
            cycles.push(Cycle(path.split_off(first)));
        }
    }
    cycles.truncate(Diagnostics::MOST);
    Order { sorted, cycles }
}

impl Cycle {
    pub fn members(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|member| member.index)
    }

    pub fn error<'n>(&self, message: &str, name_of: impl Fn(usize) -> &'n str) -> Diagnostic {
        const MOST_NAMED: usize = 8;
        let Cycle(members) = self;
        let name_at = |position: usize| quote(name_of(members[position % members.len()].index));
        let shown = members.len().min(MOST_NAMED);
        let mut names: Vec<String> = (0..shown).map(name_at).collect();
        if members.len() > shown {
            names.push(format!("({} more)", members.len() - shown));
        }
        let label_at = |position: usize| format!("{} reads {}", name_at(position), name_at(position + 1));
        let message = format!("{message}: {} -> {}", names.join(" -> "), name_at(0));
        let mut error = Diagnostic::error(message, members[0].reads_next_at).label(label_at(0));
        for (position, member) in members.iter().enumerate().take(shown).skip(1) {
            error = error.also(member.reads_next_at, label_at(position));
        }
        error
    }
}
