//! A queue of numbers that gives the least and the greatest of any stretch, in time that follows the logarithm of its length.

use std::collections::VecDeque;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extremes {
    pub least: f64,
    pub greatest: f64,
}

impl Extremes {
    /// Of no numbers.
    pub const EMPTY: Extremes = Extremes { least: f64::INFINITY, greatest: f64::NEG_INFINITY };
    pub const UNKNOWN: Extremes = Extremes { least: f64::NEG_INFINITY, greatest: f64::INFINITY };

    pub fn of(number: f64) -> Extremes {
        Extremes { least: number, greatest: number }
    }

    fn and(self, other: Extremes) -> Extremes {
        Extremes { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }
}

#[derive(Debug, Default)]
pub struct RangeExtremes {
    /// Level `k` has each whole block of `2^k` entries that starts at a multiple of that.
    levels: Vec<VecDeque<Extremes>>,
    first: u64,
    end: u64,
}

impl RangeExtremes {
    pub fn len(&self) -> usize {
        (self.end - self.first) as usize
    }

    pub fn push(&mut self, mut block: Extremes) {
        self.end += 1;
        for level in 0.. {
            if self.levels.len() == level {
                self.levels.push(VecDeque::new());
            }
            let before = self.levels[level].back().copied();
            self.levels[level].push_back(block);
            match before {
                Some(before) if self.end.trailing_zeros() as usize > level => block = block.and(before),
                _ => return,
            }
        }
    }

    pub fn pop(&mut self) {
        for blocks in self.levels.iter_mut().take(self.first.trailing_zeros() as usize + 1) {
            blocks.pop_front();
        }
        self.first += 1;
    }

    /// Between two offsets, both included.
    pub fn between(&self, from: usize, to: usize) -> Extremes {
        let (mut position, end) = (self.first + from as u64, self.first + to as u64 + 1);
        let mut found = Extremes::EMPTY;
        while position < end {
            let level = position.trailing_zeros().min((end - position).ilog2());
            found = found.and(self.levels[level as usize][((position - self.first) >> level) as usize]);
            position += 1 << level;
        }
        found
    }

    pub fn memory(&self) -> usize {
        2 * self.len() * size_of::<Extremes>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_reading_the_stretch() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut queue, mut plain) = (RangeExtremes::default(), VecDeque::new());
        for step in 0..6_000 {
            if random.u8(..10) < [8, 3][step / 300 % 2] || plain.is_empty() {
                plain.push_back(Extremes::of(random.f64()));
                queue.push(plain[plain.len() - 1]);
                let from = random.usize(..plain.len());
                let to = random.usize(from..plain.len());
                assert_eq!(Some(queue.between(from, to)), plain.range(from..=to).copied().reduce(Extremes::and));
            } else {
                plain.pop_front();
                queue.pop();
            }
        }
    }
}
