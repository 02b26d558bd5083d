//! Switches for tests and benchmarks. No optimisation may change the output.

/// Which optimisations are on. All are, unless a test says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Optimisations(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimisation {
    /// The branches after one step share a state.
    MergedStates,
    /// Rules and subscriptions are found by their tests on constants, and by the text that they require.
    RuleIndex,
    /// Attempts are found by their tests on earlier events.
    AttemptIndex,
    /// Attempts in one loop take an event together, and share its aggregates.
    SharedLoops,
    /// A rule that is just one such loop keeps its events, and no runs.
    SlidingWindows,
    /// Attempts with the same future move as one.
    MergedAttempts,
    /// `select any` keeps events, not combinations, until a match can complete.
    DeferredSearch,
    /// An attempt under `per` keeps totals, not events.
    RunningTotals,
    /// A run with one branch is changed in place, not replaced by its successor.
    StepsInPlace,
    /// Rules of one shape keep their runs in one store.
    SharedStores,
    /// A rule with no `by` remembers where its one key is, a deferred search how far it has trimmed its queues, and a
    /// `let` its value for the event.
    Memos,
    /// Events, and their keys, are fetched into the cache ahead of their turn.
    Prefetch,
    /// Keys and rules are spread over several engines, each on a thread.
    Partitions,
    /// JSON is read in one pass that expects each record's keys in the order of the one before.
    KeyPrediction,
    /// A short row of a table, if it has no quotes, is split only as far as its cells are read.
    PlainRows,
    /// The regular expressions and wildcards of all `event` declarations are searched for at once.
    JointSearch,
    /// A pull's own condition finds waiting events by their values, and goes on from where it last stopped.
    PullSearch,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no optimisation called `{0}`")]
pub struct UnknownOptimisation(String);

impl Optimisation {
    pub const NAMED: &[(&str, Optimisation)] = &[
        ("merged-states", Optimisation::MergedStates),
        ("rule-index", Optimisation::RuleIndex),
        ("attempt-index", Optimisation::AttemptIndex),
        ("shared-loops", Optimisation::SharedLoops),
        ("sliding-windows", Optimisation::SlidingWindows),
        ("merged-attempts", Optimisation::MergedAttempts),
        ("deferred-search", Optimisation::DeferredSearch),
        ("running-totals", Optimisation::RunningTotals),
        ("steps-in-place", Optimisation::StepsInPlace),
        ("shared-stores", Optimisation::SharedStores),
        ("memos", Optimisation::Memos),
        ("prefetch", Optimisation::Prefetch),
        ("partitions", Optimisation::Partitions),
        ("key-prediction", Optimisation::KeyPrediction),
        ("plain-rows", Optimisation::PlainRows),
        ("joint-search", Optimisation::JointSearch),
        ("pull-search", Optimisation::PullSearch),
    ];
}

impl Optimisations {
    pub const ALL: Optimisations = Optimisations(u32::MAX);
    pub const NONE: Optimisations = Optimisations(0);

    /// All but those in a comma-separated list of names, in which `all` names every one.
    pub fn all_but(names: &str) -> Result<Optimisations, UnknownOptimisation> {
        let mut left = Optimisations::ALL;
        for name in names.split(',').filter(|name| !name.is_empty()) {
            left = match Optimisation::NAMED.iter().find(|(known, _)| *known == name) {
                Some(&(_, optimisation)) => left.without(optimisation),
                None if name == "all" => Optimisations::NONE,
                None => return Err(UnknownOptimisation(name.into())),
            };
        }
        Ok(left)
    }

    pub fn without(self, optimisation: Optimisation) -> Optimisations {
        Optimisations(self.0 & !(1 << optimisation as u32))
    }

    #[inline]
    pub fn has(self, optimisation: Optimisation) -> bool {
        self.0 & (1 << optimisation as u32) != 0
    }
}

impl Default for Optimisations {
    fn default() -> Self {
        Optimisations::ALL
    }
}
