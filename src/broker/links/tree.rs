//! The brokers that each neighbour leads to. Links and peers form a tree, so no name may be there twice.

use std::collections::HashMap;
use std::sync::Arc;

/// Each broker is told of all the others.
const MAX_BROKERS: usize = 1_000;

#[derive(Clone, Debug, PartialEq)]
pub struct KnownBroker {
    /// The names of the brokers from the one that tells of it to itself. It is never empty.
    pub path: Vec<String>,
    /// It tells this start of the broker from any other.
    pub process: u64,
}

impl KnownBroker {
    pub fn name(&self) -> &str {
        self.path.last().map_or("", String::as_str)
    }
}

/// Each has the paths from the broker that found it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Conflict {
    #[error("it would close the loop {}; remove one of those links, and use a peer where events should go both ways", .0.join(" - "))]
    Loop(Vec<String>),
    #[error("two brokers would have the name `{name}`, at {} and at {}; give one of them another", .known.join(" - "), .new.join(" - "))]
    RepeatedName { name: String, known: Vec<String>, new: Vec<String> },
    #[error("it would join more than the limit of {MAX_BROKERS} brokers")]
    TooMany,
}

pub struct Tree {
    own: KnownBroker,
    /// In the order of their ranks.
    branches: Vec<Branch>,
}

struct Branch {
    neighbour: Arc<str>,
    rank: usize,
    /// Their paths start here.
    brokers: Vec<KnownBroker>,
}

impl Tree {
    pub fn new(name: &str, process: u64) -> Tree {
        Tree { own: KnownBroker { path: vec![name.into()], process }, branches: Vec::new() }
    }

    /// Itself, and then those behind each neighbour but this one.
    pub fn brokers_except(&self, neighbour: &str) -> impl Iterator<Item = &KnownBroker> {
        let others = self.branches.iter().filter(move |branch| *branch.neighbour != *neighbour);
        [&self.own].into_iter().chain(others.flat_map(|branch| &branch.brokers))
    }

    /// `told` is the new neighbour's [`Tree::brokers_except`] this one.
    pub fn add(&mut self, neighbour: &Arc<str>, rank: usize, told: &[KnownBroker]) -> Result<(), Conflict> {
        let brokers = self.check("", told)?;
        let position = self.branches.partition_point(|branch| branch.rank <= rank);
        self.branches.insert(position, Branch { neighbour: Arc::clone(neighbour), rank, brokers });
        Ok(())
    }

    pub fn update(&mut self, neighbour: &str, told: &[KnownBroker]) -> Result<(), Conflict> {
        let brokers = self.check(neighbour, told)?;
        if let Some(branch) = self.branches.iter_mut().find(|branch| *branch.neighbour == *neighbour) {
            branch.brokers = brokers;
        }
        Ok(())
    }

    pub fn remove(&mut self, neighbour: &str) {
        self.branches.retain(|branch| *branch.neighbour != *neighbour);
    }

    /// Where an origin comes among the brokers behind a neighbour.
    pub fn position_behind(&self, neighbour: &str, origin: &str) -> Option<usize> {
        let branch = self.branches.iter().find(|branch| *branch.neighbour == *neighbour)?;
        branch.brokers.iter().position(|broker| broker.name() == origin)
    }

    /// Gives them with their paths from here. They are to replace those behind the neighbour `replaced`.
    fn check(&self, replaced: &str, told: &[KnownBroker]) -> Result<Vec<KnownBroker>, Conflict> {
        let known: HashMap<&str, &KnownBroker> = self.brokers_except(replaced).map(|it| (it.name(), it)).collect();
        let from_here = |told: &KnownBroker| KnownBroker { path: [&self.own.path[..], &told.path].concat(), ..*told };
        let brokers: Vec<KnownBroker> = told.iter().map(from_here).collect();
        let pairs = brokers.iter().filter_map(|new| Some((new, *known.get(new.name())?)));
        match pairs.min_by_key(|(new, known)| new.path.len() + known.path.len()) {
            None if known.len() + brokers.len() > MAX_BROKERS => Err(Conflict::TooMany),
            None => Ok(brokers),
            Some((new, known)) if new.process == known.process => {
                Err(Conflict::Loop(new.path.iter().chain(known.path.iter().rev().skip(1)).cloned().collect()))
            }
            Some((new, known)) => Err(Conflict::RepeatedName {
                name: new.name().into(),
                known: known.path.clone(),
                new: new.path.clone(),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(paths: &[(&str, u64)]) -> Vec<KnownBroker> {
        let broker = |(path, process): &(&str, u64)| KnownBroker {
            path: path.split(' ').map(String::from).collect(),
            process: *process,
        };
        paths.iter().map(broker).collect()
    }

    #[test]
    fn a_loop_or_a_repeated_name_is_refused_with_its_path() {
        let mut tree = Tree::new("a", 1);
        tree.add(&"b".into(), 0, &told(&[("b", 2), ("b c", 3)])).unwrap();
        for (neighbour, brokers, expected) in [
            ("a", told(&[("a", 1)]), "the loop a - a;"),
            ("b", told(&[("b", 2), ("b c", 3)]), "the loop a - b - a;"),
            ("d", told(&[("d", 4), ("d c", 3)]), "the loop a - d - c - b - a;"),
            ("c", told(&[("c", 5)]), "`c`, at a - b - c and at a - c;"),
        ] {
            let refusal = tree.add(&neighbour.into(), 1, &brokers).unwrap_err().to_string();
            assert!(refusal.contains(expected), "{refusal}");
        }
        tree.update("b", &told(&[("b", 2)])).unwrap();
        tree.add(&"c".into(), 1, &told(&[("c", 5)])).unwrap();
        assert_eq!(Vec::from_iter(tree.brokers_except("b").map(KnownBroker::name)), ["a", "c"]);
    }
}
