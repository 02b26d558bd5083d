//! The numbers by which the parts of a program refer to each other.

/// Defines a type for the indexes of one kind of list. Slices and vectors can be indexed by it.
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident($integer:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $integer);

        impl $name {
            #[inline]
            pub fn from_index(index: usize) -> $name {
                debug_assert!(<$integer>::try_from(index).is_ok());
                $name(index as $integer)
            }

            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        index_type!(@index $name, [T]);
        index_type!(@index $name, Vec<T>);
    };
    (@index $name:ident, $list:ty) => {
        impl<T> std::ops::Index<$name> for $list {
            type Output = T;

            #[inline]
            fn index(&self, id: $name) -> &T {
                &self[id.index()]
            }
        }

        impl<T> std::ops::IndexMut<$name> for $list {
            #[inline]
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.index()]
            }
        }
    };
}

index_type! {
    /// A rule's place in running order.
    RuleId(u32)
}
index_type! {
    /// An index into a rule's atoms, which are in the order of the text.
    AtomId(u32)
}
index_type! {
    /// An index into a rule's `where` conditions.
    ConditionId(u32)
}
index_type! {
    /// An index into a rule's limits.
    LimitId(u32)
}
index_type! {
    /// An index into a rule's labels.
    LabelId(u32)
}
index_type! {
    /// An index into a layout's nodes.
    NodeId(u32)
}
index_type! {
    /// An index into an automaton's states.
    StateId(u32)
}
index_type! {
    /// An index into a run's counts and times.
    Register(u32)
}
index_type! {
    /// An index into a plan's shared loops.
    LoopId(u8)
}

impl RuleId {
    pub const FIRST: RuleId = RuleId(0);
    /// After every rule, and so the id of none.
    pub const END: RuleId = RuleId(u32::MAX);

    /// In running order and without end, to be zipped with a list that has an entry for each rule.
    pub fn all() -> impl Iterator<Item = RuleId> {
        (0..).map(RuleId)
    }

    #[inline]
    pub fn next(self) -> RuleId {
        RuleId(self.0 + 1)
    }
}

impl LabelId {
    /// Stands for no label where an `Option` would take too much room.
    pub const NONE: LabelId = LabelId(u32::MAX);
}

impl Register {
    pub const FIRST: Register = Register(0);

    pub fn next(self) -> Register {
        Register(self.0 + 1)
    }
}

impl LoopId {
    /// How many loops can have an id.
    pub const LIMIT: usize = 1 << u8::BITS;
}
